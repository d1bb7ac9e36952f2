//! `/mcp` and `/v1/calls/{id}/mcp`: MCP's streamable HTTP, with every answer as plain JSON.

use http::header::ORIGIN;
use http::{HeaderName, HeaderValue, StatusCode};
use midcall_core::outcome::Outcome;
use midcall_engine::{Call, Invocation};
use midcall_formats::mcp::{self, Answer, Headers, Message};
use url::{Host, Url};

use super::{ApiError, Handled, Request, reply};
use crate::declarations;

const REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

pub async fn in_call(request: Request) -> Handled {
    serve(&request, Some(request.call()?)).await
}

pub async fn alone(request: Request) -> Handled {
    serve(&request, None).await
}

async fn serve(request: &Request, call: Option<Call>) -> Handled {
    let header = |name| request.head.headers.get(name).map(HeaderValue::as_bytes);
    if header(ORIGIN).is_some_and(|origin| !is_local(origin)) {
        return Err(ApiError::forbidden("MCP is not served to web pages, other than those on localhost"));
    }
    let headers = Headers { revision: header(REVISION), method: header(METHOD), name: header(NAME) };
    let (responder, name, arguments) = match mcp::read(request.body()?, Some(headers)) {
        Message::CallTool { responder, name, arguments } => (responder, name.into_owned(), arguments),
        other => return Box::pin(serve_other(request, call, other)).await,
    };
    let request_id = call.is_some().then(|| responder.id().to_owned());
    let invocation = request.traced(Invocation { name, arguments, request_id, ..Invocation::default() });
    let result = match call {
        Some(call) => Ok(call.invoke(invocation).await?),
        None => Box::pin(request.tenant()?.invoke_alone(invocation)).await?,
    };
    send(match result {
        Ok(result) => responder.tool_result(&result.text_for_model(), result.status.is_failure()),
        Err(refusal) => responder.tool_result(&Outcome::error(refusal).output, true),
    })
}

/// What is not an invocation counts against the tenant's allowance for requests.
async fn serve_other(request: &Request, call: Option<Call>, message: Message<'_>) -> Handled {
    request.tenant()?.admit_request().await?;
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
            send(responder.tools(&declarations::of(&tools)))
        }
        Message::Answered(answer) => send(answer),
        // Outside a call, the id could be any client's. There, closing the connection cancels.
        Message::Cancelled(id) if let Some(call) = call => {
            call.cancel_request(id).await?;
            Ok(reply::empty(StatusCode::ACCEPTED))
        }
        _ => Ok(reply::empty(StatusCode::ACCEPTED)),
    }
}

fn send(Answer { status, body }: Answer) -> Handled {
    Ok(reply::whole(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), "application/json", body))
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
