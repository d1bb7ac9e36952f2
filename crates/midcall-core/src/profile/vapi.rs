//! Vapi: a `tool-calls` message, answered by `results`.

use http::HeaderName;
use serde_json::{Value, json};

use super::{Envelope, Profile, plain};
use crate::call::{Channel, Direction};
use crate::{json, path, signature};

/// Carries the secret itself, which is why the tenant-wide one is never used here.
pub const SECRET: HeaderName = HeaderName::from_static("x-vapi-secret");
static HEADERS: [HeaderName; 1] = [SECRET];

pub static PROFILE: Profile = Profile {
    name: "vapi",
    headers: &HEADERS,
    wrap: Some(wrap),
    needs_wrapper: true,
    sign: |headers, keys, _, _| signature::set(headers, SECRET, keys.newest().map(|key| key.secret.clone())),
    unwrap: Some(unwrap),
    ..plain::PROFILE
};

fn wrap(&Envelope { name, arguments, call, tool_call_id, .. }: &Envelope) -> String {
    let (kind, customer, business) = match (call.channel, call.direction) {
        (Channel::Web, _) => ("webCall", &None, &None),
        (Channel::Phone, Direction::Inbound) => ("inboundPhoneCall", &call.from_number, &call.to_number),
        (Channel::Phone, Direction::Outbound) => ("outboundPhoneCall", &call.to_number, &call.from_number),
    };
    // Vapi's types put the name and arguments under `function`, and its guide puts them beside the id.
    let function = json!({"name": name, "arguments": arguments});
    let tool_call =
        json!({"id": tool_call_id, "type": "function", "function": function, "name": name, "arguments": arguments});
    let mut message = json!({
        "type": "tool-calls",
        "toolCalls": [tool_call],
        "toolCallList": [tool_call],
        "toolWithToolCallList": [{"type": "function", "function": {"name": name}, "toolCall": tool_call}],
        "call": {
            "id": call.uuid,
            "orgId": call.tenant_id,
            "type": kind,
            "status": "in-progress",
            "createdAt": call.created_at,
            "updatedAt": call.created_at,
            "assistantOverrides": {"variableValues": call.vars, "metadata": call.metadata},
        },
    });
    if let Some(number) = customer {
        message["customer"] = json!({"number": number});
        message["call"]["customer"] = json!({"number": number});
    }
    if let Some(number) = business {
        message["phoneNumber"] = json!({"provider": "byo-phone-number", "credentialId": "", "number": number});
    }
    json::canonical(json!({"message": message}))
}

fn unwrap(body: &Value, tool_call_id: &str) -> Option<Result<Value, Value>> {
    let results = body["results"].as_array().map_or(&[][..], Vec::as_slice);
    let ours = results.iter().find(|result| result["toolCallId"] == tool_call_id).or(results.first());
    match ours.unwrap_or(body) {
        answer if !path::is_empty(&answer["error"]) => Some(Err(answer["error"].clone())),
        _ => ours.map(|answer| Ok(answer["result"].clone())),
    }
}
