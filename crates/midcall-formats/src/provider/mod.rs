//! Tool declarations, tool calls and results in each model provider's format.

mod anthropic;
mod gemini;
mod items;
mod mcp;
mod openai_chat;
mod openai_realtime;
mod openai_responses;

use serde_json::Value;

pub(crate) use self::mcp::Mcp;

/// A tool as the model should see it.
#[derive(Debug, Clone)]
pub struct Declaration<'a> {
    pub name: &'a str,
    pub description: String,
    /// The tool's JSON Schema, without its hidden properties.
    pub parameters: &'a Value,
    pub read_only: bool,
    pub idempotent: bool,
}

/// A model's request to use a tool.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    pub id: Option<String>,
    pub name: String,
    /// As they came: an object, text or null.
    pub arguments: Value,
    /// The model was stopped while it wrote this call or its message, so the call must not run.
    /// The provider still wants a result for it.
    pub cut_off: bool,
}

/// What a [`ToolCall`] gave.
#[derive(Debug, Clone, Copy)]
pub struct ToolOutput<'a> {
    pub id: Option<&'a str>,
    pub name: &'a str,
    /// JSON text.
    pub output: &'a str,
    pub is_error: bool,
}

/// A body that is not in the provider's format.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FormatError(String);

/// One provider's way to declare tools, call them and take their results.
pub trait Provider: Sync {
    /// The value of `format` that selects it.
    fn name(&self) -> &'static str;

    /// What the provider's request takes as `tools`.
    fn tools(&self, tools: &[Declaration]) -> Vec<Value>;

    /// The tool calls in one item, a list of items, or the message, response or event around them.
    fn read_calls(&self, body: Value) -> Result<Vec<ToolCall>, FormatError>;

    /// The ids of earlier tool calls that this body withdraws.
    fn read_cancels(&self, _body: &Value) -> Vec<String> {
        Vec::new()
    }

    /// The items that give the results back to the model, in the same order.
    fn results(&self, results: &[ToolOutput]) -> Vec<Value>;
}

/// Every format that `format` can name.
pub static PROVIDERS: &[&dyn Provider] = &[
    &openai_chat::OpenAiChat,
    &openai_responses::OpenAiResponses,
    &openai_realtime::OpenAiRealtime,
    &anthropic::Anthropic,
    &gemini::Gemini,
    &Mcp,
];

/// The provider of this name.
pub fn provider(name: &str) -> Option<&'static dyn Provider> {
    PROVIDERS.iter().copied().find(|provider| provider.name() == name)
}
