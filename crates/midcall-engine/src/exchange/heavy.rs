//! Work that is too long for the threads that serve requests: large answers, schemas and exports.
//!
//! It runs on other threads, in turns among tenants. Where such a thread shares a core with one that serves requests,
//! the kernel lets it keep the core for milliseconds. So while a node serves several tenants, the work of one that has
//! used up its share runs in *spare time*, on a thread that gives way at once to any other. A machine with no spare time
//! would starve that thread, so once a job stalls there, all work runs on ordinary threads for a while.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use midcall_core::id::Id;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::{JoinError, JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep, timeout};

/// A tenant's share of ordinary threads is one part in this many of the time, so that it is rare in another's wait.
const SHARE_PARTS: u32 = 500;
/// How much work a tenant can do at once before it is past its share.
const BURST: Duration = Duration::from_millis(250);
/// A shorter job holds nobody up, and does not count.
const SHORTEST_COUNTED: Duration = Duration::from_micros(300);
/// A node serves several tenants if it has turned from one to another this recently.
const SHARED_FOR: Duration = Duration::from_secs(10);
/// A job that takes longer than this in spare time has stalled.
const STALLED_AFTER: Duration = Duration::from_millis(500);
/// How long after a stalled job's end spare time is tried again.
const REST_AFTER_STALL: Duration = Duration::from_secs(10);
/// About a second for the largest definition.
const PAUSE_FOR_EACH_BYTE: Duration = Duration::from_micros(1);

/// A node's threads for heavy work.
pub struct Threads {
    turns: Arc<Semaphore>,
    latest_tenant: AtomicI64,
    shared_until: Mutex<Option<Instant>>,
    stalled_jobs: AtomicUsize,
}

/// One tenant's use of those threads.
pub struct Share {
    threads: Arc<Threads>,
    tenant: Id,
    turns: Arc<Semaphore>,
    /// When its work on ordinary threads will have been paid for.
    paid_at: Arc<Mutex<Instant>>,
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// One for each core, and at least two, so that no tenant has them all.
fn turn_count() -> usize {
    cores().max(2)
}

/// Has only threads that give way. None if it cannot be made.
///
/// It has no more than there are cores: one that has waited for another is owed a time slice, and then gives way to nobody.
fn spare_time() -> Option<&'static Runtime> {
    static POOL: OnceLock<Option<Runtime>> = OnceLock::new();
    let build = || {
        let mut builder = Builder::new_current_thread();
        builder.thread_name("midcall-spare").max_blocking_threads(cores()).on_thread_start(give_way).build().ok()
    };
    POOL.get_or_init(build).as_ref()
}

/// A thread whose policy cannot be changed still does its work.
fn give_way() {
    #[cfg(target_os = "linux")]
    {
        use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};
        let policy = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle);
        let thread = thread_priority::thread_native_id();
        let _ = thread_priority::set_thread_priority_and_policy(thread, ThreadPriority::Min, policy);
    }
}

impl Threads {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            turns: Arc::new(Semaphore::new(turn_count())),
            latest_tenant: AtomicI64::new(0),
            shared_until: Mutex::new(None),
            stalled_jobs: AtomicUsize::new(0),
        })
    }

    /// A tenant can have half of the turns.
    pub fn share(self: &Arc<Self>, tenant: Id) -> Share {
        let turns = Arc::new(Semaphore::new(turn_count() / 2));
        Share { threads: self.clone(), tenant, turns, paid_at: Arc::new(Mutex::new(Instant::now())) }
    }

    /// Lets the tenant's next job begin when this one has ended or has stalled.
    async fn watch(self: Arc<Self>, mut ended: oneshot::Receiver<()>, own_turn: Option<OwnedSemaphorePermit>) {
        if timeout(STALLED_AFTER, &mut ended).await.is_err() {
            self.stalled_jobs.fetch_add(1, Ordering::Relaxed);
            drop(own_turn);
            let _ = ended.await;
            sleep(REST_AFTER_STALL).await;
            self.stalled_jobs.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Share {
    /// Notes that the node is doing something for this tenant.
    pub fn note_use(&self) {
        let latest = self.threads.latest_tenant.load(Ordering::Relaxed);
        if latest != self.tenant.0 {
            self.threads.latest_tenant.store(self.tenant.0, Ordering::Relaxed);
            *self.threads.shared_until.lock() = (latest != 0).then(|| Instant::now() + SHARED_FOR);
        }
    }

    /// Whether the tenant has had more than its share of a node that serves others too.
    fn is_used_up(&self) -> bool {
        let now = Instant::now();
        let is_shared = self.threads.shared_until.lock().is_some_and(|until| now < until);
        is_shared && *self.paid_at.lock() > now + BURST * SHARE_PARTS
    }

    /// Waits before this many bytes are stored, if the tenant has used up its share. The store has no spare time.
    pub async fn pace(&self, bytes: usize) {
        if self.is_used_up() {
            sleep(PAUSE_FOR_EACH_BYTE * bytes as u32).await;
        }
    }

    /// Runs the work on another thread, when the tenant's turn comes.
    ///
    /// Dropping the future gives up its place in the queue. Work that has begun runs to its end, and keeps its turn.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.note_use();
        let own_turn = self.turns.clone().acquire_owned().await.ok();
        let has_spare_time = self.threads.stalled_jobs.load(Ordering::Relaxed) == 0;
        let working = match (has_spare_time && self.is_used_up()).then(spare_time).flatten() {
            Some(pool) => self.start_in_spare_time(pool, own_turn, work),
            None => self.start(own_turn, work).await,
        };
        match working.await.map_err(JoinError::try_into_panic) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and will drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    async fn start<T: Send + 'static>(
        &self,
        own_turn: Option<OwnedSemaphorePermit>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let turn = self.threads.turns.clone().acquire_owned().await;
        let paid_at = self.paid_at.clone();
        spawn_blocking(move || {
            let _turns = (own_turn, turn);
            let began = Instant::now();
            let done = work();
            charge(&mut paid_at.lock(), began.elapsed());
            done
        })
    }

    fn start_in_spare_time<T: Send + 'static>(
        &self,
        pool: &Runtime,
        own_turn: Option<OwnedSemaphorePermit>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let (running, ended) = oneshot::channel();
        tokio::spawn(self.threads.clone().watch(ended, own_turn));
        pool.spawn_blocking(move || {
            let _running = running;
            work()
        })
    }
}

/// A debt has a limit, so that work done while nobody else was served is not held against a tenant for hours.
fn charge(paid_at: &mut Instant, work: Duration) {
    if work >= SHORTEST_COUNTED {
        let now = Instant::now();
        *paid_at = (now.max(*paid_at) + work * SHARE_PARTS).min(now + 2 * BURST * SHARE_PARTS);
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use thread_priority::{NormalThreadSchedulePolicy, ThreadSchedulePolicy};

    use super::*;

    fn gives_way() -> bool {
        thread_priority::thread_schedule_policy().unwrap()
            == ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle)
    }

    /// Two tenants of one node, of which the first has done more than a burst of work.
    async fn noisy_and_quiet() -> [Share; 2] {
        let threads = Threads::new();
        let [noisy, quiet] = [1, 2].map(|key| threads.share(Id(key)));
        noisy.run(|| std::thread::sleep(2 * BURST)).await;
        [noisy, quiet]
    }

    #[tokio::test]
    async fn only_a_tenant_past_its_share_of_a_shared_node_gives_way() {
        let [noisy, quiet] = noisy_and_quiet().await;
        assert!(!noisy.run(gives_way).await);
        assert!(!quiet.run(gives_way).await);
        assert!(noisy.run(gives_way).await);
    }

    #[tokio::test]
    async fn a_job_that_stalls_in_spare_time_does_not_hold_up_the_next() {
        let [noisy, quiet] = noisy_and_quiet().await;
        quiet.note_use();
        let gate = Arc::new(OnceLock::new());
        let stalling = (0..turn_count() / 2).map(|_| gate.clone()).map(|gate| noisy.run(move || *gate.wait()));
        let (_, next_gave_way) = tokio::join!(biased; futures_util::future::join_all(stalling), async {
            let gave_way = noisy.run(gives_way).await;
            gate.set(()).unwrap();
            gave_way
        });
        assert!(!next_gave_way);
    }
}
