//! A commit of ledgers on PostgreSQL, which is one statement.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::change::{LedgerChange, SHARES, STREAMS, Update, updates};
use super::load;
use crate::Result;
use crate::database::Column::{Bytes, Int, Text};
use crate::database::{Connection, Param, Rows, Table, ToParam, Transaction, borrowed};
use crate::log::rows::INVOCATIONS;
use crate::outbox::NOTICES;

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

const CURRENT: &str = "SELECT calls.key FROM midcall_calls AS calls JOIN wanted USING (key, tenant, version) \
    WHERE calls.key = ANY (CAST(?1 AS BIGINT[]))";
const IS_WON: &str = "call IN (SELECT key FROM won)";

/// How much of a commit there is. Starting a part of a statement costs PostgreSQL more than a few rows do, so the
/// usual commits have statements without the parts that they leave empty.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Extent {
    Versions,
    Entries,
    Everything,
}

impl Extent {
    const ALL: [Self; 3] = [Self::Versions, Self::Entries, Self::Everything];

    fn of(change: &LedgerChange) -> Self {
        let Some(Update { removed, stream, shares, notices, signals, .. }) = &change.update else {
            return Self::Versions;
        };
        let has_more = removed.len() + stream.len() + shares.len() + notices.len() + signals.len() > 0;
        if has_more { Self::Everything } else { Self::Entries }
    }

    fn statement(self) -> &'static str {
        static STATEMENTS: LazyLock<[String; 3]> = LazyLock::new(|| Extent::ALL.map(statement));
        &STATEMENTS[self as usize]
    }
}

/// Gives the keys of the calls that were current. A row that another statement holds counts as a conflict, so no commit
/// waits for another, and none can deadlock.
fn statement(extent: Extent) -> String {
    let next = &mut 1;
    let wanted = WANTED.unnest(next);
    if extent == Extent::Versions {
        return format!("WITH wanted AS ({wanted}) {CURRENT}");
    }
    let invocations = INVOCATIONS.insert_unnested(next, IS_WON);
    let RarerParts { claimed, has_its_claims, written, told } =
        if extent == Extent::Everything { RarerParts::new(next) } else { RarerParts::default() };
    format!(
        "WITH wanted AS ({wanted}),
         locked AS ({CURRENT} AND wanted.head IS NOT NULL FOR NO KEY UPDATE OF calls SKIP LOCKED),
         {claimed}
         won AS (
             UPDATE midcall_calls AS calls
             SET version = calls.version + 1, due_at = wanted.due_at, ended_at = wanted.ended_at, head = wanted.head,
                 sealed = coalesce(wanted.sealed, calls.sealed)
             FROM wanted JOIN locked USING (key)
             WHERE calls.key = wanted.key {has_its_claims}
             RETURNING calls.key),
         {written}
         invocations AS ({invocations})
         SELECT key FROM won
         UNION ALL {CURRENT} AND wanted.head IS NULL {told}"
    )
}

/// What [`Extent::Everything`] adds to the statement.
#[derive(Default)]
struct RarerParts {
    claimed: String,
    has_its_claims: &'static str,
    written: String,
    told: &'static str,
}

impl RarerParts {
    fn new(next: &mut usize) -> Self {
        let claim = SHARES.insert_unnested(next, "call IN (SELECT key FROM locked) ORDER BY caller, ticket");
        let [stream, notices] = [STREAMS, NOTICES].map(|table| table.insert_unnested(next, IS_WON));
        let (removed, signals) = (REMOVED.unnest(next), SIGNALS.unnest(next));
        Self {
        claimed: format!("claimed AS ({claim} RETURNING call),"),
        has_its_claims: "AND (wanted.claims = 0 OR wanted.claims = (SELECT count(*) FROM claimed WHERE call = wanted.key))",
        written: format!(
            "stream AS ({stream}),
                 notices AS ({notices}),
                 removed AS (DELETE FROM midcall_invocations WHERE id = ANY (ARRAY(SELECT id FROM ({removed}) AS given WHERE {IS_WON}))),
                 told AS (SELECT pg_notify('midcall', payload) FROM ({signals}) AS given WHERE {IS_WON}),"
        ),
        told: "UNION ALL SELECT NULL FROM told",
    }
    }
}

/// Readies a PostgreSQL connection for ledgers, so that no caller waits for a statement to be prepared.
pub fn prepare(connection: &mut dyn Connection) -> Result<()> {
    // A plan is made once, perhaps while the tables are empty, and must still be right when they are large.
    connection
        .script("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_mergejoin = off")?;
    Extent::ALL.map(Extent::statement).into_iter().chain([&**load::LOAD]).try_for_each(|sql| connection.prepare(sql))
}

/// Gives the keys of the calls whose changes were stored.
pub fn commit(tx: &mut Transaction, changes: &[LedgerChange]) -> Result<HashSet<i64>> {
    let extent = changes.iter().map(Extent::of).max().unwrap_or(Extent::Versions);
    let added = |table: &Table, rows: fn(&Update) -> &Rows| {
        table.arrays(updates(changes).flat_map(move |(_, update)| borrowed(rows(update))))
    };
    let mut arrays = WANTED.arrays(changes.iter().flat_map(wanted_row));
    if extent >= Extent::Entries {
        arrays.extend(added(&INVOCATIONS, |update| &update.invocations));
    }
    if extent == Extent::Everything {
        arrays.extend(added(&SHARES, |update| &update.shares));
        arrays.extend(added(&STREAMS, |update| &update.stream));
        arrays.extend(added(&NOTICES, |update| &update.notices));
        arrays.extend(REMOVED.arrays(updates(changes).flat_map(|(change, update)| paired(change, &update.removed))));
        arrays.extend(SIGNALS.arrays(updates(changes).flat_map(|(change, update)| paired(change, &update.signals))));
    }
    let params: Vec<_> = arrays.iter().map(|array| Param::List(array)).collect();
    let rows = tx.query(extent.statement(), &params)?;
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
