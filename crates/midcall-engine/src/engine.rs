//! One node: its start, its housekeeping and its stop.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use foldhash::HashMap;
use midcall_core::catalog::Catalog;
use midcall_core::document::{Document, Syntax};
use midcall_core::fault::Faults;
use midcall_core::id::Id;
use midcall_core::load;
use midcall_egress::Egress;
use midcall_store::{Access, EncryptionKey, Location, Profile, Signal, Store, TenantRecord, now};
use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::GivenKeys;
use crate::exchange::Budgets;
use crate::{EgressOptions, Error, Observer, Result, Tenant, snapshot};

#[derive(Default)]
pub struct Options {
    /// The default tenant's, from a tools file.
    pub tools: Catalog,
    /// In memory by default, where nothing outlives the process.
    pub database: Location,
    pub encryption_key: Option<EncryptionKey>,
    pub egress: EgressOptions,
    pub observer: Option<Arc<dyn Observer>>,
}

/// Compiles the text of a tools file, in YAML or JSON, with `${NAME}` from the process's environment.
pub fn load_tools(text: &str) -> Result<Catalog, Faults> {
    load::file(
        &Document::parse(text.as_bytes(), Syntax::Yaml)?,
        &|name| std::env::var(name).ok(),
        &load::Fallbacks::default(),
    )
}

/// What all tenants on a node share.
pub(crate) struct Node {
    pub store: Store,
    pub egress: Arc<Egress>,
    pub budgets: Arc<Budgets>,
    pub observer: Option<Arc<dyn Observer>>,
    pub file: RwLock<Arc<Catalog>>,
    /// Work that a stop waits for.
    pub work: TaskTracker,
    pub stopping: CancellationToken,
    pub runtime: Handle,
}

pub(crate) struct Inner {
    pub node: Arc<Node>,
    pub default: Tenant,
    pub keys: OnceLock<GivenKeys>,
    tenants: RwLock<HashMap<Id, Tenant>>,
}

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Inner>);

async fn default_record(store: &Store, tools: &Catalog) -> Result<TenantRecord> {
    let (key, wanted): (Id, _) = (store.new_id(), tools.settings.tenant_id.clone());
    let id = wanted.clone().unwrap_or_else(|| crate::random_uuid().to_string());
    let profile = Profile { name: "default".into(), ..Profile::default() };
    let record = store
        .default_tenant(TenantRecord { key, id, created_at: key.time(), default: true, profile }, wanted.is_some());
    record.await?.ok_or_else(|| Error::Exists("a tenant with the tools file's `tenant_id`".into()))
}

impl Engine {
    /// Opens the store, and closes what a crash left open in it.
    pub async fn start(options: Options) -> Result<Self> {
        snapshot::check_certificates(&options.tools)?;
        let egress = Egress::new(options.egress)
            .map_err(|error| Error::Invalid(format!("the extra roots are not usable: {error}")))?;
        let store = Store::open(options.database, options.encryption_key, Access::Serve).await?;
        let key = default_record(&store, &options.tools).await?.key;
        let node = Arc::new(Node {
            store,
            egress,
            budgets: Budgets::new(Budgets::ANSWER_BYTES),
            observer: options.observer,
            file: RwLock::new(Arc::new(options.tools)),
            work: TaskTracker::new(),
            stopping: CancellationToken::new(),
            runtime: Handle::current(),
        });
        let default = Tenant::new(node.clone(), key);
        let tenants = RwLock::new([(key, default.clone())].into_iter().collect());
        let engine = Self(Arc::new(Inner { node, default, keys: OnceLock::new(), tenants }));
        let weak = Arc::downgrade(&engine.0);
        engine.store().listen(move |signal| weak.upgrade().into_iter().for_each(|inner| Self(inner).hear(signal)));
        engine.publish_retention().await?;
        engine.recover().await?;
        engine.keep_house();
        Ok(engine)
    }

    pub fn default_tenant(&self) -> Tenant {
        self.0.default.clone()
    }

    /// Replaces the default tenant's file. An invocation in flight keeps the definition that it began with.
    pub async fn set_tools(&self, tools: Catalog) -> Result<()> {
        snapshot::check_certificates(&tools)?;
        if tools.settings.tenant_id != self.0.node.file.read().settings.tenant_id {
            default_record(self.store(), &tools).await?;
        }
        *self.0.node.file.write() = Arc::new(tools);
        self.0.default.invalidate();
        self.publish_retention().await
    }

    /// Invocations and deliveries that are under way on this node.
    pub fn in_flight(&self) -> usize {
        self.0.node.work.len()
    }

    pub async fn is_ready(&self) -> bool {
        !self.0.node.stopping.is_cancelled() && self.store().is_writable().await
    }

    /// Refuses new invocations, gives those in flight until the `grace` runs out, and writes out the log.
    /// An action that is still unanswered then reads as `unknown` once the store is served again.
    pub async fn stop(&self, grace: Duration) -> Result<()> {
        let node = &self.0.node;
        node.stopping.cancel();
        node.work.close();
        if timeout(grace, node.work.wait()).await.is_err() {
            tracing::warn!(unfinished = node.work.len(), "the grace period ran out");
        }
        Ok(node.store.close().await?)
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.node.store
    }

    /// None if there is no such tenant.
    pub(crate) async fn tenant_by_key(&self, key: Id) -> Result<Option<Tenant>> {
        if let Some(tenant) = self.0.tenants.read().get(&key) {
            return Ok(Some(tenant.clone()));
        }
        // It is listed before it is loaded, so that no signal about it is missed in between.
        let tenant = self.0.tenants.write().entry(key).or_insert_with(|| Tenant::new(self.0.node.clone(), key)).clone();
        match tenant.snapshot().await {
            Ok(_) => Ok(Some(tenant)),
            Err(error) => {
                self.0.tenants.write().remove(&key);
                if matches!(error, Error::NotFound(_)) { Ok(None) } else { Err(error) }
            }
        }
    }

    fn all_tenants(&self) -> Vec<Tenant> {
        self.0.tenants.read().values().cloned().collect()
    }

    async fn publish_retention(&self) -> Result<()> {
        let days = self.0.default.snapshot().await?.catalog.settings.retention_days();
        Ok(self.0.default.scope().set_retention(days).await?)
    }

    fn hear(&self, signal: &Signal) {
        let key = match signal {
            Signal::Missed => return self.all_tenants().iter().for_each(Tenant::invalidate),
            Signal::Tenant(tenant)
            | Signal::Cancelled { tenant, .. }
            | Signal::Ended { tenant, .. }
            | Signal::Finished { tenant, .. }
            | Signal::Queued { tenant, .. } => tenant,
        };
        let Some(tenant) = self.0.tenants.read().get(key).cloned() else { return };
        match signal {
            Signal::Tenant(_) | Signal::Missed => tenant.invalidate(),
            Signal::Cancelled { call, tool_call_id, .. } => tenant.call(call).hear_cancel(tool_call_id),
            Signal::Ended { call, .. } => tenant.0.live.end(call),
            Signal::Finished { call, .. } => tenant.0.live.wake(call),
            Signal::Queued { webhook, .. } => tenant.deliver(webhook),
        }
    }

    async fn recover(&self) -> Result<()> {
        loop {
            let mut recovering = Vec::new();
            for orphan in self.store().orphans().await? {
                let tenant = self.tenant_by_key(orphan.tenant).await?;
                let catalog = if let Some(tenant) = tenant { tenant.catalog().await? } else { Arc::default() };
                recovering.push(async move { self.store().scope(orphan.tenant).recover(orphan.id, catalog).await });
            }
            if futures_util::future::try_join_all(recovering).await?.is_empty() {
                return Ok(());
            }
        }
    }

    fn keep_house(&self) {
        const SECOND: Duration = Duration::from_secs(1);
        if self.store().is_clustered() {
            self.every(SECOND, "recovering a dead node's invocations", |engine| async move { engine.recover().await });
        }
        self.every(SECOND, "looking for notices", |engine| async move {
            for (tenant, webhook) in engine.store().webhooks_with_due_notices().await? {
                engine.tenant_by_key(tenant).await?.iter().for_each(|tenant| tenant.deliver(&webhook));
            }
            Ok(())
        });
        self.every(60 * SECOND, "ending idle calls", |engine| async move {
            engine.0.tenants.write().retain(|_, tenant| tenant.tidy());
            Ok(engine.store().sweep_calls(now()).await?)
        });
        self.every(600 * SECOND, "applying retention", |engine| async move {
            Ok(engine.store().apply_retention(now()).await?)
        });
    }

    /// First soon after the start, so that a process that is often restarted still gets to it.
    fn every<F: Future<Output = Result<()>> + Send>(
        &self,
        period: Duration,
        what: &'static str,
        work: impl Fn(Self) -> F + Send + 'static,
    ) {
        let (engine, stopping): (Weak<_>, _) = (Arc::downgrade(&self.0), self.0.node.stopping.clone());
        tokio::spawn(stopping.run_until_cancelled_owned(async move {
            sleep(Duration::from_millis(500)).await;
            let mut failing = false;
            while let Some(inner) = engine.upgrade() {
                let working = work(Self(inner));
                let worked = working.await;
                if let (false, Err(error)) = (std::mem::replace(&mut failing, worked.is_err()), worked) {
                    tracing::warn!(%error, "{what} failed, and will be tried again");
                }
                sleep(period).await;
            }
        }));
    }
}
