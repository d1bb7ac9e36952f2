//! What follows from a result: variables, history, guards' memory, notices, and the repeats that share it.

use super::{Context, Entry, Ledger, Origin, State, delivery, guards, order, reconcile, retell, steps};
use crate::call::Found;
use crate::id::InvocationId;
use crate::log::{SettledBy, Told, Verdict};
use crate::mask::MASK;
use crate::notice;
use crate::outcome::{Code, Outcome, Status};
use crate::response::Ending;
use crate::stats::Tally;

/// Gives an invocation that is in flight its result.
pub fn end(ledger: &mut Ledger, mut entry: Box<Entry>, ending: &Ending, context: &Context) {
    entry.record.end(ending, context.elapsed, context.catalog.settings.log_content());
    ledger.changes.tallies.extend(Tally::of(&entry.record));
    let was_not_sent = entry.state == State::Sending && !ending.sent;
    let has_only_asked = entry.state == State::RunningSteps && ending.outcome.code() == Some(Code::NeedsConfirmation);
    if was_not_sent || has_only_asked {
        guards::return_use(ledger, &entry);
    }
    conclude(ledger, &mut entry, ending, context);
    if entry.was_sent() {
        take_place_in_history(ledger, &mut entry, context);
    }
    if entry.follows.is_none() {
        ledger.notify(notice::Event::Completed, &entry, context);
    }
    if !entry.holds_up_others() {
        order::release_waiters(ledger, &entry, context);
    }
    steps::step_ended(ledger, &entry);
    steps::release_reads(ledger, &mut entry);
    let resend = entry.record.detail.resend_of.map(|_| entry.id());
    pass_on(ledger, entry, context);
    if let Some(resend) = resend {
        settle_sequences(ledger, resend, SettledBy::Resend, context);
    }
}

/// Gives an action that has a result another.
pub fn settle(ledger: &mut Ledger, mut entry: Box<Entry>, ending: &Ending, by: SettledBy, context: &Context) {
    let status_before = entry.status();
    replace_result(&mut entry, ending, context);
    ledger.changes.tallies.extend(Tally::correction(&entry.record, status_before));
    entry.record.detail.settled_by = Some(by);
    if by == SettledBy::Person {
        entry.record.detail.verdict = Some(Verdict { status: ending.outcome.status, at: context.now });
    }
    if status_before == Status::Ok && entry.status() != Status::Ok {
        // What `reconcile` found was somebody else's.
        entry.found.iter_mut().for_each(|found| found.value = None);
        order::set_variables(ledger, &mut entry, context);
    }
    conclude(ledger, &mut entry, ending, context);
    if by == SettledBy::LateAnswer {
        take_place_in_history(ledger, &mut entry, context);
    } else if entry.status() == Status::Ok {
        // This settles what happened back then, so the action keeps its place.
        record_success(ledger, &entry);
    }
    if entry.status() != status_before {
        entry.sightings.clear();
        ledger.notify(notice::Event::Settled, &entry, context);
    }
    steps::step_ended(ledger, &entry);
    let id = entry.id();
    pass_on(ledger, entry, context);
    settle_sequences(ledger, id, by, context);
}

/// Settles each sequence that lacked only this action's success, whether its step made the action or repeated it.
fn settle_sequences(ledger: &mut Ledger, action: InvocationId, by: SettledBy, context: &Context) {
    let sharing_it = ledger.entries().filter(|entry| entry.action() == action);
    for origin in sharing_it.map(|entry| entry.origin).collect::<Vec<_>>() {
        if let Origin::Step(parent) = origin
            && let Some(ending) = steps::completed(ledger, parent, context)
            && let Some(parent) = ledger.take(parent)
        {
            settle(ledger, parent, &ending, by, context);
        }
    }
}

/// The log keeps what the model was told beside what is known now.
fn replace_result(entry: &mut Entry, ending: &Ending, context: &Context) {
    let record = &mut entry.record;
    let has_been_told = entry.delivery != super::Delivery::Owed && !record.detail.unseen;
    if has_been_told && record.detail.told.is_none() {
        record.detail.told = Some(Told { status: record.status, output: record.detail.output.take() });
    }
    record.conclude(ending.shown.as_ref().unwrap_or(&ending.outcome), context.catalog.settings.log_content());
    record.detail.response = ending.response.clone();
    record.detail.hint = ending.hint.clone();
    record.detail.awaited = false;
}

/// A late answer adds to the last attempt.
pub fn record_attempts(entry: &mut Entry, ending: &Ending) {
    if !ending.attempts.is_empty() {
        entry.record.detail.attempts = ending.attempts.clone();
    }
}

/// All that a first result and a later one have in common.
fn conclude(ledger: &mut Ledger, entry: &mut Entry, ending: &Ending, context: &Context) {
    let tool = context.catalog.tool(entry.name());
    let status = ending.outcome.status;
    entry.state = State::ended(status);
    entry.sent.take_if(|_| status != Status::Unknown);
    entry.body = ending.body.clone().filter(|_| entry.lasting && entry.is_action());
    let keeps_variables = status != Status::Ok && tool.is_some_and(|tool| tool.declares_effect && entry.is_action());
    if !keeps_variables && !ending.found.is_empty() {
        entry.found = one_for_each_variable(&ending.found);
    }
    let mut sensitive = steps::sensitive_to_sequences(ledger, entry, ending, context.catalog);
    sensitive.extend_from_slice(&ending.sensitive);
    if !ledger.call.masks_all(&sensitive) {
        ledger.call_mut().remember_sensitive(sensitive);
    }
    // Steps have set theirs one by one.
    if !keeps_variables && !ending.found.is_empty() && entry.steps.is_empty() && !ledger.head.dropped {
        order::set_variables(ledger, entry, context);
    }
    if entry.retries.is_none() {
        guards::record_latest(ledger, entry, context);
    }
    if entry.was_sent() {
        guards::record_evidence(ledger, entry, ending, context);
        reconcile::schedule(entry, tool.map(|tool| &**tool), context.now);
    }
    remember_unstored_secrets(ledger, entry, context);
    if context.catalog.settings.log_content() {
        let shown = |Found { name, value, sensitive }: &Found| {
            let is_masked = *sensitive || ledger.call.conceals(name);
            Some((name.clone(), value.as_ref().map(|value| if is_masked { MASK.into() } else { value.clone() })?))
        };
        entry.record.detail.vars = entry.found.iter().filter_map(shown).collect();
    }
    mask_record(ledger, entry, ending.outcome.clone());
}

/// The call may have met a sensitive value since the request left, and a retold result may be from before that.
/// Where the log then shows something other than the `outcome`, the entry keeps that too.
fn mask_record(ledger: &Ledger, entry: &mut Entry, outcome: Outcome) {
    if let Some(masker) = ledger.call.masker() {
        entry.record.mask(masker);
    }
    entry.unmasked = Some(outcome).filter(|outcome| !entry.record.shows(outcome));
}

/// Of several paths for one variable, the last that yields a value counts.
fn one_for_each_variable(found: &[Found]) -> Vec<Found> {
    let mut chosen: Vec<Found> = Vec::with_capacity(found.len());
    for next in found {
        match chosen.iter_mut().find(|earlier| earlier.name == next.name) {
            Some(earlier) if next.value.is_some() => *earlier = next.clone(),
            Some(_) => {}
            None => chosen.push(next.clone()),
        }
    }
    chosen
}

/// A token that a later setter has overtaken is not the call's, but is sent by those that were waiting for it.
fn remember_unstored_secrets(ledger: &mut Ledger, entry: &Entry, context: &Context) {
    for Found { name, value, .. } in &entry.found {
        let is_secret = context.catalog.secret_variables().contains(name);
        if let Some(value) = value.as_ref().filter(|_| is_secret && ledger.call.own_variable(name) != *value) {
            ledger.call_mut().remember_secret(value.clone());
            ledger.call_mut().remember_sensitive([value.clone()]);
        }
    }
}

fn take_place_in_history(ledger: &mut Ledger, entry: &mut Entry, context: &Context) {
    let counts = entry.is_action() || context.catalog.is_undo(entry.name());
    if counts && entry.status() != Status::Error {
        ledger.head_mut().finished += 1;
        entry.finished = ledger.head.finished;
        if entry.status() == Status::Ok {
            record_success(ledger, entry);
        }
    }
}

fn record_success(ledger: &mut Ledger, entry: &Entry) {
    // Its steps have each been counted.
    if !entry.steps.is_empty() {
        return;
    }
    let successes = &mut ledger.head_mut().successes;
    match successes.get_mut(entry.name()) {
        Some(latest) => *latest = entry.finished.max(*latest),
        None => drop(successes.insert(entry.name().to_owned(), entry.finished)),
    }
}

/// Puts the entry back, and tells those who share its result or are waiting to hear of it.
fn pass_on(ledger: &mut Ledger, mut entry: Box<Entry>, context: &Context) {
    let id = entry.id();
    if entry.background {
        delivery::publish_background_result(ledger, &mut entry);
    }
    update_followers(ledger, &entry, context);
    ledger.put(entry);
    delivery::announce_if_missed(ledger, id);
}

/// Every repeat that was given an action's earlier result shows the new one, so that no two views of it disagree.
fn update_followers(ledger: &mut Ledger, action: &Entry, context: &Context) {
    let is_outdated = |entry: &&Entry| {
        entry.follows == Some(action.id()) && !entry.is_in_flight() && entry.status() != action.status()
    };
    let outdated: Vec<InvocationId> = ledger.entries().filter(is_outdated).map(Entry::id).collect();
    for mut follower in outdated.into_iter().filter_map(|id| ledger.take(id)).collect::<Vec<_>>() {
        let ending = retell::replay(ledger, action, &follower, context).ending;
        let status_before = follower.status();
        replace_result(&mut follower, &ending, context);
        ledger.changes.tallies.extend(Tally::correction(&follower.record, status_before));
        follower.state = State::ended(action.status());
        mask_record(ledger, &mut follower, ending.outcome);
        follower.found = ending.found;
        follower.record.detail.settled_by = action.record.detail.settled_by;
        if follower.sent_at.is_some() {
            follower.record.detail.settled_by.get_or_insert(SettledBy::Resend);
            ledger.notify(notice::Event::Settled, &follower, context);
        }
        steps::step_ended(ledger, &follower);
        update_followers(ledger, &follower, context);
        ledger.put(follower);
    }
}
