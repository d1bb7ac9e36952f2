//! Actions that outlast their deadline, and settling.

use midcall_core::log::SettledBy;
use midcall_core::outcome::Code;
use midcall_engine::{Call, Error, Invocation, Status, ToolResult};
use serde_json::json;

use crate::endpoint::Request;
use crate::rig::{LATE_WINDOW, Rig, TIMEOUT, ask, output, set, skip, vars};

on_both_stores!(
    a_late_answer_settles_the_record_and_the_variables,
    a_late_ok_is_unseen_although_the_unknown_was_seen,
    a_joiner_waits_only_until_its_own_deadline,
    an_answer_after_the_window_is_left_for_a_person,
    a_late_ok_corrects_a_person_who_said_error,
    settling_a_write_as_ok_settles_its_resend,
    a_restart_ends_the_wait_and_resends_nothing,
);

async fn timed_out(rig: &Rig, call: &Call, invocation: Invocation) -> (ToolResult, Request) {
    let (running, request) = rig.sent(call, invocation).await;
    skip(TIMEOUT).await;
    let result = rig.result(running).await;
    assert_eq!((result.status, result.error.as_ref().unwrap().code), (Status::Unknown, Code::Timeout));
    (result, request)
}

async fn a_late_answer_settles_the_record_and_the_variables(rig: Rig) {
    let call = rig.call().await;
    let (first, request) = timed_out(&rig, &call, ask("book", "a")).await;
    request.answer(200, json!({"number": 17}));
    rig.rest().await;
    let entry = rig.entry(&first).await;
    assert_eq!((entry.status, entry.settled_by), (Status::Ok, Some(SettledBy::LateAnswer)));
    assert_eq!(vars(&call).await, json!({"booking": 17}));
    assert_eq!(output(&rig.unsent(&call, ask("book", "b")).await)["result"], json!({"number": 17}));
}

async fn a_late_ok_is_unseen_although_the_unknown_was_seen(rig: Rig) {
    let call = rig.call().await;
    let (_, request) = timed_out(&rig, &call, ask("pay", "a")).await;
    let joiner = rig.joined(&call, Invocation { turn: Some(2), ..ask("pay", "b") }).await;
    call.cancel("b").await.unwrap();
    request.answer(200, json!({"number": 1}));
    assert_eq!(rig.result(joiner).await.status, Status::Ok);
    assert_eq!(output(&rig.unsent(&call, ask("pay", "c")).await), json!({"number": 1}));
    assert!(!rig.done(&call, ask("pay", "d"), 2).await.replayed);
}

async fn a_joiner_waits_only_until_its_own_deadline(rig: Rig) {
    let call = rig.call().await;
    let (first, request) = rig.sent(&call, ask("book", "a")).await;
    let joiner = rig.joined(&call, ask("book", "b")).await;
    skip(TIMEOUT).await;
    let (first, joiner) = (rig.result(first).await, rig.result(joiner).await);
    assert_eq!((joiner.status, joiner.replayed, joiner.id), (Status::Unknown, true, first.id));
    request.answer(200, json!({"number": 1}));
    assert_eq!(output(&rig.unsent(&call, ask("book", "b")).await), json!({"number": 1}));
}

async fn an_answer_after_the_window_is_left_for_a_person(rig: Rig) {
    let (call, tenant) = (rig.call().await, rig.engine.default_tenant());
    let (first, request) = timed_out(&rig, &call, ask("book", "a")).await;
    skip(LATE_WINDOW).await;
    rig.rest().await;
    request.answer(200, json!({"number": 1}));
    assert_eq!(rig.unsent(&call, Invocation { turn: Some(9), ..ask("book", "b") }).await.status, Status::Unknown);
    tenant.settle(first.id, true, Some(json!({"number": 2}))).await.unwrap();
    assert_eq!(output(&rig.unsent(&call, ask("book", "c")).await)["result"], json!({"number": 2}));
    assert!(matches!(tenant.settle(first.id, false, None).await, Err(Error::NotUnknown)));
}

async fn a_late_ok_corrects_a_person_who_said_error(rig: Rig) {
    let call = rig.call().await;
    let (first, request) = timed_out(&rig, &call, ask("book", "a")).await;
    rig.engine.default_tenant().settle(first.id, false, None).await.unwrap();
    request.answer(200, json!({"number": 1}));
    rig.rest().await;
    assert_eq!((rig.entry(&first).await.status, vars(&call).await), (Status::Ok, json!({"booking": 1})));
    assert_eq!(output(&rig.unsent(&call, ask("book", "b")).await)["already_done"], true);
}

async fn settling_a_write_as_ok_settles_its_resend(rig: Rig) {
    let (call, mut results) = (rig.call().await, Vec::new());
    for (turn, customer) in [(1, "Ada"), (2, "Bo"), (3, "Ada")] {
        set(&call, json!({"customer": customer})).await;
        let (running, request) =
            rig.sent(&call, Invocation { turn: Some(turn), ..ask("text", &turn.to_string()) }).await;
        request.answer(500, json!({}));
        results.push(rig.result(running).await);
    }
    rig.engine.default_tenant().settle(results[0].id, true, None).await.unwrap();
    let (other, resend) = (rig.entry(&results[1]).await, rig.entry(&results[2]).await);
    assert_eq!((other.status, resend.status, resend.resend_of), (Status::Unknown, Status::Ok, Some(results[0].id)));
}

async fn a_restart_ends_the_wait_and_resends_nothing(mut rig: Rig) {
    let call = rig.call().await;
    let (first, _request) = timed_out(&rig, &call, ask("book", "a")).await;
    rig.restart().await;
    let again = rig.unsent(&rig.engine.default_tenant().call(call.id()), ask("book", "b")).await;
    assert_eq!((again.status, again.id), (Status::Unknown, first.id));
}
