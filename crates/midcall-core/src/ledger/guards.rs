//! What guards need of a call's past: how tools ended, how often they were used, and their answers.

use std::borrow::Cow;

use super::decide::{Decision, UnsentResult};
use super::{Context, Delivery, Entry, Ledger, Origin, State, confirm, order, steps};
use crate::call::CallState;
use crate::guard::{Evidence, Facts, GuardKind, Refusal, Remembered};
use crate::outcome::{Code, Failure, Outcome, Status};
use crate::response::Ending;
use crate::template::Arguments;
use crate::tool::Tool;

/// The most of other tools' answers that a call keeps for its guards. Past either, the oldest are dropped.
const MOST_EVIDENCE: usize = 100;
const MOST_EVIDENCE_BYTES: usize = 1 << 20;

/// How a tool's latest invocation ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Latest {
    position: u64,
    succeeded: bool,
}

impl From<Refusal> for UnsentResult {
    fn from(Refusal { kind, message, hint }: Refusal) -> Self {
        let ending = Ending { hint, ..Ending::unsent(Outcome::error(Failure::new(Code::NotAllowed, message))) };
        Self { guard: Some(kind), ..Self::of(ending) }
    }
}

impl From<Refusal> for Decision {
    fn from(refusal: Refusal) -> Self {
        UnsentResult::from(refusal).into()
    }
}

/// Notes how the tools that `after` names stand as the entry arrives, so that no later invocation can count for it.
pub fn bind_after(ledger: &Ledger, entry: &mut Entry, tool: &Tool, context: &Context) {
    let guards = order::tools_run(tool, context.catalog).filter_map(|tool| tool.guard.as_ref());
    for name in guards.flat_map(|guard| &guard.after) {
        entry.after.insert(name.clone(), ledger.head.latest.get(name).copied().unwrap_or_default());
    }
}

pub fn check_after(ledger: &Ledger, entry: &Entry, tool: &Tool, context: &Context) -> Result<(), Refusal> {
    let bound = &steps::outermost(ledger, entry).after;
    let has_succeeded =
        |name: &&String| bound.get(*name).or(ledger.head.latest.get(*name)).is_some_and(|latest| latest.succeeded);
    let Some(needed) = tool.guard.iter().flat_map(|guard| &guard.after).find(|name| !has_succeeded(name)) else {
        return Ok(());
    };
    let message = if context.catalog.tool(needed).is_some_and(|needed| needed.internal) {
        "Nothing was sent. This tool cannot be used for this caller. Offer another way to help.".to_owned()
    } else {
        format!("Nothing was sent. Use `{needed}` first, and try again once it has succeeded.")
    };
    let hint = format!("`guard.after` needs the latest invocation of `{needed}` in this call to have ended `ok`.");
    Err(Refusal { kind: GuardKind::After, message, hint: Some(hint) })
}

pub fn check_at_most(ledger: &Ledger, tool: &Tool) -> Result<(), Refusal> {
    let uses = ledger.head.uses.get(&tool.name).copied().unwrap_or(0);
    let Some(most) = tool.guard.as_ref().and_then(|guard| guard.at_most).filter(|most| uses >= *most) else {
        return Ok(());
    };
    let message = "Nothing was sent. This tool cannot be used again in this call. Offer another way to help.".into();
    let hint = format!("`guard.at_most` is {most}, and as many have been sent or refused in this call.");
    Err(Refusal { kind: GuardKind::AtMost, message, hint: Some(hint) })
}

/// `from` and `rules`. `outgoing` gets the spelling of the source that a value came from.
pub fn check_values(
    ledger: &Ledger,
    tool: &Tool,
    arguments: &Arguments,
    outgoing: &mut Cow<Arguments>,
    call: &CallState,
    context: &Context,
) -> Result<(), Refusal> {
    let Some(guard) = &tool.guard else { return Ok(()) };
    with_facts(ledger, call, context, |facts| guard.check_values(tool, arguments, outgoing.to_mut(), facts))
}

pub fn with_facts<T>(ledger: &Ledger, call: &CallState, context: &Context, check: impl FnOnce(&Facts) -> T) -> T {
    let evidence: Vec<_> = ledger.entries().filter_map(|entry| evidence(ledger, entry)).collect();
    check(&Facts { call, now: context.calendar, evidence: &evidence, forgotten: &ledger.head.forgotten })
}

fn evidence<'l>(ledger: &Ledger, entry: &'l Entry) -> Option<Evidence<'l>> {
    let answer = entry.evidence.as_ref()?;
    let asker = steps::outermost(ledger, entry);
    let seen = asker.origin == Origin::Model && asker.delivery != Delivery::Missed;
    Some(Evidence { tool: entry.name(), answer, seen })
}

/// The entry is about to be sent, which counts towards `at_most` and uses up its question.
pub fn record_use(ledger: &mut Ledger, entry: &mut Entry, context: &Context) {
    let Some(tool) = context.catalog.tool(entry.name()) else { return };
    if tool.guard.as_ref().is_some_and(|guard| guard.at_most.is_some()) {
        *ledger.head_mut().uses.entry(tool.name.clone()).or_default() += 1;
    }
    confirm::use_up_question(ledger, entry, tool, context.catalog);
}

/// The entry was about to be sent, and was not.
pub fn return_use(ledger: &mut Ledger, entry: &Entry) {
    if let Some(uses) = ledger.head.uses.get_mut(entry.name()).filter(|_| entry.sent_at.is_some()) {
        *uses = uses.saturating_sub(1);
    }
}

/// A wrong guess counts towards `at_most`: the entry's tool's, and that of the `step` that it was refused for.
pub fn record_refusal(ledger: &mut Ledger, entry: &Entry, step: Option<String>) {
    if matches!(entry.record.detail.guard, Some(GuardKind::From | GuardKind::Rules)) {
        for tool in [entry.name().to_owned()].into_iter().chain(step) {
            *ledger.head_mut().uses.entry(tool).or_default() += 1;
        }
    }
}

/// For `after`: notes how an invocation ended, unless a later one of its tool has.
pub fn record_latest(ledger: &mut Ledger, entry: &Entry, context: &Context) {
    if !context.catalog.is_watched(entry.name()) {
        return;
    }
    let latest = Latest { position: entry.position, succeeded: entry.status() == Status::Ok };
    let is_outdated = |known: &Latest| known.position <= latest.position;
    if ledger.head.latest.get(entry.name()).is_none_or(is_outdated) {
        ledger.head_mut().latest.insert(entry.name().to_owned(), latest);
    }
    let comes_after_it = |waiter: &Entry| {
        let is_undecided = waiter.is_in_flight() && waiter.state != State::Sending;
        is_undecided && waiter.position >= entry.position && waiter.after.get(entry.name()).is_some_and(is_outdated)
    };
    ledger.change_each(comes_after_it, |waiter| _ = waiter.after.insert(entry.name().to_owned(), latest));
}

/// For `from` and `rules`: keeps a successful answer that some guard reads.
pub fn record_evidence(ledger: &mut Ledger, entry: &mut Entry, ending: &Ending, context: &Context) {
    if !context.catalog.is_source(entry.name()) {
        return;
    }
    let succeeded = ending.outcome.status == Status::Ok;
    entry.evidence = succeeded
        .then(|| Remembered::new(&entry.arguments, ending.body.as_deref(), ending.shape, &ending.outcome.output));
    let (mut count, mut bytes) = (1, entry.evidence.as_ref().map_or(0, Remembered::bytes));
    let is_past_the_limit = |older: &&Entry| {
        let Some(evidence) = &older.evidence else { return false };
        count += 1;
        bytes += evidence.bytes();
        count > MOST_EVIDENCE || bytes > MOST_EVIDENCE_BYTES
    };
    for id in ledger.entries().rev().filter(is_past_the_limit).map(Entry::id).collect::<Vec<_>>() {
        if let Some(older) = ledger.entry_mut(id) {
            older.evidence = None;
            let tool = older.name().to_owned();
            ledger.head_mut().forgotten.insert(tool);
        }
    }
}
