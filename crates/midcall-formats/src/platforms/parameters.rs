//! A platform's JSON Schema for arguments, without what its dashboard leaves in and no validator takes.

use serde_json::Value;

use crate::schema::{Holds, Object, add_note, holds};

/// Tidies every level, and passes each description and `const` text through `translate`.
pub fn tidy(schema: &mut Object, translate: &mut dyn FnMut(&str) -> String) {
    schema.retain(|keyword, value| match (keyword.as_str(), &*value) {
        ("const", _) => true,
        (_, Value::Null) => false,
        ("description" | "default" | "format" | "pattern" | "title", Value::String(text)) => !text.is_empty(),
        ("enum", Value::Array(values)) => !values.is_empty(),
        _ => true,
    });
    gather_required(schema);
    // A variable is filled into a description, but not into a default.
    if let Some(Value::String(default)) = schema.get("default").filter(|default| default.to_string().contains("{{")) {
        let note = format!("Unless the caller gives another: {default}");
        schema.shift_remove("default");
        add_note(schema, &note);
    }
    for (keyword, value) in schema {
        let keyword = keyword.as_str();
        if matches!(keyword, "description" | "const") {
            translate_all(value, translate);
        }
        let inner: Vec<&mut Value> = match (holds(keyword), value) {
            (Some(Holds::Schema), inner) => vec![inner],
            (Some(Holds::SchemaList), Value::Array(list)) => list.iter_mut().collect(),
            (Some(Holds::SchemaMap), Value::Object(map)) => map.values_mut().collect(),
            (_, Value::Object(map)) if matches!(keyword, "$defs" | "definitions") => map.values_mut().collect(),
            _ => continue,
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(|inner| tidy(inner, translate));
    }
}

/// Passes every string in a value through `translate`.
fn translate_all(value: &mut Value, translate: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = translate(text),
        Value::Array(items) => items.iter_mut().for_each(|item| translate_all(item, translate)),
        Value::Object(fields) => fields.values_mut().for_each(|field| translate_all(field, translate)),
        _ => {}
    }
}

/// Adds the properties that say `required: true` themselves, and drops the names of those that were deleted.
fn gather_required(schema: &mut Object) {
    let mut required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    for (name, property) in properties.iter_mut().filter(|(_, property)| property["required"].is_boolean()) {
        let flag = property.as_object_mut().and_then(|property| property.shift_remove("required"));
        if flag == Some(Value::Bool(true)) && !required.iter().any(|listed| listed == name) {
            required.push(name.as_str().into());
        }
    }
    if required.is_empty() {
        schema.shift_remove("required");
    } else {
        schema.insert("required".into(), required.into());
    }
}
