//! Tenants, and what each has stored beside its calls.

pub mod definitions;
pub mod keys;
pub mod tokens;

use midcall_core::id::{Id, Time};
use midcall_core::json;
use midcall_core::rate::Limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::keys::{ApiKey, Issued};
use crate::database::{Mode, Param, Row, Transaction, params};
use crate::page::{Page, Paging, Search};
use crate::retention::Deletion;
use crate::{Result, Scope, Signal, Store};

pub(crate) const SELECT: &str = "SELECT key, id, is_default, profile FROM midcall_tenants";

/// What the operator decides about a tenant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantProfile {
    /// For people to know it by.
    pub name: String,
    /// Its keys and tokens are refused.
    pub suspended: bool,
    /// What it may use of each node.
    pub limits: Limits,
    /// Private addresses that it may reach, written as for `--allow`.
    pub allow: Vec<String>,
}

/// A tenant.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TenantRecord {
    /// What the store knows it by.
    #[serde(skip)]
    pub key: Id,
    /// What the API and its endpoints know it by.
    pub id: String,
    /// When it was created.
    pub created_at: Time,
    /// The tools file belongs to the default tenant.
    pub default: bool,
    /// What the operator has decided about it.
    #[serde(flatten)]
    pub profile: TenantProfile,
}

/// Where the id that is proposed for the default tenant comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum DefaultTenantId {
    /// The operator. A default tenant that has another takes this one.
    Chosen,
    /// Chance. It counts only at first start.
    Generated,
}

pub(crate) fn read_tenant(key: Id, mut row: Row) -> Result<TenantRecord> {
    Ok(TenantRecord { key, id: row.text()?, created_at: key.time(), default: row.int()? != 0, profile: row.json()? })
}

impl Transaction<'_> {
    pub fn find_tenant(&mut self, condition: &str, params: &[Param]) -> Result<Option<TenantRecord>> {
        self.one(&format!("{SELECT} WHERE {condition}"), params)?.map(|mut row| read_tenant(row.id()?, row)).transpose()
    }

    fn add_tenant(&mut self, tenant: &TenantRecord) -> Result<bool> {
        let sql = "INSERT INTO midcall_tenants VALUES (?1, ?2, ?3, 0, 30, ?4) ON CONFLICT DO NOTHING RETURNING key";
        Ok(self.one(sql, params![tenant.key, tenant.id, tenant.default, json::text(&tenant.profile)])?.is_some())
    }

    /// Makes nodes that start at the same time take turns.
    fn one_node_at_a_time(&mut self) -> Result<()> {
        self.script("/*pg SELECT pg_advisory_xact_lock(7401)*/")
    }
}

impl Store {
    /// The default tenant, which at first start is `new`. None if it is to take an id that another tenant has.
    pub async fn default_tenant(&self, new: TenantRecord, id: DefaultTenantId) -> Result<Option<TenantRecord>> {
        self.run(Mode::Durable, move |tx| {
            tx.one_node_at_a_time()?;
            match (tx.find_tenant("is_default = 1", &[])?, tx.find_tenant("id = ?1", params![new.id])?) {
                (Some(found), _) if id == DefaultTenantId::Generated || found.id == new.id => Ok(Some(found)),
                (_, Some(_)) => Ok(None),
                (None, None) => Ok(tx.add_tenant(&new)?.then_some(new)),
                (Some(found), None) => {
                    tx.execute("UPDATE midcall_tenants SET id = ?2 WHERE key = ?1", params![found.key, new.id])?;
                    tx.signal(Signal::Tenant(found.key)).map(|()| Some(TenantRecord { id: new.id, ..found }))
                }
            }
        })
        .await
    }

    /// False, and no change, if the id is taken.
    pub async fn create_tenant(&self, tenant: TenantRecord, key: ApiKey) -> Result<bool> {
        self.run(Mode::Durable, move |tx| {
            let is_added = tx.add_tenant(&tenant)?;
            if is_added {
                tx.add_key(tenant.key, &key, Issued::OnRequest)?;
            }
            Ok(is_added)
        })
        .await
    }

    /// The tenant with this id or, with none, the default one.
    pub async fn find_tenant(&self, id: Option<String>) -> Result<Option<TenantRecord>> {
        self.run(Mode::Read, move |tx| {
            if id.is_some() { tx.find_tenant("id = ?1", params![id]) } else { tx.find_tenant("is_default = 1", &[]) }
        })
        .await
    }

    /// All tenants, newest first.
    pub async fn tenants(&self, paging: Paging) -> Result<Page<TenantRecord>> {
        self.run(Mode::Read, move |tx| Search::new(SELECT).page(&mut **tx, "key", &paging, read_tenant)).await
    }
}

impl Scope {
    /// Gives the tenant as the change left it. None if it has been deleted.
    pub async fn change_profile(
        &self,
        change: impl FnOnce(&mut TenantProfile) + Send + 'static,
    ) -> Result<Option<TenantRecord>> {
        self.run(Mode::Durable, move |tx, tenant| {
            let Some(mut record) = tx.find_tenant("key = ?1 /*pg FOR UPDATE*/", params![tenant])? else {
                return Ok(None);
            };
            change(&mut record.profile);
            tx.execute(
                "UPDATE midcall_tenants SET profile = ?2 WHERE key = ?1",
                params![tenant, json::text(&record.profile)],
            )?;
            tx.signal(Signal::Tenant(tenant)).map(|()| Some(record))
        })
        .await
    }

    /// Safe to repeat: the tenant's own row goes last.
    pub async fn delete_tenant(&self) -> Result<()> {
        self.change_profile(|profile| profile.suspended = true).await?;
        self.store.flush().await?;
        let (is_its_own, is_of_its_calls) =
            ("tenant = ?1", "call IN (SELECT key FROM midcall_calls WHERE tenant = ?1)");
        for deletion in [
            Deletion::of("midcall_streams", "call", is_of_its_calls),
            Deletion::of("midcall_shares", "call", is_of_its_calls),
            Deletion::of("midcall_calls", "key", is_its_own),
            Deletion::of("midcall_invocations", "id", is_its_own),
            Deletion::of_bundles(is_its_own),
            Deletion::of_call_periods(is_its_own),
            Deletion::of("midcall_notices", "id", is_its_own),
        ] {
            self.store.delete_in_steps(deletion, &[self.tenant.0]).await?;
        }
        self.run(Mode::Durable, |tx, tenant| {
            // Waits for statistics that are being written, and holds off any more.
            tx.find_tenant("key = ?1 /*pg FOR UPDATE*/", params![tenant])?;
            for table in ["stats", "refresh_tokens", "definitions", "api_keys"] {
                tx.execute(&format!("DELETE FROM midcall_{table} WHERE tenant = ?1"), params![tenant])?;
            }
            tx.execute("DELETE FROM midcall_tenants WHERE key = ?1", params![tenant])?;
            tx.scrub = true;
            tx.signal(Signal::Tenant(tenant))
        })
        .await
    }
}
