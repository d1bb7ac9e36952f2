//! midcall begins nothing by itself for a suspended tenant, and what was owed is done once that ends.

use std::time::Duration;

use midcall_engine::{Call, Error, Status, TenantPatch, ToolResult};
use midcall_store::now;
use serde_json::json;

use crate::rig::{Rig, ask, until};

on_both_stores!(what_is_owed_waits_until_the_suspension_ends, a_suspended_tenants_calls_still_expire);

const HOUR: Duration = Duration::from_secs(3600);

const TOOLS: &str = r#"
defaults: {args_only: true, parameters: {type: object, properties: {slot: {type: integer}}}}
tools:
  - {name: book, url: "BASE/book", effect: once, identity: [slot], undone_by: [],
     reconcile: {tool: list, found: body.bookings}}
  - {name: list, url: "BASE/list", effect: read, internal: true}
  - {name: sum_up, url: "BASE/sum_up", internal: true, execution: {trigger: call_end}}
"#;

async fn set_suspended(rig: &Rig, suspended: bool) {
    let patch = TenantPatch { suspended: Some(suspended), ..TenantPatch::default() };
    rig.engine.default_tenant().change_profile(patch).await.unwrap();
}

/// Suspends the tenant while a booking is out, and leaves that in doubt.
async fn booking_in_doubt(rig: &mut Rig) -> (Call, ToolResult) {
    rig.define(TOOLS).await;
    let call = rig.call().await;
    let (running, request) = rig.sent(&call, ask("book", "a")).await;
    set_suspended(rig, true).await;
    request.answer(500, json!({}));
    rig.endpoint.next().await.answer(200, json!({"bookings": []}));
    (call, rig.result(running).await)
}

async fn nothing_is_sent_at(rig: &Rig, hours: impl IntoIterator<Item = u32>) {
    for hour in hours {
        rig.engine.run_maintenance_at(now() + HOUR * hour).await.unwrap();
        rig.rest().await;
    }
}

async fn what_is_owed_waits_until_the_suspension_ends(mut rig: Rig) {
    let (call, booked) = booking_in_doubt(&mut rig).await;
    // More times than a look-up is ever tried.
    nothing_is_sent_at(&rig, 1..20).await;
    assert!(call.record().await.unwrap().ended_at.is_some());
    assert_eq!(rig.entry(&booked).await.status, Status::Unknown);

    set_suspended(&rig, false).await;
    rig.engine.run_maintenance_at(now() + 20 * HOUR).await.unwrap();
    let mut paths = Vec::new();
    for _ in 0..2 {
        let request = rig.endpoint.next().await;
        paths.push(request.path.clone());
        request.answer(200, json!({"bookings": [{"number": 1}]}));
    }
    paths.sort();
    assert_eq!(paths, ["/list", "/sum_up"]);
    until(async || rig.entry(&booked).await.status == Status::Ok).await;
    nothing_is_sent_at(&rig, [21]).await;
}

async fn a_suspended_tenants_calls_still_expire(mut rig: Rig) {
    let (call, _) = booking_in_doubt(&mut rig).await;
    nothing_is_sent_at(&rig, [5, 31 * 24]).await;
    assert!(matches!(call.record().await, Err(Error::NotFound(_))));
}
