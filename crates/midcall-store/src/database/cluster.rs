//! A node among others on PostgreSQL: its lease, and the signals that it hears.
//!
//! One connection does both, so a node that cannot hear finds out within half a second, and distrusts its caches.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use midcall_core::id::NODES;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;

use super::postgres::{for_postgres, with_timeout};
use super::postgres_url::Address;
use super::{Connection, Process, params};
use crate::{Result, Signal, StoreError};

const RENEW_EVERY: Duration = Duration::from_millis(500);
const RECONNECT: Duration = Duration::from_millis(200);
/// Leases are in the database's time, so the nodes' clocks need not agree.
pub const NOW_MS: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";
pub const LEASE_MS: i64 = 5000;

/// A node stops sending this long before the others could take it for dead.
const MARGIN: Duration = Duration::from_millis(500);

/// One unbroken stretch of a node's lease. Work that began in one must send nothing in the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeaseTerm(u64);

/// What this node knows of its own lease.
pub struct Lease(Mutex<Held>);

struct Held {
    term: u64,
    /// None where no other node could take over.
    until: Option<Instant>,
}

impl Lease {
    pub fn unlimited() -> Self {
        Self(Mutex::new(Held { term: 0, until: None }))
    }

    /// Notes a renewal that was asked for at this time.
    pub fn renewed(&self, asked_at: Instant) {
        let mut held = self.0.lock();
        if held.until.is_some_and(|until| Instant::now() >= until) {
            held.term += 1;
        }
        held.until = Some(asked_at + Duration::from_millis(LEASE_MS as u64) - MARGIN);
    }

    pub fn give_up(&self) {
        self.0.lock().until = Some(Instant::now());
    }

    /// None while it has lapsed.
    pub fn term(&self) -> Option<LeaseTerm> {
        let held = self.0.lock();
        held.until.is_none_or(|until| Instant::now() < until).then_some(LeaseTerm(held.term))
    }
}

/// Lets the other nodes close at once whatever this one leaves open.
pub fn leave(connection: &mut dyn Connection, node: i64) -> Result<()> {
    connection.execute(&format!("UPDATE midcall_nodes SET expires_at = {NOW_MS} WHERE token = ?1"), params![node])
}

/// Takes the slot that goes into this node's keys: one never used, or else the one that has been free for longest.
pub fn join(connection: &mut dyn Connection, node: i64) -> Result<i64> {
    let free = format!(
        "SELECT CAST(wanted AS BIGINT) FROM generate_series(0, {NODES} - 1) AS wanted LEFT JOIN midcall_nodes ON slot = wanted \
         WHERE coalesce(expires_at, 0) < {NOW_MS} ORDER BY coalesce(expires_at, 0), wanted LIMIT 1"
    );
    let slot = connection
        .number(&free, &[])?
        .ok_or_else(|| StoreError::Setup(format!("{NODES} nodes are running already")))?;
    let take = format!(
        "INSERT INTO midcall_nodes VALUES (?1, ?2, {NOW_MS} + {LEASE_MS}) \
            ON CONFLICT (slot) DO UPDATE SET token = ?2, expires_at = excluded.expires_at"
    );
    connection.execute(&take, params![slot, node])?;
    Ok(slot)
}

/// Renews the lease and listens for signals, connecting again whenever the connection is lost.
pub async fn stay_joined(address: Address, shared: Arc<Process>) {
    loop {
        let lost = renew_and_listen(&address, &shared).await;
        address.outages.fetch_add(1, Ordering::Relaxed);
        shared.note_health(&lost);
        shared.announce(&Signal::Missed);
        sleep(RECONNECT).await;
    }
}

async fn renew_and_listen(address: &Address, shared: &Process) -> Result<()> {
    let (client, mut connection) = with_timeout(address.config.connect(address.tls.clone())).await?;
    let listening = async {
        let mut messages = futures_util::stream::poll_fn(|context| connection.poll_message(context));
        while let Some(message) = messages.next().await {
            if let AsyncMessage::Notification(note) = message?
                && let Ok((node, signal)) = serde_json::from_str::<(i64, Signal)>(note.payload())
                && node != shared.node
            {
                shared.announce(&signal);
            }
        }
        Err(StoreError::Unavailable("PostgreSQL closed the connection".into()))
    };
    let renewing = async {
        with_timeout(client.batch_execute("LISTEN midcall")).await?;
        shared.announce(&Signal::Missed);
        let renew =
            for_postgres(&format!("UPDATE midcall_nodes SET expires_at = {NOW_MS} + {LEASE_MS} WHERE token = ?1"));
        loop {
            let asked_at = Instant::now();
            let renewed =
                timeout(Duration::from_millis(LEASE_MS as u64 / 2), client.execute(&renew, &[&shared.node])).await;
            renewed.map_err(|_| StoreError::Unavailable("the lease could not be renewed in time".into()))??;
            shared.lease.renewed(asked_at);
            shared.note_health(&Ok(()));
            sleep(RENEW_EVERY).await;
        }
    };
    tokio::select! {
        lost = listening => lost,
        lost = renewing => lost,
    }
}
