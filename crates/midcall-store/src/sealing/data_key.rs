//! The keys that seal the rows, and the operator's key that seals them in turn.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::database::{Connection, Mode, params};
use crate::location::{Location, beside, file_error, private_file};
use crate::open::run_blocking;
use crate::sealing::{EncryptionKey, Sealer};
use crate::{Result, StoreError, schema};

fn write_key_file(database: &Path, key: &EncryptionKey) -> Result<()> {
    let (draft, path) = (beside(database, ".key.new"), beside(database, ".key"));
    let mut file = private_file(&draft)?;
    writeln!(file, "{}", key.encoded())
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, &path))
        .map_err(file_error(&path))?;
    #[cfg(unix)]
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all()).map_err(file_error(&path))?;
    Ok(())
}

fn key_needed(why: &str) -> StoreError {
    StoreError::Setup(format!("set MIDCALL_ENCRYPTION_KEY: {why}"))
}

/// A store's data keys.
#[derive(Serialize, Deserialize)]
pub(super) struct DataKeys {
    /// End to end, oldest first.
    pub keys: Vec<u8>,
    /// The newest call there was when each of the last keys was made. It is not known for keys before those.
    pub made_after: Vec<i64>,
}

impl DataKeys {
    /// Bare keys are stored while there is nothing more to say, since every version can read those.
    fn seal(&self, operator: &Sealer) -> Vec<u8> {
        if self.made_after.is_empty() { operator.seal(0, &self.keys) } else { operator.seal(0, self) }
    }

    fn open(sealed: Vec<u8>, operator: &Sealer) -> Option<Self> {
        let bare = operator.open(0, sealed.clone()).map(|keys| Self { keys, made_after: Vec::new() });
        bare.or_else(|_| operator.open(0, sealed)).ok()
    }
}

/// Whether a store has a data key yet.
#[derive(PartialEq)]
enum Sealed {
    Yes,
    NotYet,
}

impl Location {
    /// The operator's key, where none is given.
    fn key_by_default(&self, sealed: Sealed) -> Result<EncryptionKey> {
        let database = match self {
            Self::Memory => return Ok(EncryptionKey::random()),
            Self::Postgres(_) => {
                return Err(key_needed("all nodes need the same one, which `openssl rand -base64 32` can make"));
            }
            Self::Sqlite(database) => database,
        };
        let path = beside(database, ".key");
        if !path.exists() {
            if sealed == Sealed::Yes {
                return Err(key_needed(&format!("the store is sealed, and {} is missing", path.display())));
            }
            write_key_file(database, &EncryptionKey::random())?;
        }
        fs::read_to_string(&path).map_err(file_error(&path))?.parse()
    }

    /// What seals the rows.
    pub(crate) fn sealer(&self, connection: &mut dyn Connection, given: Option<EncryptionKey>) -> Result<Sealer> {
        let keys = self.data_keys(connection, given)?;
        Sealer::of_keys(keys).ok_or_else(|| StoreError::Corrupt("it has no data key".into()))
    }

    /// The store's data keys. A new store gets one.
    fn data_keys(&self, connection: &mut dyn Connection, given: Option<EncryptionKey>) -> Result<DataKeys> {
        let stored = connection.query("SELECT sealed FROM midcall_data_keys", &[])?;
        let sealed = if stored.is_empty() { Sealed::NotYet } else { Sealed::Yes };
        let operator = Sealer::new(&given.map_or_else(|| self.key_by_default(sealed), Ok)?);
        if stored.is_empty() {
            let keys = DataKeys { keys: EncryptionKey::random().0.into(), made_after: Vec::new() };
            connection.execute("INSERT INTO midcall_data_keys VALUES (?1)", params![keys.seal(&operator)])?;
            return Ok(keys);
        }
        stored.into_iter().find_map(|mut row| DataKeys::open(row.maybe_bytes()?, &operator)).ok_or(StoreError::WrongKey)
    }
}

/// What a rotation did about the key that seals the rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataKey {
    /// A new one seals what is written from now on, so the old key and an old copy cannot open that, or make a
    /// token for a later call.
    Renewed,
    /// A node is running. It has only the old key, so it could not learn a new data key, or read what others sealed.
    Kept,
}

/// Seals the data keys with a `new` key in place of the `old`. Running nodes are not affected until they restart.
///
/// With no `old`, the key is the one in the file beside a SQLite database, and that file is rewritten.
pub async fn rotate_key(location: Location, old: Option<EncryptionKey>, new: EncryptionKey) -> Result<DataKey> {
    run_blocking(move || {
        let mut connection = location.connect()?;
        let in_file = old.is_none();
        // Both keys open the store until the file has the new one, so a crash at any point loses nothing.
        connection.begin(Mode::Durable)?;
        schema::expect_current(&mut *connection)?;
        schema::lock(&mut *connection)?;
        let operator = Sealer::new(&new);
        let sealed = location.data_keys(&mut *connection, old)?.seal(&operator);
        connection.execute("INSERT INTO midcall_data_keys VALUES (?1)", params![sealed])?;
        connection.commit()?;
        if let (Location::Sqlite(database), true) = (&location, in_file) {
            write_key_file(database, &new)?;
        }
        connection.begin(Mode::Durable)?;
        // A node reads its keys under the same lock, so one that starts now is either seen here or gets the new key.
        schema::lock(&mut *connection)?;
        let mut keys = location.data_keys(&mut *connection, Some(new))?;
        let data_key = if location.is_served(&mut *connection)? { DataKey::Kept } else { DataKey::Renewed };
        if data_key == DataKey::Renewed {
            keys.keys.extend(EncryptionKey::random().0);
            keys.made_after.push(connection.number("SELECT max(key) FROM midcall_calls", &[])?.unwrap_or(0));
        }
        connection.execute("DELETE FROM midcall_data_keys", &[])?;
        connection.execute("INSERT INTO midcall_data_keys VALUES (?1)", params![keys.seal(&operator)])?;
        connection.commit()?;
        connection.scrub();
        Ok(data_key)
    })
    .await
}
