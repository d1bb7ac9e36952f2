use midcall_core::outcome::{Code, Failure, Outcome, Status};
use midcall_core::response::{Response, cut};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::rig::{self, answer, parse, read, read_as};

#[test]
fn every_body_becomes_json() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let (deepest, too_deep) = (nested(64), nested(65));
    let as_data = json!({"data": too_deep}).to_string();
    for (kind, body, output) in [
        ("text/html", &br#"{"z":1.50,"a":12345678901234567890123}"#[..], r#"{"z":1.50,"a":12345678901234567890123}"#),
        ("application/json", b"\xef\xbb\xbf{ \"a\": \"\\u00e9\\/\" }\n", r#"{"a":"é/"}"#),
        ("application/json", br#""\ud83d \ud83d\ude00""#, "\"\u{fffd} 😀\""),
        ("application/json", b"{\"a\":", r#"{"data":"{\"a\":"}"#),
        ("application/json", deepest.as_bytes(), &deepest),
        ("application/json", too_deep.as_bytes(), &as_data),
        ("text/plain; charset=ISO-8859-1", b"caf\xe9", r#"{"data":"café"}"#),
        ("text/plain", b"\xff\xfeh\0i\0", r#"{"data":"hi"}"#),
        ("text/plain", b"null", "null"),
        ("text/plain", b" \r\n", r#"{"ok":true}"#),
        ("application/pdf", b"%PDF-1.7", r#"{"binary":true,"content_type":"application/pdf","bytes":8}"#),
        ("", b"\x89PNG\0", r#"{"binary":true,"content_type":"application/octet-stream","bytes":5}"#),
    ] {
        let response = Response { content_type: kind.parse().ok(), body: body.to_vec().into(), ..answer(200, "") };
        let outcome = read_as(json!({}), &response, false).outcome;
        assert_eq!((outcome.status, outcome.output.as_str(), outcome.truncated), (Status::Ok, output, false));
    }
}

#[test]
fn text_that_was_cut_off_within_a_character_is_still_text() {
    let response = Response { body: b"caf\xc3"[..].into(), overflowed: true, ..answer(200, "") };
    let outcome = read_as(json!({}), &response, false).outcome;
    assert_eq!((outcome.output.as_str(), outcome.truncated), ("{\"data\":\"caf\u{fffd}\"}", true));
}

#[test]
fn a_refusal_has_its_status_and_the_start_of_its_body() {
    let outcome = read_as(json!({}), &answer(422, "é".repeat(3000)), false).outcome;
    let message = format!("The endpoint answered 422: {}", "é".repeat(2000));
    assert_eq!(parse(&outcome.output), json!({"error": {"code": "http_error", "message": message}}));
    assert_eq!((outcome.status, outcome.http_status), (Status::Error, Some(422)));
    let moved = read_as(json!({}), &answer(301, "See https://new.example"), false).outcome;
    assert!(moved.code() == Some(Code::Redirected) && !moved.output.contains("example"));
}

#[test]
fn doubt_tells_the_model_to_claim_nothing() {
    let outcome = Outcome::failed(Failure::from(Code::Timeout), true);
    assert!(
        outcome.status == Status::Unknown && outcome.output.contains("Do not say that it succeeded or that it failed")
    );
}

#[test]
fn the_limit_counts_characters() {
    for (length, truncated) in [(14_998, false), (14_999, true)] {
        let outcome = read(json!({}), json!("😀".repeat(length))).outcome;
        assert_eq!(outcome.truncated, truncated);
        assert!((14_950..=15_000).contains(&outcome.output.chars().count()));
    }
}

#[test]
fn the_longest_lose_their_ends_and_say_how_much() {
    let rows: Vec<_> = (0..5000).map(|id| json!({"id": id})).collect();
    let output =
        parse(&cut::fit(&json!({"rows": rows, "inner": {"text": "x".repeat(50_000), "next": "p2"}, "total": 5000})).0);
    assert_eq!((&output["inner"]["next"], &output["total"]), (&json!("p2"), &json!(5000)));
    let (mark, kept) = output["rows"].as_array().unwrap().split_last().unwrap();
    assert_eq!((kept, mark), (&rows[..kept.len()], &json!(format!("…[{} more items]", 5000 - kept.len()))));
    let (text, mark) = output["inner"]["text"].as_str().unwrap().split_once('…').unwrap();
    assert_eq!(mark, format!("[{} more characters]", 50_000 - text.len()));
    assert!(kept.len() > 500 && text.len() > 5000);
}

#[test]
fn a_short_item_survives_after_a_long_one() {
    assert_eq!(parse(&cut::fit(&json!(["x".repeat(50_000), "last"])).0)[1], "last");
}

#[test]
fn objects_lose_their_last_keys_only_when_nothing_else_is_left() {
    let output = parse(&cut::fit(&(0..5000).map(|n| (format!("k{n}"), n)).collect()).0);
    let kept = output.as_object().unwrap().len() - 1;
    assert_eq!(
        (&output[format!("k{}", kept - 1)], &output["…"]),
        (&json!(kept - 1), &json!(format!("[{} more keys]", 5000 - kept)))
    );
}

#[test]
fn already_done_fits_with_its_wrapper() {
    let first = Outcome::ok_with(&json!({"text": "x".repeat(14_970), "number": "A17"}));
    let again = Outcome::already_done(&json!({"slot": 1}), &first, &["text".into()]);
    let output = parse(&again.output);
    assert!(!first.truncated && again.truncated && again.output.chars().count() <= 15_000);
    assert_eq!(
        json!([output["already_done"], output["arguments"], output["result"]["number"], output["since"]]),
        json!([true, {"slot": 1}, "A17", ["text"]])
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, ..rig::config() })]

    #[test]
    fn output_is_json_within_the_limit_and_whole_unless_marked(
        value in rig::json_of((rig::awkward_text(), 0..1500usize).prop_map(|(text, times)| text.repeat(times))),
    ) {
        let body = json!({"first": 1, "value": value, "last": "A17"});
        let outcome = read(json!({}), &body).outcome;
        let output: Value = parse(&outcome.output);
        prop_assert!(outcome.output.chars().count() <= 15_000);
        prop_assert_eq!(outcome.truncated, body.to_string().chars().count() > 15_000);
        prop_assert_eq!(outcome.truncated, output != body);
        prop_assert_eq!(&output["last"], "A17");
    }
}
