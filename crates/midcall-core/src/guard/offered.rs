//! `guard.from`: a value is sent only if another tool offered it in this call.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::{Number, Value};

use super::{Evidence, Facts, Kind, Refusal};
use crate::json;
use crate::path::Path;
use crate::spec::Times;
use crate::template::Arguments;
use crate::time::{self, Locale, WrittenTime};

const MOST_CHOICES: usize = 10;
/// A longer value is not listed as a choice.
const LONGEST_CHOICE: usize = 200;
/// Each is sought among all that were offered.
const MOST_VALUES: usize = 100;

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

/// A value that is sought, with what it means as a time worked out once.
struct Wanted<'a> {
    value: &'a Value,
    time: Option<WrittenTime>,
    instant: Option<Timestamp>,
    locale: &'a Locale,
}

impl Offered {
    /// Refuses a value that was not offered, and gives each that was its source's spelling.
    pub fn check(
        &self,
        outgoing: &mut Arguments,
        times: Option<Times>,
        facts: &Facts,
        locale: &Locale,
    ) -> Result<(), Refusal> {
        let mut root = Value::Object(std::mem::take(outgoing));
        let checked =
            self.spellings(&root, times, facts, locale).map(|mut spellings| respell(&mut root, &mut spellings));
        if let Value::Object(arguments) = root {
            *outgoing = arguments;
        }
        checked
    }

    /// The spelling to send for each value that needs another, by the value's address.
    fn spellings(
        &self,
        arguments: &Value,
        times: Option<Times>,
        facts: &Facts,
        locale: &Locale,
    ) -> Result<HashMap<*const Value, Value>, Refusal> {
        let mut spellings = HashMap::new();
        let values = values_at(&self.path, arguments);
        if values.is_empty() {
            return Ok(spellings);
        }
        if values.len() > MOST_VALUES {
            let message = format!("Nothing was sent. `{}` may hold at most {MOST_VALUES} values.", self.key);
            return Err(Refusal { kind: Kind::From, message, hint: None });
        }
        let offered: Vec<_> = self
            .answers(facts)
            .flat_map(|(source, evidence)| values_at(&source.path, evidence.answer.body()))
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
        Refusal { kind: Kind::From, message, hint: Some(hint) }
    }

    /// What would pass, in the spelling that the model saw.
    ///
    /// A value counts as shown only at the source's own path in the output. That the same text stands elsewhere in it
    /// does not tell the model that it is the one sought.
    fn choices(&self, facts: &Facts, locale: &Locale) -> Vec<String> {
        let mut choices = Vec::new();
        for (source, evidence) in self.answers(facts).filter(|(_, evidence)| evidence.seen && !self.is_sensitive) {
            let (output, offered) = (evidence.answer.output(), values_at(&source.path, evidence.answer.body()));
            for shown in values_at(&source.path, &output).into_iter().take(MOST_VALUES) {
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

impl<'a> Wanted<'a> {
    /// `times` says how a number is to be read as a time.
    fn new(value: &'a Value, times: Option<Times>, locale: &'a Locale) -> Self {
        let time = value.as_str().and_then(WrittenTime::parse);
        let instant = match (time, times, value.as_i64()) {
            (Some(time), ..) => locale.instant_of(time),
            (None, Some(Times::Unix), Some(seconds)) => Timestamp::from_second(seconds).ok(),
            (None, Some(Times::UnixMs), Some(milliseconds)) => Timestamp::from_millisecond(milliseconds).ok(),
            _ => None,
        };
        Self { value, time, instant, locale }
    }

    fn agrees_with(&self, candidate: &Value) -> bool {
        match (self.value, candidate) {
            (Value::String(wanted), Value::String(text)) => {
                wanted == text || self.is_time_in(text) || is_same_time_of_day(wanted, text)
            }
            (Value::Number(wanted), Value::String(text)) => is_number_in(wanted, text) || self.is_time_in(text),
            (Value::String(wanted), Value::Number(number)) => is_number_in(number, wanted) || self.is_unix_time(number),
            (wanted, _) => json::by_meaning(wanted) == json::by_meaning(candidate),
        }
    }

    fn is_time_in(&self, text: &str) -> bool {
        let Some(other) = WrittenTime::parse(text) else { return false };
        self.time == Some(other) || (self.instant.is_some() && self.instant == self.locale.instant_of(other))
    }

    fn is_unix_time(&self, number: &Number) -> bool {
        let Some((instant, count)) = self.instant.zip(number.as_i64()) else { return false };
        Timestamp::from_second(count).is_ok_and(|other| other == instant) || instant.as_millisecond() == count
    }

    /// The source's spelling in the argument's own type. None if the endpoint writes times in another way than the source.
    fn spelt_as(&self, found: &Value, times: Option<Times>) -> Option<Value> {
        let found_time = found.as_str().and_then(WrittenTime::parse);
        match (self.value, found) {
            (Value::String(_), Value::String(_)) => {
                let suits_endpoint = match (times, found_time) {
                    (Some(Times::Utc), Some(time)) => time.offset == Some(Offset::UTC),
                    (Some(Times::Local), Some(time)) => time.offset.is_none(),
                    _ => true,
                };
                suits_endpoint.then(|| found.clone())
            }
            (Value::String(_), Value::Number(number)) => self.time.is_none().then(|| number.as_str().into()),
            (Value::Number(_), Value::String(text)) => text.parse().ok().map(Value::Number),
            _ => {
                let mut spelling = found.clone();
                spelling.sort_all_objects();
                Some(spelling)
            }
        }
    }
}

fn is_number_in(number: &Number, text: &str) -> bool {
    let meaning = |number: Number| json::by_meaning(&Value::Number(number));
    text.parse().is_ok_and(|other| meaning(other) == meaning(number.clone()))
}

fn is_same_time_of_day(one: &str, other: &str) -> bool {
    time::parse_time_of_day(one).is_some_and(|time| time::parse_time_of_day(other) == Some(time))
}

/// The values at `path`, with a list standing for its items, and null for nothing.
fn values_at<'v>(path: &Path, root: &'v Value) -> Vec<&'v Value> {
    let items = |value: &'v Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    path.all(root).into_iter().flat_map(items).filter(|value| !value.is_null()).collect()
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
