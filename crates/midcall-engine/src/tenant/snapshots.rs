//! The latest snapshot of a tenant, which is loaded again after any change to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use midcall_store::Scope;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use crate::engine::Node;
use crate::exchange::Outbound;
use crate::invoke::{STORE_TIMEOUT, within};
use crate::snapshot::{Compiled, Snapshot};
use crate::{Error, Result};

#[derive(Default)]
pub struct Snapshots {
    /// Counts changes. A snapshot is current while it bears the latest count.
    changes: AtomicU64,
    latest: RwLock<Option<(u64, Arc<Snapshot>)>>,
    loading: tokio::sync::Mutex<()>,
}

impl Snapshots {
    pub fn invalidate(&self) {
        self.changes.fetch_add(1, Ordering::AcqRel);
    }

    pub fn current(&self) -> Option<Arc<Snapshot>> {
        let changes = self.changes.load(Ordering::Acquire);
        self.latest.read().as_ref().filter(|(as_of, _)| *as_of == changes).map(|(_, snapshot)| snapshot.clone())
    }

    /// False once the tenant has been found deleted.
    pub fn has_one(&self) -> bool {
        self.latest.read().is_some()
    }

    /// `compiled` is the tenant's latest compilation, of which whatever has not changed is used again.
    pub async fn load(
        &self,
        node: &Node,
        scope: &Scope,
        outbound: &Outbound,
        compiled: &Mutex<Arc<Compiled>>,
    ) -> Result<Arc<Snapshot>> {
        // Counted from here, so that those who queue behind a silent store's victim do not each wait anew.
        let until = Instant::now() + STORE_TIMEOUT;
        let _loading = self.loading.lock().await;
        if let Some(snapshot) = self.current() {
            return Ok(snapshot);
        }
        let as_of = self.changes.load(Ordering::Acquire);
        let reading = async { Ok(scope.load().await?) };
        let stored = if node.store.is_clustered() { within(until, reading).await } else { reading.await };
        let Some(stored) = stored? else {
            self.latest.write().take();
            return Err(Error::NotFound("tenant"));
        };
        let (record, previous) = (stored.record, compiled.lock().clone());
        let file = if record.default { node.file.read().clone() } else { previous.file.clone() };
        let built = Compiled::build(file, stored.definitions, previous, outbound).await;
        for fault in &built.faults {
            tracing::warn!(tenant = record.id, fault = ?fault.to_string(), "a stored definition is left out");
        }
        let mut latest = self.latest.write();
        let same_policy = latest.as_ref().filter(|(_, old)| old.record.profile.allow == record.profile.allow);
        let client = same_policy.map(|(_, old)| old.client.clone()).unwrap_or_else(|| {
            node.egress.client(record.profile.allow.iter().filter_map(|allow| allow.parse().ok()).collect())
        });
        let replaced = std::mem::replace(&mut *compiled.lock(), built.clone());
        let (revision, keys, catalog) = (stored.revision, stored.keys, built.catalog.clone());
        let snapshot = Arc::new(Snapshot { record, revision, keys, client, catalog, compiled: built });
        let outdated = latest.replace((as_of, snapshot.clone()));
        if !replaced.definitions.is_empty() {
            // Freeing large schemas takes milliseconds.
            tokio::task::spawn_blocking(move || drop((replaced, outdated)));
        }
        Ok(snapshot)
    }
}
