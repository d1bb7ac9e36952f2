//! Deleting old data, when each tenant says, in steps that hold up no other write for long.

use std::time::Duration;

use midcall_core::id::{Id, Time};
use midcall_core::stats::SLOT_MS;

use crate::database::{Mode, Param, params};
use crate::{Result, Store};

const DAY: Duration = Duration::from_secs(86_400);
/// Rows in one transaction. Other writes wait for no more than this.
pub const STEP: usize = 500;

impl Store {
    /// Repeats a statement that gives a row for each that it changes, until it changes less than a step.
    async fn in_steps(&self, sql: String, numbers: Vec<i64>) -> Result<()> {
        loop {
            let (sql, params) = (sql.clone(), numbers.iter().copied().map(Param::Int).collect::<Vec<_>>());
            if self.run(Mode::Write, move |tx| tx.query(&sql, &params)).await?.len() < STEP {
                return Ok(());
            }
        }
    }

    pub(crate) async fn delete_in_steps(
        &self,
        table: &str,
        key: &str,
        condition: &str,
        numbers: Vec<i64>,
    ) -> Result<()> {
        self.in_steps(
            format!(
                "DELETE FROM {table} WHERE {key} IN (SELECT {key} FROM {table} \
            WHERE {condition} LIMIT {STEP}) RETURNING {key}"
            ),
            numbers,
        )
        .await
    }

    /// Spans all tenants, and is safe on several nodes at once.
    pub async fn apply_retention(&self, now: Time) -> Result<()> {
        for mut row in
            self.run(Mode::Read, |tx| tx.query("SELECT key, retention_days FROM midcall_tenants", &[])).await?
        {
            let (tenant, before) = (row.int()?, now - DAY * row.int()? as u32);
            let oldest_kept = Id::<0>::first_at(before).0;
            // A call that is still going on needs its entries, however old they are.
            self.delete_in_steps(
                "midcall_invocations",
                "id",
                "tenant = ?1 AND id < ?2 AND entry IS NULL",
                vec![tenant, oldest_kept],
            )
            .await?;
            self.delete_in_steps(
                "midcall_notices",
                "id",
                "tenant = ?1 AND id < ?2 AND next_at IS NULL",
                vec![tenant, oldest_kept],
            )
            .await?;
            self.delete_in_steps(
                "midcall_calls",
                "key",
                "tenant = ?1 AND key < ?2 AND ended_at < ?3 AND due_at IS NULL",
                vec![tenant, oldest_kept, before.0],
            )
            .await?;
            let oldest_slot = (now - 2 * DAY).0 / SLOT_MS;
            self.run(Mode::Write, move |tx| {
                tx.execute("DELETE FROM midcall_stats WHERE tenant = ?1 AND slot < ?2", params![tenant, oldest_slot])
            })
            .await?;
        }
        Ok(())
    }
}
