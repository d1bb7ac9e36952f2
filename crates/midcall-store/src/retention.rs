//! Deleting old data, when each tenant says, in steps that hold up no other write for long.

use std::time::Duration;

use midcall_core::id::{Id, Time};
use midcall_core::stats::SLOT_MS;

use crate::database::{Mode, Param, params};
use crate::{Result, Store};

const DAY: Duration = Duration::from_secs(86_400);
/// Rows in one transaction. Other writes wait for no more than this.
pub const STEP: usize = 500;

/// Rows of one table.
pub(crate) struct Deletion {
    pub table: &'static str,
    /// The column by which a step picks its rows.
    pub key: &'static str,
    pub condition: &'static str,
}

/// A call that is still going on needs its entries, however old they are.
const OLD_INVOCATIONS: Deletion =
    Deletion { table: "midcall_invocations", key: "id", condition: "tenant = ?1 AND id < ?2 AND entry IS NULL" };
const OLD_NOTICES: Deletion =
    Deletion { table: "midcall_notices", key: "id", condition: "tenant = ?1 AND id < ?2 AND next_at IS NULL" };
const OLD_CALLS: Deletion = Deletion {
    table: "midcall_calls",
    key: "key",
    condition: "tenant = ?1 AND key < ?2 AND ended_at < ?3 AND due_at IS NULL",
};

impl Store {
    /// `numbers` are the parameters of the deletion's condition.
    pub(crate) async fn delete_in_steps(&self, deletion: Deletion, numbers: &[i64]) -> Result<()> {
        let Deletion { table, key, condition } = deletion;
        let step = format!("SELECT {key} FROM {table} WHERE {condition} LIMIT {STEP}");
        loop {
            let sql = format!("DELETE FROM {table} WHERE {key} IN ({step}) RETURNING {key}");
            let params: Vec<_> = numbers.iter().copied().map(Param::Int).collect();
            let deleted = self.run(Mode::Write, move |tx| tx.query(&sql, &params)).await?;
            if deleted.len() < STEP {
                return Ok(());
            }
        }
    }

    /// Deletes what is older than its tenant keeps. Spans all tenants, and is safe on several nodes at once.
    pub async fn apply_retention(&self, now: Time) -> Result<()> {
        let tenants = self.run(Mode::Read, |tx| tx.query("SELECT key, retention_days FROM midcall_tenants", &[]));
        for mut row in tenants.await? {
            let tenant = row.int()?;
            let kept_from = now - DAY * row.int()? as u32;
            let oldest_kept = Id::<0>::first_at(kept_from).0;
            self.delete_in_steps(OLD_INVOCATIONS, &[tenant, oldest_kept]).await?;
            self.delete_in_steps(OLD_NOTICES, &[tenant, oldest_kept]).await?;
            self.delete_in_steps(OLD_CALLS, &[tenant, oldest_kept, kept_from.0]).await?;
            let oldest_slot = (now - 2 * DAY).0 / SLOT_MS;
            let sql = "DELETE FROM midcall_stats WHERE tenant = ?1 AND slot < ?2";
            self.run(Mode::Write, move |tx| tx.execute(sql, params![tenant, oldest_slot])).await?;
        }
        Ok(())
    }
}
