//! The Model Context Protocol's tools, calls and results, for a runtime that serves MCP itself.

use serde_json::{Value, json};

use super::items::{self, ItemContent};
use super::{Declaration, FormatError, Provider, ToolCall, ToolOutput};
use crate::schema;

/// `format=mcp`
pub struct Mcp;

impl Provider for Mcp {
    fn name(&self) -> &'static str {
        "mcp"
    }

    fn tools(&self, tools: &[Declaration]) -> Vec<Value> {
        let declare = |tool: &Declaration| {
            json!({
                "name": tool.name,
                "description": tool.description,
                "inputSchema": input_schema(tool.parameters),
                "annotations": {
                    "readOnlyHint": tool.read_only,
                    "destructiveHint": !tool.read_only,
                    "idempotentHint": tool.read_only || tool.idempotent,
                    "openWorldHint": true,
                },
            })
        };
        tools.iter().map(declare).collect()
    }

    fn read_calls(&self, body: Value) -> Result<Vec<ToolCall>, FormatError> {
        items::read(
            body,
            |_| None,
            |mut item| match item.text("method") {
                Some("tools/call") => Ok(ItemContent::Inside(item.take(&["params"]).unwrap_or_default())),
                Some(_) => Ok(ItemContent::Nothing),
                None if item.has("type") => item.skip("a `tools/call` request or its `params`"),
                // A JSON-RPC id is no tool-call id: every client counts from the same start.
                None => item.into_call(None, "arguments"),
            },
        )
    }

    fn results(&self, results: &[ToolOutput]) -> Vec<Value> {
        results
            .iter()
            .map(|result| json!({"content": [{"type": "text", "text": result.output}], "isError": result.is_error}))
            .collect()
    }
}

/// MCP takes all of JSON Schema, and asks servers to pass it on whole.
fn input_schema(parameters: &Value) -> Value {
    let mut written = parameters.as_object().cloned().unwrap_or_default();
    written.insert("type".into(), "object".into());
    // Clients of the 2025 revisions want an object for each property, where JSON Schema also allows a boolean.
    if let Value::Object(properties) = written.entry("properties").or_insert_with(|| json!({})) {
        properties.retain(|_, property| property != false);
        properties.values_mut().filter(|property| **property == true).for_each(|property| *property = json!({}));
    }
    let mut written = Value::Object(written);
    schema::remove_extensions(&mut written);
    written
}
