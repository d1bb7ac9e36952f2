//! The client's side of the Model Context Protocol: a `tools/call` over streamable HTTP.

mod content;
mod events;
mod refusal;
mod session;

use http::HeaderName;
use serde_json::json;

pub use self::events::{EventStream, response_in};
pub use self::refusal::Refusal;
pub use self::session::Session;
use super::{Envelope, Profile, plain};
use crate::json::{self, Kind, Node};
use crate::request::Endpoint;
use crate::response::{Content, Unwrapped};

/// The header that names a session.
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
static HEADERS: [HeaderName; 4] = [SESSION_ID, REVISION, METHOD, NAME];

/// `profile: mcp`
pub static PROFILE: Profile = Profile {
    name: "mcp",
    headers: &HEADERS,
    wrap: Some(wrap),
    needs_wrapper: true,
    unframe: Some(response_in),
    unwrap: Some(unwrap),
    ..plain::PROFILE
};

/// Whether the endpoint's requests need a [`Session`].
pub fn is_used_by(endpoint: &Endpoint) -> bool {
    std::ptr::eq(endpoint.profile, &PROFILE)
}

/// The message without its id, which [`Session::adapt`] gives it.
fn wrap(&Envelope { name, arguments, .. }: &Envelope) -> String {
    json::canonical(json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": name, "arguments": arguments}}))
}

fn unwrap<'a>(body: Node<'a>, _tool_call_id: &str) -> Unwrapped<'a> {
    if let Some(error) = body.get("error").filter(|error| !error.is_empty()) {
        let message = error.get("message").unwrap_or(error).into();
        return if refusal::came_before_tool(error) {
            Unwrapped::Failure(message)
        } else {
            Unwrapped::Doubtful(message)
        };
    }
    let Some(result) = body.get("result").filter(|result| result.kind() == Kind::Object) else {
        return Unwrapped::Doubtful(Content::Text("its answer is not a tool's result".into()));
    };
    match result.get("resultType").and_then(Node::as_str).as_deref() {
        Some("input_required") => {
            Unwrapped::Failure(Content::Text("it asks for input that cannot be given here".into()))
        }
        Some(kind) if kind != "complete" => Unwrapped::Doubtful(Content::Text("its result is not complete".into())),
        _ if result.get("isError").is_some_and(Node::is_true) => {
            match content::of_blocks(result).or_else(|| content::structured(result)).unwrap_or(Content::Empty) {
                Content::Text(text) if refusal::is_crash(&text) => Unwrapped::Doubtful(Content::Text(text)),
                reason => Unwrapped::Failure(reason),
            }
        }
        _ => Unwrapped::Success(
            content::structured(result).or_else(|| content::of_blocks(result)).unwrap_or(Content::Empty),
        ),
    }
}
