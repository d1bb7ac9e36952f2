//! What a runtime hears over time: lines to say while it waits, background results, and outcomes that the model missed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::Stream;
use futures_util::stream::try_unfold;
use midcall_core::call::CallState;
use midcall_core::ledger::{Event, Ledger, Published};
use midcall_core::outcome::ToolResult;
use midcall_core::tool::Tool;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::invoke::{self, Cause, Invocation, Pending};
use crate::live::Held;
use crate::{Call, Error, Result};

/// A signal can be missed while a node is cut off from the database.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// What an invocation has for the runtime.
#[expect(clippy::large_enum_variant, reason = "most streams hold one result and no line")]
pub enum Progress {
    /// A line to say while it runs.
    Speak(String),
    /// Its result.
    Done(ToolResult),
}

/// An event of a call's stream. The numbers are what to resume after.
pub enum CallEvent {
    /// A background tool's result.
    Result(i64, Box<ToolResult>),
    /// An action whose result the model has not seen has ended, or has been settled. The result has its `arguments`.
    Outcome(i64, Box<ToolResult>),
    /// The call has ended, and the stream with it.
    Ended,
}

/// An invocation under way, and the lines that it has yet to say.
struct SpeakingInvocation {
    call: Call,
    tool: Option<Arc<Tool>>,
    arguments: Value,
    started: Instant,
    pending: Pending,
    next_line: usize,
}

/// One of a call's open streams.
struct EventStream {
    call: Call,
    live: Held,
    after: i64,
}

impl Drop for EventStream {
    fn drop(&mut self) {
        self.live.activity.close_stream();
    }
}

impl Call {
    /// As [`invoke`](Self::invoke), with each of the tool's `speak_during` lines that falls due before the result.
    pub async fn invoke_speaking(
        &self,
        invocation: Invocation,
    ) -> Result<impl Stream<Item = Result<Progress>> + Send + use<>> {
        let started = Instant::now();
        let catalog = self.tenant().catalog().await?;
        let tool = catalog.named(&invocation.name).filter(|tool| !tool.internal || invocation.internal).cloned();
        let has_lines = tool.as_ref().is_some_and(|tool| !tool.lines.is_empty());
        let arguments = if has_lines { invocation.arguments.clone() } else { Value::Null };
        let pending = invoke::begin(self, vec![invocation], Cause::Runtime);
        let speaking = SpeakingInvocation { call: self.clone(), tool, arguments, started, pending, next_line: 0 };
        Ok(try_unfold(Some(speaking), |speaking| async move {
            match speaking {
                Some(speaking) => speaking.next().await.map(Some),
                None => Ok(None),
            }
        }))
    }

    /// The call's events, from the one `after` a sequence number. A background result counts as seen once it is given.
    /// The stream closes with [`CallEvent::Ended`], or without it when the engine stops.
    pub async fn events(&self, after: i64) -> Result<impl Stream<Item = Result<CallEvent>> + Send + use<>> {
        let live = self.hold();
        let key = self.read(|ledger| ledger.call().key).await?;
        if !live.activity.open_stream() {
            return Err(Error::TooManyStreams);
        }
        Ok(try_unfold(Some(EventStream { call: self.restricted_to(key), live, after }), |stream| async move {
            let Some(mut stream) = stream else { return Ok(None) };
            Ok(stream.next().await?.map(|event| match event {
                CallEvent::Ended => (event, None),
                _ => (event, Some(stream)),
            }))
        }))
    }
}

impl SpeakingInvocation {
    /// Waits for the next line or the result. After a line, it gives itself back.
    async fn next(mut self) -> Result<(Progress, Option<Self>)> {
        loop {
            let next = self.tool.as_deref().and_then(|tool| Some((tool, tool.lines.get(self.next_line)?)));
            self.next_line += 1;
            let speaking = async {
                let Some((tool, (after, line))) = next else { return std::future::pending().await };
                sleep_until(self.started + *after).await;
                let arguments = tool.parameters.accept(self.arguments.clone()).unwrap_or_default();
                let say = |call: CallState| tool.say(line, &arguments, &call.without_secrets());
                self.call.state_for_text(|_| false).await.map(say).unwrap_or_default()
            };
            let line = tokio::select! {
                biased;
                reply = self.pending.reply() => {
                    let result = reply?.deliver();
                    self.pending.finish().await;
                    return Ok((Progress::Done(result), None));
                }
                line = speaking => line,
            };
            // Nobody wants to hear "one moment" about something that they have interrupted.
            if !self.pending.is_stopped() && !line.trim().is_empty() {
                self.pending.detach();
                return Ok((Progress::Speak(line), Some(self)));
            }
        }
    }
}

impl EventStream {
    /// None once the engine is stopping.
    async fn next(&mut self) -> Result<Option<CallEvent>> {
        let call = &self.call;
        let tenant = self.call.tenant();
        loop {
            let published = self.live.ledger.published();
            let state = |ledger: &Ledger| (ledger.call().clone(), ledger.head().stream_length);
            let (stored, length) = call.read(state).await?;
            let next = if length > self.after { tenant.scope().published(stored.key, self.after).await? } else { None };
            if let Some(Published { sequence, invocation, result }) = next {
                self.after = sequence;
                if result.arguments.is_some() {
                    return Ok(Some(CallEvent::Outcome(sequence, Box::new(result))));
                }
                call.apply(Event::Delivered { id: invocation, status: result.status }, None).await?;
                return Ok(Some(CallEvent::Result(sequence, Box::new(result))));
            }
            if stored.record.ended_at.is_some() && length <= self.after {
                return Ok(Some(CallEvent::Ended));
            }
            tokio::select! {
                () = published => {}
                () = sleep(POLL_INTERVAL) => {}
                () = tenant.node().stopping.cancelled() => return Ok(None),
            }
        }
    }
}
