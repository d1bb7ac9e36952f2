//! What guards need of a call's past: how tools ended, how often they were used, their answers, and open questions.

use super::ask::digest;
use super::decide::{Decision, Verdict};
use super::{Context, Delivery, Entry, Ledger, Origin, steps};
use crate::call::Call;
use crate::guard::{Evidence, Facts, Kind, Refusal, Remembered};
use crate::json;
use crate::outcome::{Code, Failure, Outcome, Status};
use crate::response::Ending;
use crate::template::Arguments;
use crate::tool::Tool;

/// The most of other tools' answers that a call keeps for its guards. Past either, the oldest are dropped.
const MOST_EVIDENCE: usize = 100;
const MOST_EVIDENCE_BYTES: usize = 1 << 20;
/// For how many turns after the one that it was asked in a question can be answered.
const TURNS_TO_CONFIRM: u32 = 3;

/// How a tool's latest invocation ended.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Latest {
    position: u64,
    succeeded: bool,
}

fn refuse(Refusal { kind, message, hint }: Refusal) -> Decision {
    let ending = Ending { hint, ..Ending::unsent(Outcome::error(Failure::new(Code::NotAllowed, message))) };
    Verdict { guard: Some(kind), ..Verdict::of(ending) }.into()
}

pub fn check_after(ledger: &Ledger, tool: &Tool, context: &Context) -> Result<(), Decision> {
    let has_succeeded = |name: &&String| ledger.head.latest.get(*name).is_some_and(|latest| latest.succeeded);
    let Some(needed) = tool.guard.iter().flat_map(|guard| &guard.after).find(|name| !has_succeeded(name)) else {
        return Ok(());
    };
    let message = if context.catalog.tool(needed).is_some_and(|needed| needed.internal) {
        "Nothing was sent. This tool cannot be used for this caller. Offer another way to help.".to_owned()
    } else {
        format!("Nothing was sent. Use `{needed}` first, and try again once it has succeeded.")
    };
    let hint = format!("`guard.after` needs the latest invocation of `{needed}` in this call to have ended `ok`.");
    Err(refuse(Refusal { kind: Kind::After, message, hint: Some(hint) }))
}

pub fn check_at_most(ledger: &Ledger, tool: &Tool) -> Result<(), Decision> {
    let uses = ledger.head.uses.get(&tool.name).copied().unwrap_or(0);
    let Some(most) = tool.guard.as_ref().and_then(|guard| guard.at_most).filter(|most| uses >= *most) else {
        return Ok(());
    };
    let message = "Nothing was sent. This tool cannot be used again in this call. Offer another way to help.".into();
    let hint = format!("`guard.at_most` is {most}, and as many have been sent or refused in this call.");
    Err(refuse(Refusal { kind: Kind::AtMost, message, hint: Some(hint) }))
}

/// `from` and `rules`. `outgoing` gets the spelling of the source that a value came from.
pub fn check_values(
    ledger: &Ledger,
    tool: &Tool,
    arguments: &Arguments,
    outgoing: &mut Arguments,
    call: &Call,
    context: &Context,
) -> Result<(), Decision> {
    let Some(guard) = &tool.guard else { return Ok(()) };
    let evidence: Vec<_> = ledger.entries().filter_map(|entry| evidence(ledger, entry)).collect();
    let facts = Facts { call, now: context.calendar, evidence: &evidence, forgotten: &ledger.head.forgotten };
    guard.check_values(tool, arguments, outgoing, &facts).map_err(refuse)
}

fn evidence<'l>(ledger: &Ledger, entry: &'l Entry) -> Option<Evidence<'l>> {
    let answer = entry.evidence.as_ref()?;
    let asker = steps::outermost(ledger, entry);
    let seen = asker.origin == Origin::Model && asker.delivery != Delivery::Missed;
    Some(Evidence { tool: entry.name(), answer, seen })
}

/// `confirm`, of the tool and of its steps, which are all asked before any is sent.
pub fn check_confirmed(
    ledger: &Ledger,
    entry: &Entry,
    tool: &Tool,
    call: &Call,
    context: &Context,
) -> Result<(), Decision> {
    let was_asked_by_parent = matches!(entry.origin, Origin::Step(_));
    if was_asked_by_parent || !context.catalog.confirms(tool) {
        return Ok(());
    }
    if !ledger.head.has_turns {
        let message = "Nothing was sent. This tool cannot be used here. Offer another way to help.".into();
        let hint =
            "`guard.confirm` needs to know when the caller has spoken, and this call has never been given a `turn`.";
        return Err(refuse(Refusal { kind: Kind::Confirm, message, hint: Some(hint.into()) }));
    }
    let question = question_digest(tool, entry);
    if open_question(ledger, entry, question).is_some() {
        return Ok(());
    }
    let say = |call: &Call, arguments: &Arguments| {
        let line = |(tool, arguments): (&Tool, Arguments)| tool.guard.as_ref()?.question(tool, &arguments, call);
        steps::foreseen(tool, arguments, call, context.catalog)
            .into_iter()
            .filter_map(line)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let outcome = Outcome::error(Failure::needs_confirmation(say(&call.without_secrets(), &entry.arguments)));
    let shown = call.masker().map(|_| {
        let arguments = super::prepare::concealed(tool, &entry.arguments, call);
        Outcome::error(Failure::needs_confirmation(say(&call.concealed(), &arguments)))
    });
    let ending = Ending { shown, ..Ending::unsent(outcome) };
    Err(Verdict { guard: Some(Kind::Confirm), question: Some(question), ..Verdict::of(ending) }.into())
}

fn question_digest(tool: &Tool, entry: &Entry) -> u64 {
    digest(&[&json::text(&tool.comparable(&entry.arguments)), &json::text(&entry.variables)])
}

/// The invocation that asked about these very values, if the caller has heard it and has had a turn to object.
fn open_question<'l>(ledger: &'l Ledger, entry: &Entry, question: u64) -> Option<&'l Entry> {
    ledger.entries().find(|asked| {
        let turns_since = entry.record.detail.turn.saturating_sub(asked.record.detail.turn);
        let is_about_this = asked.question == Some(question) && asked.name() == entry.name();
        is_about_this && asked.delivery != Delivery::Missed && (1..=TURNS_TO_CONFIRM).contains(&turns_since)
    })
}

/// The entry is about to be sent, which counts towards `at_most` and uses up its question.
pub fn record_use(ledger: &mut Ledger, entry: &mut Entry, context: &Context) {
    let Some(tool) = context.catalog.tool(entry.name()) else { return };
    if tool.guard.as_ref().is_some_and(|guard| guard.at_most.is_some()) {
        *ledger.head_mut().uses.entry(tool.name.clone()).or_default() += 1;
    }
    if ledger.entries().any(|asked| asked.question.is_some()) {
        let question = question_digest(tool, entry);
        entry.record.detail.confirms = open_question(ledger, entry, question).map(Entry::id);
        let is_used_up = |asked: &Entry| asked.question == Some(question) && asked.name() == tool.name;
        ledger.change_each(is_used_up, |asked| asked.question = None);
    }
}

/// The entry was about to be sent, and was not.
pub fn return_use(ledger: &mut Ledger, entry: &Entry) {
    if let Some(uses) = ledger.head.uses.get_mut(entry.name()).filter(|_| entry.sent_at.is_some()) {
        *uses = uses.saturating_sub(1);
    }
}

/// A wrong guess counts towards `at_most`, and a new question withdraws the tool's questions of earlier turns.
pub fn record_refusal(ledger: &mut Ledger, entry: &Entry) {
    if matches!(entry.record.detail.guard, Some(Kind::From | Kind::Rules)) {
        *ledger.head_mut().uses.entry(entry.name().to_owned()).or_default() += 1;
    }
    if entry.question.is_some() {
        let is_replaced = |asked: &Entry| {
            let is_older = asked.record.detail.turn < entry.record.detail.turn || asked.question == entry.question;
            asked.question.is_some() && asked.name() == entry.name() && is_older
        };
        ledger.change_each(is_replaced, |asked| asked.question = None);
    }
}

/// For `after`: notes how an invocation ended, unless a later one of its tool has.
pub fn record_latest(ledger: &mut Ledger, entry: &Entry, context: &Context) {
    if !context.catalog.is_watched(entry.name()) {
        return;
    }
    let latest = Latest { position: entry.position, succeeded: entry.status() == Status::Ok };
    if ledger.head.latest.get(entry.name()).is_none_or(|known| known.position <= latest.position) {
        ledger.head_mut().latest.insert(entry.name().to_owned(), latest);
    }
}

/// For `from` and `rules`: keeps a successful answer that some guard reads.
pub fn record_evidence(ledger: &mut Ledger, entry: &mut Entry, ending: &Ending, context: &Context) {
    if !context.catalog.is_source(entry.name()) {
        return;
    }
    let succeeded = ending.outcome.status == Status::Ok;
    entry.evidence =
        succeeded.then(|| Remembered::new(&entry.arguments, ending.body.as_deref(), &ending.outcome.output));
    let (mut count, mut bytes) = (1, entry.evidence.as_ref().map_or(0, Remembered::bytes));
    let is_past_the_limit = |older: &&Entry| {
        let Some(evidence) = &older.evidence else { return false };
        (count, bytes) = (count + 1, bytes + evidence.bytes());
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
