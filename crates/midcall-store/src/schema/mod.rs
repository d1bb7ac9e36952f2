//! The store's formats. A released one is never edited: a change is a new file of SQL at the end of the list.

pub mod copy;
mod format_1;

use std::time::{Duration, Instant};

use crate::database::cluster::{LEASE_MS, NOW_MS};
use crate::database::{Connection, params};
use crate::sealing::Sealer;
use crate::{Result, StoreError};

/// From format 2 on. Format 1 had other tables, which `format_1.rs` copies from.
const MIGRATIONS: [(i64, &str); 2] =
    [(2, include_str!("../../migrations/0002_ledger.sql")), (3, include_str!("../../migrations/0003_bundles.sql"))];
const CURRENT: i64 = MIGRATIONS[MIGRATIONS.len() - 1].0;

/// Hosts such as Supabase grant their public roles every new table. Only the owner passes row security with no policy.
const CLOSE_TABLES: &str = "/*pg DO $$ DECLARE found record; BEGIN
    FOR found IN SELECT oid, relacl, relowner FROM pg_class WHERE relkind = 'r' AND NOT relrowsecurity
        AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
        AND starts_with(relname, 'midcall_') AND pg_has_role(relowner, 'USAGE')
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', CAST(found.oid AS regclass));
        EXECUTE format('REVOKE ALL ON %s FROM %s', CAST(found.oid AS regclass), concat_ws(', ', 'PUBLIC', (
            SELECT string_agg(DISTINCT CAST(CAST(grantee AS regrole) AS text), ', ') FROM aclexplode(found.relacl)
            WHERE grantee NOT IN (0, found.relowner))));
    END LOOP;
END $$*/";

/// What is left to do once the data key is open.
#[must_use]
pub struct Migrated {
    from_format_1: bool,
}

/// Holds off other nodes' starts, and rotations of the key, until this transaction ends.
pub fn lock(connection: &mut dyn Connection) -> Result<()> {
    connection.script("/*pg SELECT pg_advisory_xact_lock(7400);*/")
}

/// Runs in a transaction. It takes the [`lock`], which lets several nodes start at once.
pub fn migrate(connection: &mut dyn Connection) -> Result<Migrated> {
    lock(connection)?;
    let applied = version(connection)?;
    if applied == CURRENT {
        return Ok(Migrated { from_format_1: false });
    }
    match applied {
        0 => {}
        1 => {
            wait_for_nodes_to_stop(connection, "nodes")?;
            format_1::lock_tables(connection)?;
        }
        _ => wait_for_nodes_to_stop(connection, "midcall_nodes")?,
    }
    connection.script("CREATE TABLE IF NOT EXISTS midcall_migrations (version {int} PRIMARY KEY)")?;
    for (version, migration) in MIGRATIONS.into_iter().filter(|(version, _)| *version > applied) {
        connection.script(migration)?;
        connection.execute("INSERT INTO midcall_migrations VALUES (?1)", params![version])?;
    }
    connection.script(CLOSE_TABLES)?;
    if applied == 1 {
        format_1::copy_tables(connection)?;
    }
    Ok(Migrated { from_format_1: applied == 1 })
}

/// An older node would neither read nor erase what the new format keeps. One that has stopped keeps its lease, in the
/// table of `nodes`, for a few seconds more.
fn wait_for_nodes_to_stop(connection: &mut dyn Connection, nodes: &str) -> Result<()> {
    let running = format!("SELECT slot FROM {nodes} /*pg WHERE expires_at > {NOW_MS}*/ LIMIT 1");
    let give_up = Instant::now() + Duration::from_millis(LEASE_MS as u64 + 1000);
    while connection.one(&running, &[])?.is_some() {
        if Instant::now() > give_up {
            let problem = "an older midcall is serving this store; stop every node, and then start this version";
            return Err(StoreError::Setup(problem.into()));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

impl Migrated {
    /// Rewrites what is sealed. It must run in the same transaction.
    pub fn finish(self, connection: &mut dyn Connection, sealer: &Sealer) -> Result<()> {
        if self.from_format_1 { format_1::make_ledgers(connection, sealer) } else { Ok(()) }
    }
}

/// For a command that reads a store without taking it over.
pub fn expect_current(connection: &mut dyn Connection) -> Result<()> {
    match version(connection)? {
        CURRENT => Ok(()),
        0 => Err(StoreError::Setup("the database holds no store; check `--database`".into())),
        _ => Err(StoreError::Setup("the store is from an older midcall; run `midcall serve` on it once".into())),
    }
}

/// 0 for a database that holds no store.
fn version(connection: &mut dyn Connection) -> Result<i64> {
    if !connection.has_table("midcall_migrations")? {
        return Ok(format_1::is_present(connection)?.into());
    }
    let version = connection.number("SELECT max(version) FROM midcall_migrations", &[])?.unwrap_or(0);
    if version > CURRENT {
        return Err(StoreError::Setup("the store was written by a newer midcall; upgrade this one".into()));
    }
    Ok(version)
}
