//! The ways in which one attempt can end.

use futures_util::future::BoxFuture;
use midcall_core::outcome::Code;
use midcall_core::response::Response;
use midcall_core::retry::FailureKind;
use midcall_egress::{Answer, SendError};

/// A request that is out, and whose answer has not begun.
pub type Sending = BoxFuture<'static, Result<Answer, SendError>>;

/// How an attempt ended.
pub enum EndpointReply {
    Answered(Response),
    /// An action got this 2xx status, and then its body was lost or late.
    BodyLost(u16),
    /// This 2xx status came, but the node had no room or time for the body.
    Unread(u16),
    Failed(Code),
    /// An action was sent and the deadline came. Its answer may still.
    Overdue(Sending),
}

/// An attempt that did not succeed.
pub struct AttemptError {
    /// What the exchange ends with if there is no other attempt.
    pub reply: EndpointReply,
    pub kind: FailureKind,
    /// For the log.
    pub cause: Option<String>,
}

impl AttemptError {
    /// A failure with no answer. `cause` is for the log.
    pub fn new(code: Code, kind: FailureKind, cause: impl ToString) -> Self {
        Self { reply: EndpointReply::Failed(code), kind, cause: Some(cause.to_string()) }
    }

    /// The invocation was cancelled.
    pub fn cancelled() -> Self {
        Self::new(Code::Cancelled, FailureKind::Stopped, "cancelled")
    }

    /// The request was sent, and the deadline came before its answer.
    pub fn timed_out() -> Self {
        Self::new(Code::Timeout, FailureKind::TimedOut, "no answer came before the deadline")
    }

    /// The deadline came before the request was sent.
    pub fn too_late_to_send() -> Self {
        Self::new(Code::Timeout, FailureKind::Stopped, "the deadline came before the request could be sent")
    }

    /// For a failure after a redirect that followed the action. The action may be done, whatever this failure was.
    pub fn after_acting(self) -> Self {
        match self {
            Self { reply: EndpointReply::Overdue(_), .. } => Self::timed_out(),
            Self { kind: FailureKind::Stopped | FailureKind::TimedOut, .. } => {
                Self { kind: FailureKind::TimedOut, ..self }
            }
            _ => Self { kind: FailureKind::AfterRedirect, ..self },
        }
    }
}
