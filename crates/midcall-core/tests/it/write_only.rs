use midcall_core::catalog::Settings;
use midcall_core::write_only::{carry_over, masked};
use serde_json::{Value, json};

fn stored() -> Value {
    json!({
        "url": "https://a.example/x?key=s1&page=1",
        "secret": ["s2", "s3"],
        "headers": {"x-api-key": "s4", "Accept": "text/plain"},
        "query_params": [{"key": "token", "value": "s5"}],
        "auth": {"type": "oauth2", "token_url": "https://id.example/t", "client_id": "c", "client_secret": "s6"},
        "tls": {"cert": "public", "key": "s7"},
    })
}

fn shown(definition: &Value) -> Value {
    masked(definition.as_object().unwrap()).into()
}

fn put(mut new: Value, old: &Value) -> Value {
    carry_over(new.as_object_mut().unwrap(), old.as_object(), &Settings::default()).unwrap();
    new
}

/// The digits of the secrets of [`stored`] that are in it.
fn secrets(definition: &Value) -> String {
    ('1'..='7').filter(|digit| definition.to_string().contains(&format!("s{digit}"))).collect()
}

#[test]
fn secrets_read_back_masked_and_references_as_written() {
    assert_eq!(secrets(&shown(&stored())), "");
    let nested = json!({"secrets": {"a": "s1"}, "webhook_secret": "s2", "defaults": {"endpoint": {"headers": [{"key": "Cookie", "value": "s3"}]}, "auth": {"username": "s4"}}});
    assert_eq!(secrets(&shown(&nested)), "");
    for (value, read_back) in [
        ("${KEY}", "${KEY}"),
        ("Bearer {{secrets.a}}", "Bearer {{secrets.a}}"),
        ("s1${KEY}", "***"),
        ("{{v|s1}}", "***"),
    ] {
        assert_eq!(shown(&json!({"headers": {"Authorization": value}}))["headers"]["Authorization"], read_back);
    }
}

#[test]
fn what_was_read_can_be_written_back() {
    assert_eq!(put(shown(&stored()), &stored()), stored());
}

#[test]
fn a_secret_that_is_left_out_stays_and_null_removes_it() {
    assert_eq!(secrets(&put(json!({"url": "https://a.example/y", "tls": {"cert": "public"}}), &stored())), "234567");
    let removed = json!({"url": "https://a.example/y", "secret": null, "auth": null, "headers": {"X-Api-Key": null}});
    assert_eq!(secrets(&put(removed, &stored())), "5");
}

#[test]
fn a_kept_header_joins_the_others_wherever_they_stand() {
    let url = json!({"url": "https://a.example/"});
    let old = json!({"url": "https://a.example/", "headers": {"key": "s1"}});
    assert_eq!(put(json!({"endpoint": url}), &old)["endpoint"]["headers"], json!({"key": "s1"}));
    assert_eq!(put(json!({"endpoint": url, "headers": {}}), &old), json!({"endpoint": url, "headers": {"key": "s1"}}));
}

#[test]
fn no_secret_follows_a_change_of_origin() {
    for url in ["https://b.example/x?key=***", "http://a.example/x", "https://a.example:444/x"] {
        let mut moved = shown(&stored());
        moved["url"] = url.into();
        let moved = put(moved, &stored());
        assert!(secrets(&moved).is_empty() && !moved.to_string().contains("***"), "{moved}");
    }
    let mut other_issuer = shown(&stored());
    other_issuer["auth"]["token_url"] = "https://b.example/t".into();
    assert_eq!(secrets(&put(other_issuer, &stored())), "123457");
}

#[test]
fn an_environment_is_never_shown_and_follows_no_change_of_origin() {
    let old = json!({"url": "${BASE}/x", "secret": "s2", "environment": {"BASE": "https://a.example/s1"}});
    assert_eq!(shown(&old), json!({"url": "${BASE}/x", "secret": "***"}));
    assert_eq!(put(shown(&old), &old), old);
    for moved in [
        json!({"url": "https://b.example/${BASE}"}),
        json!({"url": "${OTHER}/x"}),
        json!({"url": "https://a.example${OF_THE_SETTINGS}/x"}),
        json!({"url": "${BASE}/x", "environment": {"BASE": "https://b.example"}}),
        json!({"url": "${BASE}/x", "auth": {"type": "oauth2", "token_url": "https://b.example/${BASE}"}}),
    ] {
        assert_eq!(secrets(&put(moved.clone(), &old)), "", "{moved}");
    }
}

#[test]
fn a_code_that_is_a_key_can_be_kept_replaced_and_removed() {
    let with = |value: Value| json!({"url": "https://a.example/", "query_params": [{"key": "code", "value": value}]});
    let old = with("k".repeat(40).into());
    assert_eq!(shown(&old), with("***".into()));
    assert_eq!(put(shown(&old), &old), old);
    assert_eq!(put(with("SUMMER".into()), &old), with("SUMMER".into()));
    assert_eq!(put(with(Value::Null), &old)["query_params"], json!([]));
}

#[test]
fn a_mask_in_a_list_stands_for_the_newest_old_secret() {
    assert_eq!(
        put(json!({"url": "https://a.example/", "secret": ["new", "***"]}), &stored())["secret"],
        json!(["new", "s2"])
    );
}
