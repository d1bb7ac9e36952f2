use std::sync::Arc;
use std::time::Duration;

use midcall_core::id::{Id, Time};
use midcall_core::log::{Detail, Record};
use midcall_core::notice::{self, Event, Webhook};
use midcall_core::outcome::Status;
use midcall_core::signature::Message;
use serde_json::{Value, json};

use crate::rig::{URL, call, file, hmac, parse};

fn webhook(mut fields: Value) -> Arc<Webhook> {
    fields["url"] = URL.into();
    file(json!({"webhooks": [fields]})).unwrap().webhooks[0].clone()
}

fn record(status: Status) -> Record {
    let detail =
        Detail { output: Some("{}".into()), arguments: serde_json::from_str(r#"{"a":1}"#).ok(), ..Detail::default() };
    Record { id: Id(2), tool_call_id: None, name: "book".into(), status, detail }
}

#[test]
fn a_notice_has_its_profiles_type_and_call_id() {
    for (profile, kind, call_id) in [
        ("standard", "tool.completed", json!("call-1")),
        ("audact", "tool.completed", json!("call-1")),
        ("thunderphone", "telephony.tool", json!(42)),
    ] {
        let notice = webhook(json!({"profile": profile})).notice(
            Id(1),
            Event::Completed,
            &call(json!({})).record,
            &record(Status::Ok),
        );
        let data = json!({"call_id": call_id, "tool_name": "book", "arguments": {"a": 1}, "status": "ok", "output": "{}", "invocation_id": "inv_0000000000000002"});
        assert_eq!(
            parse(&notice.body),
            json!({"id": "evt_0000000000000001", "type": kind, "created_at": "2026-01-01T00:00:00.000Z", "data": data})
        );
    }
}

#[test]
fn each_profile_signs_in_its_own_way() {
    let sign = |profile: &str, secret: Value, name: &str| {
        let hook = webhook(json!({"profile": profile, "secret": secret}));
        let message = Message { now: Time(9000), method: "POST", target: "/t", body: b"{}" };
        notice::sign(hook.profile, &hook.keys, "evt", message)[name].to_str().unwrap().to_owned()
    };
    let standard = |key| {
        base64::Engine::encode(&base64::engine::general_purpose::STANDARD, hex::decode(hmac(key, "evt.9.{}")).unwrap())
    };
    assert_eq!(
        sign("standard", json!(["whsec_bmV3", "old"]), "webhook-signature"),
        format!("v1,{} v1,{}", standard("new"), standard("old"))
    );
    assert_eq!(sign("standard", json!(null), "webhook-timestamp"), "9");
    assert_eq!(
        sign("audact", json!(["new", "old"]), "x-audact-signature"),
        format!("t=9,v1={},v1={}", hmac("new", "9.{}"), hmac("old", "9.{}"))
    );
    assert_eq!(sign("thunderphone", json!("new"), "x-thunderphone-signature"), hmac("new", "{}"));
}

#[test]
fn filters_choose_tools_and_outcomes() {
    for (filter, event, status, wanted) in [
        (json!({}), Event::Completed, Status::Error, true),
        (json!({"tools": ["other"]}), Event::Completed, Status::Ok, false),
        (json!({"tools": ["book"], "statuses": ["ok"]}), Event::Completed, Status::Ok, true),
        (json!({"statuses": ["unknown"]}), Event::Completed, Status::Ok, false),
        (json!({"statuses": ["unknown"]}), Event::Settled, Status::Ok, true),
    ] {
        assert_eq!(webhook(filter.clone()).wants(event, &record(status)), wanted, "{filter}");
    }
}

#[test]
fn retries_begin_within_seconds_and_grow_for_a_day() {
    let waits: Vec<_> = (1..).map_while(|failures| notice::retry_in(failures, 0.0)).collect();
    assert!(notice::retry_in(1, 1.0).unwrap() < Duration::from_secs(5) && waits.is_sorted());
    assert_eq!(waits.iter().sum::<Duration>().as_secs() / 3600, 24);
}

#[test]
fn a_notice_that_would_look_like_a_request_is_refused() {
    let load = |url: &str, profile| file(json!({"webhook_url": URL, "webhooks": [{"url": url, "profile": profile}]}));
    assert!(load(&format!("{URL}/?a=1"), "thunderphone").err().unwrap().to_string().contains("second request"));
    assert!(load(URL, "standard").is_ok() && load(&format!("{URL}/events"), "thunderphone").is_ok());
}

#[test]
fn an_endpoint_keeps_its_id_when_the_file_is_edited() {
    let id = |webhooks| file(json!({"webhooks": webhooks})).unwrap().webhooks.last().unwrap().id.clone();
    assert_eq!(id(json!([{"url": URL}])), id(json!([{"url": "https://b.example"}, {"url": URL, "secret": "new"}])));
    assert_ne!(id(json!([{"url": URL}])), id(json!([{"url": URL}, {"url": URL}])));
}
