//! One invocation that the ledger has admitted: a loop that carries out effects until there is a result to give.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::CallState;
use midcall_core::id::Time;
use midcall_core::ledger::{Ask, Dispatch, Effect, Event, FinalResult, Reconciled};
use midcall_core::log::Record;
use midcall_core::outcome::{Code, Outcome, ToolResult};
use midcall_core::response::Ending;
use midcall_store::{StoreError, Urgency, now};
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::session::{CallSession, SendOptions};
use super::{Arrival, Cause, Invocation, RECORDING_GRACE, begin, lookups};
use crate::exchange::Overdue;
use crate::live::{Applied, Haste};
use crate::{Error, Report, Trace};

/// How often a waiting invocation looks for what another node or another call may have done.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a runtime waits for a result that cannot be recorded, before it is told `unknown`.
const RECORDING_TIMEOUT: Duration = Duration::from_secs(3);

/// One admitted invocation, on its way to a result.
pub struct Run<'s> {
    session: &'s CallSession,
    arrival: Arrival,
    ask: Ask,
    call: Arc<CallState>,
    started: Instant,
    deadline: Instant,
    trace: Option<Box<dyn Trace>>,
    reconciled: Reconciled,
    /// Whether it, or a step of it, may have changed something.
    may_have_acted: bool,
    /// Why it should begin nothing more, other than its deadline or a cancel.
    gives_up: Option<Code>,
}

/// An action that is answered `unknown` while its node still waits for the endpoint's answer.
struct LateAction {
    dispatch: Box<Dispatch>,
    overdue: Overdue,
}

/// What the ledger says to do next.
struct Next {
    effect: Effect,
    /// The ledger's mark at that time. A wait ends once the ledger has changed since.
    mark: u64,
}

impl<'s> Run<'s> {
    pub fn new(
        session: &'s CallSession,
        mut arrival: Arrival,
        ask: Ask,
        call: Arc<CallState>,
        started: Instant,
        deadline: Instant,
    ) -> Self {
        let observer = session.node().observer.as_ref();
        let parent = arrival.traceparent.as_deref();
        let state = arrival.tracestate.as_deref();
        let trace = observer.and_then(|observer| observer.trace(parent, state));
        arrival.traceparent = trace.as_ref().map(|trace| trace.traceparent()).or(arrival.traceparent.take());
        Self {
            session,
            arrival,
            ask,
            call,
            started,
            deadline,
            trace,
            reconciled: Reconciled::No,
            may_have_acted: false,
            gives_up: None,
        }
    }

    /// Carries out effects until the runtime has its reply. `mark` is the ledger's, as of the first `effect`.
    pub async fn drive(mut self, mut effect: Effect, mut mark: u64) {
        let mut late_action = None;
        if !matches!(effect, Effect::Answer(_)) {
            self.reply_pending_if_in_background();
        }
        loop {
            let next = match effect {
                Effect::Answer(answer) => break self.give_answer(*answer).await,
                Effect::Send(dispatch) => self.send(dispatch, &mut late_action).await,
                other => Box::pin(self.carry_out_and_resume(other, mark)).await,
            };
            match next {
                Some(next) => Next { effect, mark } = next,
                None => break,
            }
        }
        if let Some(late_action) = late_action {
            Box::pin(self.await_late_answer(*late_action)).await;
        }
    }

    /// Carries out a wait, a step or a look-up, and has the ledger decide again. None if the store failed, in which
    /// case the runtime has had its reply.
    async fn carry_out_and_resume(&mut self, effect: Effect, mark: u64) -> Option<Next> {
        match effect {
            Effect::Wait { until } => self.wait(until, mark).await,
            Effect::RunStep { tool, arguments, cancellable } => {
                let stop = if cancellable { self.arrival.stop.clone() } else { CancellationToken::new() };
                self.run_step(&tool, arguments, stop).await;
            }
            Effect::Reconcile { action, call } => {
                // The look-up takes its place among the tenant's invocations.
                self.arrival.admission = None;
                let own = self.session.call();
                let call = call.map_or_else(|| own.clone(), |id| own.tenant().call(&id));
                let asking = timeout_at(self.deadline, lookups::reconcile(call, action));
                self.arrival.stop.run_until_cancelled(asking).await;
                self.reconciled = Reconciled::Yes;
            }
            Effect::Send(_) | Effect::Answer(_) | Effect::RunAtCallEnd(_) | Effect::Drop => {}
        }
        let timed_out = (Instant::now() >= self.deadline).then_some(Code::Timeout);
        let cancelled = self.arrival.stop.is_cancelled().then_some(Code::Cancelled);
        let gives_up = self.gives_up.or(timed_out).or(cancelled);
        let event = Event::Resumed { ask: &self.ask, gives_up, reconciled: self.reconciled };
        match self.session.apply_by(event, self.started, self.deadline).await {
            Ok(applied) => first_effect(applied),
            Err(error) => {
                self.reply_unrecorded(error.clone());
                self.session.withdraw(std::slice::from_ref(&self.ask), &error).await;
                None
            }
        }
    }

    async fn wait(&self, until: Option<Time>, mark: u64) {
        let asked = until.map(|until| Duration::from_millis((until.0 - now().0).max(0) as u64));
        let wake_at = self.deadline.min(Instant::now() + asked.map_or(POLL_INTERVAL, |asked| asked.min(POLL_INTERVAL)));
        let stop = &self.arrival.stop;
        tokio::select! {
            biased;
            () = std::future::ready(()), if asked == Some(Duration::ZERO) => {}
            () = self.session.live().ledger.changed_since(mark) => {}
            () = stop.cancelled(), if !stop.is_cancelled() => {}
            () = sleep_until(wake_at) => {}
        }
    }

    async fn run_step(&mut self, tool: &str, arguments: Value, stop: CancellationToken) {
        let traceparent = self.arrival.traceparent.clone();
        let tracestate = self.arrival.tracestate.clone();
        let step = Invocation { traceparent, tracestate, ..Invocation::new(tool, arguments) };
        let cause = Cause::Step { parent: self.ask.id, deadline: self.deadline, stop };
        self.may_have_acted = true;
        if begin(self.session.call(), vec![step], cause).reply().await.is_err() {
            self.gives_up = Some(Code::Interrupted);
        }
    }

    fn send_options<'t>(&'t self, may_send: &'t (dyn Fn() -> bool + Sync)) -> SendOptions<'t> {
        let Arrival { stop, traceparent, tracestate, .. } = &self.arrival;
        SendOptions {
            started: self.started,
            deadline: self.deadline,
            stop,
            tool_call_id: self.ask.tool_call_id.as_deref(),
            traceparent: traceparent.as_deref(),
            tracestate: tracestate.as_deref(),
            may_send,
        }
    }

    /// Sends the request, and records how that ended.
    async fn send(&mut self, mut dispatch: Box<Dispatch>, late_action: &mut Option<Box<LateAction>>) -> Option<Next> {
        let mut prefetched = None;
        if let Some(ahead) = lookups::take_prefetched(self.session, &self.ask, &dispatch) {
            prefetched = Box::pin(ahead.ending(&self.arrival.stop, self.deadline)).await;
        }
        let is_prefetched = prefetched.is_some();
        let (ending, overdue) = match prefetched {
            Some(ending) => (ending, None),
            None => {
                let may_send = || self.session.may_send(&dispatch);
                self.session.exchange(&dispatch, self.send_options(&may_send)).run().await
            }
        };
        let may_have_arrived = ending.sent || dispatch.in_doubt;
        self.may_have_acted = dispatch.tool.effect().is_action() && may_have_arrived;
        let id = self.ask.id;
        let tool = dispatch.tool.clone();
        let next = match (dispatch.unrecorded.take(), overdue) {
            (Some(mut record), _) => {
                record.end(&ending, self.started.elapsed(), self.session.catalog().settings.log_content());
                record.detail.prefetched = is_prefetched;
                lookups::prefetch(self.session, &tool, &ending);
                let answer = FinalResult::unrecorded(&self.call.record.id, record, ending.outcome);
                return Some(Next { effect: Effect::Answer(Box::new(answer)), mark: 0 });
            }
            (None, Some(overdue)) => {
                *late_action = Some(Box::new(LateAction { dispatch, overdue }));
                Box::pin(self.record(Event::TimedOut { id, ending: &ending }, &ending)).await
            }
            (None, None) if is_prefetched => {
                Box::pin(self.record(Event::Prefetched { id, ending: &ending }, &ending)).await
            }
            (None, None) => Box::pin(self.record(Event::Answered { id, ending: &ending }, &ending)).await,
        };
        lookups::prefetch(self.session, &tool, &ending);
        next
    }

    /// Records how a request ended. If the store is slow, the runtime is answered first and this keeps trying, since
    /// the result exists nowhere else.
    async fn record(&mut self, event: Event<'_>, ending: &Ending) -> Option<Next> {
        let session = self.session;
        let mut recording = pin!(session.apply_until_stored(event, Some(self.started), Haste::Now(Urgency::Awaited)));
        let end_of_grace = self.deadline.max(Instant::now()) + RECORDING_GRACE;
        let until = end_of_grace.min(Instant::now() + RECORDING_TIMEOUT);
        let recorded = match timeout_at(until, &mut recording).await {
            Ok(recorded) => recorded,
            Err(_) => {
                self.reply_unrecorded(StoreError::Unavailable("a result could not be recorded in time".into()).into());
                recording.await
            }
        };
        match recorded {
            Ok(applied) => first_effect(applied),
            // The call has been erased, so there is nothing to record the result in.
            Err(Error::NotFound(_)) => {
                self.arrival.replier.reply(self.result(ending.outcome.clone()));
                None
            }
            Err(error) => {
                self.reply_unrecorded(error);
                None
            }
        }
    }

    /// Answers without the ledger. An error says that nothing was sent.
    fn reply_unrecorded(&mut self, error: Error) {
        self.arrival.admission = None;
        if self.may_have_acted {
            self.arrival.replier.reply(self.result(Outcome::unknown(Code::Interrupted)));
        } else {
            self.arrival.replier.fail(error);
        }
    }

    fn reply_pending_if_in_background(&mut self) {
        if self.ask.origin.is_outside() && self.is_background_tool() {
            self.arrival.replier.reply(self.result(Outcome::pending()));
        }
    }

    /// A result that the ledger did not give.
    fn result(&self, outcome: Outcome) -> ToolResult {
        let Ask { id, tool_call_id, name, .. } = &self.ask;
        let mut record =
            Record { id: *id, tool_call_id: tool_call_id.clone(), name: name.clone(), ..Record::default() };
        record.detail.replay_of = self.session.peek(|ledger, _| ledger.entry(*id)?.record.detail.replay_of).flatten();
        record.detail.micros = self.started.elapsed().as_micros() as u64;
        record.result(&self.call.record.id, outcome, Default::default())
    }

    /// Gives the runtime its result, and tells the ledger whether it took it.
    async fn give_answer(&mut self, FinalResult { result, mut record, is_recorded, wants_receipt }: FinalResult) {
        self.arrival.admission = None;
        self.report(&record);
        let id = self.ask.id;
        let status = result.status;
        let stop = &self.arrival.stop;
        let is_in_background = self.is_answered_on_the_stream();
        if !is_recorded {
            record.detail.unseen = stop.is_cancelled();
            if self.ask.is_rate_limited() {
                self.session.log_refusal(&self.call, record);
            } else {
                self.session.log(&self.call, record);
            }
        }
        let tracks_delivery = is_recorded && self.ask.origin.is_outside() && !is_in_background;
        if !tracks_delivery {
            return self.arrival.replier.reply(result);
        }
        let receipt = self.arrival.replier.reply_for_receipt(result).await;
        let was_taken = receipt.is_ok() && !stop.is_cancelled();
        if was_taken && !wants_receipt {
            return;
        }
        let event = if was_taken { Event::Delivered { id, status } } else { Event::Missed(id) };
        let _ = Box::pin(self.session.apply_until_stored(event, None, Haste::Lazy)).await;
    }

    fn is_background_tool(&self) -> bool {
        self.ask.tool.as_ref().is_some_and(|tool| tool.background)
    }

    fn is_answered_on_the_stream(&self) -> bool {
        !self.arrival.replier.is_awaited() && self.is_background_tool()
    }

    fn report(&mut self, record: &Record) {
        let report = Report { tenant_id: self.session.tenant_id(), call_id: &self.call.record.id, record };
        if let Some(observer) = &self.session.node().observer {
            observer.observe(&report);
        }
        if let Some(trace) = self.trace.take() {
            trace.end(&report);
        }
    }

    async fn await_late_answer(&mut self, LateAction { dispatch, overdue }: LateAction) {
        let id = self.ask.id;
        let late_answer = async {
            let ending = self.session.exchange(&dispatch, self.send_options(&|| false)).late_answer(overdue).await;
            self.session
                .apply_until_stored(Event::Answered { id, ending: &ending }, None, Haste::Now(Urgency::Awaited))
                .await
        };
        let asking = async {
            if dispatch.tool.reconcile.is_some() {
                lookups::reconcile(self.session.call().clone(), id).await;
            }
        };
        let _ = tokio::join!(late_answer, asking);
    }
}

fn first_effect(Applied { effects, mark, .. }: Applied) -> Option<Next> {
    effects.into_iter().next().map(|effect| Next { effect, mark })
}
