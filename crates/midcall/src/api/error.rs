//! The engine's errors as statuses and codes.

use std::sync::atomic::{AtomicI64, Ordering};

use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use midcall_engine::Error;
use midcall_store::StoreError;
use schemars::JsonSchema;
use serde::Serialize;

use super::reply::{self, Reply};

#[derive(Debug, Serialize, JsonSchema)]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Refusal {
    pub error: ApiError,
}

impl ApiError {
    /// An error with this status and this stable code.
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string() }
    }

    /// A 400.
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    /// A 403.
    pub fn forbidden(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    /// The response, with the header that its status calls for.
    pub fn reply(self) -> Reply {
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        let mut reply = reply::json(self.status, &Refusal { error: self });
        reply.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        reply
    }
}

/// An outage fails every request, and a line for each would bury the rest of the log.
fn log_once_a_second(cause: &StoreError) {
    static LOGGED_AT: AtomicI64 = AtomicI64::new(0);
    let second = midcall_store::now().seconds();
    if LOGGED_AT.swap(second, Ordering::Relaxed) != second {
        tracing::error!(%cause, "a request was refused");
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::Invalid(_) => return Self::invalid(error),
            Error::Definition(_) => (StatusCode::BAD_REQUEST, "invalid_definition"),
            Error::Unauthenticated => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Error::Suspended => (StatusCode::FORBIDDEN, "suspended"),
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Error::CallExists => (StatusCode::CONFLICT, "call_exists"),
            Error::CallEnded => (StatusCode::CONFLICT, "call_ended"),
            Error::Exists(_) => (StatusCode::CONFLICT, "exists"),
            Error::ReadOnly(_) => (StatusCode::CONFLICT, "read_only"),
            Error::NotUnknown => (StatusCode::CONFLICT, "not_unknown"),
            Error::RateLimited | Error::TooManyStreams => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
            Error::Stopping => (StatusCode::SERVICE_UNAVAILABLE, "shutting_down"),
            // The cause can name the operator's files and hosts, so it goes to the log and not to the tenant.
            Error::Store(cause) => {
                log_once_a_second(cause);
                let message = "the store cannot be used just now, as when its disk is full or its database is away; \
                    nothing was sent";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message);
            }
        };
        Self::new(status, code, error)
    }
}
