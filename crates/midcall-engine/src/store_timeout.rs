//! Limits how long anyone waits for a store that does not answer.

use std::time::Duration;

use midcall_store::StoreError;
use tokio::time::{Instant, timeout_at};

use crate::{Error, Result};

/// How long a request waits for the store, before it is told that nothing was sent.
pub const STORE_TIMEOUT: Duration = Duration::from_millis(1700);

/// Gives work on the store [`STORE_TIMEOUT`] from now.
pub fn with_store_timeout<T, E: Into<Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> impl Future<Output = Result<T>> {
    with_store_deadline(Instant::now() + STORE_TIMEOUT, work)
}

/// Fails with [`StoreError::Unavailable`] if the work is not done by the deadline.
pub async fn with_store_deadline<T, E: Into<Error>>(
    deadline: Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    match timeout_at(deadline, work).await {
        Ok(done) => done.map_err(Into::into),
        Err(_) => Err(StoreError::Unavailable("it did not answer in time".into()).into()),
    }
}
