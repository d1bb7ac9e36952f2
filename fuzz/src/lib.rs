//! What the targets share. Inputs are text, with a line of `~` between their parts.

use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::document::ParsedFile;
use midcall_core::fault::Faults;
use midcall_core::load::{self, Fallbacks};
use midcall_core::request::Input;
use midcall_core::template::Arguments;
use serde_json::Value;

/// Stands in every environment variable's value, so that a leak can be found.
pub const MARKER: &str = "q7hidden0from0all7q";

pub fn two_parts(input: &str) -> (&str, &str) {
    input.split_once("\n~\n").unwrap_or((input, ""))
}

pub fn load(document: &ParsedFile) -> Result<Catalog, Faults> {
    let value = |name: &str| if name.ends_with("URL") { format!("https://{MARKER}.example") } else { MARKER.into() };
    load::file(document, &|name| Some(value(name)), &Fallbacks::default())
}

/// A call whose variable `v` has this value.
pub fn call_with(value: &str) -> CallState {
    let mut call = CallState::default();
    call.record.vars.insert("v".into(), value.into());
    call
}

pub fn input<'a>(call: &'a CallState, arguments: &'a Arguments) -> Input<'a> {
    Input { name: "tool", call, arguments, turn: 1, tool_call_id: None, idempotency_key: "key" }
}

/// Every value that holds no other.
pub fn scalars(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Object(fields) => fields.values().flat_map(scalars).collect(),
        scalar => vec![scalar],
    }
}
