//! Whether two invocations ask for the same action, and whether they ask for it in the very same way.

use serde_json::Value;

use super::{Entry, Ledger, steps};
use crate::catalog::Catalog;
use crate::json;
use crate::outcome::Status;
use crate::tool::Tool;

/// Whether `earlier` is an action of this tool that may have taken effect, and agrees with `entry` on its identity.
pub fn is_identical(ledger: &Ledger, tool: &Tool, entry: &Entry, earlier: &Entry, catalog: &Catalog) -> bool {
    let same_arguments = || {
        let [ours, theirs] = [entry, earlier].map(|entry| tool.comparable(&entry.arguments, &ledger.call.record));
        match &tool.rules.arguments {
            Some(names) => names.iter().all(|name| ours.get(name) == theirs.get(name)),
            None => ours == theirs,
        }
    };
    let defining = |tool| defining_variables(tool, [entry, earlier], catalog);
    let takes_after_its_steps = !tool.steps.is_empty() && tool.rules.arguments.is_none();
    earlier.name() == tool.name
        && earlier.was_sent()
        && earlier.status() != Status::Error
        && variables_agree(defining(tool), entry, earlier)
        && same_arguments()
        && (!takes_after_its_steps
            || variables_agree(steps::outside_variables(tool, catalog, defining), entry, earlier))
}

/// The variables of a tool's identity that count between these two.
fn defining_variables<'t>(tool: &'t Tool, entries: [&Entry; 2], catalog: &Catalog) -> Vec<&'t String> {
    let is_looked_up =
        |name: &&String| catalog.tools().iter().any(|tool| tool.reading.variables.iter().any(|(set, _)| set == *name));
    // A booking made before the caller was known is still theirs.
    let counts = |name: &&String| {
        let is_only_the_caller = tool.across_calls.as_ref().is_some_and(|across| across.names(name))
            && !tool.target_variables.contains(name);
        !is_only_the_caller
            || entries.iter().all(|entry| entry.variables.get(*name).is_some_and(|value| !value.is_null()))
    };
    tool.rules.variables.iter().filter(counts).chain(tool.rules.header_variables.iter().filter(is_looked_up)).collect()
}

/// Whether the two ask for different things, although their identity is the same.
pub fn differs(ledger: &Ledger, tool: &Tool, entry: &Entry, earlier: &Entry, catalog: &Catalog) -> bool {
    let [ours, theirs] = [entry, earlier].map(|entry| tool.comparable(&entry.arguments, &ledger.call.record));
    let of_steps = steps::outside_variables(tool, catalog, |step| {
        let mut names = defining_variables(step, [entry, earlier], catalog);
        names.extend(&step.target_variables);
        names
    });
    ours != theirs || !variables_agree(tool.needs.iter().chain(of_steps), entry, earlier)
}

/// A variable agrees if it has the value that the earlier action used, or the one that it left.
fn variables_agree<'n>(names: impl IntoIterator<Item = &'n String>, entry: &Entry, earlier: &Entry) -> bool {
    names.into_iter().all(|name| {
        let Some(used) = earlier.variables.get(name) else { return true };
        let left = earlier.found.iter().find(|found| found.name == *name);
        let left = left.map(|found| found.value.as_ref().unwrap_or(&Value::Null));
        let now = entry.variables.get(name).unwrap_or(&Value::Null);
        [used].into_iter().chain(left).any(|value| json::as_text(value) == json::as_text(now))
    })
}
