//! `/v1/calls`

use std::borrow::Cow;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use http::header::ACCEPT;
use midcall_engine::{CallEvent, CallRecord, Invocation, Progress, ToolResult};
use midcall_formats::{Provider, ToolCall};
use midcall_store::CallFilter;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApiError, Handled, Request, reply};
use crate::declarations::{self, format_names};

/// More than any model asks for at once.
const MOST_AT_ONCE: usize = 128;

#[derive(Serialize, JsonSchema)]
pub struct Started {
    #[serde(flatten)]
    call: CallRecord,
    /// A key for this call's `tools`, `invoke`, `cancel`, `events` and `mcp`, and nothing else.
    token: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Format {
    /// `openai-chat` by default.
    #[schemars(extend("enum" = format_names()))]
    format: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct InvokeOptions {
    /// The body is this provider's tool-call items, and the answer is its result items.
    #[schemars(extend("enum" = format_names()))]
    format: Option<String>,
    /// The turn, where `format` leaves no room for it in the body.
    turn: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Resume {
    /// As the `Last-Event-ID` header.
    after: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Tools {
    tools: Vec<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    tool_call_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Text {
    text: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Results {
    One(ToolResult),
    InFormat { results: Vec<Value> },
}

/// Describes the body of `invoke`, which `format` decides.
pub struct Invoked;

impl JsonSchema for Invoked {
    fn schema_name() -> Cow<'static, str> {
        "Invoked".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Invocation>(), {"type": ["object", "array"], "description": "With `format`, the provider's tool-call items."}]})
    }
}

fn provider(name: &str) -> Result<&'static dyn Provider, ApiError> {
    midcall_formats::provider(name)
        .ok_or_else(|| ApiError::invalid(format!("`format` must be one of {}", format_names().join(", "))))
}

pub async fn start(request: Request) -> Handled {
    let started = request.tenant()?.start_call(request.json()?).await?;
    Ok(reply::json(
        if started.is_new { StatusCode::CREATED } else { StatusCode::OK },
        &Started { call: started.record, token: started.token },
    ))
}

pub async fn list(request: Request) -> Handled {
    let mut filter: CallFilter = request.query()?;
    // A number's plus sign, typed into a query unencoded, arrives as a space.
    for number in
        [&mut filter.from_number, &mut filter.to_number].into_iter().flatten().filter(|number| number.starts_with(' '))
    {
        number.replace_range(..1, "+");
    }
    reply::ok(&request.tenant()?.calls(filter, request.query()?).await?)
}

pub async fn read(request: Request) -> Handled {
    reply::ok(&request.call()?.record().await?)
}

pub async fn patch(request: Request) -> Handled {
    reply::ok(&request.call()?.patch(request.json()?).await?)
}

pub async fn erase(request: Request) -> Handled {
    request.call()?.erase().await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

pub async fn end(request: Request) -> Handled {
    reply::ok(&request.call()?.end().await?)
}

pub async fn cancel(request: Request) -> Handled {
    request.call()?.cancel(&request.json::<Cancel>()?.tool_call_id).await?;
    reply::ok(&json!({}))
}

pub async fn render(request: Request) -> Handled {
    reply::ok(&Text { text: request.call()?.render(&request.json::<Text>()?.text).await? })
}

pub async fn tools(request: Request) -> Handled {
    let provider = provider(request.query::<Format>()?.format.as_deref().unwrap_or("openai-chat"))?;
    reply::ok(&Tools { tools: provider.tools(&declarations::of(&request.call()?.tools().await?)) })
}

pub async fn invoke(request: Request) -> Handled {
    let InvokeOptions { format, turn } = request.query()?;
    if let Some(format) = format {
        return Box::pin(invoke_in_format(&request, provider(&format)?, turn)).await;
    }
    let mut invocation: Invocation = request.json()?;
    (invocation.turn, invocation.traceparent) = (invocation.turn.or(turn), request.traceparent());
    if request.header(ACCEPT).is_some_and(|accepted| accepted.contains("text/event-stream")) {
        return Box::pin(invoke_speaking(&request, invocation)).await;
    }
    reply::ok(&Results::One(request.call()?.invoke(invocation).await?))
}

async fn invoke_in_format(request: &Request, provider: &dyn Provider, turn: Option<u32>) -> Handled {
    let mut calls = provider.read_calls(request.json()?).map_err(ApiError::invalid)?;
    calls.retain(|call| !call.cut_off);
    if calls.len() > MOST_AT_ONCE {
        return Err(ApiError::invalid(format!("one request holds at most {MOST_AT_ONCE} tool calls")));
    }
    let asked: Vec<_> = calls.iter().map(|call| (call.id.clone(), call.name.clone())).collect();
    let invocation = |ToolCall { id, name, arguments, .. }| Invocation {
        name,
        arguments,
        tool_call_id: id,
        turn,
        traceparent: request.traceparent(),
    };
    let results = request.call()?.invoke_all(calls.into_iter().map(invocation).collect()).await?;
    let results = asked.iter().zip(&results).map(|((id, name), result)| midcall_formats::ToolResult {
        id: id.as_deref(),
        name,
        output: &result.output,
        is_error: result.status.is_failure(),
    });
    reply::ok(&Results::InFormat { results: provider.results(&results.collect::<Vec<_>>()) })
}

async fn invoke_speaking(request: &Request, invocation: Invocation) -> Handled {
    let tool_call_id = invocation.tool_call_id.clone();
    let mut progress = Box::pin(request.call()?.invoke_speaking(invocation).await?);
    // The head waits for the first event, so that a refusal has its own status.
    let first = progress.try_next().await?;
    Ok(reply::events(stream::iter(first.map(Ok)).chain(progress).map_ok(move |progress| match progress {
        Progress::Speak(text) => reply::event("speak", &json!({"text": text, "tool_call_id": tool_call_id})),
        Progress::Done(result) => reply::event("result", &result),
    })))
}

pub async fn events(request: Request) -> Handled {
    let resumed = request
        .header("last-event-id")
        .map(str::parse::<u32>)
        .transpose()
        .map_err(|_| ApiError::invalid("`Last-Event-ID` must be an event's id"))?;
    let after = resumed.or(request.query::<Resume>()?.after).unwrap_or(0);
    let events = request.call()?.events(after.into()).await?.map_ok(|event| match event {
        CallEvent::Result(sequence, result) => format!("id: {sequence}\n{}", reply::event("result", &result)),
        CallEvent::Ended => reply::event("end", &json!({})),
    });
    // Some clients and proxies show a response only once it has a byte of body.
    Ok(reply::events(stream::iter([Ok(":\n\n".to_owned())]).chain(events)))
}
