//! Threads that own the connections and run transactions on them.
//!
//! SQLite has one writer, which commits whatever is waiting as one group: a burst shares one sync, and a lone write
//! waits for no company. PostgreSQL has several, with a transaction for each job.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Connection, Mode, Process, Transaction};
use crate::{Result, Scope, Store, StoreError};

const MOST_QUEUED: usize = 16_384;
const LARGEST_GROUP: usize = 256;
/// Work that finds every connection to a server taken for this long is refused, and never begun.
const START_TIMEOUT: Duration = Duration::from_millis(1800);

/// How jobs share transactions.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    /// Whatever is waiting is committed together.
    Together,
    Apart,
}

trait Job: Send {
    fn mode(&self) -> Mode;
    /// False if whoever asked for it has stopped waiting for it to begin.
    fn take_up(&self) -> bool;
    fn run(&mut self, tx: &mut Transaction) -> Result<()>;
    fn reply(self: Box<Self>, committed: Result<()>);
}

struct Work<T, F> {
    mode: Mode,
    work: Option<F>,
    /// Set by the worker that begins it, or by the waiter that gives it up, whichever is first.
    taken: Arc<AtomicBool>,
    result: Result<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&mut Transaction) -> Result<T> + Send> Job for Work<T, F> {
    fn mode(&self) -> Mode {
        self.mode
    }

    fn take_up(&self) -> bool {
        !self.taken.swap(true, Ordering::AcqRel) && !self.reply.is_closed()
    }

    fn run(&mut self, tx: &mut Transaction) -> Result<()> {
        self.result = self.work.take().map_or(Err(StoreError::Closed), |work| work(tx));
        self.result.as_ref().map(drop).map_err(Clone::clone)
    }

    fn reply(self: Box<Self>, committed: Result<()>) {
        let _ = self.reply.send(committed.and(self.result));
    }
}

#[derive(Default)]
struct Queue {
    /// None once it is closed.
    jobs: Mutex<Option<VecDeque<Box<dyn Job>>>>,
    filled: Condvar,
}

pub struct Workers {
    queue: Arc<Queue>,
    grouping: Grouping,
    is_remote: bool,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Workers {
    pub fn start(connections: Vec<Box<dyn Connection>>, grouping: Grouping, shared: &Arc<Process>) -> Result<Self> {
        let queue = Arc::new(Queue { jobs: Mutex::new(Some(VecDeque::new())), ..Queue::default() });
        let most = if grouping == Grouping::Together { LARGEST_GROUP } else { 1 };
        let spawn = |mut connection: Box<dyn Connection>| {
            let (queue, shared) = (queue.clone(), shared.clone());
            let runtime = Handle::current();
            std::thread::Builder::new().name("midcall-store".into()).spawn(move || {
                while let Some(mut jobs) = queue.take(most) {
                    jobs.retain(|job| job.take_up());
                    if !jobs.is_empty() {
                        let committed = run_group(&mut *connection, &shared, &mut jobs);
                        // One task answers the whole group, so the runtime is woken once.
                        runtime.spawn(async move { jobs.into_iter().for_each(|job| job.reply(committed.clone())) });
                    }
                }
            })
        };
        let threads = Mutex::new(connections.into_iter().map(spawn).collect::<Result<_, _>>()?);
        Ok(Self { queue, grouping, is_remote: shared.is_clustered, threads })
    }

    /// Work that has begun is finished even if the future is dropped. Work that has not is never done.
    pub async fn run<T: Send + 'static>(
        &self,
        mode: Mode,
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, mut replied) = oneshot::channel();
        let taken = Arc::<AtomicBool>::default();
        let job = Work { mode, work: Some(work), taken: taken.clone(), result: Err(StoreError::Closed), reply };
        self.queue(Box::new(job))?;
        if self.is_remote {
            match timeout(START_TIMEOUT, &mut replied).await {
                Ok(result) => return result.unwrap_or(Err(StoreError::Closed)),
                Err(_) if taken.swap(true, Ordering::AcqRel) => {}
                Err(_) => return Err(StoreError::Unavailable("every connection is busy or silent".into())),
            }
        }
        replied.await.unwrap_or(Err(StoreError::Closed))
    }

    fn queue(&self, job: Box<dyn Job>) -> Result<()> {
        let mut jobs = self.queue.jobs.lock();
        let jobs = jobs.as_mut().ok_or(StoreError::Closed)?;
        if jobs.len() >= MOST_QUEUED {
            return Err(StoreError::Unavailable("too much work is waiting for it".into()));
        }
        jobs.push_back(job);
        if self.grouping == Grouping::Apart {
            self.queue.filled.notify_one();
        } else if jobs.len() == 1 {
            // The writer is woken once the runtime has nothing more at hand. On one core it would otherwise take over
            // at once, and commit alone what could have shared a sync.
            let queue = self.queue.clone();
            tokio::spawn(async move {
                tokio::task::yield_now().await;
                queue.filled.notify_one();
            });
        }
        Ok(())
    }

    /// Drops the work that has not begun. The threads end when theirs is done.
    pub fn close(&self) -> Vec<JoinHandle<()>> {
        let abandoned = self.queue.jobs.lock().take();
        self.queue.filled.notify_all();
        drop(abandoned);
        std::mem::take(&mut self.threads.lock())
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.close();
    }
}

impl Queue {
    fn take(&self, most: usize) -> Option<Vec<Box<dyn Job>>> {
        let mut jobs = self.jobs.lock();
        self.filled.wait_while(&mut jobs, |jobs| jobs.as_ref().is_some_and(VecDeque::is_empty));
        jobs.as_mut().map(|jobs| jobs.drain(..most.min(jobs.len())).collect())
    }
}

fn run_group(connection: &mut (dyn Connection + 'static), shared: &Process, jobs: &mut [Box<dyn Job>]) -> Result<()> {
    let wanted = |mode: &Mode| jobs.iter().any(|job| job.mode() == *mode);
    let mode = [Mode::Durable, Mode::Write, Mode::Statement].into_iter().find(wanted).unwrap_or(Mode::Read);
    let mut wrote = false;
    let transact = || {
        connection.begin(mode)?;
        let mut tx = Transaction::new(connection, shared);
        let start = tx.changes();
        for job in jobs {
            let before = tx.changes();
            let ran = job.run(&mut tx);
            // A job that failed before it wrote anything does not take the others with it.
            let wrote_nothing = before.is_some() && before == tx.changes();
            if !wrote_nothing {
                ran?;
            }
        }
        wrote = start.is_none() || start != tx.changes();
        tx.finish()
    };
    // Were the thread to die with a job, the node would go on looking ready with nothing to store its work.
    let panicked = |_| Err(StoreError::Unavailable("a transaction panicked".into()));
    let committed = catch_unwind(AssertUnwindSafe(transact)).unwrap_or_else(panicked);
    if committed.is_err() {
        connection.roll_back();
    }
    if mode != Mode::Read && (wrote || committed.is_err()) {
        shared.note_health(&committed);
    }
    committed
}

impl Store {
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        mode: Mode,
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let workers = match &self.0.readers {
            Some(readers) if mode == Mode::Read => readers,
            _ => &self.0.writers,
        };
        workers.run(mode, work).await
    }
}

impl Scope {
    /// Hands the work its tenant.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        mode: Mode,
        work: impl FnOnce(&mut Transaction, midcall_core::id::Id) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let tenant = self.tenant;
        self.store.run(mode, move |tx| work(tx, tenant)).await
    }

    /// The same for a read that may be long, and that no caller waits for.
    pub(crate) async fn search<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction, midcall_core::id::Id) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (opened, tenant) = (&self.store.0, self.tenant);
        opened.searchers.as_ref().unwrap_or(&opened.writers).run(Mode::Read, move |tx| work(tx, tenant)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, Location};

    #[tokio::test]
    async fn a_job_that_panics_is_rolled_back_and_the_store_goes_on() {
        let store = Store::open(Location::Memory, None, Access::Serve).await.unwrap();
        let insert = |tx: &mut Transaction| tx.execute("INSERT INTO midcall_nodes VALUES (1, 1, 1)", &[]);
        let panicked = store.run::<()>(Mode::Durable, move |tx| insert(tx).map(|()| panic!("a fault in a job"))).await;
        assert!(matches!(panicked, Err(StoreError::Unavailable(_))));
        // It would be refused if the first row were still there.
        store.run(Mode::Durable, insert).await.unwrap();
        assert!(store.is_writable().await);
    }
}
