//! Reads one JSON-RPC message, borrowing from its bytes.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::reply::{
    HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, Responder, Revision, RpcResponse,
};
use super::{REVISIONS, WITH_BATCHES};

const MOST_IN_BATCH: usize = 128;

/// The HTTP headers that repeat parts of the message.
#[derive(Debug, Default, Clone, Copy)]
pub struct Headers<'a> {
    /// `MCP-Protocol-Version`
    pub revision: Option<&'a [u8]>,
    /// `Mcp-Method`
    pub method: Option<&'a [u8]>,
    /// `Mcp-Name`
    pub name: Option<&'a [u8]>,
}

/// What a client's message asks of the server.
#[derive(Debug)]
pub enum Message<'a> {
    CallTool {
        responder: Responder<'a>,
        name: Cow<'a, str>,
        arguments: Value,
    },
    ListTools(Responder<'a>),
    /// The client no longer wants the answer to the request with this id, as JSON text.
    Cancelled(&'a str),
    /// It needed no tools, or was refused.
    Answered(RpcResponse),
    /// A notification or a response: there is nothing to do or to say.
    Accepted,
}

#[derive(Deserialize)]
#[serde(expecting = "one JSON-RPC message")]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<Text<'a>>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Text<'a>>,
    #[serde(borrow)]
    params: Option<Params<'a>>,
    #[serde(borrow, alias = "error")]
    result: Option<&'a RawValue>,
}

/// The parameters of every method that is served, so that a message is parsed once.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", expecting = "`params` as an object")]
struct Params<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    #[serde(default)]
    arguments: Value,
    #[serde(borrow)]
    protocol_version: Option<Text<'a>>,
    #[serde(borrow)]
    request_id: Option<&'a RawValue>,
    #[serde(borrow)]
    cursor: Option<&'a RawValue>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<Meta<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(expecting = "`_meta` as an object")]
struct Meta<'a> {
    #[serde(borrow, rename = "io.modelcontextprotocol/protocolVersion")]
    revision: Option<Text<'a>>,
    #[serde(borrow, rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<&'a RawValue>,
}

/// serde borrows a `Cow` only when it is a field by itself, not inside an `Option`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn text<'t>(field: &'t Option<Text>) -> Option<&'t str> {
    field.as_ref().map(|text| &*text.0)
}

fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// The messages of a batch, each to be [`read`]. None for anything else, and for a batch that `read` refuses.
pub fn batch<'a>(message: &'a [u8], headers: Option<Headers>) -> Option<Vec<&'a [u8]>> {
    let revision = headers.and_then(|headers| headers.revision);
    if !is_list(message) || revision.is_some_and(|revision| revision != WITH_BATCHES.as_bytes()) {
        return None;
    }
    let messages: Vec<&RawValue> = serde_json::from_slice(message).ok()?;
    (1..=MOST_IN_BATCH).contains(&messages.len()).then(|| messages.iter().map(|one| one.get().as_bytes()).collect())
}

fn is_list(message: &[u8]) -> bool {
    message.trim_ascii_start().starts_with(b"[")
}

/// Reads one message. `headers` is `None` on standard input.
pub fn read<'a>(message: &'a [u8], headers: Option<Headers>) -> Message<'a> {
    route(message, headers).unwrap_or_else(Message::Answered)
}

fn route<'a>(message: &'a [u8], headers: Option<Headers>) -> Result<Message<'a>, RpcResponse> {
    if is_list(message) {
        return Err(RpcResponse::refusal(&format!(
            "A batch has 1 to {MOST_IN_BATCH} messages, in revision {WITH_BATCHES} alone"
        )));
    }
    let envelope: Envelope = serde_json::from_slice(message).map_err(|error| malformed(message, &error))?;
    let mut responder = Responder::new(envelope.id.filter(is_valid_id));
    if text(&envelope.jsonrpc) != Some("2.0") {
        return Err(responder.error(400, INVALID_REQUEST, "`jsonrpc` should be \"2.0\""));
    }
    let mut params = envelope.params.unwrap_or_default();
    let method = match (text(&envelope.method), envelope.id) {
        (None, _) if envelope.result.is_some() => return Ok(Message::Accepted),
        (None, _) => return Err(responder.error(400, INVALID_REQUEST, "`method` is missing")),
        (Some("notifications/cancelled"), None) => {
            return Ok(params.request_id.map_or(Message::Accepted, |id| Message::Cancelled(id.get())));
        }
        (Some(_), None) => return Ok(Message::Accepted),
        (Some(method), Some(id)) if is_valid_id(&id) => method,
        _ => return Err(RpcResponse::refusal("`id` should be a string or a number")),
    };
    responder.revision = check_revision(&responder, method, &mut params, headers)?;
    // Clients of the earlier revisions take an HTTP error for a broken transport, and a 404 for a lost session.
    let status = |in_newest| if responder.revision == Revision::Newest { in_newest } else { 200 };

    Ok(match (method, responder.revision) {
        ("tools/call", _) => {
            let name = params.name.ok_or_else(|| responder.error(status(400), INVALID_PARAMS, "`name` is missing"))?;
            Message::CallTool { responder, name: name.0, arguments: params.arguments }
        }
        ("tools/list", _) if params.cursor.is_some_and(|cursor| cursor.get() != r#""""#) => {
            return Err(responder.error(status(400), INVALID_PARAMS, "Unknown cursor: the list has one page"));
        }
        ("tools/list", _) => Message::ListTools(responder),
        ("server/discover", Revision::Newest) => Message::Answered(responder.discover()),
        ("initialize", Revision::Earlier) => Message::Answered(responder.initialize(text(&params.protocol_version))),
        ("ping", Revision::Earlier) => Message::Answered(responder.result(&json!({}))),
        _ => return Err(responder.error(status(404), METHOD_NOT_FOUND, "Method not found")),
    })
}

fn is_valid_id(id: &&RawValue) -> bool {
    id.get().starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit())
}

fn malformed(message: &[u8], error: &serde_json::Error) -> RpcResponse {
    let code = if error.is_data() { INVALID_REQUEST } else { PARSE_ERROR };
    responder_for(message).error(400, code, &error.to_string())
}

/// A client waits for an answer with its own id, so that is looked for even in a message that cannot be used.
pub fn responder_for(message: &[u8]) -> Responder<'_> {
    #[derive(Deserialize)]
    struct OnlyId<'a> {
        #[serde(borrow)]
        id: Option<&'a RawValue>,
    }
    Responder::new(serde_json::from_slice::<OnlyId>(message).ok().and_then(|only| only.id).filter(is_valid_id))
}

/// The revision that the request is in. One in the newest is refused unless it keeps that revision's rules.
fn check_revision(
    responder: &Responder,
    method: &str,
    params: &mut Params,
    headers: Option<Headers>,
) -> Result<Revision, RpcResponse> {
    let meta = params.meta.take().unwrap_or_default();
    let in_header = headers.and_then(|headers| headers.revision).map(String::from_utf8_lossy);
    let mismatch = |header| {
        responder.error(400, HEADER_MISMATCH, &format!("The {header} header is missing or differs from the body"))
    };
    let revision = match (text(&meta.revision), in_header.as_deref()) {
        (Some(in_body), in_header) if headers.is_some() && in_header != Some(in_body) => {
            return Err(mismatch("MCP-Protocol-Version"));
        }
        // The handshake settles the revision, whichever one the client hoped for.
        (None, _) if method == "initialize" => return Ok(Revision::Earlier),
        (Some(revision), _) | (None, Some(revision)) => revision,
        (None, None) if method == "server/discover" => REVISIONS[0],
        (None, None) => return Ok(Revision::Earlier),
    };
    if !REVISIONS.contains(&revision) {
        return Err(responder.unsupported(revision));
    }
    if revision != REVISIONS[0] {
        return Ok(Revision::Earlier);
    }
    let has_capabilities = meta.capabilities.is_some_and(|given| given.get().starts_with('{'));
    if meta.revision.is_none() || !has_capabilities {
        let message =
            "`_meta` needs io.modelcontextprotocol/protocolVersion and io.modelcontextprotocol/clientCapabilities";
        return Err(responder.error(400, INVALID_PARAMS, message));
    }
    if let Some(headers) = headers {
        if headers.method != Some(method.as_bytes()) {
            return Err(mismatch("Mcp-Method"));
        }
        if method == "tools/call" && headers.name.and_then(decode).as_deref() != text(&params.name).map(str::as_bytes) {
            return Err(mismatch("Mcp-Name"));
        }
    }
    Ok(Revision::Newest)
}

/// A value that a header cannot carry comes as `=?base64?…?=`.
fn decode(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    match value.strip_prefix(b"=?base64?").and_then(|rest| rest.strip_suffix(b"?=")) {
        Some(encoded) => BASE64_STANDARD.decode(encoded).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(value)),
    }
}
