//! What came of trying to send a request.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::Found;
use crate::json::Shape;
use crate::outcome::Outcome;

/// All that the ledger learns from an exchange with an endpoint.
#[derive(Clone, Debug)]
pub struct Ending {
    /// For the model.
    pub outcome: Outcome,
    /// For the log, where sensitive values make it differ.
    pub shown: Option<Outcome>,
    /// The body as the log may show it. None where that is the output, or where there was none.
    pub response: Option<String>,
    pub attempts: Vec<Attempt>,
    /// What a person should know beyond the error's code.
    pub hint: Option<String>,
    /// Whether a request left this node.
    pub sent: bool,
    /// One for each of the tool's `response_vars`, if a request was sent.
    pub found: Vec<Found>,
    /// The whole of a successful answer as JSON text, before `select` and `hide`. None unless it was asked for.
    pub body: Option<String>,
    /// What `body` was made from.
    pub shape: Shape,
    /// The values at the tool's sensitive paths.
    pub sensitive: Vec<Value>,
    /// The values at the paths of its secret variables, which `body` and `found` still have.
    pub secrets: Vec<Value>,
}

impl Ending {
    /// For an invocation that ends without an attempt.
    pub fn unsent(outcome: Outcome) -> Self {
        Self {
            outcome,
            shown: None,
            response: None,
            attempts: Vec::new(),
            hint: None,
            sent: false,
            found: Vec::new(),
            body: None,
            shape: Shape::Json,
            sensitive: Vec::new(),
            secrets: Vec::new(),
        }
    }
}

/// One try at an endpoint. Its times are in microseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredAttempt", into = "StoredAttempt")]
pub struct Attempt {
    /// From the start of the invocation.
    pub start: u32,
    pub dns: u32,
    pub connect: u32,
    pub tls: u32,
    pub wait: u32,
    pub body: u32,
    /// It went over a connection that was already open.
    pub reused: bool,
    pub http_status: Option<u16>,
    /// Why it failed.
    pub error: Option<String>,
}

/// Nearly every row of the log holds one, so it is stored without names.
type StoredAttempt = (u32, [u32; 5], bool, Option<u16>, Option<String>);

impl From<StoredAttempt> for Attempt {
    fn from((start, [dns, connect, tls, wait, body], reused, http_status, error): StoredAttempt) -> Self {
        Self { start, dns, connect, tls, wait, body, reused, http_status, error }
    }
}

impl From<Attempt> for StoredAttempt {
    fn from(Attempt { start, dns, connect, tls, wait, body, reused, http_status, error }: Attempt) -> Self {
        (start, [dns, connect, tls, wait, body], reused, http_status, error)
    }
}
