//! Migrations. A released one is never edited: a change is a new file at the end of the list.

use crate::backend::{Connection, params};
use crate::{Result, StoreError};

const MIGRATIONS: [&str; 1] = [include_str!("../migrations/0001_start.sql")];

/// Runs in a transaction. The lock, which lasts until its end, lets several nodes start at once.
pub fn migrate(connection: &mut dyn Connection) -> Result<()> {
    connection.script(
        "/*pg SELECT pg_advisory_xact_lock(7400);*/ CREATE TABLE IF NOT EXISTS migrations (version {int} PRIMARY KEY)",
    )?;
    let applied = version(connection)?;
    for (version, migration) in (1i64..).zip(MIGRATIONS).skip(applied) {
        connection.script(migration)?;
        connection.execute("INSERT INTO migrations VALUES (?1)", params![version])?;
    }
    Ok(())
}

/// For a command that reads a store without taking it over.
pub fn expect_current(connection: &mut dyn Connection) -> Result<()> {
    if !connection.has_table("migrations")? {
        return Err(StoreError::Setup("the database holds no store; check `--database`".into()));
    }
    let behind = || StoreError::Setup("the store is from an older midcall; run `midcall serve` on it once".into());
    if version(connection)? == MIGRATIONS.len() { Ok(()) } else { Err(behind()) }
}

fn version(connection: &mut dyn Connection) -> Result<usize> {
    let version = connection.number("SELECT max(version) FROM migrations", &[])?.unwrap_or(0) as usize;
    if version > MIGRATIONS.len() {
        return Err(StoreError::Setup("the store was written by a newer midcall; upgrade this one".into()));
    }
    Ok(version)
}
