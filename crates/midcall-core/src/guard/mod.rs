//! What must hold before a tool's request is sent.
//!
//! This module judges values: `from` and `rules`, and the words of `confirm`. What depends on the order of a call's
//! invocations is the ledger's. No refusal holds a value that the model has not been shown.

mod evidence;
pub mod expression;
mod offered;
mod wanted;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::evidence::{Evidence, Remembered};
use self::expression::{Expression, Inputs, StepBudget};
pub(crate) use self::offered::{Offered, Source};
use crate::call::CallState;
use crate::id::Time;
use crate::outcome::Failure;
use crate::template::{Arguments, Template, Values};
use crate::time::Locale;
use crate::tool::Tool;

/// A tool's guard, compiled.
pub struct Guard {
    /// Tools whose latest invocation must have ended `ok`.
    pub after: Vec<String>,
    pub at_most: Option<u32>,
    pub(crate) from: Vec<Offered>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) confirm: Option<Template>,
    pub(crate) named_tools: Vec<String>,
}

pub(crate) struct Rule {
    /// In the list as it was written.
    pub position: usize,
    pub check: Expression,
    pub message: Template,
}

/// The part of a guard that refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GuardKind {
    After,
    AtMost,
    From,
    Rules,
    Confirm,
}

/// Why an invocation was not sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub kind: GuardKind,
    /// For the model.
    pub message: String,
    /// For whoever reads the log.
    pub hint: Option<String>,
}

/// What a guard knows of the call.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub call: &'a CallState,
    pub now: Time,
    /// Oldest first.
    pub evidence: &'a [Evidence<'a>],
    /// The tools of which an answer was dropped for the limit.
    pub forgotten: &'a BTreeSet<String>,
}

impl GuardKind {
    /// The field's name in a tools file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::After => "after",
            Self::AtMost => "at_most",
            Self::From => "from",
            Self::Rules => "rules",
            Self::Confirm => "confirm",
        }
    }
}

impl Guard {
    /// The tools that `after`, `from` and `results` name.
    pub fn named_tools(&self) -> &[String] {
        &self.named_tools
    }

    /// The tools whose answers `from` and `results` read.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        let in_from = self.from.iter().flat_map(|offered| &offered.sources).map(|source| &source.tool);
        let in_rules = self.rules.iter().flat_map(|rule| &rule.check.names.results);
        in_from.chain(in_rules).map(String::as_str)
    }

    /// Whether the caller must be asked first.
    pub fn confirms(&self) -> bool {
        self.confirm.is_some()
    }

    /// The refusal for a `confirm` line that has an unset variable with no fallback, and so would have a gap.
    pub fn missing_from_question(&self, call: &CallState) -> Option<Failure> {
        let values = Values { call, arguments: &Arguments::new() };
        self.confirm.iter().flat_map(|line| &line.0).find_map(|part| part.value(values).err())
    }

    /// The `confirm` line, filled in.
    pub fn question(&self, tool: &Tool, arguments: &Arguments, call: &CallState) -> Option<String> {
        Some(tool.say(self.confirm.as_ref()?, arguments, &call.concealed()))
    }

    /// Checks `from`, then `rules`.
    ///
    /// `arguments` are the model's own, after [`Tool::localize`]. `outgoing` are the same after [`Tool::for_endpoint`],
    /// and each value in them that `from` finds is given its source's spelling.
    pub fn check_values(
        &self,
        tool: &Tool,
        arguments: &Arguments,
        outgoing: &mut Arguments,
        facts: &Facts,
    ) -> Result<(), Refusal> {
        if self.from.is_empty() && self.rules.is_empty() {
            return Ok(());
        }
        let (locale, mut steps) = (Locale::of(&facts.call.record), StepBudget::default());
        for offered in &self.from {
            offered.check(outgoing, tool.times, facts, &locale, &mut steps)?;
        }
        self.check_rules(tool, arguments, facts, &locale, &mut steps)
    }

    /// Checks only `from`, and only those of its entries with no source that `may_yet_answer`.
    pub fn check_offers_but(
        &self,
        may_yet_answer: impl Fn(&String) -> bool,
        tool: &Tool,
        outgoing: &mut Arguments,
        facts: &Facts,
    ) -> Result<(), Refusal> {
        let (locale, mut steps) = (Locale::of(&facts.call.record), StepBudget::default());
        let is_final = |offered: &&Offered| !offered.sources.iter().any(|source| may_yet_answer(&source.tool));
        let mut entries = self.from.iter().filter(is_final);
        entries.try_for_each(|offered| offered.check(outgoing, tool.times, facts, &locale, &mut steps))
    }

    fn check_rules(
        &self,
        tool: &Tool,
        arguments: &Arguments,
        facts: &Facts,
        locale: &Locale,
        steps: &mut StepBudget,
    ) -> Result<(), Refusal> {
        if self.rules.is_empty() {
            return Ok(());
        }
        let all_arguments = tool.with_hidden(arguments, facts.call);
        let names = || self.rules.iter().map(|rule| &rule.check.names);
        let mut inputs = Inputs::default();
        inputs.add_arguments(&all_arguments);
        inputs.add_time("now", facts.now);
        inputs.add_variables(names().flat_map(|names| &names.variables), facts.call);
        inputs.add_results(names().flat_map(|names| &names.results), facts.evidence);
        for rule in &self.rules {
            let refusal = |message, why: String| Refusal {
                kind: GuardKind::Rules,
                message,
                hint: Some(format!("`guard.rules[{}]` {why}", rule.position)),
            };
            if let Some(source) = rule.check.names.results.iter().find(|name| facts.forgotten.contains(*name)) {
                let message = "Nothing was sent. This cannot be checked any more in this call; offer other help.";
                let why = format!("needs an answer of `{source}` that was too large to keep");
                return Err(refusal(message.into(), why));
            }
            let message =
                || format!("Nothing was sent. {}", tool.say(&rule.message, arguments, &facts.call.concealed()));
            match rule.check.is_true(&inputs, locale, steps) {
                Ok(true) => {}
                Ok(false) => return Err(refusal(message(), "is false".into())),
                Err(error) => return Err(refusal(message(), error.to_string())),
            }
        }
        Ok(())
    }

    /// Its lines and messages.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.confirm.iter().chain(self.rules.iter().map(|rule| &rule.message))
    }
}
