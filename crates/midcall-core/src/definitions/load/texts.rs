//! Going through the text in a definition.

use serde_json::Value;

/// What a text is where it stands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Key,
    Value,
}

/// Calls `visit` on each key and string, with its path. A key's path ends with that key.
pub(crate) fn each_text(value: &Value, visit: &mut dyn FnMut(&str, &[&str], Role)) {
    walk(value, &[], visit);
}

fn walk(value: &Value, path: &[&str], visit: &mut dyn FnMut(&str, &[&str], Role)) {
    match value {
        Value::String(text) => visit(text, path, Role::Value),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                walk(item, &[path, &[index.to_string().as_str()]].concat(), visit);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                let path = [path, &[key.as_str()]].concat();
                visit(key, &path, Role::Key);
                walk(field, &path, visit);
            }
        }
        _ => {}
    }
}
