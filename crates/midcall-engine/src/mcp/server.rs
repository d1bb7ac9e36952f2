//! The messages to an MCP server that run no tool, and so are always safe to send again.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use midcall_core::call::{CallRecord, CallState};
use midcall_core::json;
use midcall_core::profile::mcp::{EventStream, SESSION_ID, Session, response_in};
use midcall_core::request::{Endpoint, Input, Request};
use midcall_core::signature::Message;
use midcall_egress::{Answer, Client, ConnectError, Destination, Outgoing, Setup};
use midcall_store::now;
use serde_json::{Map, Value, json};

/// Only the import asks for this, and only its answer may be long.
const LIST_TOOLS: &str = "tools/list";
/// Ends a listing whose cursor never does.
const MOST_PAGES: usize = 1000;

/// Why a server could not be talked to. The text is for a log, and holds nothing that the server said.
#[derive(Debug, thiserror::Error)]
pub enum McpError {
    /// No connection could be made.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// A request got no answer.
    #[error("`{method}` got no answer: {cause}")]
    Lost {
        /// The JSON-RPC method.
        method: &'static str,
        /// What the connection said.
        cause: String,
    },
    /// A request got an HTTP error.
    #[error("the MCP server answered `{method}` with {status}")]
    Refused {
        /// The JSON-RPC method.
        method: &'static str,
        /// The HTTP status.
        status: u16,
    },
    /// An answer was not in the protocol.
    #[error("the answer to `{method}` is not an MCP result")]
    NoResult {
        /// The JSON-RPC method.
        method: &'static str,
    },
    /// The tool's request cannot be made, or the server cannot serve it.
    #[error("{0}")]
    Unusable(String),
}

/// A server, with the address and the credentials of one tool's request.
pub struct Server {
    pub client: Client,
    pub endpoint: Arc<Endpoint>,
    pub request: Request,
    pub call: CallRecord,
    /// An OAuth2 access token.
    pub authorization: Option<HeaderValue>,
}

struct RpcResult {
    result: Value,
    session_id: Option<String>,
}

impl Server {
    /// Opens a session. A server that has only the newest revision refuses `initialize`, and gets `server/discover`.
    pub async fn open(&self) -> Result<Session, McpError> {
        let greeted = match self.request_result(&Session::default(), "initialize", Session::greeting()).await {
            Err(error @ (McpError::Refused { status: 400 | 404, .. } | McpError::NoResult { .. })) => {
                let session = Session::without_handshake();
                return self
                    .request_result(&session, "server/discover", json!({}))
                    .await
                    .map(|_| session)
                    .map_err(|_| error);
            }
            greeted => greeted?,
        };
        let session = Session::settled(&greeted.result, greeted.session_id.as_deref());
        let session = session.ok_or(McpError::NoResult { method: "initialize" })?;
        // Reading the empty answer gives its connection back for the tool's own request.
        let _ = self.post(&session, "notifications/initialized", json!({})).await?.read_short().await;
        Ok(session)
    }

    /// Ends a session. A server may refuse, and then ends it in its own time.
    pub async fn close(&self, session: &Session) {
        if session.id.is_some() {
            let _ = self.send(Method::DELETE, "close", session.with_message(&self.request, Value::Null)).await;
        }
    }

    async fn request_result(
        &self,
        session: &Session,
        method: &'static str,
        params: Value,
    ) -> Result<RpcResult, McpError> {
        let answer = up_to_response(self.post(session, method, params).await?);
        let session_id = answer.header(SESSION_ID).map(str::to_owned);
        let content_type = answer.header(CONTENT_TYPE).map(str::to_owned);
        let read = if method == LIST_TOOLS { answer.read().await } else { answer.read_short().await };
        let body = read.map_err(|error| McpError::Lost { method, cause: error.to_string() })?.body;
        let body = response_in(content_type.as_deref(), &body).unwrap_or(body);
        let result = json::parse(&json::utf8(&body)).and_then(|mut message| message.get_mut("result").map(Value::take));
        Ok(RpcResult { result: result.filter(Value::is_object).ok_or(McpError::NoResult { method })?, session_id })
    }

    async fn post(&self, session: &Session, method: &'static str, params: Value) -> Result<Answer, McpError> {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.send(Method::POST, method, session.with_message(&self.request, message)).await
    }

    async fn send(&self, verb: Method, method: &'static str, mut request: Request) -> Result<Answer, McpError> {
        // With the tool's own key, a gateway would give this answer again for the tool's request.
        request.idempotency_key = crate::random_uuid().to_string();
        let message = Message { now: now(), method: verb.as_str(), target: &request.target, body: &request.body };
        let mut headers = self.endpoint.sign(&request, &self.call, message);
        headers.extend(self.authorization.clone().map(|token| (AUTHORIZATION, token)));

        let destination = Destination { origin: self.endpoint.url.origin.clone(), tls: self.endpoint.tls.clone() };
        let connection = self.client.connect(&destination, &mut Setup::default()).await?;
        let sent =
            connection.send(Outgoing { method: verb, target: request.target, headers, body: request.body }).await;
        match sent.map_err(|error| McpError::Lost { method, cause: error.to_string() })? {
            answer if (200..300).contains(&answer.status) => Ok(answer),
            Answer { status, .. } => Err(McpError::Refused { method, status }),
        }
    }

    async fn tools(&self, session: &Session) -> Result<Vec<Value>, McpError> {
        let mut tools = Vec::new();
        let mut params = json!({});
        for _ in 0..MOST_PAGES {
            let mut page = self.request_result(session, LIST_TOOLS, params).await?.result;
            tools.append(page["tools"].as_array_mut().ok_or(McpError::NoResult { method: LIST_TOOLS })?);
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(tools),
            }
        }
        Err(McpError::Unusable(format!("the list of tools has over {MOST_PAGES} pages")))
    }
}

/// A server may keep its event stream open after the response, which is all that is wanted of it.
pub fn up_to_response(answer: Answer) -> Answer {
    match EventStream::of(answer.header(CONTENT_TYPE)) {
        Some(mut stream) => answer.ending_when(move |body| stream.has_response(body)),
        None => answer,
    }
}

/// The entries of `tools/list`, from the server that an `mcp` tool points at.
pub async fn list_tools(client: Client, endpoint: Arc<Endpoint>) -> Result<Vec<Value>, McpError> {
    let call = CallState::default();
    let arguments = Map::new();
    let input =
        Input { name: "", call: &call, arguments: &arguments, turn: 1, tool_call_id: None, idempotency_key: "" };
    let request = endpoint.build(input).map_err(|failure| McpError::Unusable(failure.message))?;
    let server = Server { client, endpoint, request, call: call.record, authorization: None };
    let session = server.open().await?;
    let listed = server.tools(&session).await;
    server.close(&session).await;
    listed
}
