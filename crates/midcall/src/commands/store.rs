//! `midcall backup`, `migrate` and `rotate-key`

use std::path::PathBuf;
use std::process::ExitCode;

use midcall_engine::EncryptionKey;
use midcall_store::DataKey;

use crate::options::{DatabaseFlag, Fatal, encryption_key};
use crate::terminal;

#[derive(clap::Args)]
pub struct Backup {
    /// The SQLite file to create
    file: PathBuf,
    #[command(flatten)]
    database: DatabaseFlag,
}

#[derive(clap::Args)]
pub struct Migrate {
    /// The empty database to fill: a postgres:// URL or a SQLite file
    #[arg(value_name = "PATH_OR_URL")]
    to: String,
    #[command(flatten)]
    database: DatabaseFlag,
}

/// The new key is MIDCALL_NEW_ENCRYPTION_KEY. If the old one is in a SQLite store's key file, a new one can be generated.
#[derive(clap::Args)]
pub struct RotateKey {
    #[command(flatten)]
    database: DatabaseFlag,
}

fn copied(rows: u64) -> Result<ExitCode, Fatal> {
    terminal::out(format_args!(
        "copied {rows} rows. The copy opens with the same key: MIDCALL_ENCRYPTION_KEY, or the text of the source's \
            .key file."
    ));
    Ok(ExitCode::SUCCESS)
}

impl Backup {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        copied(midcall_store::back_up(self.database.location()?, self.file).await?)
    }
}

impl Migrate {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        copied(midcall_store::migrate(self.database.location()?, self.to.parse()?).await?)
    }
}

impl RotateKey {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let old = encryption_key("MIDCALL_ENCRYPTION_KEY")?;
        let new = encryption_key("MIDCALL_NEW_ENCRYPTION_KEY")?;
        let (new, next) = match (&old, new) {
            (Some(_), None) => {
                return Err(
                    "set MIDCALL_NEW_ENCRYPTION_KEY to the new key, which `openssl rand -base64 32` can make".into()
                );
            }
            (Some(_), Some(new)) => (new, "Set MIDCALL_ENCRYPTION_KEY to it before any node next starts."),
            (None, new) => (new.unwrap_or_else(EncryptionKey::random), "It is in the .key file beside the database."),
        };
        let data = match midcall_store::rotate_key(self.database.location()?, old, new).await? {
            DataKey::Renewed => "What is written from now on, and new calls' tokens, have a new data key.",
            DataKey::Kept => {
                "A node is running, so the data key is the same. If the old key has leaked, stop every node and rotate \
                    again."
            }
        };
        terminal::out(format_args!("the store is sealed with the new key. {next} {data}"));
        Ok(ExitCode::SUCCESS)
    }
}
