//! Identity, invocations at the same time, and background writes.

use std::pin::pin;

use futures_util::TryStreamExt;
use midcall_engine::{CallEvent, Invocation, Status};
use serde_json::json;

use crate::rig::{Rig, ask, begin, output, set, until, vars};

on_both_stores!(
    many_at_once_make_one_request,
    a_variable_agrees_with_the_value_used_or_left,
    a_repeat_is_found_behind_many_with_other_variables,
    parallel_invocations_keep_each_others_variables,
    a_retry_is_told_already_done_again,
    a_write_repeated_the_moment_it_is_seen_is_sent,
    a_result_held_up_in_a_batch_is_unseen,
    an_undo_waits_for_the_booking_before_it,
    a_background_write_is_sent_once_and_seen_on_the_stream,
);

async fn many_at_once_make_one_request(rig: Rig) {
    let call = rig.call().await;
    let all: Vec<_> = (0..20).map(|id| begin(&call, ask("pay", &id.to_string()))).collect();
    let request = rig.endpoint.next().await;
    until(async || rig.log(&call, Some(Status::Pending)).await.len() == 20).await;
    request.answer(200, json!({"number": 1}));
    let mut replays = 0;
    for running in all {
        let result = rig.result(running).await;
        assert_eq!(output(&result), json!({"number": 1}));
        replays += usize::from(result.replayed);
    }
    assert_eq!(replays, 19);
}

async fn a_variable_agrees_with_the_value_used_or_left(rig: Rig) {
    let call = rig.call().await;
    set(&call, json!({"customer": 1})).await;
    rig.done(&call, ask("enrol", "a"), 2).await;
    set(&call, json!({"customer": 3})).await;
    rig.done(&call, ask("enrol", "b"), 4).await;
    for (customer, number) in [(4, 4), (3, 4), (2, 2), (1, 2)] {
        set(&call, json!({"customer": customer})).await;
        let told = output(&rig.unsent(&call, ask("enrol", &customer.to_string())).await);
        assert_eq!(told["result"]["number"], number);
    }
}

async fn a_repeat_is_found_behind_many_with_other_variables(rig: Rig) {
    let call = rig.call().await;
    for customer in 0..110 {
        set(&call, json!({"customer": customer})).await;
        rig.done(&call, ask("text", &customer.to_string()), customer).await;
    }
    set(&call, json!({"customer": 0})).await;
    assert_eq!(output(&rig.unsent(&call, ask("text", "0")).await), json!({"number": 0}));
}

async fn parallel_invocations_keep_each_others_variables(rig: Rig) {
    let call = rig.call().await;
    for round in 0..20 {
        let book = Invocation::new("book", json!({"slot": round}));
        let (book, find) = (rig.sent(&call, book).await, rig.sent(&call, ask("find", "f")).await);
        [book.1, find.1].into_iter().for_each(|request| request.answer(200, json!({"number": round})));
        set(&call, json!({"own": round})).await;
        rig.result(book.0).await;
        rig.result(find.0).await;
        assert_eq!(vars(&call).await, json!({"booking": round, "customer": round, "own": round}));
    }
}

async fn a_retry_is_told_already_done_again(rig: Rig) {
    let call = rig.call().await;
    rig.done(&call, ask("book", "a"), 1).await;
    let other = Invocation { arguments: json!({"slot": 1, "note": 2}), ..ask("book", "b") };
    let told = output(&rig.unsent(&call, other.clone()).await);
    assert_eq!((&told["already_done"], &told["arguments"]), (&json!(true), &json!({"slot": 1})));
    assert_eq!(output(&rig.unsent(&call, other).await), told);
}

async fn a_write_repeated_the_moment_it_is_seen_is_sent(rig: Rig) {
    let call = rig.call().await;
    // With no pause between them, the repeat is claimed before the first is recorded as seen.
    let twice = async {
        call.invoke(ask("pay", "a")).await.unwrap();
        assert!(!call.invoke(ask("pay", "b")).await.unwrap().replayed);
    };
    let answers = async {
        for number in 1..=2 {
            rig.endpoint.next().await.answer(200, json!({"number": number}));
        }
    };
    tokio::join!(twice, answers);
}

async fn a_result_held_up_in_a_batch_is_unseen(rig: Rig) {
    let call = rig.call().await;
    let batch = tokio::spawn({
        let call = call.clone();
        async move { call.invoke_all(vec![ask("pay", "a"), ask("look", "b")]).await.unwrap() }
    });
    let mut requests = [rig.endpoint.next().await, rig.endpoint.next().await];
    requests.sort_by_key(|request| request.path.clone());
    let [look, pay] = requests;
    pay.answer(200, json!({"number": 1}));
    until(async || rig.log(&call, Some(Status::Ok)).await.len() == 1).await;
    let repeat = rig.unsent(&call, ask("pay", "c")).await;
    assert_eq!((repeat.status, repeat.replayed), (Status::Ok, true));
    look.answer(200, json!({}));
    assert_eq!(batch.await.unwrap()[0].id, repeat.id);
}

async fn an_undo_waits_for_the_booking_before_it(rig: Rig) {
    let call = rig.call().await;
    let (booking, request) = rig.sent(&call, ask("book", "a")).await;
    let undo = begin(&call, ask("unbook", "b"));
    until(async || rig.log(&call, Some(Status::Pending)).await.len() == 2).await;
    assert!(rig.endpoint.is_idle().await);
    request.answer(200, json!({"number": 1}));
    booking.await.unwrap();
    rig.endpoint.next().await.answer(200, json!({}));
    rig.result(undo).await;
    assert_eq!(
        output(&rig.unsent(&call, ask("book", "a")).await),
        json!({"number": 1}),
        "a retry is not a new booking"
    );
    assert!(!rig.done(&call, ask("book", "c"), 2).await.replayed);
}

async fn a_background_write_is_sent_once_and_seen_on_the_stream(rig: Rig) {
    let call = rig.call().await;
    for id in ["a", "b"] {
        assert_eq!(call.invoke(ask("mail", id)).await.unwrap().status, Status::Pending);
    }
    rig.endpoint.next().await.answer(200, json!({"number": 1}));
    rig.rest().await;
    assert_eq!(vars(&call).await, json!({"letter": 1}));
    let (mut events, mut ids) = (pin!(call.events(0).await.unwrap()), Vec::new());
    for _ in 0..2 {
        let Some(CallEvent::Result(_, result)) = events.try_next().await.unwrap() else { panic!("the stream ended") };
        assert_eq!(output(&result), json!({"number": 1}));
        ids.extend(result.tool_call_id);
    }
    assert_eq!(ids, ["a", "b"]);
    assert_eq!(call.invoke(ask("mail", "c")).await.unwrap().status, Status::Pending);
    rig.endpoint.next().await.answer(200, json!({"number": 2}));
    rig.rest().await;
    assert_eq!(output(&rig.unsent(&call, ask("mail", "d")).await), json!({"number": 2}));
}
