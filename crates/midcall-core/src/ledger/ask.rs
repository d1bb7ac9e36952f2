//! An invocation as it comes to the ledger.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use crate::catalog::Catalog;
use crate::id::InvocationId;
use crate::json;
use crate::outcome::{Code, Failure};
use crate::template::Arguments;
use crate::tool::Tool;

const LONGEST_NAME: usize = 128;

/// Who asked for an invocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Model,
    /// The runtime itself, which may use internal tools.
    Runtime,
    CallStart,
    CallEnd,
    /// The reconciling of an action in doubt.
    Reconcile,
    /// The tool with `steps` that has this entry.
    Step(InvocationId),
}

impl Origin {
    /// Whether someone outside midcall is waiting for the result.
    pub fn is_outside(self) -> bool {
        matches!(self, Self::Model | Self::Runtime)
    }
}

/// A digest of what a retry or a cancel names an invocation by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label(pub i64);

impl Label {
    /// For the model's `tool_call_id`.
    pub fn of_tool_call(id: &str) -> Self {
        Self(digest(&["tool call", id]).cast_signed())
    }

    /// For a protocol's own request id, which can be cancelled but marks no retry.
    pub fn of_request(id: &str) -> Self {
        Self(digest(&["request", id]).cast_signed())
    }
}

/// The same on every node and in every version, since it is stored.
pub(super) fn digest(parts: &[&str]) -> u64 {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let hash = hash.finalize();
    u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

/// A request to use a tool, with its arguments checked.
#[derive(Clone)]
pub struct Ask {
    pub id: InvocationId,
    /// The tool's own name, if there is such a tool.
    pub name: String,
    pub tool: Option<Arc<Tool>>,
    pub origin: Origin,
    pub tool_call_id: Option<String>,
    pub label: Option<Label>,
    /// The turn, if the runtime gave one.
    pub turn: Option<u32>,
    /// The arguments as they came.
    pub given: Option<Box<RawValue>>,
    /// The mended arguments, or why there are none. A refusal does not apply to a retry.
    pub arguments: Result<Arguments, Failure>,
    pub idempotency_key: String,
}

impl Ask {
    /// Finds the tool, and mends and checks the arguments.
    pub fn new(catalog: &Catalog, id: InvocationId, name: &str, given: Value, idempotency_key: String) -> Self {
        let unknown = Self::refused(catalog, id, name, &given, Failure::new(Code::UnknownTool, ""));
        match &unknown.tool {
            Some(tool) => Self { arguments: tool.parameters.accept(given), idempotency_key, ..unknown },
            None => unknown,
        }
    }

    /// One that is not to be run, although it may be the retry of one that was.
    pub fn refused(catalog: &Catalog, id: InvocationId, name: &str, given: &Value, refusal: Failure) -> Self {
        let tool = catalog.named(name).cloned();
        Self {
            id,
            name: tool.as_ref().map_or_else(|| json::prefix(name, LONGEST_NAME), |tool| &tool.name).to_owned(),
            tool,
            origin: Origin::Model,
            tool_call_id: None,
            label: None,
            turn: None,
            given: to_raw_value(given).ok(),
            arguments: Err(refusal),
            idempotency_key: String::new(),
        }
    }

    pub(super) fn given_text(&self) -> &str {
        self.given.as_deref().map_or("", RawValue::get)
    }

    /// The arguments as they came, if they are an object or the text of one.
    pub(super) fn given_fields(&self) -> Arguments {
        let given = json::parse(self.given_text()).unwrap_or_default();
        match given.as_str().and_then(json::parse).unwrap_or(given) {
            Value::Object(fields) => fields,
            _ => Arguments::new(),
        }
    }

    /// Whether it was refused for a limit. Such refusals come in floods, and so cost no write.
    pub fn is_rate_limited(&self) -> bool {
        self.arguments.as_ref().is_err_and(|refusal| refusal.code == Code::RateLimited)
    }
}
