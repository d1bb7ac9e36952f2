//! Invocations, from the model's request to its result.
//!
//! The call's ledger decides everything. This module hands it events and carries out its effects: [`begin`] admits the
//! invocations of one message, and `run.rs` then takes each to its end.

mod lookups;
mod reply;
mod run;
mod session;

use std::time::Duration;

use futures_util::future::join_all;
use midcall_core::call;
use midcall_core::id::InvocationId;
use midcall_core::ledger::{Ask, Event, Label, Origin};
use midcall_core::outcome::{Code, Failure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub(crate) use self::lookups::{Prefetched, reconcile};
use self::reply::Replier;
pub(crate) use self::reply::{Pending, Reply};
use self::run::Run;
pub(crate) use self::session::CallSession;
use crate::live::{Held, Running};
use crate::store_timeout::{STORE_TIMEOUT, with_store_timeout};
use crate::tenant::{Admission, delay_refusal};
use crate::{Call, Error, Result};

/// Arguments or a schema past this size are checked off the runtime's threads.
const HEAVY_BYTES: usize = 256 << 10;
/// How long a result may take to be recorded after its deadline.
const RECORDING_GRACE: Duration = Duration::from_millis(300);

/// What a model asked for.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invocation {
    /// The tool's name.
    pub name: String,
    /// An object, or a string of JSON.
    #[serde(default)]
    pub arguments: Value,
    /// The model's id for this request. A retry under the same one never sends a write twice.
    pub tool_call_id: Option<String>,
    /// Grows each time that the caller speaks. It stays until the next one is given.
    #[schemars(range(min = 1))]
    pub turn: Option<u32>,
    /// The runtime asks, and not the model, so the tool may be an internal one. It needs a tenant's key.
    #[serde(default)]
    pub internal: bool,
    /// A protocol's own id for the request, by which [`Call::cancel_request`] names it.
    #[serde(skip)]
    pub request_id: Option<String>,
    /// Its provider marked it as unfinished, so it is answered with an error and not run.
    #[serde(skip)]
    pub cut_off: bool,
    /// W3C trace context, for the endpoint.
    #[serde(skip)]
    pub traceparent: Option<String>,
    /// The vendors' part of that context.
    #[serde(skip)]
    pub tracestate: Option<String>,
}

impl Invocation {
    /// An invocation with no id and no turn.
    pub fn new(name: &str, arguments: Value) -> Self {
        Self { name: name.to_owned(), arguments, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        call::check_label("tool_call_id", self.tool_call_id.as_deref())?;
        if self.turn == Some(0) { Err(call::CallError::Turn.into()) } else { Ok(()) }
    }

    fn label(&self) -> Option<Label> {
        let of_tool_call = self.tool_call_id.as_deref().filter(|id| !id.is_empty()).map(Label::of_tool_call);
        of_tool_call.or_else(|| self.request_id.as_deref().map(Label::of_request))
    }
}

/// Why invocations are begun.
pub(crate) enum Cause {
    /// A runtime is waiting for them.
    Runtime,
    /// The call has begun. The sender is told once they have their places in its order.
    CallStart(oneshot::Sender<()>),
    /// The call has ended.
    CallEnd,
    /// A tool with `steps` has come to this one, which may take until the deadline.
    Step { parent: InvocationId, deadline: Instant, stop: CancellationToken },
}

/// What an invocation has from the moment that it arrives.
struct Arrival {
    id: InvocationId,
    label: Option<Label>,
    stop: CancellationToken,
    replier: Replier,
    live: Held,
    traceparent: Option<String>,
    tracestate: Option<String>,
    admission: Option<Admission>,
}

impl Drop for Arrival {
    fn drop(&mut self) {
        self.live.activity.finish(self.id);
    }
}

/// Begins the invocations of one message. They run while the result is awaited, and in a task once it is dropped.
pub(crate) fn begin(call: &Call, mut invocations: Vec<Invocation>, cause: Cause) -> Pending {
    let started = Instant::now();
    let node = call.tenant().node();
    let live = call.hold();
    let arrive = |invocation: &mut Invocation| {
        let (id, label) = (node.store.new_id(), invocation.label());
        let stop = if let Cause::Step { stop, .. } = &cause { stop.child_token() } else { CancellationToken::new() };
        if matches!(cause, Cause::Runtime | Cause::CallStart(_)) {
            live.activity.begin(Running { id, label, stop: stop.clone() }, started);
        }
        let (replier, awaited) = reply::channel(stop.clone());
        let traceparent = invocation.traceparent.take();
        let tracestate = invocation.tracestate.take();
        (Arrival { id, label, stop, replier, live: live.clone(), traceparent, tracestate, admission: None }, awaited)
    };
    let (arrivals, awaited) = invocations.iter_mut().map(arrive).unzip();
    let work = admit_and_run(node.work.token(), call.clone(), live, arrivals, invocations, cause, started);
    Pending::new(Box::pin(work), awaited)
}

async fn admit_and_run(
    _in_flight: TaskTrackerToken,
    call: Call,
    live: Held,
    mut arrivals: Vec<Arrival>,
    invocations: Vec<Invocation>,
    cause: Cause,
    started: Instant,
) {
    let session = match open_session(call, live, &invocations, &cause).await {
        Ok(session) => session,
        Err(error) => return refuse(&mut arrivals, &error),
    };
    let mut asks = Vec::with_capacity(arrivals.len());
    for (arrival, invocation) in arrivals.iter_mut().zip(invocations) {
        asks.push(make_ask(&session, arrival, invocation, &cause).await);
    }
    if asks.iter().any(Ask::is_rate_limited) {
        match cause {
            // It stays on the call's list, and is begun again in a moment.
            Cause::CallEnd => return refuse(&mut arrivals, &Error::RateLimited),
            _ => delay_refusal().await,
        }
    }
    let limit = if let Cause::Step { deadline, .. } = cause { Some(deadline) } else { None };
    let deadline = |ask: &Ask| {
        let own = started + ask.tool.as_ref().map_or(STORE_TIMEOUT, |tool| tool.timeout);
        limit.map_or(own, |limit| own.min(limit))
    };
    let last_deadline = asks.iter().map(deadline).max().unwrap_or(started);
    let applied = match session.apply_by(Event::Requested(&asks), started, last_deadline).await {
        Ok(applied) => applied,
        Err(error) => {
            refuse(&mut arrivals, &error);
            return Box::pin(session.withdraw(&asks, &error)).await;
        }
    };
    if let Cause::CallStart(admitted) = cause {
        let _ = admitted.send(());
    }
    session.warm_if_cold(&applied.call);
    let mut runs = arrivals.into_iter().zip(asks).zip(applied.effects).map(|((arrival, ask), effect)| {
        let deadline = deadline(&ask);
        (Run::new(&session, arrival, ask, applied.call.clone(), started, deadline), effect)
    });
    if runs.len() > 1 {
        Box::pin(join_all(runs.map(|(run, effect)| run.drive(effect, applied.mark)))).await;
    } else if let Some((run, effect)) = runs.next() {
        run.drive(effect, applied.mark).await;
    }
}

async fn open_session(call: Call, live: Held, invocations: &[Invocation], cause: &Cause) -> Result<CallSession> {
    let node = call.tenant().node();
    invocations.iter().try_for_each(Invocation::check)?;
    // A stop lets the steps of a sequence that has begun run to their end.
    if node.stopping.is_cancelled() && !matches!(cause, Cause::Step { .. }) {
        return Err(Error::Stopping);
    }
    if !node.store.has_room_in_log() {
        with_store_timeout(node.store.room_in_log()).await?;
    }
    CallSession::open(call, live).await
}

fn refuse(arrivals: &mut [Arrival], error: &Error) {
    arrivals.iter_mut().for_each(|arrival| arrival.replier.fail(error.clone()));
}

/// Checks an invocation against the tenant's limits and its tool's schema.
async fn make_ask(session: &CallSession, arrival: &mut Arrival, invocation: Invocation, cause: &Cause) -> Ask {
    let origin = match cause {
        Cause::Runtime if invocation.internal => Origin::Runtime,
        Cause::Runtime => Origin::Model,
        Cause::CallStart(_) => Origin::CallStart,
        Cause::CallEnd => Origin::CallEnd,
        Cause::Step { parent, .. } => Origin::Step(*parent),
    };
    let is_step = matches!(origin, Origin::Step(_));
    arrival.admission = if is_step { None } else { session.admit() };
    let is_rate_limited = !is_step && arrival.admission.is_none();
    let refusal = if is_rate_limited {
        Some(Code::RateLimited.into())
    } else if invocation.cut_off {
        Some(Failure::cut_off())
    } else {
        None
    };
    let (id, label) = (arrival.id, arrival.label);
    let catalog = session.catalog();
    let Invocation { name, arguments, tool_call_id, turn, .. } = invocation;
    let is_heavy = call::weight_of(&arguments) + catalog.named(&name).map_or(0, |tool| tool.cost) > HEAVY_BYTES;
    let key = crate::random_uuid().to_string();
    let ask = match refusal {
        Some(refusal) => Ask::refused(catalog, id, &name, &arguments, refusal),
        None if is_heavy => {
            let catalog = catalog.clone();
            Box::pin(session.outbound().heavy.run(move || Ask::new(&catalog, id, &name, arguments, key))).await
        }
        None => Ask::new(catalog, id, &name, arguments, key),
    };
    Ask { origin, turn, label, tool_call_id: tool_call_id.filter(|id| !id.is_empty()), ..ask }
}
