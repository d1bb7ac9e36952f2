//! Examples, which are often the only place where a description gives a unit or a time's layout.
//!
//! They go into descriptions, since that is the one keyword which every provider shows its model.

use serde_json::Value;

use crate::import::text::{as_text, prose};
use crate::schema::{Object, add_note};

const LABEL: &str = "Example: ";
const MAX_EXAMPLE: usize = 120;

/// The first example of a parameter or a media type, where `examples` is a map of named ones.
pub fn of_parameter<'a>(root: &'a Value, holder: &'a Value) -> &'a Value {
    let named = holder["examples"].as_object().and_then(|examples| examples.values().next());
    let named = named.and_then(|example| super::operation::follow(root, example).ok());
    named.map(|example| &example["value"]).or(holder.get("x-example")).unwrap_or(&holder["example"])
}

/// Hands the parts of an object's or a list's example to its properties or items, unless they have their own.
pub fn add(schema: &mut Object, example: &Value) {
    if let (Some(Value::Object(properties)), Value::Object(parts)) = (schema.get_mut("properties"), example) {
        for (name, part) in parts {
            if let Some(Value::Object(property)) = properties.get_mut(name) {
                add(property, part);
            }
        }
        return;
    }
    if let (Some(Value::Object(item)), Some(first)) = (schema.get_mut("items"), example.get(0)) {
        return add(item, first);
    }
    // Generators write "string" where the author gave none.
    let says_nothing = example.is_null() || example.is_boolean() || example == "" || example == "string";
    let needs_none = schema.contains_key("enum") || schema.contains_key("$ref");
    let has_one = schema.get("description").and_then(Value::as_str).is_some_and(|text| text.contains(LABEL));
    if !says_nothing && !needs_none && !has_one && !super::secrets::is_within(example) {
        add_note(schema, &format!("{LABEL}{}", prose(&as_text(example), MAX_EXAMPLE)));
    }
}

/// Takes the example out of a schema's description.
pub fn remove(schema: &mut Object) {
    let Some(Value::String(description)) = schema.get_mut("description") else { return };
    let Some((before, _)) = description.split_once(LABEL) else { return };
    description.truncate(before.trim_end().len());
    if description.is_empty() {
        schema.shift_remove("description");
    }
}
