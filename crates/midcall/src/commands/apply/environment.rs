//! A server never reads its environment for a tenant, so the values of a file's `${NAME}`s are sent with it.
//!
//! One in a secret's place is filled in. The others stay as they are written, and their values go in the definition's
//! `environment`, so that the API and the log show them unexpanded, as they do for a file that is served.

use std::collections::HashMap;
use std::path::PathBuf;

use midcall_core::hook;
use midcall_core::load::ENVIRONMENT;
use serde_json::{Map, Value};
use url::Url;

use super::env_file;
use crate::options::{Fatal, FileError};

/// The fields of a definition in which a tools file reads `${NAME}`, by what becomes of it.
const URL_FIELDS: [&str; 3] = ["url", "webhook_url", "token_url"];
const UNEXPANDED_FIELDS: [&str; 2] = ["headers", "query_params"];
const FILLED_FIELDS: [&str; 7] = ["secret", "webhook_secret", "secrets", "auth", "tls", "timezone", "language"];
/// The fields that hold more of the same definition.
const NESTING_FIELDS: [&str; 2] = ["defaults", "endpoint"];

/// The values of some env files, over the process's own.
pub struct Environment(HashMap<String, String>);

impl Environment {
    /// Reads the files in order, so that a later one wins.
    pub fn read(files: &[PathBuf]) -> Result<Self, Fatal> {
        let mut values = HashMap::new();
        for file in files {
            let text =
                std::fs::read_to_string(file).map_err(|error| FileError::Unreadable { file: file.clone(), error })?;
            let entries = env_file::parse(&text).map_err(|faults| FileError::Faulty { file: file.clone(), faults })?;
            values.extend(entries);
        }
        Ok(Self(values))
    }

    /// A variable's value, from the files or else from the process.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    /// The settings, a tool or an event endpoint, with all that a server needs to read its `${NAME}`s.
    pub fn complete(&self, mut definition: Value) -> Result<Value, String> {
        let mut unexpanded = Map::new();
        self.fill_fields(&mut definition, &mut unexpanded)?;
        if !unexpanded.is_empty() {
            definition[ENVIRONMENT] = unexpanded.into();
        }
        Ok(definition)
    }

    fn fill_fields(&self, definition: &mut Value, unexpanded: &mut Map<String, Value>) -> Result<(), String> {
        let is_read =
            |key: &str| URL_FIELDS.iter().chain(&UNEXPANDED_FIELDS).chain(&FILLED_FIELDS).any(|name| *name == key);
        for (key, field) in definition.as_object_mut().into_iter().flatten() {
            if NESTING_FIELDS.contains(&key.as_str()) {
                self.fill_fields(field, unexpanded)?;
            } else if is_read(key) {
                self.fill_field(key, field, unexpanded)?;
            }
        }
        Ok(())
    }

    fn fill_field(&self, key: &str, field: &mut Value, unexpanded: &mut Map<String, Value>) -> Result<(), String> {
        match field {
            Value::String(text) => self.filled(key, text, unexpanded).map(|filled| *text = filled),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill_field(key, item, unexpanded)),
            Value::Object(fields) => fields.iter_mut().try_for_each(|(inner, field)| {
                self.fill_field(if key == "auth" { inner } else { key }, field, unexpanded)
            }),
            _ => Ok(()),
        }
    }

    fn filled(&self, key: &str, text: &str, unexpanded: &mut Map<String, Value>) -> Result<String, String> {
        let is_url = URL_FIELDS.contains(&key);
        let mut pieces = text.split("${");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let found = piece.split_once('}').and_then(|(name, rest)| Some((name, self.get(name)?, rest)));
            let Some((name, value, rest)) = found else {
                filled.extend(["${", piece]);
                continue;
            };
            if is_url && filled.is_empty() && is_only_an_origin(&value) && !hook::is_hook(&value) {
                // It is no secret, and whoever reads the tenant's tools wants to know where they go.
                let origin = if rest.starts_with('/') { value.trim().trim_end_matches('/') } else { value.trim() };
                filled.extend([origin, rest]);
            } else if is_url || UNEXPANDED_FIELDS.contains(&key) {
                unexpanded.insert(name.into(), value.into());
                filled.extend(["${", piece]);
            } else if value.contains("{{") || value.contains("${") {
                return Err(format!(
                    "the value of {name} holds `{{{{` or `${{`, which the server would read as a template"
                ));
            } else {
                filled.extend([&value, rest]);
            }
        }
        Ok(filled)
    }
}

fn is_only_an_origin(value: &str) -> bool {
    Url::parse(value).is_ok_and(|url| url.as_str() == format!("{}/", url.origin().ascii_serialization()))
}
