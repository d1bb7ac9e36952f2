//! One invocation, from the model's request to its result. [`Run::steps`] is the whole of it.

mod action;
mod pending;
mod prepare;
mod record;

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::{self, Call as Stored, Vars};
use midcall_core::id::InvocationId;
use midcall_core::json;
use midcall_core::log::{Detail, Record};
use midcall_core::mask::Masker;
use midcall_core::outcome::{Code, Failure, Outcome, Status, ToolResult};
use midcall_core::request::Endpoint;
use midcall_core::tool::Tool;
use midcall_egress::Destination;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::pending::{Answer, Pending};
use crate::live::Presence;
use crate::snapshot::Snapshot;
use crate::tenant::Admission;
use crate::{Call, Error, Result, Trace};

/// Holds back a refusal for a limit, so that a client that floods cannot take the node's time. The wait varies, or
/// all of that client's connections would come back at the same instant.
pub(crate) async fn delay_refusal() {
    tokio::time::sleep(Duration::from_millis(rand::random_range(150..450))).await;
}

/// What a model asked for.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invocation {
    pub name: String,
    /// An object, or a string of JSON.
    #[serde(default)]
    pub arguments: Value,
    /// The model's id for this request. A retry under the same one never sends a write twice.
    pub tool_call_id: Option<String>,
    /// Grows each time that the caller speaks. It stays until the next one is given.
    #[schemars(range(min = 1))]
    pub turn: Option<u32>,
    #[serde(skip)]
    pub traceparent: Option<String>,
}

impl Invocation {
    pub fn new(name: &str, arguments: Value) -> Self {
        Self { name: name.to_owned(), arguments, ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        call::check_label("tool_call_id", self.tool_call_id.as_deref())?;
        if self.turn == Some(0) { Err(call::CallError::Turn.into()) } else { Ok(()) }
    }
}

/// The state of one invocation.
struct Run {
    call: Call,
    snapshot: Arc<Snapshot>,
    stored: Arc<Stored>,
    /// As the log will show it.
    record: Record,
    /// The turn that the runtime gave.
    turn: Option<u32>,
    started: Instant,
    stop: CancellationToken,
    reply: Option<oneshot::Sender<Result<Answer>>>,
    presence: Presence,
    admission: Option<Admission>,
    trace: Option<Box<dyn Trace>>,
    traceparent: Option<String>,
    /// Finds the sensitive values in play, if there are any.
    veil: Option<Arc<Masker>>,
    /// Variables that others wait for this `call_start` read to set.
    releases: Vec<String>,
}

impl Run {
    async fn steps(&mut self, name: &str, arguments: Value) -> Result<()> {
        let prepared = match self.prepare(name, arguments).await? {
            Ok(prepared) => prepared,
            Err(refusal) => return self.finish_read(Outcome::error(refusal), Vec::new()).await,
        };
        if prepared.tool.effect().is_action() || prepared.tool.background {
            // Boxed, so that a read does not carry the state of an action.
            return Box::pin(self.act(prepared)).await;
        }
        self.keep_turn().await?;
        let sent = self.send(&prepared, false).await;
        self.finish_read(sent.outcome, sent.found).await
    }
}

pub(crate) fn begin(call: &Call, invocation: Invocation) -> Pending {
    launch(call, invocation, Vec::new())
}

pub(crate) fn at_call_start(call: &Call, tool: &Tool) {
    let releases = tool.reading.variables.iter().map(|(name, _)| name.clone()).collect();
    tokio::spawn(launch(call, Invocation::new(&tool.name, Value::Null), releases));
}

fn launch(call: &Call, invocation: Invocation, releases: Vec<String>) -> Pending {
    let (call, stop, (reply, answer)) = (call.clone(), CancellationToken::new(), oneshot::channel());
    let (started, node) = (Instant::now(), &call.tenant.0.node);
    let (id, in_flight): (InvocationId, _) = (node.store.new_id(), node.work.token());
    let tool_call_id = invocation.tool_call_id.clone().filter(|id| !id.is_empty());
    let presence = call.tenant.0.live.enter(&call.id, Some((id, tool_call_id.clone(), stop.clone())));
    let pending_stop = stop.clone();
    let work = async move {
        let _in_flight = in_flight;
        let (snapshot, stored) = match context(&call, &invocation).await {
            Ok(context) => context,
            Err(error) => return drop(reply.send(Err(error))),
        };
        let Invocation { name, arguments, turn, traceparent, .. } = invocation;
        let trace = call.tenant.0.node.observer.as_ref().and_then(|observer| observer.trace(traceparent.as_deref()));
        let traceparent = trace.as_ref().map(|trace| trace.traceparent()).or(traceparent);
        let detail = Detail { turn: turn.unwrap_or(stored.record.turn), ..Detail::default() };
        let record =
            Record { id, tool_call_id, name: json::prefix(&name, 128).to_owned(), status: Status::Pending, detail };
        let reply = Some(reply);
        let mut run = Run {
            call,
            snapshot,
            stored,
            record,
            turn,
            started,
            stop,
            reply,
            presence,
            admission: None,
            trace,
            traceparent,
            veil: None,
            releases,
        };
        if let Err(error) = run.steps(&name, arguments).await {
            run.fail(error);
        }
    };
    Pending { work: Some(Box::pin(work)), answer, stop: pending_stop }
}

async fn context(call: &Call, invocation: &Invocation) -> Result<(Arc<Snapshot>, Arc<Stored>)> {
    let node = &call.tenant.0.node;
    invocation.check()?;
    if node.work.is_closed() {
        return Err(Error::Stopping);
    }
    node.store.room_in_log().await?;
    let (snapshot, stored) = (call.tenant.snapshot().await?, call.stored().await?);
    if stored.record.ended_at.is_some() { Err(Error::CallEnded) } else { Ok((snapshot, stored)) }
}

/// The result for one of several invocations that could not be begun while the others could.
pub(crate) fn not_run(call: &Call, name: String, tool_call_id: Option<String>) -> ToolResult {
    let record = Record {
        id: call.tenant.0.node.store.new_id(),
        tool_call_id,
        name,
        status: Status::Error,
        detail: Detail::default(),
    };
    let failure =
        Failure::new(Code::Interrupted, "The gateway could not run this, and nothing was changed. Try again.");
    record.result(&call.id, Outcome::error(failure), Vars::new())
}

pub(crate) fn destination(endpoint: &Endpoint) -> Destination {
    Destination { origin: endpoint.url.origin.clone(), tls: endpoint.tls.clone() }
}

/// A keyed hash, cut to fit a column. Nobody can aim for a collision without the key.
pub(crate) fn short(digest: [u8; 32]) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}
