//! Idle calls and retention count in hours and days, so the engine is made to keep house at a later time.

use std::time::Duration;

use midcall_engine::{Call, Error, Invocation, NewCall, NewTenant, Status, Tenant};
use midcall_store::now;
use serde_json::json;

use crate::rig::{Database, Rig, ask, output, psql, set};

on_both_stores!(
    a_call_ends_four_hours_after_its_last_use,
    only_the_log_is_left_soon_after_a_call_ends,
    each_tenants_data_goes_at_its_own_age,
    a_store_stops_growing_once_its_log_expires,
);

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

async fn after(rig: &Rig, time: Duration) {
    rig.rest().await;
    rig.engine.run_maintenance_at(now() + time).await.unwrap();
}

/// The number of calls and invocations that are kept, up to a page of each.
async fn kept(tenant: &Tenant) -> (usize, usize) {
    let calls = tenant.calls(Default::default(), Default::default()).await.unwrap();
    (calls.data.len(), tenant.invocations(Default::default(), Default::default()).await.unwrap().data.len())
}

async fn has_ended(call: &Call) -> bool {
    call.record().await.unwrap().ended_at.is_some()
}

async fn a_call_ends_four_hours_after_its_last_use(rig: Rig) {
    let call = rig.call().await;
    rig.done(&call, ask("book", "a"), 1).await;
    after(&rig, 4 * HOUR - MINUTE).await;
    assert_eq!(output(&rig.unsent(&call, ask("book", "b")).await)["already_done"], true);
    assert!(!has_ended(&call).await);
    after(&rig, 4 * HOUR + MINUTE).await;
    assert!(has_ended(&call).await);
}

async fn only_the_log_is_left_soon_after_a_call_ends(rig: Rig) {
    let call = rig.call().await;
    set(&call, json!({"card": "4242 4242"})).await;
    let booked = rig.done(&call, ask("book", "a"), 1).await;
    rig.done(&call, ask("charge", "b"), 2).await;
    call.end().await.unwrap();
    after(&rig, 10 * MINUTE).await;
    assert_eq!(rig.database.count("midcall_invocations WHERE entry IS NOT NULL"), 2);
    after(&rig, 20 * MINUTE).await;
    assert_eq!(rig.database.count("midcall_invocations WHERE entry IS NOT NULL"), 0);
    assert_eq!(rig.entry(&booked).await.status, Status::Ok);
    assert_eq!(call.render("{{booking}} {{card}}").await.unwrap(), "1 ***");
}

async fn each_tenants_data_goes_at_its_own_age(rig: Rig) {
    let (brief, _) = rig.engine.create_tenant(NewTenant { name: "brief".into(), id: None }).await.unwrap();
    let (brief, lasting) = (rig.engine.tenant(&brief.id).await.unwrap(), rig.engine.default_tenant());
    brief.patch_settings(serde_json::from_value(json!({"retention_days": 1})).unwrap()).await.unwrap();
    for tenant in [&brief, &lasting] {
        let call = tenant.start_call(NewCall { id: Some("c".into()), ..NewCall::default() }).await.unwrap().call;
        rig.unsent(&call, ask("no_such_tool", "a")).await;
        assert_eq!(kept(tenant).await, (1, 1));
        call.end().await.unwrap();
    }
    let (all, none) = ((1, 1), (0, 0));
    for (later, expected) in [(23 * HOUR, [all, all]), (2 * DAY, [none, all]), (31 * DAY, [none, none])] {
        after(&rig, later).await;
        assert_eq!([kept(&brief).await, kept(&lasting).await], expected, "after {later:?}");
    }
    assert!(matches!(brief.call("c").record().await, Err(Error::NotFound(_))));
}

fn size(database: &Database) -> u64 {
    if let Database::Sqlite(_) = database {
        return std::fs::metadata(database.address()).unwrap().len();
    }
    // When PostgreSQL reuses a deleted row's space depends on every other transaction on the server, so rows are counted.
    let counts =
        ["invocations", "calls", "streams", "notices"].map(|table| format!("(SELECT count(*) FROM midcall_{table})"));
    psql(&database.address(), &format!("SELECT {}", counts.join(" + "))).parse().unwrap()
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
        after(&rig, 29 * DAY).await;
        assert_eq!(kept(&rig.engine.default_tenant()).await, (10, 50));
        after(&rig, 31 * DAY).await;
        assert_eq!(kept(&rig.engine.default_tenant()).await, (0, 0));
        rig.restart().await;
        sizes.push(size(&rig.database));
    }
    assert!(sizes[3] <= sizes[1] + sizes[1] / 4, "{sizes:?}");
}
