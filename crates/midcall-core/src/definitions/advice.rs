//! What is allowed in a tools file but probably not what its author wants.

use std::time::Duration;

use indexmap::IndexMap;

use crate::call::{self, CallState};
use crate::catalog::Catalog;
use crate::json;
use crate::spec::{self, Effect};
use crate::tool::Tool;

/// Callers take a longer silence for a dropped line.
const LONG_WAIT: Duration = Duration::from_secs(10);
/// What OpenAI takes in one request.
const MOST_OFFERED: usize = 128;

/// One piece of advice, and all that it applies to.
#[derive(Debug, PartialEq)]
pub struct Advice {
    /// Tools, or agents. Empty if it is about the whole file.
    pub subjects: Vec<String>,
    pub text: String,
}

/// All of the advice on a catalog, each piece once.
pub fn for_catalog(catalog: &Catalog) -> Vec<Advice> {
    let mut by_text = IndexMap::<String, Vec<String>>::new();
    for tool in catalog.tools() {
        for text in tool.advice.iter().map(|text| text.to_string()).chain(on_argument_names(tool)) {
            by_text.entry(text).or_default().push(tool.name.clone());
        }
    }
    let too_many = |count| {
        format!("{count} tools are offered at once, and OpenAI takes {MOST_OFFERED}: give each of your `agents` fewer")
    };
    for (name, agent) in &catalog.agents {
        let offered = agent.tools.iter().filter_map(|name| catalog.tool(name)).filter(|tool| !tool.internal).count();
        if offered > MOST_OFFERED {
            by_text.entry(too_many(offered)).or_default().push(name.clone());
        }
    }
    let offered = catalog.model_tools(&CallState::default()).len();
    if catalog.agents.is_empty() && offered > MOST_OFFERED {
        by_text.insert(too_many(offered), Vec::new());
    }
    by_text.into_iter().map(|(text, subjects)| Advice { subjects, text }).collect()
}

/// What can be said of a tool by itself.
pub(crate) fn for_tool(spec: &spec::Tool, tool: &Tool) -> Vec<&'static str> {
    let endpoint = tool.endpoint.as_deref();
    let has_credential = endpoint.is_some_and(|endpoint| !endpoint.credentials.is_empty());
    let is_in_the_open = endpoint.is_some_and(|endpoint| {
        !endpoint.url.origin.https
            && !endpoint.url.origin.evident_address().is_some_and(|address| address.is_loopback())
    });
    let makes_request = tool.steps.is_empty();
    let caller_waits = !tool.background && !tool.internal && tool.trigger.is_none();
    let is_shared_by_number =
        tool.across_calls.iter().flat_map(|sharing| sharing.by.variables()).any(|name| name == "from_number");
    let checks = [
        (
            spec.effect.is_none() && tool.effect() == Effect::Write && makes_request,
            "it has no `effect`, so it counts as a write: declare `read` for a lookup, or `once` for a booking or a \
                charge",
        ),
        (
            tool.description.0.is_empty() && !tool.internal,
            "it has no `description`, so the model must guess when to use it",
        ),
        (
            endpoint.is_none() && makes_request,
            "it has no `url` and there is no `webhook_url`, so every use ends `no_endpoint`",
        ),
        (
            endpoint.is_some_and(|endpoint| endpoint.keys.newest().is_none()) && !has_credential,
            "it has no `secret` or credential, so its endpoint cannot tell these requests from a stranger's",
        ),
        (
            tool.timeout > LONG_WAIT && tool.lines.is_empty() && caller_waits,
            "a caller could hear over 10 s of silence: lower `execution.timeout_ms`, or add `execution.speak_during`",
        ),
        (has_credential && is_in_the_open, "it sends a credential over plain HTTP: use https"),
        (
            spec.response_vars.iter().flatten().any(|variable| call::is_built_in(variable.name.trim())),
            "one of its `response_vars` has a built-in name, which a response cannot overwrite",
        ),
        (
            is_shared_by_number,
            "`across_calls` goes by `from_number`, but people share and forge numbers: go by an id that the call has \
                verified, or add `guard.after`",
        ),
    ];
    checks.into_iter().filter_map(|(applies, advice)| applies.then_some(advice)).collect()
}

fn on_argument_names(tool: &Tool) -> Option<String> {
    let is_taken = |name: &str| {
        (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    let name = tool.parameters.names().find(|name| !is_taken(name) && !tool.parameters.is_hidden(name))?;
    let text = format!(
        "Anthropic refuses an argument named `{}`: use up to 64 letters, digits, `_`, `.` and `-`, and give the API's \
            own name under `request.arguments`",
        json::prefix(name, 80)
    );
    Some(text).filter(|_| !tool.internal)
}
