//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::items::{self, Generation, Item, ItemContent};
use super::{Declaration, FormatError, Provider, ToolCall, ToolOutput};
use crate::schema;

/// `format=anthropic`
pub struct Anthropic;

impl Provider for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn tools(&self, tools: &[Declaration]) -> Vec<Value> {
        let declare = |tool: &Declaration| {
            let input_schema = schema::portable(tool.parameters);
            json!({"name": tool.name, "description": tool.description, "input_schema": input_schema})
        };
        tools.iter().map(declare).collect()
    }

    fn read_calls(&self, body: Value) -> Result<Vec<ToolCall>, FormatError> {
        items::read(body, generation, |mut item| {
            if item.text("type") == Some("tool_use") {
                let id = item.require("id")?;
                return item.into_call(Some(id), "input");
            }
            let is_message = matches!(item.text("type"), None | Some("message"));
            match item.take(&["content"]) {
                Some(blocks @ Value::Array(_)) if is_message => Ok(ItemContent::Inside(blocks)),
                _ => item.skip("blocks of type `tool_use`"),
            }
        })
    }

    fn results(&self, results: &[ToolOutput]) -> Vec<Value> {
        let block = |result: &ToolOutput| {
            json!({
                "type": "tool_result",
                "tool_use_id": result.id.unwrap_or(""),
                "content": result.output,
                "is_error": result.is_error,
            })
        };
        results.iter().map(block).collect()
    }
}

fn generation(message: &Item) -> Option<Generation> {
    match message.text("stop_reason")? {
        "tool_use" | "end_turn" | "pause_turn" => Some(Generation::Finished),
        _ => Some(Generation::CutOff),
    }
}
