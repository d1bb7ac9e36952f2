//! A call, as a runtime uses it.

mod preview;
mod settle;
mod single_use;
mod start;
mod streams;
mod words;

use std::sync::Arc;

use midcall_core::call::{self, CallPatch, CallRecord};
use midcall_core::catalog::Catalog;
use midcall_core::id::Id;
use midcall_core::ledger::{Effect, Event, Label, Ledger};
use midcall_core::log::Record;
use midcall_core::outcome::{Code, Failure, Outcome, ToolResult};
use midcall_store::{Signal, Urgency};
use serde_json::Value;
use tokio::time::Instant;

pub use self::preview::preview;
pub use self::start::StartedCall;
pub use self::streams::{CallEvent, Progress};
pub use self::words::ModelTool;
use crate::invoke::{self, Cause, Invocation, Reply, STORE_TIMEOUT, within};
use crate::live::{Applied, Haste, Held, Setting};
use crate::snapshot::Snapshot;
use crate::{Result, Tenant};

/// Names a call. It holds none of its state, so it is always current.
#[derive(Clone)]
pub struct Call {
    tenant: Tenant,
    id: Arc<str>,
    /// A token is for one call, and not for a later one under the same id.
    only: Option<Id>,
    /// What its invocations use in place of the tenant's definitions, to try a tool that is not saved.
    draft: Option<Arc<Snapshot>>,
}

impl Tenant {
    /// The call with this id. Whether there is one shows when it is used.
    pub fn call(&self, id: &str) -> Call {
        Call { tenant: self.clone(), id: id.into(), only: None, draft: None }
    }
}

impl Call {
    /// The id that it was started with.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Every outcome that the model should hear of is `Ok`. Dropping the future is hanging up: a read is abandoned,
    /// and an action that was sent runs to its end and is recorded as one that the model has not seen.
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
        // An error says that nothing was sent, so it stands for the whole only if it is true of every one.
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
        let record = Record { id: self.tenant.node().store.new_id(), tool_call_id, name, ..Record::default() };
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
        let (live, before) = (self.hold(), self.tenant.node().store.new_id());
        // A token must show that it is this call's before it stops anything.
        let (key, is_known) = self.read(|ledger| (ledger.call().key, ledger.knows(label))).await?;
        let bearer = match (live.activity.cancel(label, before), tool_call_id) {
            (None, Some(id)) if !is_known => {
                let searching = async { Ok(self.tenant.scope().latest_bearer(key, id.to_owned()).await?) };
                within(Instant::now() + STORE_TIMEOUT, searching).await?
            }
            (running, _) => running,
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

    /// With what is sensitive masked.
    pub async fn record(&self) -> Result<CallRecord> {
        self.read(|ledger| ledger.call().shown()).await
    }

    /// Changes its variables, its metadata or its turn.
    pub async fn patch(&self, patch: CallPatch) -> Result<CallRecord> {
        Ok(self.apply(Event::Patched(&patch), None).await?.call.shown())
    }

    /// Stops what has not been sent, and begins the `call_end` tools.
    pub async fn end(&self) -> Result<CallRecord> {
        let Applied { effects, call, .. } = self.close().await?;
        self.carry_out(effects, call.key).await?;
        Ok(call.shown())
    }

    /// Erases the call, its log and its notices. No `call_end` tool is begun.
    pub async fn erase(&self) -> Result<()> {
        let live = self.hold();
        // Ended first, so that nothing is sent twice for want of the entries that go next.
        let erased = self.tenant.scope().erase_call(self.close().await?.call.key).await;
        live.ledger.unload();
        Ok(erased?)
    }

    async fn close(&self) -> Result<Applied> {
        let (live, signal) = (self.hold(), Signal::Ended { tenant: self.tenant.key(), call: self.id.to_string() });
        let applied = self.apply(Event::Ended, Some(&signal)).await?;
        live.activity.end();
        Ok(applied)
    }

    /// Carries out the effects that belong to no invocation. `key` is the call's.
    pub(crate) async fn carry_out(&self, effects: Vec<Effect>, key: Id) -> Result<()> {
        let (call, node) = (self.only(key), self.tenant.node());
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
    pub(crate) fn only(&self, key: Id) -> Self {
        Self { only: Some(key), ..self.clone() }
    }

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

    pub(crate) fn hold(&self) -> Held {
        self.tenant.live_calls().hold(&self.id)
    }

    pub(crate) fn setting<'c>(&self, catalog: &'c Catalog) -> Setting<'c> {
        Setting { catalog, only: self.only, started: None, now: None, calendar: self.tenant.node().calendar }
    }

    /// Applies an event that no invocation is waiting on.
    pub(crate) async fn apply(&self, event: Event<'_>, signal: Option<&Signal>) -> Result<Applied> {
        let (catalog, live) = (self.tenant.catalog().await?, self.hold());
        let applying = live.ledger.apply(event, self.setting(&catalog), Haste::Now(Urgency::Awaited), signal);
        within(Instant::now() + STORE_TIMEOUT, applying).await
    }

    /// Reads the ledger as of the latest commit on any node.
    pub(crate) async fn read<T>(&self, read: impl Fn(&Ledger) -> T) -> Result<T> {
        within(Instant::now() + STORE_TIMEOUT, self.hold().ledger.read(self.only, read)).await
    }
}
