//! What is allowed in a tool but probably not what its author wants.

use std::time::Duration;

use crate::call;
use crate::spec::{self, Effect};
use crate::tool::Tool;

/// Callers take a longer silence for a dropped line.
const LONG_WAIT: Duration = Duration::from_secs(10);

pub fn advise(spec: &spec::Tool, tool: &Tool) -> Vec<&'static str> {
    let endpoint = tool.endpoint.as_deref();
    let has_credential = endpoint.is_some_and(|endpoint| !endpoint.credentials.is_empty());
    let in_the_open = endpoint.is_some_and(|endpoint| {
        !endpoint.url.origin.https
            && !endpoint.url.origin.evident_address().is_some_and(|address| address.is_loopback())
    });
    let checks = [
        (
            spec.effect.is_none() && tool.effect() == Effect::Write && tool.steps.is_empty(),
            "it has no `effect`, so it counts as a write: declare `read` for a lookup, or `once` for a booking or a \
                charge",
        ),
        (
            tool.description.0.is_empty() && !tool.internal,
            "it has no `description`, so the model must guess when to use it",
        ),
        (
            endpoint.is_none() && tool.steps.is_empty(),
            "it has no `url` and there is no `webhook_url`, so every use ends `no_endpoint`",
        ),
        (
            endpoint.is_some_and(|endpoint| endpoint.keys.newest().is_none()) && !has_credential,
            "it has no `secret` or credential, so its endpoint cannot tell these requests from a stranger's",
        ),
        (
            tool.timeout > LONG_WAIT
                && tool.lines.is_empty()
                && !tool.background
                && tool.trigger.is_none()
                && !tool.internal,
            "a caller could hear over 10 s of silence: lower `execution.timeout_ms`, or add `execution.speak_during`",
        ),
        (has_credential && in_the_open, "it sends a credential over plain HTTP: use https"),
        (
            spec.response_vars.iter().flatten().any(|variable| call::is_built_in(variable.name.trim())),
            "one of its `response_vars` has a built-in name, which a response cannot overwrite",
        ),
    ];
    checks.into_iter().filter_map(|(applies, advice)| applies.then_some(advice)).collect()
}
