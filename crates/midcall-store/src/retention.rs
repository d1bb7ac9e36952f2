//! Deleting old data, when each tenant says, in steps that hold up no other write for long.

use std::time::Duration;

use midcall_core::id::{Id, Time};
use midcall_core::stats::SLOT_MS;

use crate::database::{Mode, Param, params};
use crate::log::bundle::Period;
use crate::{Result, Store};

const DAY: Duration = Duration::from_secs(86_400);
/// Rows in one transaction. Other writes wait for no more than this.
pub const STEP: usize = 500;
/// A bundle is as large as a hundred rows or more.
const BUNDLES_IN_A_STEP: usize = 32;

/// Rows of one table.
pub(crate) struct Deletion {
    table: &'static str,
    /// The columns by which a step picks its rows.
    key: &'static str,
    condition: &'static str,
    /// In which the rows are locked, where that matters.
    order: &'static str,
    step: usize,
}

impl Deletion {
    pub const fn of(table: &'static str, key: &'static str, condition: &'static str) -> Self {
        Self { table, key, condition, order: "", step: STEP }
    }

    /// In the order that an erasure locks them, so that the two cannot deadlock.
    pub const fn of_bundles(condition: &'static str) -> Self {
        let order = "ORDER BY id DESC /*pg FOR UPDATE*/";
        Self { order, step: BUNDLES_IN_A_STEP, ..Self::of("midcall_bundles", "id", condition) }
    }

    pub const fn of_call_periods(condition: &'static str) -> Self {
        Self::of("midcall_call_periods", "tenant, call, start", condition)
    }
}

/// A call that is still going on needs its entries, however old they are.
const OLD_INVOCATIONS: Deletion =
    Deletion::of("midcall_invocations", "id", "tenant = ?1 AND id < ?2 AND entry IS NULL");
const OLD_BUNDLES: Deletion = Deletion::of_bundles("tenant = ?1 AND id < ?2");
const OLD_CALL_PERIODS: Deletion = Deletion::of_call_periods("tenant = ?1 AND call < ?2 AND start < ?2");
const OLD_NOTICES: Deletion = Deletion::of("midcall_notices", "id", "tenant = ?1 AND id < ?2 AND next_at IS NULL");
const OLD_CALLS: Deletion =
    Deletion::of("midcall_calls", "key", "tenant = ?1 AND key < ?2 AND ended_at < ?3 AND due_at IS NULL");

impl Store {
    /// `numbers` are the parameters of the deletion's condition.
    pub(crate) async fn delete_in_steps(&self, deletion: Deletion, numbers: &[i64]) -> Result<()> {
        let Deletion { table, key, condition, order, step } = deletion;
        let picked = format!("SELECT {key} FROM {table} WHERE {condition} {order} LIMIT {step}");
        loop {
            let sql = format!("DELETE FROM {table} WHERE ({key}) IN ({picked}) RETURNING {key}");
            let params: Vec<_> = numbers.iter().copied().map(Param::Int).collect();
            let deleted = self.run(Mode::Write, move |tx| tx.query(&sql, &params)).await?;
            if deleted.len() < step {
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
            self.delete_in_steps(OLD_BUNDLES, &[tenant, oldest_kept]).await?;
            self.delete_in_steps(OLD_CALL_PERIODS, &[tenant, Period::of(Id(oldest_kept)).0]).await?;
            self.delete_in_steps(OLD_NOTICES, &[tenant, oldest_kept]).await?;
            self.delete_in_steps(OLD_CALLS, &[tenant, oldest_kept, kept_from.0]).await?;
            let oldest_slot = (now - 2 * DAY).0 / SLOT_MS;
            let sql = "DELETE FROM midcall_stats WHERE tenant = ?1 AND slot < ?2";
            self.run(Mode::Write, move |tx| tx.execute(sql, params![tenant, oldest_slot])).await?;
        }
        Ok(())
    }
}
