//! What a runtime hears over time: lines to say while it waits, background results, and outcomes that the model missed.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::Stream;
use futures_util::stream::try_unfold;
use midcall_core::call::CallState;
use midcall_core::ledger::{Event, Ledger, Published};
use midcall_core::outcome::ToolResult;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::invoke::{self, Cause, Invocation};
use crate::live::Held;
use crate::{Call, Error, Result};

/// A signal can be missed while a node is cut off from the database.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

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

/// One of a call's open streams.
struct Listener {
    call: Call,
    live: Held,
    after: i64,
}

impl Drop for Listener {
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
        let (start, catalog) = (Instant::now(), self.tenant().catalog().await?);
        let tool = catalog.named(&invocation.name).filter(|tool| !tool.internal || invocation.internal).cloned();
        let due: VecDeque<_> = (0..tool.as_ref().map_or(0, |tool| tool.lines.len())).collect();
        let arguments = if due.is_empty() { Value::Null } else { invocation.arguments.clone() };
        let state = (self.clone(), tool, arguments, invoke::begin(self, vec![invocation], Cause::Runtime), due);
        Ok(try_unfold(Some(state), move |state| async move {
            let Some((call, tool, arguments, mut pending, mut due)) = state else { return Ok(None) };
            loop {
                let next =
                    tool.as_deref().zip(due.pop_front()).and_then(|(tool, index)| Some((tool, tool.lines.get(index)?)));
                let speaking = async {
                    let Some((tool, (after, line))) = next else { return std::future::pending().await };
                    sleep_until(start + *after).await;
                    let arguments = tool.parameters.accept(arguments.clone()).unwrap_or_default();
                    let say = |call: CallState| tool.say(line, &arguments, &call.without_secrets());
                    call.for_words(|_| false).await.map(say).unwrap_or_default()
                };
                let line = tokio::select! {
                    biased;
                    reply = pending.reply() => {
                        let result = reply?.deliver();
                        pending.finish().await;
                        return Ok(Some((Progress::Done(result), None)));
                    }
                    line = speaking => line,
                };
                // Nobody wants to hear "one moment" about something that they have interrupted.
                if !pending.is_stopped() && !line.trim().is_empty() {
                    pending.detach();
                    return Ok(Some((Progress::Speak(line), Some((call, tool, arguments, pending, due)))));
                }
            }
        }))
    }

    /// The call's events, from the one `after` a sequence number. A background result counts as seen once it is given.
    /// The stream closes with [`CallEvent::Ended`], or without it when the engine stops.
    pub async fn events(&self, after: i64) -> Result<impl Stream<Item = Result<CallEvent>> + Send + use<>> {
        let (live, key) = (self.hold(), self.read(|ledger| ledger.call().key).await?);
        if !live.activity.open_stream() {
            return Err(Error::TooManyStreams);
        }
        Ok(try_unfold(Some(Listener { call: self.only(key), live, after }), |listener| async move {
            let Some(mut listener) = listener else { return Ok(None) };
            Ok(listener.next().await?.map(|event| match event {
                CallEvent::Ended => (event, None),
                _ => (event, Some(listener)),
            }))
        }))
    }
}

impl Listener {
    async fn next(&mut self) -> Result<Option<CallEvent>> {
        let (call, tenant) = (&self.call, self.call.tenant());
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
                () = sleep(LOOK_AGAIN) => {}
                () = tenant.node().stopping.cancelled() => return Ok(None),
            }
        }
    }
}
