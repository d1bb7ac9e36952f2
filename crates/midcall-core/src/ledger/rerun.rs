//! A tool with `steps` that is asked for again: what still stands of the earlier run, and where a repeat goes on.

use super::plan::{Plan, foreseen};
use super::steps::{actions_shown, ancestry, outermost, reason_to_stop, steps_of};
use super::undo::{self, Standing};
use super::{Context, Entry, Ledger, Origin, job, order, renewal, sharing};
use crate::call::CallRecord;
use crate::catalog::Catalog;
use crate::id::InvocationId;
use crate::outcome::Status;
use crate::spec::Effect;
use crate::template::Arguments;
use crate::tool::Tool;

/// Which of an action's arguments count.
type Compared = fn(&Tool, &Arguments, &CallRecord) -> Arguments;

/// Whether the steps that a run may have done are still its tool's first. If not, nobody can say what is left to do.
pub fn fits_definition(ledger: &Ledger, run: &Entry, tool: &Tool) -> bool {
    let is_in_place = |(index, step): (usize, &Entry)| {
        step.status() == Status::Error || tool.steps.get(index).is_some_and(|defined| defined.tool == step.name())
    };
    steps_of(ledger, run).enumerate().all(is_in_place)
}

/// The first of the steps in its [`Plan`], as far as a run has done them or may have.
pub fn steps_done<'l>(ledger: &'l Ledger, run: &Entry) -> Vec<&'l Entry> {
    let singles = |step: &'l Entry| match ledger.entry(step.action()) {
        Some(inner) if !inner.steps.is_empty() => steps_done(ledger, inner),
        _ => vec![step],
    };
    steps_of(ledger, run).take_while(|step| step.status() != Status::Error).flat_map(singles).collect()
}

/// A repeat of a sequence that was partly done keeps the steps that succeeded and still stand. Those that are left get
/// today's variables, but where the model has meanwhile used a later step's tool, which replaced one.
pub fn go_on_from(ledger: &Ledger, repeat: &mut Entry, earlier: &Entry, tool: &Tool, context: &Context) {
    let is_kept = |step: &&Entry| {
        let has_succeeded = reason_to_stop(ledger, earlier, step, context).is_none();
        has_succeeded && !is_touched(ledger, step, context) && !is_used_up(ledger, repeat, step, context)
    };
    repeat.steps = steps_of(ledger, earlier).take_while(is_kept).map(Entry::id).collect();
    repeat.stopped_step = earlier.steps.get(repeat.steps.len()).or(earlier.stopped_step.as_ref()).copied();
    let has_new_values = take_variables_of_kept_steps(ledger, repeat, earlier, context.catalog);
    let plan = Plan::of(tool, context.catalog);
    let is_replaced = |name: &str| plan.replacers(name).iter().any(|later| ledger.call.was_set_by(name, &later.name));
    let replaced = earlier.variables.iter().filter(|(name, _)| is_replaced(name));
    repeat.variables.extend(replaced.map(|(name, value)| (name.clone(), value.clone())));
    // The caller's yes reaches neither past an undo nor to another value.
    let is_untouched = !steps_of(ledger, earlier).any(|step| is_touched(ledger, step, context));
    let is_unchanged = |name: &String| {
        earlier.step_variables.contains_key(name) || earlier.variables.get(name) == repeat.variables.get(name)
    };
    if is_untouched && !has_new_values && repeat.variables.keys().all(is_unchanged) {
        repeat.confirmed = earlier.confirmed.clone();
    }
}

/// Says whether any has been renewed, other than a credential.
fn take_variables_of_kept_steps(ledger: &Ledger, repeat: &mut Entry, earlier: &Entry, catalog: &Catalog) -> bool {
    let mut has_new_values = false;
    for step in steps_of(ledger, repeat).collect::<Vec<_>>() {
        for kept in &step.found {
            let found = renewal::newer(ledger, earlier, step, &kept.name, catalog).unwrap_or(kept);
            has_new_values |= found != kept && !catalog.secret_variables().contains(&kept.name);
            // A step that found no value left the call's own.
            let value = found.value.as_ref().or(earlier.step_variables.get(&found.name));
            repeat.step_variables.insert(found.name.clone(), value.cloned().unwrap_or_default());
            repeat.found.push(found.clone());
        }
    }
    has_new_values
}

/// Whether a step's action no longer serves its run: another run has set another value in its place, or has had it.
fn is_used_up(ledger: &Ledger, repeat: &Entry, step: &Entry, context: &Context) -> bool {
    let Some(action) = ledger.entry(step.action()) else { return false };
    if action.record.detail.effect != Some(Effect::Idempotent) {
        return job::other_with(ledger, repeat, action, context).is_some();
    }
    let mut since = ledger.entries().rev().take_while(|later| later.id() > step.id());
    since
        .find(|later| later.name() == action.name() && later.was_sent() && later.status() != Status::Error)
        .is_some_and(|latest| {
            let is_of_a_run = ancestry(ledger, latest).any(|run| run.name() == repeat.name());
            is_of_a_run
                && latest.arguments != action.arguments
                && !companions(ledger, action.id()).contains(&latest.id())
        })
}

/// Of a step's identical writes, the one that its own run made before it stopped, where the `latest` is another run's.
pub fn own_write<'l>(
    ledger: &Ledger,
    step: &Entry,
    latest: &Entry,
    mut older: impl Iterator<Item = &'l Entry>,
    context: &Context,
) -> Option<&'l Entry> {
    let sequence = ancestry(ledger, step).nth(1).filter(|sequence| sequence.record.detail.resend_of.is_some())?;
    let is_of_another_run = matches!(latest.origin, Origin::Step(parent) if parent != sequence.id())
        && !is_own_write(ledger, sequence, latest);
    let serves_it = |write: &&Entry| {
        is_own_write(ledger, sequence, write)
            && !is_touched(ledger, write, context)
            && !is_used_up(ledger, sequence, write, context)
    };
    is_of_another_run.then(|| older.find(serves_it))?
}

/// Whether the action is a `write` of a run that the sequence goes on from.
pub fn is_own_write(ledger: &Ledger, sequence: &Entry, action: &Entry) -> bool {
    action.record.detail.effect == Some(Effect::Write)
        && ancestry(ledger, action).any(|run| run.follows == Some(sequence.id()))
}

/// The steps that a repeat keeps are part of its result: they set their variables again, as a look-up of the patient
/// must if the call has been about another since, and are seen only once that result is.
pub fn renew_kept_steps(ledger: &mut Ledger, repeat: &mut Entry, context: &Context) {
    order::set_variables(ledger, repeat, context);
    let kept: Vec<_> = steps_of(ledger, repeat).flat_map(|step| actions_shown(ledger, step.action())).collect();
    ledger.change_each(|action| kept.contains(&action.id()), |action| action.sightings.clear());
}

/// Whether an undo has freed a step's action, or may have. A step that is an undo counts too, if there is a newer
/// action for it to undo.
pub fn is_touched(ledger: &Ledger, step: &Entry, context: &Context) -> bool {
    let action = step.follows.and_then(|id| sharing::find(ledger, id, context)).unwrap_or(step);
    let Some(tool) = context.catalog.tool(action.name()).filter(|_| action.was_sent()) else { return false };
    let standing = standing(ledger, action, tool, action.caller(), context);
    let has_more_to_undo = || {
        let newer = undo::newer_action(ledger, action, action, action.caller(), context);
        newer
            .is_some_and(|newer| !would_make(ledger, outermost(ledger, step), newer, Tool::comparable, context.catalog))
    };
    action.status() != Status::Error && (!matches!(standing, Standing::Stands) || has_more_to_undo())
}

/// Whether the action is one that the run was to make itself, as when the model has finished the job by hand.
pub fn would_make(ledger: &Ledger, run: &Entry, action: &Entry, compared: Compared, catalog: &Catalog) -> bool {
    let is_that_action = |(tool, arguments): &(&Tool, Arguments)| {
        let compared = |arguments| compared(tool, arguments, &ledger.call.record);
        tool.name == action.name() && compared(arguments) == compared(&action.arguments)
    };
    let tool = catalog.tool(run.name());
    tool.is_some_and(|tool| foreseen(tool, &run.arguments, &ledger.call, catalog).iter().any(is_that_action))
}

/// Whether an action stands, with or without steps. `caller` is the one whose calls share it, if they do.
///
/// A sequence no longer stands once an undo has touched any of its actions. Run again, each step answers for itself.
pub fn standing<'l>(
    ledger: &'l Ledger,
    action: &Entry,
    tool: &Tool,
    caller: Option<&str>,
    context: &Context<'l>,
) -> Standing<'l> {
    if steps_of(ledger, action).any(|step| is_touched(ledger, step, context)) {
        return Standing::Undone;
    }
    undo::standing(ledger, action, tool, caller.filter(|_| tool.steps.is_empty()), context)
}

/// What a repeat of a whole sequence would do: as its tool declares, or else the most that one of its steps would.
pub fn effect(ledger: &Ledger, parent: &Entry, tool: &Tool) -> Effect {
    match (tool.declares_effect, has_once(ledger, parent)) {
        (true, _) => tool.effect(),
        (false, true) => Effect::Once,
        (false, false) => Effect::Write,
    }
}

/// Whether the action is a `once`, or has one among its steps.
pub fn has_once(ledger: &Ledger, action: &Entry) -> bool {
    let mut shown = actions_shown(ledger, action.id()).into_iter().filter_map(|id| ledger.entry(id));
    shown.any(|action| action.record.detail.effect == Some(Effect::Once))
}

/// The actions of every run of a sequence that this one is part of.
pub fn companions(ledger: &Ledger, action: InvocationId) -> Vec<InvocationId> {
    let runs = ledger.entries().filter(|entry| !entry.steps.is_empty()).map(|run| actions_shown(ledger, run.id()));
    runs.filter(|shown| shown.contains(&action)).flatten().collect()
}
