//! Which of a call's variables a tool names, and what it uses each for.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::fault::Place;
use crate::template::{Scope, Template};
use crate::tool::Tool;
use crate::{call, request, spec, time};

/// Fills in the tool's lists of variables. `fields` are its definition over the defaults.
pub(super) fn gather(tool: &mut Tool, spec: &spec::Tool, fields: &Value) {
    let endpoint = tool.endpoint.as_deref();
    let in_constants = names_in(tool.parameters.templates());
    let in_url = names_in(endpoint.iter().flat_map(|endpoint| endpoint.url.templates()));
    let in_url_and_body = names_in(endpoint.iter().flat_map(|endpoint| endpoint.templates()));
    let in_headers = names_in(endpoint.iter().flat_map(|endpoint| &endpoint.headers).map(|header| &header.template));
    let in_steps = names_in(tool.steps.iter().flat_map(|step| step.mapping.0.templates()));
    let in_reconcile = names_in(tool.reconcile.iter().flat_map(|reconcile| reconcile.mapping.0.templates()));
    let in_sharing = names_in(tool.across_calls.iter().map(|sharing| &sharing.by));
    let mut in_guard = names_in(tool.guard.iter().flat_map(|guard| guard.templates()));
    in_guard
        .extend(tool.guard.iter().flat_map(|guard| &guard.rules).flat_map(|rule| rule.check.names.variables.clone()));

    // A token may be renewed between an action and its repeat.
    let is_credential = |name: &String| endpoint.is_some_and(|endpoint| endpoint.secret_variables.contains(name));
    let in_plain_headers = in_headers.iter().filter(|name| spec.identity.is_none() && !is_credential(name));
    tool.rules.header_variables = in_plain_headers.cloned().collect();
    let defining = match spec.identity {
        Some(_) => std::mem::take(&mut tool.rules.variables),
        None => union(&[&in_constants, &in_url_and_body, &in_steps]),
    };
    tool.rules.variables = without_clock(union(&[&defining, &in_sharing]));
    tool.target_variables = without_clock(union(&[&in_constants, &in_url]));
    let in_request = union(&[&in_constants, &in_url_and_body, &in_headers]);
    tool.needs = union(&[&in_request, &in_steps, &in_reconcile, &in_guard, &tool.rules.variables, &in_sharing]);

    let sensitive = spec.sensitive.iter().flatten().map(|name| name.trim().trim_start_matches("$."));
    tool.sensitive_variables =
        sensitive.filter_map(|name| tool.parameters.constant_variables(name)).flatten().collect();
    let mut described = names_in([&tool.description].into_iter());
    each_variable(&fields["parameters"], &Place::default(), &mut |name, place| {
        described.extend(place.0.last().is_some_and(|key| key == "description").then(|| name.to_owned()));
    });
    tool.described_variables = union(&[&described]);
    let in_credentials = endpoint.iter().flat_map(|endpoint| &endpoint.secret_variables);
    tool.secret_variables = without_clock(in_credentials.filter(|name| !call::is_built_in(name)).cloned().collect());
    tool.uses_clock = tool.needs.iter().any(|name| time::is_clock_variable(name));
    // The request makes its own key, so there is nothing to wait for.
    tool.needs.retain(|name| name != request::IDEMPOTENCY_KEY);
    each_variable(fields, &Place::default(), &mut |name, _| tool.uses_clock |= time::is_clock_variable(name));
}

/// Calls `visit` on each `{{variable}}` in the strings within `value`, with the string's place.
pub(super) fn each_variable(value: &Value, place: &Place, visit: &mut dyn FnMut(&str, &Place)) {
    match value {
        Value::String(text) if text.contains("{{") => scan(text).variables().for_each(|name| visit(name, place)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| each_variable(item, &place.at(index), visit));
        }
        Value::Object(fields) => fields.iter().for_each(|(key, field)| each_variable(field, &place.at(key), visit)),
        _ => {}
    }
}

fn scan(text: &str) -> Template {
    let (template, _) = Template::scan(text, Scope::default());
    template
}

fn names_in<'a>(templates: impl Iterator<Item = &'a Template>) -> Vec<String> {
    templates.flat_map(Template::variables).map(str::to_owned).collect()
}

/// Sorted, and each name once.
fn union(lists: &[&Vec<String>]) -> Vec<String> {
    lists.iter().copied().flatten().collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

/// The clock changes between an action and its repeat, so it can be no part of what they have in common.
fn without_clock(mut names: Vec<String>) -> Vec<String> {
    names.retain(|name| !time::is_clock_variable(name));
    names
}
