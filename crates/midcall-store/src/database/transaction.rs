//! A unit of work, and what follows from it once it is committed.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use midcall_core::json;

use super::cluster::Lease;
use super::{Connection, params};
use crate::clock::Ids;
use crate::sealing::Sealer;
use crate::{Result, Signal};

pub type Listener = Box<dyn Fn(&Signal) + Send + Sync>;

/// What every transaction of one process shares.
pub struct Process {
    pub sealer: Sealer,
    pub ids: Ids,
    /// This process's mark on the invocations that it has open.
    pub node: i64,
    pub lease: Lease,
    pub is_clustered: bool,
    pub listener: OnceLock<Listener>,
    pub is_failing: AtomicBool,
}

impl Process {
    /// Passes a signal to this process's listener.
    pub fn announce(&self, signal: &Signal) {
        if let Some(listener) = self.listener.get() {
            listener(signal);
        }
    }

    /// Notes how a write ended, and logs the beginning and the end of an outage.
    pub fn note_health<T>(&self, written: &Result<T>) {
        match (self.is_failing.swap(written.is_err(), Ordering::Relaxed), written) {
            (false, Err(error)) => {
                tracing::error!(%error, "the store cannot be written; actions are refused until it can")
            }
            (true, Ok(_)) => tracing::info!("the store can be written again"),
            _ => {}
        }
    }
}

/// A connection within a transaction.
pub struct Transaction<'a> {
    connection: &'a mut (dyn Connection + 'static),
    pub shared: &'a Process,
    signals: Vec<Signal>,
    /// Whether deleted rows are to be overwritten after the commit.
    pub scrub: bool,
}

impl<'a> Transaction<'a> {
    pub fn new(connection: &'a mut (dyn Connection + 'static), shared: &'a Process) -> Self {
        Self { connection, shared, signals: Vec::new(), scrub: false }
    }

    /// Has every node hear the signal, if the transaction is committed.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.shared.is_clustered && signal.concerns_other_nodes() {
            self.connection
                .execute("SELECT pg_notify('midcall', ?1)", params![json::text(&(self.shared.node, &signal))])?;
        }
        self.signals.push(signal);
        Ok(())
    }

    /// Memory is brought up to date here, and not by whoever asked for the work, who may have hung up.
    pub fn finish(self) -> Result<()> {
        self.connection.commit()?;
        self.signals.iter().for_each(|signal| self.shared.announce(signal));
        if self.scrub {
            self.connection.scrub();
        }
        Ok(())
    }
}

impl Deref for Transaction<'_> {
    type Target = dyn Connection;
    fn deref(&self) -> &Self::Target {
        self.connection
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.connection
    }
}
