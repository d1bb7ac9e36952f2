//! Cancels before, during and after; hang-ups; and the end of the call.

use midcall_core::outcome::Code;
use midcall_engine::{Error, Status, ToolResult};
use serde_json::json;

use crate::rig::{Rig, ask, hang_up, output, vars};

on_both_stores!(
    a_cancel_that_comes_first_holds_for_one_invocation,
    a_cancel_or_a_hang_up_drops_a_read,
    a_write_cancelled_in_flight_is_recorded_and_given_once,
    a_cancel_afterwards_makes_a_result_unseen,
    a_joiner_sends_what_a_cancel_kept_from_being_done,
    a_write_outlives_its_call,
    the_end_of_a_call_stops_retries,
);

fn code(result: &ToolResult) -> Code {
    result.error.as_ref().unwrap().code
}

async fn a_cancel_that_comes_first_holds_for_one_invocation(rig: Rig) {
    let call = rig.call().await;
    call.cancel("a").await.unwrap();
    let result = rig.unsent(&call, ask("pay", "a")).await;
    assert_eq!((result.status, code(&result)), (Status::Error, Code::Cancelled));
    assert_eq!(rig.done(&call, ask("pay", "a"), 1).await.status, Status::Ok);
}

async fn a_cancel_or_a_hang_up_drops_a_read(rig: Rig) {
    let call = rig.call().await;
    let (running, _first) = rig.sent(&call, ask("look", "a")).await;
    call.cancel("a").await.unwrap();
    assert_eq!(code(&rig.result(running).await), Code::Cancelled);
    let (running, _second) = rig.sent(&call, ask("look", "b")).await;
    hang_up(running).await;
    rig.rest().await;
    let codes: Vec<_> = rig.log(&call, None).await.into_iter().map(|entry| entry.error.unwrap().code).collect();
    assert_eq!(codes, [Code::Cancelled; 2]);
}

async fn a_write_cancelled_in_flight_is_recorded_and_given_once(rig: Rig) {
    let call = rig.call().await;
    let (running, request) = rig.sent(&call, ask("pay", "a")).await;
    call.cancel("a").await.unwrap();
    request.answer(200, json!({"number": 1}));
    let first = rig.result(running).await;
    assert_eq!(rig.unsent(&call, ask("pay", "b")).await.id, first.id);
    assert!(!rig.done(&call, ask("pay", "c"), 2).await.replayed);
}

async fn a_cancel_afterwards_makes_a_result_unseen(rig: Rig) {
    let call = rig.call().await;
    rig.done(&call, ask("pay", "a"), 1).await;
    rig.done(&call, ask("text", "b"), 2).await;
    call.cancel("a").await.unwrap();
    let told = json!({"already_done": true, "arguments": {"slot": 1}, "result": {"number": 1}, "since": ["text"]});
    assert_eq!(output(&rig.unsent(&call, ask("pay", "c")).await), told);
}

async fn a_joiner_sends_what_a_cancel_kept_from_being_done(rig: Rig) {
    let call = rig.call().await;
    let (first, request) = rig.sent(&call, ask("book", "a")).await;
    request.answer_with(429, "Retry-After: 200\r\n", json!({}));
    let joiner = rig.joined(&call, ask("book", "b")).await;
    call.cancel("a").await.unwrap();
    assert_eq!(code(&first.await.unwrap()), Code::Cancelled);
    rig.endpoint.next().await.answer(200, json!({"number": 1}));
    let result = rig.result(joiner).await;
    assert_eq!((result.status, result.replayed), (Status::Ok, false));
}

async fn a_write_outlives_its_call(rig: Rig) {
    let call = rig.call().await;
    let (running, request) = rig.sent(&call, ask("book", "a")).await;
    call.end().await.unwrap();
    hang_up(running).await;
    assert!(matches!(call.invoke(ask("book", "b")).await, Err(Error::CallEnded)));
    request.answer(200, json!({"number": 1}));
    rig.rest().await;
    assert_eq!((rig.log(&call, Some(Status::Ok)).await.len(), vars(&call).await), (1, json!({"booking": 1})));
}

async fn the_end_of_a_call_stops_retries(rig: Rig) {
    let call = rig.call().await;
    let (running, request) = rig.sent(&call, ask("move", "a")).await;
    call.end().await.unwrap();
    request.answer(500, json!({}));
    let result = rig.result(running).await;
    assert_eq!((result.status, result.attempts), (Status::Unknown, 1));
}
