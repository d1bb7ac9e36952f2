//! A tool, compiled once when it is loaded and then shared.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::arguments::Parameters;
use crate::repeat::Rules;
use crate::request::Endpoint;
use crate::response::Reading;
use crate::spec::Effect;
use crate::template::Template;

pub struct Tool {
    pub name: String,
    pub description: Template,
    pub parameters: Parameters,
    /// None in webhook mode when there is no `webhook_url`.
    pub endpoint: Option<Arc<Endpoint>>,
    pub rules: Rules,
    pub reading: Reading,
    pub timeout: Duration,
    /// What to say, and how long after the start, in order.
    pub lines: Vec<(Duration, Template)>,
    pub background: bool,
    pub runs_at_call_start: bool,
    pub follows_redirects: bool,
    /// Every variable that its request is built from.
    pub needs: Vec<String>,
    /// Those that fill a hidden argument which is `sensitive`, such as digits that the caller keyed in.
    pub sensitive_variables: Vec<String>,
    /// As it was written, with its secrets.
    pub definition: Value,
    /// Its share of the tenant's [`Budget`](crate::budget::Budget).
    pub cost: usize,
    /// What `midcall check` would suggest.
    pub advice: Vec<&'static str>,
}

impl Tool {
    pub fn effect(&self) -> Effect {
        self.rules.effect
    }
}

pub fn is_name(name: &str) -> bool {
    let rest = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(rest)
}
