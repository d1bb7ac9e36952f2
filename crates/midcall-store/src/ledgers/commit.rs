//! Committing the changes of many calls at once: one transaction on SQLite, and one statement on PostgreSQL.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::change::{Committed, LedgerChange, SHARES, STREAMS, Update, Urgency};
use super::load;
use crate::database::Column::{Bytes, Int, Text};
use crate::database::{Connection, Mode, Param, Rows, Table, ToParam, Transaction, borrowed, params};
use crate::log::rows::INVOCATIONS;
use crate::outbox::NOTICES;
use crate::{Result, Signal, Store};

/// Lists that travel with the changes, and are no tables of their own.
const WANTED: Table = Table {
    name: "wanted",
    columns: &[
        Int("key"),
        Int("tenant"),
        Int("version"),
        Int("claims"),
        Int("due_at"),
        Int("ended_at"),
        Bytes("head"),
        Bytes("sealed"),
    ],
    on_conflict: "",
};
const REMOVED: Table = Table { name: "removed", columns: &[Int("call"), Int("id")], on_conflict: "" };
const SIGNALS: Table = Table { name: "signals", columns: &[Int("call"), Text("payload")], on_conflict: "" };

type RowsIn = fn(&Update) -> &Rows;

/// The tables that a change adds rows to without conditions, each with where those are.
const ADDED: [(&Table, RowsIn); 3] = [
    (&INVOCATIONS, |update| &update.invocations),
    (&STREAMS, |update| &update.stream),
    (&NOTICES, |update| &update.notices),
];

const CURRENT: &str = "SELECT calls.key FROM midcall_calls AS calls JOIN wanted USING (key, tenant, version) \
    WHERE calls.key = ANY (CAST(?1 AS BIGINT[]))";

static CHECK: LazyLock<String> = LazyLock::new(|| format!("WITH wanted AS ({}) {CURRENT}", WANTED.unnest(&mut 1)));

/// A row that another statement holds counts as a conflict, so no commit waits for another, and none can deadlock.
static COMMIT: LazyLock<String> = LazyLock::new(|| {
    let (next, is_won) = (&mut 1, "call IN (SELECT key FROM won)");
    let wanted = WANTED.unnest(next);
    let claim = SHARES.insert_unnested(next, "call IN (SELECT key FROM locked) ORDER BY caller, ticket");
    let [invocations, stream, notices] = ADDED.map(|(table, _)| table.insert_unnested(next, is_won));
    let (removed, signals) = (REMOVED.unnest(next), SIGNALS.unnest(next));
    format!(
        "WITH wanted AS ({wanted}),
         locked AS ({CURRENT} AND wanted.head IS NOT NULL FOR NO KEY UPDATE OF calls SKIP LOCKED),
         claimed AS ({claim} RETURNING call),
         won AS (
             UPDATE midcall_calls AS calls
             SET version = calls.version + 1, due_at = wanted.due_at, ended_at = wanted.ended_at, head = wanted.head,
                 sealed = coalesce(wanted.sealed, calls.sealed)
             FROM wanted JOIN locked USING (key)
             WHERE calls.key = wanted.key
                 AND (wanted.claims = 0 OR wanted.claims = (SELECT count(*) FROM claimed WHERE call = wanted.key))
             RETURNING calls.key),
         invocations AS ({invocations}),
         stream AS ({stream}),
         notices AS ({notices}),
         removed AS (DELETE FROM midcall_invocations WHERE id = ANY (ARRAY(SELECT id FROM ({removed}) AS given WHERE {is_won}))),
         told AS (SELECT pg_notify('midcall', payload) FROM ({signals}) AS given WHERE {is_won})
         SELECT key FROM won
         UNION ALL {CURRENT} AND wanted.head IS NULL
         UNION ALL SELECT NULL FROM told"
    )
});

/// Readies a PostgreSQL connection for ledgers, so that no caller waits for a statement to be prepared.
pub fn prepare(connection: &mut dyn Connection) -> Result<()> {
    // A plan is made once, perhaps while the tables are empty, and must still be right when they are large.
    connection
        .script("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_mergejoin = off")?;
    [&**CHECK, &COMMIT, &load::LOAD].into_iter().try_for_each(|sql| connection.prepare(sql))
}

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
                if tx.shared.is_clustered { in_one_statement(tx, &changes, mode) } else { one_by_one(tx, &changes) }?;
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

fn updates(changes: &[LedgerChange]) -> impl Iterator<Item = (&LedgerChange, &Update)> + Clone {
    changes.iter().filter_map(|change| Some((change, change.update.as_ref()?)))
}

/// Gives the keys of the calls whose changes were stored.
fn in_one_statement(tx: &mut Transaction, changes: &[LedgerChange], mode: Mode) -> Result<HashSet<i64>> {
    let mut arrays = WANTED.arrays(changes.iter().flat_map(wanted_row));
    if mode != Mode::Read {
        let updates = updates(changes);
        arrays.extend(SHARES.arrays(updates.clone().flat_map(|(_, update)| borrowed(&update.shares))));
        for (table, rows) in ADDED {
            arrays.extend(table.arrays(updates.clone().flat_map(|(_, update)| borrowed(rows(update)))));
        }
        arrays.extend(REMOVED.arrays(updates.clone().flat_map(|(change, update)| paired(change, &update.removed))));
        arrays.extend(SIGNALS.arrays(updates.flat_map(|(change, update)| paired(change, &update.signals))));
    }
    let params: Vec<_> = arrays.iter().map(|array| Param::List(array)).collect();
    let rows = tx.query(if mode == Mode::Read { &CHECK } else { &COMMIT }, &params)?;
    Ok(rows.into_iter().filter_map(|mut row| row.maybe_int()).collect())
}

fn paired<'a>(change: &'a LedgerChange, values: &'a [impl ToParam]) -> impl Iterator<Item = Param<'a>> {
    values.iter().flat_map(|value| [change.call.param(), value.param()])
}

fn wanted_row(change: &LedgerChange) -> [Param<'_>; 8] {
    let [call, tenant, version] = [change.call.param(), change.tenant.param(), change.version.param()];
    let Some(Update { due_at, ended_at, head, sealed, shares, .. }) = &change.update else {
        return [call, tenant, version, Param::Null, Param::Null, Param::Null, Param::Null, Param::Null];
    };
    let claims = Param::Int((shares.len() / SHARES.columns.len()) as i64);
    [call, tenant, version, claims, due_at.param(), ended_at.param(), head.param(), sealed.param()]
}

/// The same as [`in_one_statement`], where a statement costs no round trip.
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
