//! A request for a person to read. The log keeps it as text, which is written far more often than it is read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A request with its secrets masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShownRequest {
    pub method: String,
    pub url: String,
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub headers: Map<String, Value>,
    pub body: String,
}

impl ShownRequest {
    /// From the method and the URL, a line for each header, an empty line and the body.
    pub fn parse(text: &str) -> Self {
        let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
        let mut lines = head.split('\n');
        let (method, url) = lines.next().and_then(|line| line.split_once(' ')).unwrap_or_default();
        let headers =
            lines.filter_map(|line| line.split_once(": ")).map(|(name, value)| (name.into(), value.into())).collect();
        Self { method: method.into(), url: url.into(), headers, body: body.into() }
    }
}
