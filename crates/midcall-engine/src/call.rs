//! A call, as a runtime uses it.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::{self, Call as Stored, CallPatch, CallRecord, NewCall};
use midcall_core::id::Id;
use midcall_core::outcome::ToolResult;
use midcall_core::spec::Effect;
use midcall_core::{json, template};
use midcall_egress::Destination;
use midcall_store::{Started, now};
use serde_json::Value;

use crate::invoke::{self, Answer, Invocation};
use crate::snapshot::Snapshot;
use crate::{Error, Result, Tenant};

const RETRY_WINDOW: Duration = Duration::from_secs(10);
const MOST_WARM_DESTINATIONS: usize = 8;

/// Names a call. It holds none of its state, so it is always current.
#[derive(Clone)]
pub struct Call {
    pub(crate) tenant: Tenant,
    pub(crate) id: Arc<str>,
    /// A token is for one call, and not for a later one under the same id.
    pub(crate) only: Option<Id>,
}

pub struct StartedCall {
    pub call: Call,
    pub record: CallRecord,
    /// Allows this call's tools, invocations, cancels and events, and nothing else.
    pub token: String,
    /// False for a retry of the request that started it.
    pub is_new: bool,
}

/// A tool as the model of one call sees it.
pub struct ModelTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub effect: Effect,
}

impl ModelTool {
    pub fn of(tool: &midcall_core::tool::Tool, call: &Stored) -> Self {
        Self {
            name: tool.name.clone(),
            description: tool.description.say(call),
            parameters: tool.parameters.for_model(call),
            effect: tool.effect(),
        }
    }
}

impl Tenant {
    pub fn call(&self, id: &str) -> Call {
        Call { tenant: self.clone(), id: id.into(), only: None }
    }

    /// Also begins connecting to the call's endpoints and running its `call_start` tools, and waits for neither.
    pub async fn start_call(&self, new: NewCall) -> Result<StartedCall> {
        self.start(new, true).await
    }

    /// For a single use with no caller: nothing is connected or run ahead.
    pub async fn start_quiet_call(&self, new: NewCall) -> Result<StartedCall> {
        self.start(new, false).await
    }

    async fn start(&self, mut new: NewCall, anticipate: bool) -> Result<StartedCall> {
        let (snapshot, store) = (self.snapshot().await?, &self.0.node.store);
        if self.0.node.stopping.is_cancelled() {
            return Err(Error::Stopping);
        }
        let fingerprint = invoke::short(store.digest(&[b"start", json::canonical(json::value(&new)).as_bytes()]));
        if let Some(name) = &new.agent {
            let agent = snapshot.catalog.agents.get(name).ok_or(Error::NotFound("agent"))?;
            new.vars = Some(agent.vars.clone().into_iter().chain(new.vars.into_iter().flatten()).collect());
        }
        let mut draft = Stored::start(store.new_id(), &snapshot.record.id, new, crate::random_uuid())?;
        draft.fingerprint = fingerprint;
        snapshot.catalog.guard_variables(&mut draft);
        let early: Vec<_> = snapshot
            .catalog
            .tools_of(&draft)
            .into_iter()
            .filter(|tool| anticipate && tool.runs_at_call_start)
            .collect();
        for tool in &early {
            draft.awaited.extend(tool.reading.variables.iter().map(|(name, _)| (name.clone(), now() + tool.timeout)));
        }
        let (stored, is_new) = match self.scope().start_call(draft).await? {
            Some(Started::New(stored)) => (stored, true),
            Some(Started::Taken(stored))
                if stored.fingerprint == fingerprint && now() < stored.record.created_at + RETRY_WINDOW =>
            {
                (stored, false)
            }
            _ => return Err(Error::CallExists),
        };
        let call = self.call(&stored.record.id);
        if is_new && anticipate {
            call.warm(&snapshot, &stored);
            early.into_iter().for_each(|tool| invoke::at_call_start(&call, tool));
        }
        Ok(StartedCall { token: self.token_for(stored.key), record: shown(&stored), call, is_new })
    }
}

fn shown(call: &Stored) -> CallRecord {
    call.concealed().record.clone()
}

fn gone() -> Error {
    Error::NotFound("call")
}

impl Call {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Every outcome that the model should hear of is `Ok`. Dropping the future is hanging up: a read is abandoned,
    /// and an action that was sent runs to its end and is recorded as one that the model has not seen.
    pub async fn invoke(&self, invocation: Invocation) -> Result<ToolResult> {
        invoke::begin(self, invocation).await.map(Answer::deliver)
    }

    /// Runs several in parallel. None counts as seen until all are given.
    pub async fn invoke_all(&self, invocations: Vec<Invocation>) -> Result<Vec<ToolResult>> {
        invocations.iter().try_for_each(Invocation::check)?;
        let names: Vec<_> = invocations.iter().map(|one| (one.name.clone(), one.tool_call_id.clone())).collect();
        let mut answers =
            futures_util::future::join_all(invocations.into_iter().map(|invocation| invoke::begin(self, invocation)))
                .await;
        // An error says that nothing was sent, so it stands for the whole only if it is true of every one.
        if answers.iter().all(Result::is_err) {
            return answers.pop().transpose().map(|_| Vec::new());
        }
        let result = |(answer, (name, tool_call_id)): (Result<Answer>, _)| {
            answer.map_or_else(|_| invoke::not_run(self, name, tool_call_id), Answer::deliver)
        };
        Ok(answers.into_iter().zip(names).map(result).collect())
    }

    /// Says that the model will not see this invocation's result, because the caller interrupted.
    pub async fn cancel(&self, tool_call_id: &str) -> Result<()> {
        call::check_label("tool_call_id", Some(tool_call_id))?;
        let stored = self.stored().await?;
        let running = self.tenant.0.live.cancel(&self.id, tool_call_id);
        Ok(self.tenant.scope().cancel(stored, tool_call_id.to_owned(), running).await?)
    }

    /// The cancel was held, since its node knew of no such invocation. If that is running here, the hold has served.
    pub(crate) fn hear_cancel(self, tool_call_id: &str) {
        if self.tenant.0.live.cancel(&self.id, tool_call_id).is_some() {
            let tool_call_id = tool_call_id.to_owned();
            self.tenant
                .0
                .node
                .runtime
                .clone()
                .spawn(async move { self.release_cancel(self.stored().await?, tool_call_id).await });
        }
    }

    /// Whether the cancel was still held.
    pub(crate) async fn release_cancel(&self, stored: Arc<Stored>, tool_call_id: String) -> Result<bool> {
        if !stored.holds_cancel(&tool_call_id, now()) {
            return Ok(false);
        }
        Ok(self.change(stored, move |call| Ok(call.release_cancel(&tool_call_id))).await?.1)
    }

    /// With sensitive variables masked.
    pub async fn record(&self) -> Result<CallRecord> {
        Ok(shown(&*self.stored().await?))
    }

    pub async fn patch(&self, patch: CallPatch) -> Result<CallRecord> {
        let catalog = self.tenant.catalog().await?;
        let change = move |call: &mut Stored| {
            if call.record.ended_at.is_some() {
                return Err(Error::CallEnded);
            }
            Ok(call.patch(patch).map(|()| catalog.guard_variables(call))?)
        };
        Ok(shown(&self.change(self.stored().await?, change).await?.0))
    }

    pub async fn render(&self, text: &str) -> Result<String> {
        template::render_within(text, &*self.stored().await?, 4 << 20)
            .ok_or_else(|| Error::Invalid("the filled text would be over 4 MiB".into()))
    }

    pub async fn tools(&self) -> Result<Vec<ModelTool>> {
        let (catalog, stored) = (self.tenant.catalog().await?, self.stored().await?);
        Ok(catalog.tools_of(&stored).into_iter().map(|tool| ModelTool::of(tool, &stored)).collect())
    }

    pub async fn end(&self) -> Result<CallRecord> {
        Ok(shown(&*self.tenant.scope().end_call(self.stored().await?).await?.ok_or_else(gone)?))
    }

    /// Erases the call, its log and its notices.
    pub async fn erase(&self) -> Result<()> {
        Ok(self.tenant.scope().erase_call(self.stored().await?).await?)
    }

    pub(crate) async fn stored(&self) -> Result<Arc<Stored>> {
        let stored = if call::is_call_id(&self.id) { self.tenant.scope().call(&self.id).await? } else { None };
        stored.filter(|stored| self.only.is_none_or(|key| key == stored.key)).ok_or_else(gone)
    }

    pub(crate) async fn change<T: Send + 'static>(
        &self,
        known: Arc<Stored>,
        change: impl FnOnce(&mut Stored) -> Result<T> + Send + 'static,
    ) -> Result<(Arc<Stored>, T)> {
        self.tenant.scope().change_call(known, change).await?.ok_or_else(gone)?
    }

    pub(crate) fn warm(&self, snapshot: &Snapshot, stored: &Stored) {
        let mut destinations = Vec::<Destination>::new();
        for endpoint in snapshot.catalog.tools_of(stored).into_iter().filter_map(|tool| tool.endpoint.as_deref()) {
            let known =
                destinations.iter().any(|known| known.origin == endpoint.url.origin && known.tls == endpoint.tls);
            if !known && destinations.len() < MOST_WARM_DESTINATIONS {
                destinations.push(invoke::destination(endpoint));
            }
        }
        self.tenant.0.live.keep_warm(
            &self.id,
            destinations.iter().filter_map(|destination| snapshot.client.warm(destination)).collect(),
        );
    }
}
