//! Events: who is told of an invocation, in what words, and how often a notice is tried.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::{CallRecord, CallState};
use crate::catalog::Catalog;
use crate::id::{DeliveryId, Time};
use crate::json;
use crate::log::Record;
use crate::outcome::Status;
use crate::profile::thunderphone;
use crate::request::url::UrlTemplate;
use crate::signature::{self, Key, Keys, Message};
use crate::spec::{EventProfile, EventType};

pub const AUDACT_SIGNATURE: HeaderName = HeaderName::from_static("x-audact-signature");
pub const STANDARD_ID: HeaderName = HeaderName::from_static("webhook-id");
pub const STANDARD_TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
pub const STANDARD_SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

/// The wait in seconds after each failed attempt. They add up to a little over 24 hours.
const WAITS: [u64; 13] = [2, 10, 30, 120, 300, 900, 1800, 3600, 7200, 10_800, 14_400, 21_600, 28_800];

#[derive(Clone)]
pub struct Webhook {
    pub id: String,
    pub url: UrlTemplate,
    pub target: String,
    pub profile: EventProfile,
    pub keys: Keys,
    pub events: Option<Vec<EventType>>,
    pub tools: Option<Vec<String>>,
    pub statuses: Option<Vec<Status>>,
    /// As it was written, with its secrets.
    pub definition: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Completed,
    Settled,
}

/// A notice for the outbox.
#[derive(Clone, Debug)]
pub struct Notice {
    pub id: DeliveryId,
    pub webhook_id: String,
    pub kind: &'static str,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryAttempt {
    pub at: Time,
    pub http_status: Option<u16>,
    pub error: Option<String>,
    pub duration_ms: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Delivery {
    pub id: DeliveryId,
    pub webhook_id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub status: DeliveryStatus,
    pub created_at: Time,
    pub next_attempt_at: Option<Time>,
    pub attempts: u32,
    /// The latest ten.
    pub attempt_log: Vec<DeliveryAttempt>,
    pub body: String,
}

/// The wait after this many failures in a row, or None to give up. `jitter` is from 0 to 1.
pub fn retry_in(failures: u32, jitter: f64) -> Option<Duration> {
    let seconds = WAITS.get(failures.checked_sub(1)? as usize)?;
    Some(Duration::from_secs(*seconds).mul_f64(1.0 + jitter / 10.0))
}

/// Standard Webhooks writes a key as `whsec_` and base64. Any other secret is its own bytes.
pub fn standard_key(secret: &str) -> Result<Key, base64::DecodeError> {
    secret
        .strip_prefix("whsec_")
        .map_or(Ok(Key::new(secret)), |encoded| Ok(Key::from_bytes(secret, &STANDARD.decode(encoded)?)))
}

pub fn sign(profile: EventProfile, keys: &Keys, id: &str, message: Message) -> HeaderMap {
    let mut headers = HeaderMap::new();
    match profile {
        EventProfile::Standard => {
            let stamp = message.now.seconds().to_string();
            let signed = |key: &Key| {
                format!("v1,{}", STANDARD.encode(key.digest(b".", &[id.as_bytes(), stamp.as_bytes(), message.body])))
            };
            let signatures = keys.newest().map(|_| keys.in_use(message.now).map(signed).collect::<Vec<_>>().join(" "));
            signature::set(&mut headers, STANDARD_ID, Some(id.to_owned()));
            signature::set(&mut headers, STANDARD_SIGNATURE, signatures);
            signature::set(&mut headers, STANDARD_TIMESTAMP, Some(stamp));
        }
        EventProfile::Audact => {
            signature::set(&mut headers, AUDACT_SIGNATURE, keys.stamped(message.now, b".", &[message.body]))
        }
        EventProfile::Thunderphone => thunderphone::sign(&mut headers, keys, message),
    }
    headers
}

/// A notice for each event endpoint that wants to hear this of an invocation.
pub fn about(
    catalog: &Catalog,
    event: Event,
    call: &CallRecord,
    record: &Record,
    new_id: &dyn Fn() -> DeliveryId,
) -> Vec<Notice> {
    let wanting = catalog.webhooks.iter().filter(|webhook| webhook.wants(event, record));
    wanting.map(|webhook| webhook.notice(new_id(), event, call, record)).collect()
}

/// A notice for each event endpoint that asked for `call.ended`.
pub fn about_ended_call(catalog: &Catalog, call: &CallState, new_id: &dyn Fn() -> DeliveryId) -> Vec<Notice> {
    let notice = |webhook: &Webhook| {
        let mut record = call.shown();
        if !catalog.settings.log_content() {
            (record.vars, record.metadata) = Default::default();
        }
        webhook.envelope(new_id(), "call.ended", json!({"call_id": webhook.call_id(&record), "call": record}))
    };
    let wanting = catalog.webhooks.iter().filter(|webhook| webhook.asks_for(EventType::CallEnded));
    wanting.map(|webhook| notice(webhook)).collect()
}

impl Webhook {
    fn asks_for(&self, event: EventType) -> bool {
        self.events.as_ref().map_or(event != EventType::CallEnded, |events| events.contains(&event))
    }

    fn call_id(&self, call: &CallRecord) -> Value {
        if self.profile == EventProfile::Thunderphone { json!(call.number) } else { json!(call.id) }
    }

    /// A filter on `unknown` also gets the news that one was settled.
    pub fn wants(&self, event: Event, record: &Record) -> bool {
        let wanted =
            |status: &Status| *status == record.status || (event == Event::Settled && *status == Status::Unknown);
        let kind = if event == Event::Settled { EventType::ToolSettled } else { EventType::ToolCompleted };
        self.asks_for(kind)
            && self.tools.as_ref().is_none_or(|tools| tools.contains(&record.name))
            && self.statuses.as_ref().is_none_or(|statuses| statuses.iter().any(wanted))
    }

    pub fn notice(&self, id: DeliveryId, event: Event, call: &CallRecord, record: &Record) -> Notice {
        let thunderphone = self.profile == EventProfile::Thunderphone;
        let kind = match event {
            Event::Settled => "tool.settled",
            Event::Completed if thunderphone => thunderphone::event_type(call),
            Event::Completed => "tool.completed",
        };
        let mut data = json!({
            "call_id": self.call_id(call),
            "tool_name": record.name,
            "arguments": record.detail.arguments,
            "status": record.status,
            "output": record.detail.output,
            "invocation_id": record.id,
        });
        if let Some(guard) = record.detail.guard {
            data["guard"] = guard.as_str().into();
        }
        self.envelope(id, kind, data)
    }

    pub fn test_notice(&self, id: DeliveryId) -> Notice {
        self.envelope(id, "webhook.test", json!({"webhook_id": self.id}))
    }

    fn envelope(&self, id: DeliveryId, kind: &'static str, data: Value) -> Notice {
        let body = json::canonical(json!({"id": id, "type": kind, "created_at": id.time(), "data": data}));
        Notice { id, webhook_id: self.id.clone(), kind, body }
    }
}
