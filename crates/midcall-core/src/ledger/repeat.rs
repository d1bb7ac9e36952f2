//! Repeats: what to do with an action that is identical to an earlier one. The table is in [`judge`].

use std::time::Duration;

use super::decide::{Decision, Reconciled};
use super::identity::{differs, is_identical};
use super::undo::{self, Standing};
use super::{
    Ask, Context, Delivery, Entry, Ledger, State, guards, job, leftover, order, rerun, retell, sharing, steps,
};
use crate::call::CallState;
use crate::catalog::Catalog;
use crate::id::{InvocationId, Time};
use crate::outcome::{Code, Failure, Status};
use crate::spec::{Effect, Retry};
use crate::tool::Tool;

/// How long a repeat waits to learn whether the model saw the earlier result. One that is still on its way by then,
/// as in a batch that this very repeat holds up, has not been seen.
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Repeat<'l> {
    New,
    Resend(&'l Entry),
    Decided(Decision),
}

/// The action that an invocation shares the result of.
#[derive(Clone)]
pub struct Earlier {
    pub action: InvocationId,
    /// The call that made it, if that is another.
    pub call: Option<String>,
    /// Whether the invocation is a retry.
    pub is_retried: bool,
}

impl Earlier {
    pub fn in_this_call(action: &Entry) -> Self {
        Self { action: action.id(), call: None, is_retried: false }
    }
}

/// Whether the model had an action's present result in view when it asked again.
#[derive(Clone, Copy)]
enum Seen {
    No,
    /// The result is on its way, and is worth waiting for until then.
    NotYet(Time),
    InTurn(u32),
}

pub fn decide<'l>(
    ledger: &'l Ledger,
    entry: &Entry,
    tool: &Tool,
    call: &CallState,
    reconciled: Reconciled,
    context: &Context,
) -> Repeat<'l> {
    if !entry.is_action() {
        return Repeat::New;
    }
    let key = tool.across_calls.as_ref().and_then(|across| across.key(call));
    let is_same_caller = |earlier: &Entry| {
        earlier.shares.is_empty() || key.as_ref().is_none_or(|key| earlier.shares.iter().any(|share| share.key == *key))
    };
    let is_identical = |earlier: &Entry| is_identical(ledger, tool, entry, earlier, context.catalog);
    let standing = |action: &Entry| rerun::standing(ledger, action, tool, key.as_deref(), context);
    let mut identical = ledger.entries().rev().filter(|earlier| is_identical(earlier) && is_same_caller(earlier));
    if let Some(latest) = identical.next() {
        let earlier = rerun::own_write(ledger, entry, latest, identical, context).unwrap_or(latest);
        if let Some(decision) = beside_another_job(ledger, entry, earlier, context) {
            return Repeat::Decided(decision);
        }
        let repeat = match unfinished(earlier, Earlier::in_this_call(earlier), standing(earlier), reconciled) {
            Some(decision) => Repeat::Decided(decision),
            None => judge(ledger, entry, tool, earlier, standing(earlier), key.as_deref(), context),
        };
        if !matches!(repeat, Repeat::New) {
            return repeat;
        }
    }
    let Some(shared) = key.as_deref().and_then(|key| sharing::latest(key, tool, is_identical, context)) else {
        return Repeat::New;
    };
    // Whoever has not shown who they are must not learn even that there is something to learn.
    if let Err(refusal) = guards::check_after(ledger, entry, tool, context) {
        return Repeat::Decided(refusal.into());
    }
    let (action, standing) = (&shared.entry, standing(&shared.entry));
    let earlier = Earlier { action: action.id(), call: Some(shared.call_id.clone()), is_retried: false };
    if let Some(decision) = unfinished(action, earlier.clone(), standing, reconciled) {
        return Repeat::Decided(decision);
    }
    let newer_to_undo = undo::newer_action(ledger, entry, action, key.as_deref(), context);
    match (standing, action.status()) {
        (Standing::Undone, _) => Repeat::New,
        (Standing::Unclear(undo), Status::Ok) => maybe_done(ledger, entry, action, undo, context),
        (_, Status::Ok) if newer_to_undo.is_some() => maybe_done(ledger, entry, action, newer_to_undo, context),
        _ => Repeat::Decided(retell::from_earlier_call(ledger, action, earlier, context).into()),
    }
}

/// A step that looks just like another job's write cannot share its result. Nor is it sent before the model has seen
/// that one, since the two may be one refund.
fn beside_another_job(ledger: &Ledger, step: &Entry, write: &Entry, context: &Context) -> Option<Decision> {
    let sequence = steps::ancestry(ledger, step).nth(1)?;
    let other = job::other_with(ledger, sequence, write, context)?;
    // Only its end shows whether the write is left over. Waiting for a later run too could leave both waiting.
    if write.is_in_flight() || (other.is_in_flight() && other.position < sequence.position) {
        return Some(Decision::Wait { until: None });
    }
    match (write.status(), seen(ledger, write, step, context)) {
        (Status::Ok, Seen::No) => {
            Some(retell::already_done(ledger, write, step, &succeeded_since(ledger, write), context).into())
        }
        (Status::Unknown, _) => {
            let message = "Just the same was sent for an earlier request, and is in doubt. Finish that one first.";
            Some(Failure::new(Code::MaybeDone, message).into())
        }
        _ => None,
    }
}

/// The repeat waits for an action that is still running, and asks the business about one in doubt.
fn unfinished(action: &Entry, earlier: Earlier, standing: Standing, reconciled: Reconciled) -> Option<Decision> {
    let is_worth_asking = action.reconcile.is_some() && !matches!(standing, Standing::Undone);
    if is_worth_asking && reconciled == Reconciled::No {
        return Some(Decision::Reconcile { action: earlier.action, call: earlier.call });
    }
    action.is_running().then_some(Decision::Join(earlier))
}

/// The table, for an `earlier` action of this call that ended `ok` or `unknown`.
fn judge<'l>(
    ledger: &Ledger,
    entry: &Entry,
    tool: &Tool,
    earlier: &'l Entry,
    standing: Standing,
    caller: Option<&str>,
    context: &Context,
) -> Repeat<'l> {
    let since = succeeded_since(ledger, earlier);
    let seen = seen(ledger, earlier, entry, context);
    let given_again = || Repeat::Decided(retell::replay(ledger, earlier, entry, context).into());
    let done = || Repeat::Decided(retell::already_done(ledger, earlier, entry, &since, context).into());
    let effect = if tool.steps.is_empty() { tool.effect() } else { rerun::effect(ledger, earlier, tool) };
    let newer_to_undo = undo::newer_action(ledger, entry, earlier, caller, context);
    let undoes_something_new = newer_to_undo.is_some() && effect != Effect::Once;
    let is_partly_done = !tool.steps.is_empty() && earlier.status() == Status::Unknown;
    if (matches!(standing, Standing::Undone) && !is_partly_done) || undoes_something_new {
        return Repeat::New;
    }
    if effect == Effect::Idempotent && has_rival_in_flight(ledger, entry, earlier) {
        return Repeat::Decided(Decision::Wait { until: None });
    }
    if earlier.status() == Status::Unknown {
        return match (effect, seen) {
            _ if !rerun::fits_definition(ledger, earlier, tool) => given_again(),
            _ if differs(ledger, tool, entry, earlier, context.catalog) => {
                if leftover::is_corrected_by(ledger, earlier, entry, context) { Repeat::New } else { given_again() }
            }
            _ if !tool.steps.is_empty() => Repeat::Resend(earlier),
            (Effect::Once, _) => given_again(),
            // Under the old key, an endpoint would only repeat its old answer.
            (Effect::Idempotent, _) if since.iter().any(|other| may_reverse(other, tool, context)) => Repeat::New,
            (Effect::Read | Effect::Idempotent, _) => Repeat::Resend(earlier),
            (Effect::Write, _) if tool.rules.retry == Retry::Always => Repeat::Resend(earlier),
            (Effect::Write, Seen::NotYet(until)) => Repeat::Decided(Decision::Wait { until: Some(until) }),
            (Effect::Write, Seen::InTurn(turn)) if entry.record.detail.turn > turn => Repeat::Resend(earlier),
            (Effect::Write, _) => given_again(),
        };
    }
    match (effect, seen, standing) {
        (Effect::Once, _, Standing::Unclear(undo)) => maybe_done(ledger, entry, earlier, undo, context),
        // A second refund must not be sent by a slip, and yet the newer charge has not been refunded.
        (Effect::Once, ..) if newer_to_undo.is_some() => maybe_done(ledger, entry, earlier, newer_to_undo, context),
        (Effect::Once, ..) => done(),
        (_, Seen::InTurn(_), _) | (Effect::Read, ..) => Repeat::New,
        (Effect::Idempotent, _, Standing::Unclear(_)) => Repeat::New,
        (Effect::Idempotent, ..) if may_be_overwritten(ledger, earlier) => Repeat::New,
        (_, Seen::NotYet(until), _) => Repeat::Decided(Decision::Wait { until: Some(until) }),
        (_, Seen::No, Standing::Unclear(undo)) => maybe_done(ledger, entry, earlier, undo, context),
        (_, Seen::No, _) if since.is_empty() => given_again(),
        (_, Seen::No, _) => done(),
    }
}

/// What a repeat that joined an action in flight does once that has ended. None if it is to be decided afresh.
pub fn after_joining(
    ledger: &Ledger,
    entry: &Entry,
    tool: &Tool,
    reconciled: Reconciled,
    context: &Context,
) -> Option<Decision> {
    let action = ledger.entry(entry.follows?).filter(|_| entry.state == State::Joined && entry.retries.is_none())?;
    if let Some(decision) = unfinished(action, Earlier::in_this_call(action), Standing::Stands, reconciled) {
        return Some(decision);
    }
    let was_given_up = matches!(action.record.outcome().code(), Some(Code::Cancelled | Code::Interrupted));
    if action.status() == Status::Error && (was_given_up || differs(ledger, tool, entry, action, context.catalog)) {
        return None;
    }
    let stands = || matches!(undo::standing(ledger, action, tool, action.caller(), context), Standing::Stands);
    if action.status() == Status::Ok && !stands() {
        return None;
    }
    let may_be_outdated = || may_be_overwritten(ledger, action) || has_rival_in_flight(ledger, entry, action);
    if tool.effect() == Effect::Idempotent && action.status() == Status::Ok && may_be_outdated() {
        return None;
    }
    Some(retell::replay(ledger, action, entry, context).into())
}

/// Whether another action has taken effect since this one was sent, or may have.
fn may_be_overwritten(ledger: &Ledger, action: &Entry) -> bool {
    ledger.head.finished > action.finished_before + 1
}

/// In `[set X, set Y, set X]`, the last must come after Y.
fn has_rival_in_flight(ledger: &Ledger, repeat: &Entry, earlier: &Entry) -> bool {
    let is_between = |other: &Entry| earlier.position < other.position && other.position < repeat.position;
    let is_rival = |other: &Entry| other.name() == repeat.name() && other.state == State::Sending;
    ledger.entries().any(|other| is_between(other) && is_rival(other))
}

fn may_reverse(other: &str, tool: &Tool, context: &Context) -> bool {
    other == tool.name || context.catalog.tool(other).is_some_and(|other| order::are_ordered(tool, other))
}

fn seen(ledger: &Ledger, action: &Entry, repeat: &Entry, context: &Context) -> Seen {
    if let Some(sequence) = steps::ancestry(ledger, repeat).nth(1) {
        // A sequence that lists a step twice means it.
        if steps::actions_shown(ledger, steps::outermost(ledger, sequence).id()).contains(&action.id()) {
            return Seen::InTurn(repeat.record.detail.turn);
        }
        // A model that asks for a job to be finished does not mean what is done of it again.
        if action.status() == Status::Ok && leftover::is_left_for(ledger, sequence, action, context) {
            return Seen::No;
        }
    }
    let before = action.sightings.iter().filter(|sighting| sighting.position < repeat.position);
    if let Some(turn) = before.map(|sighting| sighting.turn).min() {
        return Seen::InTurn(turn);
    }
    let giving = ledger.entries().filter(|entry| entry.action() == action.id());
    let waits = giving.filter_map(|entry| match entry.delivery {
        Delivery::OnItsWay { status, position, since } if status == action.status() && position < repeat.position => {
            Some(Time(since) + RECEIPT_TIMEOUT)
        }
        _ => None,
    });
    waits.max().filter(|until| context.now < *until).map_or(Seen::No, Seen::NotYet)
}

/// The tools whose actions have succeeded since this one ended, in the order of their latest success.
fn succeeded_since(ledger: &Ledger, action: &Entry) -> Vec<String> {
    let mut later: Vec<_> = ledger.head.successes.iter().filter(|(_, place)| **place > action.finished).collect();
    later.sort_by_key(|(_, place)| **place);
    later.into_iter().map(|(tool, _)| tool.clone()).collect()
}

/// An undo may or may not have freed the action. The model is told so once, and may then ask again.
fn maybe_done<'l>(
    ledger: &Ledger,
    repeat: &Entry,
    action: &Entry,
    undo: Option<&Entry>,
    context: &Context,
) -> Repeat<'l> {
    let has_been_seen = |warning: &Entry| {
        let is_current = warning.warns_of == Some(action.id()) && undo.is_none_or(|undo| undo.id() < warning.id());
        let delivery = steps::outermost(ledger, warning).delivery;
        is_current && matches!(delivery, Delivery::Seen { position } if position < repeat.position)
    };
    if ledger.entries().any(has_been_seen) {
        return Repeat::New;
    }
    Repeat::Decided(retell::maybe_done(ledger, action, undo, context).into())
}

pub fn follow(entry: &mut Entry, earlier: Earlier) {
    entry.follows = Some(earlier.action);
    entry.retries = entry.retries.filter(|_| earlier.is_retried);
    entry.record.detail.replay_of = Some(earlier.action);
    entry.record.detail.earlier_call = earlier.call;
}

pub fn stop_following(entry: &mut Entry) {
    entry.follows = None;
    entry.retries = None;
    entry.record.detail.replay_of = None;
    entry.record.detail.earlier_call = None;
}

/// A resend and the action that it repeats are one action, which the resend stands for from now on.
pub fn take_over(ledger: &mut Ledger, resend: &mut Entry, first: InvocationId, context: &Context) {
    let Some(action) = ledger.entry(first) else { return };
    resend.record.detail.resend_of = Some(first);
    resend.sent_at = action.sent_at;
    resend.lasting |= action.lasting;
    match context.catalog.tool(action.name()).filter(|tool| !tool.steps.is_empty()) {
        Some(tool) => {
            rerun::go_on_from(ledger, resend, action, tool, context);
            rerun::renew_kept_steps(ledger, resend, context);
        }
        None => resend.variables = action.variables.clone(),
    }
    ledger.change_each(
        |entry| entry.id() == first || entry.follows == Some(first),
        |entry| {
            entry.follows = Some(resend.id());
            entry.sent = None;
            entry.reconcile = None;
            entry.is_news = false;
        },
    );
}

/// Whether an action of this tool can matter to a later one even after the model has seen its result.
pub fn outlasts_sighting(tool: &Tool, catalog: &Catalog) -> bool {
    tool.effect() == Effect::Once
        || !tool.undos.is_empty()
        || tool.reconcile.is_some()
        || !tool.steps.is_empty()
        || catalog.is_undo(&tool.name)
}

/// Whether the tool was made a `once` after an action of it had been seen and archived.
pub fn has_become_once(ledger: &Ledger, ask: &Ask) -> bool {
    let is_once = ask.tool.as_ref().is_some_and(|tool| tool.effect() == Effect::Once);
    let is_kept = |place: &u64| ledger.entries().rev().any(|entry| entry.finished == *place && entry.lasting);
    is_once && ledger.head.successes.get(&ask.name).is_some_and(|latest| !is_kept(latest))
}

/// From now on, such a tool's actions stay in mind.
pub fn keep_recalled(ledger: &mut Ledger, ask: &Ask) {
    if has_become_once(ledger, ask) {
        ledger.change_each(|entry| entry.name() == ask.name && entry.was_sent(), |entry| entry.lasting = true);
    }
}
