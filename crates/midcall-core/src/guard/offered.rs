//! `guard.from`: a value is sent only if another tool offered it in this call.

use std::collections::HashMap;

use serde_json::Value;

use super::expression::StepBudget;
use super::wanted::{self, Wanted};
use super::{Evidence, Facts, GuardKind, Refusal};
use crate::call::CallRecord;
use crate::json::{self, Shape};
use crate::path::{self, Path};
use crate::spec::Times;
use crate::template::Arguments;
use crate::time::Locale;

const MOST_CHOICES: usize = 10;
/// A longer value is not listed as a choice.
const LONGEST_CHOICE: usize = 200;
/// Each is sought among all that were offered.
const MOST_VALUES: usize = 100;
/// Of one answer's values in the output, how many are tried as choices.
const MOST_SHOWN: usize = 30;

/// One entry of `from`.
pub(crate) struct Offered {
    /// An argument, or a path into the arguments, as it was written.
    pub key: String,
    pub path: Path,
    pub sources: Vec<Source>,
    /// The argument is `sensitive`, so its choices are too.
    pub is_sensitive: bool,
}

pub(crate) struct Source {
    pub tool: String,
    pub path: Path,
}

impl Offered {
    /// Refuses a value that was not offered, and gives each that was its source's spelling.
    pub fn check(
        &self,
        outgoing: &mut Arguments,
        times: Option<Times>,
        facts: &Facts,
        locale: &Locale,
        steps: &mut StepBudget,
    ) -> Result<(), Refusal> {
        let mut root = Value::Object(std::mem::take(outgoing));
        let checked =
            self.spellings(&root, times, facts, locale, steps).map(|mut spellings| respell(&mut root, &mut spellings));
        if let Value::Object(arguments) = root {
            *outgoing = arguments;
        }
        checked
    }

    /// Gives each of its values the one spelling that it shares with those that would be sent for it.
    pub fn make_comparable(&self, arguments: &mut Arguments, call: &CallRecord) {
        let mut root = Value::Object(std::mem::take(arguments));
        let spelling = |value: &Value| Some((std::ptr::from_ref(value), wanted::canonical(value, call)?.into()));
        let mut spellings = values_at(&self.path, &root, Shape::Json).into_iter().filter_map(spelling).collect();
        respell(&mut root, &mut spellings);
        if let Value::Object(respelt) = root {
            *arguments = respelt;
        }
    }

    /// The spelling to send for each value that needs another, by the value's address.
    fn spellings(
        &self,
        arguments: &Value,
        times: Option<Times>,
        facts: &Facts,
        locale: &Locale,
        steps: &mut StepBudget,
    ) -> Result<HashMap<*const Value, Value>, Refusal> {
        let mut spellings = HashMap::new();
        let values = values_at(&self.path, arguments, Shape::Json);
        if values.is_empty() {
            return Ok(spellings);
        }
        if values.len() > MOST_VALUES {
            let message = format!("Nothing was sent. `{}` may hold at most {MOST_VALUES} values.", self.key);
            return Err(Refusal { kind: GuardKind::From, message, hint: None });
        }
        let searched: usize = self.answers(facts).map(|(_, evidence)| evidence.answer.bytes()).sum();
        steps.spend_on_text(searched.saturating_mul(values.len())).ok_or_else(|| Refusal {
            kind: GuardKind::From,
            message: format!("Nothing was sent. `{}` cannot be checked in this call; offer other help.", self.key),
            hint: Some(format!("`guard.from.{}` takes too many steps", self.key)),
        })?;
        let offered: Vec<_> = self
            .answers(facts)
            .flat_map(|(source, evidence)| values_at(&source.path, evidence.answer.body(), evidence.answer.shape()))
            .collect();
        for value in values.into_iter().filter(|value| !offered.contains(value)) {
            let wanted = Wanted::new(value, times, locale);
            let Some(found) = offered.iter().find(|candidate| wanted.agrees_with(candidate)) else {
                return Err(self.refusal(facts, locale, offered.len()));
            };
            spellings.extend(wanted.spelt_as(found, times).map(|spelling| (std::ptr::from_ref(value), spelling)));
        }
        Ok(spellings)
    }

    /// The answers of its sources, newest first.
    fn answers<'a>(&'a self, facts: &Facts<'a>) -> impl Iterator<Item = (&'a Source, &'a Evidence<'a>)> {
        facts.evidence.iter().rev().flat_map(|evidence| {
            self.sources.iter().filter(|source| source.tool == evidence.tool).map(move |source| (source, evidence))
        })
    }

    fn refusal(&self, facts: &Facts, locale: &Locale, offered: usize) -> Refusal {
        let mut tools: Vec<_> = self.sources.iter().map(|source| format!("`{}`", source.tool)).collect();
        tools.dedup();
        let (key, tools) = (&self.key, tools.join(" or "));
        let has_answer = self.answers(facts).next().is_some();
        let choices = self.choices(facts, locale);
        let next_step = match (has_answer, choices.is_empty()) {
            (false, _) => format!("Use {tools} first."),
            (true, true) => format!("Check it with the caller, or use {tools} again."),
            (true, false) => format!("Offer the caller one of {}, or use {tools} again.", choices.join(", ")),
        };
        let hint = if self.sources.iter().any(|source| facts.forgotten.contains(&source.tool)) {
            format!("an answer of {tools} was too large to keep")
        } else if has_answer && offered == 0 {
            format!("the path of `guard.from.{key}` matches nothing in the answers of {tools}")
        } else {
            format!("`{key}` is not among the {offered} values from {tools}")
        };
        let message = format!("Nothing was sent. `{key}` must be a value that {tools} gave in this call. {next_step}");
        Refusal { kind: GuardKind::From, message, hint: Some(hint) }
    }

    /// What would pass, in the spelling that the model saw.
    ///
    /// A value counts as shown only at the source's own path in the output. That the same text stands elsewhere in it
    /// does not tell the model that it is the one sought.
    fn choices(&self, facts: &Facts, locale: &Locale) -> Vec<String> {
        let mut choices = Vec::new();
        for (source, evidence) in self.answers(facts).filter(|(_, evidence)| evidence.seen && !self.is_sensitive) {
            let (output, shape) = (evidence.answer.output(), evidence.answer.shape());
            let offered = values_at(&source.path, evidence.answer.body(), shape);
            for shown in values_at(&source.path, &output, shape).into_iter().take(MOST_SHOWN) {
                let (wanted, text) = (Wanted::new(shown, None, locale), json::text(shown));
                let would_pass = offered.iter().any(|candidate| wanted.agrees_with(candidate));
                let is_sensitive = facts.call.sensitive_values().any(|value| wanted.agrees_with(value));
                let is_short = json::is_scalar(shown) && text.len() <= LONGEST_CHOICE;
                if would_pass && is_short && !is_sensitive && !choices.contains(&text) {
                    choices.push(text);
                }
                if choices.len() == MOST_CHOICES {
                    return choices;
                }
            }
        }
        choices
    }
}

/// The values at `path`, with a list standing for its items, and null for nothing.
fn values_at<'v>(path: &Path, root: &'v Value, shape: Shape) -> Vec<&'v Value> {
    path.all_in(root, shape).into_iter().flat_map(path::items_or_itself).filter(|value| !value.is_null()).collect()
}

fn respell(value: &mut Value, spellings: &mut HashMap<*const Value, Value>) {
    if spellings.is_empty() {
        return;
    }
    match (spellings.remove(&std::ptr::from_ref(value)), value) {
        (Some(spelling), value) => *value = spelling,
        (None, Value::Array(items)) => items.iter_mut().for_each(|item| respell(item, spellings)),
        (None, Value::Object(fields)) => fields.values_mut().for_each(|field| respell(field, spellings)),
        (None, _) => {}
    }
}
