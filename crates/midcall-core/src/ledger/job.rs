//! Whether a sequence is doing the same job as an earlier run of its tool.
//!
//! A run's job is its `once` actions or, if it has none, all of its actions. With `[pay, book]`, Monday and Tuesday are
//! two jobs although their payments look alike, and Monday in other words is one.

use std::sync::Arc;

use super::plan::{UNKNOWN_VALUE, steps_left};
use super::steps::{actions_shown, ancestry, steps_of};
use super::{Context, Entry, Ledger, identity, order, precheck, prepare, rerun};
use crate::call::CallState;
use crate::log::Record;
use crate::outcome::Status;
use crate::spec::Effect;
use crate::template::Arguments;
use crate::tool::Tool;

/// The `once` of a finished run that has done this sequence's job.
pub fn done_before<'l>(ledger: &'l Ledger, sequence: &Entry, context: &Context) -> Option<&'l Entry> {
    let mut runs = other_runs(ledger, sequence).filter(|run| run.status() == Status::Ok).peekable();
    runs.peek()?;
    let job = Job::of(ledger, sequence, context);
    let mut same = runs.filter(|run| job.repeats_all_of(run, None) && stands(ledger, run, context));
    same.find_map(|run| actions_of(ledger, run).find(|action| is_once(action)))
}

/// The finished run for whose own, other job this write has served.
pub fn served<'l>(ledger: &'l Ledger, sequence: &Entry, write: &Entry, context: &Context) -> Option<&'l Entry> {
    ancestry(ledger, sequence).find_map(|sequence| {
        let mut runs = runs_with(ledger, sequence, write).filter(|run| run.status() == Status::Ok);
        let is_other = |run: &Entry| !Job::of(ledger, sequence, context).repeats_all_of(run, Some(write));
        runs.find(|run| is_other(run) && stands(ledger, run, context))
    })
}

/// Whether another run that has this write is still going. Only its end shows whether the write is left over.
pub fn is_in_use(ledger: &Ledger, sequence: &Entry, write: &Entry) -> bool {
    ancestry(ledger, sequence).any(|sequence| runs_with(ledger, sequence, write).any(Entry::is_in_flight))
}

fn other_runs<'l>(ledger: &'l Ledger, sequence: &Entry) -> impl Iterator<Item = &'l Entry> {
    ledger.entries().filter(|run| run.name() == sequence.name() && run.was_sent() && run.id() != sequence.id())
}

fn runs_with<'l>(ledger: &'l Ledger, sequence: &Entry, write: &Entry) -> impl Iterator<Item = &'l Entry> {
    let is_write = write.record.detail.effect == Some(Effect::Write);
    other_runs(ledger, sequence).filter(move |run| is_write && actions_shown(ledger, run.id()).contains(&write.id()))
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

/// What a sequence has done, and what it is certain to ask for.
struct Job<'a> {
    ledger: &'a Ledger,
    context: &'a Context<'a>,
    done: Vec<&'a Entry>,
    upcoming: Vec<(&'a Tool, Entry)>,
}

impl<'a> Job<'a> {
    fn of(ledger: &'a Ledger, sequence: &Entry, context: &'a Context<'a>) -> Self {
        let mut job = Self { ledger, context, done: actions_of(ledger, sequence).collect(), upcoming: Vec::new() };
        let Some(tool) = context.catalog.tool(sequence.name()) else { return job };
        let ended = steps_of(ledger, sequence).filter(|step| !step.is_in_flight()).count();
        let mut call = prepare::with_variables_of(ledger, sequence);
        let left = |call: &CallState| steps_left(tool, ended, &sequence.arguments, call, context.catalog);
        let mut steps = left(&call);
        for index in 0..steps.len() {
            let (step, given) = &steps[index];
            job.upcoming.extend(as_entry(step, given, &call, context).map(|entry| (*step, entry)));
            if !step.reading.variables.is_empty() {
                for (name, _) in &step.reading.variables {
                    Arc::make_mut(&mut call).substitute(name, UNKNOWN_VALUE.into());
                }
                steps = left(&call);
            }
        }
        job
    }

    /// Leaves out the write that is in question.
    fn repeats_all_of(&self, run: &Entry, but: Option<&Entry>) -> bool {
        let has_once = actions_of(self.ledger, run).any(is_once);
        let counts = |action: &&Entry| is_once(action) == has_once && but.is_none_or(|but| but.id() != action.id());
        actions_of(self.ledger, run).filter(counts).all(|action| self.repeats(action))
    }

    fn repeats(&self, action: &Entry) -> bool {
        let is_identical = |(tool, step): &(&Tool, Entry)| {
            identity::is_identical(self.ledger, tool, step, action, self.context.catalog)
        };
        self.done.iter().any(|done| done.id() == action.id()) || self.upcoming.iter().any(is_identical)
    }
}

/// As much of a step that has yet to begin as its identity needs.
fn as_entry(step: &Tool, given: &Arguments, call: &CallState, context: &Context) -> Option<Entry> {
    let arguments = precheck::known_arguments(step, given, given, call)?;
    let named = order::variables_named(step, context.catalog);
    let variables = named.map(|name| (name.clone(), call.own_variable(name).unwrap_or_default())).collect();
    Some(Entry {
        record: Record { name: step.name.clone(), ..Record::default() },
        arguments,
        variables,
        ..Entry::default()
    })
}
