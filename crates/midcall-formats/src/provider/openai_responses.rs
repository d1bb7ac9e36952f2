//! OpenAI's Responses API.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::items::{self, Generation, Item, ItemContent};
use super::{Declaration, FormatError, Provider, ToolCall, ToolOutput};
use crate::schema;

const ARGUMENTS_DONE: &str = "response.function_call_arguments.done";

/// `format=openai-responses`
pub struct OpenAiResponses;

impl Provider for OpenAiResponses {
    fn name(&self) -> &'static str {
        "openai-responses"
    }

    fn tools(&self, tools: &[Declaration]) -> Vec<Value> {
        let declare = |tool: &Declaration| {
            let portable = schema::portable(tool.parameters);
            let strict = schema::strict(&portable);
            // `strict` is always written: left out, this API makes optional arguments required.
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "strict": strict.is_some(),
                "parameters": strict.unwrap_or(portable),
            })
        };
        tools.iter().map(declare).collect()
    }

    fn read_calls(&self, body: Value) -> Result<Vec<ToolCall>, FormatError> {
        items::read(body, generation, |mut item| match item.text("type") {
            Some("function_call") => {
                let id = item.require("call_id")?;
                item.into_call(Some(id), "arguments")
            }
            // Only Realtime's form of this event says which call it ends.
            Some(ARGUMENTS_DONE) if item.has("call_id") => {
                let id = item.require("call_id")?;
                item.into_call(Some(id), "arguments")
            }
            kind => {
                // An item's own `output` is a result, not a list of items.
                let wrappers: &[&str] = if kind.is_some() { &["response", "item"] } else { &["output"] };
                match item.take(wrappers) {
                    Some(inner) => Ok(ItemContent::Inside(inner)),
                    None => item.skip("items of type `function_call`"),
                }
            }
        })
    }

    fn results(&self, results: &[ToolOutput]) -> Vec<Value> {
        let item = |result: &ToolOutput| {
            let call_id = result.id.unwrap_or("");
            json!({"type": "function_call_output", "call_id": call_id, "output": result.output})
        };
        results.iter().map(item).collect()
    }
}

/// Responses and their items each have a `status`. An event says the same by its type.
fn generation(item: &Item) -> Option<Generation> {
    match (item.text("status"), item.text("type")) {
        (Some("completed"), _) => Some(Generation::Finished),
        (Some("in_progress" | "queued"), _) | (_, Some("response.output_item.added")) => Some(Generation::Streaming),
        (Some(_), _) | (_, Some("response.incomplete" | "response.failed")) => Some(Generation::CutOff),
        // This event also ends an interrupted call, and only its arguments show that.
        (None, Some(ARGUMENTS_DONE)) => {
            let ends_early =
                serde_json::from_str::<IgnoredAny>(item.text("arguments")?).is_err_and(|error| error.is_eof());
            ends_early.then_some(Generation::CutOff)
        }
        (None, _) => None,
    }
}
