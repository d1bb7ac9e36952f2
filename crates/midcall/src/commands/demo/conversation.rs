//! The call that the demo tells. What is said is scripted; every request and result is real.

use std::sync::Arc;

use midcall_core::verify::Verdict;
use midcall_engine::{Call, Invocation, Status, Tenant, ToolResult};
use serde_json::json;
use tokio::sync::broadcast;

use super::clinic::Clinic;
use super::{day, start_call};
use crate::options::Fatal;
use crate::receiver::{self, Received};
use crate::terminal::{self, CAUTION, FAINT, STRONG, paint, safe};

struct Narrator {
    call: Call,
    arrivals: broadcast::Receiver<Arc<(Received, Verdict)>>,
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
        let (call, id) = (self.call.clone(), format!("turn-{}", self.turn));
        let invoking = call.invoke(Invocation { tool_call_id: Some(id.clone()), turn: Some(self.turn), ..invocation });
        tokio::pin!(invoking);
        loop {
            let arrival = tokio::select! {
                biased;
                arrival = self.arrivals.recv() => arrival?,
                result = &mut invoking => return Ok(result?),
            };
            let (request, verdict) = &*arrival;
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

fn show(result: &ToolResult) -> Result<(), Fatal> {
    if result.replayed {
        line("midcall", paint(CAUTION, "The same booking again: nothing is sent."));
    }
    line("midcall", format_args!("{} {}", terminal::status(result.status), safe(&result.output)));
    if result.status == Status::Ok { Ok(()) } else { Err("the built-in clinic did not answer as it should".into()) }
}

pub async fn tell(tenant: &Tenant, clinic: &Clinic) -> Result<(), Fatal> {
    let mut story = Narrator { call: start_call(tenant, 0).await?, arrivals: clinic.arrivals.subscribe(), turn: 0 };
    let book = Invocation::new("book_appointment", json!({"slot": format!("{}T11:30", day(1))}));

    story.caller_says("Can I see a doctor tomorrow?");
    show(&story.invoke(Invocation::new("search_appointments", json!({"date": day(1)})), None).await?)?;
    story.agent_says("I have nine, half past eleven or three.").await?;

    story.caller_says("Half past eleven, please.");
    story.invoke(book.clone(), Some("Sorry, that's in the morning, yes?")).await?;
    show(&story.invoke(book, None).await?)?;
    story.agent_says("Yes, in the morning. You are booked, and your number is {{confirmation}}.").await?;
    story.call.end().await?;

    let made = clinic.bookings.lock().len();
    terminal::out(format_args!("The model asked to book twice. Bookings at the clinic: {}.", paint(STRONG, made)));
    Ok(())
}
