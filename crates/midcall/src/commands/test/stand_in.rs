//! A server on loopback that every tool of a scenario is pointed at. It notes each request, injects the faults, and
//! gives the canned answer or fetches the live one.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::LOCATION;
use http::{HeaderName, StatusCode};
use midcall_core::address::Origin;
use midcall_core::credential::Secrecy;
use midcall_core::json;
use midcall_core::profile::mcp::Session;
use midcall_core::request::{Header, header_value};
use midcall_core::template::Template;
use midcall_egress::{Client, Destination};
use midcall_engine::Catalog;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::Notify;

use super::scenario::{Answer, Fault, HttpStatus};
use super::secrets::Secrets;
use crate::api::{Reply, reply};
use crate::options::Fatal;
use crate::receiver::{Received, refusal};

/// Tells the stand-in whose request this is. It goes no further.
const TOOL: HeaderName = HeaderName::from_static("midcall-test-tool");

/// Where the stand-in gets its answers.
pub enum AnswerSource {
    Canned,
    Live(Client),
}

/// The step being played, and what has been seen of it.
#[derive(Default)]
pub struct StepState {
    /// The tool that is invoked, and then those of its steps. Requests of any other are answered, but not noted.
    pub tools: Vec<String>,
    /// For the first of them.
    pub answer: Option<Answer>,
    pub faults: VecDeque<Fault>,
    /// Hears of the first request, which then waits for `resume`.
    pub pause: Option<Arc<Pause>>,
    pub requests: Vec<Value>,
    /// Why a request could not be answered.
    pub error: Option<String>,
}

/// Holds a request while its invocation is cancelled.
#[derive(Default)]
pub struct Pause {
    pub reached: Notify,
    pub resume: Notify,
}

/// The server that stands in for every endpoint.
pub struct StandIn {
    source: AnswerSource,
    endpoints: BTreeMap<String, Destination>,
    pub secrets: Secrets,
    pub current_step: Mutex<StepState>,
    /// The canned ones, by tool.
    pub answers: Mutex<BTreeMap<String, Answer>>,
}

impl StandIn {
    /// Also gives the tools as they must be to reach it at `address`. Event endpoints are left out.
    pub fn new(
        source: AnswerSource,
        secrets: Secrets,
        address: SocketAddr,
        mut catalog: Catalog,
    ) -> Result<(Self, Catalog), Fatal> {
        catalog.secrets().for_each(|secret| secrets.add(secret));
        let origin = Arc::new(Origin::of(&format!("http://{address}").parse()?)?);
        let tools = catalog.tools().to_vec();
        let mut diverted = Catalog::new(std::mem::take(&mut catalog.settings));
        diverted.agents = std::mem::take(&mut catalog.agents);
        drop(catalog);
        let mut endpoints = BTreeMap::new();
        for tool in tools {
            let mut tool = Arc::into_inner(tool).expect("its catalog is gone");
            if let Some(endpoint) = &mut tool.endpoint {
                let endpoint = Arc::get_mut(endpoint).expect("each tool has its own");
                let origin = std::mem::replace(&mut endpoint.url.origin, origin.clone());
                endpoints.insert(tool.name.clone(), Destination { origin, tls: endpoint.tls.take() });
                endpoint.headers.push(Header::new(TOOL, Template::text(&tool.name), Secrecy::Plain));
                if matches!(source, AnswerSource::Canned) {
                    endpoint.oauth = None;
                }
            }
            diverted.add(Arc::new(tool));
        }
        Ok((Self { source, endpoints, secrets, current_step: Mutex::default(), answers: Mutex::default() }, diverted))
    }

    /// None drops the connection.
    pub async fn answer(self: Arc<Self>, mut request: Received) -> Option<Reply> {
        let tool = request.headers.remove(TOOL)?.to_str().ok()?.to_owned();
        self.secrets.add_token(&request.headers);
        if is_mcp_handshake(&request) {
            return self.answer_handshake(&tool, request).await;
        }
        let (answer, fault, pause) = match &mut *self.current_step.lock() {
            current_step if current_step.tools.contains(&tool) => {
                current_step.requests.push(observed(&tool, &request));
                let is_invoked = current_step.tools.first() == Some(&tool);
                (
                    current_step.answer.clone().filter(|_| is_invoked),
                    current_step.faults.pop_front(),
                    current_step.pause.take(),
                )
            }
            _ => (None, None, None),
        };
        if let Some(pause) = pause {
            pause.reached.notify_one();
            pause.resume.notified().await;
        }
        if let Some(Fault::Status(HttpStatus(status))) = fault {
            return Some(refusal(status, "a fault that the scenario injected"));
        }
        let reply = match &self.source {
            AnswerSource::Live(client) => self.fetch(client, &tool, request).await,
            AnswerSource::Canned => answer.as_ref().or(self.answers.lock().get(&tool)).map(canned).ok_or_else(|| {
                format!("`{tool}` sent a request and has no canned answer: give it one, or run with --live")
            }),
        };
        let reply = reply.unwrap_or_else(|error| {
            self.current_step.lock().error = Some(error);
            refusal(StatusCode::BAD_GATEWAY, "the scenario has no answer to this")
        });
        if let Some(Fault::SlowMs(milliseconds)) = fault {
            tokio::time::sleep(Duration::from_millis(milliseconds.into())).await;
        }
        Some(reply).filter(|_| !matches!(fault, Some(Fault::Dropped)))
    }

    /// A scenario is about the tool's own requests, so this meets no fault and is not noted.
    async fn answer_handshake(&self, tool: &str, request: Received) -> Option<Reply> {
        match &self.source {
            AnswerSource::Live(client) => self.fetch(client, tool, request).await.ok(),
            AnswerSource::Canned => Some(reply::json(StatusCode::OK, &json!({"result": Session::greeting()}))),
        }
    }

    async fn fetch(&self, client: &Client, tool: &str, request: Received) -> Result<Reply, String> {
        let endpoint = self.endpoints.get(tool).ok_or("a request came for a tool with no endpoint")?;
        let forwarded = request.forward(client, endpoint).await;
        let mut reply = forwarded.map_err(|error| format!("the endpoint of `{tool}` gave no answer: {error}"))?;
        // A redirect within the endpoint's origin must stay one within the stand-in's.
        let location = reply.headers().get(LOCATION).and_then(|location| url::Url::parse(location.to_str().ok()?).ok());
        if let Some(url) = location.filter(|url| Origin::of(url).is_ok_and(|origin| origin == *endpoint.origin)) {
            reply.headers_mut().insert(LOCATION, header_value(&url[url::Position::BeforePath..]));
        }
        Ok(reply)
    }
}

fn is_mcp_handshake(request: &Received) -> bool {
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let methods = ["initialize", "notifications/initialized", "server/discover"];
    message["jsonrpc"] == "2.0" && methods.iter().any(|method| message["method"] == *method)
}

fn canned(Answer { status: HttpStatus(status), body }: &Answer) -> Reply {
    match body {
        None => reply::empty(*status),
        Some(Value::String(text)) => reply::whole(*status, "text/plain; charset=utf-8", text.clone()),
        Some(value) => reply::json(*status, value),
    }
}

/// A request in the shape that a scenario expects. A query key that is repeated gives a list.
fn observed(tool: &str, request: &Received) -> Value {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        keys.entry(key).or_default().push(value);
    }
    let query: Map<_, _> = keys
        .into_iter()
        .map(|(key, values)| (key.into(), if let [only] = &values[..] { json!(only) } else { json!(values) }))
        .collect();
    let headers: BTreeMap<_, _> = request
        .headers
        .iter()
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
        .collect();
    let body = String::from_utf8_lossy(&request.body);
    let body = json::parse(&body).unwrap_or_else(|| body.into());
    let method = request.method.as_str();
    json!({"tool": tool, "method": method, "path": path, "query": query, "headers": headers, "body": body})
}
