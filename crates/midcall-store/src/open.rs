//! Opening and closing a store.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use midcall_core::id::Id;
use parking_lot::Mutex;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use crate::clock::Ids;
use crate::database::cluster::{self, Lease, LeaseTerm};
use crate::database::postgres::Postgres;
use crate::database::postgres_url::Address;
use crate::database::{Connection, Grouping, Mode, Process, Workers, params, pooler};
use crate::log::journal::Journal;
use crate::sealing::EncryptionKey;
use crate::{Location, Result, Signal, Store, StoreError, ledgers, schema};

const NO_CALL: Id = Id(0);
const READERS: usize = 2;
const SEARCHERS: usize = 2;
const POSTGRES_WRITERS: usize = 3;
/// The connections that only ledgers use, so that no caller waits behind other work. Those beyond the commits are for loads.
const POSTGRES_LEDGERS: usize = 6;
pub const POSTGRES_COMMITS: usize = 4;
/// How long a readiness check, and each step of closing, waits for a database that has gone silent.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(1);

/// What a store is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Creates and migrates the store, and runs invocations.
    Serve,
    /// Reads a store that exists, beside whoever serves it.
    Inspect,
}

/// All that the clones of a [`Store`] share.
pub struct Opened {
    pub shared: Arc<Process>,
    pub writers: Workers,
    /// None in memory, where there is one connection.
    pub readers: Option<Workers>,
    /// For the lists and figures that people ask for, so that no call waits behind one. None in memory.
    pub searchers: Option<Workers>,
    /// Only on PostgreSQL.
    pub ledgers: Option<Workers>,
    pub journal: Arc<Journal>,
    tasks: Mutex<JoinSet<()>>,
    lock: Mutex<Option<File>>,
}

pub(crate) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.map_err(io::Error::other)?
}

/// Brings the store up to date and joins its cluster, in one transaction.
fn set_up(
    connection: &mut dyn Connection,
    location: &Location,
    key: Option<EncryptionKey>,
    access: Access,
) -> Result<Process> {
    let is_clustered = matches!(location, Location::Postgres(_));
    let migrated = match access {
        Access::Serve => {
            connection.begin(Mode::Durable)?;
            Some(schema::migrate(connection)?)
        }
        Access::Inspect => {
            connection.begin(Mode::Read)?;
            schema::expect_current(connection)?;
            None
        }
    };
    let sealer = location.sealer(connection, key)?;
    if let Some(migrated) = migrated {
        migrated.finish(connection, &sealer)?;
    }
    let node = rand::random();
    let lease = Lease::unlimited();
    let mut slot = 0;
    if access == Access::Serve && is_clustered {
        lease.renewed(Instant::now());
        slot = cluster::join(connection, node)?;
    }
    let newest = "SELECT max(id) FROM (SELECT max(id) AS id FROM midcall_invocations \
        UNION ALL SELECT max(key) FROM midcall_calls UNION ALL SELECT max(id) FROM midcall_notices \
        UNION ALL SELECT max(id) FROM midcall_bundles UNION ALL SELECT max(id) FROM midcall_api_keys) AS newest";
    let ids = Ids::new(slot, Id(connection.number(newest, &[])?.unwrap_or(0)));
    connection.commit()?;
    Ok(Process { sealer, ids, node, lease, is_clustered, listener: OnceLock::new(), is_failing: false.into() })
}

fn open(location: &Location, key: Option<EncryptionKey>, access: Access) -> Result<Opened> {
    let lock = if access == Access::Serve { location.take_over()? } else { None };
    let mut first = location.connect()?;
    let shared = Arc::new(set_up(&mut *first, location, key, access)?);
    let connect = |count| (0..count).map(|_| location.connect()).collect::<Result<Vec<_>>>();
    let writers = match location {
        Location::Memory | Location::Sqlite(_) => Workers::start(vec![first], Grouping::Together, &shared)?,
        Location::Postgres(_) => {
            let mut connections = connect(POSTGRES_WRITERS - 1)?;
            connections.insert(0, first);
            Workers::start(connections, Grouping::Apart, &shared)?
        }
    };
    let reading = |count| match location {
        Location::Memory => Ok(None),
        _ => Workers::start(connect(count)?, Grouping::Apart, &shared).map(Some),
    };
    let (readers, searchers) = (reading(READERS)?, reading(SEARCHERS)?);
    let ledgers = match (location, access) {
        (Location::Postgres(address), Access::Serve) => Some(ledger_workers(address, &shared)?),
        _ => None,
    };
    let (journal, tasks) = Default::default();
    Ok(Opened { shared, writers, readers, searchers, ledgers, journal, tasks, lock: Mutex::new(lock) })
}

/// Their connections are opened now, so that no caller waits for one.
fn ledger_workers(address: &Address, shared: &Arc<Process>) -> Result<Workers> {
    let connect = |_| {
        let mut connection: Box<dyn Connection> = Box::new(Postgres::new(address.clone(), Some(ledgers::prepare))?);
        connection.begin(Mode::Read)?;
        Ok(connection)
    };
    Workers::start((0..POSTGRES_LEDGERS).map(connect).collect::<Result<_>>()?, Grouping::Apart, shared)
}

impl Store {
    /// Opens a store. With SQLite and no `key`, one is kept in a private file beside the database.
    pub async fn open(location: Location, key: Option<EncryptionKey>, access: Access) -> Result<Self> {
        if let (Location::Postgres(address), Access::Serve) = (&location, access) {
            pooler::check_for_sessions(address).await?;
        }
        let place = location.clone();
        let store = Self(Arc::new(run_blocking(move || open(&place, key, access)).await?));
        let mut tasks = store.0.tasks.lock();
        tasks.spawn(store.0.journal.clone().write_batches(Arc::downgrade(&store.0)));
        if let (Location::Postgres(address), Access::Serve) = (location, access) {
            tasks.spawn(cluster::stay_joined(*address, store.0.shared.clone()));
        }
        drop(tasks);
        Ok(store)
    }

    /// The listener is called on the store's own threads, after the commit and before the work is answered.
    pub fn listen(&self, listener: impl Fn(&Signal) + Send + Sync + 'static) {
        let _ = self.0.shared.listener.set(Box::new(listener));
    }

    /// Whether other nodes may be using it.
    pub fn is_clustered(&self) -> bool {
        self.0.shared.is_clustered
    }

    /// After a failure this tries a write as large as an action's, so that readiness returns with the disk.
    pub async fn is_writable(&self) -> bool {
        let probe = || {
            self.run(Mode::Durable, |tx| {
                tx.execute("INSERT INTO midcall_streams VALUES (?1, 0, 0, ?2)", params![NO_CALL, vec![1; 128 << 10]])?;
                tx.execute("DELETE FROM midcall_streams WHERE call = ?1", params![NO_CALL])
            })
        };
        let is_failing = self.0.shared.is_failing.load(Ordering::Relaxed);
        match self.lease_term() {
            None => false,
            Some(_) if is_failing => matches!(timeout(SILENCE_TIMEOUT, probe()).await, Ok(Ok(()))),
            Some(_) => true,
        }
    }

    /// None while other nodes may have taken this one for dead, when it must send no action.
    pub fn lease_term(&self) -> Option<LeaseTerm> {
        self.0.shared.lease.term()
    }

    /// Writes out the log, and lets go of the database.
    pub async fn close(&self) -> Result<()> {
        let (opened, node) = (&self.0, self.node());
        opened.shared.lease.give_up();
        let silent = |_| Err(StoreError::Unavailable("the last of the log could not be written in time".into()));
        let longest = if self.is_clustered() { SILENCE_TIMEOUT } else { Duration::MAX };
        let flushed = timeout(longest, self.flush()).await.unwrap_or_else(silent);
        opened.tasks.lock().abort_all();
        if opened.ledgers.is_some() && flushed.is_ok() {
            let _ = timeout(SILENCE_TIMEOUT, self.run(Mode::Write, move |tx| cluster::leave(&mut **tx, node))).await;
        }
        let workers = opened.readers.iter().chain(&opened.searchers).chain(&opened.ledgers).chain([&opened.writers]);
        let threads: Vec<_> = workers.flat_map(Workers::close).collect();
        // A SQLite file is not free until its connections are. A thread that waits on a server is left to time out.
        if !self.is_clustered() {
            let join = move || threads.into_iter().try_for_each(|thread| thread.join());
            run_blocking(move || join().map_err(|_| io::Error::other("a thread failed").into())).await?;
        }
        self.0.lock.lock().take();
        flushed
    }
}
