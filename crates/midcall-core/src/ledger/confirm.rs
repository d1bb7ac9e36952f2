//! `guard.confirm`: an invocation is sent only after the caller has heard its question and has had a turn to object.
//!
//! A tool with `steps` asks all of their questions before any step runs. A step whose question has come out otherwise
//! by the time that it runs, because an earlier step set a variable, asks for itself.

use super::ask::digest;
use super::decide::{Decision, Verdict};
use super::{Context, Delivery, Entry, Ledger, Origin, guards, order, prepare, steps};
use crate::call::CallState;
use crate::guard::{Kind, Refusal};
use crate::json;
use crate::outcome::{Failure, Outcome};
use crate::response::Ending;
use crate::template::Arguments;
use crate::tool::Tool;

/// For how many turns after the one that it was asked in a question can be answered.
const TURNS_TO_CONFIRM: u32 = 3;

pub fn check(ledger: &Ledger, entry: &Entry, tool: &Tool, call: &CallState, context: &Context) -> Result<(), Decision> {
    if !context.catalog.confirms(tool) {
        return Ok(());
    }
    if !ledger.head.has_turns {
        let message = "Nothing was sent. This tool cannot be used here. Offer another way to help.".into();
        let hint =
            "`guard.confirm` needs to know when the caller has spoken, and this call has never been given a `turn`.";
        return Err(guards::refuse(Refusal { kind: Kind::Confirm, message, hint: Some(hint.into()) }));
    }
    let question = question(tool, entry);
    if open_question(ledger, entry, question).is_some() || asks_after_its_reads(tool, entry, call, context) {
        return Ok(());
    }
    let lines = lines(tool, &entry.arguments, &call.without_secrets(), context);
    let parent = if let Origin::Step(parent) = entry.origin { ledger.entry(parent) } else { None };
    if parent.is_some_and(|parent| lines.iter().all(|line| parent.confirmed.contains(&digest(&[line])))) {
        return Ok(());
    }
    let asking = |lines: Vec<String>| Outcome::error(Failure::needs_confirmation(lines.join(" ")));
    let shown = call.masker().map(|_| {
        asking(self::lines(tool, &prepare::concealed(tool, &entry.arguments, call), &call.concealed(), context))
    });
    let ending = Ending { shown, ..Ending::unsent(asking(lines)) };
    Err(Verdict { guard: Some(Kind::Confirm), question: Some(question), ..Verdict::of(ending) }.into())
}

/// The questions of the tool and of its steps, as far as their values are known.
fn lines(tool: &Tool, arguments: &Arguments, call: &CallState, context: &Context) -> Vec<String> {
    let line = |(tool, arguments): (&Tool, Arguments)| tool.guard.as_ref()?.question(tool, &arguments, call);
    steps::foreseen(tool, arguments, call, context.catalog).into_iter().filter_map(line).collect()
}

/// Whether a sequence's one question cannot be worded until the reads before it have set their variables.
fn asks_after_its_reads(tool: &Tool, entry: &Entry, call: &CallState, context: &Context) -> bool {
    if tool.steps.is_empty() {
        return false;
    }
    let foreseen = steps::foreseen(tool, &entry.arguments, call, context.catalog);
    let asks = |tool: &Tool| tool.guard.as_ref().is_some_and(|guard| guard.confirms());
    let mut after_reads = call.clone();
    for (step, _) in foreseen.iter().take_while(|(step, _)| !asks(step)).filter(|(step, _)| step.steps.is_empty()) {
        if step.effect().is_action() {
            return false;
        }
        order::variables_set(step, context.catalog).for_each(|name| after_reads.substitute(name, "\0".into()));
    }
    let lines = |call: &CallState| lines(tool, &entry.arguments, call, context);
    let known_now = lines(call);
    known_now.len() == 1 && known_now != lines(&after_reads)
}

/// What a sequence that has passed [`check`] has asked the caller, for [`Entry::confirmed`].
pub fn questions_of_steps(tool: &Tool, entry: &Entry, call: &CallState, context: &Context) -> Vec<u64> {
    if !context.catalog.confirms(tool) || asks_after_its_reads(tool, entry, call, context) {
        return Vec::new();
    }
    lines(tool, &entry.arguments, &call.without_secrets(), context).iter().map(|line| digest(&[line])).collect()
}

/// A digest of the values that a question is about.
fn question(tool: &Tool, entry: &Entry) -> u64 {
    digest(&[&json::text(&tool.comparable(&entry.arguments)), &json::text(&entry.variables)])
}

/// The invocation that asked about these very values, if the caller has heard it and has had a turn to object.
fn open_question<'l>(ledger: &'l Ledger, entry: &Entry, question: u64) -> Option<&'l Entry> {
    ledger.entries().find(|asked| {
        let is_about_this = asked.question == Some(question) && asked.name() == entry.name();
        let was_heard = || steps::outermost(ledger, asked).delivery != Delivery::Missed;
        let turns_since = entry.record.detail.turn.saturating_sub(asked.record.detail.turn);
        is_about_this && was_heard() && (1..=TURNS_TO_CONFIRM).contains(&turns_since)
    })
}

/// The entry is about to be sent.
pub fn use_up_question(ledger: &mut Ledger, entry: &mut Entry, tool: &Tool) {
    if ledger.entries().any(|asked| asked.question.is_some()) {
        let question = question(tool, entry);
        entry.record.detail.confirms = open_question(ledger, entry, question).map(Entry::id);
        let is_used_up = |asked: &Entry| asked.question == Some(question) && asked.name() == tool.name;
        ledger.change_each(is_used_up, |asked| asked.question = None);
    }
}

/// If the entry asks a question, that replaces its tool's questions of earlier turns.
pub fn withdraw_older_questions(ledger: &mut Ledger, entry: &Entry) {
    if entry.question.is_some() {
        let is_replaced = |asked: &Entry| {
            let is_older = asked.record.detail.turn < entry.record.detail.turn || asked.question == entry.question;
            asked.question.is_some() && asked.name() == entry.name() && is_older
        };
        ledger.change_each(is_replaced, |asked| asked.question = None);
    }
}
