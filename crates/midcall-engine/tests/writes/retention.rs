//! Retention counts in days, so the sweeper is run here with a later date.

use std::time::Duration;

use midcall_engine::Invocation;
use midcall_store::{Access, Store, now};
use serde_json::json;

use crate::rig::{Database, Rig, engine, key, psql};

on_both_stores!(a_store_stops_growing_once_its_log_expires);

const DAY: Duration = Duration::from_secs(86_400);

/// The number of calls and invocations that are kept, up to a page of each.
async fn kept_after(rig: &mut Rig, days: u32) -> (usize, usize) {
    rig.engine.stop(Duration::from_secs(30)).await.unwrap();
    let store = Store::open(rig.database.location(), key(), Access::Serve).await.unwrap();
    store.sweep_calls(now() + DAY * days).await.unwrap();
    store.apply_retention(now() + DAY * days).await.unwrap();
    store.close().await.unwrap();
    rig.engine = engine(&rig.database, &rig.endpoint).await;
    let tenant = rig.engine.default_tenant();
    let calls = tenant.calls(Default::default(), Default::default()).await.unwrap();
    (calls.data.len(), tenant.invocations(Default::default(), Default::default()).await.unwrap().data.len())
}

fn size(database: &Database) -> u64 {
    if let Database::Sqlite(_) = database {
        return std::fs::metadata(database.address()).unwrap().len();
    }
    // As autovacuum would have by then.
    psql(&database.address(), "VACUUM invocations, calls");
    let size = "SELECT pg_total_relation_size('invocations') + pg_total_relation_size('calls')";
    psql(&database.address(), size).parse().unwrap()
}

async fn a_store_stops_growing_once_its_log_expires(mut rig: Rig) {
    let mut sizes = Vec::new();
    for _month in 0..4 {
        for _ in 0..10 {
            let call = rig.call().await;
            for (slot, tool) in ["look", "book", "pay", "find"].repeat(5).into_iter().enumerate() {
                rig.done(&call, Invocation::new(tool, json!({"slot": slot})), 1).await;
            }
            call.end().await.unwrap();
        }
        assert_eq!(kept_after(&mut rig, 29).await, (10, 50));
        assert_eq!(kept_after(&mut rig, 31).await, (0, 0));
        sizes.push(size(&rig.database));
    }
    assert!(sizes[3] <= sizes[1] + sizes[1] / 4, "{sizes:?}");
}
