//! The client's side of the Model Context Protocol: a `tools/call` over streamable HTTP.

mod events;
mod session;

use std::borrow::Cow;

use http::HeaderName;
use serde_json::json;

pub use self::events::response_in;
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

/// JSON-RPC's and MCP's codes for a request that was refused before any tool ran.
const REFUSALS: [&str; 8] = ["-32700", "-32600", "-32601", "-32602", "-32020", "-32021", "-32022", "-32042"];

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
        let was_refused = error.get("code").is_some_and(|code| REFUSALS.contains(&code.literal()));
        let message = error.get("message").unwrap_or(error).into();
        return if was_refused { Unwrapped::Failure(message) } else { Unwrapped::Doubtful(message) };
    }
    let Some(result) = body.get("result").filter(|result| result.kind() == Kind::Object) else {
        return Unwrapped::Doubtful(Content::Text("its answer is not a tool's result".into()));
    };
    let structured = result.get("structuredContent").filter(|value| value.kind() != Kind::Null).map(Content::from);
    match result.get("resultType").and_then(Node::as_str).as_deref() {
        Some("input_required") => {
            Unwrapped::Failure(Content::Text("it asks for input that cannot be given here".into()))
        }
        Some(kind) if kind != "complete" => Unwrapped::Doubtful(Content::Text("its result is not complete".into())),
        _ if result.get("isError").is_some_and(Node::is_true) => {
            Unwrapped::Failure(words(result).or(structured).unwrap_or(Content::Empty))
        }
        _ => Unwrapped::Success(structured.or_else(|| words(result)).unwrap_or(Content::Empty)),
    }
}

/// The result's content blocks, a line for each.
fn words(result: Node<'_>) -> Option<Content<'_>> {
    let mut lines: Vec<_> = result.get("content")?.items().map(block_text).collect();
    match lines.len() {
        0 | 1 => lines.pop().map(Content::Text),
        _ => Some(Content::Text(lines.join("\n").into())),
    }
}

/// A block that has neither text nor an address, such as an image, is only named.
fn block_text(block: Node<'_>) -> Cow<'_, str> {
    let holder = block.get("resource").unwrap_or(block);
    let text = ["text", "uri"].into_iter().find_map(|key| holder.get(key)?.as_str());
    text.unwrap_or_else(|| format!("[{}]", block.get("type").and_then(Node::as_str).unwrap_or_default()).into())
}
