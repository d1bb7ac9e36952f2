//! Whether a sequence is doing the same job as another run of its tool. A run's job is told by its `once` steps.
//!
//! With `[pay, book]`, Monday and Tuesday are two jobs although their payments look alike, and Monday in other words is
//! one. Where neither is certain, each step answers for itself.

use std::sync::Arc;

use serde_json::Value;

use super::plan::{Plan, UNKNOWN_VALUE, steps_left};
use super::steps::{actions_shown, ancestry, steps_of};
use super::{Context, Entry, Ledger, identity, order, precheck, prepare, rerun};
use crate::call::CallState;
use crate::json;
use crate::log::Record;
use crate::outcome::Status;
use crate::spec::Effect;
use crate::template::Arguments;
use crate::tool::Tool;

/// A `once` that the sequence would find done, but only after it had sent its next `write` a second time.
pub fn done_before<'l>(ledger: &'l Ledger, sequence: &Entry, context: &Context) -> Option<&'l Entry> {
    let catalog = context.catalog;
    let mut finished = other_runs(ledger, sequence).filter(|run| run.status() == Status::Ok).peekable();
    let plan = Plan::of(finished.peek().and(catalog.tool(sequence.name()))?, catalog);
    if !plan.has_once() || plan.undoes_a_later_step() {
        return None;
    }
    let upcoming = upcoming(ledger, sequence, context);
    let next_write = upcoming.first().filter(|(tool, _)| tool.effect() == Effect::Write)?;
    let repeats = |(tool, step): &(&Tool, Entry), action| identity::is_identical(ledger, tool, step, action, catalog);
    let onces = |run| actions_of(ledger, run).filter(|action| is_once(action));
    let latest = finished.rfind(|run| {
        actions_of(ledger, run).any(|action| repeats(next_write, action))
            && onces(run).all(|once| upcoming.iter().any(|step| repeats(step, once)))
    })?;
    // One that is made once in a call, whatever it is for, tells no job.
    let is_telling = |once: &&Entry| {
        catalog.tool(once.name()).is_some_and(|tool| once.arguments.keys().any(|name| tool.is_in_identity(name)))
    };
    onces(latest).find(is_telling).filter(|_| stands(ledger, latest, context))
}

/// The run of another job that has this write, and has made its own `once` or is still going.
pub fn other_with<'l>(ledger: &'l Ledger, sequence: &Entry, write: &Entry, context: &Context) -> Option<&'l Entry> {
    if write.record.detail.effect != Some(Effect::Write) {
        return None;
    }
    let is_own_once = |step: &Entry| is_once(step) && step.was_sent() && step.status() == Status::Ok;
    let needs_it = |run: &Entry| {
        let is_in_force = run.is_in_flight() || run.status() == Status::Ok || steps_of(ledger, run).any(is_own_once);
        is_in_force && actions_shown(ledger, run.id()).contains(&write.id()) && stands(ledger, run, context)
    };
    ancestry(ledger, sequence).find_map(|sequence| {
        other_runs(ledger, sequence).rfind(|run| needs_it(run) && are_two_jobs(ledger, [sequence, run], context))
    })
}

/// An action counts too if it sets a variable of a `once`, as one does that holds what the `once` confirms.
fn are_two_jobs(ledger: &Ledger, runs: [&Entry; 2], context: &Context) -> bool {
    let catalog = context.catalog;
    let Some(plan) = catalog.tool(runs[0].name()).map(|tool| Plan::of(tool, catalog)).filter(Plan::has_once) else {
        return false;
    };
    let is_telling = |tool: &&Arc<Tool>| {
        tool.effect() == Effect::Once || tool.reading.variables.iter().any(|(name, _)| plan.identifies_a_once(name))
    };
    let to_come = runs.map(|run| if run.is_in_flight() { upcoming(ledger, run, context) } else { Vec::new() });
    // A step that was refused, and is now corrected, makes no other job.
    let [ours, theirs] = [0, 1].map(|side| {
        let made =
            actions_of(ledger, runs[side]).filter(|action| action.is_in_flight() || action.status() != Status::Error);
        to_come[side].iter().map(|(_, step)| step).chain(made).collect::<Vec<_>>()
    });
    theirs.iter().any(|their_step| {
        let Some(tool) = catalog.tool(their_step.name()).filter(is_telling) else { return false };
        let mut alike = ours.iter().filter(|step| step.name() == tool.name).peekable();
        alike.peek().is_some() && alike.all(|step| certainly_differ(ledger, tool, step, their_step))
    })
}

fn certainly_differ(ledger: &Ledger, tool: &Tool, one: &Entry, other: &Entry) -> bool {
    let is_known = |value: &&Value| !value.is_null() && !json::as_text(value).contains(UNKNOWN_VALUE);
    let differ = |values: [Option<&Value>; 2]| {
        let texts = values.map(|value| value.filter(is_known).map(json::as_text));
        matches!(texts, [Some(one), Some(other)] if one != other)
    };
    let [ours, theirs] = [one, other].map(|step| tool.identifying(&step.arguments, &ledger.call.record));
    let has_other_argument = ours.iter().any(|(name, value)| differ([Some(value), theirs.get(name)]));
    let has_other_variable = |name: &String| {
        differ([one.variables.get(name), other.variables.get(name)]) && !identity::agree_on(name, one, other)
    };
    has_other_argument || tool.rules.variables.iter().any(has_other_variable)
}

fn other_runs<'l>(ledger: &'l Ledger, sequence: &Entry) -> impl DoubleEndedIterator<Item = &'l Entry> {
    ledger.entries().filter(|run| run.name() == sequence.name() && run.was_sent() && run.id() != sequence.id())
}

fn stands(ledger: &Ledger, run: &Entry, context: &Context) -> bool {
    !steps_of(ledger, run).any(|step| rerun::is_touched(ledger, step, context))
}

/// Those that its steps made or repeated, at any depth.
fn actions_of<'l>(ledger: &'l Ledger, run: &Entry) -> impl Iterator<Item = &'l Entry> + use<'l> {
    let shown: Vec<_> = steps_of(ledger, run).flat_map(|step| actions_shown(ledger, step.action())).collect();
    shown.into_iter().filter_map(|id| ledger.entry(id)).filter(|action| action.is_action() && action.steps.is_empty())
}

fn is_once(action: &Entry) -> bool {
    action.record.detail.effect == Some(Effect::Once)
}

/// The actions that a run has yet to end. What one of them will set is unknown to those after it.
fn upcoming<'c>(ledger: &Ledger, run: &Entry, context: &Context<'c>) -> Vec<(&'c Tool, Entry)> {
    let Some(tool) = context.catalog.tool(run.name()) else { return Vec::new() };
    let ended = steps_of(ledger, run).filter(|step| !step.is_in_flight()).count();
    let left = |call: &CallState| steps_left(tool, ended, &run.arguments, call, context.catalog);
    let mut call = prepare::with_variables_of(ledger, run);
    let (mut steps, mut actions) = (left(&call), Vec::new());
    for index in 0..steps.len() {
        let (step, given) = &steps[index];
        actions.extend(as_entry(step, given, &call, context).map(|entry| (*step, entry)));
        if !step.reading.variables.is_empty() {
            for (name, _) in &step.reading.variables {
                Arc::make_mut(&mut call).substitute(name, UNKNOWN_VALUE.into());
            }
            steps = left(&call);
        }
    }
    actions
}

/// As much of an action that has yet to begin as its identity needs.
fn as_entry(step: &Tool, given: &Arguments, call: &CallState, context: &Context) -> Option<Entry> {
    let arguments = step.is_single_action().then(|| precheck::known_arguments(step, given, given, call))??;
    let named = order::variables_named(step, context.catalog);
    let variables = named.map(|name| (name.clone(), call.own_variable(name).unwrap_or_default())).collect();
    Some(Entry {
        record: Record { name: step.name.clone(), ..Record::default() },
        arguments,
        variables,
        ..Entry::default()
    })
}
