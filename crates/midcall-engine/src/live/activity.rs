//! What is going on in a call on this node: running invocations, open streams, warm connections and prefetched reads.

use std::time::Duration;

use midcall_core::id::InvocationId;
use midcall_core::ledger::Label;
use midcall_egress::WarmGuard;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::invoke::Prefetched;

/// Each holds a connection, and a call's token alone must not be able to take all of a node's.
const MOST_STREAMS: usize = 16;

pub struct Activity(Mutex<State>);

struct State {
    running: Vec<Running>,
    streams: usize,
    warmth: Option<Vec<WarmGuard>>,
    prefetched: Vec<Prefetched>,
    used_at: Instant,
}

/// An invocation that a cancel or the end of the call can stop.
pub struct Running {
    pub id: InvocationId,
    pub label: Option<Label>,
    pub stop: CancellationToken,
}

impl Default for Activity {
    fn default() -> Self {
        let (running, prefetched) = Default::default();
        Self(Mutex::new(State { running, streams: 0, warmth: None, prefetched, used_at: Instant::now() }))
    }
}

impl Activity {
    /// Comes before the ledger is read, so that a cancel or an end either is in what is read or finds this.
    pub fn begin(&self, running: Running, now: Instant) {
        let mut state = self.0.lock();
        state.running.push(running);
        state.used_at = now;
    }

    pub fn finish(&self, id: InvocationId) {
        self.0.lock().running.retain(|running| running.id != id);
    }

    /// Stops the invocations with this label that began `before` the cancel, and gives the latest of them.
    pub fn cancel(&self, label: Label, before: InvocationId) -> Option<InvocationId> {
        let state = self.0.lock();
        let bearers = state.running.iter().filter(|running| running.label == Some(label) && running.id < before);
        bearers.inspect(|running| running.stop.cancel()).map(|running| running.id).max()
    }

    /// The call has ended.
    pub fn end(&self) {
        let mut state = self.0.lock();
        state.running.iter().for_each(|running| running.stop.cancel());
        state.warmth = None;
        state.prefetched.clear();
    }

    /// False if the call has as many as it may.
    pub fn open_stream(&self) -> bool {
        let mut state = self.0.lock();
        let has_room = state.streams < MOST_STREAMS;
        state.streams += usize::from(has_room);
        has_room
    }

    pub fn close_stream(&self) {
        self.0.lock().streams -= 1;
    }

    pub fn keep_warm(&self, warmth: Vec<WarmGuard>) {
        self.0.lock().warmth = Some(warmth);
    }

    pub fn is_warm(&self) -> bool {
        self.0.lock().warmth.is_some()
    }

    /// Uses the reads that were begun ahead of need, less those that have grown too old.
    pub fn with_prefetched<T>(&self, apply: impl FnOnce(&mut Vec<Prefetched>) -> T) -> T {
        let prefetched = &mut self.0.lock().prefetched;
        prefetched.retain(Prefetched::is_fresh);
        apply(prefetched)
    }

    pub fn unused_for(&self) -> Duration {
        self.with_prefetched(|_| {});
        self.0.lock().used_at.elapsed()
    }
}
