//! Finding out whether a connection to PostgreSQL keeps its session.
//!
//! Behind a pooler in transaction mode it does not. Signals would then be lost, and prepared statements with them.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::sleep;
use tokio_postgres::AsyncMessage;

use super::postgres::with_timeout;
use super::postgres_url::Address;
use crate::{Result, StoreError};

/// For a notification that has been sent to arrive.
const NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(3);

/// A connection that listens and then sits idle hears another's notification only if its session is its own.
pub async fn check_for_sessions(address: &Address) -> Result<()> {
    let connect = || with_timeout(address.config.connect(address.tls.clone()));
    let ((listener, mut listening), (sender, sending)) = tokio::try_join!(connect(), connect())?;
    let channel = format!("midcall_{:x}", rand::random::<u64>());
    let heard = async {
        let mut messages = futures_util::stream::poll_fn(|context| listening.poll_message(context));
        while let Some(message) = messages.next().await {
            if matches!(message?, AsyncMessage::Notification(_)) {
                return Ok(());
            }
        }
        Err(StoreError::Unavailable("PostgreSQL closed the connection".into()))
    };
    let unheard = async {
        with_timeout(listener.batch_execute(&format!("LISTEN {channel}"))).await?;
        with_timeout(sender.batch_execute(&format!("NOTIFY {channel}"))).await?;
        sleep(NOTIFICATION_TIMEOUT).await;
        Err(StoreError::Setup(
            "PostgreSQL's notifications do not arrive, as behind PgBouncer in transaction mode. midcall needs sessions \
             of its own: connect to the database directly, or through a pool in session mode"
                .into(),
        ))
    };
    tokio::select! {
        heard = heard => heard,
        unheard = unheard => unheard,
        Err(error) = sending => Err(error.into()),
    }
}
