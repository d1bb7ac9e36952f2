//! A call, as a runtime uses it.

mod preview;
mod settle;
mod single_use;
mod start;
mod streams;
mod text;

use std::sync::Arc;

use midcall_core::call::{self, CallPatch, CallRecord};
use midcall_core::catalog::Catalog;
use midcall_core::id::Id;
use midcall_core::ledger::{Effect, Event, Label, Ledger};
use midcall_core::log::Record;
use midcall_core::outcome::{Code, Failure, Outcome, ToolResult};
use midcall_store::{Signal, Urgency};
use serde_json::Value;

pub use self::preview::preview;
pub use self::start::StartedCall;
pub use self::streams::{CallEvent, Progress};
pub use self::text::ModelTool;
use crate::invoke::{self, Cause, Invocation, Reply};
use crate::live::{Applied, Haste, Held, Setting};
use crate::snapshot::Snapshot;
use crate::store_timeout::with_store_timeout;
use crate::{Result, Tenant};

/// A handle to one call. It holds none of the call's state, so it is never out of date.
#[derive(Clone)]
pub struct Call {
    tenant: Tenant,
    id: Arc<str>,
    /// Set for a token, which must not reach a later call that has been given the same id.
    required_key: Option<Id>,
    /// What its invocations use in place of the tenant's definitions, to try a tool that is not saved.
    draft: Option<Arc<Snapshot>>,
}

impl Tenant {
    /// The call with this id. Whether there is one shows when it is used.
    pub fn call(&self, id: &str) -> Call {
        Call { tenant: self.clone(), id: id.into(), required_key: None, draft: None }
    }
}

impl Call {
    /// The id that it was started with.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Runs one tool. Every outcome that the model should hear of is `Ok`.
    ///
    /// Dropping the future is hanging up: a read is abandoned, and an action that was sent runs to its end and is
    /// recorded as one that the model has not seen.
    pub async fn invoke(&self, invocation: Invocation) -> Result<ToolResult> {
        let mut pending = invoke::begin(self, vec![invocation], Cause::Runtime);
        let result = pending.reply().await?.deliver();
        pending.finish().await;
        Ok(result)
    }

    /// Runs the invocations of one message: in their order where one depends on another, and otherwise side by side.
    /// None counts as seen until all are given.
    pub async fn invoke_all(&self, invocations: Vec<Invocation>) -> Result<Vec<ToolResult>> {
        let names: Vec<_> = invocations.iter().map(|one| (one.name.clone(), one.tool_call_id.clone())).collect();
        let mut pending = invoke::begin(self, invocations, Cause::Runtime);
        let mut replies = pending.replies().await;
        // An error means that nothing was sent, so the batch fails only if every invocation in it did.
        if replies.iter().all(Result::is_err) {
            return replies.pop().transpose().map(|_| Vec::new());
        }
        let result = |(reply, (name, tool_call_id)): (Result<Reply>, _)| {
            reply.map_or_else(|_| self.not_run(name, tool_call_id), Reply::deliver)
        };
        let results = replies.into_iter().zip(names).map(result).collect();
        pending.finish().await;
        Ok(results)
    }

    /// The result for one of several invocations that could not be run while the others could.
    fn not_run(&self, name: String, tool_call_id: Option<String>) -> ToolResult {
        let record = Record { id: self.tenant.store().new_id(), tool_call_id, name, ..Record::default() };
        let message = "The gateway could not run this, and nothing was changed. Try again.";
        record.result(&self.id, Outcome::error(Failure::new(Code::Interrupted, message)), Default::default())
    }

    /// Says that the model will not see this invocation's result, because the caller interrupted.
    pub async fn cancel(&self, tool_call_id: &str) -> Result<()> {
        call::check_label("tool_call_id", Some(tool_call_id))?;
        self.cancel_labelled(Label::of_tool_call(tool_call_id), Some(tool_call_id)).await
    }

    /// The same, by [`Invocation::request_id`]. Clients reuse those, so it never holds for a request yet to come.
    pub async fn cancel_request(&self, request_id: &str) -> Result<()> {
        self.cancel_labelled(Label::of_request(request_id), None).await
    }

    async fn cancel_labelled(&self, label: Label, tool_call_id: Option<&str>) -> Result<()> {
        let live = self.hold();
        let before = self.tenant.store().new_id();
        // A token must show that it is this call's before it stops anything.
        let (key, is_known) = self.read(|ledger| (ledger.call().key, ledger.knows(label))).await?;
        let running = live.activity.cancel(label, before);
        let bearer = match (running, tool_call_id) {
            (None, Some(id)) if !is_known => {
                with_store_timeout(self.tenant.scope().latest_bearer(key, id.to_owned())).await?
            }
            _ => running,
        };
        let signal = Signal::Cancelled { tenant: self.tenant.key(), call: self.id.to_string(), label, before };
        self.apply(Event::Cancelled { label, bearer, holds: tool_call_id.is_some() }, Some(&signal)).await.map(drop)
    }

    /// Says that the caller has begun this turn. An earlier turn than the call's changes nothing.
    pub async fn begin_turn(&self, turn: u32) -> Result<()> {
        if turn == 0 {
            return Err(call::CallError::Turn.into());
        }
        self.apply(Event::TurnBegan(turn), None).await.map(drop)
    }

    /// The call's facts and variables, with what is sensitive masked.
    pub async fn record(&self) -> Result<CallRecord> {
        self.read(|ledger| ledger.call().shown()).await
    }

    /// The secret and sensitive values that the call has met, to keep out of a report of your own.
    pub async fn sensitive_values(&self) -> Result<Vec<serde_json::Value>> {
        self.read(|ledger| ledger.call().sensitive_values().cloned().collect()).await
    }

    /// Changes its variables, its metadata or its turn.
    pub async fn patch(&self, patch: CallPatch) -> Result<CallRecord> {
        Ok(self.apply(Event::Patched(&patch), None).await?.call.shown())
    }

    /// Ends the call: stops what has not been sent, and begins the `call_end` tools.
    pub async fn end(&self) -> Result<CallRecord> {
        let Applied { effects, call, .. } = self.close(Event::Ended).await?;
        self.carry_out(effects, call.key).await?;
        Ok(call.shown())
    }

    /// Erases the call, its log and its notices. No `call_end` tool is begun.
    pub async fn erase(&self) -> Result<()> {
        let live = self.hold();
        // It is ended first. Otherwise a repeat could find its earlier action erased, and be sent again.
        let key = self.close(Event::Erasing).await?.call.key;
        let erased = self.tenant.scope().erase_call(key).await;
        live.ledger.unload();
        Ok(erased?)
    }

    async fn close(&self, event: Event<'_>) -> Result<Applied> {
        let live = self.hold();
        let signal = Signal::Ended { tenant: self.tenant.key(), call: self.id.to_string() };
        let applied = self.apply(event, Some(&signal)).await?;
        live.activity.end();
        Ok(applied)
    }

    /// Carries out the effects that belong to no invocation. `key` is the call's.
    pub(crate) async fn carry_out(&self, effects: Vec<Effect>, key: Id) -> Result<()> {
        let call = self.restricted_to(key);
        let node = self.tenant.node();
        for effect in effects {
            match effect {
                Effect::RunAtCallEnd(tool) => {
                    let mut pending = invoke::begin(&call, vec![Invocation::new(&tool, Value::Null)], Cause::CallEnd);
                    node.runtime.spawn(async move { drop(pending.reply().await) });
                }
                Effect::Reconcile { action, .. } => drop(node.runtime.spawn(invoke::reconcile(call.clone(), action))),
                Effect::Drop => self.tenant.scope().drop_ledger(key).await?,
                Effect::Send(_) | Effect::Wait { .. } | Effect::RunStep { .. } | Effect::Answer(_) => {}
            }
        }
        Ok(())
    }

    pub(crate) fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// A handle that finds nothing unless the call has this key.
    pub(crate) fn restricted_to(&self, key: Id) -> Self {
        Self { required_key: Some(key), ..self.clone() }
    }

    /// A handle whose invocations use these definitions in place of the tenant's.
    pub(crate) fn with_draft(self, draft: Arc<Snapshot>) -> Self {
        Self { draft: Some(draft), ..self }
    }

    /// The definitions that its invocations use.
    pub(crate) async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        match &self.draft {
            Some(draft) => Ok(draft.clone()),
            None => self.tenant.snapshot().await,
        }
    }

    /// Keeps the call's ledger and activity on this node for as long as the result is held.
    pub(crate) fn hold(&self) -> Held {
        self.tenant.live_calls().hold(&self.id)
    }

    /// What an event of this call is applied with.
    pub(crate) fn setting<'c>(&self, catalog: &'c Catalog) -> Setting<'c> {
        Setting { catalog, only: self.required_key, started: None, now: None, calendar: self.tenant.node().calendar }
    }

    /// Applies an event that no invocation is waiting on.
    pub(crate) async fn apply(&self, event: Event<'_>, signal: Option<&Signal>) -> Result<Applied> {
        let catalog = self.tenant.catalog().await?;
        let live = self.hold();
        let applying = live.ledger.apply(event, self.setting(&catalog), Haste::Now(Urgency::Awaited), signal);
        with_store_timeout(applying).await
    }

    /// Reads the ledger as of the latest commit on any node.
    pub(crate) async fn read<T>(&self, read: impl Fn(&Ledger) -> T) -> Result<T> {
        with_store_timeout(self.hold().ledger.read(self.required_key, read)).await
    }
}
