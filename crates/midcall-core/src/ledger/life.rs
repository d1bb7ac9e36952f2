//! An action's whole life: every event, and the state that it leads to.
//!
//! ```text
//! Requested ─▶ Waiting ─┬─▶ refused, or answered as a repeat ──────────────────▶ Done or InDoubt
//!                       ├─▶ Joined ─ the earlier one ends ─────────────────────▶ Done or InDoubt
//!                       ├─▶ RunningSteps ─ the last step ends, or one fails ───▶ Done or InDoubt
//!                       └─▶ Sending ─┬─ Answered ──────────────────────────────▶ Done or InDoubt
//!                                    ├─ NodeLost ──────────────────────────────▶ InDoubt
//!                                    └─ TimedOut ─▶ AwaitingLateAnswer ─ Answered ─▶ Done or InDoubt
//!
//! InDoubt ─ Settled, Reconciled, a late answer, or a resend that succeeds ─▶ Done
//! ```
//!
//! Which way an invocation leaves `Waiting` is for `decide.rs` to say, and `finish.rs` draws the consequences of a
//! result. Whether an action still stands is no state: `undo.rs` works it out from the undos that came after it.

use super::decide::{self, Decision, Reconciled};
use super::{
    Ask, Context, Delivery, Effect, Entry, Event, Ledger, Missing, Origin, Rejection, State, admit, delivery, finish,
    guards, leftover, order, prepare, reconcile, repeat, retell, retry, schedule, sharing, steps,
};
use crate::call::CallPatch;
use crate::id::{InvocationId, Time};
use crate::log::SettledBy;
use crate::outcome::{Code, Failure, Outcome, Status};
use crate::response::Ending;

type Applied<T = Vec<Effect>> = Result<T, Rejection>;

impl Ledger {
    /// What this event may need that the ledger does not hold. Ask again after fetching it, since it may lead to more.
    pub fn missing(&self, event: Event, context: &Context) -> Vec<Missing> {
        let (labels, id) = match event {
            Event::Requested(asks) => (retry::labels(asks), None),
            Event::Cancelled { label, .. } => (vec![label], None),
            Event::Resumed { ask, .. } => (Vec::new(), Some(ask.id)),
            Event::Answered { id, .. }
            | Event::Prefetched { id, .. }
            | Event::TimedOut { id, .. }
            | Event::Settled { id, .. }
            | Event::Missed(id) => (Vec::new(), Some(id)),
            Event::Reconciled { id, .. } => {
                let shares = self.entry(id).into_iter().flat_map(|action| &action.shares);
                return shares.map(|share| Missing::Shared(share.key.clone())).collect();
            }
            _ => return Vec::new(),
        };
        let bearers = self.entries().filter(|entry| entry.label.is_some_and(|label| labels.contains(&label)));
        let entries = bearers.chain(id.and_then(|id| self.entry(id)));
        let related = entries.flat_map(|entry| [entry.follows, entry.retries]).flatten().chain(id);
        let mut missing: Vec<_> = related.filter(|id| self.entry(*id).is_none()).map(Missing::Entry).collect();
        let archived = labels.iter().filter(|label| self.archived.contains(label));
        missing.extend(archived.copied().map(Missing::Labelled));
        if let Event::Requested(asks) = event {
            missing.extend(
                asks.iter()
                    .filter(|ask| repeat::has_become_once(self, ask))
                    .map(|ask| Missing::Named(ask.name.clone())),
            );
        }
        if let (Event::Resumed { ask, .. }, Some(entry)) = (event, id.and_then(|id| self.entry(id))) {
            missing.extend(sharing::keys_to_fetch(self, entry, ask, context).into_iter().map(Missing::Shared));
        }
        missing
    }

    /// Applies an event, and says what to do once its changes are stored.
    pub fn apply(&mut self, event: Event, context: &Context) -> Applied {
        match event {
            Event::Requested(asks) => return self.requested(asks, context),
            Event::Resumed { ask, gives_up, reconciled } => {
                let entry = self.take(ask.id).ok_or(Rejection::NoSuchEntry)?;
                return Ok(vec![self.resumed(entry, ask, gives_up, reconciled, context)]);
            }
            Event::Answered { id, ending } => return self.answered(id, ending, context),
            Event::Prefetched { id, ending } => {
                self.entry_mut(id).into_iter().for_each(|entry| entry.record.detail.prefetched = true);
                return self.answered(id, ending, context);
            }
            Event::TimedOut { id, ending } => return self.timed_out(id, ending, context),
            Event::Ended => return Ok(schedule::end_call(self, context)),
            Event::Woken { last_used, is_suspended: true } => {
                return Ok(schedule::wake_suspended(self, last_used, context));
            }
            Event::Woken { last_used, is_suspended: false } => return Ok(schedule::wake(self, last_used, context)),
            // The rest call for nothing to be done.
            Event::Erasing => schedule::close_call(self, context.now),
            Event::Delivered { id, status } => delivery::delivered(self, id, status),
            Event::Missed(id) => delivery::missed(self, id),
            Event::Cancelled { label, bearer, holds } => {
                let is_for_an_entry = delivery::cancelled(self, label, bearer);
                if holds && !is_for_an_entry && bearer.is_none() {
                    delivery::hold_cancel(self, label, context.now);
                }
            }
            Event::CancelServed(label) => _ = delivery::take_held_cancel(self, label, context.now),
            Event::Settled { id, ending } => self.settled(id, ending, context)?,
            Event::Reconciled { id, candidates } => {
                if let Some(ending) = reconcile::choose(self, id, candidates, context) {
                    self.overrule(id, ending, SettledBy::Reconcile, context);
                }
            }
            Event::Withdrawn(ids) => self.withdrawn(ids, context),
            Event::NodeLost { id, node } => self.node_lost(id, node, context),
            Event::Patched(patch) => self.patched(patch, context)?,
            Event::TurnBegan(turn) => {
                self.refuse_if_ended()?;
                self.set_turn(turn.max(self.call.record.turn));
            }
        }
        Ok(Vec::new())
    }

    /// Each invocation takes its place in the order, and goes as far as it can.
    fn requested(&mut self, asks: &[Ask], context: &Context) -> Applied {
        let batch = retry::Batch::of(self, asks);
        let has_ended = self.call.record.ended_at.is_some();
        let is_too_late = has_ended && !admit::has_retry(self, &batch, context);
        for ask in asks {
            match ask.origin {
                Origin::CallEnd => schedule::begin_end_tool(self, &ask.name)?,
                Origin::Step(parent) => steps::check_parent(self, parent)?,
                _ if is_too_late => return Err(Rejection::CallEnded),
                Origin::Model | Origin::Runtime | Origin::CallStart | Origin::Reconcile => {}
            }
        }
        admit::protect(self, asks, context);
        asks.iter().for_each(|ask| repeat::keep_recalled(self, ask));
        let request = |(index, ask): (usize, &Ask)| {
            let (entry, refusal) = admit::admit(self, &batch, index, context);
            let decision = decide::decide(self, &entry, ask, refusal, Reconciled::No, context);
            if admit::needs_entry(self, &entry, ask, &decision, &batch, context) {
                self.carry_out(entry, ask, decision, context)
            } else {
                admit::without_entry(self, entry, ask, decision, context)
            }
        };
        Ok(asks.iter().enumerate().map(request).collect())
    }

    fn resumed(
        &mut self,
        mut entry: Box<Entry>,
        ask: &Ask,
        gives_up: Option<Code>,
        reconciled: Reconciled,
        context: &Context,
    ) -> Effect {
        let decision = match entry.state {
            State::Waiting | State::Joined => {
                let refusal = entry.retries.and_then(|_| admit::accept(self, ask, context).err());
                decide::decide(self, &entry, ask, refusal, reconciled, context)
            }
            State::RunningSteps => steps::next(self, &entry, ask, context),
            State::Sending | State::AwaitingLateAnswer | State::InDoubt | State::Done => {
                self.put_back(entry);
                self.release_waiters(ask.id, context);
                return delivery::answer(self, ask.id, context);
            }
        };
        let is_cancelled = gives_up == Some(Code::Cancelled) || delivery::is_unwanted(self, &entry);
        let stays_as_it_is = match (&decision, entry.state) {
            (Decision::Wait { .. }, State::Waiting) => true,
            (Decision::Join(earlier), State::Joined) => entry.follows == Some(earlier.action),
            _ => false,
        };
        if entry.state == State::Joined
            && matches!(decision, Decision::Wait { .. } | Decision::Send(_) | Decision::RunSteps { .. })
        {
            // What it joined came to nothing.
            entry.state = State::Waiting;
            repeat::stop_following(&mut entry);
        }
        match decision {
            Decision::End(_) => self.carry_out(entry, ask, decision, context),
            _ if let Some(code) = gives_up.filter(|code| *code != Code::Cancelled) => {
                self.give_up(entry, code, context)
            }
            // What has been set going is seen through.
            Decision::Join(_) | Decision::RunStep { cancellable: false, .. } if !stays_as_it_is => {
                self.carry_out(entry, ask, decision, context)
            }
            Decision::Join(_) => self.go_on_waiting(entry, None),
            _ if is_cancelled => self.give_up(entry, Code::Cancelled, context),
            Decision::Wait { until } if stays_as_it_is => self.go_on_waiting(entry, until),
            _ => self.carry_out(entry, ask, decision, context),
        }
    }

    fn go_on_waiting(&mut self, entry: Box<Entry>, until: Option<Time>) -> Effect {
        self.put_back(entry);
        Effect::Wait { until }
    }

    /// The ways out of `Waiting`, `Joined` and `RunningSteps`.
    fn carry_out(&mut self, mut entry: Box<Entry>, ask: &Ask, decision: Decision, context: &Context) -> Effect {
        let runs_in_background = ask.origin.is_outside() && ask.tool.as_ref().is_some_and(|tool| tool.background);
        entry.background |= runs_in_background && !matches!(decision, Decision::End(_));
        let effect = match decision {
            Decision::Wait { until } => {
                entry.state = State::Waiting;
                repeat::stop_following(&mut entry);
                Effect::Wait { until }
            }
            Decision::Reconcile { action, call } => Effect::Reconcile { action, call },
            Decision::Join(earlier) => {
                entry.state = State::Joined;
                repeat::follow(&mut entry, earlier);
                Effect::Wait { until: None }
            }
            Decision::Send(prepared) => {
                entry.state = State::Sending;
                self.begin(&mut entry, prepared.resends, ask, context);
                Effect::Send(prepare::dispatch(self, &mut entry, *prepared))
            }
            Decision::RunSteps { goes_on_from } => {
                entry.state = State::RunningSteps;
                self.begin(&mut entry, goes_on_from, ask, context);
                let first_step = steps::next(self, &entry, ask, context);
                return self.carry_out(entry, ask, first_step, context);
            }
            Decision::RunStep { tool, arguments, cancellable } => Effect::RunStep { tool, arguments, cancellable },
            Decision::End(unsent) => {
                prepare::show_arguments(self, &mut entry, ask, context);
                let ending = unsent.record(self, &mut entry);
                finish::end(self, entry, &ending, context);
                return delivery::answer(self, ask.id, context);
            }
        };
        prepare::show_arguments(self, &mut entry, ask, context);
        self.put(entry);
        effect
    }

    /// From here on the invocation may take effect. If it `resends` an action in doubt, it takes that one's place.
    fn begin(&mut self, entry: &mut Entry, resends: Option<InvocationId>, ask: &Ask, context: &Context) {
        repeat::stop_following(entry);
        entry.sent_at = Some(context.now.0);
        entry.finished_before = self.head.finished;
        entry.lasting |= ask.tool.as_deref().is_some_and(|tool| repeat::outlasts_sighting(tool, context.catalog));
        entry.lasting |= leftover::may_finish_a_run(self, entry, context.catalog);
        if entry.is_action() {
            self.head_mut().latest_action = self.head.latest_action.max(entry.position);
        }
        if let Some(first) = resends {
            repeat::take_over(self, entry, first, context);
        }
        delivery::drop_news_of_failures(self, entry);
        guards::record_use(self, entry, context);
        sharing::claim(self, entry, ask, context);
    }

    /// An invocation that has sent nothing stops waiting: its deadline came, it was cancelled, or its node died.
    fn give_up(&mut self, mut entry: Box<Entry>, code: Code, context: &Context) -> Effect {
        let (id, failure) = (entry.id(), Failure::from(code));
        let ending = match entry.state {
            State::RunningSteps => steps::stop(self, &entry, failure),
            State::Joined => retell::still_running(self, &entry, Outcome::unknown(failure), context),
            _ if code == Code::Timeout => Ending::unsent(Outcome::error(Failure::new(code, order::WAITED_IN_VAIN))),
            _ => Ending::unsent(Outcome::error(failure)),
        };
        if code == Code::Timeout && entry.state == State::Waiting {
            schedule::return_end_tool(self, &entry);
        }
        entry.record.detail.request = None;
        finish::end(self, entry, &ending, context);
        delivery::answer(self, id, context)
    }

    fn answered(&mut self, id: InvocationId, ending: &Ending, context: &Context) -> Applied {
        let entry = self.take(id).ok_or(Rejection::NoSuchEntry)?;
        if entry.state == State::Sending {
            finish::end(self, entry, ending, context);
            return Ok(self.answer_or_reconcile(id, context));
        }
        // The answer is late, or this node was taken for dead. If a resend has gone since, that is the action now.
        let action = entry.action();
        let was_awaited = entry.state == State::AwaitingLateAnswer;
        self.put_back(entry);
        let status = ending.outcome.status;
        let is_conclusive = status == Status::Ok || (status == Status::Error && action == id);
        if is_conclusive && self.entry(action).is_some_and(|action| yields_to_answer(action, status)) {
            self.overrule(action, ending, SettledBy::LateAnswer, context);
        } else if was_awaited {
            self.stop_listening(id);
        }
        if let Some(entry) = self.entry_mut(id) {
            finish::record_attempts(entry, ending);
        }
        Ok(vec![delivery::answer(self, id, context)])
    }

    fn timed_out(&mut self, id: InvocationId, ending: &Ending, context: &Context) -> Applied {
        let entry = self.take(id).ok_or(Rejection::NoSuchEntry)?;
        match entry.state {
            State::Sending => finish::end(self, entry, ending, context),
            _ => self.put_back(entry),
        }
        if let Some(entry) = self.entry_mut(id).filter(|entry| entry.state == State::InDoubt && entry.was_sent()) {
            entry.state = State::AwaitingLateAnswer;
            entry.owner = context.node;
            entry.record.detail.awaited = true;
            finish::record_attempts(entry, ending);
        }
        self.release_waiters(id, context);
        Ok(vec![delivery::answer(self, id, context)])
    }

    /// For an action whose answer was lost, once nobody is looking it up on its invocation's behalf.
    fn release_waiters(&mut self, id: InvocationId, context: &Context) {
        if let Some(setter) = self.take(id) {
            order::release_waiters(self, &setter, context);
            self.put_back(setter);
        }
    }

    fn stop_listening(&mut self, id: InvocationId) {
        if let Some(entry) = self.entry_mut(id) {
            entry.state = State::InDoubt;
            entry.record.detail.awaited = false;
        }
    }

    /// The business's own system may know at once what became of an action whose answer was lost.
    fn answer_or_reconcile(&mut self, id: InvocationId, context: &Context) -> Vec<Effect> {
        match self.entry(id).and_then(|entry| entry.reconcile) {
            Some(_) => vec![Effect::Reconcile { action: id, call: None }],
            None => vec![delivery::answer(self, id, context)],
        }
    }

    fn settled(&mut self, id: InvocationId, ending: &Ending, context: &Context) -> Applied<()> {
        let entry = self.entry(id).ok_or(Rejection::NoSuchEntry)?;
        let action = entry.follows.and_then(|action| self.entry(action)).unwrap_or(entry);
        if !matches!(action.state, State::AwaitingLateAnswer | State::InDoubt) {
            return Err(Rejection::NotUnknown);
        }
        let ending = steps::with_steps_done(self, action, ending);
        self.overrule(action.id(), &ending, SettledBy::Person, context);
        Ok(())
    }

    /// Gives an action that has a result another.
    fn overrule(&mut self, id: InvocationId, ending: &Ending, by: SettledBy, context: &Context) {
        if let Some(entry) = self.take(id) {
            finish::settle(self, entry, ending, by, context);
        }
    }

    fn withdrawn(&mut self, ids: &[InvocationId], context: &Context) {
        // A commit that is still on its way must find the version changed.
        self.head_mut();
        for mut entry in ids.iter().filter_map(|id| self.take(*id)).collect::<Vec<_>>() {
            let id = entry.id();
            let may_have_acted = entry.record.detail.resend_of.is_some() || !entry.steps.is_empty();
            if may_have_acted || (entry.was_sent() && !entry.is_in_flight()) {
                self.put_back(entry);
                self.node_lost(id, context.node, context);
                continue;
            }
            if entry.is_in_flight() {
                entry.record.status = Status::Error;
                guards::return_use(self, &entry);
                order::release_waiters(self, &entry, context);
                schedule::return_end_tool(self, &entry);
            }
            // Its retries would otherwise lose their way to the first try, and be sent as new.
            self.change_each(|later| later.retries == Some(id), |later| later.retries = entry.retries);
            steps::withdraw(self, &entry);
            self.changes.entries.remove(&id);
            self.changes.removed.push(id);
        }
    }

    fn node_lost(&mut self, id: InvocationId, node: i64, context: &Context) {
        let Some(entry) = self.take(id) else { return };
        if entry.open_on() != Some(node) {
            return self.put_back(entry);
        }
        let awaits_receipt = matches!(entry.delivery, Delivery::Owed | Delivery::OnItsWay { .. });
        // A sequence that is run again goes on from where it stopped.
        let is_safe_to_run_again =
            matches!(entry.state, State::Waiting | State::RunningSteps) || (entry.is_in_flight() && !entry.is_action());
        if is_safe_to_run_again {
            schedule::return_end_tool(self, &entry);
        }
        match entry.state {
            State::Waiting | State::Joined | State::RunningSteps => {
                self.give_up(entry, Code::Interrupted, context);
            }
            State::Sending => {
                let outcome = Outcome::failed(Code::Interrupted.into(), entry.is_action());
                finish::end(self, entry, &Ending { sent: true, ..Ending::unsent(outcome) }, context);
            }
            State::AwaitingLateAnswer => {
                self.put_back(entry);
                self.stop_listening(id);
            }
            State::InDoubt | State::Done => self.put_back(entry),
        }
        self.release_waiters(id, context);
        reconcile::hasten(self, id, context.now);
        if awaits_receipt {
            delivery::missed(self, id);
        }
    }

    fn patched(&mut self, patch: &CallPatch, context: &Context) -> Applied<()> {
        self.refuse_if_ended()?;
        let mut call = crate::call::CallState::clone(&self.call);
        call.patch(patch.clone()).map_err(Rejection::Invalid)?;
        call.protect(context.catalog);
        *self.call_mut() = call;
        if patch.turn.is_some() {
            self.head_mut().has_turns = true;
            self.head_mut().turn_reached = 0;
        }
        order::record_patch(self, patch.vars.iter().flat_map(|vars| vars.keys()), context);
        Ok(())
    }

    pub(super) fn set_turn(&mut self, turn: u32) {
        let before = self.call.record.turn;
        if turn != before {
            self.head_mut().turn_reached = if turn < before { before.max(self.head.turn_reached) } else { 0 };
            self.call_mut().record.turn = turn;
        }
        if !self.head.has_turns {
            self.head_mut().has_turns = true;
        }
    }

    fn refuse_if_ended(&self) -> Applied<()> {
        if self.call.record.ended_at.is_some() { Err(Rejection::CallEnded) } else { Ok(()) }
    }
}

/// The endpoint's own word outweighs an inference, and a person's word that nothing happened.
fn yields_to_answer(action: &Entry, answer: Status) -> bool {
    match (action.state, action.record.detail.settled_by) {
        (State::AwaitingLateAnswer | State::InDoubt, _) | (State::Done, Some(SettledBy::Reconcile)) => true,
        (State::Done, Some(SettledBy::Person)) => action.status() == Status::Error && answer == Status::Ok,
        _ => false,
    }
}
