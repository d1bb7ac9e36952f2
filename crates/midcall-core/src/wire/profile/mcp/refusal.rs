//! What a server's refusal of a `tools/call` shows of whether the tool ran.

use super::response_in;
use crate::json::{self, Document, Kind, Node};
use crate::response::Response;

/// JSON-RPC's and MCP's codes for a request that was refused before any tool ran.
const BEFORE_TOOL: [&str; 8] = ["-32700", "-32600", "-32601", "-32602", "-32020", "-32021", "-32022", "-32042"];
/// Servers use these for their transport's refusals, and some for their tools' failures too.
const OF_SERVER: [&str; 2] = ["-32000", "-32001"];
/// How servers that answer 400 say that they do not know a session.
const NO_SESSION: [&str; 6] =
    ["session id", "session-id", "session not found", "invalid session", "unknown session", "not initialized"];

/// What an answer that is not a 2xx means.
#[derive(Clone, Copy, PartialEq)]
pub enum Refusal {
    /// The server does not know the session, and so ran nothing.
    NoSession,
    /// The tool failed, perhaps after taking effect.
    Doubtful,
    /// What its status means from any endpoint.
    Ordinary,
}

impl Refusal {
    /// For a lost session the specification says 404, and many servers answer 400. But some give 400 for any error.
    pub fn of(response: &Response) -> Self {
        if !(400..500).contains(&response.status) || matches!(response.status, 401 | 403 | 408 | 425 | 429) {
            return Self::Ordinary;
        }
        let body = response_in(response.content_type(), &response.body).unwrap_or_else(|| response.body.clone());
        let text = json::utf8(&body);
        let words = json::prefix(&text, 1000).to_ascii_lowercase();
        let names_session = NO_SESSION.iter().any(|phrase| words.contains(phrase));
        match response.status {
            _ if Document::parse(&text).is_some_and(|message| may_follow_tool(message.root(), names_session)) => {
                Self::Doubtful
            }
            404 => Self::NoSession,
            400 if names_session => Self::NoSession,
            _ => Self::Ordinary,
        }
    }
}

/// Whether a JSON-RPC error is about the request itself.
pub fn came_before_tool(error: Node) -> bool {
    has_code(error, &BEFORE_TOOL)
}

/// Whether the text of an `isError` is an SDK's own, for a tool that failed in a way that its author did not foresee.
/// The protocol has no mark for that.
pub fn is_crash(text: &str) -> bool {
    // The Python SDK puts a colon and the reason after the name only if the tool refused.
    let last_clause = text.rsplit(": ").next().unwrap_or(text);
    let gives_no_reason = last_clause.strip_prefix("Error executing tool ").is_some_and(|name| !name.contains(' '));
    // FastMCP gives a refusal's own words alone.
    let is_uncaught = text.starts_with("Error calling tool '") || text == "Upstream request timed out, please retry";
    let has_returned = text.trim_start_matches("MCP error -32602: ").starts_with("Output validation error");
    gives_no_reason || is_uncaught || has_returned
}

fn may_follow_tool(message: Node, names_session: bool) -> bool {
    let is_json_rpc = |error: &Node| error.get("code").is_some_and(|code| code.literal().starts_with('-'));
    let has_id = message.get("id").is_some_and(|id| id.kind() != Kind::Null);
    let Some(error) = message.get("error").filter(is_json_rpc) else {
        return has_id && message.get("result").is_some();
    };
    let is_of_transport = has_code(error, &OF_SERVER) && (names_session || !has_id);
    !came_before_tool(error) && !is_of_transport
}

fn has_code(error: Node, codes: &[&str]) -> bool {
    error.get("code").is_some_and(|code| codes.contains(&code.literal()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_sdk_s_words_for_a_crash_are_told_from_a_refusal() {
        for (text, expected) in [
            ("Error executing tool book", true),
            ("Error executing tool move: Error executing tool book", true),
            ("Error calling tool 'book': 'NoneType' object is not subscriptable", true),
            ("Upstream request timed out, please retry", true),
            ("MCP error -32602: Output validation error: Invalid structured content for tool book", true),
            ("Error executing tool book: That slot is taken", false),
            ("MCP error -32602: Input validation error: Invalid arguments for tool book", false),
            ("That slot is taken", false),
        ] {
            assert_eq!(is_crash(text), expected, "{text}");
        }
    }
}
