//! Committing the changes of many calls at once: one transaction on SQLite, and one statement on PostgreSQL.

use std::collections::HashSet;

use super::change::{Committed, LedgerChange, SHARES, STREAMS, Update, Urgency, updates};
use super::statement;
use crate::database::{Mode, Rows, Table, Transaction, borrowed, params};
use crate::log::rows::INVOCATIONS;
use crate::outbox::NOTICES;
use crate::{Result, Signal, Store};

type RowsIn = fn(&Update) -> &Rows;

/// The tables that a change adds rows to without conditions, each with where those are.
const ADDED: [(&Table, RowsIn); 3] = [
    (&INVOCATIONS, |update| &update.invocations),
    (&STREAMS, |update| &update.stream),
    (&NOTICES, |update| &update.notices),
];

impl Store {
    /// Spans all tenants. Says what became of each change. After an error, any of them may have been stored.
    pub async fn commit(&self, changes: Vec<LedgerChange>, urgency: Urgency) -> Result<Vec<Committed>> {
        let only_checks = changes.iter().all(|change| change.update.is_none());
        let mode = match urgency {
            _ if self.is_clustered() && only_checks => Mode::Read,
            _ if self.is_clustered() => Mode::Statement,
            Urgency::Awaited => Mode::Durable,
            Urgency::Soon => Mode::Write,
        };
        let commit = move |tx: &mut Transaction| {
            let stored =
                if tx.shared.is_clustered { statement::commit(tx, &changes) } else { one_by_one(tx, &changes) }?;
            let verdict = |change: &LedgerChange| {
                if !stored.contains(&change.call.0) {
                    return Ok(Committed::Conflict);
                }
                for webhook in change.update.iter().flat_map(|update| &update.webhooks) {
                    tx.signal(Signal::Queued { tenant: change.tenant, webhook: webhook.clone() })?;
                }
                Ok(change.committed())
            };
            changes.iter().map(verdict).collect()
        };
        self.0.ledgers.as_ref().unwrap_or(&self.0.writers).run(mode, commit).await
    }

    /// How many commits are worth having under way at once.
    pub fn commit_lanes(&self) -> usize {
        if self.is_clustered() { crate::open::POSTGRES_COMMITS } else { 1 }
    }
}

/// The same as [`statement::commit`], where a statement costs no round trip.
fn one_by_one(tx: &mut Transaction, changes: &[LedgerChange]) -> Result<HashSet<i64>> {
    let mut stored = HashSet::with_capacity(changes.len());
    for change in changes {
        if update_call(tx, change)? {
            stored.insert(change.call.0);
        }
    }
    let updates = updates(changes).filter(|(change, _)| stored.contains(&change.call.0));
    for (table, rows) in ADDED {
        let cells: Vec<_> = updates.clone().flat_map(|(_, update)| borrowed(rows(update))).collect();
        table.insert(&mut **tx, &cells)?;
    }
    for id in updates.flat_map(|(_, update)| &update.removed) {
        tx.execute("DELETE FROM midcall_invocations WHERE id = ?1", params![id])?;
    }
    Ok(stored)
}

fn update_call(tx: &mut Transaction, change: &LedgerChange) -> Result<bool> {
    let LedgerChange { tenant, call, version, update } = change;
    let sql = "SELECT due_at FROM midcall_calls WHERE key = ?1 AND tenant = ?2 AND version = ?3";
    let Some(mut current) = tx.one(sql, params![call, tenant, version])? else { return Ok(false) };
    let Some(Update { due_at, ended_at, head, sealed, shares, .. }) = update else { return Ok(true) };
    let claims: Vec<_> = borrowed(shares).collect();
    for claim in claims.chunks(SHARES.columns.len()) {
        if tx.one("SELECT call FROM midcall_shares WHERE caller = ?1 AND ticket = ?2", &claim[..2])?.is_some() {
            return Ok(false);
        }
    }
    SHARES.insert(&mut **tx, &claims)?;
    let sql = "UPDATE midcall_calls SET version = version + 1, ended_at = ?2, head = ?3, sealed = coalesce(?4, sealed) \
        WHERE key = ?1";
    tx.execute(sql, params![call, ended_at, head, sealed])?;
    // SQLite rewrites an index for any column that is set, changed or not.
    if current.maybe_int() != Some(due_at.0) {
        tx.execute("UPDATE midcall_calls SET due_at = ?2 WHERE key = ?1", params![call, due_at])?;
    }
    Ok(true)
}
