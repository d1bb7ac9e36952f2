//! JSON-RPC responses.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::REVISIONS;
use crate::provider::{Declaration, Mcp, Provider};

pub(super) const PARSE_ERROR: i32 = -32700;
pub(super) const INVALID_REQUEST: i32 = -32600;
pub(super) const METHOD_NOT_FOUND: i32 = -32601;
pub(super) const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
pub(super) const HEADER_MISMATCH: i32 = -32020;
const UNSUPPORTED_REVISION: i32 = -32022;

/// What every result of the newest revision begins with.
const NEWEST_FIELDS: &str = concat!(
    r#""resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"midcall","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}},"#
);

/// One line of JSON, and the status that it has over HTTP.
#[derive(Debug)]
pub struct RpcResponse {
    pub status: u16,
    pub body: Vec<u8>,
}

impl RpcResponse {
    /// For a message that could not be read as far as its id.
    pub fn refusal(message: &str) -> Self {
        Responder::new(None).error(400, INVALID_REQUEST, message)
    }

    /// For a batch. None if it held only notifications.
    pub fn batch(answers: impl IntoIterator<Item = Self>) -> Option<Self> {
        let bodies: Vec<Vec<u8>> = answers.into_iter().map(|answer| answer.body).collect();
        (!bodies.is_empty()).then(|| Self { status: 200, body: [b"[", &*bodies.join(&b','), b"]"].concat() })
    }
}

/// Which of [`REVISIONS`] a request is in. All but the newest are answered alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Revision {
    Newest,
    Earlier,
}

/// Answers one request, in the revision that it came in.
#[derive(Debug)]
pub struct Responder<'a> {
    id: Cow<'a, RawValue>,
    pub(super) revision: Revision,
}

impl<'a> Responder<'a> {
    pub(super) fn new(id: Option<&'a RawValue>) -> Self {
        Self { id: Cow::Borrowed(id.unwrap_or(RawValue::NULL)), revision: Revision::Earlier }
    }

    /// A responder that can outlive the request's bytes.
    pub fn into_owned(self) -> Responder<'static> {
        Responder { id: Cow::Owned(self.id.into_owned()), revision: self.revision }
    }

    /// The request's id, as JSON text.
    pub fn id(&self) -> &str {
        self.id.get()
    }

    /// Answers `tools/list`.
    pub fn tools(&self, tools: &[Declaration]) -> RpcResponse {
        let mut result = json!({});
        result["tools"] = Mcp.tools(tools).into();
        self.listing(result)
    }

    /// Answers `tools/call`. This is the hot path, so it writes straight into one buffer.
    pub fn tool_result(&self, output: &str, is_error: bool) -> RpcResponse {
        let mut body = self.begin_result(output.len() + output.len() / 4);
        body.extend_from_slice(br#""content":[{"type":"text","text":"#);
        write(&mut body, output);
        body.extend_from_slice(if is_error { br#"}],"isError":true}}"# } else { br#"}],"isError":false}}"# });
        RpcResponse { status: 200, body }
    }

    /// The server could not run the request.
    pub fn failure(&self, message: &str) -> RpcResponse {
        self.error(500, INTERNAL_ERROR, message)
    }

    pub(super) fn initialize(&self, wanted: Option<&str>) -> RpcResponse {
        let with_handshake = &REVISIONS[1..];
        self.result(&json!({
            "protocolVersion": wanted.filter(|wanted| with_handshake.contains(wanted)).unwrap_or(with_handshake[0]),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "midcall", "version": env!("CARGO_PKG_VERSION")},
        }))
    }

    pub(super) fn discover(&self) -> RpcResponse {
        self.listing(json!({"supportedVersions": REVISIONS, "capabilities": {"tools": {}}}))
    }

    pub(super) fn unsupported(&self, requested: &str) -> RpcResponse {
        let data = json!({"supported": REVISIONS, "requested": requested});
        self.error_object(
            400,
            &json!({"code": UNSUPPORTED_REVISION, "message": "Unsupported protocol version", "data": data}),
        )
    }

    pub(super) fn error(&self, status: u16, code: i32, message: &str) -> RpcResponse {
        self.error_object(status, &json!({"code": code, "message": message}))
    }

    fn error_object(&self, status: u16, error: &Value) -> RpcResponse {
        RpcResponse { status, body: format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.id).into() }
    }

    /// Descriptions hold a call's variables, and a file can change at any time: nothing may be shared or kept.
    fn listing(&self, mut result: Value) -> RpcResponse {
        if self.revision == Revision::Newest {
            result["ttlMs"] = 0.into();
            result["cacheScope"] = "private".into();
        }
        self.result(&result)
    }

    pub(super) fn result(&self, fields: &Value) -> RpcResponse {
        let mut body = self.begin_result(0);
        let start = body.len();
        write(&mut body, fields);
        // The result's own brace is already open.
        body.remove(start);
        body.push(b'}');
        RpcResponse { status: 200, body }
    }

    fn begin_result(&self, room: usize) -> Vec<u8> {
        let mut body = Vec::with_capacity(256 + room);
        let newest_fields = if self.revision == Revision::Newest { NEWEST_FIELDS } else { "" };
        for text in [r#"{"jsonrpc":"2.0","id":"#, self.id.get(), r#","result":{"#, newest_fields] {
            body.extend_from_slice(text.as_bytes());
        }
        body
    }
}

fn write(body: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(body, value).expect("text and JSON values can always be written to memory");
}
