//! The log's way in for invocations that change nothing: rows wait here briefly, and are written in batches.
//!
//! When the database falls behind, intake slows. Nothing is dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use midcall_core::id::{Id, InvocationId};
use midcall_core::json;
use midcall_core::log::Record;
use midcall_core::notice::Notice;
use midcall_core::stats;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::rows::{INVOCATIONS, InvocationRow, record_cells};
use crate::database::{Cell, Mode, Param, Rows, Transaction, borrowed, params};
use crate::open::Opened;
use crate::outbox::{NOTICES, notice_cells};
use crate::{Result, Scope, Signal, Store, StoreError};

/// Leaves half of the 100 ms that a read may go unrecorded for the commit itself.
const GATHER_FOR: Duration = Duration::from_millis(50);
const BATCH_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 4 << 20;
/// A request that shares the writer's core waits for one slice of a batch, and not for all of it.
const ROWS_IN_A_SLICE: usize = 12;
/// A larger batch is from a busy node, where the writer would fall behind if it gave way.
const MOST_ROWS_IN_SLICES: usize = 128;
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// The lock holds off a call's erasure until these rows are there for it to find.
static INSERT: LazyLock<String> = LazyLock::new(|| {
    let (next, exists) = (&mut 2, "call IN (SELECT key FROM existing)");
    let (invocations, notices) = (INVOCATIONS.insert_unnested(next, exists), NOTICES.insert_unnested(next, exists));
    format!(
        "WITH existing AS (SELECT key FROM midcall_calls WHERE key = ANY (CAST(?1 AS BIGINT[])) FOR KEY SHARE), \
         invocations AS ({invocations}) {notices}"
    )
});

/// One invocation's rows.
struct Logged {
    id: InvocationId,
    tenant: Id,
    call: Id,
    row: InvocationRow,
    notices: Rows,
    webhooks: Vec<String>,
}

impl Logged {
    fn tool_call_id(&self) -> Option<&str> {
        let [_, _, _, tool_call_id, ..] = &self.row;
        if let Cell::Text(id) = tool_call_id { Some(id) } else { None }
    }
}

/// A bucket of one tool's histogram in one slot of time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bucket {
    tenant: Id,
    slot: i64,
    name: String,
    bucket: i64,
}

#[derive(Default)]
struct Tally {
    count: i64,
    errors: i64,
}

#[derive(Default)]
struct Batch {
    logged: Vec<Logged>,
    tallies: BTreeMap<Bucket, Tally>,
    bytes: usize,
}

impl Batch {
    fn calls(&self) -> BTreeSet<Id> {
        self.logged.iter().map(|one| one.call).collect()
    }
}

#[derive(Default)]
struct State {
    waiting: Batch,
    writing: Arc<Batch>,
    flushes: Vec<oneshot::Sender<Result<()>>>,
}

/// The rows that wait to be written.
#[derive(Default)]
pub struct Journal {
    state: Mutex<State>,
    filled: Notify,
    urgent: Notify,
    drained: Notify,
}

impl Journal {
    fn add(&self, bytes: usize, add: impl FnOnce(&mut Batch)) {
        let waiting = &mut self.state.lock().waiting;
        if waiting.bytes == 0 {
            self.filled.notify_one();
        }
        if (waiting.bytes..waiting.bytes + bytes).contains(&BATCH_BYTES) {
            self.urgent.notify_one();
        }
        waiting.bytes += bytes;
        add(waiting);
    }

    /// The latest invocation with this id that has yet to be written.
    pub fn latest_bearer(&self, call: Id, tool_call_id: &str) -> Option<InvocationId> {
        let state = self.state.lock();
        let logged = state.waiting.logged.iter().chain(&state.writing.logged);
        logged.filter(|one| one.call == call && one.tool_call_id() == Some(tool_call_id)).map(|one| one.id).max()
    }

    /// Runs until the store is closed.
    pub async fn write_batches(self: Arc<Self>, opened: Weak<Opened>) {
        loop {
            self.filled.notified().await;
            let _ = timeout(GATHER_FOR, self.urgent.notified()).await;
            let (batch, mut flushes) = {
                let mut state = self.state.lock();
                state.waiting.logged.sort_by_key(|one| one.id);
                state.writing = Arc::new(std::mem::take(&mut state.waiting));
                (state.writing.clone(), std::mem::take(&mut state.flushes))
            };
            loop {
                let Some(store) = opened.upgrade().map(Store) else { return };
                let rows = batch.clone();
                let Err(error) = store.run(Mode::Write, move |tx| write(tx, &rows)).await else { break };
                flushes.append(&mut self.state.lock().flushes);
                flushes.drain(..).for_each(|flush| drop(flush.send(Err(error.clone()))));
                self.drained.notify_waiters();
                sleep(RETRY_AFTER).await;
            }
            self.state.lock().writing = Arc::default();
            flushes.into_iter().for_each(|flush| drop(flush.send(Ok(()))));
            self.drained.notify_waiters();
        }
    }
}

/// Safe to repeat, but for the statistics, should a commit's answer be lost. What is of an erased call or tenant
/// is left out.
fn write(tx: &mut Transaction, batch: &Batch) -> Result<()> {
    if !batch.logged.is_empty() {
        if tx.shared.is_clustered { insert_in_one_statement(tx, batch) } else { insert_as_values(tx, batch) }?;
    }
    for Logged { tenant, webhooks, .. } in &batch.logged {
        for webhook in webhooks {
            tx.signal(Signal::Queued { tenant: *tenant, webhook: webhook.clone() })?;
        }
    }
    for (Bucket { tenant, slot, name, bucket }, Tally { count, errors }) in &batch.tallies {
        let sql = "INSERT INTO midcall_stats AS stats \
            SELECT key, ?2, ?3, ?4, ?5, ?6 FROM midcall_tenants WHERE key = ?1 /*pg FOR KEY SHARE*/ \
            ON CONFLICT (tenant, slot, name, bucket) \
            DO UPDATE SET count = stats.count + excluded.count, errors = stats.errors + excluded.errors";
        tx.execute(sql, params![tenant, slot, name, bucket, count, errors])?;
    }
    Ok(())
}

fn insert_in_one_statement(tx: &mut Transaction, batch: &Batch) -> Result<()> {
    let calls = batch.calls().into_iter().map(|call| Param::Int(call.0)).collect();
    let rows = INVOCATIONS.arrays(batch.logged.iter().flat_map(|one| borrowed(&one.row)));
    let notices = NOTICES.arrays(batch.logged.iter().flat_map(|one| borrowed(&one.notices)));
    let arrays = [vec![calls], rows, notices].concat();
    tx.execute(&INSERT, &arrays.iter().map(|array| Param::List(array)).collect::<Vec<_>>())
}

fn insert_as_values(tx: &mut Transaction, batch: &Batch) -> Result<()> {
    let calls = json::text(&batch.calls().into_iter().map(|call| call.0).collect::<Vec<_>>());
    let sql = "SELECT value FROM json_each(?1) WHERE NOT EXISTS (SELECT 1 FROM midcall_calls AS calls WHERE calls.key = value)";
    let erased =
        tx.query(sql, params![calls])?.into_iter().map(|mut row| row.id()).collect::<Result<BTreeSet<Id>>>()?;
    let slice = if batch.logged.len() > MOST_ROWS_IN_SLICES { batch.logged.len() } else { ROWS_IN_A_SLICE };
    for logged in batch.logged.chunks(slice) {
        let kept = logged.iter().filter(|one| !erased.contains(&one.call));
        INVOCATIONS.insert(&mut **tx, &kept.clone().flat_map(|one| borrowed(&one.row)).collect::<Vec<_>>())?;
        NOTICES.insert(&mut **tx, &kept.flat_map(|one| borrowed(&one.notices)).collect::<Vec<_>>())?;
        std::thread::yield_now();
    }
    Ok(())
}

impl Scope {
    /// Records and counts an invocation that has no entry in its call's ledger, soon.
    pub fn log(&self, call: Id, record: Record, notices: Vec<Notice>) {
        let (id, tenant) = (record.id, self.tenant);
        stats::Tally::of(&record).into_iter().for_each(|tally| self.count(tally));
        let webhooks = notices.iter().map(|notice| notice.webhook_id.clone()).collect();
        let notices: Rows = notices.into_iter().flat_map(|notice| notice_cells(tenant, Some(call), notice)).collect();
        let row = record_cells(tenant, call, record);
        let bytes = size_of::<Logged>() + row.iter().chain(&notices).map(Cell::bytes).sum::<usize>();
        self.store.0.journal.add(bytes, |batch| batch.logged.push(Logged { id, tenant, call, row, notices, webhooks }));
    }

    /// Adds to a tool's statistics, soon.
    pub fn count(&self, stats::Tally { name, slot, bucket, count, errors }: stats::Tally) {
        let bucket = Bucket { tenant: self.tenant, slot, name, bucket };
        self.store.0.journal.add(1, |batch| {
            let tally = batch.tallies.entry(bucket).or_default();
            tally.count += count;
            tally.errors += errors;
        });
    }
}

impl Store {
    /// Whether the log can take another row now.
    pub fn has_room_in_log(&self) -> bool {
        self.0.journal.state.lock().waiting.bytes <= MOST_BYTES
    }

    /// Waits until the log can take another row. Fails if it is full and cannot be written.
    pub async fn room_in_log(&self) -> Result<()> {
        let journal = &self.0.journal;
        let is_full = || !self.has_room_in_log();
        while is_full() {
            let drained = journal.drained.notified();
            if self.0.shared.is_failing.load(Ordering::Relaxed) {
                return Err(StoreError::Unavailable("the log cannot be written".into()));
            }
            if is_full() {
                drained.await;
            }
        }
        Ok(())
    }

    /// Waits until all that this node has logged so far can be read.
    pub async fn flush(&self) -> Result<()> {
        let (journal, (flush, flushed)) = (&self.0.journal, oneshot::channel());
        {
            let mut state = journal.state.lock();
            if state.waiting.bytes + state.writing.bytes == 0 {
                return Ok(());
            }
            state.flushes.push(flush);
        }
        journal.filled.notify_one();
        journal.urgent.notify_one();
        flushed.await.unwrap_or(Ok(()))
    }
}
