//! SQLite, in write-ahead mode.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, OpenFlags};

use super::connection::uncomment;
use super::{Cell, Connection, Mode, Param, Row};
use crate::{Result, StoreError};

pub struct Sqlite {
    connection: rusqlite::Connection,
    syncs: bool,
}

/// How long to wait for another process's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

impl Sqlite {
    /// The file must exist. None is a database in memory.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = rusqlite::Connection::open_with_flags(path.unwrap_or(Path::new(":memory:")), flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(128);
        // Left on, this makes SQLite plan a statement afresh for each value bound to a column of a partial index.
        connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
             PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;",
        )?;
        Ok(Self { connection, syncs: true })
    }

    fn bound(&self, sql: &str, params: &[Param]) -> Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        for (index, param) in params.iter().enumerate() {
            let value = match *param {
                // A cached statement comes with nothing bound.
                Param::Null => continue,
                Param::Int(number) => ValueRef::Integer(number),
                Param::Text(text) => ValueRef::Text(text.as_bytes()),
                Param::Bytes(bytes) => ValueRef::Blob(bytes),
                Param::List(_) => return Err(StoreError::Corrupt("SQLite takes no arrays".into())),
            };
            statement.raw_bind_parameter(index + 1, value)?;
        }
        Ok(statement)
    }
}

impl Connection for Sqlite {
    fn begin(&mut self, mode: Mode) -> Result<()> {
        let syncs = mode == Mode::Durable;
        if matches!(mode, Mode::Write | Mode::Durable) && syncs != self.syncs {
            self.connection.execute_batch(if syncs {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            })?;
            self.syncs = syncs;
        }
        match mode {
            Mode::Read | Mode::Statement => Ok(()),
            Mode::Snapshot => self.execute("BEGIN", &[]),
            Mode::Write | Mode::Durable => self.execute("BEGIN IMMEDIATE", &[]),
        }
    }

    fn commit(&mut self) -> Result<()> {
        if self.connection.is_autocommit() { Ok(()) } else { self.execute("COMMIT", &[]) }
    }

    fn roll_back(&mut self) {
        // This fails only where SQLite has already rolled back.
        let _ = self.execute("ROLLBACK", &[]);
        // A full disk may have room for the log's pages once they are moved and the log is emptied.
        self.scrub();
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<()> {
        self.bound(sql, params)?.raw_query().next()?;
        Ok(())
    }

    fn each(&mut self, sql: &str, params: &[Param], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let mut statement = self.bound(sql, params)?;
        let columns = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let cell = |index| {
                Ok(match row.get_ref(index)? {
                    ValueRef::Integer(number) => Cell::Int(number),
                    ValueRef::Text(text) => Cell::Text(midcall_core::json::utf8(text).into_owned()),
                    ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
                    ValueRef::Null | ValueRef::Real(_) => Cell::Null,
                })
            };
            visit(Row((0..columns).map(cell).collect::<Result<Vec<_>>>()?.into_iter()))?;
        }
        Ok(())
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self
            .connection
            .execute_batch(&uncomment(sql, "sqlite").replace("{int}", "INTEGER").replace("{bytes}", "BLOB"))?)
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        Ok(self.connection.table_exists(None, name)?)
    }

    fn changes(&self) -> Option<u64> {
        (!self.connection.is_autocommit()).then(|| self.connection.total_changes())
    }

    fn scrub(&mut self) {
        // Every write waits meanwhile, so a long reader, such as a backup, is not waited for.
        let _ = self.connection.busy_timeout(Duration::from_millis(20));
        let _ = self.query("PRAGMA wal_checkpoint(TRUNCATE)", &[]);
        let _ = self.connection.busy_timeout(BUSY_TIMEOUT);
    }
}
