//! Rewrites a tool's JSON Schema into what a provider accepts.
//!
//! One refused keyword fails a provider's whole request, so each rewrite keeps only what is known to pass.
//! Arguments are still checked against the schema as written.

mod extensions;
mod gemini;
mod merged;
mod portable;
mod strict;

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

pub use extensions::remove_extensions;
pub use gemini::gemini;
pub use merged::Merged;
pub use portable::portable;
pub use strict::strict;

/// A JSON object, such as a schema.
pub type Object = Map<String, Value>;

/// What a keyword's value is. Telling these apart is what keeps a property named `title` or `x-id` safe.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Schema,
    SchemaList,
    SchemaMap,
    Data,
}

/// What a keyword holds. None for any but those of JSON Schema 2020-12 that say something about a value.
pub fn holds(keyword: &str) -> Option<Holds> {
    Some(match keyword {
        "items"
        | "contains"
        | "additionalProperties"
        | "propertyNames"
        | "not"
        | "if"
        | "then"
        | "else"
        | "unevaluatedItems"
        | "unevaluatedProperties" => Holds::Schema,
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => Holds::SchemaList,
        "properties" | "patternProperties" | "dependentSchemas" => Holds::SchemaMap,
        "type" | "enum" | "const" | "title" | "description" | "default" | "examples" | "format" | "pattern"
        | "minLength" | "maxLength" | "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum"
        | "multipleOf" | "minItems" | "maxItems" | "uniqueItems" | "minContains" | "maxContains" | "required"
        | "minProperties" | "maxProperties" | "dependentRequired" => Holds::Data,
        _ => return None,
    })
}

/// The JSON pointer in a local `$ref`.
pub fn pointer(reference: &str) -> Option<Cow<'_, str>> {
    percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()
}

/// What a local `$ref` points to.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&pointer(reference)?)
}

/// The names in a schema's `type`.
pub fn type_names(schema: &Object) -> Vec<&str> {
    match schema.get("type") {
        Some(Value::String(name)) => vec![name],
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}

/// Whether the value is of this JSON Schema type.
pub fn is_of_type(value: &Value, kind: &str) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || (kind == "integer" && (number.is_i64() || number.is_u64())),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

/// Adds a sentence to a schema's description, for what its keywords cannot say.
pub fn add_note(schema: &mut Object, note: &str) {
    let description = match schema.get("description").and_then(Value::as_str).map(str::trim_end) {
        None | Some("") => note.to_owned(),
        Some(text) if text.ends_with(['.', '!', '?']) => format!("{text} {note}"),
        Some(text) => format!("{text}. {note}"),
    };
    schema.insert("description".into(), description.into());
}

/// About how many bytes a value takes as JSON.
pub fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => 2 + items.iter().map(weight).sum::<usize>(),
        Value::Object(fields) => 2 + fields.iter().map(|(key, value)| key.len() + 3 + weight(value)).sum::<usize>(),
        Value::Number(number) => number.as_str().len() + 1,
        _ => 5,
    }
}

/// Rewrites an exclusive bound of draft 4 or OpenAPI 3.0, which is a boolean beside the limit, as the limit itself.
pub fn modernise_bounds(schema: &mut Object) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(exclusive)) = schema.get(flag) {
            schema.shift_remove(flag);
            if exclusive && let Some(value) = schema.shift_remove(bound) {
                schema.insert(flag.into(), value);
            }
        }
    }
}
