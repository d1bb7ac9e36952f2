//! What to do with an action that is identical to an earlier one. All of the rule is in [`decide`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::Call;
use crate::id::InvocationId;
use crate::json;
use crate::outcome::Status;
use crate::spec::{Effect, Retry};
use crate::template::Arguments;

/// A tool's part in the rule.
#[derive(Clone, Debug)]
pub struct Rules {
    pub effect: Effect,
    pub retry: Retry,
    pub undone_by: Vec<String>,
    /// None: all of them.
    pub arguments: Option<Vec<String>>,
    pub variables: Vec<String>,
}

/// The values of a tool's identity variables at some moment. Null stands for unset.
pub type Bindings = BTreeMap<String, Value>;

impl Rules {
    /// Equal for two invocations that agree on their arguments. Variables are compared by [`agrees`].
    pub fn identity(&self, arguments: &Arguments) -> String {
        let counted: Value = match &self.arguments {
            None => arguments.iter().map(|(name, value)| (name, json::by_meaning(value))).collect(),
            Some(names) => names.iter().map(|name| arguments.get(name).map(json::by_meaning)).collect(),
        };
        json::text(&counted)
    }

    pub fn bindings(&self, call: &Call) -> Bindings {
        bindings(&self.variables, call)
    }
}

pub fn bindings<'a>(names: impl IntoIterator<Item = &'a String>, call: &Call) -> Bindings {
    names.into_iter().map(|name| (name.clone(), call.variable(name).unwrap_or_default().into_owned())).collect()
}

/// A variable agrees if it has the value that the earlier action used, or the one that it left.
pub fn agrees(now: &Bindings, used: &Bindings, left: &Bindings) -> bool {
    now.iter().all(|(name, value)| used.get(name) == Some(value) || left.get(name) == Some(value))
}

/// The order in which a call's actions finished. It grows with the tools used, never with their uses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    finished: i64,
    last_success: BTreeMap<String, i64>,
}

impl History {
    /// The place in the order for an action that finishes now.
    pub fn finish(&mut self) -> i64 {
        self.finished += 1;
        self.finished
    }

    pub fn succeeded(&mut self, tool: &str, order: i64) {
        let last = self.last_success.entry(tool.to_owned()).or_default();
        *last = order.max(*last);
    }

    fn since(&self, order: i64) -> Vec<String> {
        let mut later: Vec<_> = self.last_success.iter().filter(|(_, last)| **last > order).collect();
        later.sort_by_key(|(_, last)| **last);
        later.into_iter().map(|(tool, _)| tool.clone()).collect()
    }
}

/// An earlier action that is identical to the new invocation.
#[derive(Clone, Copy, Debug)]
pub struct Earlier {
    pub id: InvocationId,
    /// In flight, or its late answer is still awaited.
    pub running: bool,
    pub status: Status,
    /// Its place in the call's [`History`].
    pub order: i64,
    pub seen: Seen,
    /// The latest invocation with the new one's `tool_call_id` was given this result as `already_done`.
    pub told_done: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    No,
    /// Its result is on its way to the runtime.
    NotYet,
    InTurn(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Send,
    Resend(InvocationId),
    Join(InvocationId),
    Replay(InvocationId),
    AlreadyDone(InvocationId, Vec<String>),
    /// Decide again in a moment, when it is known whether the model saw the earlier result.
    Wait,
}

/// `latest` is the latest identical action. `same_id` is the one whose result went to the latest invocation with the
/// new one's `tool_call_id`, if that is identical too.
pub fn decide(
    rules: &Rules,
    turn: u32,
    history: &History,
    latest: Option<Earlier>,
    same_id: Option<Earlier>,
) -> Decision {
    let stands = |earlier: &Earlier| {
        let undone = |tool| history.last_success.get(tool).is_some_and(|order| *order > earlier.order);
        earlier.running || (earlier.status != Status::Error && !rules.undone_by.iter().any(undone))
    };
    let (latest, same_id) = (latest.filter(stands), same_id.filter(stands));
    if let Some(running) = latest.into_iter().chain(same_id).find(|earlier| earlier.running) {
        return Decision::Join(running.id);
    }
    if let Some(Earlier { id, order, told_done, .. }) = same_id {
        return if told_done { Decision::AlreadyDone(id, history.since(order)) } else { Decision::Replay(id) };
    }
    let Some(Earlier { id, status, order, seen, .. }) = latest else { return Decision::Send };
    let since = history.since(order);
    match (rules.effect, status == Status::Ok, seen) {
        (Effect::Read, ..) | (Effect::Idempotent, true, _) => Decision::Send,
        (Effect::Idempotent, false, _) => Decision::Resend(id),
        (Effect::Once, true, _) => Decision::AlreadyDone(id, since),
        (Effect::Once, false, _) => Decision::Replay(id),
        (Effect::Write, false, _) if rules.retry == Retry::Always => Decision::Resend(id),
        (Effect::Write, _, Seen::NotYet) => Decision::Wait,
        (Effect::Write, false, Seen::InTurn(seen)) if turn > seen => Decision::Resend(id),
        (Effect::Write, false, _) => Decision::Replay(id),
        (Effect::Write, true, Seen::InTurn(_)) => Decision::Send,
        (Effect::Write, true, Seen::No) if since.is_empty() => Decision::Replay(id),
        (Effect::Write, true, Seen::No) => Decision::AlreadyDone(id, since),
    }
}
