//! What a tenant has defined through the API. All of it is stored sealed, since a secret may stand anywhere.
//!
//! A definition can be a megabyte, so it is sealed and opened outside the store's transactions, which others wait for.

use midcall_core::id::Id;
use midcall_core::load::Retired;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::TenantRecord;
use super::keys::ApiKey;
use crate::database::{Mode, params, word};
use crate::{Result, Scope, Signal};

/// What a definition defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DefinitionKind {
    /// The tenant's settings.
    Settings,
    /// A tool.
    Tool,
    /// An agent.
    Agent,
    /// An event endpoint.
    Webhook,
}

/// One thing that a tenant has defined. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// What it is.
    pub kind: DefinitionKind,
    /// Unique within its kind.
    pub name: String,
    /// Orders the definitions: when it was first made, or last given in a whole set.
    pub position: Id,
    /// As a tools file would have them.
    pub fields: Map<String, Value>,
    /// Its earlier signing secrets that still count.
    pub retired: Vec<Retired>,
}

/// All that the store has of a tenant, beside its calls.
pub struct StoredTenant {
    /// The tenant itself.
    pub record: TenantRecord,
    /// Of its definitions.
    pub revision: i64,
    /// Newest first.
    pub keys: Vec<ApiKey>,
    /// What it has defined.
    pub definitions: SealedDefinitions,
}

/// A tenant's definitions, as they are stored.
pub struct SealedDefinitions {
    scope: Scope,
    sealed: Vec<Vec<u8>>,
}

/// A change to a tenant's definitions.
#[derive(Default)]
pub struct Edit {
    /// Each is added, or replaces the one of its kind and name.
    pub put: Vec<Definition>,
    /// By kind and name.
    pub remove: Vec<(DefinitionKind, String)>,
}

/// An [`Edit`] that is ready to be stored.
pub struct SealedEdit {
    put: Vec<SealedDefinition>,
    remove: Vec<(DefinitionKind, String)>,
}

struct SealedDefinition {
    kind: DefinitionKind,
    name: String,
    position: Id,
    sealed: Vec<u8>,
}

impl SealedDefinitions {
    /// Whether the tenant has defined nothing.
    pub fn is_empty(&self) -> bool {
        self.sealed.is_empty()
    }

    /// Oldest first.
    pub fn open(self) -> Result<Vec<Definition>> {
        let sealer = &self.scope.store.0.shared.sealer;
        self.sealed.into_iter().map(|sealed| sealer.open(self.scope.tenant.0, sealed)).collect()
    }
}

impl SealedEdit {
    /// The size of what it stores.
    pub fn bytes(&self) -> usize {
        self.put.iter().map(|definition| definition.sealed.len()).sum()
    }
}

impl Scope {
    /// None if the tenant has been deleted.
    pub async fn load(&self) -> Result<Option<StoredTenant>> {
        let scope = self.clone();
        self.run(Mode::Read, |tx, tenant| {
            // The revision is read first, so it is never newer than the definitions, and a stale edit is refused.
            let revision = tx.number("SELECT revision FROM midcall_tenants WHERE key = ?1", params![tenant])?;
            let sql = "SELECT sealed FROM midcall_definitions WHERE tenant = ?1 ORDER BY position";
            let sealed =
                tx.query(sql, params![tenant])?.into_iter().map(|mut row| row.bytes()).collect::<Result<_>>()?;
            let definitions = SealedDefinitions { scope, sealed };
            let keys = tx.keys(tenant)?;
            let record = tx.find_tenant("key = ?1", params![tenant])?;
            Ok(record.zip(revision).map(|(record, revision)| StoredTenant { record, revision, keys, definitions }))
        })
        .await
    }

    /// Makes an edit ready for [`edit`](Self::edit).
    pub fn seal(&self, Edit { put, remove }: Edit) -> SealedEdit {
        let seal = |definition: Definition| {
            let sealed = self.store.0.shared.sealer.seal(self.tenant.0, &definition);
            let Definition { kind, name, position, .. } = definition;
            SealedDefinition { kind, name, position, sealed }
        };
        SealedEdit { put: put.into_iter().map(seal).collect(), remove }
    }

    /// Stores all of the edit or nothing. False if the definitions have changed since `revision`.
    pub async fn edit(&self, revision: i64, edit: SealedEdit, retention_days: u32) -> Result<bool> {
        self.run(Mode::Durable, move |tx, tenant| {
            // Even a refused edit shows that this node's copy is outdated.
            tx.signal(Signal::Tenant(tenant))?;
            let sql = "UPDATE midcall_tenants SET revision = revision + 1, retention_days = ?3 WHERE key = ?1 \
                AND revision = ?2 RETURNING key";
            if tx.one(sql, params![tenant, revision, retention_days])?.is_none() {
                return Ok(false);
            }
            for (kind, name) in &edit.remove {
                let sql = "DELETE FROM midcall_definitions WHERE tenant = ?1 AND kind = ?2 AND name = ?3";
                tx.execute(sql, params![tenant, word(kind), name])?;
            }
            for SealedDefinition { kind, name, position, sealed } in &edit.put {
                let sql = "INSERT INTO midcall_definitions VALUES (?1, ?2, ?3, ?4, ?5) \
                    ON CONFLICT (tenant, kind, name) DO UPDATE SET position = ?4, sealed = ?5";
                tx.execute(sql, params![tenant, word(kind), name, position, sealed])?;
            }
            Ok(true)
        })
        .await
    }

    /// The sweeper reads this copy of the setting, which a tools file can change too.
    pub async fn set_retention(&self, days: u32) -> Result<()> {
        let sql = "UPDATE midcall_tenants SET retention_days = ?2 WHERE key = ?1 AND retention_days <> ?2";
        self.run(Mode::Durable, move |tx, tenant| tx.execute(sql, params![tenant, days])).await
    }
}
