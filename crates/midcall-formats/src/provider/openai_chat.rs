//! OpenAI's Chat Completions, and the many servers that copy it.

use serde_json::{Value, json};

use super::items::{self, Generation, Item, ItemContent};
use super::{Declaration, FormatError, Provider, ToolCall, ToolOutput};
use crate::schema;

/// OpenAI's two, then those of Mistral, vLLM and DeepSeek. Other servers have many names for a normal end.
const EARLY_ENDS: &[&str] =
    &["length", "content_filter", "model_length", "error", "abort", "insufficient_system_resource"];

/// `format=openai-chat`
pub struct OpenAiChat;

impl Provider for OpenAiChat {
    fn name(&self) -> &'static str {
        "openai-chat"
    }

    fn tools(&self, tools: &[Declaration]) -> Vec<Value> {
        let declare = |tool: &Declaration| {
            let parameters = schema::portable(tool.parameters);
            json!({
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
            })
        };
        tools.iter().map(declare).collect()
    }

    fn read_calls(&self, body: Value) -> Result<Vec<ToolCall>, FormatError> {
        items::read(body, generation, |mut item| {
            if let Some(function) = item.take(&["function"]) {
                Item::new(function)?.into_call(Some(item.require("id")?), "arguments")
            } else if let Some(choices) = item.take(&["choices"]) {
                Ok(items::first_choice(choices))
            } else if let Some(inner) = item.take(&["message", "tool_calls"]) {
                Ok(ItemContent::Inside(inner))
            } else if item.has("delta") {
                Err(FormatError("a streamed chunk holds part of a tool call: send the finished message".into()))
            } else {
                item.skip("tool calls with `id` and `function`")
            }
        })
    }

    fn results(&self, results: &[ToolOutput]) -> Vec<Value> {
        results
            .iter()
            .map(|result| json!({"role": "tool", "tool_call_id": result.id.unwrap_or(""), "content": result.output}))
            .collect()
    }
}

fn generation(choice: &Item) -> Option<Generation> {
    EARLY_ENDS.contains(&choice.text("finish_reason")?).then_some(Generation::CutOff)
}
