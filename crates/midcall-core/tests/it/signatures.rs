//! Each profile's bytes on the wire.

use std::collections::BTreeMap;

use midcall_core::budget::Budget;
use midcall_core::call::CallState;
use midcall_core::catalog::Settings;
use midcall_core::id::Time;
use midcall_core::load::{self, Retired};
use midcall_core::outcome::Code;
use midcall_core::signature::{Key, Message};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::rig::{self, UUID, build, call, call_with, file, hmac, parse, read};

const NOW: Time = Time(1_800_000_000_123);
const ARGUMENTS: &str = r#"{"a":{"b":1.50,"z":"é"}}"#;

/// The body and headers that a tenant with the secret `shared` sends.
fn send(mut fields: Value, call: &CallState) -> (String, BTreeMap<String, String>) {
    fields["parameters"] = json!({"type": "object"});
    let tools = json!({"webhook_url": "https://hook.example/h", "webhook_secret": "shared", "tools": [rig::definition(fields)]});
    let tool = file(tools).unwrap().tools()[0].clone();
    let (request, _) = build(&tool, parse(r#"{"a": {"z": "é", "b": 1.50}}"#), call).unwrap();
    let endpoint = tool.endpoint.as_ref().unwrap();
    let message = Message { now: NOW, method: endpoint.method.as_str(), target: &request.target, body: &request.body };
    let headers = endpoint.sign(&request, &call.record, message);
    let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into())).collect();
    (String::from_utf8(request.body.into()).unwrap(), headers)
}

fn names(headers: &BTreeMap<String, String>) -> String {
    headers.keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn hmac_agrees_with_rfc_4231() {
    let digest = Key::new("Jefe").hex(b" ", &[b"what do ya want", b"for nothing?"]);
    assert_eq!(digest, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

#[test]
fn audact_wraps_the_arguments_and_signs_with_the_tools_secrets() {
    let (body, headers) = send(json!({"secret": ["new", "old"]}), &call(json!({"z": 1, "b": true})));
    let context = format!(
        r#"{{"call_id":"{UUID}","direction":"inbound","jurisdiction":"","tenant_id":"tenant-1","turn":3,"vars":{{"b":true,"z":1}}}}"#
    );
    assert_eq!(body, format!(r#"{{"args":{ARGUMENTS},"call":{context},"name":"t"}}"#));
    assert_eq!(headers["x-signature"], hmac("new", &body));
    let signed = format!("1800000000\nPOST\n/t\nk\ncall-1\n{body}");
    assert_eq!(
        headers["midcall-signature"],
        format!("t=1800000000,v1={},v1={}", hmac("new", &signed), hmac("old", &signed))
    );
    assert_eq!([&headers["idempotency-key"], &headers["midcall-call-id"]], ["k", "call-1"]);
}

#[test]
fn without_a_secret_there_is_no_signature() {
    for fields in [json!({"args_only": true}), json!({"profile": "plain"})] {
        let (body, headers) = send(fields, &call(json!({})));
        assert_eq!(
            (body.as_str(), names(&headers).as_str()),
            (ARGUMENTS, "content-type idempotency-key midcall-call-id")
        );
    }
}

#[test]
fn thunderphone_signs_twice_and_falls_back_on_the_shared_secret() {
    let query = "/t?a=%7B%22b%22%3A1.50%2C%22z%22%3A%22%C3%A9%22%7D";
    for (method, secret, key, target, sent) in [
        ("PUT", json!("own"), "own", "/t", ARGUMENTS),
        ("GET", json!(null), "shared", query, ""),
        ("DELETE", json!(null), "shared", query, ""),
    ] {
        let (body, headers) =
            send(json!({"profile": "thunderphone", "method": method, "secret": secret}), &call(json!({})));
        assert_eq!((body.as_str(), headers.contains_key("content-type")), (sent, !sent.is_empty()));
        assert_eq!(headers["x-thunderphone-call-id"], "42");
        assert_eq!(headers["x-thunderphone-signature"], hmac(key, sent));
        let stamped = hmac(key, &format!("1800000000\n{method}\n{target}\n{sent}"));
        assert_eq!(headers["x-thunderphone-signature-v2"], format!("t=1800000000,v1={stamped}"));
    }
}

#[test]
fn webhook_mode_tells_phone_from_web() {
    let (phone, headers) = send(json!({"url": null, "secret": "own"}), &call(json!({})));
    let rest = r#""call_id":42,"from_number":"+15550100","to_number":null,"tool_name":"t"},"type":"telephony.tool"}"#;
    assert_eq!(phone, format!(r#"{{"data":{{"arguments":{ARGUMENTS},{rest}"#));
    assert_eq!(headers["x-thunderphone-signature"], hmac("shared", &phone));
    let (web, _) = send(json!({"url": null}), &call_with(json!({"channel": "web", "origin_domain": "a.example"})));
    let rest = r#""call_id":42,"origin_domain":"a.example","tool_name":"t"},"type":"web.tool"}"#;
    assert_eq!(web, format!(r#"{{"data":{{"arguments":{ARGUMENTS},{rest}"#));
}

#[test]
fn retell_signs_the_body_and_then_the_milliseconds() {
    let (body, headers) = send(json!({"profile": "retell"}), &call(json!({"n": 1})));
    assert_eq!(
        headers["x-retell-signature"],
        format!("v=1800000000123,d={}", hmac("shared", &format!("{body}1800000000123")))
    );
    let body = parse(&body);
    assert_eq!(
        json!([body["name"], body["args"], body["call"]["retell_llm_dynamic_variables"]]),
        json!(["t", parse(ARGUMENTS), {"n": "1"}])
    );
}

#[test]
fn vapi_sends_only_its_own_secret_and_unwraps_its_result() {
    let (body, headers) = send(json!({"profile": "vapi"}), &call(json!({})));
    let asked = &parse(&body)["message"]["toolCallList"][0];
    assert_eq!(json!([asked["id"], asked["function"]["arguments"]]), json!(["tc", parse(ARGUMENTS)]));
    assert!(!headers.contains_key("x-vapi-secret"));
    assert_eq!(send(json!({"profile": "vapi", "secret": "own"}), &call(json!({}))).1["x-vapi-secret"], "own");
    let answered = |ours| {
        read(json!({"profile": "vapi"}), json!({"results": [{"toolCallId": "other", "result": 0}, ours]})).outcome
    };
    assert_eq!(answered(json!({"toolCallId": "tc", "result": "Booked"})).output, r#"{"data":"Booked"}"#);
    assert_eq!(answered(json!({"toolCallId": "tc", "error": "Full"})).code(), Some(Code::HttpError));
}

#[test]
fn a_replaced_secret_signs_until_its_time() {
    let retired = [Retired { secret: "old".into(), until: NOW }];
    let tool =
        load::tool(rig::definition(json!({"secret": "new"})), &retired, &Settings::default(), &mut Budget::default());
    let keys = tool.unwrap().endpoint.unwrap().keys.clone();
    assert_eq!([Time(NOW.0 - 1), NOW].map(|now| keys.in_use(now).count()), [2, 1]);
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn every_body_is_canonical(value in rig::json_of(rig::awkward_text()), profile in prop::sample::select(midcall_core::profile::names())) {
        let tool = rig::tool(json!({"profile": profile, "parameters": {"properties": {"z": {}, "k": {"const": {"y": 1, "x": 2}}}}}));
        let (request, _) = build(&tool, json!({"z": value}), &call_with(json!({"metadata": {"z": value, "a": 1}}))).unwrap();
        let mut sorted: Value = serde_json::from_slice(&request.body).unwrap();
        sorted.sort_all_objects();
        prop_assert_eq!(request.body, sorted.to_string());
    }
}
