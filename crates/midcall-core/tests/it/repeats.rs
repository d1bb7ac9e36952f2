use midcall_core::id::Id;
use midcall_core::outcome::Status;
use midcall_core::repeat::Decision::{AlreadyDone, Join, Replay, Resend, Send, Wait};
use midcall_core::repeat::{Earlier, History, Rules, Seen, agrees, decide};
use midcall_core::spec::Effect::{self, Idempotent, Once, Read, Write};
use midcall_core::spec::Retry;
use serde_json::json;

use crate::rig::{call, parse, tool};

const TURN: u32 = 5;

fn rules(effect: Effect) -> Rules {
    Rules { effect, retry: Retry::Safe, undone_by: vec!["cancel".into()], arguments: None, variables: Vec::new() }
}

fn earlier(status: Status, seen: Seen) -> Earlier {
    Earlier { id: Id(1), running: status == Status::Pending, status, order: 2, seen, told_done: false }
}

/// A `cancel` that came before the earlier action, that action, and then these successes.
fn history(since: &[&str]) -> History {
    let mut history = History::default();
    for tool in ["cancel", "book"].iter().chain(since) {
        let order = history.finish();
        history.succeeded(tool, order);
    }
    history
}

#[test]
fn every_row_of_the_repeat_table() {
    use Status::{Error, Ok, Pending, Unknown};
    let (id, now, before) = (Id(1), Seen::InTurn(TURN), Seen::InTurn(TURN - 1));
    let actions = &[Idempotent, Write, Once][..];
    for (effects, status, seen, since, decision) in [
        (actions, Pending, Seen::No, &["cancel"][..], Join(id)),
        (actions, Error, now, &[], Send),
        (&[Read, Idempotent], Ok, Seen::No, &[], Send),
        (&[Idempotent], Unknown, Seen::No, &[], Resend(id)),
        (&[Write, Once], Unknown, Seen::No, &[], Replay(id)),
        (&[Write, Once], Unknown, now, &[], Replay(id)),
        (&[Write], Unknown, before, &[], Resend(id)),
        (&[Once], Unknown, before, &[], Replay(id)),
        (&[Write], Ok, Seen::No, &[], Replay(id)),
        (&[Write], Ok, Seen::No, &["text"], AlreadyDone(id, vec!["text".into()])),
        (&[Write], Ok, Seen::NotYet, &[], Wait),
        (&[Write], Ok, now, &[], Send),
        (&[Once], Ok, Seen::No, &[], AlreadyDone(id, vec![])),
        (&[Once], Ok, before, &["text", "mail"], AlreadyDone(id, vec!["text".into(), "mail".into()])),
        (actions, Ok, Seen::No, &["cancel"], Send),
        (actions, Unknown, Seen::No, &["cancel", "text"], Send),
    ] {
        for effect in effects {
            let decided = decide(&rules(*effect), TURN, &history(since), Some(earlier(status, seen)), None);
            assert_eq!(decided, decision, "{effect:?} {status:?} {seen:?} {since:?}");
        }
    }
    assert_eq!(decide(&rules(Once), TURN, &history(&[]), None, None), Send);
}

#[test]
fn retry_always_resends_a_write_in_doubt() {
    let always = Rules { retry: Retry::Always, ..rules(Write) };
    assert_eq!(decide(&always, TURN, &history(&[]), Some(earlier(Status::Unknown, Seen::No)), None), Resend(Id(1)));
}

#[test]
fn the_same_tool_call_id_gets_the_same_result_unless_it_failed_or_was_undone() {
    for effect in [Idempotent, Write, Once] {
        for (status, since, decision) in [
            (Status::Ok, &[][..], Replay(Id(1))),
            (Status::Unknown, &[], Replay(Id(1))),
            (Status::Error, &[], Send),
            (Status::Ok, &["cancel"], Send),
        ] {
            let first = Some(earlier(status, Seen::InTurn(1)));
            assert_eq!(decide(&rules(effect), TURN, &history(since), first, first), decision);
        }
    }
}

#[test]
fn the_same_tool_call_id_is_told_already_done_again() {
    let first = Some(Earlier { told_done: true, ..earlier(Status::Ok, Seen::No) });
    assert_eq!(decide(&rules(Once), TURN, &history(&[]), first, first), AlreadyDone(Id(1), Vec::new()));
}

#[test]
fn identity_is_what_the_arguments_mean() {
    for (identity, other, same) in [
        (json!(null), r#"{"note":"a","amount":10.00}"#, true),
        (json!(null), r#"{"amount":1e1,"note":"a"}"#, true),
        (json!(null), r#"{"amount":100,"note":"a"}"#, false),
        (json!(null), r#"{"amount":10,"note":"b"}"#, false),
        (json!(["amount"]), r#"{"amount":"10.0","note":"b"}"#, true),
        (json!(["amount"]), r#"{"amount":10.01,"note":"a"}"#, false),
        (json!([]), r#"{"amount":11}"#, true),
    ] {
        let tool = tool(
            json!({"identity": identity, "parameters": {"properties": {"amount": {"type": "number"}, "note": {}}}}),
        );
        let of = |text| tool.rules.identity(&tool.parameters.accept(parse(text)).unwrap());
        assert_eq!(of(r#"{"amount":10,"note":"a"}"#) == of(other), same, "{other}");
    }
}

#[test]
fn variables_in_the_url_and_consts_agree_if_used_or_left() {
    let fields = json!({"url": "https://a.example/{{a}}", "headers": {"X": "{{h}}"}, "parameters": {"properties": {"c": {"const": "{{b}}"}}}});
    let rules = tool(fields).rules.clone();
    assert_eq!(rules.variables, ["a", "b"]);
    let with = |a| rules.bindings(&call(json!({"a": a})));
    assert_eq!([1, 2, 3].map(|now| agrees(&with(now), &with(1), &with(2))), [true, true, false]);
}
