//! Copies a whole store, as it stands at one moment, between any two kinds: a backup, a restore or a move.

use crate::backend::{Mode, ToParam};
use crate::open::{Location, off_the_runtime};
use crate::{Result, StoreError, schema};

/// Every table but `migrations`, which the copy has of its own, and `nodes`, of which it has none.
const TABLES: [&str; 10] = [
    "data_keys",
    "tenants",
    "api_keys",
    "definitions",
    "refresh_tokens",
    "calls",
    "invocations",
    "background_results",
    "notices",
    "stats",
];

/// Gives the number of rows. Sealed values stay sealed, so the copy needs the same encryption key.
///
/// With `exclusive`, a SQLite source must not be in use, since what is written to it afterwards would be left behind.
pub async fn copy(from: Location, to: Location, exclusive: bool) -> Result<u64> {
    off_the_runtime(move || {
        let mut source = from.connect()?;
        let _source_lock = if exclusive { from.take_over()? } else { None };
        source.begin(Mode::Snapshot)?;
        schema::expect_current(&mut *source)?;
        let _target_lock = to.take_over()?;
        let mut target = to.connect()?;
        target.begin(Mode::Durable)?;
        schema::migrate(&mut *target)?;
        if target.one("SELECT sealed FROM data_keys", &[])?.is_some() {
            return Err(StoreError::Setup("the destination already holds a store; nothing was copied".into()));
        }
        let mut copied = 0;
        for table in TABLES {
            source.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                let cells = row.0.as_slice();
                let marks = (1..=cells.len()).map(|index| format!("?{index}")).collect::<Vec<_>>().join(", ");
                copied += 1;
                target.execute(
                    &format!("INSERT INTO {table} VALUES ({marks})"),
                    &cells.iter().map(ToParam::param).collect::<Vec<_>>(),
                )
            })?;
        }
        target.commit().map(|()| copied)
    })
    .await
}
