//! Starting a call.

use std::time::Duration;

use midcall_core::call::{CallRecord, CallState, NewCall};
use midcall_core::catalog::Catalog;
use midcall_core::json;
use midcall_core::ledger::Ledger;
use midcall_core::spec::Trigger;
use midcall_store::now;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::invoke::{self, Cause, STORE_TIMEOUT, Session, within};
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
    /// Also begins connecting to the call's endpoints and running its `call_start` tools, and waits for neither.
    pub async fn start_call(&self, new: NewCall) -> Result<StartedCall> {
        let (snapshot, store) = (self.snapshot().await?, &self.node().store);
        if self.node().stopping.is_cancelled() {
            return Err(Error::Stopping);
        }
        let digest = store.digest(&[b"start", json::canonical(json::value(&new)).as_bytes()]);
        let fingerprint = i64::from_be_bytes(std::array::from_fn(|index| digest[index]));
        let mut draft = draft(&snapshot.catalog, store.new_id(), &snapshot.record.id, new)?;
        draft.fingerprint = fingerprint;
        let (call, ledger) = (self.call(&draft.record.id), Ledger::start(draft));
        let (live, mut stored) = (call.hold(), ledger.call().clone());
        let starting = async { Ok(self.scope().start_ledger(&ledger).await?) };
        let is_new = within(Instant::now() + STORE_TIMEOUT, starting).await?;
        if is_new {
            live.ledger.start(ledger);
        } else {
            let existing = call.read(|ledger| ledger.call().clone()).await;
            stored = existing
                .map_err(|error| if matches!(error, Error::NotFound(_)) { Error::CallExists } else { error })?;
            if stored.fingerprint != fingerprint || now() >= stored.record.created_at + RETRY_WINDOW {
                return Err(Error::CallExists);
            }
        }
        if is_new && !stored.without_triggers {
            anticipate(&Session::open(call.clone(), live).await?, &stored).await;
        }
        Ok(StartedCall { token: self.token_for(stored.key), record: stored.shown(), call, is_new })
    }

    /// For a single use with no caller: nothing is connected or run ahead, or at its end.
    pub async fn start_quiet_call(&self, new: NewCall) -> Result<StartedCall> {
        self.start_call(NewCall { triggers: Some(false), ..new }).await
    }
}

/// A new call, with what its agent and the tenant's settings give it.
pub(crate) fn draft(
    catalog: &Catalog,
    key: midcall_core::id::Id,
    tenant_id: &str,
    mut new: NewCall,
) -> Result<CallState> {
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

/// Returns once the `call_start` reads have their places, so that whatever needs their variables waits for them.
async fn anticipate(session: &Session, call: &CallState) {
    session.warm(call);
    let tools = session.catalog().tools_at(Trigger::CallStart, call);
    let reads: Vec<_> = tools.into_iter().map(|tool| Invocation::new(&tool.name, Value::Null)).collect();
    if !reads.is_empty() {
        let (admitted, has_places) = oneshot::channel();
        let mut pending = invoke::begin(session.call(), reads, Cause::CallStart(admitted));
        tokio::spawn(async move { drop(pending.replies().await) });
        let _ = has_places.await;
    }
}
