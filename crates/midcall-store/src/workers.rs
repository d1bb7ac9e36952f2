//! Threads that own the connections and run transactions on them.
//!
//! SQLite has one writer, which commits whatever is waiting as one group: a burst shares one sync, and a lone write
//! waits for no company. PostgreSQL has several, with a transaction for each job.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::backend::{Connection, Mode};
use crate::transaction::{Shared, Transaction};
use crate::{Result, Scope, Store, StoreError};

trait Job: Send {
    fn mode(&self) -> Mode;
    fn run(&mut self, tx: &mut Transaction) -> Result<()>;
    fn reply(self: Box<Self>, committed: Result<()>);
}

struct Work<T, F> {
    mode: Mode,
    work: Option<F>,
    result: Result<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&mut Transaction) -> Result<T> + Send> Job for Work<T, F> {
    fn mode(&self) -> Mode {
        self.mode
    }

    fn run(&mut self, tx: &mut Transaction) -> Result<()> {
        self.result = self.work.take().map_or_else(|| Err(stopped()), |work| work(tx));
        self.result.as_ref().map(drop).map_err(Clone::clone)
    }

    fn reply(self: Box<Self>, committed: Result<()>) {
        let _ = self.reply.send(committed.and(self.result));
    }
}

fn stopped() -> StoreError {
    StoreError::Unavailable(String::new())
}

#[derive(Default)]
struct Queue {
    /// None once it is closed.
    jobs: Mutex<Option<VecDeque<Box<dyn Job>>>>,
    filled: Condvar,
}

pub struct Workers {
    queue: Arc<Queue>,
    in_groups: bool,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Workers {
    pub fn start(connections: Vec<Box<dyn Connection>>, group: usize, shared: &Arc<Shared>) -> Result<Self> {
        let queue = Arc::new(Queue { jobs: Mutex::new(Some(VecDeque::new())), ..Queue::default() });
        let spawn = |mut connection: Box<dyn Connection>| {
            let (queue, shared) = (queue.clone(), shared.clone());
            let runtime = Handle::current();
            std::thread::Builder::new().name("midcall-store".into()).spawn(move || {
                while let Some(mut jobs) = queue.take(group) {
                    let committed = run_group(&mut *connection, &shared, &mut jobs);
                    // One task answers the whole group, so the runtime is woken once.
                    runtime.spawn(async move { jobs.into_iter().for_each(|job| job.reply(committed.clone())) });
                }
            })
        };
        let threads = Mutex::new(connections.into_iter().map(spawn).collect::<Result<_, _>>()?);
        Ok(Self { queue, in_groups: group > 1, threads })
    }

    /// The work is queued at once, and is done even if the future is dropped.
    pub fn run<T: Send + 'static, F: FnOnce(&mut Transaction) -> Result<T> + Send + 'static>(
        &self,
        mode: Mode,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (reply, replied) = oneshot::channel();
        let mut is_first = false;
        if let Some(jobs) = &mut *self.queue.jobs.lock() {
            is_first = jobs.is_empty();
            jobs.push_back(Box::new(Work { mode, work: Some(work), result: Err(stopped()), reply }));
        }
        if !self.in_groups {
            self.queue.filled.notify_one();
        } else if is_first {
            // The writer is woken once the runtime has nothing more at hand. On one core it would otherwise take over
            // at once, and commit alone what could have shared a sync.
            let queue = self.queue.clone();
            tokio::spawn(async move {
                tokio::task::yield_now().await;
                queue.filled.notify_one();
            });
        }
        async { replied.await.unwrap_or_else(|_| Err(StoreError::Unavailable("it has been closed".into()))) }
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

fn run_group(connection: &mut (dyn Connection + 'static), shared: &Shared, jobs: &mut [Box<dyn Job>]) -> Result<()> {
    let wanted = |mode: &Mode| jobs.iter().any(|job| job.mode() == *mode);
    let mode = [Mode::Durable, Mode::Write].into_iter().find(wanted).unwrap_or(Mode::Read);
    let mut wrote = false;
    let committed = connection.begin(mode).and_then(|()| {
        let mut tx = Transaction::new(connection, shared);
        let start = tx.changes();
        for job in jobs {
            let before = tx.changes();
            // A job that failed before it wrote anything does not take the others with it.
            job.run(&mut tx)
                .or_else(|error| if before.is_some() && before == tx.changes() { Ok(()) } else { Err(error) })?;
        }
        wrote = start.is_none() || start != tx.changes();
        tx.finish()
    });
    if committed.is_err() {
        connection.roll_back();
    }
    if mode != Mode::Read && (wrote || committed.is_err()) {
        shared.note_health(&committed);
    }
    committed
}

impl Store {
    pub(crate) fn run<T: Send + 'static, F: FnOnce(&mut Transaction) -> Result<T> + Send + 'static>(
        &self,
        mode: Mode,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        self.0.readers.as_ref().filter(|_| mode == Mode::Read).unwrap_or(&self.0.writers).run(mode, work)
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
}
