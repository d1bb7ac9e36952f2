//! Retell: `{name, args, call}`, signed over the body and then the time in milliseconds.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use serde_json::{Map, Value, json};

use super::{Envelope, Profile, plain};
use crate::call::Channel;
use crate::json;
use crate::signature::{self, Keys, Message};

/// The header with the time and the signature.
pub const SIGNATURE: HeaderName = HeaderName::from_static("x-retell-signature");
static HEADERS: [HeaderName; 1] = [SIGNATURE];

/// `profile: retell`
pub static PROFILE: Profile = Profile {
    name: "retell",
    timeout: Duration::from_secs(120),
    shares_secret: true,
    headers: &HEADERS,
    wrap: Some(wrap),
    sign: |headers, keys, message, _| sign(headers, keys, message),
    ..plain::PROFILE
};

/// Sets [`SIGNATURE`], if there is a key.
pub fn sign(headers: &mut HeaderMap, keys: &Keys, message: Message) {
    let stamp = message.now.0.to_string();
    let digest = keys.newest().map(|key| key.hex(b"", &[message.body, stamp.as_bytes()]));
    signature::set(headers, SIGNATURE, digest.map(|digest| format!("v={stamp},d={digest}")));
}

fn wrap(&Envelope { name, arguments, call, .. }: &Envelope) -> String {
    // Retell's dynamic variables are all strings.
    let variables: Map<_, _> =
        call.vars.iter().map(|(name, value)| (name.clone(), Value::from(json::as_text(value)))).collect();
    let mut context = json!({
        "agent_id": call.agent.as_deref().unwrap_or_default(),
        "call_id": call.id,
        "call_status": "ongoing",
        "call_type": "web_call",
        "metadata": call.metadata,
        "retell_llm_dynamic_variables": variables,
        "start_timestamp": call.created_at.0,
    });
    if call.channel == Channel::Phone {
        context["call_type"] = json!("phone_call");
        context["direction"] = json!(call.direction);
        context["from_number"] = json!(call.from_number);
        context["to_number"] = json!(call.to_number);
    }
    json::canonical(json!({"args": arguments, "call": context, "name": name}))
}
