//! Copies a whole store, as it stands at one moment, between any two kinds: a backup, a restore or a move.
//!
//! Sealed values stay sealed, so a copy needs the same encryption key.

use std::fs;
use std::path::PathBuf;

use crate::database::cluster::LEASE_MS;
use crate::database::{Connection, Mode, ToParam};
use crate::location::{Location, beside, file_error};
use crate::open::run_blocking;
use crate::{Result, StoreError, schema};

/// Every table but `migrations`, which the copy has of its own, and `nodes`, of which it has none.
const TABLES: [&str; 13] = [
    "data_keys",
    "tenants",
    "api_keys",
    "definitions",
    "refresh_tokens",
    "calls",
    "invocations",
    "bundles",
    "call_periods",
    "streams",
    "shares",
    "notices",
    "stats",
];

/// Writes a new SQLite file while the store may be in use, and gives the number of rows.
pub async fn back_up(from: Location, file: PathBuf) -> Result<u64> {
    run_blocking(move || {
        if file.exists() {
            return Err(StoreError::Setup(format!("{} exists; a backup is always a new file", file.display())));
        }
        // Only a whole backup ever bears the name.
        let draft = beside(&file, &format!(".{:08x}.partial", rand::random::<u32>()));
        let copied = snapshot(&from).and_then(|mut source| copy(&mut *source, &Location::Sqlite(draft.clone())));
        let named = copied.and_then(|rows| fs::rename(&draft, &file).map(|()| rows).map_err(file_error(&file)));
        [beside(&draft, ".lock"), draft].iter().for_each(|leftover| drop(fs::remove_file(leftover)));
        named
    })
    .await
}

/// Fills an empty database, and gives the number of rows. The source must not be in use, since what is written to it
/// afterwards would be left behind.
pub async fn migrate(from: Location, to: Location) -> Result<u64> {
    run_blocking(move || {
        let _unserved = from.connect().and_then(|_| from.take_over())?;
        let mut source = snapshot(&from)?;
        if matches!(from, Location::Postgres(_)) && from.is_served(&mut *source)? {
            let seconds = LEASE_MS / 1000;
            return Err(StoreError::Setup(format!("the store is in use; stop every node, and wait {seconds} s")));
        }
        copy(&mut *source, &to)
    })
    .await
}

fn snapshot(of: &Location) -> Result<Box<dyn Connection>> {
    let mut source = of.connect()?;
    source.begin(Mode::Snapshot)?;
    schema::expect_current(&mut *source)?;
    Ok(source)
}

fn copy(source: &mut dyn Connection, to: &Location) -> Result<u64> {
    let _lock = to.take_over()?;
    let mut target = to.connect()?;
    target.begin(Mode::Durable)?;
    // A store of an older format is refused next, and the transaction that began to upgrade it is never committed.
    let _ = schema::migrate(&mut *target)?;
    if target.one("SELECT sealed FROM midcall_data_keys", &[])?.is_some() {
        return Err(StoreError::Setup("the destination already holds a store; nothing was copied".into()));
    }
    let mut copied = 0;
    for table in TABLES {
        source.each(&format!("SELECT * FROM midcall_{table}"), &[], &mut |row| {
            let cells = row.0.as_slice();
            let marks = (1..=cells.len()).map(|index| format!("?{index}")).collect::<Vec<_>>().join(", ");
            copied += 1;
            target.execute(
                &format!("INSERT INTO midcall_{table} VALUES ({marks})"),
                &cells.iter().map(ToParam::param).collect::<Vec<_>>(),
            )
        })?;
    }
    target.commit().map(|()| copied)
}
