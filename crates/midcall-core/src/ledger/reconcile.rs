//! Finding out what became of an action in doubt, by asking the business's own system.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::undo::meaning;
use super::{Ask, Context, Dispatch, Effect, Entry, Ledger, Lookup, Origin, State, prepare, sharing};
use crate::call::{CallState, Found, Moment};
use crate::catalog::Catalog;
use crate::id::{InvocationId, Time};
use crate::json;
use crate::mask::SHORTEST_SECRET;
use crate::outcome::Status;
use crate::response::{self, Ending};
use crate::template::Arguments;
use crate::time::Locale;
use crate::tool::Tool;

/// The waits in seconds before each time of asking, after the first. They add up to an hour.
const WAITS: [u64; 11] = [2, 4, 9, 15, 30, 60, 120, 240, 480, 960, 1680];

const MOST_CANDIDATES: usize = 20;
/// What businesses call a record's own id, the surest first.
const ID_FIELDS: [&str; 6] = ["id", "uid", "uuid", "sid", "reference", "number"];

/// When to ask again about an action.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Schedule {
    tries: usize,
    /// In milliseconds. None once the hour is over, when only a repeat asks.
    next_at: Option<i64>,
}

/// A record that may be of the action, and the result that the action would then have.
pub struct Candidate {
    pub value: Value,
    pub ending: Ending,
}

/// How to read the answer to a question about an action.
pub struct Inquiry {
    tool: Arc<Tool>,
    lookup: Arc<Tool>,
    call: Arc<CallState>,
    arguments: Arguments,
    sent_at: Time,
}

impl Ledger {
    /// The request that asks about an action, if that is in doubt and can be asked about. `id` is for the log.
    pub fn inquire(
        &self,
        action: InvocationId,
        id: InvocationId,
        idempotency_key: String,
        context: &Context,
    ) -> Option<(Box<Dispatch>, Inquiry)> {
        let action = self.entry(action).filter(|action| action.reconcile.is_some())?;
        let tool = context.catalog.tool(action.name())?;
        let rule = tool.reconcile.as_ref()?;
        let call = prepare::with_variables(self.call.clone(), &action.variables);
        let mut at_sending = CallState::clone(&call);
        let sent_at = Time(action.sent_at?);
        let idempotency_key_sent = action.sent.as_ref().map(|sent| sent.idempotency_key.clone());
        at_sending.moment = Some(Moment { now: context.calendar, idempotency_key: idempotency_key_sent });
        let arguments = rule.arguments(&tool.with_hidden(&action.arguments, &at_sending), &at_sending).ok()?;
        let ask = Ask {
            origin: Origin::Reconcile,
            ..Ask::new(context.catalog, id, &rule.tool, arguments.into(), idempotency_key)
        };
        let dispatch = self.look_up(&ask, Lookup::Reconcile(action.id()), context).ok()?;
        let arguments = action.sent_arguments.clone().unwrap_or_else(|| action.arguments.clone());
        let inquiry = Inquiry { tool: tool.clone(), lookup: dispatch.tool.clone(), call, arguments, sent_at };
        (!dispatch.tool.effect().is_action()).then_some((dispatch, inquiry))
    }
}

impl Inquiry {
    /// The tool of the action that is asked about.
    pub fn tool(&self) -> &Arc<Tool> {
        &self.tool
    }

    /// The records in the answer that `found` takes for the action. The error is a hint for the log.
    pub fn candidates(&self, ending: &Ending, catalog: &Catalog) -> Result<Vec<Candidate>, String> {
        let Some(rule) = self.tool.reconcile.as_ref().filter(|_| ending.outcome.status == Status::Ok) else {
            return Ok(Vec::new());
        };
        let unreadable = "`reconcile` needs an answer in JSON or XML of at most 256 KiB. Narrow the look-up.";
        let body = ending.body.as_deref().and_then(json::parse).ok_or(unreadable)?;
        let (locale, sensitive, shape) = (Locale::of(&self.call.record), &ending.sensitive, ending.shape);
        let of_call = self.call.secret_masker().map(|masker| &**masker);
        let context = response::ReadingContext {
            secrets: &[catalog.masker()].into_iter().chain(of_call).collect::<Vec<_>>(),
            secret_variables: Some(catalog.secret_variables()),
            sensitive: self.call.masker().map(|masker| &**masker),
            locale: self.tool.times.map(|_| &locale),
            is_action: true,
            keep_body: true,
            ..response::ReadingContext::default()
        };
        let secrets_of_lookup = self.lookup.reading.secrets_in(&body, shape, &context);
        let candidate = |value: Value| {
            // A path as general as `id` matches all over the answer. That counts only if the record lacks it.
            let mut secrets = match self.tool.reading.secrets_in(&value, shape, &context) {
                of_record if of_record.is_empty() => ending.secrets.clone(),
                of_record => [of_record, secrets_of_lookup.clone()].concat(),
            };
            // `found` has read the call's secrets unmasked, and may have changed their letter case.
            let is_long = |secret: &&Value| json::as_text(secret).chars().count() >= SHORTEST_SECRET;
            secrets.extend(self.call.secret_values().filter(is_long).cloned());
            let context = response::ReadingContext { secrets_of_whole: &secrets, ..context };
            let mut ending =
                self.tool.reading.read_value(&self.lookup.reading.hide_within(&body, shape, &value), &context);
            // Variables and undos read the whole record, but the model gets no more of it than the look-up would give.
            if let Some(selected) = self.lookup.reading.select_within(&body, shape, &value) {
                let for_model = self.tool.reading.read_value(&selected, &context);
                ending.outcome = for_model.outcome;
                ending.shown = for_model.shown;
            }
            ending.sensitive.extend(sensitive.iter().cloned());
            ending.response.take_if(|_| !catalog.settings.log_content());
            Candidate { value, ending }
        };
        Ok(rule
            .found(&body, shape, &self.arguments, self.sent_at, &locale)?
            .into_iter()
            .take(MOST_CANDIDATES)
            .map(candidate)
            .collect())
    }
}

/// The invocation that leaves an action in doubt asks about it at once. This is for the times after that.
pub fn schedule(action: &mut Entry, tool: Option<&Tool>, now: Time) {
    let can_ask = action.state == State::InDoubt && tool.is_some_and(|tool| tool.reconcile.is_some());
    action.reconcile = can_ask.then_some(Schedule { tries: 1, next_at: Some((now + Duration::from_secs(WAITS[0])).0) });
}

/// The action's own node is not there to ask about it.
pub fn hasten(ledger: &mut Ledger, id: InvocationId, now: Time) {
    let is_scheduled = |entry: &Entry| entry.id() == id && entry.reconcile.is_some();
    ledger.change_each(is_scheduled, |action| action.reconcile = Some(Schedule { tries: 0, next_at: Some(now.0) }));
}

pub fn next_at(ledger: &Ledger) -> Option<Time> {
    ledger.entries().filter_map(|entry| entry.reconcile?.next_at).min().map(Time)
}

/// Has the actions that are due asked about at another time, or never, and counts no try.
pub fn postpone(ledger: &mut Ledger, now: Time, until: Option<Time>) {
    ledger.change_each(
        |entry| is_due(entry, now),
        |entry| entry.reconcile.iter_mut().for_each(|schedule| schedule.next_at = until.map(|until| until.0)),
    );
}

fn is_due(entry: &Entry, now: Time) -> bool {
    entry.reconcile.and_then(|schedule| schedule.next_at).is_some_and(|at| at <= now.0)
}

/// Takes the actions that are due. If this node dies, they are due again after their next wait.
pub fn take_due(ledger: &mut Ledger, now: Time) -> Vec<Effect> {
    let mut due = Vec::new();
    ledger.change_each(
        |entry| is_due(entry, now),
        |entry| {
            let tries = entry.reconcile.map_or(0, |schedule| schedule.tries);
            let next_at = WAITS.get(tries).map(|wait| (now + Duration::from_secs(*wait)).0);
            entry.reconcile = Some(Schedule { tries: tries + 1, next_at });
            due.push(Effect::Reconcile { action: entry.id(), call: None });
        },
    );
    due
}

/// The result from the first candidate that is not another action's, if the action is still in doubt.
pub fn choose<'c>(
    ledger: &Ledger,
    id: InvocationId,
    candidates: &'c [Candidate],
    context: &Context,
) -> Option<&'c Ending> {
    let action = ledger.entry(id).filter(|action| action.reconcile.is_some())?;
    let history = sharing::history(ledger, action.caller(), context);
    let undos = context.catalog.tool(action.name()).map_or(&[][..], |tool| &tool.undos);
    let is_taken_by = |candidate: &Candidate, other: &Entry| {
        let is_earlier_undo = undos.iter().any(|undo| undo.tool == other.name()) && other.sent_at <= action.sent_at;
        (other.name() == action.name() && is_answer_of(candidate, other))
            || (is_earlier_undo && is_named_by(&candidate.value, other, action))
    };
    let succeeded = || history.iter().filter(|other| other.was_sent() && other.status() == Status::Ok);
    let running = || {
        history
            .iter()
            .filter(|other| other.name() == action.name() && other.id() != id && other.was_sent() && other.is_running())
    };
    let is_free = |candidate: &&Candidate| {
        !succeeded().any(|other| is_taken_by(candidate, other))
            && running().all(|other| tells_apart(&candidate.value, action, other))
    };
    candidates.iter().find(is_free).map(|candidate| &candidate.ending)
}

/// Whether the record has an argument of the action's that the `other`, which may yet have made it, does not.
fn tells_apart(record: &Value, action: &Entry, other: &Entry) -> bool {
    let [ours, theirs] = [action, other].map(|entry| entry.sent_arguments.as_ref().unwrap_or(&entry.arguments));
    let in_record: Vec<_> = record.as_object().into_iter().flat_map(|fields| fields.values()).map(meaning).collect();
    ours.iter().any(|(name, value)| theirs.get(name) != Some(value) && in_record.contains(&meaning(value)))
}

/// Whether an undo gave the record's id. A value that the action has too, such as its slot, is no id.
fn is_named_by(record: &Value, undo: &Entry, action: &Entry) -> bool {
    let is_the_actions = |value: &String| action.arguments.values().any(|own| meaning(own) == *value);
    let mut ids = ID_FIELDS.iter().filter_map(|field| record.get(field)).map(meaning).filter(|id| !is_the_actions(id));
    ids.any(|id| undo.arguments.values().any(|value| meaning(value) == id))
}

/// A list seldom shows a record just as the answer that made it did. They are taken for one if they set the same
/// variables, or if some object in the answer is the same record.
fn is_answer_of(candidate: &Candidate, action: &Entry) -> bool {
    let (set, set_before) = (candidate.ending.found.iter().filter(|found| found.value.is_some()), action.vars());
    let is_as_before = |found: &Found| set_before.get(&found.name).map(meaning) == found.value.as_ref().map(meaning);
    let variables_decide = set.clone().next().is_some() && !set_before.is_empty();
    if variables_decide && set.clone().all(is_as_before) {
        return true;
    }
    let answer = action.body.as_deref().and_then(json::parse).unwrap_or_default();
    let may_be_the_same = !variables_decide || set.clone().any(is_as_before);
    let mut unread = if may_be_the_same { vec![&answer] } else { Vec::new() };
    while let Some(value) = unread.pop() {
        if is_same_record(&candidate.value, value) {
            return true;
        }
        unread.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        unread.extend(value.as_array().into_iter().flatten());
    }
    false
}

/// An id that both have decides. Otherwise they must agree in every field that both have, but for those that change.
fn is_same_record(record: &Value, other: &Value) -> bool {
    let is_telling = |value: &Value| value.is_string() || value.is_number();
    let (Value::Object(ours), Value::Object(theirs)) = (record, other) else {
        return is_telling(record) && meaning(record) == meaning(other);
    };
    if let Some((ours, theirs)) = ID_FIELDS.iter().find_map(|field| ours.get(*field).zip(theirs.get(*field))) {
        return meaning(ours) == meaning(theirs);
    }
    let lasting = ours.iter().filter(|(key, value)| is_telling(value) && !matches!(key.as_str(), "status" | "state"));
    let mut common = lasting.filter_map(|(key, ours)| Some((ours, theirs.get(key)?))).peekable();
    common.peek().is_some() && common.all(|(ours, theirs)| meaning(ours) == meaning(theirs))
}
