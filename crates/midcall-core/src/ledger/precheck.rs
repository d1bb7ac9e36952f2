//! A sequence is refused as a whole where it is plain already that a step's guard would refuse that step. Otherwise the
//! caller would agree to something that cannot be done, or be left with half of it.
//!
//! This only ever refuses sooner. What the steps before may change is left to the step's own check, which always runs.

use super::decide::{Decision, UnsentResult};
use super::plan::{self, UNKNOWN_VALUE};
use super::{Context, Entry, Ledger, guards, order};
use crate::call::CallState;
use crate::guard::Refusal;
use crate::outcome::Status;
use crate::template::Arguments;
use crate::time::Locale;
use crate::tool::Tool;

/// A step as far as it is known before any has run.
struct Upcoming<'a> {
    tool: &'a Tool,
    /// Mended, and without those that rest on a variable which the sequence sets.
    arguments: Arguments,
    /// Whether no such variable has any bearing on it.
    is_certain: bool,
    /// The tools that run before it.
    earlier: &'a [&'a Tool],
}

/// The error is a refusal.
pub fn check(ledger: &Ledger, entry: &Entry, tool: &Tool, call: &CallState, context: &Context) -> Result<(), Decision> {
    let catalog = context.catalog;
    if order::tools_run(tool, catalog).skip(1).all(|step| step.guard.is_none()) {
        return Ok(());
    }
    let set_by_steps: Vec<_> = order::variables_set(tool, catalog).collect();
    let mut changed_call = call.clone();
    set_by_steps.iter().for_each(|name| changed_call.substitute(name, UNKNOWN_VALUE.into()));
    let [steps, changed_steps] =
        [call, &changed_call].map(|call| plan::foreseen(tool, &entry.arguments, call, catalog));
    let tools: Vec<_> = steps.iter().map(|(tool, _)| *tool).collect();
    for (index, ((step, given), (_, changed))) in steps.iter().zip(&changed_steps).enumerate().skip(1) {
        // An inner sequence mends its own arguments, and checks its own steps when it is reached.
        if !step.steps.is_empty() {
            break;
        }
        let earlier = &tools[1..index];
        // Until something has been asked or done, a step's own refusal comes soon enough.
        let is_too_late = catalog.confirms(tool) || earlier.iter().any(|tool| tool.is_single_action());
        let Some(arguments) = known_arguments(step, given, changed, call).filter(|_| is_too_late) else { continue };
        let is_certain = given == changed && !step.needs.iter().any(|name| set_by_steps.contains(&name));
        let upcoming = Upcoming { tool: step, arguments, is_certain, earlier };
        upcoming.check(ledger, entry, call, context).map_err(|refusal| refuse(step, refusal))?;
    }
    Ok(())
}

/// `changed` are the `given` arguments with other values in the variables that the sequence sets.
pub fn known_arguments(step: &Tool, given: &Arguments, changed: &Arguments, call: &CallState) -> Option<Arguments> {
    let mut known = [given, changed].into_iter().find_map(|all| step.parameters.accept(all.clone().into()).ok())?;
    known.retain(|name, _| given.get(name) == changed.get(name));
    step.localize(&mut known, &Locale::of(&call.record)).ok()?;
    Some(known)
}

fn refuse(step: &Tool, refusal: Refusal) -> Decision {
    let message = format!("The step `{}` would be refused, so no step was run. {}", step.name, refusal.message);
    let refused = UnsentResult::from(Refusal { message, ..refusal });
    UnsentResult { refused_step: Some(step.name.clone()), ..refused }.into()
}

impl Upcoming<'_> {
    fn check(&self, ledger: &Ledger, sequence: &Entry, call: &CallState, context: &Context) -> Result<(), Refusal> {
        let Some(guard) = self.tool.guard.as_ref().filter(|_| !self.may_repeat_one_of(ledger.entries(), ledger)) else {
            return Ok(());
        };
        let runs_earlier = |name: &String| self.earlier.iter().any(|earlier| earlier.name == *name);
        if !guard.after.iter().any(runs_earlier) {
            guards::check_after(ledger, sequence, self.tool, context)?;
        }
        if self.may_repeat_another_call(ledger, context) {
            return Ok(());
        }
        guards::check_at_most(ledger, self.tool)?;
        let mut outgoing = self.arguments.clone();
        self.tool.for_endpoint(&mut outgoing, &Locale::of(&call.record));
        guards::with_facts(ledger, call, context, |facts| {
            if self.is_certain && !guard.named_tools().iter().any(runs_earlier) {
                guard.check_values(self.tool, &self.arguments, &mut outgoing, facts)
            } else {
                guard.check_offers_but(runs_earlier, self.tool, &mut outgoing, facts)
            }
        })
    }

    /// Where the sequence finds the caller itself, their earlier calls are not known yet.
    fn may_repeat_another_call(&self, ledger: &Ledger, context: &Context) -> bool {
        let others = context.shared.iter().flat_map(|shared| &shared.entries).map(|other| &other.entry);
        self.tool.across_calls.is_some() && (!self.is_certain || self.may_repeat_one_of(others, ledger))
    }

    /// A repeat is answered before its guard is checked.
    fn may_repeat_one_of<'e>(&self, entries: impl Iterator<Item = &'e Entry>, ledger: &Ledger) -> bool {
        let comparable = |arguments| self.tool.comparable(arguments, &ledger.call.record);
        let agrees = |earlier| {
            let (ours, theirs) = (comparable(&self.arguments), comparable(earlier));
            ours.iter().all(|(name, value)| !self.tool.is_in_identity(name) || theirs.get(name) == Some(value))
        };
        let may_stand = |action: &&Entry| action.is_action() && action.was_sent() && action.status() != Status::Error;
        entries.filter(may_stand).any(|action| action.name() == self.tool.name && agrees(&action.arguments))
    }
}
