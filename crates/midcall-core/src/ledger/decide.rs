//! What becomes of an invocation that has sent nothing yet. [`decide`] lists the rules in the order that they apply.

use std::sync::Arc;

use serde_json::Value;

use super::confirm::Question;
use super::prepare::{self, Prepared};
use super::repeat::{self, Earlier, Repeat};
use super::{Ask, Context, Entry, Ledger, confirm, guards, order, precheck, retell, retry, sharing};
use crate::call::CallState;
use crate::guard::GuardKind;
use crate::id::{InvocationId, Time};
use crate::outcome::{Code, Failure, Outcome};
use crate::response::Ending;
use crate::spec;

/// The most invocations that one call's rules keep in mind at once.
const MOST_ENTRIES: usize = 1000;
const MOST_BYTES: usize = 16 << 20;

/// Whether `reconcile` has been tried on an invocation's behalf.
#[derive(Clone, Copy, PartialEq)]
pub enum Reconciled {
    No,
    Yes,
}

pub(super) enum Decision {
    Wait { until: Option<Time> },
    Reconcile { action: InvocationId, call: Option<String> },
    Join(Earlier),
    Send(Box<Prepared>),
    RunSteps { goes_on_from: Option<InvocationId> },
    RunStep { tool: String, arguments: Value, cancellable: bool },
    End(Box<UnsentResult>),
}

/// A result that needs no request.
pub(super) struct UnsentResult {
    pub ending: Ending,
    /// The invocation whose result this is.
    pub replays: Option<Earlier>,
    pub warns_of: Option<InvocationId>,
    pub question: Option<Question>,
    pub guard: Option<GuardKind>,
    /// The tool whose guard that is, if it is a step's that never began.
    pub refused_step: Option<String>,
}

impl UnsentResult {
    pub fn of(ending: Ending) -> Self {
        Self { ending, replays: None, warns_of: None, question: None, guard: None, refused_step: None }
    }

    /// Notes on the entry why it ends so.
    pub fn record(self, ledger: &mut Ledger, entry: &mut Entry) -> Ending {
        match self.replays {
            Some(earlier) => repeat::follow(entry, earlier),
            None => repeat::stop_following(entry),
        }
        entry.warns_of = self.warns_of;
        entry.record.detail.guard = self.guard;
        entry.question = self.question.as_ref().map(|question| question.about);
        entry.asked_lines = self.question.map(|question| question.lines).unwrap_or_default();
        if entry.retries.is_none() {
            guards::record_refusal(ledger, entry, self.refused_step);
        }
        confirm::withdraw_older_questions(ledger, entry);
        self.ending
    }
}

impl From<UnsentResult> for Decision {
    fn from(unsent: UnsentResult) -> Self {
        Self::End(Box::new(unsent))
    }
}

impl From<Failure> for Decision {
    fn from(refusal: Failure) -> Self {
        UnsentResult::of(Ending::unsent(Outcome::error(refusal))).into()
    }
}

/// `refusal` is why the invocation could not be run afresh, which does not matter to a retry.
pub(super) fn decide(
    ledger: &Ledger,
    entry: &Entry,
    ask: &Ask,
    refusal: Option<Failure>,
    reconciled: Reconciled,
    context: &Context,
) -> Decision {
    if let Some(decision) = retry::decide(ledger, entry) {
        return decision;
    }
    let (Some(tool), None) = (&ask.tool, &refusal) else {
        return refusal.unwrap_or_else(|| Code::UnknownTool.into()).into();
    };
    if let Some(decision) = repeat::after_joining(ledger, entry, tool, reconciled, context) {
        return decision;
    }
    // What is ahead of a `once` cannot change the answer to a repeat, and may be on a node that has died.
    let is_behind_in_line = order::is_behind_in_line(ledger, entry);
    let waits_in_line_first = is_behind_in_line && tool.effect() != spec::Effect::Once;
    if waits_in_line_first || order::must_wait(ledger, entry, tool, context) {
        return Decision::Wait { until: None };
    }
    let unset = order::failed_setter(entry);
    // Its own tool's failure may have been this very action's, which the rule for repeats must then report.
    if let Some(failed) = unset.filter(|failed| failed.tool != tool.name) {
        return failed.refusal().into();
    }
    let call = prepare::view(ledger, entry, ask, context);
    if let Some(decision) = sharing::wait(ledger, entry, tool, &call, context) {
        return decision;
    }
    let resends = match repeat::decide(ledger, entry, tool, &call, reconciled, context) {
        Repeat::New => None,
        Repeat::Resend(first) => Some(first),
        Repeat::Decided(decision) => return decision,
    };
    if is_behind_in_line {
        return Decision::Wait { until: None };
    }
    let begun = match (resends, unset) {
        (None, Some(failed)) => Err(failed.refusal().into()),
        _ => begin(ledger, entry, ask, resends, call, context),
    };
    match (begun, resends) {
        // A refusal would say that nothing has changed, which nobody knows.
        (Err(_), Some(first)) => retell::replay(ledger, first, entry, context).into(),
        (Ok(decision) | Err(decision), _) => decision,
    }
}

/// Checks the guard, and builds the request. The error is a refusal.
fn begin(
    ledger: &Ledger,
    entry: &Entry,
    ask: &Ask,
    resends: Option<&Entry>,
    call: Arc<CallState>,
    context: &Context,
) -> Result<Decision, Decision> {
    let tool = ask.tool.as_ref().ok_or_else(|| Failure::from(Code::UnknownTool))?;
    check_room(ledger, entry)?;
    guards::check_after(ledger, entry, tool, context)?;
    // Finishing a sequence is no new use of it.
    if resends.is_none() || tool.steps.is_empty() {
        guards::check_at_most(ledger, tool)?;
    }
    let with_advice = |failure| order::name_the_setter(failure, tool, &call, context.catalog);
    let mut outgoing = prepare::outgoing(tool, &entry.arguments, &call).map_err(with_advice)?;
    guards::check_values(ledger, tool, &entry.arguments, &mut outgoing, &call, context)?;
    let decision = match resends {
        _ if !tool.steps.is_empty() => Decision::RunSteps { goes_on_from: resends.map(Entry::id) },
        Some(first) => Decision::Send(Box::new(prepare::resend(tool, first, ask, call.clone(), context)?)),
        None => Decision::Send(Box::new(
            prepare::request(tool, outgoing, entry, ask, call.clone(), context).map_err(with_advice)?,
        )),
    };
    if resends.is_none() {
        precheck::check(ledger, entry, tool, &call, context)?;
        confirm::check(ledger, entry, tool, &call, context)?;
    }
    Ok(decision)
}

fn check_room(ledger: &Ledger, entry: &Entry) -> Result<(), Failure> {
    let needed = || ledger.entries().filter(|entry| entry.is_needed());
    let is_full = || needed().count() >= MOST_ENTRIES || needed().map(Entry::weight).sum::<usize>() > MOST_BYTES;
    if entry.is_action() && is_full() {
        let message = "This call has more actions than can be kept track of, so nothing was sent.";
        return Err(Failure::new(Code::RateLimited, message));
    }
    Ok(())
}
