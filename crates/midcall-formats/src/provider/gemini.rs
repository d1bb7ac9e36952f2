//! Google's Gemini API, Live included. Its Python SDK writes field names in snake case, so both spellings are read.

use serde_json::{Value, json};

use super::items::{self, Generation, Item, ItemContent};
use super::{Declaration, FormatError, Provider, ToolCall, ToolOutput};
use crate::schema;

const WRAPPERS: &[&str] =
    &["content", "parts", "functionCall", "function_call", "toolCall", "tool_call", "functionCalls", "function_calls"];

const CANCELLATIONS: &[&str] = &["toolCallCancellation", "tool_call_cancellation"];

/// `format=gemini`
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
        items::read(body, generation, |mut item| {
            if item.has("type") || item.has("arguments") || item.has("tool_calls") {
                item.skip("parts with `functionCall`, or a Live `toolCall`")
            } else if let Some(candidates) = item.take(&["candidates"]) {
                Ok(items::first_choice(candidates))
            } else if let Some(inner) = item.take(WRAPPERS) {
                Ok(ItemContent::Inside(inner))
            } else if item.has("name") || item.has("args") {
                let id = item.text("id").map(str::to_owned);
                item.into_call(id, "args")
            } else {
                item.skip("parts with `functionCall`, or a Live `toolCall`")
            }
        })
    }

    fn read_cancels(&self, body: &Value) -> Vec<String> {
        let messages = body.as_array().map_or(std::slice::from_ref(body), Vec::as_slice);
        let cancellations = messages.iter().flat_map(|message| CANCELLATIONS.iter().map(|key| &message[key]));
        let ids = cancellations.filter_map(|cancellation| cancellation["ids"].as_array()).flatten();
        ids.filter_map(Value::as_str).map(str::to_owned).collect()
    }

    fn results(&self, results: &[ToolOutput]) -> Vec<Value> {
        let part = |result: &ToolOutput| {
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

/// A candidate has a finish reason, and a call whose arguments are streamed comes in pieces.
fn generation(item: &Item) -> Option<Generation> {
    if item.get(&["willContinue", "will_continue"]) == Some(&Value::Bool(true)) {
        return Some(Generation::Streaming);
    }
    let pieces = item.get(&["partialArgs", "partial_args"]).and_then(Value::as_array);
    if pieces.is_some_and(|pieces| !pieces.is_empty()) {
        return Some(Generation::CutOff);
    }
    let is_normal_end = match item.get(&["finishReason", "finish_reason"])? {
        Value::String(name) => matches!(&*name.to_ascii_uppercase(), "STOP" | "FINISH_REASON_UNSPECIFIED" | ""),
        // Protobuf's JSON may give those two by number.
        number => matches!(number.as_u64(), Some(0 | 1)),
    };
    (!is_normal_end).then_some(Generation::CutOff)
}
