//! What was settled with a server, and how each message to it is then written.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use http::header::ACCEPT;
use serde_json::{Value, json};

use super::{METHOD, NAME, REVISION, SESSION_ID};
use crate::json;
use crate::request::{Request, header_value};

const WITH_HANDSHAKE: &str = "2025-11-25";
const WITHOUT_HANDSHAKE: &str = "2026-07-28";

/// What was agreed with an MCP server, and goes with each request to it.
#[derive(Default)]
pub struct Session {
    revision: Revision,
    /// None if the server keeps no state.
    pub id: Option<HeaderValue>,
    requests_sent: AtomicU64,
}

#[derive(Default)]
enum Revision {
    /// `initialize` has not been answered.
    #[default]
    Unsettled,
    Settled(HeaderValue),
    /// Each request says what a handshake would have.
    WithoutHandshake,
}

fn client_info() -> Value {
    json!({"name": "midcall", "version": env!("CARGO_PKG_VERSION")})
}

impl Session {
    /// The `params` of `initialize`.
    pub fn greeting() -> Value {
        json!({"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": client_info()})
    }

    /// From the `result` of `initialize`. None if it is not one.
    pub fn settled(result: &Value, id: Option<&str>) -> Option<Self> {
        let revision = Revision::Settled(header_value(result["protocolVersion"].as_str()?));
        Some(Self { revision, id: id.map(header_value), requests_sent: 1.into() })
    }

    /// For a server whose revision of the protocol has no handshake.
    pub fn without_handshake() -> Self {
        Self { revision: Revision::WithoutHandshake, ..Self::default() }
    }

    /// A tool's request, as it is sent in this session.
    pub fn adapt(&self, request: &Request) -> Request {
        self.with_message(request, serde_json::from_slice(&request.body).unwrap_or_default())
    }

    /// Another message, to the same address and with the same credentials. Null gives a request with no body.
    pub fn with_message(&self, request: &Request, mut message: Value) -> Request {
        let mut headers = request.headers.clone();
        headers.retain(|(name, _)| name != ACCEPT);
        headers.push((ACCEPT, const { HeaderValue::from_static("application/json, text/event-stream") }));
        headers.extend(self.id.clone().map(|id| (SESSION_ID, id)));
        let method = message["method"].as_str().unwrap_or_default().to_owned();
        match &self.revision {
            Revision::Unsettled => {}
            Revision::Settled(revision) => headers.push((REVISION, revision.clone())),
            Revision::WithoutHandshake => {
                headers.extend([(REVISION, header_value(WITHOUT_HANDSHAKE)), (METHOD, header_value(&method))]);
                headers.extend(message["params"]["name"].as_str().map(|name| (NAME, encoded(name))));
                message["params"]["_meta"] = json!({
                    "io.modelcontextprotocol/protocolVersion": WITHOUT_HANDSHAKE,
                    "io.modelcontextprotocol/clientCapabilities": {},
                    "io.modelcontextprotocol/clientInfo": client_info(),
                });
            }
        }
        if !method.is_empty() && !method.starts_with("notifications/") {
            message["id"] = (self.requests_sent.fetch_add(1, Ordering::Relaxed) + 1).into();
        }
        let body = if message.is_null() { String::new() } else { json::canonical(message) };
        Request { headers, body: body.into(), ..request.clone() }
    }
}

/// A name that a header cannot carry goes as `=?base64?…?=`.
fn encoded(name: &str) -> HeaderValue {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_graphic()) && !name.starts_with("=?");
    if is_plain { header_value(name) } else { header_value(&format!("=?base64?{}?=", STANDARD.encode(name))) }
}
