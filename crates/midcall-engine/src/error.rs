//! A mistake of the engine's user, or a fault of its store. What a model should hear of is a result, never an error.

use midcall_core::call::CallError;
use midcall_core::fault::Faults;
use midcall_core::ledger::Rejection;
use midcall_store::StoreError;

/// Why the engine did not do what it was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// There is no such thing, or it is another tenant's.
    #[error("there is no such {0}")]
    NotFound(&'static str),
    /// A value in the request is not usable.
    #[error("{0}")]
    Invalid(String),
    /// A definition has faults, all of which are listed.
    #[error("{0}")]
    Definition(#[from] Faults),
    /// The id is another call's.
    #[error("a call with this id exists")]
    CallExists,
    /// Only a retry is answered after the end.
    #[error("the call has ended")]
    CallEnded,
    /// The name is taken.
    #[error("{0} exists already")]
    Exists(String),
    /// It comes from the tools file, or cannot be changed for another reason.
    #[error("{0}")]
    ReadOnly(String),
    /// The invocation's outcome is known already.
    #[error("only an invocation that is `unknown` can be settled")]
    NotUnknown,
    /// The key or the token stands for nobody.
    #[error("the key is missing, wrong or revoked")]
    Unauthenticated,
    /// The operator has suspended the tenant.
    #[error("this tenant is suspended")]
    Suspended,
    /// The tenant is over its limit for requests.
    #[error("too many requests; slow down")]
    RateLimited,
    /// The call has as many open streams as it may.
    #[error("a call has at most 16 open streams")]
    TooManyStreams,
    /// The node takes no new work.
    #[error("midcall is shutting down; nothing was sent")]
    Stopping,
    /// The database failed. Nothing was sent.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// Replaces a `NotFound` with `other`, and leaves any other error as it is.
    pub(crate) fn not_found_as(self, other: Self) -> Self {
        if matches!(self, Self::NotFound(_)) { other } else { self }
    }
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
