//! An earlier action's result, worded for an invocation that sends nothing: once for the model, and once for the log.
//!
//! Retelling shows the model nothing sensitive that it did not give or get itself. The log copies nothing that was said
//! in another call, so that erasing that call leaves none of it behind.

use serde_json::Value;

use super::decide::UnsentResult;
use super::repeat::Earlier;
use super::{Context, Entry, Ledger, identity};
use crate::mask::{MASK, Masker};
use crate::outcome::{Failure, Outcome, Status};
use crate::response::Ending;
use crate::template::Arguments;
use crate::{json, path};

/// An action as one reader may know it.
struct Account {
    arguments: Value,
    outcome: Outcome,
}

impl Account {
    fn for_log(ledger: &Ledger, action: &Entry) -> Self {
        let outcome = action.record.outcome();
        if !is_of_another_call(ledger, action) {
            return Self { arguments: action.record.shown_arguments(), outcome };
        }
        let reference = format!("[see {}]", action.id());
        let Outcome { output, error, .. } = match outcome.code() {
            Some(code) => Outcome::failed(Failure::new(code, reference.clone()), outcome.status == Status::Unknown),
            None => Outcome::ok(json::text(&reference)),
        };
        Self { arguments: reference.into(), outcome: Outcome { output, error, ..outcome } }
    }

    fn for_model(ledger: &Ledger, action: &Entry, context: &Context) -> Self {
        let mut account = Self { arguments: arguments_for_model(action).into(), outcome: action.outcome() };
        if is_of_another_call(ledger, action) {
            // What that call's caller gave as sensitive stays in that call, even where the endpoint echoed it.
            let withheld = Masker::for_sensitive(&action.withheld);
            if let Some(tool) = context.catalog.tool(action.name()) {
                account.arguments = path::conceal(&account.arguments, &tool.reading.sensitive);
            }
            withheld.value(&mut account.arguments);
            account.outcome.output = withheld.json_or_text(&account.outcome.output);
            if let Some(failure) = &mut account.outcome.error {
                failure.message = withheld.json_or_text(&failure.message);
            }
        }
        account
    }
}

fn is_of_another_call(ledger: &Ledger, action: &Entry) -> bool {
    !action.shares.is_empty() && ledger.entry(action.id()).is_none()
}

/// A step's arguments may come from variables that are hidden from the model.
pub fn arguments_for_model(action: &Entry) -> Arguments {
    let shown = |(name, value): (&String, &Value)| {
        (name.clone(), if action.hidden_arguments.contains(name) { MASK.into() } else { value.clone() })
    };
    action.arguments.iter().map(shown).collect()
}

fn retell(ledger: &Ledger, action: &Entry, context: &Context, words: impl Fn(&Value, &Outcome) -> Outcome) -> Ending {
    let [outcome, shown] = [Account::for_model(ledger, action, context), Account::for_log(ledger, action)]
        .map(|account| words(&account.arguments, &account.outcome));
    let found = if outcome.status == Status::Ok { action.found.clone() } else { Vec::new() };
    Ending { shown: Some(shown), found, ..Ending::unsent(outcome) }
}

fn differs(ledger: &Ledger, action: &Entry, repeat: &Entry, context: &Context) -> bool {
    match context.catalog.tool(action.name()) {
        Some(tool) => identity::differs(ledger, tool, repeat, action, context.catalog),
        None => repeat.arguments != action.arguments,
    }
}

/// The earlier action's result: bare if the repeat asked for the very same, and otherwise with the earlier arguments.
pub fn replay(ledger: &Ledger, action: &Entry, repeat: &Entry, context: &Context) -> UnsentResult {
    let differs = differs(ledger, action, repeat, context);
    if differs && action.status() == Status::Ok {
        return already_done(ledger, action, repeat, &[], context);
    }
    let ending = retell(ledger, action, context, |arguments, outcome| match outcome.status {
        Status::Unknown if differs => outcome.of_other_arguments(arguments),
        _ => outcome.clone(),
    });
    UnsentResult { replays: Some(Earlier::in_this_call(action)), ..UnsentResult::of(ending) }
}

/// For a repeat that stops waiting for the action that it joined.
pub fn still_running(ledger: &Ledger, repeat: &Entry, unknown: Outcome, context: &Context) -> Ending {
    match repeat.follows.and_then(|action| ledger.entry(action)) {
        Some(action) if differs(ledger, action, repeat, context) => {
            retell(ledger, action, context, |arguments, _| unknown.of_other_arguments(arguments))
        }
        _ => Ending::unsent(unknown),
    }
}

/// `since` are the tools whose actions have succeeded after it.
pub fn already_done(
    ledger: &Ledger,
    action: &Entry,
    repeat: &Entry,
    since: &[String],
    context: &Context,
) -> UnsentResult {
    let differs = differs(ledger, action, repeat, context);
    let ending = retell(ledger, action, context, |arguments, outcome| {
        let done = Outcome::already_done(arguments, outcome, since);
        // A sequence's arguments need not show whom it was for.
        if differs && !action.steps.is_empty() { done.of_other_values() } else { done }
    });
    UnsentResult { replays: Some(Earlier::in_this_call(action)), ..UnsentResult::of(ending) }
}

pub fn from_earlier_call(ledger: &Ledger, action: &Entry, earlier: Earlier, context: &Context) -> UnsentResult {
    let mut ending = retell(ledger, action, context, |arguments, outcome| match outcome.status {
        Status::Ok => Outcome::already_done(arguments, outcome, &[]).of_earlier_call(),
        _ => outcome.of_other_arguments(arguments).of_earlier_call(),
    });
    let withheld = Masker::for_sensitive(&action.withheld);
    ending.found.retain(|found| found.value.as_ref().is_none_or(|value| !withheld.finds(&json::as_text(value))));
    ending.sensitive = sensitive_values(action, context);
    UnsentResult { replays: Some(earlier), ..UnsentResult::of(ending) }
}

/// What this call must mask from now on, having heard of another's action.
fn sensitive_values(action: &Entry, context: &Context) -> Vec<Value> {
    let in_variables = action.found.iter().filter(|found| found.sensitive).filter_map(|found| found.value.clone());
    let own = [action.arguments.clone().into(), json::parse(&action.outcome().output).unwrap_or_default()];
    let tool = context.catalog.tool(action.name());
    let at_paths = |value| tool.map(|tool| tool.reading.sensitive_values(value)).unwrap_or_default();
    own.iter().flat_map(at_paths).chain(in_variables).collect()
}

/// Says that an `undo` may or may not have freed the action.
pub fn maybe_done(ledger: &Ledger, action: &Entry, undo: Option<&Entry>, context: &Context) -> UnsentResult {
    let is_earlier_call = is_of_another_call(ledger, action);
    let words = |account_of: &dyn Fn(&Entry) -> Account| {
        let Account { arguments, outcome } = account_of(action);
        let doubt =
            Outcome::maybe_done(&arguments, &outcome, undo.map(|undo| (undo.name(), account_of(undo).arguments)));
        if is_earlier_call { doubt.of_earlier_call() } else { doubt }
    };
    let ending = Ending {
        shown: Some(words(&|entry| Account::for_log(ledger, entry))),
        sensitive: if is_earlier_call { sensitive_values(action, context) } else { Vec::new() },
        ..Ending::unsent(words(&|entry| Account::for_model(ledger, entry, context)))
    };
    UnsentResult { warns_of: Some(action.id()), ..UnsentResult::of(ending) }
}
