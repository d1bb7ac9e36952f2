//! Opening and closing a store.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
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
use crate::database::sqlite::Sqlite;
use crate::database::{Connection, Grouping, Mode, Shared, Workers, params, pooler};
use crate::log::journal::Journal;
use crate::sealing::{EncryptionKey, Sealer};
use crate::{Result, Signal, Store, StoreError, ledgers, schema};

const NO_CALL: Id = Id(0);
const SQLITE_READERS: usize = 2;
const POSTGRES_WRITERS: usize = 3;
const POSTGRES_READERS: usize = 3;
/// The connections that only ledgers use, so that no caller waits behind a search. Those beyond the commits are for loads.
const POSTGRES_LEDGERS: usize = 6;
pub const POSTGRES_COMMITS: usize = 4;
/// How long a readiness check, and each step of closing, waits for a database that has gone silent.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub enum Location {
    /// Lost when the process ends.
    #[default]
    Memory,
    Sqlite(PathBuf),
    Postgres(Box<Address>),
}

impl FromStr for Location {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once("://") {
            None => Ok(Self::Sqlite(text.into())),
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(Box::new(Address::parse(text)?))),
            Some(_) => Err(StoreError::Setup("the database is a file's path or a postgres:// URL".into())),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Creates and migrates the store, and runs invocations.
    Serve,
    /// Reads a store that exists, beside whoever serves it.
    Inspect,
}

pub struct Opened {
    pub shared: Arc<Shared>,
    pub writers: Workers,
    /// None in memory, where there is one connection.
    pub readers: Option<Workers>,
    /// Only on PostgreSQL.
    pub ledgers: Option<Workers>,
    pub journal: Arc<Journal>,
    tasks: Mutex<JoinSet<()>>,
    lock: Mutex<Option<File>>,
}

pub(crate) fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = fs::canonicalize(database).unwrap_or_else(|_| database.into()).into_os_string();
    name.push(ending);
    name.into()
}

pub(crate) fn about(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::Setup(format!("{}: {error}", path.display()))
}

/// Creates the file if need be, for its owner alone. SQLite gives its other files the same permissions.
pub(crate) fn private_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).write(true).truncate(false).open(path).map_err(about(path))
}

impl Location {
    pub(crate) fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(match self {
            Self::Memory => Box::new(Sqlite::open(None)?),
            Self::Sqlite(path) => {
                fs::metadata(path).map_err(about(path))?;
                Box::new(
                    Sqlite::open(Some(path))
                        .map_err(|error| StoreError::Setup(format!("{}: {error}", path.display())))?,
                )
            }
            Self::Postgres(address) => Box::new(Postgres::new(Address::clone(address), None)?),
        })
    }

    /// Creates a SQLite file if need be, and keeps other processes from serving it until the result is dropped.
    pub(crate) fn take_over(&self) -> Result<Option<File>> {
        let Self::Sqlite(path) = self else { return Ok(None) };
        // Closing a file drops the locks that this process's SQLite holds on it, so one that exists is left alone.
        if !path.exists() {
            private_file(path)?;
        }
        let lock = private_file(&beside(path, ".lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.display().to_string())),
            Err(TryLockError::Error(error)) => Err(about(path)(error)),
        }
    }
}

pub(crate) async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.map_err(io::Error::other)?
}

fn open(location: &Location, key: Option<EncryptionKey>, access: Access) -> Result<Opened> {
    let (serves, clustered) = (access == Access::Serve, matches!(location, Location::Postgres(_)));
    let lock = if serves { location.take_over()? } else { None };
    let mut first = location.connect()?;
    first.begin(if serves { Mode::Durable } else { Mode::Read })?;
    let migrated = if serves {
        Some(schema::migrate(&mut *first)?)
    } else {
        schema::expect_current(&mut *first).map(|()| None)?
    };
    let sealer = Sealer::new(&location.data_key(&mut *first, key)?);
    migrated.into_iter().try_for_each(|migrated| migrated.finish(&mut *first, &sealer))?;
    let (node, lease) = (rand::random(), Lease::unlimited());
    let mut slot = 0;
    if serves && clustered {
        lease.renewed(Instant::now());
        slot = cluster::join(&mut *first, node)?;
    }
    let newest = "SELECT max(id) FROM (SELECT max(id) AS id FROM midcall_invocations \
        UNION ALL SELECT max(key) FROM midcall_calls UNION ALL SELECT max(id) FROM midcall_notices \
        UNION ALL SELECT max(id) FROM midcall_api_keys) AS newest";
    let ids = Ids::new(slot, Id(first.number(newest, &[])?.unwrap_or(0)));
    first.commit()?;
    let shared =
        Arc::new(Shared { sealer, ids, node, lease, clustered, listener: OnceLock::new(), failing: false.into() });
    let (writers, grouping, readers) = match location {
        Location::Memory => (1, Grouping::Together, 0),
        Location::Sqlite(_) => (1, Grouping::Together, SQLITE_READERS),
        Location::Postgres(_) => (POSTGRES_WRITERS, Grouping::Apart, POSTGRES_READERS),
    };
    let more = |count| (0..count).map(|_| location.connect()).collect::<Result<Vec<_>>>();
    let for_ledgers = |address: &Address| {
        let connect = |_| {
            let mut connection: Box<dyn Connection> = Box::new(Postgres::new(address.clone(), Some(ledgers::prepare))?);
            connection.begin(Mode::Read).map(|()| connection)
        };
        Workers::start((0..POSTGRES_LEDGERS).map(connect).collect::<Result<_>>()?, Grouping::Apart, &shared)
    };
    Ok(Opened {
        writers: Workers::start([first].into_iter().chain(more(writers - 1)?).collect(), grouping, &shared)?,
        readers: (readers > 0).then(|| Workers::start(more(readers)?, Grouping::Apart, &shared)).transpose()?,
        ledgers: match location {
            Location::Postgres(address) if serves => Some(for_ledgers(address)?),
            _ => None,
        },
        shared,
        journal: Arc::default(),
        tasks: Mutex::default(),
        lock: Mutex::new(lock),
    })
}

impl Store {
    /// With SQLite and no `key`, one is kept in a private file beside the database.
    pub async fn open(location: Location, key: Option<EncryptionKey>, access: Access) -> Result<Self> {
        if let (Location::Postgres(address), Access::Serve) = (&location, access) {
            pooler::check_for_sessions(address).await?;
        }
        let place = location.clone();
        let store = Self(Arc::new(off_the_runtime(move || open(&place, key, access)).await?));
        let mut tasks = store.0.tasks.lock();
        tasks.spawn(store.0.journal.clone().keep(Arc::downgrade(&store.0)));
        if let (Location::Postgres(address), Access::Serve) = (location, access) {
            tasks.spawn(cluster::keep(*address, store.0.shared.clone()));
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
        self.0.shared.clustered
    }

    /// After a failure this tries a write as large as an action's, so that readiness returns with the disk.
    pub async fn is_writable(&self) -> bool {
        let probe = || {
            self.run(Mode::Durable, |tx| {
                tx.execute("INSERT INTO midcall_streams VALUES (?1, 0, 0, ?2)", params![NO_CALL, vec![1; 128 << 10]])?;
                tx.execute("DELETE FROM midcall_streams WHERE call = ?1", params![NO_CALL])
            })
        };
        let is_failing = self.0.shared.failing.load(Ordering::Relaxed);
        self.lease_term().is_some() && (!is_failing || matches!(timeout(SILENCE, probe()).await, Ok(Ok(()))))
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
        let patience = if self.is_clustered() { SILENCE } else { Duration::MAX };
        let flushed = timeout(patience, self.flush()).await.unwrap_or_else(silent);
        opened.tasks.lock().abort_all();
        if opened.ledgers.is_some() && flushed.is_ok() {
            let _ = timeout(SILENCE, self.run(Mode::Write, move |tx| cluster::leave(&mut **tx, node))).await;
        }
        let workers = opened.readers.iter().chain(&opened.ledgers).chain([&opened.writers]);
        let threads: Vec<_> = workers.flat_map(Workers::close).collect();
        // A SQLite file is not free until its connections are. A thread that waits on a server is left to time out.
        if !self.is_clustered() {
            let join = move || threads.into_iter().try_for_each(|thread| thread.join());
            off_the_runtime(move || join().map_err(|_| io::Error::other("a thread failed").into())).await?;
        }
        self.0.lock.lock().take();
        flushed
    }
}
