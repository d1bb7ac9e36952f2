//! OpenAI's Realtime API. Its items are those of Responses, but it has no strict mode.

use serde_json::{Value, json};

use super::openai_responses::OpenAiResponses;
use super::{Declaration, FormatError, Provider, ToolCall, ToolOutput};
use crate::schema;

/// `format=openai-realtime`
pub struct OpenAiRealtime;

impl Provider for OpenAiRealtime {
    fn name(&self) -> &'static str {
        "openai-realtime"
    }

    fn tools(&self, tools: &[Declaration]) -> Vec<Value> {
        let declare = |tool: &Declaration| {
            let parameters = schema::portable(tool.parameters);
            json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": parameters})
        };
        tools.iter().map(declare).collect()
    }

    fn read_calls(&self, body: Value) -> Result<Vec<ToolCall>, FormatError> {
        let mut calls = OpenAiResponses.read_calls(body)?;
        // Realtime needs no result for an interrupted call, and answering one would talk over the caller.
        calls.retain(|call| !call.cut_off);
        Ok(calls)
    }

    fn results(&self, results: &[ToolOutput]) -> Vec<Value> {
        OpenAiResponses.results(results)
    }
}
