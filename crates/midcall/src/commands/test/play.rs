//! Playing a scenario's steps through the real engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use midcall_core::document::ParsedFile;
use midcall_core::fault::{Faults, Place};
use midcall_core::json;
use midcall_core::mask::Masker;
use midcall_engine::{Call, CallEvent, Engine, Invocation, NewCall, Options, Status, ToolResult};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::compare::{Difference, differences};
use super::scenario::{Answer, Step};
use super::secrets::Secrets;
use super::stand_in::{AnswerSource, Pause, StandIn, StepState};
use crate::api::Server;
use crate::options::Fatal;
use crate::receiver;

const VALUE_SHOWN: usize = 600;

/// The engine, the call and the stand-in server of one scenario.
pub struct Runner {
    engine: Engine,
    call: Call,
    stand_in: Arc<StandIn>,
    _serving: AbortOnDropHandle<()>,
}

impl Runner {
    /// Starts the engine, with every tool pointed at a stand-in, and the first call.
    pub async fn start(
        mut options: Options,
        source: AnswerSource,
        secrets: Secrets,
        answers: BTreeMap<String, Answer>,
        call: NewCall,
    ) -> Result<Self, Fatal> {
        let server = Server::bind("127.0.0.1:0").await?;
        options.egress.allow.push(server.address().to_string().parse()?);
        let (stand_in, tools) = StandIn::new(source, secrets, server.address(), options.tools)?;
        *stand_in.answers.lock() = answers;
        let stand_in = Arc::new(stand_in);
        let answering = stand_in.clone();
        let serving = tokio::spawn(receiver::receive(server, move |request| answering.clone().answer(request)));
        let engine = Engine::start(Options { tools, ..options }).await?;
        let call = engine.default_tenant().start_call(call).await?.call;
        Ok(Self { engine, call, stand_in, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Plays one step. Gives what was not as expected, with its lines in the scenario's `document`.
    pub async fn play(&mut self, index: usize, step: Step, document: &ParsedFile) -> Result<Faults, Fatal> {
        let Step {
            call, invoke: name, arguments, tool_call_id, turn, answer, answers, faults, interrupt, expect, ..
        } = step;
        let tenant = self.engine.default_tenant();
        self.stand_in.answers.lock().extend(answers);
        if let Some(next) = call {
            self.call.end().await?;
            self.call = tenant.start_call(next).await?.call;
        }
        let catalog = tenant.catalog().await?;
        let tools = catalog.named(&name).map_or_else(Vec::new, |tool| catalog.runs(tool).to_vec());
        let id = tool_call_id.unwrap_or_else(|| format!("step-{}", index + 1));
        let pause = Arc::new(Pause::default());
        let current_step = StepState {
            tools,
            answer,
            faults: faults.into(),
            pause: interrupt.then(|| pause.clone()),
            ..StepState::default()
        };
        // A `call_start` tool's request may have gone unanswered before this step, which then reports it.
        let earlier = std::mem::replace(&mut *self.stand_in.current_step.lock(), current_step);

        let invocation = Invocation { tool_call_id: Some(id.clone()), turn, ..Invocation::new(&name, arguments) };
        let interrupting = async {
            pause.reached.notified().await;
            self.call.cancel(&id).await?;
            pause.resume.notify_one();
            std::future::pending().await
        };
        let result =
            tokio::select! { result = self.finish(invocation) => result?, failed = interrupting => return failed };
        pause.resume.notify_one();

        let current_step = std::mem::take(&mut *self.stand_in.current_step.lock());
        let entry = tenant.invocation(result.id).await?;
        let actual = json!({
            "status": result.status,
            "error": result.error.as_ref().map(|failure| failure.code),
            "guard": entry.guard,
            "http_status": result.http_status,
            "replayed": result.replayed,
            "requests": current_step.requests,
            "output": json::parse(&result.output),
            "vars": self.call.record().await?.vars,
        });
        let place = Place::default().at("steps").at(index);
        let mut faults = Faults::default();
        if let Some(error) = current_step.error.or(earlier.error) {
            faults.add(place, error);
            return Ok(document.with_lines(faults));
        }
        if !current_step.faults.is_empty() {
            faults.add(place.at("faults"), format!("{} of them met no request", current_step.faults.len()));
        }
        let masker = self.stand_in.secrets.masker(self.call.sensitive_values().await?);
        for difference in differences(&expect.pattern(), &actual, place.at("expect")) {
            let mut message = describe(&difference, &masker);
            let is_about_status = difference.place == place.at("expect").at("status");
            if is_about_status && let Some(failure) = &result.error {
                message += &format!(" ({}: {})", failure.code, masker.text(&failure.message));
            }
            faults.add(difference.place, message);
        }
        Ok(document.with_lines(faults))
    }

    /// A background tool's result is the one that follows its `pending`.
    async fn finish(&self, invocation: Invocation) -> Result<ToolResult, Fatal> {
        let first = self.call.invoke(invocation).await?;
        if first.status == Status::Pending {
            let mut events = Box::pin(self.call.events(0).await?);
            while let Some(event) = events.try_next().await? {
                if let CallEvent::Result(_, result) = event
                    && result.id == first.id
                {
                    return Ok(*result);
                }
            }
        }
        Ok(first)
    }

    /// Stops the engine, and waits for nothing in flight.
    pub async fn stop(self) -> Result<(), Fatal> {
        Ok(self.engine.stop(Duration::ZERO).await?)
    }
}

fn describe(Difference { expected, actual, .. }: &Difference, masker: &Masker) -> String {
    let show = |value: &Value| {
        let text = masker.text(&json::text(value)).into_owned();
        let start = json::prefix(&text, VALUE_SHOWN);
        let text = if start.len() < text.len() { format!("{start}…") } else { text };
        match value {
            Value::Null => "nothing".into(),
            Value::Array(items) => format!("a list of {}: {text}", items.len()),
            _ => text,
        }
    };
    format!("expected {}, got {}", show(expected), show(actual))
}
