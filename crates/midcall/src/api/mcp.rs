//! `/mcp` and `/v1/calls/{id}/mcp`: MCP's streamable HTTP, with every answer as plain JSON.

use futures_util::future::join_all;
use http::header::ORIGIN;
use http::{HeaderName, HeaderValue, StatusCode};
use midcall_core::outcome::Outcome;
use midcall_engine::{Call, Invocation};
use midcall_formats::mcp::{self, Headers, Message, RpcResponse};
use url::{Host, Url};

use super::{ApiError, Handled, Request, reply};
use crate::declarations;

const REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// None for a notification.
type MaybeAnswer = Result<Option<RpcResponse>, ApiError>;

/// Serves one call's tools.
pub async fn in_call(request: Request) -> Handled {
    serve(&request, Some(request.call()?)).await
}

/// Serves the tenant's tools, each use in a call of its own.
pub async fn alone(request: Request) -> Handled {
    serve(&request, None).await
}

async fn serve(request: &Request, call: Option<Call>) -> Handled {
    let header = |name| request.head.headers.get(name).map(HeaderValue::as_bytes);
    if header(ORIGIN).is_some_and(|origin| !is_local(origin)) {
        return Err(ApiError::forbidden("MCP is not served to web pages, other than those on localhost"));
    }
    let headers = Headers { revision: header(REVISION), method: header(METHOD), name: header(NAME) };
    let body = request.body()?;
    let answer = match mcp::batch(body, Some(headers)) {
        Some(messages) => Box::pin(answer_batch(request, call, &messages, headers)).await?,
        None => answer(request, call, body, headers).await?,
    };
    Ok(match answer {
        Some(RpcResponse { status, body }) => {
            reply::whole(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), "application/json", body)
        }
        None => reply::empty(StatusCode::ACCEPTED),
    })
}

/// One message's refusal must not hide what the others did, so it becomes that message's own answer.
async fn answer_batch(request: &Request, call: Option<Call>, messages: &[&[u8]], headers: Headers<'_>) -> MaybeAnswer {
    let mut answering = Vec::new();
    for message in messages {
        answering.push(answer(request, call.clone(), message, headers));
    }
    let answers = join_all(answering).await;
    if answers.iter().all(Result::is_err) {
        return answers.into_iter().next().unwrap_or(Ok(None));
    }
    Ok(RpcResponse::batch(answers.into_iter().zip(messages).filter_map(|(answered, message)| {
        answered.unwrap_or_else(|error| Some(mcp::responder_for(message).failure(&error.message)))
    })))
}

async fn answer(request: &Request, call: Option<Call>, message: &[u8], headers: Headers<'_>) -> MaybeAnswer {
    let (responder, name, arguments) = match mcp::read(message, Some(headers)) {
        Message::CallTool { responder, name, arguments } => (responder, name.into_owned(), arguments),
        other => return Box::pin(answer_other(request, call, other)).await,
    };
    let request_id = call.is_some().then(|| responder.id().to_owned());
    let invocation = request.traced(Invocation { name, arguments, request_id, ..Invocation::default() });
    let result = match call {
        Some(call) => Ok(call.invoke(invocation).await?),
        None => Box::pin(request.tenant()?.invoke_alone(invocation)).await?,
    };
    Ok(Some(match result {
        Ok(result) => responder.tool_result(&result.text_for_model(), result.status.is_failure()),
        Err(refusal) => responder.tool_result(&Outcome::error(refusal).output, true),
    }))
}

/// What is not an invocation counts against the tenant's rate limit for requests.
async fn answer_other(request: &Request, call: Option<Call>, message: Message<'_>) -> MaybeAnswer {
    request.tenant()?.admit_request(midcall_engine::RequestKind::Runtime).await?;
    if let Some(call) = &call {
        // A client with a wrong URL or token should hear of it at its first message.
        call.record().await?;
    }
    match message {
        Message::ListTools(responder) => {
            let tools = match call {
                Some(call) => call.tools().await?,
                None => request.tenant()?.single_use_tools().await?,
            };
            Ok(Some(responder.tools(&declarations::of(&tools))))
        }
        Message::Answered(answer) => Ok(Some(answer)),
        // Outside a call, the id could be any client's. There, closing the connection cancels.
        Message::Cancelled(id) if let Some(call) = call => {
            call.cancel_request(id).await?;
            Ok(None)
        }
        _ => Ok(None),
    }
}

/// MCP asks for this check against DNS rebinding, in which `Origin` and `Host` agree.
fn is_local(origin: &[u8]) -> bool {
    Url::parse(&String::from_utf8_lossy(origin)).is_ok_and(|origin| match origin.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}
