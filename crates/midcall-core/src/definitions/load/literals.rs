//! `${NAME}` and `{{name}}` in places where nothing would fill them in.

use serde_json::Value;

use super::Loader;
use super::texts::{Role, each_text};
use super::tool::Places;
use crate::arguments::Parameters;
use crate::json;
use crate::template::{Scope, Template};

/// Which placeholders are left as text at some place in a tool.
#[derive(Clone, Copy, PartialEq)]
enum Unfilled {
    Neither,
    Environment,
    Both,
}

impl Loader<'_> {
    /// `fields` are the tool's, over the defaults.
    pub(super) fn check_literals(&mut self, fields: &Value, parameters: &Parameters, places: &Places) {
        each_text(fields, &mut |text, path, role| {
            if !text.contains('{') {
                return;
            }
            let unfilled = match (unfilled_at(path), role) {
                (Unfilled::Environment, Role::Key) => Unfilled::Both,
                (unfilled, _) => unfilled,
            };
            if let Some(problem) = problem_in(text, unfilled, parameters) {
                self.objections.add(places.of_path(path), problem);
            }
        });
    }
}

fn unfilled_at(path: &[&str]) -> Unfilled {
    match path {
        ["description"]
        | ["parameters", "properties", _, "const", ..]
        | ["request", "body", ..]
        | ["execution", "speak_during", ..]
        | ["guard", "confirm"]
        | ["guard", "rules", _, "message"]
        | ["steps", _, "arguments", ..]
        | ["reconcile", "arguments", ..]
        | ["across_calls", "by"] => Unfilled::Environment,
        ["parameters", .., "const" | "default"]
        | ["parameters", .., "enum", _]
        | ["query_params", _, "key"]
        | ["request", "arguments", ..]
        | ["auth", "name"]
        | ["remote_name"]
        | ["guard", ..]
        | ["reconcile", "found"]
        | ["prefetch" | "response" | "response_vars", ..] => Unfilled::Both,
        _ => Unfilled::Neither,
    }
}

fn problem_in(text: &str, unfilled: Unfilled, parameters: &Parameters) -> Option<String> {
    // `${amount}` is a dollar sign before an argument.
    let is_argument = |name: &&str| parameters.declares(name);
    if let Some(name) = environment_names(text).find(|name| unfilled != Unfilled::Neither && !is_argument(name)) {
        let name = json::prefix(name, 64);
        return Some(format!(
            "`${{{name}}}` would stay as text here; the environment is read only in URLs, headers, secrets and credentials, \
                and a body can name one of `secrets`"
        ));
    }
    let (template, _) = Template::scan(text, Scope::default());
    let name = template.variables().next().filter(|_| unfilled == Unfilled::Both)?;
    Some(format!("`{{{{{}}}}}` would stay as text, since no variable is filled in here", json::prefix(name, 64)))
}

fn environment_names(text: &str) -> impl Iterator<Item = &str> {
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    text.split("${").skip(1).filter_map(|rest| rest.split_once('}')).map(|(name, _)| name).filter(is_name)
}
