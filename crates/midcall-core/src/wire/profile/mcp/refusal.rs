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
