//! Mends arguments, and checks them against their schema.

use jsonschema::Validator;
use serde_json::Value;

use super::graph::Graph;
use super::mend::{self, Validity};
use super::{MAX_CHECKED_DIGITS, explain};
use crate::json;

/// The validator builds every error before it gives the first, so costlier arguments are told of just one.
const MAX_STEPS_EXPLAINED: usize = 50_000;

/// The error is the message for the model.
pub fn check(validator: &Validator, graph: &Graph, arguments: &mut Value) -> Result<(), String> {
    let cost = |arguments: &Value| {
        if json::has_number_over(arguments, MAX_CHECKED_DIGITS) {
            return Err(format!("A number has over {MAX_CHECKED_DIGITS} digits."));
        }
        graph
            .cost(arguments)
            .ok_or_else(|| "The arguments are too long or intricate to check against this tool's schema.".into())
    };
    cost(arguments)?;
    let validity = if validator.is_valid(arguments) { Validity::Valid } else { Validity::Invalid };
    let mut problems = mend::mend(graph, arguments, validity);
    if validity == Validity::Invalid {
        let errors: Vec<_> = if cost(arguments)? <= MAX_STEPS_EXPLAINED {
            validator.iter_errors(arguments).take(explain::MOST).collect()
        } else {
            validator.validate(arguments).err().into_iter().collect()
        };
        problems.extend(errors.iter().filter_map(|error| explain::describe(error, graph)));
        if problems.is_empty() && !errors.is_empty() {
            problems.push("the arguments do not fit the schema".into());
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(explain::message(&problems)) }
}
