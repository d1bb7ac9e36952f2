//! Reading the log and its statistics.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use midcall_core::id::{Id, InvocationId, Time};
use midcall_core::log::LogEntry;
use midcall_core::outcome::Status;
use midcall_core::stats::{Histogram, SLOT_MS, Stats, ToolStats};
use schemars::JsonSchema;
use serde::Deserialize;

use super::bundles::{self, Bundled, Place};
use super::rows::{RECORD, read_record};
use crate::database::{Mode, Row, Transaction, params};
use crate::page::{Page, Paging, Search};
use crate::{Result, Scope, now};

// Each repeats the condition of a partial index, without which that index is not used.
const FAILED: &str = "status <> 'ok' AND status <> 'pending'";
const TO_SETTLE: &str = "status <> 'ok' AND status <> 'pending' AND follows IS NULL";
const OPEN: &str = "node IS NOT NULL";
const MOST_STEPS: i64 = 24;
/// How many of a call's rows, and of its bundled invocations, a cancel looks through.
const RECENT: u32 = 1000;

/// Which invocations to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct LogFilter {
    /// Only this call's.
    pub call_id: Option<String>,
    /// Only this tool's.
    pub name: Option<String>,
    /// `unknown` leaves out replays, so that each entry is one to settle.
    pub status: Option<Status>,
}

/// One tool's, over all of the time and in each step of it.
struct Histograms {
    total: Histogram,
    steps: Vec<Histogram>,
}

fn select() -> String {
    format!(
        "SELECT id, {RECORD}, (SELECT calls.id FROM midcall_calls AS calls WHERE key = call) AS call_id FROM midcall_invocations"
    )
}

fn read_entry(id: Id, mut row: Row) -> Result<LogEntry> {
    Ok(read_record(id.0, &mut row)?.entry(row.maybe_text().unwrap_or_default()))
}

fn stored_entry(tx: &mut Transaction, tenant: Id, id: InvocationId) -> Result<Option<LogEntry>> {
    let row = tx.one(&format!("{} WHERE id = ?1 AND tenant = ?2", select()), params![id, tenant])?;
    if let Some(mut row) = row {
        return read_entry(row.id()?, row).map(Some);
    }
    let place = Bundled::of_tenant(tenant).find(tx, id)?;
    Ok(bundled_entries(tx, place.as_slice())?.pop().map(|(_, entry)| entry))
}

/// Each with its key, in no order.
fn bundled_entries(tx: &mut Transaction, places: &[Place]) -> Result<Vec<(Id, LogEntry)>> {
    let (mut entries, mut call_ids) = (Vec::new(), BTreeMap::new());
    for (call, record) in bundles::records(tx, places)? {
        if let Entry::Vacant(unknown) = call_ids.entry(call) {
            let row = tx.one("SELECT id FROM midcall_calls WHERE key = ?1", params![call])?;
            unknown.insert(row.and_then(|mut row| row.maybe_text()).unwrap_or_default());
        }
        entries.push((Id(record.id.0), record.entry(call_ids[&call].clone())));
    }
    Ok(entries)
}

/// Adds to the rows that may be on a page those bundled invocations that may be, and keeps the newest first.
fn add_bundled(tx: &mut Transaction, found: &mut Vec<(Id, LogEntry)>, wanted: Bundled, most: usize) -> Result<()> {
    let mut places = wanted.newest(tx, most)?;
    if let Some((oldest, _)) = found.get(most - 1) {
        places.retain(|place| place.id.0 > oldest.0);
    }
    found.extend(bundled_entries(tx, &places)?);
    found.sort_by_key(|(key, _)| Reverse(*key));
    Ok(())
}

/// A ledger updates only its own call's replays, so one of another call's action learns here how that was settled.
pub fn shown_entry(tx: &mut Transaction, tenant: Id, entry: LogEntry) -> Result<LogEntry> {
    let is_in_doubt_elsewhere = entry.status == Status::Unknown && entry.earlier_call_id.is_some();
    let Some(action) = entry.replay_of.filter(|_| is_in_doubt_elsewhere) else { return Ok(entry) };
    Ok(match stored_entry(tx, tenant, action)?.filter(|action| action.settled_by.is_some()) {
        Some(LogEntry { status, output, error, settled_by, .. }) => {
            LogEntry { status, output, error, settled_by, hint: None, ..entry }
        }
        None => entry,
    })
}

impl Scope {
    /// What is stored can be read even while nothing more can be written.
    pub(crate) async fn catch_up(&self) {
        let _ = self.store.flush().await;
    }

    /// The tenant's invocations, newest first.
    pub async fn entries(&self, filter: LogFilter, paging: Paging) -> Result<Page<LogEntry>> {
        self.catch_up().await;
        self.search(move |tx, tenant| {
            let find = |id: &String| {
                tx.number("SELECT key FROM midcall_calls WHERE tenant = ?1 AND id = ?2", params![tenant, id])
            };
            let call = filter.call_id.as_ref().map(find).transpose()?.map(|key| key.unwrap_or(-1));
            // SQLite has no statistics to choose an index by, so only the narrowest condition is left usable.
            let (owner_is, name_is, condition, key) = match filter.status {
                None | Some(Status::Ok) => ("tenant =", "name =", None, "id"),
                Some(Status::Error) => ("tenant =", "name || '' =", Some(FAILED), "id"),
                Some(Status::Unknown) => ("tenant =", "name || '' =", Some(TO_SETTLE), "id"),
                Some(Status::Pending) => ("tenant + 0 =", "name || '' =", Some(OPEN), "id + 0"),
            };
            let owner = call.is_none().then_some(tenant);
            let status = filter.status.map(Status::as_str);
            let search = Search::new(&select()).and("call =", &call).and(owner_is, &owner).and(name_is, &filter.name);
            let search = search.and("status =", &status).and_only(condition);
            let mut found = search.candidates(&mut **tx, key, &paging, read_entry)?;
            if filter.status.is_none_or(|status| status == Status::Ok) {
                let wanted = Bundled { tenant, call: call.map(Id), name: filter.name.as_deref(), below: paging.cursor };
                add_bundled(tx, &mut found, wanted, paging.candidates())?;
            }
            let page = paging.of(found);
            let data = page.data.into_iter().map(|entry| shown_entry(tx, tenant, entry)).collect::<Result<_>>()?;
            Ok(Page { data, next_cursor: page.next_cursor })
        })
        .await
    }

    /// One of the tenant's invocations.
    pub async fn entry(&self, id: InvocationId) -> Result<Option<LogEntry>> {
        self.catch_up().await;
        self.run(Mode::Read, move |tx, tenant| {
            stored_entry(tx, tenant, id)?.map(|entry| shown_entry(tx, tenant, entry)).transpose()
        })
        .await
    }

    /// The latest of a call's recent invocations to bear this id.
    pub async fn latest_bearer(&self, call: Id, tool_call_id: String) -> Result<Option<InvocationId>> {
        if let Some(waiting) = self.store.0.journal.latest_bearer(call, &tool_call_id) {
            return Ok(Some(waiting));
        }
        self.run(Mode::Read, move |tx, tenant| {
            let sql = "SELECT max(id) FROM (SELECT id, tenant, tool_call_id FROM midcall_invocations WHERE call = ?1 \
                ORDER BY id DESC LIMIT ?4) AS recent WHERE tenant = ?2 AND tool_call_id = ?3";
            let in_a_row = tx.number(sql, params![call, tenant, tool_call_id, RECENT])?.map(Id);
            Ok(in_a_row.max(bundles::latest_bearer(tx, tenant, call, &tool_call_id, RECENT as usize)?))
        })
        .await
    }

    /// Each tool's figures over the latest `hours`.
    pub async fn stats(&self, hours: u32) -> Result<Stats> {
        self.catch_up().await;
        let slots = i64::from(hours.max(1)) * 3_600_000 / SLOT_MS;
        let slots_a_step = (slots / MOST_STEPS).max(1);
        let steps = slots / slots_a_step;
        let first = (now().0 / SLOT_MS / slots_a_step - steps + 1) * slots_a_step;
        self.search(move |tx, tenant| {
            let mut tools = BTreeMap::<String, Histograms>::new();
            let sql = "SELECT name, slot, bucket, count, errors FROM midcall_stats WHERE tenant = ?1 AND slot >= ?2";
            tx.each(sql, params![tenant, first], &mut |mut row| {
                let empty =
                    || Histograms { total: Histogram::default(), steps: vec![Histogram::default(); steps as usize] };
                let tool = tools.entry(row.text()?).or_insert_with(empty);
                let step = (row.int()? - first) / slots_a_step;
                let (bucket, count, errors) = (row.int()?, row.int()?, row.int()?);
                tool.total.add(bucket, count, errors);
                if let Some(step) = tool.steps.get_mut(step as usize) {
                    step.add(bucket, count, errors);
                }
                Ok(())
            })?;
            let tool = |(name, Histograms { total, steps })| ToolStats {
                name,
                total: total.summary(),
                series: steps.iter().map(Histogram::summary).collect(),
            };
            Ok(Stats {
                step_minutes: slots_a_step * SLOT_MS / 60_000,
                starts: (0..steps).map(|step| Time((first + step * slots_a_step) * SLOT_MS)).collect(),
                tools: tools.into_iter().map(tool).collect(),
            })
        })
        .await
    }
}
