//! Vapi: a `tool-calls` message, answered by `results`.

use http::HeaderName;
use serde_json::json;

use super::{Envelope, Profile, plain};
use crate::call::{Channel, Direction};
use crate::json::{self, Node};
use crate::response::{Content, Unwrapped};
use crate::signature;

/// Carries the secret itself, which is why the tenant-wide one is never used here.
pub const SECRET: HeaderName = HeaderName::from_static("x-vapi-secret");
static HEADERS: [HeaderName; 1] = [SECRET];

/// `profile: vapi`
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
    // Vapi's types put the name and arguments under `function`, and its guides put them beside the id, in two ways.
    let function = json!({"name": name, "arguments": arguments});
    let tool_call = json!({
        "id": tool_call_id,
        "type": "function",
        "function": function,
        "name": name,
        "arguments": arguments,
        "parameters": arguments,
    });
    let mut message = json!({
        "type": "tool-calls",
        "toolCalls": [tool_call],
        "toolCallList": [tool_call],
        "toolWithToolCallList": [{"type": "function", "name": name, "function": {"name": name}, "toolCall": tool_call}],
        "call": {
            "id": call.uuid,
            "orgId": call.tenant_id,
            "type": kind,
            "status": "in-progress",
            "createdAt": call.created_at,
            "updatedAt": call.created_at,
            "startedAt": call.created_at,
            "metadata": call.metadata,
            "assistantOverrides": {"variableValues": call.vars, "metadata": call.metadata},
        },
    });
    if let Some(agent) = &call.agent {
        message["call"]["assistantId"] = json!(agent);
    }
    if let Some(number) = customer {
        message["customer"] = json!({"number": number});
        message["call"]["customer"] = json!({"number": number});
    }
    if let Some(number) = business {
        message["phoneNumber"] = json!({"provider": "byo-phone-number", "credentialId": "", "number": number});
    }
    json::canonical(json!({"message": message}))
}

fn unwrap<'a>(body: Node<'a>, tool_call_id: &str) -> Unwrapped<'a> {
    let entries = || body.get("results").into_iter().flat_map(Node::items);
    // One tool call was sent, so the first entry is its answer even if the handler got the id wrong.
    let ours = entries().find(|entry| says(*entry, "toolCallId", tool_call_id));
    let Some(entry) = ours.or_else(|| entries().next()) else {
        return error_in(body).map_or(Unwrapped::Unrecognized, Unwrapped::Failure);
    };
    let result = entry.get("result");
    if let Some(error) = error_in(entry) {
        Unwrapped::Failure(error)
    } else if let Some(words) = spoken(entry, "request-failed") {
        Unwrapped::Failure(words)
    } else if let Some(result) = result.filter(|result| !result.is_empty()) {
        Unwrapped::Success(result.into())
    } else if let Some(words) = spoken(entry, "request-complete") {
        Unwrapped::Success(words)
    } else if result.is_some() || ours.is_some() {
        Unwrapped::Success(result.map_or(Content::Empty, Content::from))
    } else {
        Unwrapped::Unrecognized
    }
}

fn says(object: Node, key: &str, text: &str) -> bool {
    object.get(key).and_then(Node::as_str).is_some_and(|value| value == text)
}

fn error_in(object: Node) -> Option<Content> {
    object.get("error").filter(|error| !error.is_empty() && error.literal() != "false").map(Content::from)
}

/// The words of an entry's `message` of this type. Older versions of Vapi's types have a list of messages.
fn spoken<'a>(entry: Node<'a>, kind: &str) -> Option<Content<'a>> {
    let messages = entry.get("message")?;
    let message = messages.items().chain([messages]).find(|message| says(*message, "type", kind))?;
    Some(message.get("content").map_or(Content::Empty, Content::from))
}
