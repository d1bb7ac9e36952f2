//! What a tenant has defined through the API. All of it is stored sealed, since a secret may stand anywhere.

use midcall_core::id::Id;
use midcall_core::load::Retired;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::database::{Mode, params, word};
use crate::tenants::{ApiKey, TenantRecord};
use crate::{Result, Scope, Signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Settings,
    Tool,
    Agent,
    Webhook,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub kind: Kind,
    pub name: String,
    /// Orders the definitions: when it was first made, or last given in a whole set.
    pub position: Id,
    pub fields: Map<String, Value>,
    pub retired: Vec<Retired>,
}

pub struct StoredTenant {
    pub record: TenantRecord,
    /// Of its definitions.
    pub revision: i64,
    pub keys: Vec<ApiKey>,
    /// Oldest first.
    pub definitions: Vec<Definition>,
}

#[derive(Default)]
pub struct Edit {
    pub put: Vec<Definition>,
    pub remove: Vec<(Kind, String)>,
}

impl Scope {
    pub async fn load(&self) -> Result<Option<StoredTenant>> {
        self.run(Mode::Read, |tx, tenant| {
            // The revision is read first, so it is never newer than the definitions, and a stale edit is refused.
            let Some(revision) = tx.number("SELECT revision FROM midcall_tenants WHERE key = ?1", params![tenant])?
            else {
                return Ok(None);
            };
            let rows = tx
                .query("SELECT sealed FROM midcall_definitions WHERE tenant = ?1 ORDER BY position", params![tenant])?;
            let definitions =
                rows.into_iter().map(|mut row| tx.shared.sealer.open(tenant.0, row.bytes()?)).collect::<Result<_>>()?;
            let keys = tx.keys(tenant)?;
            Ok(tx.find_tenant("key = ?1", params![tenant])?.map(|record| StoredTenant {
                record,
                revision,
                keys,
                definitions,
            }))
        })
        .await
    }

    /// All or nothing. False if the definitions have changed since `revision`.
    pub async fn edit(&self, revision: i64, edit: Edit, retention_days: u32) -> Result<bool> {
        self.run(Mode::Durable, move |tx, tenant| {
            let sql = "UPDATE midcall_tenants SET revision = revision + 1, retention_days = ?3 WHERE key = ?1 \
                AND revision = ?2 RETURNING key";
            let current = tx.one(sql, params![tenant, revision, retention_days])?.is_some();
            for (kind, name) in edit.remove.iter().filter(|_| current) {
                tx.execute(
                    "DELETE FROM midcall_definitions WHERE tenant = ?1 AND kind = ?2 AND name = ?3",
                    params![tenant, word(kind), name],
                )?;
            }
            for definition in edit.put.iter().filter(|_| current) {
                let sql = "INSERT INTO midcall_definitions VALUES (?1, ?2, ?3, ?4, ?5) \
                    ON CONFLICT (tenant, kind, name) DO UPDATE SET position = ?4, sealed = ?5";
                let sealed = tx.shared.sealer.seal(tenant.0, definition);
                tx.execute(sql, params![tenant, word(&definition.kind), definition.name, definition.position, sealed])?;
            }
            tx.signal(Signal::Tenant(tenant)).map(|()| current)
        })
        .await
    }

    /// The sweeper reads this copy of the setting, which a tools file can change too.
    pub async fn set_retention(&self, days: u32) -> Result<()> {
        let sql = "UPDATE midcall_tenants SET retention_days = ?2 WHERE key = ?1 AND retention_days <> ?2";
        self.run(Mode::Durable, move |tx, tenant| tx.execute(sql, params![tenant, days])).await
    }
}
