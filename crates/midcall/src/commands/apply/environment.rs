//! A server never reads its environment for a tenant, so a file's `${NAME}`s are filled in before it is sent.

use std::collections::HashMap;
use std::path::PathBuf;

use midcall_core::request::query;
use serde_json::Value;

use crate::options::{Fatal, FileError};

/// The fields of a definition in which a tools file reads `${NAME}`.
const URL_FIELDS: [&str; 3] = ["url", "webhook_url", "token_url"];
const TEXT_FIELDS: [&str; 7] = ["headers", "query_params", "secret", "webhook_secret", "secrets", "auth", "tls"];
/// The fields that hold more definitions.
const DEFINITION_FIELDS: [&str; 4] = ["tools", "webhooks", "defaults", "endpoint"];

const ADVICE: &str = "write NAME=value, in single quotes if the value has a space or a `$`";

/// The values of some env files, over the process's own.
pub struct Environment(HashMap<String, String>);

impl Environment {
    /// Reads the files in order, so that a later one wins.
    pub fn read(files: &[PathBuf]) -> Result<Self, Fatal> {
        let mut values = HashMap::new();
        for file in files {
            let text =
                std::fs::read_to_string(file).map_err(|error| FileError::Unreadable { file: file.clone(), error })?;
            if let Some(index) = text.lines().position(has_stray_dollar) {
                return Err(format!("{}:{}: {ADVICE}", file.display(), index + 1).into());
            }
            for (index, entry) in dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()).enumerate() {
                // The library's error quotes the line, which is likely to be a secret.
                let (name, value) = entry.map_err(|_| format!("{}: entry {}: {ADVICE}", file.display(), index + 1))?;
                values.insert(name, value);
            }
        }
        Ok(Self(values))
    }

    /// A variable's value, from the files or else from the process.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    /// Fills in each `${NAME}` of a file, of one of its definitions or of a list of them.
    pub fn fill(&self, definition: &mut Value) -> Result<(), String> {
        match definition {
            Value::Array(definitions) => definitions.iter_mut().try_for_each(|definition| self.fill(definition)),
            Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| match key.as_str() {
                key if DEFINITION_FIELDS.contains(&key) => self.fill(field),
                key if URL_FIELDS.contains(&key) || TEXT_FIELDS.contains(&key) => self.fill_field(key, field),
                _ => Ok(()),
            }),
            _ => Ok(()),
        }
    }

    fn fill_field(&self, key: &str, field: &mut Value) -> Result<(), String> {
        match field {
            Value::String(text) => self.filled(key, text).map(|filled| *text = filled),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill_field(key, item)),
            Value::Object(fields) => fields
                .iter_mut()
                .try_for_each(|(inner, field)| self.fill_field(if key == "auth" { inner } else { key }, field)),
            _ => Ok(()),
        }
    }

    fn filled(&self, key: &str, text: &str) -> Result<String, String> {
        let mut pieces = text.split("${");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let found = piece.split_once('}').and_then(|(name, rest)| Some((name, self.get(name)?, rest)));
            let Some((name, value, rest)) = found else {
                filled.extend(["${", piece]);
                continue;
            };
            let value = if URL_FIELDS.contains(&key) { in_url(&filled, &value, rest) } else { value };
            if value.contains("{{") || value.contains("${") {
                return Err(format!(
                    "the value of {name} holds `{{{{` or `${{`, which the server would read as a template"
                ));
            }
            filled.extend([&value, rest]);
        }
        Ok(filled)
    }
}

/// The library would read `pa$word` as `pa` and an unset variable, and say nothing.
fn has_stray_dollar(line: &str) -> bool {
    let Some((name, value)) = line.split_once('=') else { return false };
    let is_literal = name.trim_start().starts_with('#') || value.trim_start().starts_with('\'');
    !is_literal && value.replace("${", "").replace("\\$", "").contains('$')
}

/// Text that gives the same request as `${NAME}` does at this place in a file's URL.
fn in_url(before: &str, value: &str, after: &str) -> String {
    let is_in_path = before.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
    let value = match value {
        _ if before.contains('?') => return query::encode(value),
        _ if is_in_path => &value.replace('?', "%3F").replace('#', "%23"),
        _ if after.starts_with('/') => value.trim().trim_end_matches('/'),
        _ => value.trim(),
    };
    value.replace('{', "%7B").replace('}', "%7D")
}
