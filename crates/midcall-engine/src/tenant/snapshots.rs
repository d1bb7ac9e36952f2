//! The latest snapshot of a tenant, which is loaded again after any change to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use midcall_store::Scope;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use crate::engine::Node;
use crate::exchange::Outbound;
use crate::snapshot::{Compiled, Snapshot};
use crate::store_timeout::{STORE_TIMEOUT, with_store_deadline};
use crate::{Error, Result};

/// A cache of one tenant's snapshot.
#[derive(Default)]
pub struct Snapshots {
    /// Counts changes. A snapshot is current if it was loaded at the latest count.
    changes: AtomicU64,
    latest: RwLock<Option<(u64, Arc<Snapshot>)>>,
    loading: tokio::sync::Mutex<()>,
}

impl Snapshots {
    /// Marks the cached snapshot as out of date.
    pub fn invalidate(&self) {
        self.changes.fetch_add(1, Ordering::AcqRel);
    }

    /// The cached snapshot, unless it is out of date.
    pub fn current(&self) -> Option<Arc<Snapshot>> {
        let changes = self.changes.load(Ordering::Acquire);
        self.latest.read().as_ref().filter(|(as_of, _)| *as_of == changes).map(|(_, snapshot)| snapshot.clone())
    }

    /// False once the tenant has been found deleted.
    pub fn is_loaded(&self) -> bool {
        self.latest.read().is_some()
    }

    /// Loads a snapshot from the store. What has not changed is taken from `compiled`, the latest compilation.
    pub async fn load(
        &self,
        node: &Node,
        scope: &Scope,
        outbound: &Arc<Outbound>,
        compiled: &Mutex<Arc<Compiled>>,
    ) -> Result<Arc<Snapshot>> {
        // The time spent waiting for the lock counts, or each request in the queue would wait a whole timeout more.
        let until = Instant::now() + STORE_TIMEOUT;
        let _loading = self.loading.lock().await;
        if let Some(snapshot) = self.current() {
            return Ok(snapshot);
        }
        let as_of = self.changes.load(Ordering::Acquire);
        let reading = async { scope.load().await.map_err(Error::from) };
        let stored = if node.store.is_clustered() { with_store_deadline(until, reading).await } else { reading.await };
        let Some(stored) = stored? else {
            self.latest.write().take();
            return Err(Error::NotFound("tenant"));
        };
        let record = stored.record;
        let previous = compiled.lock().clone();
        let file = if record.default { node.file.read().clone() } else { previous.file.clone() };
        let built = Compiled::build(file, stored.definitions, previous, outbound).await?;
        for fault in &built.faults {
            tracing::warn!(tenant = record.id, fault = ?fault.to_string(), "a stored definition is left out");
        }
        let mut latest = self.latest.write();
        let same_policy = latest.as_ref().filter(|(_, old)| old.record.profile.allow == record.profile.allow);
        let client = same_policy.map(|(_, old)| old.client.clone()).unwrap_or_else(|| {
            node.egress.client(record.profile.allow.iter().filter_map(|allow| allow.parse().ok()).collect())
        });
        let replaced = std::mem::replace(&mut *compiled.lock(), built.clone());
        let revision = stored.revision;
        let keys = stored.keys;
        let catalog = built.catalog.clone();
        let snapshot = Arc::new(Snapshot { record, revision, keys, client, catalog, compiled: built });
        let outdated = latest.replace((as_of, snapshot.clone()));
        if !replaced.definitions.is_empty() {
            // Freeing large schemas takes milliseconds.
            let outbound = outbound.clone();
            tokio::spawn(async move { outbound.heavy.run(move || drop((replaced, outdated))).await });
        }
        Ok(snapshot)
    }
}
