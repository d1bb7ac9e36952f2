//! Retries. A runtime that heard no answer sends the same request again, and must get the same result.
//!
//! A retry has the tool, id, arguments and turn of the latest invocation that bore that id. It is recognised before
//! any other rule, so no undo, limit or change of definition can make it a new invocation.

use serde::{Deserialize, Serialize};

use super::ask::digest;
use super::confirm::Question;
use super::decide::{Decision, UnsentResult};
use super::repeat::Earlier;
use super::{Ask, Context, Entry, Head, Label, Ledger, State};
use crate::json::is_default;
use crate::outcome::{Code, Status};
use crate::response::Ending;

/// What a retry has in common with the invocation that it repeats, beside the tool and the id.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestKey {
    /// A digest of the arguments as they came.
    given: u64,
    /// The turn, if the request gave one.
    #[serde(skip_serializing_if = "is_default")]
    turn: Option<u32>,
    /// Its index among the invocations of its message.
    #[serde(skip_serializing_if = "is_default")]
    pub index: u64,
    /// A digest of the whole message, where ids do not tell its invocations apart.
    #[serde(skip_serializing_if = "is_default")]
    message: Option<u64>,
}

/// The invocations of one message.
pub struct Batch<'a> {
    pub asks: &'a [Ask],
    message: Option<u64>,
    first_position: u64,
    /// The position of the latest action to be sent before it came.
    latest_action: u64,
}

impl<'a> Batch<'a> {
    pub fn of(ledger: &Ledger, asks: &'a [Ask]) -> Self {
        let Head { position, latest_action, .. } = ledger.head;
        Self { asks, message: message_digest(asks), first_position: position + 1, latest_action }
    }

    pub fn len(&self) -> usize {
        self.asks.len()
    }

    /// The place in the call's order of the invocation at this index.
    pub fn position(&self, index: usize) -> u64 {
        self.first_position + index as u64
    }

    /// For those of its invocations that have no id.
    pub fn label(&self) -> Option<Label> {
        self.message.map(|message| Label(message.cast_signed()))
    }

    pub fn key(&self, ask: &Ask, index: usize) -> RequestKey {
        let given = if ask.tool_call_id.is_some() { digest(&[ask.given_text()]) } else { 0 };
        RequestKey { given, turn: ask.turn, index: index as u64, message: self.message }
    }
}

/// Some servers give every tool call of a message the same id, and Gemini gives none. Without ids, only a turn can
/// tell a retry from a model that means it again.
fn message_digest(asks: &[Ask]) -> Option<u64> {
    let is_ambiguous = |(index, ask): (usize, &Ask)| match &ask.tool_call_id {
        Some(_) => asks[..index].iter().any(|earlier| earlier.tool_call_id == ask.tool_call_id),
        None => ask.turn.is_some(),
    };
    if asks.len() < 2 || !asks.iter().enumerate().any(is_ambiguous) {
        return None;
    }
    let turn = format!("{:?}", asks[0].turn);
    let parts = asks.iter().flat_map(|ask| [&ask.name, ask.tool_call_id.as_deref().unwrap_or(""), ask.given_text()]);
    Some(digest(&parts.chain([turn.as_str()]).collect::<Vec<_>>()))
}

/// The labels that these invocations will bear.
pub fn labels(asks: &[Ask]) -> Vec<Label> {
    let of_message = message_digest(asks).map(|message| Label(message.cast_signed()));
    asks.iter().filter_map(|ask| ask.label.or(of_message)).collect()
}

/// The position of the first invocation in the entry's message.
pub fn batch_start(entry: &Entry) -> u64 {
    entry.position.saturating_sub(entry.request.index)
}

/// The invocation that this one is a retry of. `is_accepted` says whether its arguments were mended.
pub fn find<'l>(ledger: &'l Ledger, entry: &Entry, batch: &Batch, is_accepted: bool) -> Option<&'l Entry> {
    // The origin too, or a model could have an internal tool's result by guessing its id.
    let is_bearer =
        |earlier: &&Entry| entry.label.is_some() && earlier.label == entry.label && earlier.origin == entry.origin;
    let bearers = ledger.entries().filter(is_bearer);
    let in_the_same_message = || {
        let before = bearers.clone().filter(|earlier| earlier.position < batch_start(entry));
        let latest_start = before.clone().map(batch_start).max()?;
        let is_overtaken =
            entry.record.tool_call_id.is_none() && batch.latest_action >= latest_start + batch.len() as u64;
        let place = |of: &Entry| (of.request.message, of.request.index);
        before
            .filter(|_| !is_overtaken)
            .find(|earlier| batch_start(earlier) == latest_start && place(earlier) == place(entry))
    };
    let latest_bearer = || {
        let latest = bearers.clone().max_by_key(|earlier| (earlier.position, earlier.id()))?;
        let same_arguments =
            latest.request.given == entry.request.given || (is_accepted && latest.arguments == entry.arguments);
        let same_turn = latest.request.turn == entry.request.turn || turn(latest) == turn(entry);
        let has_id = entry.record.tool_call_id.is_some();
        Some(latest).filter(|_| has_id && latest.name() == entry.name() && same_arguments && same_turn)
    };
    batch.message.and_then(|_| in_the_same_message()).or_else(latest_bearer)
}

fn turn(entry: &Entry) -> u32 {
    entry.record.detail.turn
}

/// Whether a retry gets this invocation's result. Otherwise it is run again.
pub fn is_given_again(bearer: &Entry, retry: &Entry) -> bool {
    match bearer.status() {
        // By its code, which a sequence takes from the step that warned.
        Status::Error if bearer.record.detail.error.as_ref().is_some_and(|error| error.code == Code::MaybeDone) => true,
        // Once the caller has spoken, the same words may be the answer to a guard's question.
        Status::Error => bearer.record.detail.guard.is_some() && turn(bearer) == turn(retry),
        _ => bearer.is_action() || bearer.background && bearer.is_in_flight(),
    }
}

/// When `[cancel, book]` comes again and the cancel is run anew, the booking's `already_done` may no longer be true.
pub fn may_be_undone_now(ledger: &Ledger, bearer: &Entry, retry: &Entry, context: &Context) -> bool {
    let action = bearer.follows.and_then(|action| ledger.entry(action));
    let was_a_repeat = bearer.follows.is_some() && action.is_none_or(|action| action.label != bearer.label);
    let mut undos = context.catalog.tool(retry.name()).into_iter().flat_map(|tool| &tool.undos);
    let is_run_anew = |other: &Entry| other.position >= batch_start(retry) && other.retries.is_none();
    was_a_repeat && undos.any(|undo| ledger.entries().any(|other| other.name() == undo.tool && is_run_anew(other)))
}

/// None unless the entry is a retry that is not to be run again.
pub fn decide(ledger: &Ledger, entry: &Entry) -> Option<Decision> {
    let bearer = ledger.entry(entry.retries?)?;
    let action = bearer.follows.and_then(|action| ledger.entry(action)).unwrap_or(bearer);
    let earlier =
        Earlier { action: bearer.action(), call: bearer.record.detail.earlier_call.clone(), is_retried: true };
    if bearer.is_running() || (bearer.state == State::InDoubt && action.is_running()) {
        return Some(Decision::Join(earlier));
    }
    let outcome = bearer.outcome();
    // The runtime's first connection closed, which stopped the invocation before it was sent.
    if outcome.status == Status::Error && matches!(outcome.code(), Some(Code::Cancelled | Code::Interrupted)) {
        return None;
    }
    let ending =
        Ending { shown: Some(bearer.record.outcome()), found: bearer.found.clone(), ..Ending::unsent(outcome) };
    let question = bearer.question.map(|about| Question { about, lines: bearer.asked_lines.clone() });
    let guard = bearer.record.detail.guard;
    let warns_of = bearer.warns_of;
    Some(UnsentResult { replays: Some(earlier), warns_of, question, guard, ..UnsentResult::of(ending) }.into())
}
