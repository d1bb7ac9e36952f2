//! Text that a call's variables are filled into, for a model or a caller.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::{CallState, Moment};
use midcall_core::catalog::Catalog;
use midcall_core::id::Time;
use midcall_core::ledger::{Entry, Ledger};
use midcall_core::outcome::ToolResult;
use midcall_core::spec::Effect;
use midcall_core::template::{self, Scope, Template};
use midcall_core::tool::Tool;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::{Call, Error, Result};

/// How long a greeting waits for a `call_start` read.
const START_READS_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MOST_RENDERED: usize = 4 << 20;

/// A tool as the model of one call sees it.
pub struct ModelTool {
    /// What the model calls it by.
    pub name: String,
    /// With the call's variables filled in.
    pub description: String,
    /// Its JSON Schema, without the hidden properties.
    pub parameters: Value,
    /// What a repeat would do.
    pub effect: Effect,
}

impl ModelTool {
    /// The catalog's tools as a model sees them at `now`, outside any call: with no variables but the clock's.
    pub fn all_of(catalog: &Catalog, now: Time, is_wanted: impl Fn(&Tool) -> bool) -> Vec<Self> {
        let mut empty_call = CallState::default();
        empty_call.record.timezone = catalog.settings.timezone.clone();
        empty_call.record.language = catalog.settings.language.clone();
        empty_call.moment = Some(Moment { now, idempotency_key: None });
        let wanted = catalog.model_tools(&empty_call).into_iter().filter(|tool| is_wanted(tool));
        wanted.map(|tool| Self::of(catalog, tool, &empty_call)).collect()
    }

    /// The tool as this call's model sees it.
    pub fn of(catalog: &Catalog, tool: &Tool, call: &CallState) -> Self {
        Self {
            name: tool.name.clone(),
            description: catalog.describe(tool, call),
            parameters: tool.parameters.for_model(call),
            effect: catalog.effect_of(tool),
        }
    }
}

impl Call {
    /// Fills in the call's variables. Once the call has ended, what is sensitive reads `***`.
    pub async fn render(&self, text: &str) -> Result<String> {
        let catalog = self.tenant().catalog().await?;
        let (template, _) = Template::scan(text, Scope::default());
        let variables: Vec<_> = template.variables().collect();
        let call = self.state_for_text(|ledger| ledger.awaits_at_start(&variables, &catalog)).await?;
        let call = if call.record.ended_at.is_some() { call.concealed() } else { call.without_secrets() };
        let too_long = || Error::Invalid(format!("the filled text would be over {} MiB", MOST_RENDERED >> 20));
        template::render_within(text, &call, MOST_RENDERED).ok_or_else(too_long)
    }

    /// The tools that the call's model may use.
    pub async fn tools(&self) -> Result<Vec<ModelTool>> {
        let catalog = self.tenant().catalog().await?;
        let is_awaited = |ledger: &Ledger| {
            let awaits = |tool: &&Arc<Tool>| {
                let variables = tool.described_variables.iter().map(String::as_str);
                ledger.awaits_at_start(&variables.collect::<Vec<_>>(), &catalog)
            };
            ledger.entries().any(Entry::is_in_flight) && catalog.model_tools(ledger.call()).iter().any(awaits)
        };
        let call = self.state_for_text(is_awaited).await?;
        let describe = move || {
            let call = call.without_secrets();
            catalog.model_tools(&call).into_iter().map(|tool| ModelTool::of(&catalog, tool, &call)).collect()
        };
        Ok(self.tenant().heavy(describe).await)
    }

    /// The results of the call's `call_start` reads, for the model's first request. It waits up to 2 s for them.
    pub async fn opening(&self) -> Result<Vec<ToolResult>> {
        let catalog = self.tenant().catalog().await?;
        let is_awaited = |ledger: &Ledger| ledger.opening_reads(&catalog).any(Entry::is_in_flight);
        self.after_start_reads(is_awaited, |ledger| ledger.opening_results(&catalog)).await
    }

    /// The call's state with its clock set, ready to be filled into text. It waits as `after_start_reads` does.
    pub(super) async fn state_for_text(&self, is_awaited: impl Fn(&Ledger) -> bool) -> Result<CallState> {
        let call = self.after_start_reads(is_awaited, |ledger| ledger.call().clone()).await?;
        let now = self.tenant().node().calendar_time();
        let mut call = Arc::unwrap_or_clone(call);
        call.moment = Some(Moment { now, idempotency_key: None });
        Ok(call)
    }

    /// Reads the ledger once `is_awaited` is false, or after [`START_READS_TIMEOUT`].
    async fn after_start_reads<T>(
        &self,
        is_awaited: impl Fn(&Ledger) -> bool,
        read: impl Fn(&Ledger) -> T,
    ) -> Result<T> {
        let live = self.hold();
        let until = Instant::now() + START_READS_TIMEOUT;
        loop {
            let mark = live.ledger.mark();
            let is_late = Instant::now() >= until;
            if let Some(value) = self.read(|ledger| (is_late || !is_awaited(ledger)).then(|| read(ledger))).await? {
                return Ok(value);
            }
            let _ = timeout(POLL_INTERVAL, live.ledger.changed_since(mark)).await;
        }
    }
}
