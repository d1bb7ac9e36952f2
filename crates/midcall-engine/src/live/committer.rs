//! Gathers the waiting changes of all of a node's calls, and commits them together.
//!
//! A change is taken from its ledger only when a commit is about to leave, so all that a call does while one is under
//! way goes in the next. A call is in one commit at a time, which keeps its versions in step.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use midcall_store::{Store, Urgency};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::replica::{Haste, Replica, Taken};

/// How long a change that nobody waits for is held, in the hope of a commit to ride in.
const LINGER: Duration = Duration::from_millis(2);
/// A commit that took longer says more about an outage than about the distance to the database.
const LONGEST_SPACED: Duration = Duration::from_millis(200);
/// A shorter wait would be rounded up to this, which is longer than a commit to a near database takes.
const TIMER_TICK: Duration = Duration::from_millis(1);
const MOST_CALLS: usize = 512;
const MOST_BYTES: usize = 4 << 20;
/// Where commits can overlap, a change of more bytes than this holds up no ordinary one.
const LARGE_CHANGE: usize = 16 << 10;
/// What the ledgers on a node may take. Past half of it, idle ones are unloaded; past all of it, any that is not in use.
const LEDGER_BYTES: usize = 128 << 20;

pub struct Committer {
    store: Store,
    runtime: Handle,
    queue: Mutex<Queue>,
    /// Someone is now waiting, or a commit has ended.
    changed: Notify,
    /// How long the latest commit of ordinary changes took.
    latest_micros: AtomicU64,
    ledger_bytes: AtomicUsize,
}

#[derive(Default)]
struct Queue {
    calls: VecDeque<Arc<Replica>>,
    is_awaited: bool,
    is_being_served: bool,
    under_way: usize,
    latest_left_at: Option<Instant>,
}

impl Committer {
    pub fn new(store: Store) -> Arc<Self> {
        let (queue, changed, latest_micros, ledger_bytes) = Default::default();
        Arc::new(Self { store, runtime: Handle::current(), queue, changed, latest_micros, ledger_bytes })
    }

    /// Has the call's changes committed. `call` is None for one that is queued already and has grown more pressing.
    pub(super) fn queue(self: &Arc<Self>, call: Option<Arc<Replica>>, haste: Haste) {
        let mut queue = self.queue.lock();
        queue.calls.extend(call);
        if haste != Haste::Lazy && !std::mem::replace(&mut queue.is_awaited, true) {
            self.changed.notify_one();
        }
        if !std::mem::replace(&mut queue.is_being_served, true) {
            self.runtime.spawn(self.clone().serve());
        }
    }

    /// Runs for as long as there are calls in the queue.
    async fn serve(self: Arc<Self>) {
        loop {
            self.wait_for_a_reason().await;
            self.wait_for_a_lane().await;
            // Whatever else the runtime has at hand may add to this commit.
            tokio::task::yield_now().await;
            let mut queue = self.queue.lock();
            queue.latest_left_at = Some(Instant::now());
            let count = queue.calls.len().min(MOST_CALLS);
            let calls = queue.calls.drain(..count).collect();
            queue.under_way += 1;
            let has_spare_lanes = queue.under_way <= self.store.commit_lanes() / 2;
            self.runtime.spawn(self.clone().commit(calls, has_spare_lanes));
            if queue.calls.is_empty() {
                queue.is_awaited = false;
                queue.is_being_served = false;
                return;
            }
        }
    }

    async fn wait_for_a_reason(&self) {
        let awaited = async {
            while !self.queue.lock().is_awaited {
                self.changed.notified().await;
            }
        };
        let _ = timeout(LINGER, awaited).await;
    }

    /// Commits to a distant database overlap. They are spaced out, so that a burst's first few calls cannot take every
    /// lane and leave the rest to wait a whole round trip.
    async fn wait_for_a_lane(&self) {
        let lanes = self.store.commit_lanes();
        let spacing =
            Duration::from_micros(self.latest_micros.load(Ordering::Relaxed)).min(LONGEST_SPACED) / lanes as u32;
        loop {
            let (under_way, since) = {
                let queue = self.queue.lock();
                (queue.under_way, queue.latest_left_at)
            };
            let Some(since) = since.filter(|_| under_way > 0) else { return };
            let until = since + spacing;
            if under_way >= lanes {
                self.changed.notified().await;
            } else if until < Instant::now() + TIMER_TICK || timeout_at(until, self.changed.notified()).await.is_err() {
                return;
            }
        }
    }

    /// While there are lanes to spare, a read's check of its version does not wait for other calls' changes to be synced.
    async fn commit(self: Arc<Self>, calls: Vec<Arc<Replica>>, has_spare_lanes: bool) {
        let (mut checks, mut ordinary, mut large, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for call in calls {
            if bytes > MOST_BYTES {
                self.queue(Some(call), Haste::Now(Urgency::Soon));
            } else if let Some(taken) = call.take_change() {
                let own_bytes = taken.change.bytes();
                let group = match own_bytes {
                    0 if has_spare_lanes => &mut checks,
                    _ if own_bytes > LARGE_CHANGE && self.store.commit_lanes() > 1 => &mut large,
                    _ => &mut ordinary,
                };
                bytes += own_bytes;
                group.push((call, taken));
            }
        }
        let timed = async |taken| {
            if let Some(took) = self.store_together(taken).await {
                self.latest_micros.store(took.as_micros() as u64, Ordering::Relaxed);
            }
        };
        tokio::join!(timed(checks), timed(ordinary), self.store_together(large));
        self.queue.lock().under_way -= 1;
        self.changed.notify_one();
    }

    /// Gives how long the store took, if there was anything for it.
    async fn store_together(&self, taken: Vec<(Arc<Replica>, Taken)>) -> Option<Duration> {
        let urgency = taken.iter().map(|(_, taken)| taken.urgency).max()?;
        let (changes, waiting): (Vec<_>, Vec<_>) =
            taken.into_iter().map(|(call, taken)| (taken.change, (call, taken.receipt))).unzip();
        let began = Instant::now();
        let committed = self.store.commit(changes, urgency).await;
        let took = began.elapsed();
        for (index, (call, receipt)) in waiting.into_iter().enumerate() {
            call.finish_commit(receipt, committed.as_ref().map(|verdicts| verdicts[index]).map_err(Clone::clone));
        }
        Some(took)
    }

    /// Waits until nothing is queued or under way.
    pub async fn drain(&self) {
        let is_busy = || {
            let queue = self.queue.lock();
            queue.is_being_served || queue.under_way > 0
        };
        while is_busy() {
            tokio::time::sleep(LINGER).await;
        }
    }

    /// Notes that a ledger's weight has changed.
    pub(super) fn reweigh(&self, before: usize, after: usize) {
        self.ledger_bytes.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
    }

    pub(super) fn is_short_of_memory(&self) -> bool {
        self.ledger_bytes.load(Ordering::Relaxed) > LEDGER_BYTES / 2
    }

    pub(super) fn is_out_of_memory(&self) -> bool {
        self.ledger_bytes.load(Ordering::Relaxed) > LEDGER_BYTES
    }
}
