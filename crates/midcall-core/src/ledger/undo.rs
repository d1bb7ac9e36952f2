//! Whether an action still stands.
//!
//! That is not stored, but worked out by going through the undos in their order. So an action or an undo that is
//! settled later needs no bookkeeping: the next repeat simply finds another answer.

use std::cell::OnceCell;
use std::collections::HashSet;

use serde_json::Value;

use super::{Context, Entry, Ledger, Origin, State, rerun, sharing, steps};
use crate::call::CallRecord;
use crate::json;
use crate::outcome::Status;
use crate::tool::{Tool, Undo};

#[derive(Clone, Copy)]
pub enum Standing<'l> {
    Stands,
    Undone,
    /// This undo may have been of the action. None for one that the ledger no longer has.
    Unclear(Option<&'l Entry>),
}

/// An action that no undo so far is known to have freed.
struct StandingAction<'l, 't> {
    action: &'l Entry,
    tool: &'t Tool,
    call: &'l CallRecord,
    doubted_by: Option<&'l Entry>,
    /// The meanings of all the values in its result.
    in_result: OnceCell<HashSet<String>>,
}

/// `key` names the caller whose calls share the tool's actions, if they do.
pub fn standing<'l>(
    ledger: &'l Ledger,
    action: &Entry,
    tool: &Tool,
    key: Option<&str>,
    context: &Context<'l>,
) -> Standing<'l> {
    if tool.undos.is_empty() || action.is_in_flight() {
        return Standing::Stands;
    }
    let mut candidates = Vec::new();
    let history = sharing::history(ledger, key, context);
    for entry in
        history.iter().filter(|entry| entry.was_sent() && matches!(entry.status(), Status::Ok | Status::Unknown))
    {
        for rule in tool.undos.iter().filter(|rule| rule.tool == entry.name()) {
            apply_undo(ledger, &mut candidates, entry, rule, context);
        }
        if entry.name() == tool.name {
            candidates.push(StandingAction::new(ledger, entry, tool));
        }
    }
    match candidates.iter().find(|candidate| candidate.action.id() == action.id()) {
        None => Standing::Undone,
        Some(StandingAction { doubted_by: Some(undo), .. }) => Standing::Unclear(Some(undo)),
        Some(_) if follows_a_forgotten_undo(ledger, action, tool) => Standing::Unclear(None),
        Some(_) if key.is_some_and(|key| sharing::precedes_an_erasure(action, key, context)) => Standing::Unclear(None),
        Some(_) => Standing::Stands,
    }
}

/// The call's successful actions that hold all that this undo says.
pub fn named_actions<'l>(ledger: &'l Ledger, undo: &Entry, context: &Context) -> Vec<&'l Entry> {
    if !context.catalog.is_undo(undo.name()) {
        return Vec::new();
    }
    ledger.entries().filter(|action| action.status() == Status::Ok && names(ledger, undo, action, context)).collect()
}

/// The latest action that this undo names and that was made, or may have been, since an `earlier` one like it.
pub fn newer_action<'l>(
    ledger: &'l Ledger,
    undo: &Entry,
    earlier: &Entry,
    key: Option<&str>,
    context: &Context<'l>,
) -> Option<&'l Entry> {
    if !context.catalog.is_undo(undo.name()) {
        return None;
    }
    let since = sharing::history(ledger, key, context).into_iter().rev().take_while(|entry| entry.id() != earlier.id());
    let mut may_stand = since.filter(|action| matches!(action.status(), Status::Ok | Status::Unknown));
    // A sequence that cancels and then books means that booking to stay.
    let is_of_the_same_run = |action: &Entry| {
        are_siblings(action, earlier) || rerun::companions(ledger, earlier.id()).contains(&action.id())
    };
    may_stand.find(|action| names(ledger, undo, action, context) && !is_of_the_same_run(action))
}

fn names(ledger: &Ledger, undo: &Entry, action: &Entry, context: &Context) -> bool {
    let Some(tool) = context.catalog.tool(action.name()).filter(|_| action.was_sent()) else { return false };
    let Some(rule) = tool.undos.iter().find(|rule| rule.tool == undo.name()) else { return false };
    let candidate = StandingAction::new(ledger, action, tool);
    values(undo, rule, context).is_some_and(|values| candidate.is_named_by(&values))
}

/// Whether both are steps of one run of a sequence.
fn are_siblings(one: &Entry, other: &Entry) -> bool {
    matches!(one.origin, Origin::Step(_)) && one.origin == other.origin
}

/// As when `undone_by` is given a tool that the call has used already.
fn follows_a_forgotten_undo(ledger: &Ledger, action: &Entry, tool: &Tool) -> bool {
    let is_forgotten = |rule: &Undo| {
        let Some(&place) = ledger.head.successes.get(&rule.tool) else { return false };
        place > action.finished && !ledger.entries().any(|entry| entry.name() == rule.tool && entry.finished == place)
    };
    ledger.entry(action.id()).is_some() && tool.undos.iter().any(is_forgotten)
}

fn apply_undo<'l>(
    ledger: &Ledger,
    candidates: &mut Vec<StandingAction<'l, '_>>,
    undo: &'l Entry,
    rule: &Undo,
    context: &Context,
) {
    let verdicts: Vec<Standing> = match (values(undo, rule, context), &rule.by) {
        (None, _) => vec![Standing::Unclear(Some(undo)); candidates.len()],
        (Some(values), Some(_)) => candidates.iter().map(|candidate| candidate.judge_by(&values, undo)).collect(),
        (Some(values), None) => {
            let holding: Vec<bool> = candidates.iter().map(|candidate| candidate.is_named_by(&values)).collect();
            let is_clear = holding.iter().filter(|holds| **holds).count() == 1;
            let verdict = |holds: &bool| match (is_clear, holds) {
                (true, true) => Standing::Undone,
                (true, false) => Standing::Stands,
                (false, _) => Standing::Unclear(Some(undo)),
            };
            holding.iter().map(verdict).collect()
        }
    };
    // A sequence's own undo is meant for something else: a reschedule books anew and cancels the old.
    let own_sequence = steps::actions_shown(ledger, steps::outermost(ledger, undo).id());
    let is_own = |action: &Entry| are_siblings(action, undo) || own_sequence.contains(&action.id());
    let mut verdicts = verdicts.into_iter();
    candidates.retain_mut(|candidate| match verdicts.next() {
        Some(Standing::Unclear(_)) if is_own(candidate.action) => true,
        Some(_) if candidate.action.steps.contains(&undo.id()) => true,
        Some(Standing::Undone) if undo.status() == Status::Ok && !may_have_crossed(ledger, candidate.action, undo) => {
            false
        }
        Some(Standing::Undone | Standing::Unclear(_)) => {
            candidate.doubted_by = Some(undo);
            true
        }
        Some(Standing::Stands) | None => true,
    });
}

/// Whether the business may have handled the action after the undo, since its answer came later or has yet to.
fn may_have_crossed(ledger: &Ledger, action: &Entry, undo: &Entry) -> bool {
    let are_in_this_call = [action, undo].iter().all(|entry| ledger.entry(entry.id()).is_some());
    action.state == State::AwaitingLateAnswer || (are_in_this_call && action.finished > undo.finished)
}

/// What the undo says of its action, each with its name. None if it lacks one that `by` counts.
fn values<'l>(undo: &'l Entry, rule: &Undo, context: &Context) -> Option<Vec<(&'l String, &'l Value)>> {
    let tool = context.catalog.tool(undo.name());
    let variable = |name: &String| undo.variables.get_key_value(name);
    let is_given = |(_, value): &(&String, &Value)| !value.is_null();
    let Some(by) = &rule.by else {
        let variables = tool.iter().flat_map(|tool| &tool.target_variables).filter_map(variable);
        return Some(undo.arguments.iter().chain(variables).filter(is_given).collect());
    };
    let counted = |name: &String| {
        let in_constant = || variable(tool?.parameters.constant_variables(name)?.first()?);
        undo.arguments.get_key_value(name).or_else(in_constant).filter(is_given)
    };
    by.iter().map(counted).collect()
}

impl<'l, 't> StandingAction<'l, 't> {
    fn new(ledger: &'l Ledger, action: &'l Entry, tool: &'t Tool) -> Self {
        Self { action, tool, call: &ledger.call.record, doubted_by: None, in_result: OnceCell::new() }
    }

    /// Under `by`, an action is freed or stands by itself, whatever the others hold. A list names several.
    fn judge_by(&self, values: &[(&String, &Value)], undo: &'l Entry) -> Standing<'l> {
        let holds = |name: &str, value: &Value| {
            self.holds(name, value)
                || value.as_array().is_some_and(|items| items.iter().any(|item| self.holds(name, item)))
        };
        let mut lacking = values.iter().filter(|(name, value)| !holds(name, value)).peekable();
        if lacking.peek().is_none() {
            let may_be_chance = values.iter().any(|(name, value)| self.may_hold_by_chance(name, value));
            return if may_be_chance { Standing::Unclear(Some(undo)) } else { Standing::Undone };
        }
        let is_about_another = lacking.any(|(name, _)| self.action.arguments.contains_key(*name));
        if is_about_another || self.action.body.is_some() { Standing::Stands } else { Standing::Unclear(Some(undo)) }
    }

    fn is_named_by(&self, values: &[(&String, &Value)]) -> bool {
        values.iter().all(|(name, value)| self.holds(name, value) && !self.may_hold_by_chance(name, value))
    }

    /// Whether the value is anywhere in the action's result, or in its argument or variable of the same name.
    fn holds(&self, name: &str, value: &Value) -> bool {
        self.was_asked_with(name, value) || self.in_result().contains(&meaning(value))
    }

    fn was_asked_with(&self, name: &str, value: &Value) -> bool {
        let own = [self.action.arguments.get(name), self.action.variables.get(name)];
        let agrees =
            |own: &Value| meaning(own) == meaning(value) || self.tool.is_same_argument(name, [own, value], self.call);
        own.into_iter().flatten().any(agrees)
    }

    /// Whether it may hold the value only by chance, as `{"number": 5, "party": 4}` does for the `number` 4.
    fn may_hold_by_chance(&self, name: &str, value: &Value) -> bool {
        let is_wanted = |found: &Value| meaning(found) == meaning(value);
        let answers = self.answers();
        let mut records = within(&answers).into_iter().filter(|record| record.get(name).is_some_and(json::is_scalar));
        let has_it_by_name = records.clone().any(|record| is_wanted(&record[name]));
        let has_it_otherwise = records.any(|record| within([record]).into_iter().any(is_wanted));
        has_it_otherwise && !has_it_by_name && !self.was_asked_with(name, value)
    }

    fn answers(&self) -> Vec<Value> {
        let output = (self.action.status() == Status::Ok).then(|| self.action.outcome().output);
        self.action.body.iter().chain(&output).filter_map(|text| json::parse(text)).collect()
    }

    fn in_result(&self) -> &HashSet<String> {
        self.in_result.get_or_init(|| {
            let variables = self.action.found.iter().filter_map(|found| found.value.as_ref());
            within(self.answers().iter().chain(variables)).into_iter().map(meaning).collect()
        })
    }
}

/// These values, and all that are in them.
fn within<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<&'v Value> {
    let (mut unread, mut all): (Vec<_>, _) = (values.into_iter().collect(), Vec::new());
    while let Some(value) = unread.pop() {
        all.push(value);
        match value {
            Value::Array(items) => unread.extend(items),
            Value::Object(fields) => unread.extend(fields.values()),
            _ => {}
        }
    }
    all
}

/// Equal for 17 and "17", and for one instant however it is spelled.
pub fn meaning(value: &Value) -> String {
    match value {
        Value::String(text) => {
            text.parse::<jiff::Timestamp>().map_or_else(|_| text.clone(), |instant| instant.to_string())
        }
        other => json::canonical(json::by_meaning(other)),
    }
}
