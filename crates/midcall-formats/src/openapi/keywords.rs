//! The constraints on one value. Descriptions are often sloppy, so a keyword is kept only if it is well formed.

use std::collections::{HashMap, HashSet};

use jsonschema::PatternOptions;
use serde_json::{Value, json};

use crate::import::text::prose;
use crate::schema::{Merged, Object, add_note, is_of_type, modernise_bounds};

/// As many as a tool's schema may have.
const MAX_PATTERNS_IN_TOOL: usize = 200;
const MAX_PATTERN: usize = 1000;
const MAX_COMPILED_PATTERN_BYTES: usize = 256 * 1024;

/// Remembers which patterns the validator takes, since compiling one is slow and descriptions repeat them.
#[derive(Default)]
pub struct Patterns {
    usable: HashMap<String, bool>,
    in_tool: usize,
}

impl Patterns {
    /// Starts counting the patterns of the next tool.
    pub fn begin_tool(&mut self) {
        self.in_tool = 0;
    }

    fn admit(&mut self, pattern: &str) -> bool {
        let admitted = self.in_tool < MAX_PATTERNS_IN_TOOL && self.is_usable(pattern);
        self.in_tool += usize::from(admitted);
        admitted
    }

    fn is_usable(&mut self, pattern: &str) -> bool {
        // `/…/` is JavaScript's notation, which as a pattern would match nothing that the API takes.
        let is_literal = pattern.starts_with("/^") || pattern.ends_with("$/");
        if is_literal || pattern.len() > MAX_PATTERN {
            return false;
        }
        *self.usable.entry(pattern.into()).or_insert_with(|| {
            let linear_time = PatternOptions::regex().size_limit(MAX_COMPILED_PATTERN_BYTES);
            jsonschema::options().with_pattern_options(linear_time).build(&json!({"pattern": pattern})).is_ok()
        })
    }
}

/// Copies the keywords that hold no schema and suit `types`.
pub fn add(schema: &mut Object, merged: &Merged, types: &[&str], patterns: &mut Patterns) {
    let is = |kind: &str| types.contains(&kind);
    let is_numeric = is("integer") || is("number");
    let mut keep = |keywords: &[&str], is_valid: fn(&Value) -> bool| {
        for keyword in keywords {
            if let Some(value) = merged.get(keyword).filter(|value| is_valid(value)) {
                schema.insert((*keyword).into(), value.clone());
            }
        }
    };
    if is("string") {
        keep(&["format"], Value::is_string);
        keep(&["minLength", "maxLength"], Value::is_u64);
    }
    if is_numeric {
        keep(&["minimum", "maximum"], is_finite);
        keep(&["exclusiveMinimum", "exclusiveMaximum"], |value| is_finite(value) || value.is_boolean());
        keep(&["multipleOf"], |value| is_finite(value) && value.as_f64() > Some(0.0));
    }
    if is("array") {
        keep(&["minItems", "maxItems"], Value::is_u64);
        keep(&["uniqueItems"], |value| value == true);
    }
    keep(&["default"], |value| !value.is_null() && !value.is_object() && !value.to_string().contains('{'));
    modernise_bounds(schema);

    // An array's `enum` is usually meant for its items, and would refuse every list.
    if let Some(values) = allowed_values(merged, types).filter(|_| !is("array")) {
        schema.insert("enum".into(), values.into());
    }
    if let Some(pattern) = merged.get("pattern").and_then(Value::as_str).filter(|_| is("string")) {
        if patterns.admit(pattern) {
            schema.insert("pattern".into(), pattern.into());
        } else {
            add_note(schema, &format!("Pattern: {}", prose(pattern, 200)));
        }
    }
}

fn is_finite(value: &Value) -> bool {
    value.as_number().is_some_and(|number| number.as_str().len() <= 400 && number.as_f64().is_some())
}

/// `const` becomes `enum`: in a tools file it would hide the argument and always send it.
fn allowed_values(merged: &Merged, types: &[&str]) -> Option<Vec<Value>> {
    let written = merged.get("const").map(std::slice::from_ref).or_else(|| Some(merged.get("enum")?.as_array()?))?;
    let fits = |value: &Value| types.iter().any(|kind| is_of_type(value, kind));
    let mut seen = HashSet::new();
    let values: Vec<Value> = (written.iter())
        .filter_map(|value| match value {
            _ if fits(value) => Some(value.clone()),
            // YAML makes numbers and booleans of text that its author forgot to quote.
            Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()).filter(fits),
            Value::String(text) => serde_json::from_str(text).ok().filter(fits),
            _ => None,
        })
        .filter(|value| seen.insert(value.to_string()))
        .collect();
    values.iter().any(|value| !value.is_null()).then_some(values)
}
