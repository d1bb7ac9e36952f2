use midcall_core::call::CallState;
use midcall_core::mask::{Masker, is_paging_name, is_secret_name};
use midcall_core::request::query::encode;
use midcall_core::response::ReadingContext;
use proptest::prelude::*;
use serde_json::json;

use crate::output::{answer, read, read_as, read_with};
use crate::rig::{self, file};

#[test]
fn a_name_is_secret_by_its_words_or_its_ending() {
    for name in
        ["Authorization", "X-Api-Key", "apikey", "apiKey", "access_token", "Cookie", "sig", "X-Auth", "PASSWORD"]
    {
        assert!(is_secret_name(name), "{name}");
    }
    for name in ["hapikey", "accesstoken", "pwd", "X-Passwd", "clientsecret", "AWSACCESSKEY"] {
        assert!(is_secret_name(name), "{name}");
    }
    for name in ["code", "secretary", "keyword", "author", "monkey", "design", "Accept"] {
        assert!(!is_secret_name(name), "{name}");
    }
}

#[test]
fn a_name_is_for_paging_by_its_last_whole_word() {
    for name in ["page_token", "X-Next-Token", "after_token", "nextPageToken", "$skiptoken", "next_key", "cursor"] {
        assert!(is_paging_name(name), "{name}");
    }
    for name in ["X-Nextcloud-Token", "X-PagerDuty-Token", "X-Async-Token", "page_access_token", "sync_secret", "token"]
    {
        assert!(!is_paging_name(name), "{name}");
    }
}

#[test]
fn an_echo_is_masked_however_it_is_escaped() {
    let masker = Masker::for_secrets(["s3/cr+t \"é😀", "seventy", "abcdefgh", "efghijkl"]);
    for echo in [
        "s3/cr+t \"é😀",
        r#"s3\/cr+t \"\u00e9\uD83D\uDE00"#,
        r#"s3\\/cr\u002Bt \\\"é😀"#,
        "s3%2Fcr%2Bt%20%22%C3%A9%F0%9F%98%80",
        "s3%2fcr%2bt+%22é😀",
        "abcdefghijkl",
    ] {
        assert_eq!(masker.text(&format!("é<{echo}> seventy")), "é<***> seventy", "{echo}");
    }
}

#[test]
fn a_secret_with_a_backslash_before_an_escape_is_masked() {
    for secret in ["abcd\\\r\nefgh", "abcd\\\0efgh", "abcd\u{8}\u{c}efgh", "abcd\\nefgh"] {
        assert_eq!(Masker::for_secrets([secret]).text(&json!(secret).to_string()), r#""***""#);
    }
}

#[test]
fn every_kind_of_secret_is_known_to_the_tenants_masker() {
    let catalog = file(json!({
        "webhook_secret": ["marker-01", "marker-02"],
        "secrets": {"with_a_line_end": "marker-03\n"},
        "webhooks": [{"url": "https://a.example/?token=marker-04", "secret": "marker-05"}],
        "tools": [
            rig::definition(json!({"secret": "marker-06", "headers": {"Authorization": "Token marker-07", "Accept": "harmless-1"}})),
            {"name": "b", "url": "https://a.example/?key=marker%2D08", "auth": {"type": "basic", "username": "harmless-2", "password": "marker-09"}},
            {"name": "c", "url": rig::URL, "query_params": [{"key": "sig", "value": "marker-10"}],
             "auth": {"type": "oauth2", "token_url": "https://a.example/?key=marker-13", "client_id": "c", "client_secret": "marker-11", "refresh_token": "marker-12"}},
        ],
    }))
    .unwrap();
    for number in 1..=13 {
        assert_eq!(catalog.masker().text(&format!("marker-{number:02}")), "***");
    }
    assert!(!catalog.masker().finds("harmless-1 harmless-2"));
}

#[test]
fn masking_comes_before_variables_and_cuts() {
    let fields = json!({"secret": "12345678", "response_vars": [{"name": "v", "json_path": "n"}]});
    let masked = read(fields.clone(), r#"{"n":12345678,"12345678":"a12345678"}"#);
    assert_eq!(
        (masked.outcome.output.as_str(), &masked.found[0].value),
        (r#"{"n":"***","***":"a***"}"#, &Some(json!("***")))
    );
    let refusal = read_as(fields, &answer(401, "x".repeat(1996) + "12345678"));
    assert!(refusal.outcome.output.contains("x***") && !refusal.outcome.output.contains("x1"));
}

#[test]
fn a_long_secret_is_masked_whole_and_in_large_parts() {
    let secret: String = (0..100).map(|n| format!("{n}.")).collect();
    let masker = Masker::for_secrets([secret.as_str()]);
    assert_eq!(masker.text(&format!("<{secret}>")), "<***>");
    assert_eq!(masker.text(&format!("<{}…", &secret[..128])), "<***…");
}

#[test]
fn sensitive_values_reach_the_model_but_not_the_log() {
    let fields = json!({"sensitive": ["ssn", "card.number"], "response_vars": [{"name": "s", "json_path": "p.0.ssn"}, {"name": "k", "json_path": "card.kind"}]});
    let body = r#"{"p":[{"ssn":"078"}],"card":{"number":4242,"kind":"visa"}}"#;
    let for_model = read(fields.clone(), body);
    assert_eq!(for_model.outcome.output, body);
    assert_eq!(for_model.found.iter().map(|found| found.sensitive).collect::<Vec<_>>(), [true, false]);
    assert_eq!(Masker::for_sensitive(&for_model.sensitive).text("078, 4242, visa"), "***, ***, visa");
    assert_eq!(for_model.shown.unwrap().output, r#"{"p":[{"ssn":"***"}],"card":{"number":"***","kind":"visa"}}"#);
    for status in [200, 500] {
        let cut_off = read_as(fields.clone(), &answer(status, &body[..30]));
        assert!(!format!("{:?}", (cut_off.shown.unwrap(), cut_off.response)).contains("078"));
    }
}

#[test]
fn a_sensitive_value_is_masked_whatever_its_spacing_dashes_or_case() {
    let masker =
        Masker::for_sensitive([&json!({"card": "4000 0566 5566 5556", "name": "Éloïse O'Hara", "plate": "ab-12"})]);
    for echo in [
        "4000056655665556",
        "4000-0566-5566-5556",
        "4 0 0 0\u{a0}0566\u{2011}5566\n5556",
        "4000+0566%205566%2D5556",
        r"4000\n0566\\u00205566 5556",
        "ÉLOÏSE  o'hara",
        "%C3%89lo%C3%AFse+O%27Hara",
        "AB 12",
    ] {
        assert_eq!(masker.text(&format!("é < {echo} >")), "é < *** >", "{echo}");
    }
    assert_eq!(masker.text("50%4000056655665556, ref4000056655665556x"), "50%***, ref***x");
}

#[test]
fn a_short_value_is_masked_only_as_a_whole_value_or_word() {
    let masker = Masker::for_sensitive([&json!(["500", "Ann", "田中太郎"])]);
    let mut value =
        json!([500, 12500, 500.25, 1.500e3, "cvc=500.", "5 0 0", "a500", "ANN's annual plan", "田中太郎様"]);
    masker.value(&mut value);
    assert_eq!(value, json!(["***", 12500, 500.25, 1.500e3, "cvc=***.", "***", "a500", "***'s annual plan", "***様"]));
}

#[test]
fn a_decimal_point_ends_no_word_in_a_number() {
    let masker = Masker::for_sensitive([&json!([500, 40000566])]);
    let masked = ["500.25", "1.500", "500.500", "500.00", "40000566.5"].map(|number| masker.number(number));
    assert_eq!(masked, ["500.25", "1.500", "500.500", "***.00", "***.5"]);
}

#[test]
fn json_inside_a_string_hides_nothing_from_the_masks() {
    let wrapped = |value: serde_json::Value| json!({"body": value.to_string()});
    let body = wrapped(wrapped(json!({"ssn": "078-05-1120", "town": "Leeds"})));
    let shown = read(json!({"sensitive": ["ssn"]}), &body).shown.unwrap().output;
    assert!(!shown.contains("1120") && shown.contains("Leeds"), "{shown}");
    assert_eq!(rig::tool(json!({"sensitive": ["ssn"]})).reading.sensitive_values(&body), ["078-05-1120"]);
    assert_eq!(Masker::for_sensitive([&json!(r#"{"cvc":737}"#)]).text("cvc 737"), "cvc ***");
}

#[test]
fn the_calls_sensitive_values_are_masked_for_the_log_in_every_kind_of_answer() {
    let masker = Masker::for_sensitive([&json!("4000 0566")]);
    let fields = json!({"response_vars": [{"name": "v", "json_path": "$..*"}]});
    for body in [r#"{"a":"40000566"}"#, "<a>4000-0566</a>", "<html>4000&nbsp;0566", "card 4000 0566"] {
        for status in [200, 402] {
            let context = ReadingContext { sensitive: Some(&masker), ..ReadingContext::default() };
            let ending = read_with(fields.clone(), &answer(status, body), context);
            assert!(ending.outcome.output.contains("0566"));
            assert!(!format!("{:?}", (ending.shown.unwrap(), ending.response)).contains("0566"), "{body}");
            assert_eq!(ending.found[0].sensitive, status == 200 && body.ends_with(['}', '>']));
        }
    }
}

#[test]
fn a_sensitive_name_is_found_in_an_answer_that_is_a_form() {
    for status in [200, 402] {
        let form = "result=1&ssn=078%2D05%2D1120&ssn=219099999&town=Leeds\n";
        let ending = read_as(json!({"sensitive": ["ssn"]}), &answer(status, form));
        assert!(ending.outcome.output.contains("219099999"));
        assert_eq!(Masker::for_sensitive(&ending.sensitive).text(form), "result=1&ssn=***&ssn=***&town=Leeds\n");
    }
}

#[test]
fn a_call_keeps_only_its_latest_former_secrets() {
    let (mut call, token) = (CallState::default(), |number| format!("{number:04}-").repeat(200));
    (0..1000).for_each(|number| call.remember_secret(token(number).into()));
    let masker = call.secret_masker().unwrap();
    assert!(masker.finds(&token(950)) && !masker.finds(&token(900)));
}

#[test]
fn empty_values_under_a_secret_s_name_are_not_collected() {
    let names = ["token".to_owned()].into();
    let tool = json!({"response_vars": [{"name": "token", "json_path": "token"}]});
    let context = ReadingContext { secret_variables: Some(&names), ..ReadingContext::default() };
    let response = midcall_core::response::Response {
        status: 200,
        body: format!("{}token=abcdef", "token=&token=1&".repeat(1000)).into(),
        ..Default::default()
    };
    assert_eq!(rig::tool(tool).reading.read(&response, &context).secrets, ["abcdef"]);
}

#[test]
fn a_string_that_is_too_deep_to_search_is_hidden_whole() {
    let nest = |inner: String| format!("{}{}{}", "[".repeat(60), json!(inner), "]".repeat(60));
    let body = nest(nest(nest(r#"{"pin":"4711"}"#.to_owned())));
    let output = read(json!({"response": {"hide": ["$..pin"]}}), body).outcome.output;
    assert_eq!(output, nest("***".to_owned()));
}

#[test]
fn many_values_are_masked_as_few_are() {
    let values = json!((100..200).map(|number| format!("{number}-x")).collect::<Vec<_>>());
    assert_eq!(Masker::for_sensitive([&values]).text("150 X, 1150x, 199x"), "***, 1150x, ***");
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn any_secret_is_masked_in_each_form(middle in rig::awkward_text()) {
        let secret = format!("Zq7{middle}0Zq0Z");
        let masker = Masker::for_secrets([secret.as_str()]);
        let escaped = json!(secret).to_string();
        for echo in [&secret, &encode(&secret), &escaped[1..escaped.len() - 1]] {
            prop_assert_eq!(masker.text(&format!("<{echo}>")).into_owned(), "<***>");
        }
    }
}
