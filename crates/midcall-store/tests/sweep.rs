//! Idle calls and retention, on both stores, with the time passed in.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::{Call, NewCall};
use midcall_core::catalog::Catalog;
use midcall_core::id::{Id, InvocationId, Time};
use midcall_core::load;
use midcall_core::log::{Detail, Record};
use midcall_core::notice::DeliveryAttempt;
use midcall_core::outcome::Status;
use midcall_store::{
    Access, ApiKey, Claim, EncryptionKey, KeyScope, Location, Memo, Page, Paging, Scope, Started, Store, TenantRecord,
    now,
};
use serde_json::json;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

struct Tenant {
    store: Store,
    scope: Scope,
    catalog: Catalog,
}

impl Tenant {
    async fn new(store: &Store, retention_days: u32) -> Self {
        let key: Id = store.new_id();
        let record =
            TenantRecord { key, id: key.to_string(), created_at: now(), default: false, profile: Default::default() };
        let api_key = ApiKey { id: store.new_id(), scope: KeyScope::Manage, created_at: now(), hash: Vec::new() };
        assert!(store.create_tenant(record, api_key).await.unwrap());
        let scope = store.scope(key);
        scope.set_retention(retention_days).await.unwrap();
        let file = json!({"tools": [{"name": "book"}], "webhooks": [{"url": "http://127.0.0.1/", "tools": ["told"]}]});
        let catalog = load::file(&file.into(), &|_| None, &Default::default()).unwrap();
        Self { store: store.clone(), scope, catalog }
    }

    async fn start(&self, id: &str) -> Arc<Call> {
        let new = NewCall { id: Some(id.into()), ..NewCall::default() };
        let call = Call::start(self.store.new_id(), "", new, Default::default()).unwrap();
        let Some(Started::New(call)) = self.scope.start_call(call).await.unwrap() else { panic!("{id} is taken") };
        call
    }

    fn record(&self, name: &str, status: Status, at: Option<Time>) -> Record {
        let id = at.map_or_else(|| self.store.new_id(), Id::first_at);
        Record { id, tool_call_id: None, name: name.into(), status, detail: Detail::default() }
    }

    async fn read(&self, call: &Call, name: &str, at: Option<Time>) {
        self.scope.log(call, self.record(name, Status::Ok, at), &self.catalog);
        self.store.flush().await.unwrap();
    }

    async fn act(&self, call: &Arc<Call>) -> InvocationId {
        let (tool, record) = (self.catalog.tools()[0].clone(), self.record("book", Status::Pending, None));
        let memo = Memo { arguments: serde_json::value::to_raw_value("kept").ok(), ..Memo::default() };
        let claim = Claim {
            call: call.clone(),
            tool,
            turn: None,
            identity: Some(1),
            record,
            memo,
            again: false,
            patient: false,
        };
        self.scope.claim(claim).await.unwrap().0.record.id
    }

    async fn has_memo(&self, id: InvocationId) -> bool {
        self.scope.action(id).await.unwrap().unwrap().memo.arguments.is_some()
    }

    async fn has_ended(&self, call: &str) -> bool {
        self.scope.call(call).await.unwrap().unwrap().record.ended_at.is_some()
    }

    /// Calls, invocations and notices.
    async fn counts(&self) -> [usize; 3] {
        fn count<T>(page: midcall_store::Result<Page<T>>) -> usize {
            page.unwrap().data.len()
        }
        [
            count(self.scope.calls(Default::default(), Paging::default()).await),
            count(self.scope.entries(Default::default(), Paging::default()).await),
            count(self.scope.deliveries(Default::default(), Paging::default()).await),
        ]
    }
}

async fn a_call_ends_four_hours_after_its_last_use(store: Store) {
    let tenant = Tenant::new(&store, 30).await;
    let (_, used) = (tenant.start("idle").await, tenant.start("used").await);
    tenant.read(&used, "look", Some(now() + 2 * HOUR)).await;
    for (later, expected) in [(3, [false, false]), (5, [true, false]), (7, [true, true])] {
        store.sweep_calls(now() + later * HOUR).await.unwrap();
        assert_eq!([tenant.has_ended("idle").await, tenant.has_ended("used").await], expected, "after {later} hours");
    }
}

async fn what_a_replay_needs_is_dropped_soon_after_its_call_ends(store: Store) {
    let tenant = Tenant::new(&store, 30).await;
    let (ended, going_on) = (tenant.start("ended").await, tenant.start("going-on").await);
    let actions = [tenant.act(&ended).await, tenant.act(&going_on).await];
    tenant.scope.end_call(ended).await.unwrap();
    for (later, expected) in [(10, [true, true]), (20, [false, true])] {
        store.sweep_calls(now() + later * MINUTE).await.unwrap();
        assert_eq!([tenant.has_memo(actions[0]).await, tenant.has_memo(actions[1]).await], expected);
    }
}

async fn each_tenant_s_data_goes_at_its_own_age(store: Store) {
    let (brief, lasting) = (Tenant::new(&store, 1).await, Tenant::new(&store, 30).await);
    for tenant in [&brief, &lasting] {
        let call = tenant.start("c").await;
        tenant.act(&call).await;
        tenant.read(&call, "told", None).await;
        let due = tenant.scope.take_due(tenant.catalog.webhooks[0].id.clone(), 1, HOUR).await.unwrap().remove(0);
        let receipt = DeliveryAttempt { at: now(), http_status: Some(200), error: None, duration_ms: 1.0 };
        tenant.scope.record_attempts(vec![(due, receipt, None)]).await.unwrap();
    }
    let (all, none) = ([1, 2, 1], [0, 0, 0]);
    for (later, expected) in [(23 * HOUR, [all, all]), (2 * DAY, [none, all]), (31 * DAY, [none, none])] {
        store.sweep_calls(now() + later).await.unwrap();
        store.apply_retention(now() + later).await.unwrap();
        assert_eq!([brief.counts().await, lasting.counts().await], expected, "after {later:?}");
    }
    assert!(brief.scope.call("c").await.unwrap().is_none(), "a deleted call is still served");
}

async fn retention_spares_what_is_still_needed_however_much_else_goes(store: Store) {
    let tenant = Tenant::new(&store, 1).await;
    let call = tenant.start("going-on").await;
    let action = tenant.act(&call).await;
    (0..1200).for_each(|_| tenant.scope.log(&call, tenant.record("look", Status::Ok, None), &tenant.catalog));
    tenant.read(&call, "told", None).await;
    store.apply_retention(now() + 2 * DAY).await.unwrap();
    assert_eq!(tenant.counts().await, [1, 1, 1]);
    assert!(tenant.has_memo(action).await);
}

async fn open(location: Location) -> Store {
    Store::open(location, Some(EncryptionKey::random()), Access::Serve).await.unwrap()
}

async fn on_sqlite<F: Future>(test: fn(Store) -> F) {
    let folder = tempfile::tempdir().unwrap();
    test(open(Location::Sqlite(folder.path().join("store.db"))).await).await;
}

async fn on_postgres<F: Future<Output = ()> + Send + 'static>(test: fn(Store) -> F) {
    let server = std::env::var("MIDCALL_TEST_POSTGRES")
        .expect("set MIDCALL_TEST_POSTGRES to the URL of a PostgreSQL user that may create databases");
    let (client, connection) = tokio_postgres::connect(&server, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let (name, mut url) = (format!("midcall_test_{:x}", rand::random::<u64>()), url::Url::parse(&server).unwrap());
    url.set_path(&name);
    client.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
    // In a task, so that the database is dropped after a failure too.
    let outcome = tokio::spawn(async move { test(open(url.as_str().parse().unwrap()).await).await }).await;
    client.batch_execute(&format!("DROP DATABASE {name} WITH (FORCE)")).await.unwrap();
    outcome.unwrap();
}

macro_rules! on_both_stores {
    ($($test:ident),*) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::on_sqlite(super::$test).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::on_postgres(super::$test).await;
            }
        }
    )*};
}

on_both_stores!(
    a_call_ends_four_hours_after_its_last_use,
    what_a_replay_needs_is_dropped_soon_after_its_call_ends,
    each_tenant_s_data_goes_at_its_own_age,
    retention_spares_what_is_still_needed_however_much_else_goes
);
