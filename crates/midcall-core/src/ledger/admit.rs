//! An invocation's arrival: its entry, and whether that needs storing.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::decide::Decision;
use super::retry::{self, Batch};
use super::{
    Ask, Context, Delivery, Effect, Entry, FinalResult, Ledger, Origin, delivery, guards, order, plan, prepare, steps,
};
use crate::id::InvocationId;
use crate::log::{Detail, Record};
use crate::mask::MASK;
use crate::outcome::{Code, Failure, Status};
use crate::template::Arguments;
use crate::time::Locale;
use crate::tool::Tool;

/// Hides what is sensitive in a message before any of its invocations is logged, since one may carry another's.
pub fn protect(ledger: &mut Ledger, asks: &[Ask], context: &Context) {
    if ledger.call.needs_protecting(context.catalog) {
        ledger.call_mut().protect(context.catalog);
    }
    for ask in asks.iter().filter(|ask| !ask.is_rate_limited()) {
        let secrets =
            ask.tool.as_deref().map(|tool| super::steps::secrets_for_steps(tool, &ledger.call)).unwrap_or_default();
        if !ledger.call.masks_all(&secrets) {
            ledger.call_mut().remember_sensitive(secrets);
        }
        let Some(tool) = ask.tool.as_deref().filter(|tool| takes_sensitive(tool, context)) else { continue };
        let arguments = ask.arguments.clone().unwrap_or_else(|_| ask.given_fields());
        // What a step will take as sensitive is masked in its parent's entry too.
        for (tool, arguments) in plan::foreseen(tool, &arguments, &ledger.call, context.catalog) {
            let values = tool.reading.sensitive_values(&Value::Object(arguments));
            if !ledger.call.masks_all(&values) {
                ledger.call_mut().remember_sensitive(values);
            }
        }
    }
}

/// An invocation as it arrives, before anything is changed for it.
struct Arrival {
    entry: Box<Entry>,
    /// Why it cannot be run afresh, if it cannot.
    refusal: Option<Failure>,
    /// The invocation that it is a retry of, whether or not it is to get that one's result.
    first_try: Option<InvocationId>,
}

fn arrive(ledger: &Ledger, batch: &Batch, index: usize, context: &Context) -> Arrival {
    let ask = &batch.asks[index];
    let accepted = accept(ledger, ask, context);
    let is_known = accepted.as_ref().err().is_none_or(|refusal| refusal.code != Code::UnknownTool);
    let detail = Detail {
        turn: ask.turn.unwrap_or(ledger.call.record.turn),
        effect: ask.tool.as_deref().filter(|_| is_known).map(|tool| context.catalog.effect_of(tool)),
        given: given_for_log(ledger, ask, context),
        unseen: ask.origin == Origin::CallEnd,
        ..Detail::default()
    };
    let (name, tool_call_id) = (ask.name.clone(), ask.tool_call_id.clone());
    let mut entry = Box::new(Entry {
        record: Record { id: ask.id, tool_call_id, name, status: Status::Pending, detail },
        origin: ask.origin,
        position: batch.position(index),
        owner: context.node,
        label: ask.label.or(batch.label()),
        request: batch.key(ask, index),
        delivery: if ask.origin.is_outside() { Delivery::Owed } else { Delivery::Seen { position: 0 } },
        // The runtime may ask for these results at any time.
        lasting: ask.origin == Origin::CallStart,
        ..Entry::default()
    });
    let refusal = accepted.map(|arguments| entry.arguments = arguments).err();
    let bearer = retry::find(ledger, &entry, batch, refusal.is_none());
    let is_given_again = |bearer: &&Entry| {
        retry::is_given_again(bearer, &entry) && !retry::may_be_undone_now(ledger, bearer, &entry, context)
    };
    if let Some(bearer) = bearer.filter(is_given_again) {
        // Its tool may have been changed or removed since.
        entry.record.detail.effect = bearer.record.detail.effect;
        entry.retries = Some(bearer.id());
    }
    Arrival { entry, refusal, first_try: bearer.map(Entry::id) }
}

/// Whether any of the invocations is a retry that is to get an earlier result.
pub fn has_retry(ledger: &Ledger, batch: &Batch, context: &Context) -> bool {
    (0..batch.len()).any(|index| arrive(ledger, batch, index, context).entry.retries.is_some())
}

/// Gives the invocation its place in the call, and says why it cannot be run afresh, if it cannot.
pub fn admit(ledger: &mut Ledger, batch: &Batch, index: usize, context: &Context) -> (Box<Entry>, Option<Failure>) {
    let ask = &batch.asks[index];
    let Arrival { mut entry, mut refusal, first_try } = arrive(ledger, batch, index, context);
    // Positions are stored with the next entry that is, since none matters before then.
    ledger.head.position = entry.position;
    if ask.origin.is_outside() && ledger.call.record.ended_at.is_some() {
        return (entry, Some(Failure::new(Code::Cancelled, "The call has ended, so nothing was sent.")));
    }
    let is_new = first_try.is_none() && !ask.is_rate_limited();
    if let Some(turn) = ask.turn.filter(|_| is_new) {
        ledger.set_turn(turn);
    }
    if ask.label.is_some_and(|label| delivery::take_held_cancel(ledger, label, context.now)) {
        refusal = Some(Code::Cancelled.into());
        entry.delivery = Delivery::Missed;
        entry.record.detail.unseen = true;
    }
    match (ask.origin, ask.tool.as_deref().filter(|_| entry.record.detail.effect.is_some())) {
        (Origin::Step(parent), tool) => steps::adopt(ledger, parent, &mut entry, tool, context),
        (_, Some(tool)) => {
            order::bind_variables(ledger, &mut entry, tool, context);
            guards::bind_after(ledger, &mut entry, tool, context);
        }
        (_, None) => {}
    }
    if let Some(first_try) = first_try.and_then(|id| ledger.entry(id)) {
        order::keep_variables_of_first_try(&mut entry, first_try, batch.asks.split_at(index), context.catalog);
    }
    (entry, refusal)
}

/// The arguments in the call's own time zone, if this invocation may use the tool and they fit it.
pub fn accept(ledger: &Ledger, ask: &Ask, context: &Context) -> Result<Arguments, Failure> {
    let is_offered = |tool: &&Tool| match ask.origin {
        Origin::Model => !tool.internal && context.catalog.offers(&ledger.call, &tool.name),
        Origin::Runtime => tool.internal || context.catalog.offers(&ledger.call, &tool.name),
        Origin::CallStart | Origin::CallEnd | Origin::Reconcile | Origin::Step(_) => true,
    };
    let tool = match ask.tool.as_deref().filter(is_offered) {
        Some(tool) => tool,
        None if ask.is_rate_limited() => return Err(Code::RateLimited.into()),
        None => return Err(context.catalog.unknown_tool(&ledger.call, &ask.name)),
    };
    let mut arguments = ask.arguments.clone()?;
    if tool.times.is_some() {
        tool.localize(&mut arguments, &Locale::of(&ledger.call.record))?;
    }
    Ok(arguments)
}

/// Until arguments fit their schema, a sensitive value may be anywhere in them, so only their keys are kept.
fn given_for_log(ledger: &Ledger, ask: &Ask, context: &Context) -> Option<Box<RawValue>> {
    let is_at_risk = ledger.call.masker().is_some()
        || match &ask.tool {
            Some(tool) => takes_sensitive(tool, context),
            None => context.catalog.tools().iter().any(|tool| !tool.reading.sensitive.is_empty()),
        };
    if !context.catalog.settings.log_content() {
        return None;
    }
    if !is_at_risk {
        return ask.given.clone();
    }
    match serde_json::from_str::<indexmap::IndexMap<String, &RawValue>>(ask.given_text()) {
        Ok(fields) => to_raw_value(&fields.into_keys().map(|key| (key, MASK.into())).collect::<Arguments>()).ok(),
        Err(_) => to_raw_value(MASK).ok(),
    }
}

fn takes_sensitive(tool: &Tool, context: &Context) -> bool {
    order::tools_run(tool, context.catalog).any(|tool| !tool.reading.sensitive.is_empty())
}

/// Most reads and refusals leave nothing that a later decision rests on, and so only the log hears of them.
pub fn needs_entry(
    ledger: &Ledger,
    entry: &Entry,
    ask: &Ask,
    decision: &Decision,
    batch: &Batch,
    context: &Context,
) -> bool {
    let sets_variables = |tool: &Tool| order::variables_set(tool, context.catalog).next().is_some();
    let matters_by_itself = match decision {
        Decision::Send(prepared) => {
            let tool = &prepared.tool;
            let is_named = context.catalog.is_watched(&tool.name) || context.catalog.is_undo(&tool.name);
            let learns = sets_variables(tool) || !tool.reading.sensitive.is_empty();
            entry.is_action() || tool.background || tool.guard.is_some() || is_named || learns
        }
        Decision::End(unsent) => {
            let is_given_again = unsent.replays.is_some() || unsent.warns_of.is_some() || unsent.guard.is_some();
            let fails_its_batch = batch.len() > 1 && ask.tool.as_deref().is_some_and(sets_variables);
            let is_owed_as_an_outcome = entry.is_action() && entry.delivery == Delivery::Missed;
            is_given_again || fails_its_batch || is_owed_as_an_outcome
        }
        _ => true,
    };
    let takes_over_a_label = || entry.label.is_some_and(|label| ledger.knows(label));
    let may_bring_news = || ledger.entries().any(delivery::may_become_news);
    let is_part_of_more = !ask.origin.is_outside();
    matters_by_itself || is_part_of_more || (!ask.is_rate_limited() && (takes_over_a_label() || may_bring_news()))
}

/// Carries out a decision to send a read or to refuse, for an invocation that needs no entry.
pub fn without_entry(
    ledger: &mut Ledger,
    mut entry: Box<Entry>,
    ask: &Ask,
    decision: Decision,
    context: &Context,
) -> Effect {
    match decision {
        Decision::Send(prepared) => {
            let mut dispatch = prepare::dispatch(ledger, &mut entry, *prepared);
            dispatch.unrecorded = Some(entry.record);
            Effect::Send(dispatch)
        }
        Decision::End(unsent) => {
            prepare::show_arguments(ledger, &mut entry, ask, context);
            entry.record.end(&unsent.ending, context.elapsed, context.catalog.settings.log_content());
            ledger.call.masker().iter().for_each(|masker| entry.record.mask(masker));
            guards::record_latest(ledger, &entry, context);
            Effect::Answer(Box::new(FinalResult::unrecorded(
                &ledger.call.record.id,
                entry.record,
                unsent.ending.outcome,
            )))
        }
        _ => Effect::Wait { until: None },
    }
}
