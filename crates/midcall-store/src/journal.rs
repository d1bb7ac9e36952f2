//! The log's way in for invocations that change nothing: rows wait here briefly, and are written in batches.
//!
//! When the database falls behind, intake slows. Nothing is dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use midcall_core::call::Call;
use midcall_core::catalog::Catalog;
use midcall_core::id::{Id, InvocationId};
use midcall_core::log::Record;
use midcall_core::notice::{Event, Notice};
use midcall_core::outcome::Status;
use midcall_core::stats::{self, SLOT_MS};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use crate::backend::{Mode, params};
use crate::ledger::{Marks, NewRow};
use crate::open::Opened;
use crate::transaction::Transaction;
use crate::{Result, Scope, Store, StoreError, outbox, sweep};

/// Leaves most of the 100 ms that a read may go unrecorded for the commit itself.
const GATHER: Duration = Duration::from_millis(25);
const BATCH_BYTES: usize = 512 << 10;
const MOST_BYTES: usize = 8 << 20;
const RETRY: Duration = Duration::from_millis(200);

struct Line {
    tenant: Id,
    call: Id,
    record: Record,
    notices: Vec<Notice>,
}

/// One more in a tool's histogram.
pub struct Count {
    key: (Id, i64, String, i64),
    failed: bool,
}

impl Count {
    pub fn of(tenant: Id, id: InvocationId, name: &str, status: Status, micros: u64) -> Self {
        Self {
            key: (tenant, id.time().0 / SLOT_MS, name.to_owned(), stats::bucket(micros)),
            failed: status.is_failure(),
        }
    }
}

#[derive(Default)]
struct Batch {
    lines: Vec<Line>,
    counts: Vec<Count>,
    bytes: usize,
}

#[derive(Default)]
struct State {
    waiting: Batch,
    writing: Arc<Batch>,
    flushes: Vec<oneshot::Sender<Result<()>>>,
}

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

    pub fn count(&self, count: Count) {
        self.add(size_of::<Count>(), |batch| batch.counts.push(count));
    }

    pub async fn keep(self: Arc<Self>, opened: Weak<Opened>) {
        loop {
            self.filled.notified().await;
            let _ = timeout(GATHER, self.urgent.notified()).await;
            let (batch, mut flushes) = {
                let mut state = self.state.lock();
                state.waiting.lines.sort_by_key(|line| line.record.id);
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
                sleep(RETRY).await;
            }
            self.state.lock().writing = Arc::default();
            flushes.into_iter().for_each(|flush| drop(flush.send(Ok(()))));
            self.drained.notify_waiters();
        }
    }
}

/// Safe to repeat, but for the statistics, should a commit's answer be lost.
fn write(tx: &mut Transaction, batch: &Batch) -> Result<()> {
    let calls: BTreeSet<_> = batch.lines.iter().map(|line| line.call).collect();
    if tx.shared.clustered {
        // Holds off an erasure until these rows are there for it to find.
        calls
            .iter()
            .try_for_each(|call| tx.execute("SELECT key FROM calls WHERE key = ?1 FOR KEY SHARE", params![call]))?;
    }
    let rows = batch.lines.iter().map(|Line { tenant, call, record, .. }| NewRow {
        tenant: *tenant,
        call: *call,
        record,
        marks: Marks::default(),
    });
    tx.insert_invocations(&rows.collect::<Vec<_>>())?;
    let mut histograms = BTreeMap::<_, (i64, i64)>::new();
    let mut count = |key, failed| {
        let (count, errors) = histograms.entry(key).or_default();
        (*count, *errors) = (*count + 1, *errors + i64::from(failed));
    };
    for Line { tenant, call, record, notices } in &batch.lines {
        notices.iter().try_for_each(|notice| tx.queue(*tenant, Some(*call), notice))?;
        // Counting names that are no tool's would let a model fill the statistics.
        if record.detail.effect.is_some() {
            let key =
                (*tenant, record.id.time().0 / SLOT_MS, record.name.as_str(), stats::bucket(record.detail.micros));
            count(key, record.status.is_failure());
        }
    }
    for Count { key: (tenant, slot, name, bucket), failed } in &batch.counts {
        count((*tenant, *slot, name, *bucket), *failed);
    }
    calls.into_iter().try_for_each(|call| sweep::delete_leftovers(tx, call))?;
    histograms.into_iter().try_for_each(|((tenant, slot, name, bucket), (count, errors))| {
        let sql = "INSERT INTO stats VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (tenant, slot, name, bucket) \
            DO UPDATE SET count = stats.count + excluded.count, errors = stats.errors + excluded.errors";
        tx.execute(sql, params![tenant, slot, name, bucket, count, errors])
    })
}

impl Scope {
    /// Records an invocation that changed nothing, soon.
    pub fn log(&self, call: &Call, record: Record, catalog: &Catalog) {
        let notices = outbox::notices(catalog, Event::Completed, &call.record, &record, &self.store.0.shared.ids);
        let bytes =
            size_of::<Line>() + record.text_bytes() + notices.iter().map(|notice| notice.body.len()).sum::<usize>();
        let line = Line { tenant: self.tenant, call: call.key, record, notices };
        self.store.0.journal.add(bytes, |batch| batch.lines.push(line));
    }
}

impl Store {
    /// Waits until the log can take another row. Fails if it is full and cannot be written.
    pub async fn room_in_log(&self) -> Result<()> {
        let journal = &self.0.journal;
        let is_full = || journal.state.lock().waiting.bytes > MOST_BYTES;
        while is_full() {
            let drained = journal.drained.notified();
            if self.0.shared.failing.load(Ordering::Relaxed) {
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

    /// The rules ask which invocation last bore an id, so one that is still waiting here must be written first.
    pub(crate) async fn flush_if_waiting(&self, call: Id, tool_call_id: &str) -> Result<()> {
        let bears = |line: &Line| line.call == call && line.record.tool_call_id.as_deref() == Some(tool_call_id);
        let is_waiting = {
            let state = self.0.journal.state.lock();
            state.waiting.lines.iter().chain(&state.writing.lines).any(bears)
        };
        if is_waiting { self.flush().await } else { Ok(()) }
    }
}
