//! The end of a call, and all that a ledger does by the clock.

use std::time::Duration;

use super::{Context, Effect, Entry, Head, Ledger, Origin, Rejection, reconcile};
use crate::id::Time;
use crate::notice;
use crate::spec::Trigger;

/// A call with no invocation for this long is ended.
pub const IDLE_ENDS_AFTER: Duration = Duration::from_secs(4 * 3600);
/// Longer than any invocation can outlive its call.
const LEDGER_OUTLIVES_CALL: Duration = Duration::from_secs(15 * 60);
/// How long a node has to begin the `call_end` tools before any other may.
const END_TOOLS_LEASE: Duration = Duration::from_secs(2);
const REVIEW_AGAIN: Duration = Duration::from_secs(60);
/// How often a call whose work is held back looks whether its tenant is still suspended.
const SUSPENSION_REVIEW: Duration = Duration::from_secs(10);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn due_at(ledger: &Ledger) -> Time {
    let end_tools = (!ledger.head.end_tools.is_empty()).then_some(Time(ledger.head.end_tools_at));
    end_tools.into_iter().chain(reconcile::next_at(ledger)).fold(Time(ledger.head.review_at), Time::min)
}

pub fn end_call(ledger: &mut Ledger, context: &Context) -> Vec<Effect> {
    if ledger.call.record.ended_at.is_some() {
        return Vec::new();
    }
    close_call(ledger, context.now);
    let mut tools = context.catalog.tools_at(Trigger::CallEnd, &ledger.call);
    tools.retain(|_| !ledger.call.without_triggers);
    ledger.head_mut().end_tools = tools.into_iter().map(|tool| tool.name.clone()).collect();
    ledger.changes.notices.extend(notice::about_ended_call(context.catalog, &ledger.call, context.new_notice_id));
    lease_end_tools(ledger, context.now)
}

/// Takes no more invocations.
pub fn close_call(ledger: &mut Ledger, now: Time) {
    if ledger.call.record.ended_at.is_none() {
        ledger.call_mut().record.ended_at = Some(now);
        ledger.head_mut().review_at = (now + LEDGER_OUTLIVES_CALL).0;
    }
}

fn lease_end_tools(ledger: &mut Ledger, now: Time) -> Vec<Effect> {
    ledger.head_mut().end_tools_at = (now + END_TOOLS_LEASE).0;
    ledger.head.end_tools.iter().cloned().map(Effect::RunAtCallEnd).collect()
}

/// A `call_end` tool leaves the list in the same commit that records its entry, and so begins one time.
pub fn begin_end_tool(ledger: &mut Ledger, name: &str) -> Result<(), Rejection> {
    let index = ledger.head.end_tools.iter().position(|tool| tool == name).ok_or(Rejection::CallEnded)?;
    ledger.head_mut().end_tools.remove(index);
    Ok(())
}

/// A `call_end` tool that was cut short before it could change anything is owed still.
pub fn return_end_tool(ledger: &mut Ledger, entry: &Entry) {
    if entry.origin == Origin::CallEnd {
        ledger.head_mut().end_tools.push(entry.name().to_owned());
    }
}

/// As [`wake`], but look-ups and `call_end` tools stay owed, for as long as the tenant keeps an ended call.
pub fn wake_suspended(ledger: &mut Ledger, last_used: Time, context: &Context) -> Vec<Effect> {
    let (now, retention) = (context.now, DAY * context.catalog.settings.retention_days());
    let is_kept = ledger.call.record.ended_at.is_none_or(|ended_at| now < ended_at + retention);
    let again_at = is_kept.then(|| now + SUSPENSION_REVIEW);
    reconcile::postpone(ledger, now, again_at);
    if !is_kept {
        ledger.head_mut().end_tools.clear();
    }
    let mut effects = wake(ledger, last_used, context);
    effects.retain(|effect| !matches!(effect, Effect::RunAtCallEnd(_)));
    ledger.head_mut().end_tools_at = (now + SUSPENSION_REVIEW).0;
    effects
}

/// `last_used` is when the call's latest invocation began.
pub fn wake(ledger: &mut Ledger, last_used: Time, context: &Context) -> Vec<Effect> {
    let now = context.now;
    let mut effects = reconcile::take_due(ledger, now);
    if !ledger.head.end_tools.is_empty() && ledger.head.end_tools_at <= now.0 {
        effects.extend(lease_end_tools(ledger, now));
    }
    // The store's copy of the time to wake may be older than this ledger's.
    ledger.head_mut();
    if now.0 < ledger.head.review_at {
        return effects;
    }
    let has_work = reconcile::next_at(ledger).is_some()
        || !ledger.head.end_tools.is_empty()
        || ledger.entries().any(Entry::is_running);
    match (ledger.call.record.ended_at, last_used + IDLE_ENDS_AFTER) {
        (None, idle_at) if now < idle_at => ledger.head.review_at = idle_at.0,
        (None, _) => effects.extend(end_call(ledger, context)),
        (Some(_), _) if has_work || now.0 < ledger.head.shared_until => {
            ledger.head.review_at = ledger.head.shared_until.max((now + REVIEW_AGAIN).0);
        }
        (Some(_), _) => {
            ledger.call_mut().forget_sensitive();
            ledger.head = Head { dropped: true, ..Head::default() };
            ledger.entries.retain(|id, _| ledger.changes.entries.contains(id));
            effects.push(Effect::Drop);
        }
    }
    effects
}
