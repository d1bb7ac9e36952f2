use midcall_core::call::CallRecord;
use midcall_core::json::Document;
use midcall_core::mask::Masker;
use midcall_core::outcome::{Code, Failure, Outcome, Status};
use midcall_core::response::{Ending, ReadingContext, Response, cut};
use midcall_core::time::Locale;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::rig::{self, parse};

/// What a tool with these fields makes of an answer, with its own secrets masked.
pub fn read_with(fields: Value, response: &Response, context: ReadingContext) -> Ending {
    let catalog = rig::file(rig::definition(fields)).unwrap();
    catalog.tools()[0]
        .reading
        .read(response, &ReadingContext { secrets: &[catalog.masker()], tool_call_id: "tc", ..context })
}

pub fn read_as(fields: Value, response: &Response) -> Ending {
    read_with(fields, response, ReadingContext::default())
}

pub fn read(fields: Value, body: impl ToString) -> Ending {
    read_as(fields, &answer(200, body))
}

pub fn answer(status: u16, body: impl ToString) -> Response {
    Response { status, body: body.to_string().into(), ..Response::default() }
}

fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers.append(name, value.parse().unwrap());
    response
}

fn typed(status: u16, media_type: &str, body: &[u8]) -> Response {
    with_header(Response { body: body.to_vec().into(), ..answer(status, "") }, "content-type", media_type)
}

/// The outcomes for a read and for an action.
fn by_effect(fields: &Value, response: &Response) -> [Outcome; 2] {
    [false, true].map(|is_action| {
        read_with(fields.clone(), response, ReadingContext { is_action, ..ReadingContext::default() }).outcome
    })
}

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
        let response = typed(200, kind, body);
        let outcome = read_as(json!({}), &response).outcome;
        assert_eq!((outcome.status, outcome.output.as_str(), outcome.truncated), (Status::Ok, output, false));
    }
}

#[test]
fn text_that_was_cut_off_within_a_character_is_still_text() {
    let response = Response { body: b"caf\xc3"[..].into(), overflowed: true, ..answer(200, "") };
    let outcome = read_as(json!({}), &response).outcome;
    assert_eq!((outcome.output.as_str(), outcome.truncated), ("{\"data\":\"caf\u{fffd}\"}", true));
}

#[test]
fn a_refusal_has_its_status_and_the_start_of_its_body() {
    let outcome = read_as(json!({}), &answer(422, "é".repeat(3000))).outcome;
    let message = format!("The endpoint answered 422: {}", "é".repeat(2000));
    assert_eq!(parse(&outcome.output), json!({"error": {"code": "http_error", "message": message}}));
    assert_eq!((outcome.status, outcome.http_status), (Status::Error, Some(422)));
    let moved = read_as(json!({}), &answer(301, "See https://new.example")).outcome;
    assert!(moved.code() == Some(Code::Redirected) && !moved.output.contains("example"));
}

#[test]
fn doubt_tells_the_model_to_claim_nothing() {
    let outcome = Outcome::unknown(Failure::from(Code::Timeout));
    assert!(
        outcome.status == Status::Unknown && outcome.output.contains("Do not say that it succeeded or that it failed")
    );
}

#[test]
fn the_limit_counts_characters() {
    for (length, truncated) in [(14_998, false), (14_999, true)] {
        let outcome = read(json!({}), json!("😀".repeat(length))).outcome;
        assert_eq!(outcome.truncated, truncated);
        assert!((14_600..=15_000).contains(&outcome.output.chars().count()));
    }
}

#[test]
fn the_longest_lose_their_ends_and_say_how_much() {
    let rows: Vec<_> = (0..5000).map(|id| json!({"id": id})).collect();
    let output = parse(
        &cut::fit(&json!({"rows": rows, "inner": {"text": "x".repeat(50_000), "next": "p2"}, "total": 5000})).text,
    );
    assert_eq!((&output["inner"]["next"], &output["total"]), (&json!("p2"), &json!(5000)));
    let (mark, kept) = output["rows"].as_array().unwrap().split_last().unwrap();
    assert_eq!((kept, mark), (&rows[..kept.len()], &json!(format!("…[{} more items]", 5000 - kept.len()))));
    let (text, mark) = output["inner"]["text"].as_str().unwrap().split_once('…').unwrap();
    assert_eq!(mark, format!("[{} more characters]", 50_000 - text.len()));
    assert!(kept.len() > 500 && text.len() > 5000);
}

#[test]
fn a_short_item_survives_after_a_long_one() {
    assert_eq!(parse(&cut::fit(&json!(["x".repeat(50_000), "last"])).text)[1], "last");
}

#[test]
fn objects_lose_their_last_keys_only_when_nothing_else_is_left() {
    let output = parse(&cut::fit(&(0..5000).map(|n| (format!("k{n}"), n)).collect()).text);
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

#[test]
fn a_vapi_answer_is_a_success_only_if_it_says_so() {
    use Status::{Error, Ok, Unknown};
    let entry = |entry: Value| json!({"results": [entry]}).to_string();
    let spoken = |kind| json!({"type": kind, "content": "Tuesday"});
    for (body, statuses, words) in [
        (entry(json!({"toolCallId": "tc", "result": "Booked"})), [Ok, Ok], r#"{"data":"Booked"}"#),
        (entry(json!({"toolCallId": "wrong", "result": "{\"n\": 1}", "error": null})), [Ok, Ok], r#"{"n":1}"#),
        (json!({"results": [{"error": "x"}, {"toolCallId": "tc", "result": [1]}]}).to_string(), [Ok, Ok], "[1]"),
        (entry(json!({"toolCallId": "tc"})), [Ok, Ok], r#"{"ok":true}"#),
        (entry(json!({"message": spoken("request-complete")})), [Ok, Ok], "Tuesday"),
        (entry(json!({"result": "Booked", "error": "Taken"})), [Error, Error], "Taken"),
        (entry(json!({"result": "x", "message": spoken("request-failed")})), [Error, Error], "Tuesday"),
        (entry(json!({"message": [spoken("request-failed")]})), [Error, Error], "Tuesday"),
        (json!({"error": "Taken"}).to_string(), [Error, Error], "Taken"),
        (json!({"results": []}).to_string(), [Ok, Unknown], "results"),
        (entry(json!({"slot": "Tuesday"})), [Ok, Unknown], "Tuesday"),
        ("Accepted".to_owned(), [Ok, Unknown], "Accepted"),
        (String::new(), [Ok, Unknown], ""),
    ] {
        let outcomes = by_effect(&json!({"profile": "vapi"}), &answer(200, &body));
        assert_eq!(outcomes.each_ref().map(|outcome| outcome.status), statuses, "{body}");
        assert!(outcomes.iter().all(|outcome| outcome.output.contains(words)), "{outcomes:?}");
    }
}

#[test]
fn an_empty_202_is_accepted_and_not_finished() {
    for outcome in ["plain", "vapi"].iter().flat_map(|name| by_effect(&json!({"profile": name}), &answer(202, ""))) {
        assert_eq!((outcome.status, &parse(&outcome.output)["accepted"]), (Status::Ok, &json!(true)));
        assert!(outcome.output.contains("not finished"));
    }
}

#[test]
fn an_empty_201_gives_the_path_of_its_location() {
    let fields =
        json!({"response_vars": [{"name": "booking", "json_path": "location"}], "response": {"select": ["id"]}});
    for location in ["/bookings/A17", "https://a.example/bookings/A17?sig=1", "//a.example/bookings/A17#top"] {
        let ending = read_as(fields.clone(), &with_header(answer(201, ""), "location", location));
        assert_eq!(ending.outcome.output, r#"{"ok":true,"location":"/bookings/A17"}"#);
        assert_eq!(ending.found[0].value, Some(json!("/bookings/A17")));
    }
}

#[test]
fn what_cannot_be_filtered_never_reaches_the_model() {
    for body in ["name,born\nAnn,1980", "<html><p>Ann 1980</html>", r#"{"born":1980,"#, "<r><born>1980</r>"] {
        for response in [json!({"hide": ["born"]}), json!({"select": ["name"]})] {
            let outcomes = by_effect(&json!({"response": response}), &answer(200, body));
            assert_eq!(outcomes.each_ref().map(|outcome| outcome.status), [Status::Error, Status::Ok]);
            assert!(outcomes.iter().all(|outcome| !outcome.output.contains("1980")));
        }
        let refusal = read_as(json!({"response": {"hide": ["born"]}}), &answer(409, body));
        assert!(!refusal.outcome.output.contains("1980") && refusal.response.unwrap().contains("1980"));
    }
}

#[test]
fn headers_that_the_tool_names_stand_beside_the_body() {
    let fields = json!({"secret": "12345678", "response": {"headers": ["Link", "ETag"], "select": ["a"]}});
    let response = with_header(with_header(answer(200, r#"{"a":1,"b":2}"#), "link", "</2>"), "link", "</?k=12345678>");
    assert_eq!(
        read_as(fields, &with_header(response, "server", "x")).outcome.output,
        r#"{"headers":{"Link":"</2>, </?k=***>"},"body":{"a":1}}"#
    );
    assert!(rig::faults(json!({"response": {"headers": ["a b"]}})).contains("not a header's name"));
}

#[test]
fn a_page_gives_its_words() {
    let page = "<!DOCTYPE html><title>Diary</title><style>p{}</style><script>if (a<b) '</p>'</script><svg/>\
        <svg><text>logo</text></svg><h1>Clo<b>sed</b> &amp;\n  locked</h1><!-- note --><table><tr><td>Mon<td>9&ndash;5";
    let words = "Diary\nClosed & locked\nMon 9–5";
    assert_eq!(parse(&read(json!({}), page).outcome.output), json!({"data": words}));
    let refusal = read_as(json!({}), &typed(503, "text/html", page.as_bytes())).outcome;
    assert_eq!(refusal.error.unwrap().message, format!("The endpoint answered 503: {words}"));
    let unmarked = read_as(json!({}), &typed(200, "text/html", b"1 < 2")).outcome;
    assert_eq!(unmarked.output, r#"{"data":"1 < 2"}"#);
}

#[test]
fn xml_becomes_json() {
    let soap = br#"<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE e [<!ENTITY big "no">]>
        <s:Envelope xmlns:s="urn:s" xmlns:xsi="urn:xsi"><s:Body>
          <slot id="1" xsi:type="t"> 9 &amp; 10 </slot><note><![CDATA[<b>]]>&#233;&big;</note><slot>11</slot>
          <none xsi:nil="true"/><empty/><town>Li"#;
    let soap = [soap, &b"\xe8ge</town></s:Body></s:Envelope>"[..]].concat();
    let body = json!({
        "slot": [{"id": "1", "#text": "9 & 10"}, "11"], "note": "<b>é&big;", "none": null, "empty": "", "town": "Liège",
    });
    let output = read_as(json!({}), &typed(200, "text/xml", &soap)).outcome.output;
    assert_eq!(parse(&output), json!({"Envelope": {"Body": body}}));
    for broken in ["<a></b>", "<a>", "<a/><b/>", "<a/>b", &("<a>".repeat(40) + &"</a>".repeat(40))] {
        assert_eq!(parse(&read(json!({}), broken).outcome.output), json!({"data": broken}));
    }
}

#[test]
fn times_are_shown_in_the_calls_zone_and_kept_as_they_came_in_variables() {
    let locale = Locale::of(&CallRecord { timezone: Some("America/Chicago".into()), ..CallRecord::default() });
    let fields = json!({"response_vars": [{"name": "v", "json_path": "0"}]});
    for (given, shown) in [
        ("2031-07-08T19:00:00Z", "2031-07-08T14:00:00-05:00"),
        ("2031-01-08 01:00:00.250+01:00", "2031-01-07T18:00:00.25-06:00"),
        ("Booked for 2031-07-08T19:00:00Z.", "Booked for 2031-07-08T14:00:00-05:00."),
        ("slot_2031-07-08T19:00:00Z", "slot_2031-07-08T19:00:00Z"),
        ("2031-07-08T19:00:00", "2031-07-08T19:00:00"),
        ("2031-13-08T19:00:00Z", "2031-13-08T19:00:00Z"),
        ("9999-12-31T23:59:59-23:00", "9999-12-31T23:59:59-23:00"),
    ] {
        let context = ReadingContext { locale: Some(&locale), ..ReadingContext::default() };
        let ending = read_with(fields.clone(), &answer(200, json!([given])), context);
        assert_eq!((parse(&ending.outcome.output), &ending.found[0].value), (json!([shown]), &Some(json!(given))));
        assert!(read_with(json!({}), &answer(409, json!([given])), context).outcome.output.contains(shown));
    }
}

#[test]
fn a_time_with_no_offset_is_in_utc_only_if_the_endpoint_writes_utc() {
    let locale = Locale::of(&rig::call_in_chicago(None).record);
    let body = json!(["2031-07-08T19:00:00.0000000", "2031-07-08 19:00", "At 2031-07-08T19:00.", "2031-07-08"]);
    let read_written = |times: &str| {
        let tool = rig::definition(json!({"times": times, "response_vars": [{"name": "v", "json_path": "0"}]}));
        let catalog = rig::file(json!({"timezone": "UTC", "tools": [tool]})).unwrap();
        let context = ReadingContext { locale: Some(&locale), keep_body: true, ..ReadingContext::default() };
        catalog.tools()[0].reading.read(&answer(200, &body), &context)
    };
    let all_as = |time: &str| json!([time, time, format!("At {time}."), "2031-07-08"]);
    let utc = read_written("utc");
    assert_eq!(parse(&utc.outcome.output), all_as("2031-07-08T14:00:00-05:00"));
    assert_eq!(parse(&utc.body.unwrap()), all_as("2031-07-08T19:00:00Z"));
    assert_eq!(utc.found[0].value, Some(json!("2031-07-08T19:00:00Z")));
    assert_eq!(parse(&utc.response.unwrap()), body);
    let local = read_written("local");
    assert_eq!([parse(&local.outcome.output), parse(&local.body.unwrap())], [body.clone(), body]);
}

#[test]
fn an_action_answered_with_a_page_that_asks_for_a_password_is_not_known_to_be_done() {
    let statuses = |fields: Value, page: &str| {
        by_effect(&fields, &typed(200, "text/html", page.as_bytes())).map(|outcome| outcome.status)
    };
    for input in [r#"<input name="p" type="password">"#, "<INPUT TYPE=Password>"] {
        let page = format!("<html><form>Please sign in {input}</form></html>");
        assert_eq!(statuses(json!({}), &page), [Status::Ok, Status::Unknown]);
        assert_eq!(statuses(json!({"response": {"select": ["id"]}}), &page), [Status::Error, Status::Unknown]);
    }
    let thanks = r#"<html><a id="password">Booked.</a> type="password" <script>"<input type=password>"</script>"#;
    assert_eq!(statuses(json!({}), thanks), [Status::Ok, Status::Ok]);
}

#[test]
fn the_whole_body_is_kept_on_request_if_it_is_small() {
    let fields = json!({"secret": "12345678", "response": {"select": ["a"], "hide": ["b"]}});
    let keep = ReadingContext { keep_body: true, ..ReadingContext::default() };
    let kept = |status, body: &str| read_with(fields.clone(), &answer(status, body), keep).body;
    assert_eq!(kept(200, r#"{"a": 1, "b": "12345678"}"#).unwrap(), r#"{"a":1,"b":"***"}"#);
    assert_eq!(kept(404, "{}"), None);
    let of_length = |length: usize| kept(200, &json!("x".repeat(length - 2)).to_string()).is_some();
    assert_eq!([256 << 10, (256 << 10) + 1].map(of_length), [true, false]);
}

#[test]
fn words_that_midcall_puts_in_an_answers_place_set_no_variable() {
    let fields = json!({"response_vars": [{"name": "v", "json_path": "$['data','message']"}]});
    for response in [answer(200, "<html>Closed for upkeep"), answer(200, "Closed"), answer(202, "")] {
        let ending =
            read_with(fields.clone(), &response, ReadingContext { keep_body: true, ..ReadingContext::default() });
        assert_eq!((ending.outcome.status, &ending.found[0].value, ending.body), (Status::Ok, &None, None));
    }
}

#[test]
fn select_still_narrows_a_record_that_is_no_success() {
    let lacking = json!({"response": {"select": ["name"], "fail_when": [{"path": "id", "absent": true}]}});
    let without_envelope = json!({"profile": "vapi", "response": {"select": ["name"]}});
    for fields in [lacking, without_envelope] {
        for body in [r#"{"name":"Ann","born":1980}"#, "Ann,1980"] {
            let [_, action] = by_effect(&fields, &answer(200, body));
            assert!(action.status != Status::Ok && !action.output.contains("1980"), "{}", action.output);
        }
    }
}

#[test]
fn effort_counts_what_makes_a_small_answer_slow() {
    let response = answer(200, json!(vec![1; 5000]));
    let effort = |fields, context| rig::tool(fields).reading.effort(&response, &context);
    let plain = effort(json!({}), ReadingContext::default());
    let variables: Vec<_> = (0..500).map(|n| json!({"name": format!("v{n}"), "json_path": "$[-1]"})).collect();
    let filter = format!("$[?{}]", ["@ == 2"; 20].join(" || "));
    let masker = Masker::for_sensitive([&json!(Vec::from_iter(1000..9000))]);
    assert!(effort(json!({"response_vars": variables}), ReadingContext::default()) > 100 * plain);
    assert!(effort(json!({"response": {"hide": [filter]}}), ReadingContext::default()) > 20 * plain);
    assert!(effort(json!({}), ReadingContext { sensitive: Some(&masker), ..ReadingContext::default() }) > 100 * plain);
}

/// Text that is JSON, or a slip away from it.
fn nearly_json() -> impl Strategy<Value = String> {
    let slips =
        &["", ",", ":", "\"", "\\", "\\u00e9", "\\u12", "0", "-", ".", "e", "E+1", "]", "}", " ", "\t", "\u{1f}", "é"];
    let value = rig::json_of(rig::awkward_text());
    (value, any::<bool>(), any::<prop::sample::Index>(), 0..2usize, prop::sample::select(slips)).prop_map(
        |(value, is_pretty, place, removed, slip)| {
            let text = if is_pretty { format!("{value:#}") } else { value.to_string() };
            let characters: Vec<char> = text.chars().collect();
            let (before, after) = characters.split_at(place.index(characters.len()));
            before.iter().copied().chain(slip.chars()).chain(after[removed..].iter().copied()).collect()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..rig::config() })]

    #[test]
    fn a_document_is_what_serde_json_reads(text in nearly_json()) {
        let read = Document::parse(&text).map(|document| parse(&document.root().to_text()));
        prop_assert_eq!(read, serde_json::from_str::<Value>(&text).ok());
    }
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
