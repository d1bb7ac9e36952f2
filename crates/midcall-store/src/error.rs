//! Why the store could not do something.

/// Why the store could not do something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// A full or failing disk, or a database that is away. Service returns when it does.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The node is stopping.
    #[error("the store has been closed")]
    Closed,
    /// A row is damaged.
    #[error("the store holds a record that cannot be read: {0}")]
    Corrupt(String),
    /// Another process serves this SQLite file.
    #[error("{0} is in use by another midcall process; stop that one, or use PostgreSQL to run several")]
    InUse(String),
    /// The operator's key does not open the data key.
    #[error("the encryption key is not the one that this store was sealed with; check MIDCALL_ENCRYPTION_KEY")]
    WrongKey,
    /// The operator must change something.
    #[error("{0}")]
    Setup(String),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        // A database error's detail can quote a row, so only its message is kept.
        let cause = error.as_db_error().map(|cause| cause.message().to_owned());
        let cause = cause.or_else(|| std::error::Error::source(&error).map(ToString::to_string));
        Self::Unavailable(cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(format!("{:?} error at column {}", error.classify(), error.column()))
    }
}
