//! Actions that a caller's calls share, so that ringing back does not book twice.
//!
//! Each stays in the ledger of the call that made it. Before it is sent, it takes the next ticket under its caller's
//! key, which the store gives to one invocation only. So whoever holds a ticket has seen all those before it.

use serde::{Deserialize, Serialize};

use super::decide::Decision;
use super::{Ask, Claim, Context, Entry, Ledger, Origin, State, order, prepare, undo};
use crate::call::CallState;
use crate::id::{InvocationId, Time};
use crate::outcome::Status;
use crate::tool::{AcrossCalls, Tool};

/// An entry's place among one caller's shared actions and their undos.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    /// What `across_calls.by` gave.
    pub key: String,
    ticket: i64,
}

/// What the store has under one key.
pub struct Shared {
    pub key: String,
    /// The highest that has been taken, by any call.
    pub latest_ticket: i64,
    /// The highest of a call that has been erased. Nothing else is known of it, so it may have been an undo's.
    pub latest_erased: Option<i64>,
    /// Those of the other calls, in the order of their tickets.
    pub entries: Vec<SharedEntry>,
}

/// Another call's entry.
pub struct SharedEntry {
    pub ticket: i64,
    pub call_id: String,
    pub entry: Entry,
}

/// The tool's own way of sharing, and those of the tools that it undoes.
fn rules<'c>(tool: &'c Tool, context: &Context<'c>) -> impl Iterator<Item = &'c AcrossCalls> {
    let undone = context.catalog.shared_undone_by(&tool.name).map(|undone| &**undone);
    [tool].into_iter().chain(undone).filter_map(|tool| tool.across_calls.as_ref())
}

fn keys_by_variables(tool: &Tool, call: &CallState, context: &Context) -> Vec<String> {
    rules(tool, context).filter_map(|across| across.key(call)).collect()
}

/// Whose calls are to see the entry. An undo of one of this call's actions goes to whoever that action was for.
fn keys(ledger: &Ledger, entry: &Entry, tool: &Tool, call: &CallState, context: &Context) -> Vec<String> {
    let is_shared_undo = context.catalog.shared_undone_by(&tool.name).next().is_some();
    let named = if is_shared_undo { undo::named_actions(ledger, entry, context) } else { Vec::new() };
    let mut keys = match named.as_slice() {
        [action] if let Some(caller) = action.caller() => {
            tool.across_calls.iter().filter_map(|across| across.key(call)).chain([caller.to_owned()]).collect()
        }
        _ => keys_by_variables(tool, call, context),
    };
    keys.sort();
    keys.dedup();
    keys
}

/// With those of its steps, whose actions a repeat of the whole must know the fate of. A sequence that looks its caller
/// up itself has no key beforehand, so those of the steps that have run count too.
fn keys_with_steps(ledger: &Ledger, entry: &Entry, tool: &Tool, call: &CallState, context: &Context) -> Vec<String> {
    let mut keys = keys(ledger, entry, tool, call, context);
    for step in order::tools_run(tool, context.catalog).skip(1) {
        let have_run = ledger.entries().filter(|run| run.name() == step.name && matches!(run.origin, Origin::Step(_)));
        keys.extend(keys_by_variables(step, call, context));
        keys.extend(have_run.filter_map(|run| key_of(ledger, run, step)));
    }
    keys.sort();
    keys.dedup();
    keys
}

/// Whom an entry was for, even if it only repeated an action.
fn key_of(ledger: &Ledger, entry: &Entry, tool: &Tool) -> Option<String> {
    let across = tool.across_calls.as_ref()?;
    across.key(&prepare::with_variables(ledger.call.clone(), &entry.variables))
}

/// An entry of this call, or of another among those that have been fetched.
pub fn find<'l>(ledger: &'l Ledger, id: InvocationId, context: &Context<'l>) -> Option<&'l Entry> {
    let mut others = context.shared.iter().flat_map(|shared| &shared.entries).map(|other| &other.entry);
    ledger.entry(id).or_else(|| others.find(|entry| entry.id() == id))
}

fn fetched<'c>(key: &str, context: &Context<'c>) -> Option<&'c Shared> {
    context.shared.iter().find(|shared| shared.key == key)
}

pub fn keys_to_fetch(ledger: &Ledger, entry: &Entry, ask: &Ask, context: &Context) -> Vec<String> {
    let is_undecided = matches!(entry.state, State::Waiting | State::Joined) && entry.setters.is_empty();
    let shares =
        |tool: &Tool| order::tools_run(tool, context.catalog).any(|tool| rules(tool, context).next().is_some());
    match ask.tool.as_deref().filter(|tool| is_undecided && shares(tool)) {
        Some(tool) => keys_with_steps(ledger, entry, tool, &prepare::view(ledger, entry, ask, context), context),
        None => Vec::new(),
    }
}

/// An invocation waits until what its caller shares has been fetched, and for an undo or its action in another call.
pub fn wait(ledger: &Ledger, entry: &Entry, tool: &Tool, call: &CallState, context: &Context) -> Option<Decision> {
    let is_in_the_way = |other: &SharedEntry| {
        let other_tool = context.catalog.tool(other.entry.name());
        other.entry.is_in_flight() && other_tool.is_some_and(|other_tool| order::are_ordered(tool, other_tool))
    };
    keys_with_steps(ledger, entry, tool, call, context).iter().find_map(|key| match fetched(key, context) {
        None => Some(Decision::Wait { until: Some(context.now) }),
        Some(shared) => shared.entries.iter().any(is_in_the_way).then_some(Decision::Wait { until: None }),
    })
}

/// The latest of the other calls' actions that `is_identical`, unless it is too old to count.
pub fn latest<'c>(
    key: &str,
    tool: &Tool,
    is_identical: impl Fn(&Entry) -> bool,
    context: &Context<'c>,
) -> Option<&'c SharedEntry> {
    let lasts = tool.across_calls.as_ref()?.lasts;
    let is_recent = |entry: &Entry| entry.sent_at.is_some_and(|at| context.now < Time(at) + lasts);
    let counts = |other: &&SharedEntry| {
        other.entry.status() != Status::Error && is_recent(&other.entry) && is_identical(&other.entry)
    };
    fetched(key, context)?.entries.iter().rev().find(counts)
}

/// The call's own entries in their order, with the other calls' among them where their tickets put them.
pub fn history<'l>(ledger: &'l Ledger, key: Option<&str>, context: &Context<'l>) -> Vec<&'l Entry> {
    let mut own: Vec<_> = ledger.entries().collect();
    own.sort_by_key(|entry| entry.position);
    let Some(shared) = key.and_then(|key| fetched(key, context)) else { return own };
    let (mut others, mut history) = (shared.entries.iter().peekable(), Vec::new());
    for entry in own {
        // One that was made before the caller was known has no ticket.
        let is_earlier = |other: &&SharedEntry| match ticket(entry, &shared.key) {
            Some(ticket) => other.ticket < ticket,
            None => other.entry.sent_at < entry.sent_at,
        };
        history.extend(std::iter::from_fn(|| others.next_if(is_earlier)).map(|other| &other.entry));
        history.push(entry);
    }
    history.extend(others.map(|other| &other.entry));
    history
}

/// Whether a call that has been erased shared something after this action.
pub fn precedes_an_erasure(action: &Entry, key: &str, context: &Context) -> bool {
    let erased = fetched(key, context).and_then(|shared| shared.latest_erased);
    ticket(action, key).zip(erased).is_some_and(|(own, erased)| own < erased)
}

fn ticket(entry: &Entry, key: &str) -> Option<i64> {
    entry.shares.iter().find(|share| share.key == key).map(|share| share.ticket)
}

/// Takes the next ticket under each of the entry's keys.
pub fn claim(ledger: &mut Ledger, entry: &mut Entry, ask: &Ask, context: &Context) {
    let Some(tool) = ask.tool.as_deref() else { return };
    let Some(lasts) = rules(tool, context).map(|across| across.lasts).max() else { return };
    entry.withheld = ledger.call.sensitive_values().cloned().collect();
    for key in keys(ledger, entry, tool, &prepare::view(ledger, entry, ask, context), context) {
        let own = ledger.entries().filter_map(|earlier| ticket(earlier, &key));
        let ticket = own.chain(fetched(&key, context).map(|shared| shared.latest_ticket)).max().unwrap_or(0) + 1;
        ledger.changes.claims.push(Claim { key: key.clone(), ticket, invocation: entry.id() });
        entry.shares.push(Share { key, ticket });
        ledger.head_mut().shared_until = ledger.head.shared_until.max((context.now + lasts).0);
    }
}
