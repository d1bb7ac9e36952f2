//! The log's way in for invocations that change nothing: rows wait here briefly, and are written in batches.
//!
//! When the database falls behind, intake slows. Nothing is dropped.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use midcall_core::id::{Id, InvocationId};
use midcall_core::log::Record;
use midcall_core::notice::Notice;
use midcall_core::stats::Tally;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::batch::Batch;
use crate::database::Mode;
use crate::open::Opened;
use crate::{Result, Scope, Store, StoreError};

/// Leaves half of the 100 ms that a read may go unrecorded for the commit itself.
const GATHER_FOR: Duration = Duration::from_millis(50);
const BATCH_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 4 << 20;
const RETRY_AFTER: Duration = Duration::from_millis(200);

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
    fn add(&self, add: impl FnOnce(&mut Batch)) {
        let waiting = &mut self.state.lock().waiting;
        let before = waiting.bytes();
        add(waiting);
        if before == 0 {
            self.filled.notify_one();
        }
        if (before..waiting.bytes()).contains(&BATCH_BYTES) {
            self.urgent.notify_one();
        }
    }

    /// The latest invocation with this id that has yet to be written.
    pub fn latest_bearer(&self, call: Id, tool_call_id: &str) -> Option<InvocationId> {
        let state = self.state.lock();
        state.waiting.latest_bearer(call, tool_call_id).max(state.writing.latest_bearer(call, tool_call_id))
    }

    /// Runs until the store is closed.
    pub async fn write_batches(self: Arc<Self>, opened: Weak<Opened>) {
        loop {
            self.filled.notified().await;
            let _ = timeout(GATHER_FOR, self.urgent.notified()).await;
            let (batch, mut flushes) = {
                let mut state = self.state.lock();
                state.writing = Arc::new(std::mem::take(&mut state.waiting));
                (state.writing.clone(), std::mem::take(&mut state.flushes))
            };
            loop {
                let Some(store) = opened.upgrade().map(Store) else { return };
                let rows = batch.clone();
                let Err(error) = store.run(Mode::Write, move |tx| rows.write(tx)).await else { break };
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

impl Scope {
    /// Records and counts an invocation that has no entry in its call's ledger, soon.
    pub fn log(&self, call: Id, record: Record, notices: Vec<Notice>) {
        let (tenant, tally) = (self.tenant, Tally::of(&record));
        self.store.0.journal.add(|batch| {
            batch.add(tenant, call, record);
            tally.into_iter().for_each(|tally| batch.count(tenant, tally));
            notices.into_iter().for_each(|notice| batch.queue(tenant, call, notice));
        });
    }

    /// Adds to a tool's statistics, soon.
    pub fn count(&self, tally: Tally) {
        self.store.0.journal.add(|batch| batch.count(self.tenant, tally));
    }
}

impl Store {
    /// Whether the log can take another row now.
    pub fn has_room_in_log(&self) -> bool {
        self.0.journal.state.lock().waiting.bytes() <= MOST_BYTES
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
            if state.waiting.bytes() + state.writing.bytes() == 0 {
                return Ok(());
            }
            state.flushes.push(flush);
        }
        journal.filled.notify_one();
        journal.urgent.notify_one();
        flushed.await.unwrap_or(Ok(()))
    }
}
