//! What a runtime hears over time: lines to say while it waits, and the results of background tools.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::Stream;
use futures_util::stream::try_unfold;
use midcall_core::outcome::ToolResult;
use tokio::time::{Instant, sleep, sleep_until};

use crate::invoke::{self, Invocation};
use crate::{Call, Result};

/// A signal can be missed while a node is cut off from the database.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

pub enum Progress {
    Speak(String),
    Done(ToolResult),
}

pub enum CallEvent {
    /// With the sequence number to resume after.
    Result(i64, Box<ToolResult>),
    Ended,
}

impl Call {
    /// As [`invoke`](Self::invoke), with each of the tool's `speak_during` lines that falls due before the result.
    pub async fn invoke_speaking(
        &self,
        invocation: Invocation,
    ) -> Result<impl Stream<Item = Result<Progress>> + Send + use<>> {
        let (start, catalog, mut lines) = (Instant::now(), self.tenant.catalog().await?, VecDeque::new());
        if let Some(tool) = catalog.tool(&invocation.name).filter(|tool| !tool.lines.is_empty()) {
            let stored = self.stored().await?;
            lines.extend(
                tool.lines
                    .iter()
                    .map(|(after, line)| (start + *after, line.say(&stored)))
                    .filter(|(_, line)| !line.trim().is_empty()),
            );
        }
        Ok(try_unfold(Some((invoke::begin(self, invocation), lines)), move |state| async move {
            let Some((mut pending, mut lines)) = state else { return Ok(None) };
            loop {
                let next = lines.pop_front();
                tokio::select! {
                    biased;
                    answer = &mut pending => return Ok(Some((Progress::Done(answer?.deliver()), None))),
                    () = sleep_until(next.as_ref().map_or(start, |(due, _)| *due)), if next.is_some() => {}
                }
                // Nobody wants to hear "one moment" about something that they have interrupted.
                if let Some((_, line)) = next.filter(|_| !pending.is_stopped()) {
                    return Ok(Some((Progress::Speak(line), Some((pending.detached(), lines)))));
                }
            }
        }))
    }

    /// The results of background tools, from the one `after` a sequence number. A result counts as seen once it is
    /// given. The stream closes with [`CallEvent::Ended`], or without it when the engine stops.
    pub async fn events(&self, after: i64) -> Result<impl Stream<Item = Result<CallEvent>> + Send + use<>> {
        let presence = self.tenant.0.live.enter(&self.id, None);
        let call = Self { only: Some(self.stored().await?.key), ..self.clone() };
        Ok(try_unfold(Some((call, presence, after)), |state| async move {
            let Some((call, presence, after)) = state else { return Ok(None) };
            let event = call.next_event(&presence.changed, after).await?;
            Ok(event.map(|event| match event {
                CallEvent::Result(sequence, _) => (event, Some((call, presence, sequence))),
                CallEvent::Ended => (event, None),
            }))
        }))
    }

    async fn next_event(&self, changed: &tokio::sync::Notify, after: i64) -> Result<Option<CallEvent>> {
        let scope = self.tenant.scope();
        loop {
            let changed = changed.notified();
            let stored = self.stored().await?;
            if let Some((sequence, invocation, result)) = scope.background_result(stored.key, after).await? {
                scope.mark(invocation, Some((result.status, stored.record.turn)), false).await?;
                return Ok(Some(CallEvent::Result(sequence, Box::new(result))));
            }
            if stored.record.ended_at.is_some() {
                return Ok(Some(CallEvent::Ended));
            }
            tokio::select! {
                () = changed => {}
                () = sleep(LOOK_AGAIN) => {}
                () = self.tenant.0.node.stopping.cancelled() => return Ok(None),
            }
        }
    }
}
