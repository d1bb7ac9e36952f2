//! Where a store is, and the files that lie beside a SQLite one.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::database::Connection;
use crate::database::cluster::NOW_MS;
use crate::database::postgres::Postgres;
use crate::database::postgres_url::Address;
use crate::database::sqlite::Sqlite;
use crate::{Result, StoreError};

/// Where a store is. It is parsed from a file's path or a `postgres://` URL.
#[derive(Clone, Default)]
pub enum Location {
    /// Lost when the process ends.
    #[default]
    Memory,
    /// A file, which one process serves.
    Sqlite(PathBuf),
    /// A database that several nodes can serve.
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

/// The database's path with this ending added.
pub(crate) fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = fs::canonicalize(database).unwrap_or_else(|_| database.into()).into_os_string();
    name.push(ending);
    name.into()
}

/// Puts the path before the cause.
pub(crate) fn file_error(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::Setup(format!("{}: {error}", path.display()))
}

/// Creates the file if need be, for its owner alone. SQLite gives its other files the same permissions.
pub(crate) fn private_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).write(true).truncate(false).open(path).map_err(file_error(path))
}

impl Location {
    pub(crate) fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(match self {
            Self::Memory => Box::new(Sqlite::open(None)?),
            Self::Sqlite(path) => {
                fs::metadata(path).map_err(file_error(path))?;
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
            Err(TryLockError::Error(error)) => Err(file_error(path)(error)),
        }
    }

    /// Whether a node is running on it.
    pub(crate) fn is_served(&self, connection: &mut dyn Connection) -> Result<bool> {
        let live_node = format!("SELECT slot FROM midcall_nodes WHERE expires_at > {NOW_MS} LIMIT 1");
        match self.take_over() {
            Err(StoreError::InUse(_)) => Ok(true),
            Err(error) => Err(error),
            Ok(_) => Ok(matches!(self, Self::Postgres(_)) && connection.one(&live_node, &[])?.is_some()),
        }
    }
}
