//! Tenants and their keys.

pub mod definitions;
pub mod tokens;

use midcall_core::id::{Id, KeyId, Time};
use midcall_core::json;
use midcall_core::rate::Limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::database::Transaction;
use crate::database::{Mode, Row, params, word};
use crate::page::{Page, Paging, Search};
use crate::{Result, Scope, Signal, Store};

/// Owns the operator's key, and nothing else.
pub const OPERATOR: Id = Id(0);
pub(crate) const SELECT: &str = "SELECT key, id, is_default, profile FROM midcall_tenants";

/// What the operator decides about a tenant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantProfile {
    pub name: String,
    pub suspended: bool,
    pub limits: Limits,
    /// Private addresses that it may reach, written as for `--allow`.
    pub allow: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TenantRecord {
    #[serde(skip)]
    pub key: Id,
    pub id: String,
    pub created_at: Time,
    /// The tools file belongs to the default tenant.
    pub default: bool,
    #[serde(flatten)]
    pub profile: TenantProfile,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeyScope {
    Manage,
    Run,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ApiKey {
    pub id: KeyId,
    pub scope: KeyScope,
    pub created_at: Time,
    #[serde(skip)]
    pub hash: Vec<u8>,
}

pub(crate) fn read_tenant(key: Id, mut row: Row) -> Result<TenantRecord> {
    Ok(TenantRecord { key, id: row.text()?, created_at: key.time(), default: row.int()? != 0, profile: row.json()? })
}

impl Transaction<'_> {
    pub fn find_tenant(&mut self, condition: &str, params: &[crate::database::Param]) -> Result<Option<TenantRecord>> {
        self.one(&format!("{SELECT} WHERE {condition}"), params)?.map(|mut row| read_tenant(row.id()?, row)).transpose()
    }

    pub fn keys(&mut self, tenant: Id) -> Result<Vec<ApiKey>> {
        let rows = self
            .query("SELECT id, scope, hash FROM midcall_api_keys WHERE tenant = ?1 ORDER BY id DESC", params![tenant])?
            .into_iter();
        rows.map(|mut row| {
            row.id()
                .and_then(|id: KeyId| Ok(ApiKey { id, scope: row.word()?, created_at: id.time(), hash: row.bytes()? }))
        })
        .collect()
    }

    fn add_key(&mut self, tenant: Id, key: &ApiKey, initial: bool) -> Result<()> {
        self.execute(
            "INSERT INTO midcall_api_keys VALUES (?1, ?2, ?3, ?4, ?5)",
            params![key.id, tenant, key.hash, word(&key.scope), initial],
        )?;
        self.signal(Signal::Tenant(tenant))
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
    /// The default tenant, which at first start is `new`. With `rename`, it takes the id of `new` at any start.
    /// None if another tenant has that id.
    pub async fn default_tenant(&self, new: TenantRecord, rename: bool) -> Result<Option<TenantRecord>> {
        self.run(Mode::Durable, move |tx| {
            tx.one_node_at_a_time()?;
            match (tx.find_tenant("is_default = 1", &[])?, tx.find_tenant("id = ?1", params![new.id])?) {
                (Some(found), _) if !rename || found.id == new.id => Ok(Some(found)),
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
            Ok(tx.add_tenant(&tenant)? && tx.add_key(tenant.key, &key, false).map(|()| true)?)
        })
        .await
    }

    pub async fn find_tenant(&self, id: Option<String>) -> Result<Option<TenantRecord>> {
        self.run(Mode::Read, move |tx| {
            if id.is_some() { tx.find_tenant("id = ?1", params![id]) } else { tx.find_tenant("is_default = 1", &[]) }
        })
        .await
    }

    pub async fn tenants(&self, paging: Paging) -> Result<Page<TenantRecord>> {
        self.run(Mode::Read, move |tx| Search::new(SELECT).page(&mut **tx, "key", &paging, read_tenant)).await
    }
}

impl Scope {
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
        for (table, key, condition) in [
            ("midcall_streams", "call", "call IN (SELECT key FROM midcall_calls WHERE tenant = ?1)"),
            ("midcall_shares", "call", "call IN (SELECT key FROM midcall_calls WHERE tenant = ?1)"),
            ("midcall_calls", "key", "tenant = ?1"),
            ("midcall_invocations", "id", "tenant = ?1"),
            ("midcall_notices", "id", "tenant = ?1"),
        ] {
            self.store.delete_in_steps(table, key, condition, vec![self.tenant.0]).await?;
        }
        self.run(Mode::Durable, |tx, tenant| {
            for table in ["stats", "refresh_tokens", "definitions", "api_keys"] {
                tx.execute(&format!("DELETE FROM midcall_{table} WHERE tenant = ?1"), params![tenant])?;
            }
            tx.execute("DELETE FROM midcall_tenants WHERE key = ?1", params![tenant])?;
            tx.scrub = true;
            tx.signal(Signal::Tenant(tenant))
        })
        .await
    }

    pub async fn keys(&self) -> Result<Vec<ApiKey>> {
        self.run(Mode::Read, |tx, tenant| tx.keys(tenant)).await
    }

    /// With `replace`, the other keys of its scope are revoked.
    pub async fn add_key(&self, key: ApiKey, replace: bool) -> Result<()> {
        self.run(Mode::Durable, move |tx, tenant| {
            if replace {
                tx.execute(
                    "DELETE FROM midcall_api_keys WHERE tenant = ?1 AND scope = ?2",
                    params![tenant, word(&key.scope)],
                )?;
            }
            tx.add_key(tenant, &key, false)
        })
        .await
    }

    pub async fn delete_key(&self, id: KeyId) -> Result<bool> {
        self.run(Mode::Durable, move |tx, tenant| {
            let deleted =
                tx.one("DELETE FROM midcall_api_keys WHERE id = ?1 AND tenant = ?2 RETURNING id", params![id, tenant])?;
            tx.signal(Signal::Tenant(tenant)).map(|()| deleted.is_some())
        })
        .await
    }

    /// Stores the key that is generated at first start, and says whether this was that start. None revokes it, for
    /// when the operator supplies a key instead.
    pub async fn set_initial_key(&self, key: Option<ApiKey>) -> Result<bool> {
        self.run(Mode::Durable, move |tx, tenant| {
            tx.one_node_at_a_time()?;
            let Some(key) = key else {
                tx.execute("DELETE FROM midcall_api_keys WHERE tenant = ?1 AND initial = 1", params![tenant])?;
                return tx.signal(Signal::Tenant(tenant)).map(|()| false);
            };
            let has_one = tx.keys(tenant)?.iter().any(|key| key.scope == KeyScope::Manage);
            Ok(!has_one && tx.add_key(tenant, &key, true).map(|()| true)?)
        })
        .await
    }
}
