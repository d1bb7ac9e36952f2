//! Whether two invocations ask for the same action, and whether they ask for it in the very same way.
//!
//! A tool with `steps` is the same job if its first action and each `once` in it would be repeats. If a run was left
//! half done, only the steps that it got to count: a repeat may bring the very variable that the next one lacked.

use serde_json::Value;

use super::plan::{Plan, Planned};
use super::{Entry, Ledger, leftover, rerun};
use crate::catalog::Catalog;
use crate::json;
use crate::outcome::Status;
use crate::spec::Effect;
use crate::tool::Tool;

/// An invocation beside an earlier one of the same tool.
struct Comparison<'a> {
    ledger: &'a Ledger,
    catalog: &'a Catalog,
    tool: &'a Tool,
    entry: &'a Entry,
    earlier: &'a Entry,
}

/// Whether `earlier` is an action of this tool that may have taken effect, and agrees with `entry` on its identity.
pub fn is_identical(ledger: &Ledger, tool: &Tool, entry: &Entry, earlier: &Entry, catalog: &Catalog) -> bool {
    let comparison = Comparison { ledger, catalog, tool, entry, earlier };
    let same_arguments = || {
        let [ours, theirs] = [entry, earlier].map(|entry| tool.comparable(&entry.arguments, &ledger.call.record));
        match &tool.rules.arguments {
            Some(names) => names.iter().all(|name| ours.get(name) == theirs.get(name)),
            None => ours == theirs,
        }
    };
    let takes_after_its_steps = !tool.steps.is_empty() && tool.rules.arguments.is_none();
    let variables = || match takes_after_its_steps {
        true => comparison.identity_of_sequence(),
        false => comparison.defining_variables(tool),
    };
    earlier.name() == tool.name
        && earlier.was_sent()
        && earlier.status() != Status::Error
        && comparison.agree(variables())
        && same_arguments()
        && !(takes_after_its_steps && comparison.is_for_someone_else())
}

/// Whether the two ask for different things, although their identity is the same.
pub fn differs(ledger: &Ledger, tool: &Tool, entry: &Entry, earlier: &Entry, catalog: &Catalog) -> bool {
    let [ours, theirs] = [entry, earlier].map(|entry| tool.comparable(&entry.arguments, &ledger.call.record));
    ours != theirs || !has_same_variables(ledger, tool, entry, earlier, catalog)
}

/// Whether `entry` agrees with every variable that `earlier` has used.
pub fn has_same_variables(ledger: &Ledger, tool: &Tool, entry: &Entry, earlier: &Entry, catalog: &Catalog) -> bool {
    let comparison = Comparison { ledger, catalog, tool, entry, earlier };
    comparison.agree(match tool.steps.is_empty() {
        true => tool.needs.iter().map(String::as_str).collect(),
        false => comparison.used_by_sequence(),
    })
}

impl<'a> Comparison<'a> {
    /// The variables of a tool's identity that count between these two.
    fn defining_variables(&self, tool: &'a Tool) -> Vec<&'a str> {
        let is_looked_up = |name: &&String| self.catalog.tools().iter().any(|tool| tool.reading.sets(name));
        // A booking made before the caller was known is still theirs.
        let counts = |name: &&String| {
            let is_only_the_caller = tool.across_calls.as_ref().is_some_and(|across| across.names(name))
                && !tool.target_variables.contains(name);
            let is_set = |entry: &Entry| entry.variables.get(*name).is_some_and(|value| !value.is_null());
            !is_only_the_caller || (is_set(self.entry) && is_set(self.earlier))
        };
        let in_headers = tool.rules.header_variables.iter().filter(is_looked_up);
        tool.rules.variables.iter().filter(counts).chain(in_headers).map(String::as_str).collect()
    }

    fn identity_of_sequence(&self) -> Vec<&'a str> {
        let steps = self.steps_reached(|step| [self.defining_variables(step.tool), step.in_identity.clone()].concat());
        let actions = steps.into_iter().filter(|(tool, _)| tool.effect().is_action()).enumerate();
        let defining = actions.filter(|(index, (tool, _))| *index == 0 || tool.effect() == Effect::Once);
        defining.flat_map(|(_, (_, variables))| variables).chain(target_variables(self.tool)).collect()
    }

    /// A read counts if it has set a variable, since going on would keep that.
    fn used_by_sequence(&self) -> Vec<&'a str> {
        let steps = self.steps_reached(|step| {
            [self.defining_variables(step.tool), target_variables(step.tool).collect(), step.passed.clone()].concat()
        });
        let has_left_a_mark = |tool: &Tool| tool.effect().is_action() || !tool.reading.variables.is_empty();
        let used = steps.into_iter().filter(|(tool, _)| has_left_a_mark(tool)).flat_map(|(_, variables)| variables);
        used.chain(target_variables(self.tool)).collect()
    }

    /// Each step that the earlier run got to, with the outside variables behind those that are `named` for it.
    fn steps_reached(&self, named: impl Fn(&Planned<'a>) -> Vec<&'a str>) -> Vec<(&'a Tool, Vec<&'a str>)> {
        let plan = Plan::of(self.tool, self.catalog);
        let is_half_done = leftover::is_half_done(self.ledger, self.earlier);
        let reached = if is_half_done { rerun::steps_done(self.ledger, self.earlier).len() } else { plan.0.len() };
        plan.0.iter().map(|step| step.tool).zip(plan.outside_variables(named)).take(reached).collect()
    }

    /// In `[cancel {{booking}}, book]`, a changed `booking` says nothing by itself. It is another person's if the
    /// look-up that found it has found nothing the same of what `book` goes by.
    fn is_for_someone_else(&self) -> bool {
        let (plan, call) = (Plan::of(self.tool, self.catalog), &self.ledger.call);
        let has_changed = |name: &str| {
            let is_set = |entry: &Entry| entry.variables.get(name).is_some_and(|value| !value.is_null());
            is_set(self.entry) && is_set(self.earlier) && !agree_on(name, self.entry, self.earlier)
        };
        let is_anothers = |name: &String| {
            let replacers = plan.replacers(name);
            let is_look_up = |setter: &&str| replacers.iter().all(|later| later.name != *setter);
            let Some(look_up) = call.setter_of(name).filter(is_look_up) else { return false };
            let defining = replacers.iter().flat_map(|later| self.defining_variables(later));
            let mut found_with_it = defining.filter(|other| call.setter_of(other) == Some(look_up)).peekable();
            found_with_it.peek().is_some() && found_with_it.all(has_changed)
        };
        self.earlier.variables.keys().filter(|name| has_changed(name)).any(is_anothers)
    }

    fn agree(&self, names: Vec<&str>) -> bool {
        names.into_iter().all(|name| agree_on(name, self.entry, self.earlier))
    }
}

/// A variable agrees if it has the value that the earlier action used, or the one that it left.
pub fn agree_on(name: &str, entry: &Entry, earlier: &Entry) -> bool {
    let Some(used) = earlier.variables.get(name) else { return true };
    let left = earlier.found.iter().find(|found| found.name == name);
    let left = left.map(|found| found.value.as_ref().unwrap_or(&Value::Null));
    let now = entry.variables.get(name).unwrap_or(&Value::Null);
    [used].into_iter().chain(left).any(|value| json::as_text(value) == json::as_text(now))
}

fn target_variables(tool: &Tool) -> impl Iterator<Item = &str> {
    tool.target_variables.iter().map(String::as_str)
}
