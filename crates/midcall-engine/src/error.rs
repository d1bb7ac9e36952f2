//! A mistake of the engine's user, or a fault of its store. What a model should hear of is a result, never an error.

use midcall_core::call::CallError;
use midcall_core::fault::Faults;
use midcall_core::ledger::Rejection;
use midcall_store::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Definition(#[from] Faults),
    #[error("a call with this id exists")]
    CallExists,
    #[error("the call has ended")]
    CallEnded,
    #[error("{0} exists already")]
    Exists(String),
    #[error("{0}")]
    ReadOnly(String),
    #[error("only an invocation that is `unknown` can be settled")]
    NotUnknown,
    #[error("the key is missing, wrong or revoked")]
    Unauthenticated,
    #[error("this tenant is suspended")]
    Suspended,
    #[error("too many requests; slow down")]
    RateLimited,
    #[error("a call has at most 16 open streams")]
    TooManyStreams,
    #[error("midcall is shutting down; nothing was sent")]
    Stopping,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::CallEnded => Self::CallEnded,
            Rejection::NoSuchEntry => Self::NotFound("invocation"),
            Rejection::NotUnknown => Self::NotUnknown,
            Rejection::Invalid(error) => error.into(),
        }
    }
}
