//! The call that the demo tells. What is said is scripted; every request and result is real.

use std::sync::Arc;

use midcall_core::outcome::Code;

use midcall_engine::{Call, Invocation, Tenant, ToolResult};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::clinic::{Arrival, Clinic};
use super::{day, start_call};
use crate::options::Fatal;
use crate::receiver;
use crate::terminal::{self, CAUTION, FAINT, STRONG, paint, safe};

struct Narrator {
    call: Call,
    arrivals: broadcast::Receiver<Arc<Arrival>>,
    turn: u32,
}

fn line(who: &str, text: impl std::fmt::Display) {
    terminal::out(format_args!("{} {text}", paint(FAINT, format_args!("{who:>7}"))));
}

impl Narrator {
    fn caller_says(&mut self, words: &str) {
        self.turn += 1;
        line("caller", paint(STRONG, format_args!("\"{words}\"")));
    }

    async fn agent_says(&self, words: &str) -> Result<(), Fatal> {
        line("agent", paint(STRONG, format_args!("\"{}\"\n", safe(self.call.render(words).await?))));
        Ok(())
    }

    /// Uses a tool, and shows what the clinic gets. The caller may talk over it as soon as that has arrived.
    async fn invoke(&mut self, invocation: Invocation, interruption: Option<&str>) -> Result<ToolResult, Fatal> {
        line("model", format_args!("{}({})", invocation.name, invocation.arguments));
        let call = self.call.clone();
        let id = format!("{}-in-turn-{}", invocation.name, self.turn);
        let invoking = call.invoke(Invocation { tool_call_id: Some(id.clone()), turn: Some(self.turn), ..invocation });
        tokio::pin!(invoking);
        loop {
            let arrival = tokio::select! {
                biased;
                arrival = self.arrivals.recv() => arrival?,
                result = &mut invoking => return Ok(result?),
            };
            let Arrival { request, verdict } = &*arrival;
            if request.target == "/events" {
                continue;
            }
            let body = safe(String::from_utf8_lossy(&request.body));
            line("clinic", format_args!("{} {} {body}", request.method, safe(&request.target)));
            line("", receiver::describe(verdict).collect::<Vec<_>>().join("  "));
            if let Some(words) = interruption {
                self.caller_says(words);
                line("", paint(CAUTION, "The caller interrupts, so the model never sees the result.\n"));
                call.cancel(&id).await?;
            }
        }
    }
}

/// Prints a result, and gives what it says to the model. Any other outcome than the script's stops the demo.
fn show(result: &ToolResult, expected: Option<Code>) -> Result<Value, Fatal> {
    if result.replayed {
        line("midcall", paint(CAUTION, "The same booking again: nothing is sent."));
    }
    let told = result.error.as_ref().map_or(&result.output, |failure| &failure.message);
    line("midcall", format_args!("{} {}", terminal::status(result.status), safe(told)));
    if result.error.as_ref().map(|failure| failure.code) != expected {
        return Err("the built-in clinic did not answer as it should".into());
    }
    Ok(result.output.parse()?)
}

/// Plays the call, and prints it as it goes.
pub async fn play(tenant: &Tenant, clinic: &Clinic) -> Result<(), Fatal> {
    let mut story = Narrator { call: start_call(tenant, 0).await?, arrivals: clinic.arrivals.subscribe(), turn: 0 };
    let tomorrow = day(1);
    let book = |time: &str| Invocation::new("book_appointment", json!({"slot": format!("{tomorrow}T{time}")}));

    story.caller_says("Can I see a doctor tomorrow, at about ten?");
    show(&story.invoke(Invocation::new("search_appointments", json!({"date": tomorrow})), None).await?, None)?;
    line("", paint(CAUTION, "The model makes up a slot."));
    show(&story.invoke(book("10:00"), None).await?, Some(Code::NotAllowed))?;
    story.agent_says("Not at ten, but I have nine, half past eleven or three.").await?;

    story.caller_says("Half past eleven, please.");
    let asked = show(&story.invoke(book("11:30"), None).await?, Some(Code::NeedsConfirmation))?;
    story.agent_says(asked["error"]["say"].as_str().unwrap_or_default()).await?;

    story.caller_says("Yes.");
    story.invoke(book("11:30"), Some("Oh, and is there parking?")).await?;
    show(&story.invoke(book("11:30"), None).await?, None)?;
    story.agent_says("There is. You are booked, and your number is {{confirmation}}.").await?;
    story.call.end().await?;

    let made = clinic.bookings.lock().len();
    terminal::out(format_args!("The model asked to book four times. Bookings at the clinic: {}.", paint(STRONG, made)));
    Ok(())
}
