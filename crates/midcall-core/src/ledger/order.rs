//! The order of a call's invocations, and the variables that each uses.
//!
//! Invocations run side by side, but none can tell: each waits for the earlier ones that it depends on, and uses a
//! variable as the latest setter before it left it. In `[find Ann, note, find Bob, note]`, each note is its own person's.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Ask, Context, Entry, Ledger, Origin, State, retry};
use crate::call::CallState;
use crate::catalog::Catalog;
use crate::outcome::{Code, Failure, Status};
use crate::tool::Tool;

pub const WAITED_IN_VAIN: &str =
    "An earlier invocation that this one depends on is still running, so nothing was sent.";

/// A variable that an earlier invocation was to set, and did not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedSetter {
    variable: String,
    pub tool: String,
}

impl FailedSetter {
    pub(super) fn refusal(&self) -> Failure {
        let Self { variable, tool } = self;
        let message =
            format!("Nothing was sent: this needs `{variable}`, which `{tool}` sets, and `{tool}` did not succeed.");
        Failure::new(Code::MissingVariable, message)
    }
}

/// The tool, and those of its steps.
pub fn tools_run<'c>(tool: &'c Tool, catalog: &'c Catalog) -> impl Iterator<Item = &'c Tool> + Clone {
    let steps = if tool.steps.is_empty() { &[][..] } else { catalog.runs(tool) };
    let steps = steps.iter().filter(|name| **name != tool.name).filter_map(|name| catalog.tool(name));
    [tool].into_iter().chain(steps.map(|step| &**step))
}

/// The variables that the tool or its steps set.
pub fn variables_set<'c>(tool: &'c Tool, catalog: &'c Catalog) -> impl Iterator<Item = &'c String> {
    tools_run(tool, catalog).flat_map(|tool| tool.reading.variables.iter().map(|(name, _)| name))
}

/// The variables that an invocation of the tool depends on.
pub fn variables_named<'c>(tool: &'c Tool, catalog: &'c Catalog) -> impl Iterator<Item = &'c String> {
    let lookups = tool.reconcile.iter().filter_map(|reconcile| catalog.tool(&reconcile.tool));
    let tools = tools_run(tool, catalog).chain(lookups.map(|lookup| &**lookup));
    tools.flat_map(|tool| {
        // An undo must know whose shared actions it may reverse.
        let of_callers = catalog.shared_undone_by(&tool.name).flat_map(|undone| {
            let is_in_by = |name: &&String| undone.across_calls.as_ref().is_some_and(|across| across.names(name));
            undone.rules.variables.iter().filter(is_in_by)
        });
        tool.needs.iter().chain(&tool.rules.variables).chain(&tool.target_variables).chain(of_callers)
    })
}

/// Whether the tool or one of its steps sets the variable.
fn sets_variable(tool: &Tool, variable: &str, catalog: &Catalog) -> bool {
    variables_set(tool, catalog).any(|name| name == variable)
}

fn sets(entry: &Entry, variable: &str, catalog: &Catalog) -> bool {
    catalog.tool(entry.name()).is_some_and(|tool| sets_variable(tool, variable, catalog))
}

/// Takes the values of the variables that the entry names, and notes those that an earlier invocation has yet to set.
pub fn bind_variables(ledger: &Ledger, entry: &mut Entry, tool: &Tool, context: &Context) {
    let batch_start = retry::batch_start(entry);
    for name in variables_named(tool, context.catalog) {
        let set_at = ledger.head.set_at.get(name).copied().unwrap_or(0);
        let counts = |earlier: &&Entry| {
            let is_unfinished = earlier.holds_up_others() && earlier.position >= set_at;
            let is_step = matches!(earlier.origin, Origin::Step(_));
            (is_unfinished || earlier.position >= batch_start) && !is_step && sets(earlier, name, context.catalog)
        };
        entry.variables.insert(name.clone(), ledger.call.own_variable(name).unwrap_or_default());
        match ledger.entries().filter(counts).max_by_key(|setter| setter.position) {
            Some(setter) if setter.holds_up_others() => drop(entry.setters.insert(name.clone(), setter.id())),
            Some(setter) => inherit(entry, name, setter, ledger.call.own_variable(name)),
            None => {}
        }
    }
}

/// When `[note, find Bob]` comes again, the call already has Bob, but the note is still for the person before him.
pub fn keep_variables_of_first_try(
    retry: &mut Entry,
    first: &Entry,
    (before, rest): (&[Ask], &[Ask]),
    catalog: &Catalog,
) {
    let setter_among = |asks: &[Ask], name: &String| {
        let mut tools = asks.iter().filter_map(|ask| ask.tool.as_deref());
        tools.find(|tool| sets_variable(tool, name, catalog)).map(|tool| tool.name.clone())
    };
    for (name, value) in &first.variables {
        let (None, Some(tool)) = (setter_among(before, name), setter_among(&rest[1..], name)) else { continue };
        retry.setters.remove(name);
        retry.variables.insert(name.clone(), value.clone());
        let was_never_set = first.setters.contains_key(name).then(|| FailedSetter { variable: name.clone(), tool });
        retry.failed_setter = was_never_set.or_else(|| first.failed_setter.clone());
    }
}

/// Gives a variable as a setter that has ended left it. `otherwise` is for one that yielded no value.
fn inherit(entry: &mut Entry, name: &str, setter: &Entry, otherwise: Option<Value>) {
    let value = setter.found.iter().find(|found| found.name == name).and_then(|found| found.value.clone());
    entry.variables.insert(name.to_owned(), value.or(otherwise).unwrap_or_default());
    if setter.status() != Status::Ok {
        entry.failed_setter = Some(FailedSetter { variable: name.to_owned(), tool: setter.name().to_owned() });
    }
}

/// Tells the model which of its tools would set a variable that is missing.
pub fn name_the_setter(mut failure: Failure, tool: &Tool, call: &CallState, catalog: &Catalog) -> Failure {
    let is_missing =
        |name: &&String| failure.code == Code::MissingVariable && failure.message.contains(&format!("`{name}`"));
    let Some(missing) = tool.needs.iter().find(is_missing).filter(|name| call.variable(name).is_none()) else {
        return failure;
    };
    let sets_it = |other: &&Arc<Tool>| other.name != tool.name && sets_variable(other, missing, catalog);
    if let Some(setter) = catalog.model_tools(call).into_iter().find(sets_it) {
        failure.message += &format!(" Use `{}` first.", setter.name);
    }
    failure
}

/// Why an action may not be sent. A read goes on with what the call has, and so does a tool that runs at its end.
pub fn failed_setter(entry: &Entry) -> Option<&FailedSetter> {
    entry.failed_setter.as_ref().filter(|_| entry.is_action() && entry.origin != Origin::CallEnd)
}

/// Whether an earlier invocation that this one depends on is in flight.
pub fn must_wait(ledger: &Ledger, entry: &Entry, tool: &Tool, context: &Context) -> bool {
    let catalog = context.catalog;
    let depends_on = |earlier: &Entry| {
        // Only a guard needs to know what `reconcile` finds. An undo could spend its whole deadline on that.
        let waits = |own: &Tool, other: &Tool| match earlier.is_in_flight() {
            true => are_ordered(own, other),
            false => own.guard.as_ref().is_some_and(|guard| guard.named_tools().contains(&other.name)),
        };
        let is_related = |earlier_tool: &Tool| {
            tools_run(tool, catalog).any(|own| tools_run(earlier_tool, catalog).any(|other| waits(own, other)))
        };
        catalog.tool(earlier.name()).is_some_and(|earlier_tool| is_related(earlier_tool))
    };
    let mut earlier = ledger.entries().filter(|other| other.position < entry.position && other.holds_up_others());
    let is_step = matches!(entry.origin, Origin::Step(_));
    !entry.setters.is_empty() || (!is_step && earlier.any(depends_on))
}

/// Whether an earlier action of the same tool is waiting for its turn. Of two that wait for one thing, the first is sent.
pub fn is_behind_in_line(ledger: &Ledger, entry: &Entry) -> bool {
    let is_ahead = |other: &Entry| {
        let is_ready = other.state == State::Waiting && other.setters.is_empty();
        is_ready && other.position < entry.position && other.name() == entry.name()
    };
    let is_step = matches!(entry.origin, Origin::Step(_));
    entry.is_action() && !is_step && ledger.entries().any(is_ahead)
}

/// Whether one undoes the other, or the `later` one's guard names the `earlier`.
pub fn are_ordered(later: &Tool, earlier: &Tool) -> bool {
    let undoes = |undo: &Tool, action: &Tool| action.undos.iter().any(|named| named.tool == undo.name);
    let is_guarded_by = later.guard.as_ref().is_some_and(|guard| guard.named_tools().contains(&earlier.name));
    undoes(later, earlier) || undoes(earlier, later) || is_guarded_by
}

/// Stores what an invocation found, unless a setter that began later has had its say.
///
/// Where it found nothing, its tool's own earlier value goes, so that a second look-up never leaves the first one's id.
///
/// A retry sets a variable only after another of its message has: when `[find Bob, enrol Ann]` comes again, the look-up
/// is run anew, and yet the call is about Ann.
pub fn set_variables(ledger: &mut Ledger, entry: &mut Entry, context: &Context) {
    let (own_name, position) = (&entry.record.name, entry.position);
    let before_it_in_a_retry = entry.retries.map(|_| retry::batch_start(entry)..position);
    for found in &mut entry.found {
        if before_it_in_a_retry.as_ref().is_some_and(|before| !is_set_within(ledger, &found.name, before, context)) {
            continue;
        }
        // What a sequence sets again is still its step's, for that tool to clear.
        let tools = context.catalog.tool(own_name).into_iter().flat_map(|tool| tools_run(tool, context.catalog));
        let tool = tools.filter(|tool| tool.reading.sets(&found.name)).last().map_or(own_name, |tool| &tool.name);
        if ledger.head.set_at.get(&found.name).is_some_and(|set_at| *set_at > position) {
            continue;
        }
        ledger.head_mut().set_at.insert(found.name.clone(), position);
        if found.value.is_some() || ledger.call.was_set_by(&found.name, tool) {
            ledger.call_mut().store(tool, found);
        }
    }
    if ledger.call.needs_protecting(context.catalog) {
        ledger.call_mut().protect(context.catalog);
    }
}

/// Whether an invocation at one of these positions has set the variable, or is about to.
fn is_set_within(ledger: &Ledger, variable: &str, positions: &Range<u64>, context: &Context) -> bool {
    let will_set = |setter: &Entry| {
        let is_run = setter.is_in_flight() && setter.retries.is_none();
        is_run && positions.contains(&setter.position) && sets(setter, variable, context.catalog)
    };
    ledger.head.set_at.get(variable).is_some_and(|set_at| positions.contains(set_at)) || ledger.entries().any(will_set)
}

/// Hands the variables of a setter that has ended to those that were waiting for them.
pub fn release_waiters(ledger: &mut Ledger, setter: &Entry, context: &Context) {
    let awaited = ledger.entries().flat_map(|waiter| &waiter.setters).filter(|(_, id)| **id == setter.id());
    for name in awaited.map(|(name, _)| name.clone()).collect::<std::collections::BTreeSet<_>>() {
        // The call's value is the right one only if no setter has overtaken this one, and none is still behind it.
        let is_overtaken = ledger.head.set_at.get(&name).is_some_and(|position| *position > setter.position);
        let has_overtaken = ledger.entries().any(|other| {
            other.position < setter.position && other.is_in_flight() && sets(other, &name, context.catalog)
        });
        let otherwise = ledger.call.own_variable(&name).filter(|_| !is_overtaken && !has_overtaken);
        ledger.change_each(
            |waiter| waiter.setters.get(&name) == Some(&setter.id()),
            |waiter| {
                waiter.setters.remove(&name);
                inherit(waiter, &name, setter, otherwise.clone());
            },
        );
    }
}

/// The runtime has set these variables, and no answer to an earlier invocation may overwrite them.
pub fn record_patch<'n>(ledger: &mut Ledger, names: impl Iterator<Item = &'n String>, context: &Context) {
    ledger.head_mut().position += 1;
    for name in names {
        let may_yet_set = |entry: &Entry| entry.state != State::Done && sets(entry, name, context.catalog);
        if ledger.entries().any(may_yet_set) {
            ledger.head.set_at.insert(name.clone(), ledger.head.position);
        }
    }
}

impl Ledger {
    /// Whether a `call_start` read has yet to set one of these variables.
    pub fn awaits_at_start(&self, variables: &[&str], catalog: &Catalog) -> bool {
        let mut running = self.entries().filter(|entry| entry.origin == Origin::CallStart && entry.is_in_flight());
        running.any(|entry| variables.iter().any(|name| sets(entry, name, catalog)))
    }
}
