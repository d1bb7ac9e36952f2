//! Tenants' regular expressions: which engine runs them, and what they cost.

use jsonschema::{PatternOptions, Validator};
use jsonschema_regex::{Search, search_form, split_leading_lookaheads, to_rust_regex};
use regex_automata::nfa::thompson::NFA;
use serde_json::Value;

pub const MAX_LENGTH: usize = 2000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Patterns run on the linear-time engine, in bounded memory.
pub fn validator(schema: &Value) -> Result<Validator, jsonschema::ValidationError<'static>> {
    let patterns = PatternOptions::regex().size_limit(MAX_COMPILED_BYTES).dfa_size_limit(1 << 16);
    jsonschema::options().offline().should_validate_formats(false).with_pattern_options(patterns).build(schema)
}

/// The size of the automaton that the validator will build, which it does not tell. The time to build it, and at worst
/// to match each byte, grows with this.
pub fn compiled_bytes(pattern: &str) -> usize {
    let size = |part: &String| {
        let translated = to_rust_regex(part).ok()?;
        let searched = match search_form(part, &translated) {
            Some(Search::RepeatedClass(_)) => return Some(0),
            Some(Search::Collapsed(shorter)) => shorter.into(),
            None => translated,
        };
        let limited = NFA::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
        Some(NFA::compiler().configure(limited).build(&searched).ok()?.memory_usage())
    };
    let parts = split_leading_lookaheads(pattern).unwrap_or_else(|| vec![pattern.into()]);
    let mut total = 0;
    for part in &parts {
        total += size(part).unwrap_or(MAX_COMPILED_BYTES);
        if total >= MAX_COMPILED_BYTES {
            return MAX_COMPILED_BYTES * parts.len();
        }
    }
    total
}
