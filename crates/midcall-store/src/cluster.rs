//! A node among others on PostgreSQL: its lease, and the signals that it hears.
//!
//! One connection does both, so a node that cannot hear finds out within a beat, and distrusts its caches.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use midcall_core::id::NODES;
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;

use crate::backend::postgres::{Address, for_postgres, patiently};
use crate::backend::{Connection, params};
use crate::transaction::Shared;
use crate::{Result, Signal, StoreError};

const BEAT: Duration = Duration::from_millis(500);
const RECONNECT: Duration = Duration::from_millis(200);
/// Leases are in the database's time, so the nodes' clocks need not agree.
pub const NOW_MS: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";
pub const LEASE_MS: i64 = 5000;

/// Takes the slot that goes into this node's keys: one never used, or else the one that has been free for longest.
pub fn join(connection: &mut dyn Connection, node: i64) -> Result<i64> {
    let free = format!(
        "SELECT CAST(wanted AS BIGINT) FROM generate_series(0, {NODES} - 1) AS wanted LEFT JOIN nodes ON slot = wanted \
         WHERE coalesce(expires_at, 0) < {NOW_MS} ORDER BY coalesce(expires_at, 0), wanted LIMIT 1"
    );
    let slot = connection
        .number(&free, &[])?
        .ok_or_else(|| StoreError::Setup(format!("{NODES} nodes are running already")))?;
    let take = format!(
        "INSERT INTO nodes VALUES (?1, ?2, {NOW_MS} + {LEASE_MS}) \
            ON CONFLICT (slot) DO UPDATE SET token = ?2, expires_at = excluded.expires_at"
    );
    connection.execute(&take, params![slot, node])?;
    Ok(slot)
}

pub async fn keep(address: Address, shared: Arc<Shared>) {
    loop {
        let lost = attend(&address, &shared).await;
        shared.note_health(&lost);
        shared.tell(&Signal::Missed);
        sleep(RECONNECT).await;
    }
}

async fn attend(address: &Address, shared: &Shared) -> Result<()> {
    let (client, mut connection) = patiently(address.config.connect(address.tls.clone())).await?;
    let hear = async {
        let mut messages = futures_util::stream::poll_fn(|context| connection.poll_message(context));
        while let Some(message) = messages.next().await {
            if let AsyncMessage::Notification(note) = message?
                && let Ok((node, signal)) = serde_json::from_str::<(i64, Signal)>(note.payload())
                && node != shared.node
            {
                shared.tell(&signal);
            }
        }
        Err(StoreError::Unavailable("PostgreSQL closed the connection".into()))
    };
    let beat = async {
        patiently(client.batch_execute("LISTEN midcall")).await?;
        shared.tell(&Signal::Missed);
        let renew = for_postgres(&format!("UPDATE nodes SET expires_at = {NOW_MS} + {LEASE_MS} WHERE token = ?1"));
        loop {
            let renewed =
                timeout(Duration::from_millis(LEASE_MS as u64 / 2), client.execute(&renew, &[&shared.node])).await;
            renewed.map_err(|_| StoreError::Unavailable("the lease could not be renewed in time".into()))??;
            shared.note_health(&Ok(()));
            sleep(BEAT).await;
        }
    };
    tokio::select! {
        lost = hear => lost,
        lost = beat => lost,
    }
}
