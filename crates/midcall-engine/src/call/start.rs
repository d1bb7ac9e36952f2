//! Starting a call.

use std::time::Duration;

use midcall_core::call::{CallRecord, CallState, NewCall};
use midcall_core::catalog::Catalog;
use midcall_core::id::Id;
use midcall_core::json;
use midcall_core::ledger::Ledger;
use midcall_core::spec::Trigger;
use midcall_store::now;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::invoke::{self, CallSession, Cause};
use crate::store_timeout::with_store_timeout;
use crate::{Call, Error, Invocation, Result, Tenant};

/// For how long the request that started a call may come again.
const RETRY_WINDOW: Duration = Duration::from_secs(10);

/// A call that has just been started.
pub struct StartedCall {
    /// For using it.
    pub call: Call,
    /// What the API shows of it.
    pub record: CallRecord,
    /// Allows this call's tools, invocations, cancels and events, and nothing else.
    pub token: String,
    /// False for a retry of the request that started it.
    pub is_new: bool,
}

impl Tenant {
    /// Starts a call. It also begins connecting to the call's endpoints and running its `call_start` tools, and waits
    /// for neither.
    pub async fn start_call(&self, new: NewCall) -> Result<StartedCall> {
        let snapshot = self.snapshot().await?;
        let store = self.store();
        if self.node().stopping.is_cancelled() {
            return Err(Error::Stopping);
        }
        let digest = store.digest(&[b"start", json::canonical(json::value(&new)).as_bytes()]);
        let fingerprint = i64::from_be_bytes(std::array::from_fn(|index| digest[index]));
        let mut state = new_call_state(&snapshot.catalog, store.new_id(), &snapshot.record.id, new)?;
        state.fingerprint = fingerprint;
        let call = self.call(&state.record.id);
        let ledger = Ledger::start(state);
        let live = call.hold();
        let mut stored = ledger.call().clone();
        let is_new = with_store_timeout(self.scope().start_ledger(&ledger)).await?;
        if is_new {
            live.ledger.start(ledger);
        } else {
            let existing = call.read(|ledger| ledger.call().clone()).await;
            stored = existing.map_err(|error| error.not_found_as(Error::CallExists))?;
            let is_same_request = stored.fingerprint == fingerprint;
            let is_recent = now() < stored.record.created_at + RETRY_WINDOW;
            if !is_same_request || !is_recent {
                return Err(Error::CallExists);
            }
        }
        if is_new && !stored.without_triggers {
            warm_and_begin_reads(&CallSession::open(call.clone(), live).await?, &stored).await;
        }
        Ok(StartedCall { token: self.token_for(stored.key), record: stored.shown(), call, is_new })
    }

    /// Starts a call for a single use with no caller: it connects to nothing ahead of need, and runs no triggers.
    pub async fn start_quiet_call(&self, new: NewCall) -> Result<StartedCall> {
        self.start_call(NewCall { triggers: Some(false), ..new }).await
    }
}

/// A new call, with what its agent and the tenant's settings give it.
pub(crate) fn new_call_state(catalog: &Catalog, key: Id, tenant_id: &str, mut new: NewCall) -> Result<CallState> {
    if let Some(name) = &new.agent {
        let agent = catalog.agents.get(name).ok_or(Error::NotFound("agent"))?;
        new.vars = Some(agent.vars.clone().into_iter().chain(new.vars.into_iter().flatten()).collect());
    }
    new.timezone = new.timezone.or_else(|| catalog.settings.timezone.clone());
    new.language = new.language.or_else(|| catalog.settings.language.clone());
    let mut call = CallState::start(key, tenant_id, new, crate::random_uuid())?;
    call.protect(catalog);
    Ok(call)
}

/// Returns once the ledger has admitted the `call_start` reads, so that whatever needs their variables waits for them.
async fn warm_and_begin_reads(session: &CallSession, call: &CallState) {
    session.warm(call);
    let tools = session.catalog().tools_at(Trigger::CallStart, call);
    let reads: Vec<_> = tools.into_iter().map(|tool| Invocation::new(&tool.name, Value::Null)).collect();
    if !reads.is_empty() {
        let (admitted, admission) = oneshot::channel();
        let mut pending = invoke::begin(session.call(), reads, Cause::CallStart(admitted));
        tokio::spawn(async move { drop(pending.replies().await) });
        let _ = admission.await;
    }
}
