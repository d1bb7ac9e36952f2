//! `/v1/calls`

use std::borrow::Cow;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use http::header::ACCEPT;
use midcall_engine::{CallEvent, CallRecord, Invocation, Progress, ToolResult};
use midcall_formats::{Provider, ToolCall};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::audience::Audience;
use super::{ApiError, Handled, Request, reply};
use crate::declarations::{self, format_names};

/// More than any model asks for at once.
const MOST_AT_ONCE: usize = 128;

#[derive(Serialize, JsonSchema)]
pub struct Started {
    #[serde(flatten)]
    call: CallRecord,
    /// A key for this call's `tools`, `opening`, `invoke`, `turn`, `cancel`, `events` and `mcp`, and nothing else.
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    /// An earlier turn than the call's changes nothing.
    #[schemars(range(min = 1))]
    turn: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct Opening {
    results: Vec<ToolResult>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Text {
    text: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "it lives only until it is written")]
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
        let in_format =
            json!({"type": ["object", "array"], "description": "With `format`, the provider's tool-call items."});
        json_schema!({"anyOf": [generator.subschema_for::<Invocation>(), in_format]})
    }
}

fn provider(name: &str) -> Result<&'static dyn Provider, ApiError> {
    midcall_formats::provider(name)
        .ok_or_else(|| ApiError::invalid(format!("`format` must be one of {}", format_names().join(", "))))
}

pub async fn start(request: Request) -> Handled {
    let started = request.tenant()?.start_call(request.json()?).await?;
    let status = if started.is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok(reply::json(status, &Started { call: started.record, token: started.token }))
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

pub async fn begin_turn(request: Request) -> Handled {
    request.call()?.begin_turn(request.json::<Turn>()?.turn).await?;
    reply::ok(&json!({}))
}

pub async fn opening(request: Request) -> Handled {
    let audience = Audience::of(&request).await?;
    let results = request.call()?.opening().await?;
    reply::ok(&Opening { results: results.into_iter().map(|result| audience.shown(result)).collect() })
}

pub async fn tools(request: Request) -> Handled {
    let provider = provider(request.query::<Format>()?.format.as_deref().unwrap_or("openai-chat"))?;
    let tools = request.call()?.tools().await?;
    request.tenant()?.heavy(move || reply::ok(&Tools { tools: provider.tools(&declarations::of(&tools)) })).await
}

/// Answers in a provider's format, as a stream of events or as one result, whichever the request asks for.
pub async fn invoke(request: Request) -> Handled {
    let InvokeOptions { format, turn } = request.query()?;
    if let Some(format) = format {
        return Box::pin(invoke_in_format(&request, provider(&format)?, turn)).await;
    }
    let mut invocation = request.traced(request.json()?);
    invocation.turn = invocation.turn.or(turn);
    if invocation.internal && request.has_token() {
        return Err(ApiError::forbidden("`internal` needs a tenant's key, and not a call's token"));
    }
    let audience = Audience::of(&request).await?;
    if request.header(ACCEPT).is_some_and(|accepted| accepted.contains("text/event-stream")) {
        return Box::pin(invoke_speaking(&request, invocation, audience)).await;
    }
    let result = audience.shown(request.call()?.invoke(invocation).await?);
    // A long output would otherwise outgrow the buffer, and be copied, several times.
    let mut body = Vec::with_capacity(512 + result.output.len() * 5 / 4);
    midcall_core::json::write(&mut body, &Results::One(result));
    Ok(reply::whole(StatusCode::OK, "application/json", body))
}

async fn invoke_in_format(request: &Request, provider: &dyn Provider, turn: Option<u32>) -> Handled {
    let call = request.call()?;
    let body = request.json()?;
    let cancels = provider.read_cancels(&body);
    let calls = provider.read_calls(body).map_err(ApiError::invalid)?;
    if calls.len() + cancels.len() > MOST_AT_ONCE {
        return Err(ApiError::invalid(format!("one request holds at most {MOST_AT_ONCE} tool calls")));
    }
    try_join_all(cancels.iter().map(|id| call.cancel(id))).await?;
    if calls.is_empty() && !cancels.is_empty() {
        return reply::ok(&Results::InFormat { results: Vec::new() });
    }
    let asked: Vec<_> = calls.iter().map(|call| (call.id.clone(), call.name.clone())).collect();
    let invocation = |ToolCall { id, name, arguments, cut_off }| {
        request.traced(Invocation { name, arguments, tool_call_id: id, turn, cut_off, ..Invocation::default() })
    };
    let results = call.invoke_all(calls.into_iter().map(invocation).collect()).await?;
    let texts: Vec<_> = results.iter().map(|result| (result.text_for_model(), result.status.is_failure())).collect();
    let results = asked.iter().zip(&texts).map(|((id, name), (output, is_error))| midcall_formats::ToolOutput {
        id: id.as_deref(),
        name,
        output,
        is_error: *is_error,
    });
    reply::ok(&Results::InFormat { results: provider.results(&results.collect::<Vec<_>>()) })
}

async fn invoke_speaking(request: &Request, invocation: Invocation, audience: Audience) -> Handled {
    let tool_call_id = invocation.tool_call_id.clone();
    let mut progress = Box::pin(request.call()?.invoke_speaking(invocation).await?);
    // The head waits for the first event, so that a refusal has its own status.
    let first = progress.try_next().await?;
    Ok(reply::events(stream::iter(first.map(Ok)).chain(progress).map_ok(move |progress| match progress {
        Progress::Speak(text) => reply::event("speak", &json!({"text": text, "tool_call_id": tool_call_id})),
        Progress::Done(result) => reply::event("result", &audience.shown(result)),
    })))
}

/// Streams the call's events, from after `Last-Event-ID` or `after`.
pub async fn events(request: Request) -> Handled {
    let resumed = request
        .header("last-event-id")
        .map(str::parse::<u32>)
        .transpose()
        .map_err(|_| ApiError::invalid("`Last-Event-ID` must be an event's id"))?;
    let after = resumed.or(request.query::<Resume>()?.after).unwrap_or(0);
    let audience = Audience::of(&request).await?;
    let numbered =
        move |sequence, name, result| format!("id: {sequence}\n{}", reply::event(name, &audience.shown(result)));
    let events = request.call()?.events(after.into()).await?.map_ok(move |event| match event {
        CallEvent::Result(sequence, result) => numbered(sequence, "result", *result),
        CallEvent::Outcome(sequence, result) => numbered(sequence, "outcome", *result),
        CallEvent::Ended => reply::event("end", &json!({})),
    });
    // Some clients and proxies show a response only once it has a byte of body.
    Ok(reply::events(stream::iter([Ok(":\n\n".to_owned())]).chain(events)))
}
