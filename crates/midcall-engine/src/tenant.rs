//! What a node holds in memory for one tenant, and the tenant's log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use midcall_core::call::CallRecord;
use midcall_core::catalog::Catalog;
use midcall_core::id::{Id, InvocationId};
use midcall_core::log::Entry;
use midcall_core::mask::Masker;
use midcall_core::path;
use midcall_core::rate::{Allowance, Limits};
use midcall_core::stats::Stats;
use midcall_store::{Action, CallFilter, LogFilter, Page, Paging, Scope, Settling};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::time::Instant;

use crate::delivery::Couriers;
use crate::engine::Node;
use crate::exchange::Outbound;
use crate::live::LiveCalls;
use crate::snapshot::{Compiled, Snapshot};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Tenant(pub(crate) Arc<State>);

pub(crate) struct State {
    pub node: Arc<Node>,
    pub key: Id,
    pub live: LiveCalls,
    pub outbound: Arc<Outbound>,
    pub couriers: Couriers,
    /// The latest compilation, which may be of an edit that is not stored yet.
    pub compiled: Mutex<Arc<Compiled>>,
    /// Edits on one node take turns, so that they need not be made again for each other.
    pub editing: tokio::sync::Mutex<()>,
    scope: Scope,
    /// Counts changes. A snapshot is current while it bears the latest count.
    changes: AtomicU64,
    snapshot: RwLock<Option<(u64, Arc<Snapshot>)>>,
    loading: tokio::sync::Mutex<()>,
    in_flight: AtomicU32,
    invocations: Mutex<Allowance>,
    requests: Mutex<Allowance>,
}

/// One of a tenant's places in flight.
pub(crate) struct Admission(Tenant);

impl Drop for Admission {
    fn drop(&mut self) {
        self.0.0.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Tenant {
    pub(crate) fn new(node: Arc<Node>, key: Id) -> Self {
        Self(Arc::new(State {
            scope: node.store.scope(key),
            outbound: Outbound::new(node.budgets.clone(), node.store.scope(key), node.work.clone()),
            node,
            key,
            live: LiveCalls::default(),
            couriers: Couriers::default(),
            compiled: Mutex::default(),
            editing: Default::default(),
            changes: 0.into(),
            snapshot: RwLock::default(),
            loading: Default::default(),
            in_flight: 0.into(),
            invocations: Mutex::default(),
            requests: Mutex::default(),
        }))
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.0.scope
    }

    pub(crate) fn invalidate(&self) {
        self.0.changes.fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        match self.current() {
            Some(snapshot) => Ok(snapshot),
            None => Box::pin(self.load()).await,
        }
    }

    fn current(&self) -> Option<Arc<Snapshot>> {
        let changes = self.0.changes.load(Ordering::Acquire);
        self.0.snapshot.read().as_ref().filter(|(as_of, _)| *as_of == changes).map(|(_, snapshot)| snapshot.clone())
    }

    async fn load(&self) -> Result<Arc<Snapshot>> {
        let _loading = self.0.loading.lock().await;
        if let Some(snapshot) = self.current() {
            return Ok(snapshot);
        }
        let as_of = self.0.changes.load(Ordering::Acquire);
        let Some(stored) = self.scope().load().await? else {
            self.0.snapshot.write().take();
            return Err(Error::NotFound("tenant"));
        };
        let (record, node) = (stored.record, &self.0.node);
        let file = if record.default { node.file.read().clone() } else { self.0.compiled.lock().file.clone() };
        let definitions = stored
            .definitions
            .into_iter()
            .map(|definition| ((definition.kind, definition.name.clone()), Arc::new(definition)));
        let previous = self.0.compiled.lock().clone();
        let compiled = Compiled::build(file, definitions.collect(), previous).await?;
        for fault in &compiled.faults {
            tracing::warn!(tenant = record.id, fault = ?fault.to_string(), "a stored definition is left out");
        }
        let mut slot = self.0.snapshot.write();
        let kept = slot
            .as_ref()
            .filter(|(_, old)| old.record.profile.allow == record.profile.allow)
            .map(|(_, old)| old.client.clone());
        let client = kept.unwrap_or_else(|| {
            node.egress.client(record.profile.allow.iter().filter_map(|allow| allow.parse().ok()).collect())
        });
        *self.0.compiled.lock() = compiled.clone();
        let snapshot = Arc::new(Snapshot {
            record,
            revision: stored.revision,
            keys: stored.keys,
            client,
            catalog: compiled.catalog.clone(),
            compiled,
        });
        *slot = Some((as_of, snapshot.clone()));
        Ok(snapshot)
    }

    /// Lets go of what is no longer used. False if that is everything, because the tenant has been deleted.
    pub(crate) fn tidy(&self) -> bool {
        self.0.live.cool_idle();
        self.0.outbound.tidy();
        self.0.snapshot.read().is_some() || Arc::strong_count(&self.0) > 1
    }

    pub(crate) fn admit(&self, limits: Limits) -> Option<Admission> {
        let before = self.0.in_flight.fetch_add(1, Ordering::Relaxed);
        let admission = Admission(self.clone());
        let paid = |rate| self.0.invocations.lock().take(rate, Instant::now().into_std());
        (limits.in_flight.is_none_or(|most| before < most) && limits.per_second.is_none_or(paid)).then_some(admission)
    }

    /// Counts a request that is not an invocation against the tenant's rate.
    pub async fn admit_request(&self) -> Result<()> {
        let rate = self.snapshot().await?.record.profile.limits.per_second;
        if rate.is_none_or(|rate| self.0.requests.lock().take(rate, Instant::now().into_std())) {
            return Ok(());
        }
        crate::invoke::delay_refusal().await;
        Err(Error::RateLimited)
    }

    /// Its tools and settings as they are now.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(self.snapshot().await?.catalog.clone())
    }

    pub async fn calls(&self, filter: CallFilter, paging: Paging) -> Result<Page<CallRecord>> {
        Ok(self.scope().calls(filter, paging).await?)
    }

    pub async fn invocations(&self, filter: LogFilter, paging: Paging) -> Result<Page<Entry>> {
        Ok(self.scope().entries(filter, paging).await?)
    }

    pub async fn invocation(&self, id: InvocationId) -> Result<Entry> {
        self.scope().entry(id).await?.ok_or(Error::NotFound("invocation"))
    }

    pub async fn stats(&self, hours: u32) -> Result<Stats> {
        Ok(self.scope().stats(hours).await?)
    }

    /// Says what became of an `unknown` action. The model's next identical request is answered accordingly.
    pub async fn settle(&self, id: InvocationId, succeeded: bool, mut output: Option<Value>) -> Result<Entry> {
        let (catalog, entry) = (self.catalog().await?, self.invocation(id).await?);
        if let Some(parsed) = output.as_ref().and_then(Value::as_str).and_then(midcall_core::json::parse) {
            output = Some(parsed);
        }
        output.iter_mut().for_each(|output| catalog.masker().value(output));
        let tool = catalog.tool(&entry.name).cloned();
        let outcomes = move |action: &Action| {
            let sensitive = tool.as_ref().map_or(&[][..], |tool| &tool.reading.sensitive);
            let arguments: Value =
                action.memo.arguments.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
            let mut shown = output.as_ref().map(|output| path::conceal(output, sensitive));
            shown
                .iter_mut()
                .for_each(|shown| Masker::for_sensitive(path::outermost(&arguments, sensitive)).value(shown));
            [&output, &shown].map(|output| action.record.outcome().settled(succeeded, output.as_ref()))
        };
        let id = entry.replay_of.unwrap_or(id);
        match self.scope().settle(id, catalog, outcomes).await? {
            Settling::Settled => self.invocation(id).await,
            Settling::NotUnknown => Err(Error::NotUnknown),
            Settling::NotFound => Err(Error::NotFound("invocation")),
        }
    }
}
