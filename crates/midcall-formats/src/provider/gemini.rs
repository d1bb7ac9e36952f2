//! Google's Gemini API, Live included. Its Python SDK writes field names in snake case, so both spellings are read.

use serde_json::{Value, json};

use super::items::{self, Found};
use super::{Declaration, FormatError, Provider, ToolCall, ToolResult};
use crate::schema;

const WRAPPERS: &[&str] =
    &["content", "parts", "functionCall", "function_call", "toolCall", "tool_call", "functionCalls", "function_calls"];

pub struct Gemini;

impl Provider for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn tools(&self, tools: &[Declaration]) -> Vec<Value> {
        // Gemini refuses a tool object that declares nothing.
        if tools.is_empty() {
            return Vec::new();
        }
        let declare = |tool: &Declaration| {
            let mut declaration = json!({"name": tool.name, "description": tool.description});
            if let Some(parameters) = schema::gemini(&schema::portable(tool.parameters)) {
                declaration["parameters"] = parameters;
            }
            declaration
        };
        vec![json!({"functionDeclarations": tools.iter().map(declare).collect::<Value>()})]
    }

    fn read_calls(&self, body: Value) -> Result<Vec<ToolCall>, FormatError> {
        items::read(body, |mut item| {
            if item.has("type") || item.has("arguments") || item.has("tool_calls") {
                item.skip("parts with `functionCall`, or a Live `toolCall`")
            } else if let Some(candidates) = item.take(&["candidates"]) {
                Ok(items::first_choice(candidates))
            } else if let Some(inner) = item.take(WRAPPERS) {
                Ok(Found::Inside(inner))
            } else if item.has("name") || item.has("args") {
                let id = item.text("id").map(str::to_owned);
                item.into_call(id, "args")
            } else {
                item.skip("parts with `functionCall`, or a Live `toolCall`")
            }
        })
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Value> {
        let part = |result: &ToolResult| {
            let output: Value = serde_json::from_str(result.output).unwrap_or_else(|_| result.output.into());
            // Gemini reads the keys `output` and `error`. A failure's output already has the second.
            let response = match result.is_error {
                true if output.get("error").is_some() => output,
                true => json!({"error": output}),
                false => json!({"output": output}),
            };
            let mut answer = json!({"name": result.name, "response": response});
            if let Some(id) = result.id {
                answer["id"] = id.into();
            }
            json!({"functionResponse": answer})
        };
        results.iter().map(part).collect()
    }
}
