//! The runtime's end of an invocation.
//!
//! The invocation runs inside whoever awaits it, which costs no task. When that one goes away, with its answer or by
//! hanging up, what remains becomes a task, so a write that was sent is always seen through.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use midcall_core::outcome::ToolResult;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result};

/// A result that does not count as seen until it is delivered.
pub struct Answer {
    pub(super) result: ToolResult,
    pub(super) receipt: Option<oneshot::Sender<()>>,
}

impl Answer {
    pub fn deliver(self) -> ToolResult {
        if let Some(receipt) = self.receipt {
            let _ = receipt.send(());
        }
        self.result
    }
}

pub struct Pending {
    pub(super) work: Option<BoxFuture<'static, ()>>,
    pub(super) answer: oneshot::Receiver<Result<Answer>>,
    pub(super) stop: CancellationToken,
}

impl Pending {
    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Lets the work go on while nobody polls this, as when a slow client is being written to.
    pub fn detached(mut self) -> Self {
        self.detach();
        self
    }

    fn detach(&mut self) {
        if let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}

impl Future for Pending {
    type Output = Result<Answer>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.work.take_if(|work| work.poll_unpin(context).is_ready());
        // Work that runs here can only answer here, so there is nothing to be woken for.
        if self.work.is_some() && self.answer.is_empty() {
            return Poll::Pending;
        }
        self.answer.poll_unpin(context).map(|answer| answer.unwrap_or(Err(Error::Stopping)))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.answer.is_terminated() {
            self.stop.cancel();
        }
        self.detach();
    }
}
