//! The variables that stand in for an export's secrets.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::import::text::{Names, identifier};

/// Gives each secret one name, however many tools use it.
pub struct SecretVariables {
    prefix: &'static str,
    names: Names,
    /// By the purpose and the value that it replaces.
    given: HashMap<(String, String), String>,
}

impl SecretVariables {
    /// Each name will begin with `prefix`.
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, names: Names::default(), given: HashMap::new() }
    }

    /// A `${NAME}` made from `purpose`. Another `value` for the same purpose gets a number after it.
    pub fn placeholder(&mut self, purpose: &str, value: &str) -> String {
        let purpose = identifier(purpose, "").trim_start_matches('_').to_ascii_uppercase();
        let purpose = purpose.strip_prefix("X_").unwrap_or(&purpose);
        let wanted = identifier(&format!("{}_{purpose}", self.prefix), "");
        format!("${{{}}}", self.name_for(&wanted, value))
    }

    /// The `wanted` name, with a number after it if that already stands for another value.
    pub fn name_for(&mut self, wanted: &str, value: &str) -> String {
        self.given.entry((wanted.into(), value.into())).or_insert_with(|| self.names.claim(wanted)).clone()
    }

    /// A `${NAME}` that the platform's users already have.
    pub fn known(&mut self, name: &'static str) -> String {
        self.given.insert((name.into(), String::new()), name.into());
        format!("${{{name}}}")
    }

    /// The names that are still needed, since a tool may have been skipped after it was given one.
    pub fn used_in(self, file: &Value) -> BTreeSet<String> {
        let text = file.to_string();
        let written: BTreeSet<&str> =
            text.split("${").filter_map(|rest| rest.split_once('}')).map(|(name, _)| name).collect();
        self.given.into_values().filter(|name| written.contains(name.as_str())).collect()
    }
}
