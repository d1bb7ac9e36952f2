//! What the model has seen, and how it learns what it missed.
//!
//! A result counts as seen only once the runtime has taken it, and a cancel takes that back. An action that ends
//! unseen is announced on the call's stream, and listed in later results under `meanwhile`. Neither makes it seen.

use std::time::Duration;

use super::{Context, Delivery, Effect, Entry, FinalResult, Label, Ledger, Origin, Sighting, retell, retry, steps};
use crate::catalog::Catalog;
use crate::id::{InvocationId, Time};
use crate::mask::MASK;
use crate::outcome::{Status, ToolResult};

const CANCEL_HOLDS: Duration = Duration::from_secs(10);
const MOST_HELD_CANCELS: usize = 256;
const MOST_SIGHTINGS: usize = 16;
/// The most outcomes that one result lists. The rest wait for the next.
const MOST_LISTED: usize = 8;

/// The result of an entry that has ended, which from now on is on its way to the runtime.
pub fn answer(ledger: &mut Ledger, id: InvocationId, context: &Context) -> Effect {
    if let Some(entry) = ledger.entry(id).filter(|entry| entry.delivery == Delivery::Owed) {
        let (listed, status, position) = (news_for(ledger, entry), entry.status(), ledger.head.position);
        let is_an_actions_result = entry.is_action() && status != Status::Error;
        let wants_receipt = is_an_actions_result || entry.warns_of.is_some() || !listed.is_empty();
        if let Some(entry) = ledger.entry_mut(id) {
            entry.listed = listed;
            entry.delivery = Delivery::OnItsWay { status, position, since: context.now.0 };
        }
        if !wants_receipt {
            delivered(ledger, id, status);
        }
    }
    let Some(entry) = ledger.entry(id) else { return Effect::Wait { until: None } };
    let meanwhile = entry.listed.iter().filter_map(|(id, _)| ledger.entry(*id)).map(|action| outcome(ledger, action));
    let result = ToolResult { meanwhile: meanwhile.collect(), ..result(ledger, entry) };
    let wants_receipt = matches!(entry.delivery, Delivery::OnItsWay { .. });
    Effect::Answer(Box::new(FinalResult { result, record: entry.record.clone(), is_recorded: true, wants_receipt }))
}

fn result(ledger: &Ledger, entry: &Entry) -> ToolResult {
    let mut vars = entry.vars();
    vars.iter_mut().filter(|(name, _)| ledger.call.is_secret(name)).for_each(|(_, value)| *value = MASK.into());
    entry.record.result(&ledger.call.record.id, entry.outcome(), vars)
}

/// An action's result with its arguments, for a model that no longer has the request in view.
fn outcome(ledger: &Ledger, action: &Entry) -> ToolResult {
    ToolResult { arguments: Some(retell::arguments_for_model(action)), ..result(ledger, action) }
}

/// What the model has missed, but for what this result tells it anyway and what another of its message lists.
fn news_for(ledger: &Ledger, entry: &Entry) -> Vec<(InvocationId, Status)> {
    let is_told_anyway = |id: InvocationId| {
        let in_message = ledger.entries().filter(|other| retry::batch_start(other) == retry::batch_start(entry));
        let mut told = in_message.filter(|other| other.delivery != Delivery::Missed);
        told.any(|other| {
            [other.follows, other.warns_of].contains(&Some(id)) || other.listed.iter().any(|(listed, _)| *listed == id)
        })
    };
    let news = ledger.entries().filter(|action| action.is_news && entry.origin == Origin::Model);
    let news = news.filter(|action| action.id() != entry.id() && !is_told_anyway(action.id()));
    news.map(|action| (action.id(), action.status())).take(MOST_LISTED).collect()
}

/// Whether a read that begins now may have to list this entry.
pub fn may_become_news(entry: &Entry) -> bool {
    let is_unfinished = entry.is_running() || entry.reconcile.is_some() || entry.open_on().is_some();
    entry.is_news || (entry.is_action() && is_unfinished)
}

/// The runtime took a result with this status.
pub fn delivered(ledger: &mut Ledger, id: InvocationId, status: Status) {
    let Some(entry) = ledger.entry(id) else { return };
    let position = match entry.delivery {
        Delivery::OnItsWay { position, .. } => position,
        Delivery::OnStream if entry.status() == status => ledger.head.position,
        _ => return,
    };
    let turn = ledger.call.record.turn.max(ledger.head.turn_reached).max(entry.record.detail.turn);
    let (sighting, listed) = (Sighting { label: entry.label, turn, position }, entry.listed.clone());
    let action = entry.action();
    for shown in steps::actions_shown(ledger, action) {
        // Being told `unknown` is not seeing the `ok` that came later.
        let is_current = |entry: &Entry| entry.is_action() && (entry.id() != action || entry.status() == status);
        if let Some(entry) = ledger.entry(shown).is_some_and(is_current).then(|| ledger.entry_mut(shown)).flatten() {
            entry.sightings.truncate(MOST_SIGHTINGS - 1);
            entry.sightings.push(sighting);
            entry.is_news = false;
            entry.announced = None;
        }
    }
    let tell = |news: &mut Entry| {
        news.is_news = false;
        news.seen_in_turn = turn;
    };
    ledger.change_each(|news| listed.contains(&(news.id(), news.status())), tell);
    if let Some(entry) = ledger.entry_mut(id) {
        entry.delivery = Delivery::Seen { position };
        entry.seen_in_turn = turn;
    }
    announce_if_missed(ledger, action);
}

/// The runtime hung up before the result, or the node died before it knew.
pub fn missed(ledger: &mut Ledger, id: InvocationId) {
    let was_for_the_runtime = |entry: &Entry| entry.origin.is_outside() && !entry.background;
    if ledger.entry(id).is_some_and(was_for_the_runtime) {
        take_back(ledger, id);
    }
}

/// Says whether the label's latest bearer has an entry. `bearer` is one that may not.
pub fn cancelled(ledger: &mut Ledger, label: Label, bearer: Option<InvocationId>) -> bool {
    let bearers = ledger.entries().filter(|entry| entry.label == Some(label));
    let Some(latest) = bearers.clone().max_by_key(|entry| (entry.position, entry.id())) else { return false };
    if bearer.is_some_and(|bearer| bearer > latest.id() && ledger.entry(bearer).is_none()) {
        return false;
    }
    // A runtime that retried has been given the same result more than once, and one id may be a whole message's.
    let shares_result = |entry: &Entry| entry.action() == latest.action();
    let is_cancelled = |entry: &&Entry| shares_result(entry) || retry::batch_start(entry) == retry::batch_start(latest);
    for id in bearers.filter(is_cancelled).map(Entry::id).collect::<Vec<_>>() {
        take_back(ledger, id);
    }
    true
}

/// Undoes all that followed from the model having this entry's result.
fn take_back(ledger: &mut Ledger, id: InvocationId) {
    let Some(entry) = ledger.entry_mut(id) else { return };
    let was_seen = matches!(std::mem::replace(&mut entry.delivery, Delivery::Missed), Delivery::Seen { .. });
    entry.record.detail.unseen = true;
    entry.record.detail.told = None;
    let (action, label) = (entry.action(), entry.label);
    let listed = std::mem::take(&mut entry.listed);
    if was_seen {
        let shown = steps::actions_shown(ledger, action);
        ledger.change_each(
            |entry| shown.contains(&entry.id()),
            |entry| entry.sightings.retain(|sighting| sighting.label != label),
        );
        let is_news_again = |news: &Entry| listed.contains(&(news.id(), news.status())) && news.sightings.is_empty();
        let untell = |news: &mut Entry| {
            news.is_news = true;
            news.seen_in_turn = 0;
        };
        ledger.change_each(is_news_again, untell);
    }
    announce_if_missed(ledger, action);
}

/// Whether nobody wants the result any more, so that nothing new should be sent for it.
pub fn is_unwanted(ledger: &Ledger, entry: &Entry) -> bool {
    let is_for_the_caller = steps::outermost(ledger, entry).origin != Origin::CallEnd;
    let is_step = matches!(entry.origin, Origin::Step(_));
    !is_step && is_for_the_caller && (entry.delivery == Delivery::Missed || ledger.call.record.ended_at.is_some())
}

/// Tells the call's stream of an action that has ended unseen, unless some invocation is about to give its result.
pub fn announce_if_missed(ledger: &mut Ledger, id: InvocationId) {
    let Some(action) = ledger.entry(id) else { return };
    let status = action.status();
    let is_the_models = match action.origin {
        Origin::Model => true,
        // Its parent reports it, until that has ended.
        Origin::Step(_) => {
            let parent = steps::outermost(ledger, action);
            parent.origin == Origin::Model && !parent.is_in_flight() && action.record.detail.settled_by.is_some()
        }
        Origin::Runtime | Origin::CallStart | Origin::CallEnd | Origin::Reconcile => false,
    };
    let is_unseen = match action.sent_at {
        Some(_) => action.sightings.is_empty(),
        None => action.delivery == Delivery::Missed,
    };
    let has_ended_unseen = action.is_action() && action.follows.is_none() && !action.is_in_flight() && is_unseen;
    let will_give_it = |entry: &Entry| {
        let is_coming = match entry.delivery {
            Delivery::Owed | Delivery::OnStream => true,
            Delivery::OnItsWay { status: given, .. } => given == status,
            Delivery::Seen { .. } | Delivery::Missed => false,
        };
        is_coming && entry.action() == id
    };
    if !is_the_models || !has_ended_unseen || action.announced == Some(status) || ledger.entries().any(will_give_it) {
        return;
    }
    let outcome = outcome(ledger, action);
    ledger.publish(id, outcome);
    if let Some(action) = ledger.entry_mut(id) {
        // Later results need not mention one that was never sent.
        action.announced = Some(status);
        action.is_news = action.was_sent();
    }
}

/// Next to the same action's new result, the news that it failed before would mislead.
pub fn drop_news_of_failures(ledger: &mut Ledger, again: &Entry) {
    let is_outdated = |earlier: &Entry| {
        let is_same = earlier.name() == again.name() && earlier.arguments == again.arguments;
        earlier.is_news && earlier.status() == Status::Error && is_same
    };
    ledger.change_each(is_outdated, |earlier| earlier.is_news = false);
}

/// A background tool's runtime was told `pending`, and gets each result on the stream.
pub fn publish_background_result(ledger: &mut Ledger, entry: &mut Entry) {
    ledger.publish(entry.id(), result(ledger, entry));
    if entry.delivery != Delivery::Missed {
        entry.delivery = Delivery::OnStream;
    }
    // Not every runtime listens to the stream.
    if entry.is_action() && entry.follows.is_none() && entry.origin == Origin::Model {
        entry.announced = Some(entry.status());
        entry.is_news = true;
    }
}

/// Keeps a cancel that came before its invocation.
pub fn hold_cancel(ledger: &mut Ledger, label: Label, now: Time) {
    let held = &mut ledger.head_mut().held_cancels;
    held.retain(|(other, until)| *until > now && *other != label);
    held.insert(0, (label, now + CANCEL_HOLDS));
    held.truncate(MOST_HELD_CANCELS);
}

/// Whether a cancel was held for this label. It serves once.
pub fn take_held_cancel(ledger: &mut Ledger, label: Label, now: Time) -> bool {
    let held = ledger.head.held_cancels.iter().position(|(other, until)| *other == label && *until > now);
    held.map(|index| ledger.head_mut().held_cancels.remove(index)).is_some()
}

impl Ledger {
    /// The results so far of the `call_start` reads that a model may see.
    pub fn opening_results(&self, catalog: &Catalog) -> Vec<ToolResult> {
        let ended = self.opening_reads(catalog).filter(|entry| !entry.is_in_flight());
        let as_the_log_has_it = |entry: &Entry| {
            entry.record.result(&self.call.record.id, entry.record.outcome(), entry.record.detail.vars.clone())
        };
        let has_ended = self.call.record.ended_at.is_some();
        ended.map(|entry| if has_ended { as_the_log_has_it(entry) } else { result(self, entry) }).collect()
    }

    /// The `call_start` reads that a model may see.
    pub fn opening_reads(&self, catalog: &Catalog) -> impl Iterator<Item = &Entry> {
        let is_for_the_model = |entry: &Entry| catalog.tool(entry.name()).is_some_and(|tool| !tool.internal);
        self.entries().filter(move |entry| entry.origin == Origin::CallStart && is_for_the_model(entry))
    }
}
