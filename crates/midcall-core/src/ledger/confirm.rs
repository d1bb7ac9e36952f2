//! `guard.confirm`: an invocation is sent only after the caller has heard its question and has had a turn to object.
//!
//! A tool with `steps` asks all of their questions together, before any step runs. If a question needs what its leading
//! reads will find, those run first, and the first step that acts or has a question asks them all. A step whose
//! question could not be worded then, or has come out otherwise since, asks when it is reached.

use std::borrow::Cow;

use super::ask::digest;
use super::decide::{Decision, UnsentResult};
use super::plan::{self, UNKNOWN_VALUE};
use super::{Context, Delivery, Entry, Ledger, Origin, order, prepare, steps};
use crate::call::CallState;
use crate::catalog::Catalog;
use crate::guard::{Guard, GuardKind, Refusal};
use crate::json;
use crate::mask::Masker;
use crate::outcome::{Failure, Outcome};
use crate::response::Ending;
use crate::template::Arguments;
use crate::tool::Tool;

/// For how many turns after the one that the model got it in a question can be answered.
const TURNS_TO_CONFIRM: u32 = 3;

/// What the caller is asked.
#[derive(Clone)]
pub struct Question {
    /// A digest of the values that it is about.
    pub about: u64,
    /// A digest of each of its lines.
    pub lines: Vec<u64>,
}

/// An invocation that may have to ask, with the steps that are to follow it.
struct Asker<'a> {
    ledger: &'a Ledger,
    entry: &'a Entry,
    tool: &'a Tool,
    catalog: &'a Catalog,
}

#[derive(Clone, Copy)]
enum Audience {
    Caller,
    Log,
}

/// The error is a refusal, or a question.
pub fn check(ledger: &Ledger, entry: &Entry, tool: &Tool, call: &CallState, context: &Context) -> Result<(), Decision> {
    let asker = Asker { ledger, entry, tool, catalog: context.catalog };
    if !asker.may_have_to_ask() {
        return Ok(());
    }
    if !ledger.head.has_turns {
        let message = "Nothing was sent. This tool cannot be used here. Offer another way to help.".into();
        let hint =
            "`guard.confirm` needs to know when the caller has spoken, and this call has never been given a `turn`.";
        return Err(Refusal { kind: GuardKind::Confirm, message, hint: Some(hint.into()) }.into());
    }
    if let Some(missing) = asking_guard(tool).and_then(|guard| guard.missing_from_question(call)) {
        return Err(order::name_the_setter(missing, tool, call, context.catalog).into());
    }
    let about = asker.subject();
    let asked = open_question(ledger, entry, about);
    if asked.is_some() && !asker.is_step() {
        return Ok(());
    }
    let spoken = asker.lines(call, Audience::Caller);
    let due = asker.due(&spoken, call);
    let lines: Vec<_> = due.iter().filter_map(|index| spoken[*index].as_deref()).map(|line| digest(&[line])).collect();
    if lines.iter().all(|line| asked.is_some_and(|asked| asked.asked_lines.contains(line))) {
        return Ok(());
    }
    let asking = |lines: &[Option<String>]| {
        let lines: Vec<_> = due.iter().filter_map(|index| lines.get(*index)?.as_deref()).collect();
        Outcome::error(Failure::needs_confirmation(lines.join(" ")))
    };
    let shown = call.masker().map(|_| asking(&asker.lines(call, Audience::Log)));
    let ending = Ending { shown, ..Ending::unsent(asking(&spoken)) };
    Err(UnsentResult {
        guard: Some(GuardKind::Confirm),
        question: Some(Question { about, lines }),
        ..UnsentResult::of(ending)
    }
    .into())
}

fn asking_guard(tool: &Tool) -> Option<&Guard> {
    tool.guard.as_ref().filter(|guard| guard.confirms())
}

impl<'a> Asker<'a> {
    /// The sequences that it is a step of, the innermost first.
    fn sequences(&self) -> impl Iterator<Item = (&'a Entry, &'a Tool)> {
        let sequences = steps::ancestry(self.ledger, self.entry).skip(1);
        sequences.filter_map(|sequence| Some((sequence, &**self.catalog.tool(sequence.name())?)))
    }

    fn is_step(&self) -> bool {
        matches!(self.entry.origin, Origin::Step(_))
    }

    fn may_have_to_ask(&self) -> bool {
        let is_in_a_sequence_that_asks = || self.sequences().any(|(_, tool)| self.catalog.confirms(tool));
        self.catalog.confirms(self.tool) || (self.entry.is_action() && is_in_a_sequence_that_asks())
    }

    /// Its own tool, its steps, and then the steps that are left of its sequences.
    fn ahead(&self, call: &CallState, audience: Audience) -> Vec<(&'a Tool, Arguments)> {
        let arguments_of = |entry: &'a Entry, tool: &Tool| match audience {
            Audience::Caller => Cow::Borrowed(&entry.arguments),
            Audience::Log => prepare::concealed(tool, &entry.arguments, call),
        };
        let mut ahead = plan::foreseen(self.tool, &arguments_of(self.entry, self.tool), call, self.catalog);
        for (sequence, tool) in self.sequences() {
            ahead.extend(plan::steps_left(
                tool,
                sequence.steps.len(),
                &arguments_of(sequence, tool),
                call,
                self.catalog,
            ));
        }
        ahead
    }

    /// For each tool [`ahead`](Self::ahead), its line, if it has one whose variables are set.
    fn lines(&self, call: &CallState, audience: Audience) -> Vec<Option<String>> {
        let visible = match audience {
            Audience::Caller => call.without_secrets(),
            Audience::Log => call.concealed(),
        };
        let line = |(index, (tool, arguments)): (usize, (&Tool, Arguments))| {
            let guard = asking_guard(tool).filter(|guard| guard.missing_from_question(call).is_none())?;
            let is_the_models = index == 0 && !self.is_step();
            let arguments = if is_the_models { arguments } else { step_arguments(tool, arguments, call) };
            guard.question(tool, &arguments, &visible)
        };
        self.ahead(&visible, audience).into_iter().enumerate().map(line).collect()
    }

    /// A digest of the values that its question is about. For a step, those are what the model gave its sequence. What
    /// the steps before it find may differ each time, as a quote's id does, and counts only where it changes a line.
    fn subject(&self) -> u64 {
        let (asked_for, tool) = self.sequences().last().unwrap_or((self.entry, self.tool));
        let arguments = json::text(&tool.comparable(&asked_for.arguments, &self.ledger.call.record));
        let mut variables = asked_for.variables.clone();
        variables.retain(|name, _| !self.sequences().any(|(run, _)| run.step_variables.contains_key(name)));
        digest(&[asked_for.name(), &arguments, &json::text(&variables)])
    }

    /// The indexes of the lines to ask now.
    fn due(&self, lines: &[Option<String>], call: &CallState) -> Vec<usize> {
        let is_confirmed =
            |line: &str| self.sequences().any(|(sequence, _)| sequence.confirmed.contains(&digest(&[line])));
        let mut due: Vec<_> = (0..lines.len()).collect();
        due.retain(|index| lines[*index].as_deref().is_some_and(|line| !is_confirmed(line)));
        if lines.len() == 1 {
            return due;
        }
        let tools: Vec<_> = self.ahead(call, Audience::Caller).into_iter().map(|(tool, _)| tool).collect();
        let is_leading = |tool: &&&Tool| !tool.is_single_action() && asking_guard(tool).is_none();
        let leading_reads = tools.iter().take_while(is_leading).filter(|tool| tool.steps.is_empty());
        let found_by_reads = leading_reads.flat_map(|tool| order::variables_set(tool, self.catalog));
        if self.lines_without(found_by_reads, call) != lines {
            return Vec::new();
        }
        let set_by_steps = tools.iter().flat_map(|tool| order::variables_set(tool, self.catalog));
        let once_set = self.lines_without(set_by_steps.filter(|name| call.variable(name).is_none()), call);
        // Its own line cannot wait.
        due.retain(|index| *index == 0 || once_set.get(*index) == lines.get(*index));
        due
    }

    /// The lines as they would be with other values for these variables.
    fn lines_without<'n>(&self, variables: impl Iterator<Item = &'n String>, call: &CallState) -> Vec<Option<String>> {
        let mut call = call.clone();
        variables.for_each(|name| call.substitute(name, UNKNOWN_VALUE.into()));
        self.lines(&call, Audience::Caller)
    }
}

/// A step's arguments as the step will mend them, and without the values of sensitive variables.
fn step_arguments(tool: &Tool, arguments: Arguments, call: &CallState) -> Arguments {
    let mut arguments = tool.parameters.accept(arguments.clone().into()).unwrap_or(arguments);
    let masker = Masker::for_sensitive(call.concealed_variables());
    arguments.values_mut().for_each(|value| masker.value(value));
    arguments
}

/// The invocation that asked about these very values, if the caller has heard it and has had a turn to object.
fn open_question<'l>(ledger: &'l Ledger, entry: &Entry, question: u64) -> Option<&'l Entry> {
    ledger.entries().find(|asked| {
        let is_about_this = asked.question == Some(question) && asked.name() == entry.name();
        let bearer = steps::outermost(ledger, asked);
        let was_heard = bearer.seen_in_turn > 0 && bearer.delivery != Delivery::Missed;
        let turns_since = entry.record.detail.turn.saturating_sub(bearer.seen_in_turn);
        is_about_this && was_heard && (1..=TURNS_TO_CONFIRM).contains(&turns_since)
    })
}

/// The entry is about to be sent. The caller's yes covers the steps that were asked about with it.
pub fn use_up_question(ledger: &mut Ledger, entry: &mut Entry, tool: &Tool, catalog: &Catalog) {
    if ledger.entries().all(|asked| asked.question.is_none()) {
        return;
    }
    let question = Asker { ledger, entry, tool, catalog }.subject();
    if let Some(asked) = open_question(ledger, entry, question) {
        let (asker, lines) = (asked.id(), asked.asked_lines.clone());
        entry.record.detail.confirms = Some(asker);
        let outermost = steps::outermost(ledger, entry).id();
        match entry.origin {
            Origin::Step(_) => ledger.entry_mut(outermost).into_iter().for_each(|run| run.confirmed.extend(&lines)),
            _ if !tool.steps.is_empty() => entry.confirmed.extend(lines),
            _ => {}
        }
    }
    let is_used_up = |asked: &Entry| asked.question == Some(question) && asked.name() == tool.name;
    ledger.change_each(is_used_up, |asked| asked.question = None);
}

/// If the entry asks a question, that replaces its tool's questions of earlier turns, and any earlier asking of itself.
pub fn withdraw_older_questions(ledger: &mut Ledger, entry: &Entry) {
    if entry.question.is_some() {
        let is_replaced = |asked: &Entry| {
            let is_older = asked.record.detail.turn < entry.record.detail.turn || asked.question == entry.question;
            asked.question.is_some() && asked.name() == entry.name() && is_older
        };
        ledger.change_each(is_replaced, |asked| asked.question = None);
    }
}
