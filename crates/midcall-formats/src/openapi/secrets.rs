//! Keeping the values that a description gives for secrets out of the tools file, where the model would read them.

use midcall_core::mask::{self, is_paging_name, is_secret_parameter};
use serde_json::Value;

use super::examples;
use crate::schema::{Holds, Object, holds, type_names};

/// A shorter choice, such as `USDC`, is no key.
const SHORTEST_SECRET_CHOICE: usize = 8;

/// Whether a body's field or a path's parameter of this name holds a secret. The model must keep what it pages with.
pub fn is_secret_field(name: &str) -> bool {
    mask::is_secret_field(name) && !is_paging_name(name)
}

/// The same for a query parameter with this value. `key` does, and `sort_key` does not.
pub fn is_secret_in_query(name: &str, value: &str) -> bool {
    let is_one_word = name.bytes().all(|letter| letter.is_ascii_lowercase());
    is_secret_field(name) || (is_one_word && is_secret_parameter(name, value))
}

/// The text that a schema has as its default, or as its only possible value.
pub fn written_value(schema: &Object) -> Option<&str> {
    let value = only_choice(schema).or(schema.get("default")).filter(|_| may_be_secret(schema));
    value?.as_str().filter(|text| !text.is_empty())
}

/// Takes the default, the only possible value and the example out of a secret's schema.
pub fn remove_value(schema: &mut Object) {
    if may_be_secret(schema) {
        schema.retain(|keyword, _| keyword != "default" && keyword != "enum");
        examples::remove(schema);
        inner_schemas(schema).for_each(remove_value);
    }
}

/// Does the same for a body's field if its name is a secret's, and for each such field within it.
pub fn remove_from_field(name: &str, schema: &mut Object) {
    if is_secret_field(name) {
        remove_value(schema);
    }
    remove_from_fields(schema);
}

/// Does so for the fields within a schema, at any depth.
pub fn remove_from_fields(schema: &mut Object) {
    for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        field.as_object_mut().into_iter().for_each(|field| remove_from_field(name, field));
    }
    inner_schemas(schema).for_each(remove_from_fields);
}

/// Whether an example has a field with a secret's name, at any depth.
pub fn is_within(example: &Value) -> bool {
    match example {
        Value::Array(items) => items.iter().any(is_within),
        Value::Object(fields) => fields.iter().any(|(name, field)| is_secret_field(name) || is_within(field)),
        _ => false,
    }
}

/// A number, a flag or one of several choices is none, as `max_token` and `sort_key` are not.
fn may_be_secret(schema: &Object) -> bool {
    let types = type_names(schema);
    let may_hold_text = types.is_empty() || types.iter().any(|kind| matches!(*kind, "string" | "array" | "object"));
    let is_long = |choice: &Value| choice.as_str().is_some_and(|text| text.len() >= SHORTEST_SECRET_CHOICE);
    may_hold_text && (only_choice(schema).is_some_and(is_long) || !schema.contains_key("enum"))
}

fn only_choice(schema: &Object) -> Option<&Value> {
    let mut choices = schema.get("enum")?.as_array()?.iter().filter(|choice| !choice.is_null());
    choices.next().filter(|_| choices.next().is_none())
}

/// Those that have no name of their own: a list's items, a map's values and a union's branches.
fn inner_schemas(schema: &mut Object) -> impl Iterator<Item = &mut Object> {
    let inner = schema.iter_mut().flat_map(|(keyword, value)| match (holds(keyword), value) {
        (Some(Holds::Schema), inner) => std::slice::from_mut(inner),
        (Some(Holds::SchemaList), Value::Array(list)) => list.as_mut_slice(),
        _ => &mut [],
    });
    inner.filter_map(Value::as_object_mut)
}
