//! Settling an `unknown` action by hand.

use midcall_core::id::InvocationId;
use midcall_core::ledger::Event;
use midcall_core::log::LogEntry;
use midcall_core::mask::Masker;
use midcall_core::outcome::{Outcome, Status};
use midcall_core::response::{self, Ending};
use midcall_core::{json, path};
use serde_json::Value;

use crate::{Result, Tenant};

impl Tenant {
    /// Says what became of an `unknown` action. The model's next identical request is answered accordingly.
    ///
    /// `id` may also be a replay or a resend of it. `output` is what the model is told if it asks again, and sets the
    /// tool's variables as its answer would have.
    pub async fn settle(&self, id: InvocationId, succeeded: bool, output: Option<Value>) -> Result<LogEntry> {
        let catalog = self.catalog().await?;
        let mut entry = self.invocation(id).await?;
        if let Some(action) = entry.replay_of {
            entry = self.invocation(action).await?;
        }
        let mut output = output.map(|output| output.as_str().and_then(json::parse).unwrap_or(output));
        let call = self.call(&entry.call_id);
        let (masker, secrets_of_call) =
            call.read(|ledger| (ledger.call().masker().cloned(), ledger.call().secret_masker().cloned())).await?;
        let known_secrets: Vec<_> = [catalog.masker()].into_iter().chain(secrets_of_call.as_deref()).collect();
        let reading = catalog.tool(&entry.name).map(|tool| &tool.reading);
        let context = response::ReadingContext {
            secrets: &known_secrets,
            secret_variables: Some(catalog.secret_variables()),
            sensitive: masker.as_deref(),
            is_action: true,
            ..Default::default()
        };
        let as_answer = reading.zip(output.as_ref()).map(|(reading, output)| reading.read_value(output, &context));
        let (found, sensitive, secrets) =
            as_answer.map(|ending| (ending.found, ending.sensitive, ending.secrets)).unwrap_or_default();
        if let Some(output) = &mut output {
            known_secrets.iter().for_each(|masker| masker.value(output));
        }
        let body = output.as_ref().filter(|output| succeeded && !json::is_scalar(output)).map(json::text);
        let shown = output.as_mut().map(|output| {
            if let Some(reading) = reading {
                *output = reading.without_hidden(output);
            }
            Masker::for_sensitive(&secrets).value(output);
            let mut shown = path::conceal(output, reading.map_or(&[], |reading| &reading.sensitive));
            Masker::for_sensitive(&sensitive).value(&mut shown);
            masker.iter().for_each(|masker| masker.value(&mut shown));
            shown
        });
        let unknown = Outcome {
            status: Status::Unknown,
            error: entry.error.clone(),
            http_status: entry.http_status,
            attempts: entry.attempts as u8,
            ..Outcome::ok(String::new())
        };
        let ending = Ending {
            found: if succeeded { found } else { Vec::new() },
            sensitive,
            shown: Some(unknown.settled(succeeded, shown.as_ref())),
            body,
            response: entry.response.clone(),
            ..Ending::unsent(unknown.settled(succeeded, output.as_ref()))
        };
        call.apply(Event::Settled { id: entry.id, ending: &ending }, None).await?;
        self.invocation(entry.id).await
    }
}
