//! A tenant's CEL, bounded in size, nesting and steps.
//!
//! The evaluator counts nothing but loops, and a short expression can double a string in each one. So compiling wraps
//! every value that an expression reads or builds in a call that pays for its size: see [`meter`].

mod compile;
mod inputs;
mod lists;
mod meter;

use std::collections::BTreeSet;
use std::sync::Arc;

use cel::{ExecutionError, IdedExpr};
use serde_json::Value;

pub use self::compile::CompileError;
pub use self::inputs::Inputs;
pub use self::meter::StepBudget;
use self::meter::{Meter, Pattern};
use crate::time::Locale;

/// Reconciling looks at no more of the records that were found.
const MOST_RECORDS: usize = 100;

/// A compiled expression.
pub struct Expression {
    pub names: Names,
    source: String,
    tree: IdedExpr,
    /// What one pass of a loop costs, beside the values that it reads.
    nodes: usize,
    patterns: Arc<[Pattern]>,
}

/// What an expression reads by name.
#[derive(Debug, Default)]
pub struct Names {
    /// The `x` of each `args.x`.
    pub arguments: BTreeSet<String>,
    /// The `x` of each `vars.x`.
    pub variables: BTreeSet<String>,
    /// The `x` of each `results.x`.
    pub results: BTreeSet<String>,
}

/// Why an expression has no value. None of these holds a value from the call, so they are safe to log.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EvaluationError {
    #[error("takes too many steps")]
    TooManySteps,
    #[error("gives something other than true or false")]
    NotBoolean,
    #[error("could not be evaluated: {0}")]
    Failed(String),
}

impl Expression {
    /// Evaluates a condition.
    pub fn is_true(&self, inputs: &Inputs, locale: &Locale, steps: &mut StepBudget) -> Result<bool, EvaluationError> {
        match self.evaluate(inputs, locale, steps)? {
            cel::Value::Bool(truth) => Ok(truth),
            _ => Err(EvaluationError::NotBoolean),
        }
    }

    /// Evaluates a search of `body`. False, null and the empty list are nothing, and any other list is its items.
    pub fn records(
        &self,
        inputs: &Inputs,
        body: &Value,
        locale: &Locale,
        steps: &mut StepBudget,
    ) -> Result<Vec<Value>, EvaluationError> {
        let found = match inputs::to_json(&self.evaluate(inputs, locale, steps)?) {
            Value::Null | Value::Bool(false) => Vec::new(),
            Value::String(text) if text.is_empty() => Vec::new(),
            Value::Array(items) => items,
            other => vec![other],
        };
        let as_written = |record: Value| inputs::original(&record, body).cloned().unwrap_or(record);
        Ok(found.into_iter().take(MOST_RECORDS).map(as_written).collect())
    }

    /// Its share of the tenant's [`Budget`](crate::budget::Budget).
    pub fn cost(&self) -> usize {
        512 * self.nodes + self.patterns.iter().map(Pattern::cost).sum::<usize>()
    }

    fn evaluate(
        &self,
        inputs: &Inputs,
        locale: &Locale,
        steps: &mut StepBudget,
    ) -> Result<cel::Value, EvaluationError> {
        let meter = Meter::new(*steps, locale.clone(), self.patterns.clone());
        let each_pass = || meter.spend(self.nodes).is_err();
        let mut scope = inputs.context().new_inner_scope();
        scope.add_variable_as_val(meter::METER, Box::new(meter.clone()));
        scope.set_interrupt(&each_pass);
        let rewritten = (!inputs.shapes.are_all_json()).then(|| lists::taking_one_as_many(&self.tree, &inputs.shapes));
        let value = scope.resolve(rewritten.transpose()?.as_ref().unwrap_or(&self.tree));
        // `||` forgives an error on one side, but running out must not be forgiven.
        *steps = meter.steps_left().ok_or(EvaluationError::TooManySteps)?;
        value.map_err(|error| EvaluationError::Failed(self.explain(&error)))
    }

    /// The evaluator's own messages quote values, which may be hidden or sensitive.
    fn explain(&self, error: &ExecutionError) -> String {
        match error {
            ExecutionError::NoSuchKey(key) if self.source.contains(key.as_str()) => format!("there is no `{key}`"),
            ExecutionError::NoSuchKey(_) => "a key is missing".into(),
            ExecutionError::NoSuchOverload(overload) => overload.to_string(),
            ExecutionError::FunctionError { function, .. } => format!("`{function}` was given a value that it refuses"),
            ExecutionError::IndexOutOfBounds(_) => "a list is too short".into(),
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "it divides by zero".into(),
            ExecutionError::Overflow(..) => "a number or a time is out of range".into(),
            _ => "a value is of the wrong type; a whole number and a fraction mix only through `double()`".into(),
        }
    }
}
