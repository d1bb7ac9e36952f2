//! How an invocation ended, and what the model is told.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::Vars;
use crate::id::InvocationId;
use crate::json;
use crate::response::cut;
use crate::template::Arguments;

/// What is known of an invocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Error,
    Unknown,
    #[default]
    Pending,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Ok, Self::Error, Self::Unknown, Self::Pending];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Unknown => "unknown",
            Self::Pending => "pending",
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Unknown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    UnknownTool,
    InvalidArguments,
    MissingVariable,
    NoEndpoint,
    BlockedAddress,
    ConnectFailed,
    ConnectionLost,
    Timeout,
    HttpError,
    Redirected,
    Cancelled,
    Interrupted,
    AuthFailed,
    CircuitOpen,
    RateLimited,
    MaybeDone,
    NotAllowed,
    NeedsConfirmation,
    PartlyDone,
    AlreadyDone,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Its message is for the model, so it never holds an address, a header or a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// For `needs_confirmation`: the line to say to the caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub say: Option<String>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), say: None }
    }

    /// Asks the model to put this question to the caller.
    pub fn needs_confirmation(say: String) -> Self {
        Self { say: Some(say), ..Code::NeedsConfirmation.into() }
    }

    /// For a tool call that its provider marked as unfinished.
    pub fn cut_off() -> Self {
        Self::new(Code::InvalidArguments, "This tool call was cut off before it was finished, so nothing was done.")
    }

    pub fn too_long() -> Self {
        Self::new(Code::InvalidArguments, "The arguments or variables are too long for this tool's request.")
    }
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        let message = match code {
            Code::UnknownTool => "There is no such tool.",
            Code::InvalidArguments => "The arguments do not fit the tool.",
            Code::MissingVariable => "The tool needs a value that this call does not have yet.",
            Code::NoEndpoint => "The tool has no endpoint to send to.",
            Code::BlockedAddress => "The tool's address is not allowed.",
            Code::ConnectFailed => "The endpoint could not be reached.",
            Code::ConnectionLost => "The connection was lost before the endpoint answered.",
            Code::Timeout => "The endpoint did not answer in time.",
            Code::HttpError => "The endpoint reported a failure.",
            Code::Redirected => "The endpoint answered with a redirect that was not followed.",
            Code::Cancelled => "The invocation was cancelled.",
            Code::Interrupted => "The gateway was interrupted before it could record the answer.",
            Code::AuthFailed => "The tool could not sign in to its service. Nothing was sent.",
            Code::CircuitOpen => "The endpoint keeps failing, so nothing was sent. Try again shortly.",
            Code::RateLimited => "Too many invocations at once, so nothing was sent. Try again shortly.",
            Code::MaybeDone => {
                "Nothing was sent. This was done earlier in the conversation, as `result` shows, and it is not clear \
                    whether `undo` reversed it. If that was meant for this one, ask again. Otherwise it still stands."
            }
            Code::NotAllowed => "Nothing was sent. This tool cannot be used now.",
            Code::NeedsConfirmation => {
                "Nothing was sent yet. Say the line in `say` to the caller. If they agree, use this tool again with \
                    the same arguments."
            }
            Code::PartlyDone => {
                "Only some of the steps are known to be done, as `steps` shows. Tell the caller just that. Using this \
                    tool again with the same arguments goes on from there."
            }
            Code::AlreadyDone => "A step had been done before, so the steps after it were not run.",
        };
        Self::new(code, message)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    /// JSON text of at most [`cut::MAX_OUTPUT`] characters.
    pub output: String,
    pub error: Option<Failure>,
    pub http_status: Option<u16>,
    pub attempts: u8,
    pub truncated: bool,
}

const IN_DOUBT: &str = "The action may or may not have taken effect. Do not say that it succeeded or that it failed; \
    say that it could not be confirmed.";

impl Outcome {
    pub fn ok(output: String) -> Self {
        Self { status: Status::Ok, output, error: None, http_status: None, attempts: 0, truncated: false }
    }

    pub fn ok_with(value: &Value) -> Self {
        let cut::Fitted { text: output, truncated } = cut::fit(value);
        Self { truncated, ..Self::ok(output) }
    }

    pub fn pending() -> Self {
        let output =
            json!({"pending": true, "message": "This is still running. Its result will follow; do not guess it."});
        Self { status: Status::Pending, ..Self::ok(json::text(&output)) }
    }

    pub fn accepted() -> Self {
        Self::ok_with(&json!({"ok": true, "message": "The action was accepted, but its details are missing."}))
    }

    pub fn error(failure: impl Into<Failure>) -> Self {
        Self::failed(failure.into(), false)
    }

    /// The failure of an action that may have taken effect.
    pub fn unknown(failure: impl Into<Failure>) -> Self {
        Self::failed(failure.into(), true)
    }

    /// [`unknown`](Self::unknown) if the action is `in_doubt`, and otherwise an [`error`](Self::error).
    pub fn failed(mut failure: Failure, in_doubt: bool) -> Self {
        if in_doubt {
            failure.message = format!("{IN_DOUBT} {}", failure.message);
        }
        let Self { output, truncated, .. } = Self::ok_with(&json!({"error": failure}));
        let status = if in_doubt { Status::Unknown } else { Status::Error };
        Self { status, output, error: Some(failure), http_status: None, attempts: 0, truncated }
    }

    /// An earlier action's success, for a repeat. `since` are the tools whose actions have succeeded after it.
    pub fn already_done(arguments: &Value, first: &Self, since: &[String]) -> Self {
        let output = json!({"already_done": true, "arguments": arguments, "result": first.value(), "since": since});
        let done = Self::ok_with(&output);
        Self { http_status: first.http_status, truncated: done.truncated || first.truncated, ..done }
    }

    /// Whether [`already_done`](Self::already_done) made it.
    pub fn is_already_done(&self) -> bool {
        self.output.starts_with(r#"{"already_done":true"#)
    }

    /// For a repeat of an action that an undo, given by its tool's name and its arguments, may have reversed.
    pub fn maybe_done(arguments: &Value, first: &Self, undo: Option<(&str, Value)>) -> Self {
        let undo = undo.map(|(name, arguments)| json!({"name": name, "arguments": arguments}));
        Self::error(Code::MaybeDone).with_fields(json!({"arguments": arguments, "result": first.value(), "undo": undo}))
    }

    /// This `unknown`, for a repeat that asked for something else.
    pub fn of_other_arguments(&self, arguments: &Value) -> Self {
        let note = "This request was not sent. It is an earlier one, with these `arguments`, that is in doubt.";
        self.clone().with_fields(json!({"arguments": arguments, "note": note}))
    }

    /// Says that what was done before is not quite what this repeat asked for.
    pub fn of_other_values(self) -> Self {
        let note = "That was done with other values than this request has, perhaps for another person. Nothing was \
            sent for these.";
        self.with_fields(json!({"note": note}))
    }

    /// Says of a sequence that has been settled as `error` how far it got.
    pub fn but_for_steps(self, steps: Value) -> Self {
        self.with_fields(json!({"steps": steps, "note": "It was not finished, but the steps that are `ok` were done."}))
    }

    /// Says that the action was made in another of the caller's calls.
    pub fn of_earlier_call(self) -> Self {
        self.with_fields(json!({"earlier_call": true}))
    }

    fn value(&self) -> Value {
        json::parse(&self.output).unwrap_or_default()
    }

    fn with_fields(self, fields: Value) -> Self {
        let mut output = self.value();
        if let (Some(output), Value::Object(fields)) = (output.as_object_mut(), fields) {
            output.extend(fields);
        }
        let cut::Fitted { text: output, truncated } = cut::fit(&output);
        Self { output, truncated: truncated || self.truncated, ..self }
    }

    /// What a person says became of this `unknown` outcome.
    pub fn settled(&self, succeeded: bool, output: Option<&Value>) -> Self {
        let settled = match (succeeded, output) {
            (true, Some(Value::String(text))) => {
                Self::ok_with(&json::parse(text).unwrap_or_else(|| json!({"data": text})))
            }
            (true, Some(output)) => Self::ok_with(output),
            (true, None) => Self::ok_with(&json!({"ok": true})),
            (false, _) => {
                let code = self.code().unwrap_or(Code::HttpError);
                let note = output.map(|output| format!(" {}", json::as_text(output))).unwrap_or_default();
                Self::error(Failure::new(code, format!("The action did not take effect.{}", json::prefix(&note, 2000))))
            }
        };
        Self { http_status: self.http_status, attempts: self.attempts, ..settled }
    }

    pub fn code(&self) -> Option<Code> {
        self.error.as_ref().map(|failure| failure.code)
    }
}

/// What the runtime gets for an invocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolResult {
    pub id: InvocationId,
    pub call_id: String,
    pub tool_call_id: Option<String>,
    pub name: String,
    pub status: Status,
    /// The text for the model: JSON of at most 15,000 characters.
    pub output: String,
    pub error: Option<Failure>,
    pub http_status: Option<u16>,
    pub attempts: u8,
    /// Nothing was sent: this is the result of an identical invocation.
    pub replayed: bool,
    pub truncated: bool,
    /// The variables that this invocation set.
    pub vars: Vars,
    pub duration_ms: f64,
    /// The read was begun before the model asked for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prefetched: bool,
    /// Only in an outcome that the model missed: what the action was asked to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arguments>,
    /// The outcomes of actions whose results the model has missed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub meanwhile: Vec<ToolResult>,
}

const MEANWHILE: &str =
    "These earlier actions ended without your seeing it. Take them into account; do not repeat them.";

impl ToolResult {
    /// The output with `meanwhile` in it, for formats that give the model nothing but text.
    pub fn text_for_model(&self) -> Cow<'_, str> {
        if self.meanwhile.is_empty() {
            return Cow::Borrowed(&self.output);
        }
        let parsed = |result: &Self| json::parse(&result.output).unwrap_or_default();
        let action = |missed: &Self| json!({"name": missed.name, "arguments": missed.arguments, "status": missed.status, "output": parsed(missed)});
        let mut text = match parsed(self) {
            Value::Object(fields) if !fields.contains_key("meanwhile") => Value::Object(fields),
            other => json!({"result": other}),
        };
        text["meanwhile"] = json!({"note": MEANWHILE, "actions": self.meanwhile.iter().map(action).collect::<Value>()});
        Cow::Owned(cut::fit(&text).text)
    }
}
