//! Housekeeping: idle calls end, memos go when their call has, and old data goes when its tenant says.

use std::time::Duration;

use midcall_core::id::{Id, Time};
use midcall_core::stats::SLOT_MS;

use crate::backend::{Mode, Param, params};
use crate::calls::{IDLE_ENDS_AFTER, Locked};
use crate::transaction::Transaction;
use crate::{Result, Store};

const DAY: Duration = Duration::from_secs(86_400);
/// Rows in one transaction. Other writes wait for no more than this.
const STEP: usize = 500;

/// Deletes the rows of a call that is gone, and none of one that is not.
pub fn delete_leftovers(tx: &mut Transaction, call: Id) -> Result<()> {
    for sql in [
        "DELETE FROM invocations WHERE call = (SELECT CAST(?1 AS BIGINT) WHERE NOT EXISTS (SELECT key FROM calls \
            WHERE key = ?1))",
        "DELETE FROM notices WHERE call = (SELECT CAST(?1 AS BIGINT) WHERE NOT EXISTS (SELECT key FROM calls \
            WHERE key = ?1))",
        "DELETE FROM background_results WHERE call = (SELECT CAST(?1 AS BIGINT) WHERE NOT EXISTS (SELECT key \
            FROM calls WHERE key = ?1))",
    ] {
        tx.execute(sql, params![call])?;
    }
    Ok(())
}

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
    pub async fn sweep_calls(&self, now: Time) -> Result<()> {
        let due = "SELECT tenant, key, ended_at FROM calls WHERE due_at <= ?1 LIMIT 100";
        loop {
            let rows = self.run(Mode::Read, move |tx| tx.query(due, params![now])).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for mut row in rows {
                let (tenant, key): (Id, Id) = (row.id()?, row.id()?);
                if row.maybe_int().is_some() {
                    self.drop_memos(key).await
                } else {
                    self.run(Mode::Write, move |tx| end_if_idle(tx, tenant, key, now)).await
                }?;
            }
        }
    }

    async fn drop_memos(&self, call: Id) -> Result<()> {
        let mut after = 0;
        while let Some(last) = self.run(Mode::Write, move |tx| drop_some_memos(tx, call, after)).await? {
            after = last;
        }
        Ok(())
    }

    /// Spans all tenants, and is safe on several nodes at once.
    pub async fn apply_retention(&self, now: Time) -> Result<()> {
        for mut row in self.run(Mode::Read, |tx| tx.query("SELECT key, retention_days FROM tenants", &[])).await? {
            let (tenant, before) = (row.int()?, now - DAY * row.int()? as u32);
            let oldest_kept = Id::<0>::first_at(before).0;
            // A call that is still going on needs its memos, however old they are.
            self.delete_in_steps(
                "invocations",
                "id",
                "tenant = ?1 AND id < ?2 AND memo IS NULL",
                vec![tenant, oldest_kept],
            )
            .await?;
            self.delete_in_steps(
                "notices",
                "id",
                "tenant = ?1 AND id < ?2 AND next_at IS NULL",
                vec![tenant, oldest_kept],
            )
            .await?;
            self.delete_in_steps(
                "calls",
                "key",
                "tenant = ?1 AND key < ?2 AND ended_at < ?3 AND due_at IS NULL",
                vec![tenant, oldest_kept, before.0],
            )
            .await?;
            let oldest_slot = (now - 2 * DAY).0 / SLOT_MS;
            self.run(Mode::Write, move |tx| {
                tx.execute("DELETE FROM stats WHERE tenant = ?1 AND slot < ?2", params![tenant, oldest_slot])
            })
            .await?;
        }
        Ok(())
    }
}

/// Gives the last row that it looked at, or None when the call is done with.
fn drop_some_memos(tx: &mut Transaction, call: Id, after: i64) -> Result<Option<i64>> {
    let step = format!(
        "SELECT max(id) FROM (SELECT id FROM invocations WHERE call = ?1 AND id > ?2 ORDER BY id LIMIT {STEP}) AS step"
    );
    let last = tx.number(&step, params![call, after])?;
    if last.is_some() {
        tx.execute(
            "UPDATE invocations SET memo = NULL WHERE call = ?1 AND id > ?2 AND id <= ?3 AND memo IS NOT NULL",
            params![call, after, last],
        )?;
    } else {
        tx.execute("DELETE FROM background_results WHERE call = ?1", params![call])?;
        tx.execute("UPDATE calls SET due_at = NULL WHERE key = ?1", params![call])?;
    }
    Ok(last)
}

fn end_if_idle(tx: &mut Transaction, tenant: Id, key: Id, now: Time) -> Result<()> {
    let Some(Locked { mut call, .. }) = tx.lock_call(tenant, key, None)? else { return Ok(()) };
    let last_used = tx.number("SELECT max(id) FROM invocations WHERE call = ?1", params![key])?.map_or(key, Id).time();
    match last_used + IDLE_ENDS_AFTER {
        later if later > now => {
            tx.execute("UPDATE calls SET due_at = ?2 WHERE key = ?1 AND ended_at IS NULL", params![key, later])
        }
        _ => tx.end_call(tenant, &mut call),
    }
}
