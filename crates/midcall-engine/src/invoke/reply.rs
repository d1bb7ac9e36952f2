//! The runtime's end of an invocation.
//!
//! Invocations run inside whoever awaits them, which costs no task. When that one goes away, with the results or by
//! hanging up, what remains becomes a task, so a write that was sent is always seen through.

use std::future::poll_fn;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use midcall_core::outcome::ToolResult;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result};

/// A result that does not count as seen until it is delivered.
pub struct Reply {
    result: ToolResult,
    receipt: Option<oneshot::Sender<()>>,
}

impl Reply {
    /// Takes the result, which then counts as seen by the model.
    pub fn deliver(self) -> ToolResult {
        if let Some(receipt) = self.receipt {
            let _ = receipt.send(());
        }
        self.result
    }
}

/// Gives the runtime its one reply.
pub struct Replier(Option<oneshot::Sender<Result<Reply>>>);

impl Replier {
    /// Whether the runtime is still waiting for one.
    pub fn is_awaited(&self) -> bool {
        self.0.is_some()
    }

    /// Replies without asking whether the result was taken.
    pub fn reply(&mut self, result: ToolResult) {
        self.send(Ok(Reply { result, receipt: None }));
    }

    /// Replies, and gives a receiver that succeeds if the runtime takes the result, and fails if it does not.
    pub fn reply_for_receipt(&mut self, result: ToolResult) -> oneshot::Receiver<()> {
        let (receipt, taken) = oneshot::channel();
        self.send(Ok(Reply { result, receipt: Some(receipt) }));
        taken
    }

    /// Replies with an error, which means that nothing was sent.
    pub fn fail(&mut self, error: Error) {
        self.send(Err(error));
    }

    fn send(&mut self, reply: Result<Reply>) {
        if let Some(sender) = self.0.take() {
            let _ = sender.send(reply);
        }
    }
}

/// One reply that is waited for. Dropping it before that has come is hanging up.
pub struct Awaited {
    receiver: oneshot::Receiver<Result<Reply>>,
    reply: Option<Result<Reply>>,
    stop: CancellationToken,
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if !self.receiver.is_terminated() {
            self.stop.cancel();
        }
    }
}

/// The two ends of one reply. `stop` is cancelled if the runtime hangs up before it.
pub fn channel(stop: CancellationToken) -> (Replier, Awaited) {
    let (sender, receiver) = oneshot::channel();
    (Replier(Some(sender)), Awaited { receiver, reply: None, stop })
}

/// The invocations of one message, under way.
pub struct Pending {
    work: Option<BoxFuture<'static, ()>>,
    awaited: Vec<Awaited>,
}

impl Pending {
    pub fn new(work: BoxFuture<'static, ()>, awaited: Vec<Awaited>) -> Self {
        Self { work: Some(work), awaited }
    }

    /// Waits until every invocation has its reply. It loses nothing by being dropped and called again.
    pub async fn replies(&mut self) -> Vec<Result<Reply>> {
        poll_fn(|context| self.poll_replies(context)).await;
        self.awaited.iter_mut().filter_map(|awaited| awaited.reply.take()).collect()
    }

    /// The same, for one invocation.
    pub async fn reply(&mut self) -> Result<Reply> {
        poll_fn(|context| self.poll_replies(context)).await;
        self.awaited.first_mut().and_then(|awaited| awaited.reply.take()).unwrap_or(Err(Error::Stopping))
    }

    fn poll_replies(&mut self, context: &mut Context) -> Poll<()> {
        self.poll_work(context);
        // Work that runs here can only reply here, so there is nothing to be woken for.
        let runs_here = self.work.is_some();
        for awaited in self.awaited.iter_mut().filter(|awaited| !awaited.receiver.is_terminated()) {
            if runs_here && awaited.receiver.is_empty() {
                continue;
            }
            if let Poll::Ready(reply) = awaited.receiver.poll_unpin(context) {
                awaited.reply = Some(reply.unwrap_or(Err(Error::Stopping)));
            }
        }
        if self.awaited.iter().all(|awaited| awaited.receiver.is_terminated()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    fn poll_work(&mut self, context: &mut Context) {
        let Some(work) = &mut self.work else { return };
        if work.poll_unpin(context).is_ready() {
            self.work = None;
        }
    }

    /// Lets the work note what has been delivered, so that the runtime's very next invocation finds that known.
    pub async fn finish(mut self) {
        poll_fn(|context| {
            self.poll_work(context);
            Poll::Ready(())
        })
        .await;
    }

    /// Whether the invocations have been cancelled.
    pub fn is_stopped(&self) -> bool {
        self.awaited.iter().all(|awaited| awaited.stop.is_cancelled())
    }

    /// Lets the work go on while nobody polls this, as when a slow client is being written to.
    pub fn detach(&mut self) {
        if let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.awaited.clear();
        self.detach();
    }
}
