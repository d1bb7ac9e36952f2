//! What the journal writes in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use midcall_core::id::{Id, InvocationId};
use midcall_core::json;
use midcall_core::log::Record;
use midcall_core::notice::Notice;
use midcall_core::stats::Tally;

use super::bundle::{Bundle, Period};
use super::bundles::{BUNDLES, CALL_PERIODS};
use super::rows::{INVOCATIONS, record_cells};
use crate::database::{Cell, Param, Rows, Table, Transaction, borrowed, params};
use crate::outbox::{NOTICES, notice_cells};
use crate::{Result, Signal};

/// Fewer than this of a tool in one batch are cheaper to find as rows than they are to write.
const FEWEST_BUNDLED: usize = 16;
/// A request that shares the writer's core waits for one slice of a batch, and not for all of it.
const ROWS_IN_A_SLICE: usize = 12;
/// A larger batch is from a busy node, where the writer would fall behind if it gave way.
const MOST_ROWS_IN_SLICES: usize = 128;

/// An invocation that is to have a row.
struct Logged {
    tenant: Id,
    call: Id,
    record: Record,
}

/// What one tool has logged in one period.
#[derive(Default)]
struct Group {
    /// Those that could be bundled, while they are too few.
    few: Vec<Logged>,
    bundles: Vec<Bundle>,
}

struct Queued {
    tenant: Id,
    call: Id,
    webhook: String,
    row: Rows,
}

#[derive(Default)]
struct Counts {
    count: i64,
    errors: i64,
}

/// By tenant and tool.
type ByTool<T> = HashMap<Id, HashMap<String, T>>;

#[derive(Default)]
pub struct Batch {
    /// Those that cannot be bundled.
    singles: Vec<Logged>,
    groups: ByTool<BTreeMap<Period, Group>>,
    notices: Vec<Queued>,
    /// By tenant, slot of time, tool and bucket. The order keeps two nodes from deadlocking.
    tallies: BTreeMap<(Id, i64, String, i64), Counts>,
    bytes: usize,
}

impl Group {
    fn add(&mut self, mut logged: Logged) {
        if self.bundles.is_empty() && self.few.len() + 1 < FEWEST_BUNDLED {
            return self.few.push(logged);
        }
        for mut earlier in std::mem::take(&mut self.few) {
            self.bundle(&mut earlier);
        }
        self.bundle(&mut logged);
    }

    fn bundle(&mut self, Logged { call, record, .. }: &mut Logged) {
        if !self.bundles.last().is_some_and(|last| last.has_room_for(record.weight())) {
            self.bundles.push(Bundle::empty());
        }
        if let Some(last) = self.bundles.last_mut() {
            last.push(*call, record);
        }
    }
}

impl Batch {
    /// Roughly what it takes in memory. 0 if it is empty.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, tenant: Id, call: Id, record: Record) {
        self.bytes += record.weight();
        if !Bundle::takes(&record) {
            return self.singles.push(Logged { tenant, call, record });
        }
        let tools = self.groups.entry(tenant).or_default();
        let periods = match tools.get_mut(&record.name) {
            Some(periods) => periods,
            None => tools.entry(record.name.clone()).or_default(),
        };
        periods.entry(Period::of(record.id)).or_default().add(Logged { tenant, call, record });
    }

    pub fn queue(&mut self, tenant: Id, call: Id, notice: Notice) {
        let webhook = notice.webhook_id.clone();
        let row: Rows = notice_cells(tenant, Some(call), notice).into();
        self.bytes += size_of_val(&*row) + row.iter().map(Cell::bytes).sum::<usize>();
        self.notices.push(Queued { tenant, call, webhook, row });
    }

    pub fn count(&mut self, tenant: Id, Tally { name, slot, bucket, count, errors }: Tally) {
        self.bytes += 1;
        let counts = self.tallies.entry((tenant, slot, name, bucket)).or_default();
        counts.count += count;
        counts.errors += errors;
    }

    fn groups(&self) -> impl Iterator<Item = (Id, &String, Period, &Group)> {
        let tools = self.groups.iter().flat_map(|(tenant, tools)| tools.iter().map(move |tool| (*tenant, tool)));
        tools.flat_map(|(tenant, (name, periods))| {
            periods.iter().map(move |(period, group)| (tenant, name, *period, group))
        })
    }

    fn rows(&self) -> impl Iterator<Item = &Logged> {
        self.singles.iter().chain(self.groups().flat_map(|(.., group)| &group.few))
    }

    fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.groups().flat_map(|(.., group)| &group.bundles)
    }

    /// The latest of the call's invocations that bears this id.
    pub fn latest_bearer(&self, call: Id, tool_call_id: &str) -> Option<InvocationId> {
        let rows =
            self.rows().filter(|one| one.call == call && one.record.tool_call_id.as_deref() == Some(tool_call_id));
        rows.map(|one| one.record.id).chain(self.bundles().flat_map(|bundle| bundle.bearers(call, tool_call_id))).max()
    }

    /// Safe to repeat, but for the statistics, should a commit's answer be lost. What is of an erased call or tenant
    /// is left out.
    pub fn write(&self, tx: &mut Transaction) -> Result<()> {
        let erased = self.erased_calls(tx)?;
        self.write_rows(tx, &erased)?;
        self.write_bundles(tx, &erased)?;
        let notices = self.notices.iter().filter(|notice| !erased.contains(&notice.call));
        insert(tx, &NOTICES, notices.clone().flat_map(|notice| borrowed(&notice.row)))?;
        for (tenant, webhook) in notices.map(|notice| (notice.tenant, &notice.webhook)).collect::<BTreeSet<_>>() {
            tx.signal(Signal::Queued { tenant, webhook: webhook.clone() })?;
        }
        for ((tenant, slot, name, bucket), Counts { count, errors }) in &self.tallies {
            let sql = "INSERT INTO midcall_stats AS stats \
                SELECT key, ?2, ?3, ?4, ?5, ?6 FROM midcall_tenants WHERE key = ?1 /*pg FOR KEY SHARE*/ \
                ON CONFLICT (tenant, slot, name, bucket) \
                DO UPDATE SET count = stats.count + excluded.count, errors = stats.errors + excluded.errors";
            tx.execute(sql, params![tenant, slot, name, bucket, count, errors])?;
        }
        Ok(())
    }

    /// On PostgreSQL, the lock holds off the erasure of the others until this batch is there for it to find.
    fn erased_calls(&self, tx: &mut Transaction) -> Result<HashSet<Id>> {
        let mut calls: Vec<_> = self.rows().map(|one| (one.tenant, one.call.0)).collect();
        for (tenant, .., group) in self.groups() {
            calls.extend(group.bundles.iter().flat_map(Bundle::members).map(|member| (tenant, member.call.0)));
        }
        calls.sort_unstable();
        calls.dedup();
        let mut rows = Vec::new();
        if !tx.shared.is_clustered {
            // The index is a few pages, where the table is one for every few calls.
            let sql = "SELECT value FROM json_each(?2) WHERE NOT EXISTS (SELECT 1 FROM midcall_calls AS calls \
                INDEXED BY midcall_calls_by_tenant WHERE tenant = ?1 AND calls.key = value)";
            for own in calls.chunk_by(|one, next| one.0 == next.0) {
                let keys: Vec<_> = own.iter().map(|(_, key)| key).collect();
                rows.extend(tx.query(sql, params![own[0].0, json::text(&keys)])?);
            }
        } else if !calls.is_empty() {
            let sql = "WITH existing AS (SELECT key FROM midcall_calls WHERE key = ANY (CAST(?1 AS BIGINT[])) FOR KEY SHARE) \
                SELECT unnest(CAST(?1 AS BIGINT[])) EXCEPT SELECT key FROM existing";
            let keys: Vec<_> = calls.iter().map(|(_, key)| Param::Int(*key)).collect();
            rows = tx.query(sql, &[Param::List(&keys)])?;
        }
        rows.into_iter().map(|mut row| row.id()).collect()
    }

    fn write_rows(&self, tx: &mut Transaction, erased: &HashSet<Id>) -> Result<()> {
        let mut logged: Vec<_> = self.rows().filter(|one| !erased.contains(&one.call)).collect();
        logged.sort_by_key(|one| one.record.id);
        let gives_way = !tx.shared.is_clustered && logged.len() <= MOST_ROWS_IN_SLICES;
        for slice in logged.chunks(if gives_way { ROWS_IN_A_SLICE } else { usize::MAX }) {
            let rows: Rows =
                slice.iter().flat_map(|one| record_cells(one.tenant, one.call, one.record.clone())).collect();
            insert(tx, &INVOCATIONS, borrowed(&rows))?;
            std::thread::yield_now();
        }
        Ok(())
    }

    fn write_bundles(&self, tx: &mut Transaction, erased: &HashSet<Id>) -> Result<()> {
        let mut periods = Vec::new();
        for (tenant, name, period, group) in self.groups() {
            for bundle in &group.bundles {
                // Whatever is erased meanwhile, a repeat must find the row of the first try.
                let id = bundle.members().iter().map(|member| member.id).max();
                let rest = (!erased.is_empty()).then(|| bundle.keeping(|call| !erased.contains(&call)));
                let bundle = rest.as_ref().unwrap_or(bundle);
                if let Some([members, records]) = bundle.pack() {
                    BUNDLES.insert(&mut **tx, params![id, tenant, name, members, records])?;
                    periods.extend(bundle.members().iter().map(|member| [tenant.0, member.call.0, period.0]));
                }
            }
        }
        periods.sort_unstable();
        periods.dedup();
        insert(tx, &CALL_PERIODS, periods.into_iter().flatten().map(Param::Int))
    }
}

fn insert<'a>(tx: &mut Transaction, table: &Table, cells: impl Iterator<Item = Param<'a>>) -> Result<()> {
    let cells: Vec<_> = cells.collect();
    if cells.is_empty() || !tx.shared.is_clustered {
        return table.insert(&mut **tx, &cells);
    }
    let arrays = table.arrays(cells);
    tx.execute(
        &table.insert_unnested(&mut 1, "true"),
        &arrays.iter().map(|array| Param::List(array)).collect::<Vec<_>>(),
    )
}
