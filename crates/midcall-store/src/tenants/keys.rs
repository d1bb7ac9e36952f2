//! API keys, which are stored as hashes.

use midcall_core::id::{Id, KeyId, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::database::{Mode, Row, Transaction, params, word};
use crate::{Result, Scope, Signal};

/// Owns the operator's key, and nothing else.
pub const OPERATOR: Id = Id(0);

/// What a key may do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "a sentence on a variant would turn its schema from an `enum` into a `oneOf`")]
pub enum KeyScope {
    Manage,
    Run,
}

/// A key, without the secret itself.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ApiKey {
    /// What it is revoked by.
    pub id: KeyId,
    /// `run` is for calls alone, and `manage` for all that a tenant can do.
    pub scope: KeyScope,
    /// When it was issued.
    pub created_at: Time,
    /// Of the secret.
    #[serde(skip)]
    pub hash: Vec<u8>,
}

/// What a new key does to the tenant's other keys of its scope.
#[derive(Clone, Copy, PartialEq)]
pub enum OldKeys {
    /// They go on working.
    Keep,
    /// They are deleted.
    Revoke,
}

/// How a key came to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Issued {
    AtFirstStart,
    OnRequest,
}

fn read_key(mut row: Row) -> Result<ApiKey> {
    let id: KeyId = row.id()?;
    Ok(ApiKey { id, scope: row.word()?, created_at: id.time(), hash: row.bytes()? })
}

impl Transaction<'_> {
    pub fn keys(&mut self, tenant: Id) -> Result<Vec<ApiKey>> {
        let sql = "SELECT id, scope, hash FROM midcall_api_keys WHERE tenant = ?1 ORDER BY id DESC";
        self.query(sql, params![tenant])?.into_iter().map(read_key).collect()
    }

    pub(super) fn add_key(&mut self, tenant: Id, key: &ApiKey, issued: Issued) -> Result<()> {
        let is_initial = issued == Issued::AtFirstStart;
        let sql = "INSERT INTO midcall_api_keys VALUES (?1, ?2, ?3, ?4, ?5)";
        self.execute(sql, params![key.id, tenant, key.hash, word(&key.scope), is_initial])?;
        self.signal(Signal::Tenant(tenant))
    }
}

impl Scope {
    /// The tenant's keys, newest first.
    pub async fn keys(&self) -> Result<Vec<ApiKey>> {
        self.run(Mode::Read, |tx, tenant| tx.keys(tenant)).await
    }

    /// Stores a new key.
    pub async fn add_key(&self, key: ApiKey, old_keys: OldKeys) -> Result<()> {
        self.run(Mode::Durable, move |tx, tenant| {
            if old_keys == OldKeys::Revoke {
                let sql = "DELETE FROM midcall_api_keys WHERE tenant = ?1 AND scope = ?2";
                tx.execute(sql, params![tenant, word(&key.scope)])?;
            }
            tx.add_key(tenant, &key, Issued::OnRequest)
        })
        .await
    }

    /// False if the tenant has no such key.
    pub async fn delete_key(&self, id: KeyId) -> Result<bool> {
        self.run(Mode::Durable, move |tx, tenant| {
            let sql = "DELETE FROM midcall_api_keys WHERE id = ?1 AND tenant = ?2 RETURNING id";
            let deleted = tx.one(sql, params![id, tenant])?;
            tx.signal(Signal::Tenant(tenant))?;
            Ok(deleted.is_some())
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
                tx.signal(Signal::Tenant(tenant))?;
                return Ok(false);
            };
            let is_first_start = tx.keys(tenant)?.iter().all(|key| key.scope != KeyScope::Manage);
            if is_first_start {
                tx.add_key(tenant, &key, Issued::AtFirstStart)?;
            }
            Ok(is_first_start)
        })
        .await
    }
}
