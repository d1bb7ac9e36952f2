//! Names and prose from a description or an export, made fit for a tools file.

use std::collections::HashMap;

use serde_json::Value;

const MAX_NAME: usize = 64;

/// A name that every provider takes: letters, digits, `_` and the `extra` characters, not beginning with a digit.
pub fn identifier(text: &str, extra: &str) -> String {
    // Filters such as `DateSent<` and `DateSent>` differ in nothing else.
    let text = text.replace('<', " lt ").replace('>', " gt ");
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || extra.contains(c);
    let mut name = text.split(|c| !is_allowed(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    name.truncate(MAX_NAME);
    name
}

/// Hands out each [`identifier`] once.
#[derive(Default)]
pub struct Names {
    /// Each name in use, with the last number tried after it.
    taken: HashMap<String, usize>,
}

impl Names {
    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains_key(name)
    }

    /// The name, or the name with a number after it.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.is_taken(&name) {
            let number = self.taken.entry(wanted.to_owned()).or_default();
            *number += 1;
            let suffix = format!("_{number}");
            name = format!("{}{suffix}", &wanted[..wanted.len().min(MAX_NAME - suffix.len())]);
        }
        self.taken.insert(name.clone(), 1);
        name
    }
}

/// At most `limit` characters, in which nothing reads as `{{variable}}` or `${NAME}`.
pub fn prose(text: &str, limit: usize) -> String {
    let mut result = String::new();
    let mut length = 0;
    for c in text.trim().chars() {
        if length + 2 >= limit {
            result.push('…');
            break;
        }
        let opens_placeholder = c == '{' && result.ends_with(['{', '$']);
        let closes_placeholder = c == '}' && result.ends_with('}');
        if opens_placeholder || closes_placeholder {
            result.push(' ');
            length += 1;
        }
        result.push(if c.is_control() && c != '\n' { ' ' } else { c });
        length += 1;
    }
    result
}

/// A string without its quotes, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether text could be read as a template.
pub fn has_placeholder(text: &str) -> bool {
    text.contains(['{', '}'])
}

/// Whether text can be a header's or a cookie's name.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}
