//! One node: starting it, handling signals from the store, and stopping it.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use foldhash::HashMap;
use midcall_core::catalog::Catalog;
use midcall_core::document::{ParsedFile, Syntax};
use midcall_core::fault::Faults;
use midcall_core::id::{Id, Time};
use midcall_core::ledger::Event;
use midcall_core::load;
use midcall_egress::Egress;
use midcall_store::{Access, DefaultTenantId, EncryptionKey, Location, Signal, Store, TenantProfile, TenantRecord};
use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::GivenKeys;
use crate::exchange::Budgets;
use crate::live::Committer;
use crate::{EgressOptions, Error, Observer, Result, Tenant, snapshot};

/// How long a stop waits for changes that nobody else is waiting for.
const LAST_COMMITS_TIMEOUT: Duration = Duration::from_millis(200);

/// What an engine is started with.
#[derive(Default)]
pub struct Options {
    /// The default tenant's, from a tools file.
    pub tools: Catalog,
    /// In memory by default, where nothing outlives the process.
    pub database: Location,
    /// Seals what is stored. PostgreSQL needs one; SQLite makes a key file without it.
    pub encryption_key: Option<EncryptionKey>,
    /// Which addresses tools may reach, and through what.
    pub egress: EgressOptions,
    /// Hears of each invocation, for metrics and traces.
    pub observer: Option<Arc<dyn Observer>>,
    /// The most bytes of endpoints' answers that the node holds at once. 256 MiB by default.
    pub answer_bytes: Option<usize>,
    /// Stops the clock that guards and templates read at this time, for tests that must not depend on the date.
    pub calendar: Option<Time>,
}

/// Compiles the text of a tools file, in YAML or JSON, with `${NAME}` from the process's environment.
pub fn load_tools(text: &str) -> Result<Catalog, Faults> {
    load::file(
        &ParsedFile::parse(text.as_bytes(), Syntax::Yaml)?,
        &|name| std::env::var(name).ok(),
        &load::Fallbacks::default(),
    )
}

/// What all tenants on a node share.
pub(crate) struct Node {
    pub store: Store,
    pub committer: Arc<Committer>,
    pub calendar: Option<Time>,
    pub egress: Arc<Egress>,
    pub budgets: Arc<Budgets>,
    pub observer: Option<Arc<dyn Observer>>,
    /// The default tenant's tools file.
    pub file: RwLock<Arc<Catalog>>,
    /// Work that a stop waits for.
    pub work: TaskTracker,
    pub stopping: CancellationToken,
    pub runtime: Handle,
}

impl Node {
    /// The time that guards and templates see.
    pub fn calendar_time(&self) -> Time {
        self.calendar.unwrap_or_else(midcall_store::now)
    }
}

struct EngineState {
    node: Arc<Node>,
    default: Tenant,
    keys: OnceLock<GivenKeys>,
    tenants: RwLock<HashMap<Id, Tenant>>,
}

/// One node of the gateway. A clone is another handle to the same node.
#[derive(Clone)]
pub struct Engine(Arc<EngineState>);

/// Finds or makes the default tenant, with the tools file's `tenant_id` if it has one.
async fn default_record(store: &Store, tools: &Catalog) -> Result<TenantRecord> {
    let key: Id = store.new_id();
    let id_in_file = &tools.settings.tenant_id;
    let id = id_in_file.clone().unwrap_or_else(|| crate::random_uuid().to_string());
    let profile = TenantProfile { name: "default".into(), ..TenantProfile::default() };
    let new = TenantRecord { key, id, created_at: key.time(), default: true, profile };
    let id_is = if id_in_file.is_some() { DefaultTenantId::Chosen } else { DefaultTenantId::Generated };
    let record = store.default_tenant(new, id_is);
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
        let mut tools = options.tools;
        snapshot::webhook_ids::restore(&store.scope(key), &mut tools).await?;
        let node = Arc::new(Node {
            committer: Committer::new(store.clone()),
            calendar: options.calendar,
            store,
            egress,
            budgets: Budgets::new(options.answer_bytes.unwrap_or(Budgets::ANSWER_BYTES)),
            observer: options.observer,
            file: RwLock::new(Arc::new(tools)),
            work: TaskTracker::new(),
            stopping: CancellationToken::new(),
            runtime: Handle::current(),
        });
        let default = Tenant::new(node.clone(), key);
        let tenants = RwLock::new([(key, default.clone())].into_iter().collect());
        let engine = Self(Arc::new(EngineState { node, default, keys: OnceLock::new(), tenants }));
        let weak = engine.downgrade();
        engine.store().listen(move |signal| {
            if let Some(engine) = weak.upgrade() {
                engine.handle_signal(signal);
            }
        });
        engine.publish_retention().await?;
        engine.recover().await?;
        engine.start_scheduler();
        Ok(engine)
    }

    /// The tenant that has the tools of [`Options::tools`].
    pub fn default_tenant(&self) -> Tenant {
        self.0.default.clone()
    }

    /// Replaces the default tenant's file. An invocation in flight keeps the definition that it began with.
    pub async fn set_tools(&self, mut tools: Catalog) -> Result<()> {
        snapshot::check_certificates(&tools)?;
        if tools.settings.tenant_id != self.node().file.read().settings.tenant_id {
            default_record(self.store(), &tools).await?;
        }
        snapshot::webhook_ids::restore(self.0.default.scope(), &mut tools).await?;
        *self.node().file.write() = Arc::new(tools);
        self.0.default.invalidate();
        self.publish_retention().await
    }

    /// Invocations and deliveries that are under way on this node.
    pub fn in_flight(&self) -> usize {
        self.node().work.len()
    }

    /// Whether it can take invocations: its store can be written, and it is not stopping.
    pub async fn is_ready(&self) -> bool {
        !self.node().stopping.is_cancelled() && self.store().is_writable().await
    }

    /// Refuses new invocations, gives those in flight until the `grace` runs out, and writes out the log.
    /// An action that is still unanswered then reads as `unknown` once the store is served again.
    pub async fn stop(&self, grace: Duration) -> Result<()> {
        let node = self.node();
        node.stopping.cancel();
        node.work.close();
        if timeout(grace, node.work.wait()).await.is_err() {
            tracing::warn!(unfinished = node.work.len(), "the grace period ran out");
        }
        let _ = timeout(LAST_COMMITS_TIMEOUT, node.committer.drain()).await;
        Ok(node.store.close().await?)
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0.node
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.node.store
    }

    pub(crate) fn given_keys(&self) -> &OnceLock<GivenKeys> {
        &self.0.keys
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

    /// Lets go of what no call or tenant uses any more.
    pub(crate) fn tidy(&self) {
        self.0.tenants.write().retain(|_, tenant| tenant.tidy());
    }

    pub(crate) fn downgrade(&self) -> WeakEngine {
        WeakEngine(Arc::downgrade(&self.0))
    }

    fn handle_signal(&self, signal: &Signal) {
        let tenant = |key: &Id| self.0.tenants.read().get(key).cloned();
        let live = |key: &Id, call: &str| tenant(key)?.live_calls().find(call);
        match signal {
            Signal::Missed => self.all_tenants().iter().for_each(Tenant::invalidate),
            Signal::Tenant(key) => {
                if let Some(tenant) = tenant(key) {
                    tenant.invalidate();
                }
            }
            Signal::Queued { tenant: key, webhook } => {
                if let Some(tenant) = tenant(key) {
                    tenant.deliver(webhook);
                }
            }
            Signal::Published { tenant, call } => {
                if let Some(live) = live(tenant, call) {
                    live.ledger.hear_of_news();
                }
            }
            Signal::Ended { tenant, call } => {
                if let Some(live) = live(tenant, call) {
                    live.activity.end();
                    // This node's copy says that the call is open, and so would be kept for an hour.
                    live.ledger.unload();
                    live.ledger.hear_of_news();
                }
            }
            Signal::Cancelled { tenant: key, call, label, before } => {
                let stopped = live(key, call).and_then(|live| live.activity.cancel(*label, *before));
                // The other node may have known of no such invocation, and be holding the cancel for one to come.
                if stopped.is_some()
                    && let Some(tenant) = tenant(key)
                {
                    let call = tenant.call(call);
                    let event = Event::CancelServed(*label);
                    self.node().runtime.spawn(async move { drop(call.apply(event, None).await) });
                }
            }
        }
    }
}

/// Does not keep the engine from being dropped.
pub(crate) struct WeakEngine(Weak<EngineState>);

impl WeakEngine {
    pub fn upgrade(&self) -> Option<Engine> {
        self.0.upgrade().map(Engine)
    }
}
