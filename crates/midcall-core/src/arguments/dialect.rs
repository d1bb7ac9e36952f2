//! Rewrites of a schema as people and generators write it into what the validator reads.

use serde_json::{Map, Value, json};

use super::Format;

type Schema = Map<String, Value>;

/// Keywords that hold one subschema or a list of them.
const HOLDERS: [&str; 15] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold subschemas by name.
const NAMED_HOLDERS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// Says in plain JSON Schema what OpenAPI 3.0 says with `nullable`, and with `true` for an exclusive bound.
pub fn from_openapi(root: &mut Schema) {
    let is_draft_4 = root.get("$schema").and_then(Value::as_str).is_some_and(|name| name.contains("draft-04"));
    let points_into_all_of = crate::json::text(root).contains("/allOf/");
    each_below(root, &mut |schema| {
        if schema.get("nullable") == Some(&Value::Bool(true)) {
            allow_null(schema, if points_into_all_of { &["$ref"] } else { &["$ref", "allOf"] });
        }
        for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if let Some(is_exclusive) = schema.get(exclusive).and_then(Value::as_bool).filter(|_| !is_draft_4) {
                schema.shift_remove(exclusive);
                let limit = if is_exclusive { schema.shift_remove(bound) } else { None };
                schema.extend(limit.map(|limit| (exclusive.to_owned(), limit)));
            }
        }
    });
}

/// A copy in which only the formats that midcall checks are named.
pub fn with_checked_formats_only(schema: &Value) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    each_below(&mut root, &mut |schema| {
        if schema.get("format").is_some_and(|name| name.is_string() && Format::named(name).is_none()) {
            schema.shift_remove("format");
        }
    });
    Value::Object(root)
}

/// `movable` are the keywords that may be put inside an `anyOf`, which no `$ref` points through.
fn allow_null(schema: &mut Schema, movable: &[&str]) {
    schema.shift_remove("nullable");
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string()) {
        *kind = json!([kind.take()]);
    }
    let null_schema = json!({"type": "null"});
    for (keyword, null) in
        [("type", &json!("null")), ("enum", &Value::Null), ("anyOf", &null_schema), ("oneOf", &null_schema)]
    {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword)
            && !choices.contains(null)
        {
            choices.push(null.clone());
        }
    }
    if !schema.contains_key("anyOf") {
        let moved: Schema = movable.iter().filter_map(|keyword| schema.shift_remove_entry(*keyword)).collect();
        if !moved.is_empty() {
            schema.insert("anyOf".into(), json!([moved, null_schema]));
        }
    }
}

/// Calls `visit` on each subschema below `schema`, innermost first.
fn each_below(schema: &mut Schema, visit: &mut dyn FnMut(&mut Schema)) {
    for (keyword, held) in schema {
        let subschemas: Vec<_> = match held {
            Value::Object(named) if NAMED_HOLDERS.contains(&keyword.as_str()) => named.values_mut().collect(),
            _ if !HOLDERS.contains(&keyword.as_str()) => continue,
            Value::Array(listed) => listed.iter_mut().collect(),
            one => vec![one],
        };
        for subschema in subschemas.into_iter().filter_map(Value::as_object_mut) {
            each_below(subschema, visit);
            visit(subschema);
        }
    }
}
