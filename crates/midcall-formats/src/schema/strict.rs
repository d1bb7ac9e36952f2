//! OpenAI's strict mode, in which the model can only produce arguments that fit.

use serde_json::{Value, json};

use super::{Object, type_names, weight};

const KEYWORDS: &[&str] = &[
    "type",
    "title",
    "description",
    "enum",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "format",
];
const FORMATS: &[&str] = &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

// Well inside OpenAI's limits on nesting, and on the number and length of names and enum values.
const MAX_DEPTH: usize = 5;
const MAX_WEIGHT: usize = 15_000;
const MAX_ENUM_VALUES: usize = 500;

/// The strict form of a [portable](super::portable) schema, if it has one that means the same.
///
/// Strict mode requires every property, so an optional one becomes nullable, and the null is dropped on arrival.
pub fn strict(portable: &Value) -> Option<Value> {
    let mut enum_values = 0;
    let schema = (weight(portable) <= MAX_WEIGHT).then(|| rewrite(portable, 0, &mut enum_values))??;
    (enum_values <= MAX_ENUM_VALUES).then(|| schema.into())
}

fn rewrite(schema: &Value, depth: usize, enum_values: &mut usize) -> Option<Object> {
    let written = schema.as_object()?;
    let known_format = written.get("format").is_none_or(|format| FORMATS.iter().any(|known| format == known));
    let known_keywords = written.keys().all(|keyword| KEYWORDS.contains(&keyword.as_str()));
    if depth > MAX_DEPTH || !known_format || !known_keywords {
        return None;
    }
    let (&[kind] | &[kind, "null"] | &["null", kind]) = type_names(written).as_slice() else { return None };
    let mut result = written.clone();
    if let Some(values) = written.get("enum").and_then(Value::as_array) {
        *enum_values += values.len() + 1;
        if !values.iter().all(is_plain_literal) {
            return None;
        }
    }
    match kind {
        "array" => result["items"] = rewrite(written.get("items")?, depth + 1, enum_values)?.into(),
        "object" => {
            let declared = written.get("properties")?.as_object()?;
            let open = written.get("additionalProperties").is_some_and(|extra| extra != false);
            if open || (declared.is_empty() && depth > 0) {
                return None;
            }
            let required = written.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let mut properties = Object::new();
            for (name, property) in declared {
                if !is_plain_literal(&json!(name)) {
                    return None;
                }
                let mut property = rewrite(property, depth + 1, enum_values)?;
                if !required.iter().any(|required| required == name) {
                    make_nullable(&mut property)?;
                }
                properties.insert(name.clone(), property.into());
            }
            result.insert("properties".into(), properties.into());
            result.insert("required".into(), declared.keys().map(String::as_str).collect());
            result.insert("additionalProperties".into(), false.into());
        }
        _ => {}
    }
    Some(result)
}

/// Strict mode refuses names and enum values that need escaping.
fn is_plain_literal(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.contains(|c: char| c == '"' || c == '\\' || c.is_control()),
        other => !other.is_array() && !other.is_object(),
    }
}

/// Fails where null already has a meaning: "leave it out" would arrive as "clear this field".
fn make_nullable(property: &mut Object) -> Option<()> {
    let kind = property.get("type")?.as_str().filter(|kind| *kind != "null")?;
    property["type"] = json!([kind, "null"]);
    if let Some(Value::Array(values)) = property.get_mut("enum")
        && !values.contains(&Value::Null)
    {
        values.push(Value::Null);
    }
    Some(())
}
