//! Which value of a variable an invocation uses, and which the call keeps.

use midcall_core::call::MAX_VARS_BYTES;
use midcall_core::outcome::Code;
use midcall_engine::{Call, Invocation, ToolResult};
use serde_json::{Value, json};

use crate::rig::{Rig, ask, set, vars};

on_both_stores!(
    a_lookup_that_finds_nothing_removes_only_its_own_value,
    of_two_paths_for_one_variable_the_one_that_finds_it_counts,
    a_value_that_would_overfill_the_call_is_left_out,
    the_setter_that_began_last_wins,
    a_batch_that_comes_again_keeps_each_action_for_its_own_person,
    an_action_is_not_sent_after_its_setter_failed,
);

const LOOKUPS: &str = r#"
- {name: lookup, url: "BASE/", effect: read, response_vars: [{name: a, json_path: a}, {name: b, json_path: b},
   {name: c, json_path: c}, {name: d, json_path: d}, {name: d, json_path: other.d}]}
- {name: other, url: "BASE/", effect: read, response_vars: [{name: d, json_path: d}]}
"#;

async fn look_up(rig: &Rig, call: &Call, tool: &str, answer: Value) -> ToolResult {
    let (running, request) = rig.sent(call, Invocation::new(tool, Value::Null)).await;
    request.answer(200, answer);
    rig.result(running).await
}

async fn a_lookup_that_finds_nothing_removes_only_its_own_value(mut rig: Rig) {
    rig.define(LOOKUPS).await;
    let call = rig.call().await;
    set(&call, json!({"a": "given"})).await;
    look_up(&rig, &call, "lookup", json!({"b": "own", "c": "own"})).await;
    look_up(&rig, &call, "other", json!({"d": "another's"})).await;
    set(&call, json!({"c": "patched"})).await;
    look_up(&rig, &call, "lookup", json!({})).await;
    assert_eq!(vars(&call).await, json!({"a": "given", "c": "patched", "d": "another's"}));
}

async fn of_two_paths_for_one_variable_the_one_that_finds_it_counts(mut rig: Rig) {
    rig.define(LOOKUPS).await;
    let call = rig.call().await;
    for (answer, value) in [(json!({"d": 1}), 1), (json!({"other": {"d": 2}}), 2)] {
        let result = look_up(&rig, &call, "lookup", answer).await;
        assert_eq!((json!(result.vars), vars(&call).await), (json!({"d": value}), json!({"d": value})));
    }
}

async fn a_value_that_would_overfill_the_call_is_left_out(mut rig: Rig) {
    rig.define(LOOKUPS).await;
    let call = rig.call().await;
    set(&call, json!({"x": "x".repeat(MAX_VARS_BYTES - 5)})).await;
    let result = look_up(&rig, &call, "lookup", json!({"b": "four", "c": "one", "d": 1})).await;
    assert_eq!(json!(result.vars), json!({"c": "one"}));
}

async fn the_setter_that_began_last_wins(rig: Rig) {
    let call = rig.call().await;
    let (tuesday, slow) = rig.sent(&call, ask("book", "a")).await;
    rig.done(&call, Invocation::new("book", json!({"slot": 4})), 4).await;
    slow.answer(200, json!({"number": 2}));
    rig.result(tuesday).await;
    assert_eq!(vars(&call).await, json!({"booking": 4}));
}

/// Plays a message, answering each path with its status and the number 2. Gives the paths that were asked for.
async fn play(
    rig: &Rig,
    call: &Call,
    message: Vec<Invocation>,
    status_of: fn(&str) -> u16,
) -> (Vec<ToolResult>, Vec<String>) {
    let (mut running, mut paths) = (Box::pin(call.invoke_all(message)), Vec::new());
    loop {
        tokio::select! {
            results = &mut running => return (results.unwrap(), paths),
            request = rig.endpoint.next() => {
                paths.push(request.path.clone());
                let status = status_of(&request.path);
                request.answer(status, json!({"number": 2}));
            }
        }
    }
}

async fn a_batch_that_comes_again_keeps_each_action_for_its_own_person(rig: Rig) {
    let (call, message) = (rig.call().await, vec![ask("text", "a"), ask("find", "b")]);
    set(&call, json!({"customer": 1})).await;
    play(&rig, &call, message.clone(), |path| if path == "/find" { 200 } else { 422 }).await;
    let (_, mut paths) = play(&rig, &call, message, |_| 200).await;
    paths.sort();
    assert_eq!(paths, ["/find", "/text/1"]);
}

async fn an_action_is_not_sent_after_its_setter_failed(rig: Rig) {
    let call = rig.call().await;
    set(&call, json!({"customer": 1})).await;
    let (results, paths) = play(&rig, &call, vec![ask("find", "a"), ask("text", "b")], |_| 404).await;
    let failure = results[1].error.as_ref().unwrap();
    assert_eq!((failure.code, paths), (Code::MissingVariable, vec!["/find".to_owned()]));
    assert!(failure.message.contains("`find`"), "{}", failure.message);
}
