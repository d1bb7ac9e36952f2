//! ThunderPhone: the arguments alone, or an event in webhook mode, with two signatures.

use http::{HeaderMap, HeaderName};
use serde_json::json;

use super::{Envelope, Profile, plain};
use crate::call::{CallRecord, Channel};
use crate::json;
use crate::signature::{self, Keys, Message};

/// The header with the body's signature.
pub const SIGNATURE: HeaderName = HeaderName::from_static("x-thunderphone-signature");
/// The header that signs the time, the method and the target too.
pub const SIGNATURE_V2: HeaderName = HeaderName::from_static("x-thunderphone-signature-v2");
/// The header with the call's number.
pub const CALL_ID: HeaderName = HeaderName::from_static("x-thunderphone-call-id");
static HEADERS: [HeaderName; 3] = [SIGNATURE, SIGNATURE_V2, CALL_ID];

/// `profile: thunderphone`
pub static PROFILE: Profile = Profile {
    name: "thunderphone",
    shares_secret: true,
    headers: &HEADERS,
    sign: |headers, keys, message, call| {
        headers.insert(CALL_ID, call.number.into());
        sign(headers, keys, message);
    },
    ..plain::PROFILE
};

/// For tools with no URL of their own.
pub static WEBHOOK_MODE: Profile = Profile { wrap: Some(wrap), needs_wrapper: true, ..PROFILE };

/// Sets both signatures, if there is a key.
pub fn sign(headers: &mut HeaderMap, keys: &Keys, message: Message) {
    let parts = [message.method.as_bytes(), message.target.as_bytes(), message.body];
    signature::set(headers, SIGNATURE, keys.of_body(message.body));
    signature::set(headers, SIGNATURE_V2, keys.stamped(message.now, b"\n", &parts));
}

/// The `type` of a tool's event in this call.
pub fn event_type(call: &CallRecord) -> &'static str {
    match call.channel {
        Channel::Phone => "telephony.tool",
        Channel::Web => "web.tool",
    }
}

fn wrap(&Envelope { name, arguments, call, .. }: &Envelope) -> String {
    let mut data = json!({"arguments": arguments, "call_id": call.number, "tool_name": name});
    match call.channel {
        Channel::Phone => {
            data["from_number"] = json!(call.from_number);
            data["to_number"] = json!(call.to_number);
        }
        Channel::Web => data["origin_domain"] = json!(call.origin_domain),
    }
    json::canonical(json!({"data": data, "type": event_type(call)}))
}
