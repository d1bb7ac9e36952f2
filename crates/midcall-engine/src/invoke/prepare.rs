//! From a name and some arguments to a request, or to the reason why there can be none.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::mask::{MASK, Masker};
use midcall_core::outcome::{Code, Failure};
use midcall_core::path::{self, Path};
use midcall_core::request::{Endpoint, Input, Request};
use midcall_core::template::Arguments;
use midcall_core::tool::Tool;
use midcall_store::now;
use serde_json::Value;
use serde_json::value::to_raw_value;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Run, delay_refusal};
use crate::Result;

/// How often to look for what another node may have done without a signal.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub struct Prepared {
    pub tool: Arc<Tool>,
    pub endpoint: Arc<Endpoint>,
    /// The model's own, without the hidden ones. Kept for actions only.
    pub own_arguments: Arguments,
    pub request: Request,
    pub deadline: Instant,
}

impl Run {
    pub(super) async fn prepare(&mut self, name: &str, given: Value) -> Result<Result<Prepared, Failure>> {
        let catalog = &self.snapshot.catalog;
        let tool = catalog.tool(name).filter(|_| catalog.offers(&self.stored, name)).cloned();
        self.record.detail.effect = tool.as_deref().map(Tool::effect);
        self.admission = self.call.tenant.admit(self.snapshot.record.profile.limits);
        if self.admission.is_none() {
            delay_refusal().await;
            return Ok(Err(Code::RateLimited.into()));
        }
        if self.call.tenant.0.node.store.is_clustered() && !self.presence.is_warm {
            self.call.warm(&self.snapshot, &self.stored);
        }
        self.show_given(&given, tool.as_deref());
        if let Some(id) = self.record.tool_call_id.as_ref().filter(|id| self.stored.holds_cancel(id, now()))
            && Box::pin(self.call.release_cancel(self.stored.clone(), id.clone())).await?
        {
            return Ok(Err(Code::Cancelled.into()));
        }
        let Some(tool) = tool else { return Ok(Err(self.snapshot.catalog.unknown_tool(&self.stored, name))) };
        let deadline = self.started + tool.timeout;
        while self.awaits_variables(&tool) {
            if let Err(code) = Box::pin(self.await_variables(&tool, deadline)).await? {
                return Ok(Err(code.into()));
            }
        }
        Ok(self.build(tool, given, deadline))
    }

    fn build(&mut self, tool: Arc<Tool>, given: Value, deadline: Instant) -> Result<Prepared, Failure> {
        let mut arguments = tool.parameters.accept(given)?;
        let own_arguments = if tool.effect().is_action() { arguments.clone() } else { Arguments::new() };
        tool.parameters.complete(&mut arguments, &self.stored)?;
        let concealed = self.conceal(&arguments, &tool.reading.sensitive);
        let shown = concealed.as_ref().unwrap_or(&arguments);
        let content = self.snapshot.catalog.settings.log_content();
        if content {
            let detail = &mut self.record.detail;
            detail.arguments = to_raw_value(shown).ok();
            detail.given.take_if(|given| {
                concealed.is_some() || detail.arguments.as_ref().is_some_and(|sent| sent.get() == given.get())
            });
        }
        let endpoint = tool.endpoint.clone().ok_or(Code::NoEndpoint)?;
        let mut key = uuid::Uuid::encode_buffer();
        let input = self.input(&tool, &arguments, crate::random_uuid().hyphenated().encode_lower(&mut key));
        let request = endpoint.build(input)?;
        if content {
            let (call, body) = (self.stored.concealed(), concealed.is_none().then_some(&request.body[..]));
            self.record.detail.request = endpoint.show(Input { call: &call, arguments: shown, ..input }, body).ok();
        }
        Ok(Prepared { tool, endpoint, own_arguments, request, deadline })
    }

    pub(super) fn input<'a>(&'a self, tool: &'a Tool, arguments: &'a Arguments, idempotency_key: &'a str) -> Input<'a> {
        let (turn, tool_call_id) = (self.record.detail.turn, self.record.tool_call_id.as_deref());
        Input { name: &tool.name, call: &self.stored, arguments, turn, tool_call_id, idempotency_key }
    }

    /// Until arguments fit their schema, a sensitive value may be anywhere in them, so only their keys are kept.
    fn show_given(&mut self, given: &Value, tool: Option<&Tool>) {
        let catalog = &self.snapshot.catalog;
        let guards = |tool: &Tool| !tool.reading.sensitive.is_empty();
        let at_risk = tool.map_or_else(|| catalog.tools().iter().any(|tool| guards(tool)), guards)
            || self.stored.sensitive_values().next().is_some();
        self.record.detail.given = match given {
            _ if !catalog.settings.log_content() => None,
            _ if !at_risk => to_raw_value(given).ok(),
            Value::Object(fields) => {
                to_raw_value(&fields.keys().map(|key| (key.clone(), MASK.into())).collect::<Arguments>()).ok()
            }
            _ => to_raw_value(MASK).ok(),
        };
    }

    /// The arguments for the log, if they differ from the real ones.
    pub(super) fn conceal(&mut self, arguments: &Arguments, sensitive: &[Path]) -> Option<Arguments> {
        if sensitive.is_empty() && self.stored.sensitive_values().next().is_none() {
            return None;
        }
        let arguments = Value::Object(arguments.clone());
        let values = path::outermost(&arguments, sensitive).into_iter().chain(self.stored.sensitive_values());
        let mut shown = path::conceal(&arguments, sensitive);
        self.veil.insert(Arc::new(Masker::for_sensitive(values))).value(&mut shown);
        Some(shown.as_object().cloned().unwrap_or_default())
    }

    /// Whether a `call_start` read has yet to set a variable that the tool needs.
    fn awaits_variables(&self, tool: &Tool) -> bool {
        let awaited = |name: &String| {
            self.stored.awaited.get(name).is_some_and(|until| now() < *until) && !self.releases.contains(name)
        };
        !self.stored.awaited.is_empty() && tool.needs.iter().chain(&tool.rules.variables).any(awaited)
    }

    async fn await_variables(&mut self, tool: &Tool, deadline: Instant) -> Result<Result<(), Code>> {
        let changed = self.presence.changed.clone();
        let changed = changed.notified();
        self.stored = self.call.stored().await?;
        if !self.awaits_variables(tool) {
            return Ok(Ok(()));
        }
        Ok(self.stop.run_until_cancelled(pause(changed, deadline)).await.unwrap_or(Err(Code::Cancelled)))
    }
}

/// Waits until something may have `changed`. Fails at the deadline.
pub async fn pause(changed: impl Future<Output = ()>, deadline: Instant) -> Result<(), Code> {
    tokio::select! {
        biased;
        () = sleep_until(deadline) => Err(Code::Timeout),
        () = changed => Ok(()),
        () = sleep(LOOK_AGAIN) => Ok(()),
    }
}
