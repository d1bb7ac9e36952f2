//! A busy node's log, which bundles its reads, gives back what a plain list of the same records would.

use std::collections::BTreeSet;
use std::time::Duration;

use midcall_core::id::{Id, InvocationId, Time};
use midcall_core::log::{Detail, Record};
use midcall_engine::{NewCall, NewTenant, Status};
use midcall_store::{Access, CallFilter, LogFilter, Paging, Scope, Store, back_up, now};
use rand::prelude::*;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::rig::{Database, Rig, key};

const CALLS: [&str; 4] = ["c0", "c1", "c2", "c3"];
const TOOLS: [&str; 3] = ["busy", "also_busy", "rare"];
const DAY: Duration = Duration::from_secs(86_400);

on_both_stores!(
    every_search_finds_what_was_logged,
    an_erased_call_leaves_the_others_whole,
    reads_that_are_logged_after_their_call_is_erased_are_dropped,
    a_bundled_read_counts_as_a_use_of_its_call,
    bundles_go_with_their_age_and_with_their_tenant,
    a_backup_has_the_bundles,
);

/// One tenant's log, beside the list of what was put in it.
struct Log {
    scope: Scope,
    keys: Vec<Id>,
    /// Each with its call's index, newest first.
    logged: Vec<(usize, Record)>,
    chance: StdRng,
    began: Time,
}

/// Stops the engine, and logs bursts for two tenants whose calls and tools have the same names.
async fn two_logs(rig: &Rig) -> (Store, [Log; 2]) {
    let (other, _) = rig.engine.create_tenant(NewTenant { name: "other".into(), id: None }).await.unwrap();
    for tenant in [rig.engine.default_tenant(), rig.engine.tenant(&other.id).await.unwrap()] {
        for id in CALLS {
            tenant.start_call(NewCall { id: Some(id.into()), ..NewCall::default() }).await.unwrap();
        }
    }
    rig.engine.stop(Duration::ZERO).await.unwrap();
    let store = Store::open(rig.database.location(), key(), Access::Serve).await.unwrap();
    let mut logs = [Log::of(&store, None, 1).await, Log::of(&store, Some(other.id), 2).await];
    for _ in 0..3 {
        logs.iter_mut().for_each(|log| log.burst(300));
        store.flush().await.unwrap();
    }
    let rows = rig.database.count("midcall_invocations");
    assert!((1..600).contains(&rows), "{rows} of 1,800 have rows of their own");
    (store, logs)
}

impl Log {
    async fn of(store: &Store, tenant: Option<String>, seed: u64) -> Self {
        let scope = store.scope(store.find_tenant(tenant).await.unwrap().unwrap().key);
        let mut keys = Vec::new();
        for id in CALLS {
            keys.push(scope.load_ledger(id).await.unwrap().unwrap().ledger.call().key);
        }
        Self { scope, keys, logged: Vec::new(), chance: StdRng::seed_from_u64(seed), began: now() + DAY }
    }

    /// They began over three seconds, and end in no order.
    fn burst(&mut self, count: usize) {
        for _ in 0..count {
            let (call, record) = (self.chance.random_range(0..CALLS.len()), self.record());
            self.scope.log(self.keys[call], record.clone(), Vec::new());
            self.logged.push((call, record));
        }
        self.logged.sort_by_key(|(_, record)| std::cmp::Reverse(record.id));
    }

    fn record(&mut self) -> Record {
        let chance = &mut self.chance;
        let began = self.began + Duration::from_millis(chance.random_range(0..3000));
        let id = Id(InvocationId::first_at(began).0 + chance.random_range(0..1 << 22));
        let text = |chance: &mut StdRng| {
            let long = format!("{id} ÿ\u{FE}\"\\\n").repeat(500);
            [None, Some(String::new()), Some(format!("é {id}")), Some(long)].choose(chance).unwrap().clone()
        };
        let detail = Detail {
            arguments: chance.random_bool(0.8).then(|| to_raw_value(&json!({"for": id})).unwrap()),
            request: text(chance),
            output: text(chance),
            response: text(chance),
            micros: chance.random_range(0..1000),
            ..Detail::default()
        };
        Record {
            id,
            tool_call_id: chance.random_bool(0.8).then(|| format!("t{}", chance.random_range(0..5))),
            name: TOOLS[if chance.random_bool(0.02) { 2 } else { chance.random_range(0..2) }].into(),
            status: if chance.random_bool(0.05) { Status::Error } else { Status::Ok },
            detail,
        }
    }

    fn of_call(&self, call: usize) -> impl DoubleEndedIterator<Item = &Record> {
        self.logged.iter().filter(move |(other, _)| *other == call).map(|(_, record)| record)
    }

    async fn erase(&mut self, call: usize) {
        self.logged.retain(|(other, _)| *other != call);
        self.scope.erase_call(self.keys[call]).await.unwrap();
    }

    async fn check_search(&self, call: Option<&str>, name: Option<&str>, status: Option<Status>) {
        let filter = LogFilter { call_id: call.map(Into::into), name: name.map(Into::into), status };
        let (mut found, mut cursor) = (Vec::new(), None);
        loop {
            let page = self.scope.entries(filter.clone(), Paging { limit: Some(37), cursor }).await.unwrap();
            found.extend(page.data.iter().map(|entry| json!(entry)));
            cursor = page.next_cursor;
            if cursor.is_none() {
                break;
            }
            assert_eq!(page.data.len(), 37);
        }
        let is_wanted = |(index, record): &&(usize, Record)| {
            call.is_none_or(|call| call == CALLS[*index])
                && name.is_none_or(|name| name == record.name)
                && status.is_none_or(|status| status == record.status)
        };
        let expected: Vec<_> = self.logged.iter().filter(is_wanted).map(shown).collect();
        assert!(found == expected, "{filter:?} gave {} entries of {}", found.len(), expected.len());
    }
}

fn shown((call, record): &(usize, Record)) -> Value {
    json!(record.clone().entry(CALLS[*call].into()))
}

async fn every_search_finds_what_was_logged(rig: Rig) {
    let (_store, [log, other]) = two_logs(&rig).await;
    for call in [None, Some("c1"), Some("nobody")] {
        for name in [None, Some("busy"), Some("rare")] {
            for status in [None, Some(Status::Ok), Some(Status::Error)] {
                log.check_search(call, name, status).await;
            }
        }
    }
    for one in log.logged.iter().step_by(17) {
        assert_eq!(json!(log.scope.entry(one.1.id).await.unwrap()), shown(one));
        assert!(other.scope.entry(one.1.id).await.unwrap().is_none());
        let as_entry = log.scope.entries_around(log.keys[one.0], one.1.id).await.unwrap();
        assert_eq!(as_entry.iter().map(|entry| entry.status()).collect::<Vec<_>>(), [one.1.status]);
    }
    for listed in log.scope.activity(CallFilter::default(), Paging::default()).await.unwrap().unwrap().data {
        let call = CALLS.iter().position(|id| *id == listed.call.id).unwrap();
        let failures = log.of_call(call).rev().filter(|record| record.status == Status::Error).take(20);
        let expected: BTreeSet<_> = failures.chain(log.of_call(call).take(4)).map(|record| record.id).collect();
        assert!(listed.invocations.iter().map(|brief| brief.id).eq(expected));
        assert_eq!(listed.invocation_count as usize, log.of_call(call).count());
    }
}

async fn an_erased_call_leaves_the_others_whole(rig: Rig) {
    let (_store, [mut log, other]) = two_logs(&rig).await;
    // Both rewrite the same bundles.
    let (first, second) = tokio::join!(log.scope.erase_call(log.keys[0]), log.scope.erase_call(log.keys[1]));
    first.and(second).unwrap();
    log.logged.retain(|(call, _)| *call > 1);
    log.check_search(None, None, None).await;
    log.erase(2).await;
    log.erase(3).await;
    for table in ["invocations", "bundles", "call_periods"] {
        assert_eq!(rig.database.count(&format!("midcall_{table} WHERE tenant = {}", log.scope.tenant().0)), 0);
    }
    other.check_search(None, None, None).await;
}

async fn reads_that_are_logged_after_their_call_is_erased_are_dropped(rig: Rig) {
    let (_store, [mut log, _]) = two_logs(&rig).await;
    log.erase(0).await;
    log.burst(300);
    log.logged.retain(|(call, _)| *call != 0);
    log.check_search(None, None, None).await;
    assert_eq!(rig.database.count(&format!("midcall_call_periods WHERE call = {}", log.keys[0].0)), 0);
}

async fn a_bundled_read_counts_as_a_use_of_its_call(rig: Rig) {
    let (store, [mut log, _]) = two_logs(&rig).await;
    let later = log.began + DAY;
    for index in 0..400 {
        let (id, name) = (Id(InvocationId::first_at(later).0 + index), "busy".into());
        let tool_call_id = Some(format!("late{}", index / 2));
        let record = Record { id, name, tool_call_id, status: Status::Ok, ..Record::default() };
        log.scope.log(log.keys[0], record.clone(), Vec::new());
        log.logged.insert(0, (0, record));
    }
    for _waiting_and_then_stored in 0..2 {
        assert_eq!(
            log.scope.latest_bearer(log.keys[0], "late17".into()).await.unwrap(),
            Some(log.logged[399 - 35].1.id)
        );
        assert_eq!(log.scope.latest_bearer(log.keys[1], "late17".into()).await.unwrap(), None);
        store.flush().await.unwrap();
    }
    let due = store.due_calls(later, 100).await.unwrap();
    let used = due.iter().find(|due| due.tenant == log.scope.tenant() && due.call_id == "c0").unwrap().last_used;
    assert!((later - Duration::from_secs(2)..=later).contains(&used));
}

async fn bundles_go_with_their_age_and_with_their_tenant(rig: Rig) {
    let (store, [mut log, other]) = two_logs(&rig).await;
    other.scope.delete_tenant().await.unwrap();
    for table in ["bundles", "call_periods"] {
        assert_eq!(rig.database.count(&format!("midcall_{table} WHERE tenant = {}", other.scope.tenant().0)), 0);
    }
    // The same calls go on.
    log.logged.clear();
    log.began = log.began + 2 * DAY;
    log.burst(300);
    store.flush().await.unwrap();
    store.apply_retention(log.began + 29 * DAY).await.unwrap();
    log.check_search(None, None, None).await;
    log.check_search(Some("c1"), None, None).await;
    store.apply_retention(log.began + 31 * DAY).await.unwrap();
    assert_eq!([rig.database.count("midcall_bundles"), rig.database.count("midcall_call_periods")], [0, 0]);
}

async fn a_backup_has_the_bundles(rig: Rig) {
    let (_store, [log, _]) = two_logs(&rig).await;
    let backup = Database::sqlite();
    back_up(rig.database.location(), backup.address().into()).await.unwrap();
    let restored = Store::open(backup.location(), key(), Access::Serve).await.unwrap();
    Log { scope: restored.scope(log.scope.tenant()), ..log }.check_search(Some("c2"), None, None).await;
}
