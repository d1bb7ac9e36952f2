//! What every import gives, and the parts that they all make tools from.

pub(crate) mod arguments;
pub(crate) mod text;
pub(crate) mod url;

use std::collections::BTreeSet;

use serde_json::Value;

/// As many as one tenant can load.
pub const MAX_TOOLS: usize = 1000;

/// These belong to HTTP itself, or midcall sends them.
const RESERVED_HEADERS: &[&str] = &[
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "idempotency-key",
    "midcall-call-id",
    "midcall-signature",
];

/// A tools file, and how it came about.
#[derive(Debug)]
pub struct Import {
    pub file: Value,
    /// How many operations or tools were looked at, and how many of those are in the file.
    pub chosen: usize,
    pub imported: usize,
    pub notes: Vec<Note>,
    /// The environment variables that the file reads.
    pub environment: BTreeSet<String>,
}

/// An operation or a tool that was skipped, or lost something.
#[derive(Debug, PartialEq)]
pub struct Note {
    /// Such as `GET /pets/{id}`, or a tool's name.
    pub subject: String,
    pub skipped: bool,
    pub reason: String,
}

impl Note {
    /// For one that is not in the file.
    pub(crate) fn skipped(subject: impl ToString, reason: String) -> Self {
        Self { subject: subject.to_string(), skipped: true, reason }
    }

    /// For one that is in the file, with a difference.
    pub(crate) fn remark(subject: impl ToString, reason: String) -> Self {
        Self { subject: subject.to_string(), skipped: false, reason }
    }
}

/// Why something cannot be a tool.
pub(crate) type Skip = String;

pub(crate) fn is_reserved_header(name: &str) -> bool {
    RESERVED_HEADERS.iter().any(|reserved| name.eq_ignore_ascii_case(reserved))
}
