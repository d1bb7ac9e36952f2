//! A tool's fields in one flat shape, with the tenant's `defaults` beneath them.

use serde_json::{Map, Value, json};

use crate::spec;

type Fields = Map<String, Value>;

/// The fields that the nested shape keeps under `function` and `endpoint`.
pub(super) const NESTED: [(&str, [&str; 3]); 2] =
    [("function", ["name", "description", "parameters"]), ("endpoint", ["url", "method", "headers"])];

/// A definition with the fields of `function` and `endpoint` brought to its top.
pub fn flatten(definition: &Fields) -> Fields {
    let mut flat = definition.clone();
    for (holder, fields) in NESTED {
        if let Some(Value::Object(held)) = flat.shift_remove(holder) {
            flat.extend(held.into_iter().filter(|(key, _)| fields.contains(&key.as_str())));
        }
    }
    flat
}

/// Lays a flat tool over the defaults. Headers merge by name, whichever way each side lists them, and `sensitive` adds up.
pub(crate) fn with_defaults(defaults: &Fields, tool: Fields) -> Fields {
    let mut merged = flatten(defaults);
    let (mut headers, own_headers) = (header_pairs(&merged), header_pairs(&tool));
    headers.retain(|(name, _)| own_headers.iter().all(|(other, _)| !other.eq_ignore_ascii_case(name)));
    let headers = headers.into_iter().chain(own_headers).map(|(key, value)| json!({"key": key, "value": value}));
    // The tool's own come first, so that their faults keep their lines.
    let sensitive = [&tool, &merged].into_iter().filter_map(|fields| fields.get("sensitive")?.as_array());
    let sensitive: Value = sensitive.flatten().cloned().collect();
    lay(&mut merged, tool);
    merged.insert("headers".into(), headers.collect());
    merged.insert("sensitive".into(), sensitive);
    merged
}

/// Merges key by key. Two maps of different `type`s, such as two kinds of `auth`, do not mix.
fn lay(base: &mut Fields, over: Fields) {
    let have_same_type = |one: &Fields, other: &Fields| match (one.get("type"), other.get("type")) {
        (Some(one), Some(other)) => one == other,
        _ => true,
    };
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(fields)) if have_same_type(inner, &fields) => lay(inner, fields),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn header_pairs(fields: &Fields) -> Vec<(String, String)> {
    let headers = fields.get("headers").and_then(|headers| serde_json::from_value(headers.clone()).ok());
    headers.map(spec::Headers::into_pairs).unwrap_or_default()
}
