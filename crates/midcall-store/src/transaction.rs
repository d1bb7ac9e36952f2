//! A unit of work, and what follows from it once it is committed.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use midcall_core::call::Call;
use midcall_core::id::Id;
use midcall_core::json;

use crate::backend::{Connection, params};
use crate::call_cache::CallCache;
use crate::clock::Ids;
use crate::seal::Sealer;
use crate::{Result, Signal};

pub type Listener = Box<dyn Fn(&Signal) + Send + Sync>;

/// What every transaction of one process shares.
pub struct Shared {
    pub sealer: Sealer,
    pub ids: Ids,
    /// This process's mark on the invocations that it has open.
    pub node: i64,
    /// Only where no other process writes.
    pub cache: Option<CallCache>,
    pub clustered: bool,
    pub listener: OnceLock<Listener>,
    pub failing: AtomicBool,
}

impl Shared {
    pub fn tell(&self, signal: &Signal) {
        self.listener.get().into_iter().for_each(|listener| listener(signal));
    }

    pub fn note_health<T>(&self, written: &Result<T>) {
        match (self.failing.swap(written.is_err(), Ordering::Relaxed), written) {
            (false, Err(error)) => {
                tracing::error!(%error, "the store cannot be written; actions are refused until it can")
            }
            (true, Ok(_)) => tracing::info!("the store can be written again"),
            _ => {}
        }
    }
}

enum Consequence {
    Signal(Signal),
    Cache { tenant: Id, call: Arc<Call>, size: usize },
    Forget { tenant: Id, call: String },
}

pub struct Transaction<'a> {
    connection: &'a mut (dyn Connection + 'static),
    pub shared: &'a Shared,
    consequences: Vec<Consequence>,
    /// Whether deleted rows are to be overwritten after the commit.
    pub scrub: bool,
}

impl<'a> Transaction<'a> {
    pub fn new(connection: &'a mut (dyn Connection + 'static), shared: &'a Shared) -> Self {
        Self { connection, shared, consequences: Vec::new(), scrub: false }
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.shared.clustered && signal.concerns_other_nodes() {
            self.connection
                .execute("SELECT pg_notify('midcall', ?1)", params![json::text(&(self.shared.node, &signal))])?;
        }
        self.consequences.push(Consequence::Signal(signal));
        Ok(())
    }

    pub fn cache(&mut self, tenant: Id, call: &Arc<Call>, size: usize) {
        self.consequences.push(Consequence::Cache { tenant, call: call.clone(), size });
    }

    pub fn forget(&mut self, tenant: Id, call: &str) {
        self.consequences.push(Consequence::Forget { tenant, call: call.to_owned() });
    }

    /// Memory is brought up to date here, and not by whoever asked for the work, who may have hung up.
    pub fn finish(self) -> Result<()> {
        self.connection.commit()?;
        for consequence in self.consequences {
            match (consequence, &self.shared.cache) {
                (Consequence::Signal(signal), _) => self.shared.tell(&signal),
                (Consequence::Cache { tenant, call, size }, Some(cache)) => cache.put(tenant, call, size),
                (Consequence::Forget { tenant, call }, Some(cache)) => cache.remove(tenant, call),
                (_, None) => {}
            }
        }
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
