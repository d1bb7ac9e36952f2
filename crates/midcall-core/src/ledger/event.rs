//! What can happen to a call, and what the ledger asks for in return.

use std::sync::Arc;

use serde_json::Value;

use super::ask::{Ask, Label};
use super::decide::Reconciled;
use super::reconcile::Candidate;
use crate::call::{CallError, CallPatch, CallState};
use crate::id::{InvocationId, Time};
use crate::log::Record;
use crate::outcome::{Code, Status, ToolResult};
use crate::request::Request;
use crate::response::Ending;
use crate::tool::Tool;

/// Something that happened. Each but `Requested` is safe to apply twice, as it must be when a commit goes unanswered.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The invocations of one message have arrived. Gives an effect for each.
    Requested(&'a [Ask]),
    /// An invocation that was waiting asks what to do now.
    Resumed {
        ask: &'a Ask,
        /// Why it can wait and send no longer, if so.
        gives_up: Option<Code>,
        reconciled: Reconciled,
    },
    /// The exchange with the endpoint is over, in time or late.
    Answered { id: InvocationId, ending: &'a Ending },
    /// A read has the answer that was fetched ahead for it.
    Prefetched { id: InvocationId, ending: &'a Ending },
    /// An action's deadline came after it was sent, and its node goes on listening.
    TimedOut { id: InvocationId, ending: &'a Ending },
    /// The runtime took a result with this status.
    Delivered { id: InvocationId, status: Status },
    /// The runtime did not take the result.
    Missed(InvocationId),
    /// The runtime says that the model will not see the result of the latest invocation with this label.
    Cancelled {
        label: Label,
        /// An invocation with that label which the ledger may not have: one that has just begun, or a plain read.
        bearer: Option<InvocationId>,
        /// Whether it applies to an invocation yet to come, if none has borne the label.
        holds: bool,
    },
    /// The invocation that a held cancel was for has been stopped.
    CancelServed(Label),
    /// A person says what became of an action in doubt.
    Settled { id: InvocationId, ending: &'a Ending },
    /// The business's own system was asked about an action in doubt, and had these records.
    Reconciled { id: InvocationId, candidates: &'a [Candidate] },
    /// These invocations were refused unsent, since the store did not confirm them in time.
    Withdrawn(&'a [InvocationId]),
    /// The node that ran an invocation has died.
    NodeLost { id: InvocationId, node: i64 },
    /// The runtime changed the call.
    Patched(&'a CallPatch),
    /// The caller has spoken. Unlike a patch, this never moves the turn back.
    TurnBegan(u32),
    /// The call ended.
    Ended,
    /// The call ends in order to be erased, so nothing is run and nobody is told.
    Erasing,
    /// The time has come that the ledger asked to be woken at. Nothing is begun for a tenant that is suspended.
    Woken { last_used: Time, is_suspended: bool },
}

/// Something for the engine to do.
pub enum Effect {
    /// Send a request, and report how that ended.
    Send(Box<Dispatch>),
    /// Resume the invocation when the call has changed, or at this time.
    Wait { until: Option<Time> },
    /// Run the next step as an invocation of its own, and then resume its parent.
    RunStep {
        tool: String,
        arguments: Value,
        /// False once an earlier step has acted, so that an interruption does not leave the work half done.
        cancellable: bool,
    },
    /// Ask the business's own system about an action in doubt, which may be another call's.
    Reconcile { action: InvocationId, call: Option<String> },
    /// Give the runtime its result.
    Answer(Box<FinalResult>),
    /// Run a `call_end` tool.
    RunAtCallEnd(String),
    /// Delete what the store holds of the ledger. The call and its log stay.
    Drop,
}

/// A request that is ready to go.
pub struct Dispatch {
    pub tool: Arc<Tool>,
    /// The call, with the variables that this invocation is to use.
    pub call: Arc<CallState>,
    pub request: Request,
    /// It is a resend, so that no failure proves anything.
    pub in_doubt: bool,
    /// Whether the ledger needs the whole of the answer.
    pub keep_body: bool,
    /// Changes whenever an action in the call begins or ends. None while one is running.
    pub epoch: Option<u64>,
    /// The log's record of a read that has no entry, since nothing can depend on it.
    pub unrecorded: Option<Record>,
}

/// An invocation's result.
pub struct FinalResult {
    pub result: ToolResult,
    /// What the log shows.
    pub record: Record,
    /// Whether the ledger has an entry for it. If not, the record has yet to be logged.
    pub is_recorded: bool,
    /// Whether the ledger must be told that the runtime took it.
    pub wants_receipt: bool,
}

/// Why an event changed nothing.
#[derive(Debug, PartialEq)]
pub enum Rejection {
    CallEnded,
    /// The event is about an invocation that the ledger does not have.
    NoSuchEntry,
    /// Only an invocation that is `unknown` can be settled.
    NotUnknown,
    Invalid(CallError),
}

/// What must be fetched from the store before an event is applied.
#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    /// The latest entries with this label, for [`Ledger::recall`](super::Ledger::recall).
    Labelled(Label),
    /// This entry and those that follow it, for the same.
    Entry(InvocationId),
    /// The latest entries of this tool, for the same.
    Named(String),
    /// What this caller's calls share, for [`Context::shared`](super::Context::shared).
    Shared(String),
}

impl Effect {
    /// Whether it must wait for the store, as all do that have an entry.
    pub fn needs_commit(&self) -> bool {
        match self {
            Self::Send(dispatch) => dispatch.unrecorded.is_none(),
            Self::Answer(answer) => answer.is_recorded,
            _ => true,
        }
    }

    /// Whether a power cut may take its changes with it, so that their commit need not wait for the disk.
    pub fn is_harmless_to_lose(&self) -> bool {
        match self {
            Self::Send(dispatch) => !dispatch.tool.effect().is_action() && !dispatch.tool.background,
            _ => !self.needs_commit(),
        }
    }
}

impl FinalResult {
    /// For an invocation that has no entry.
    pub fn unrecorded(call_id: &str, record: Record, outcome: crate::outcome::Outcome) -> Self {
        let result = record.result(call_id, outcome, Default::default());
        Self { result, record, is_recorded: false, wants_receipt: false }
    }
}
