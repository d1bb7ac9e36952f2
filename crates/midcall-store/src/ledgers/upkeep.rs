//! Finding the ledgers that need a node's attention, and deleting those that need none any more.

use midcall_core::id::{Id, InvocationId, Time};

use crate::database::cluster::NOW_MS;
use crate::database::{Mode, Row, Transaction, params};
use crate::retention::STEP;
use crate::{Result, Scope, Store};

/// An invocation left open by a node that is gone.
pub struct Orphan {
    /// The tenant's key.
    pub tenant: Id,
    /// The call that it is in.
    pub call_id: String,
    /// The invocation.
    pub id: InvocationId,
    /// The node that had it open.
    pub node: i64,
}

/// A call whose ledger asked to be woken by now.
pub struct DueCall {
    /// The tenant's key.
    pub tenant: Id,
    /// The call's id.
    pub call_id: String,
    /// When its latest invocation began, or else the call.
    pub last_used: Time,
}

impl Store {
    /// Spans all tenants. Alone on SQLite, every other node is a dead one.
    pub async fn orphans(&self) -> Result<Vec<Orphan>> {
        self.run(Mode::Read, |tx| {
            let sql = format!(
                "SELECT calls.tenant, calls.id, open.id, node FROM midcall_invocations AS open \
                 CROSS JOIN midcall_calls AS calls WHERE calls.key = call AND node IS NOT NULL AND node <> ?1 \
                 /*pg AND node NOT IN (SELECT token FROM midcall_nodes WHERE expires_at > {NOW_MS})*/ LIMIT 1000"
            );
            let read =
                |mut row: Row| Ok(Orphan { tenant: row.id()?, call_id: row.text()?, id: row.id()?, node: row.int()? });
            let node = tx.shared.node;
            tx.query(&sql, params![node])?.into_iter().map(read).collect()
        })
        .await
    }

    /// Spans all tenants. Gives at most this many, those due longest first.
    pub async fn due_calls(&self, now: Time, most: u32) -> Result<Vec<DueCall>> {
        self.run(Mode::Read, move |tx| {
            let sql = "SELECT tenant, id, key, (SELECT max(id) FROM midcall_invocations WHERE call = key), \
                    (SELECT max(start) FROM midcall_call_periods WHERE tenant = calls.tenant AND call = key) \
                FROM midcall_calls AS calls WHERE due_at <= ?1 ORDER BY due_at LIMIT ?2";
            let read = |mut row: Row| {
                let (tenant, call_id, key) = (row.id()?, row.text()?, row.int()?);
                let latest = [row.maybe_int(), row.maybe_int()].into_iter().flatten().fold(key, i64::max);
                Ok(DueCall { tenant, call_id, last_used: Id::<0>(latest).time() })
            };
            tx.query(sql, params![now, most])?.into_iter().map(read).collect()
        })
        .await
    }
}

impl Scope {
    /// Deletes a call's entries, its stream and what it shared. Its log stays.
    pub async fn drop_ledger(&self, call: Id) -> Result<()> {
        let mut after = 0;
        while let Some(last) = self.run(Mode::Write, move |tx, tenant| drop_some(tx, tenant, call, after)).await? {
            after = last;
        }
        Ok(())
    }
}

/// Gives the last row that it looked at, or None when the call is done with.
fn drop_some(tx: &mut Transaction, tenant: Id, call: Id, after: i64) -> Result<Option<i64>> {
    let step = format!(
        "SELECT max(id) FROM (SELECT id FROM midcall_invocations WHERE call = ?1 AND id > ?2 ORDER BY id LIMIT {STEP}) \
         AS step"
    );
    let last = tx.number(&step, params![call, after])?;
    if last.is_some() {
        let sql = "UPDATE midcall_invocations SET label = NULL, node = NULL, needed = NULL, entry = NULL \
            WHERE call = ?1 AND id > ?2 AND id <= ?3 AND entry IS NOT NULL";
        tx.execute(sql, params![call, after, last])?;
    } else {
        tx.execute("DELETE FROM midcall_streams WHERE call = ?1", params![call])?;
        tx.execute("DELETE FROM midcall_shares WHERE call = ?1", params![call])?;
        tx.execute("UPDATE midcall_calls SET due_at = NULL WHERE key = ?1 AND tenant = ?2", params![call, tenant])?;
    }
    Ok(last)
}
