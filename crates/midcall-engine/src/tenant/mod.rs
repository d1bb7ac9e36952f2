//! What a node holds in memory for one tenant. Each part keeps its own state, and this only hands them out.

mod limits;
mod log;
mod snapshots;

use std::sync::Arc;

use midcall_core::catalog::Catalog;
use midcall_core::id::Id;
use midcall_store::{Scope, Store};
use parking_lot::Mutex;

pub use self::limits::RequestKind;
pub(crate) use self::limits::{Admission, Limiter, delay_refusal};
use self::snapshots::Snapshots;
use crate::delivery::DeliveryWorkers;
use crate::engine::Node;
use crate::exchange::Outbound;
use crate::live::LiveCalls;
use crate::snapshot::{Compiled, Snapshot};
use crate::{Error, Result};

/// A customer of the gateway, with tools, calls and a log of its own.
#[derive(Clone)]
pub struct Tenant(Arc<TenantState>);

struct TenantState {
    node: Arc<Node>,
    /// The latest compilation, which may be of an edit that is not stored yet.
    compiled: Mutex<Arc<Compiled>>,
    /// Edits on one node take turns, so that they need not be made again for each other.
    editing: tokio::sync::Mutex<()>,
    scope: Scope,
    snapshots: Snapshots,
    limiter: Limiter,
    live_calls: Arc<LiveCalls>,
    outbound: Arc<Outbound>,
    delivery_workers: DeliveryWorkers,
}

impl Tenant {
    pub(crate) fn new(node: Arc<Node>, key: Id) -> Self {
        let scope = node.store.scope(key);
        Self(Arc::new(TenantState {
            compiled: Mutex::default(),
            editing: Default::default(),
            snapshots: Snapshots::default(),
            limiter: Limiter::default(),
            live_calls: LiveCalls::new(scope.clone(), node.committer.clone()),
            outbound: Outbound::new(node.budgets.clone(), scope.clone(), node.work.clone()),
            delivery_workers: DeliveryWorkers::default(),
            scope,
            node,
        }))
    }

    /// Its tools and settings as they are now.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(self.snapshot().await?.catalog.clone())
    }

    /// Counts a request that is not an invocation against the tenant's rate.
    pub async fn admit_request(&self, kind: RequestKind) -> Result<()> {
        if self.limiter().admit_request(kind, self.snapshot().await?.record.profile.limits) {
            return Ok(());
        }
        delay_refusal().await;
        Err(Error::RateLimited)
    }

    /// Does work that may take long off the runtime's threads, in turns with the other tenants'.
    pub async fn heavy<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.outbound().heavy.run(work).await
    }

    pub(crate) async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        match self.0.snapshots.current() {
            Some(snapshot) => Ok(snapshot),
            None => Box::pin(self.0.snapshots.load(self.node(), self.scope(), self.outbound(), &self.0.compiled)).await,
        }
    }

    /// Has its next use load a new snapshot.
    pub(crate) fn invalidate(&self) {
        self.0.snapshots.invalidate();
    }

    /// Lets go of what is no longer used. False if that is everything, because the tenant has been deleted.
    pub(crate) fn tidy(&self) -> bool {
        self.0.live_calls.tidy();
        self.0.outbound.tidy();
        self.0.snapshots.is_loaded() || Arc::strong_count(&self.0) > 1
    }

    /// Waits until no other edit of its definitions is under way on this node.
    pub(crate) async fn lock_for_editing(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.0.editing.lock().await
    }

    /// Keeps an edit's compilation, so that the next snapshot need not compile it again.
    pub(crate) fn keep_compilation(&self, compiled: Arc<Compiled>) {
        *self.0.compiled.lock() = compiled;
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.node.store
    }

    pub(crate) fn key(&self) -> Id {
        self.0.scope.tenant()
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.0.node
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.0.scope
    }

    pub(crate) fn limiter(&self) -> &Limiter {
        &self.0.limiter
    }

    pub(crate) fn live_calls(&self) -> &Arc<LiveCalls> {
        &self.0.live_calls
    }

    pub(crate) fn outbound(&self) -> &Arc<Outbound> {
        &self.0.outbound
    }

    pub(crate) fn delivery_workers(&self) -> &DeliveryWorkers {
        &self.0.delivery_workers
    }
}
