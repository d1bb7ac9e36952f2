//! How a tool is tied to other tools, and to other calls.

use std::time::Duration;

use serde_json::Value;

use crate::call::CallState;
use crate::guard::expression::{Expression, Inputs, StepBudget};
use crate::id::Time;
use crate::json::{self, Shape};
use crate::outcome::Failure;
use crate::path::Path;
use crate::template::{self, Arguments, Part, Structure, Template, Values};
use crate::time::Locale;

/// What carriers send in place of a withheld number: one of these words, or the digits that spell it on a keypad.
const WITHHELD: [&str; 7] = ["anonymous", "blocked", "private", "restricted", "unavailable", "unknown", "withheld"];

/// A tool that reverses another.
#[derive(Clone, Debug, PartialEq)]
pub struct Undo {
    pub tool: String,
    /// The undo's arguments that say which action it reverses. None: all of its values.
    pub by: Option<Vec<String>>,
}

/// Makes another tool's arguments from this one's and the call's variables.
#[derive(Debug)]
pub struct Mapping(pub(crate) Structure);

/// One of the tools that a tool with `steps` runs.
#[derive(Debug)]
pub struct Step {
    pub tool: String,
    pub(crate) mapping: Mapping,
}

/// How to ask the business's own system whether an action took effect.
pub struct Reconcile {
    /// A read.
    pub tool: String,
    pub(crate) mapping: Mapping,
    pub(crate) found: Expression,
}

/// Which calls share a tool's actions.
#[derive(Debug)]
pub struct AcrossCalls {
    pub lasts: Duration,
    pub(crate) by: Template,
}

/// A read to start for each value in another read's answer.
#[derive(Debug)]
pub struct Prefetch {
    pub tool: String,
    pub argument: String,
    pub each: Path,
    pub max: usize,
}

impl Mapping {
    fn fill(&self, arguments: &Arguments, call: &CallState) -> Result<Arguments, Failure> {
        let values = Values { call, arguments };
        template::check_size(self.0.templates().into_iter(), values)?;
        match self.0.fill(values)? {
            Some(Value::Object(filled)) => Ok(filled),
            _ => Ok(Arguments::new()),
        }
    }

    /// Each argument that it gives, by name.
    pub(crate) fn fields(&self) -> &[(String, Structure)] {
        match &self.0 {
            Structure::Object(fields) => fields,
            _ => &[],
        }
    }
}

impl Step {
    /// Each argument that it gives, with the templates that make it.
    pub fn templates(&self) -> impl Iterator<Item = (&str, Vec<&Template>)> {
        self.mapping.fields().iter().map(|(name, field)| (name.as_str(), field.templates()))
    }

    /// The names of its arguments that have a part which `is_hidden`.
    pub fn arguments_with(&self, is_hidden: impl Fn(&Part) -> bool) -> Vec<String> {
        let has_one = |field: &Structure| field.templates().iter().flat_map(|template| &template.0).any(&is_hidden);
        self.mapping.fields().iter().filter(|(_, field)| has_one(field)).map(|(name, _)| name.clone()).collect()
    }

    /// The step's arguments, from its parent's (hidden ones included) and the variables set so far.
    pub fn arguments(&self, parent: &Arguments, call: &CallState) -> Result<Arguments, Failure> {
        self.mapping.fill(parent, call)
    }

    /// Those of [`arguments`](Self::arguments) that need no unset variable, for asking before any step has run.
    pub fn known_arguments(&self, parent: &Arguments, call: &CallState) -> Arguments {
        let values = Values { call, arguments: parent };
        let known = |(name, field): &(String, Structure)| {
            template::check_size(field.templates().into_iter(), values).ok()?;
            Some((name.clone(), field.fill(values).ok()??))
        };
        self.mapping.fields().iter().filter_map(known).collect()
    }
}

impl Reconcile {
    /// The read's arguments, from the action's (hidden ones included) and the variables that it was sent with.
    pub fn arguments(&self, action: &Arguments, call: &CallState) -> Result<Arguments, Failure> {
        self.mapping.fill(action, call)
    }

    /// The records in the read's `body` that may be the action's, in order. The error is for the log.
    ///
    /// `args` are the action's as its endpoint got them, so that its times compare with those in `body`.
    pub fn found(
        &self,
        body: &Value,
        shape: Shape,
        args: &Arguments,
        sent_at: Time,
        locale: &Locale,
    ) -> Result<Vec<Value>, String> {
        let mut inputs = Inputs::default();
        inputs.add_body(body, shape);
        inputs.add_arguments(args);
        inputs.add_time("sent_at", sent_at);
        self.found
            .records(&inputs, body, locale, &mut StepBudget::default())
            .map_err(|error| format!("`found` {error}"))
    }
}

impl AcrossCalls {
    /// Whether `by` has this variable.
    pub fn names(&self, variable: &str) -> bool {
        self.by.variables().any(|name| name == variable)
    }

    /// What calls must have in common to share. None if this call stands alone.
    pub fn key(&self, call: &CallState) -> Option<String> {
        for name in self.by.variables() {
            let value = call.variable(name)?;
            let text = json::as_text(&value);
            if text.trim().is_empty() || (name == "from_number" && is_withheld(&text)) {
                return None;
            }
        }
        let values = Values { call, arguments: &Arguments::new() };
        let key = self.by.value(values).ok()??;
        Some(json::as_text(&key).into_owned())
    }
}

fn is_withheld(number: &str) -> bool {
    const KEYPAD: &[u8; 26] = b"22233344455566677778889999";
    let lower = number.to_ascii_lowercase();
    let digits: Vec<u8> = number.bytes().filter(u8::is_ascii_digit).collect();
    // Some carriers put the North American prefix before whatever they are given.
    let national = digits.strip_prefix(b"1").unwrap_or(&digits);
    let spells = |word: &str| word.bytes().map(|letter| &KEYPAD[usize::from(letter - b'a')]).eq(national);
    let is_one_digit_repeated = national.iter().all(|digit| Some(digit) == national.first());
    is_one_digit_repeated || WITHHELD.iter().any(|word| lower.contains(word) || spells(word))
}
