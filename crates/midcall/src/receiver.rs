//! The far side of a tool's request, which `listen`, `test` and `demo` each play.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, EXPECT, HOST, LOCATION, RETRY_AFTER, TRANSFER_ENCODING};
use http::{HeaderMap, Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use midcall_core::address::allow_flag;
use midcall_core::request::header_value;
use midcall_core::signature::Message;
use midcall_core::verify::{Verification, verify};
use midcall_egress::{Client, ConnectError, Destination, Outgoing, Setup};
use serde_json::json;

use crate::api::{Reply, Server, reply};
use crate::options::Fatal;
use crate::terminal::{self, BAD, GOOD, paint};

/// Above the largest request that midcall makes.
const MAX_BODY: usize = 8 << 20;

/// A request, with its whole body.
pub struct Received {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Answers every request with `answer`, for ever. None drops the connection instead.
pub async fn receive<F>(server: Server, answer: impl Fn(Received) -> F + Send + Sync + 'static)
where
    F: Future<Output = Option<Reply>> + Send,
{
    let answer = Arc::new(answer);
    let read = move |request: http::Request<Incoming>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let Ok(body) = Limited::new(body, MAX_BODY).collect().await else {
                return Ok(refusal(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 8 MiB, or was cut short"));
            };
            let target = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
            let received = Received { method: head.method, target, headers: head.headers, body: body.to_bytes() };
            answer(received).await.ok_or("dropped")
        }
    };
    server.serve(read, std::future::pending()).await
}

/// An error response, as an endpoint might give it.
pub fn refusal(status: StatusCode, why: &str) -> Reply {
    reply::json(status, &json!({"error": why}))
}

/// A line for each signature.
pub fn describe(verdict: &Verification) -> impl Iterator<Item = String> {
    verdict.checks.iter().map(|check| {
        let header = terminal::header_name(check.header.as_str());
        match &check.flaw {
            None => format!("{} {header} is good", paint(GOOD, "✓")),
            Some(flaw) => format!("{} {header}: {flaw}", paint(BAD, "✗")),
        }
    })
}

impl Received {
    /// Checks each of its signatures against the secret.
    pub fn verify(&self, secret: &str) -> Verification {
        let Self { method, target, headers, body } = self;
        verify(secret, headers, Message { now: midcall_store::now(), method: method.as_str(), target, body })
    }

    /// Passes it on with its signatures intact, and gives the answer.
    pub async fn forward(self, client: &Client, to: &Destination) -> Result<Reply, Fatal> {
        let Self { method, target, mut headers, body } = self;
        for name in [HOST, CONNECTION, TRANSFER_ENCODING, EXPECT] {
            headers.remove(name);
        }
        let connection = client.connect(to, &mut Setup::default()).await.map_err(|error| match error {
            ConnectError::Blocked(_) => format!("{error}; `{}` permits it", allow_flag(&to.origin)),
            _ => error.to_string(),
        })?;
        let answer = connection.send(Outgoing { method, target, headers, body }).await?;
        let kept = [CONTENT_TYPE, LOCATION, RETRY_AFTER, midcall_core::profile::mcp::SESSION_ID]
            .map(|name| (answer.header(name.clone()).map(header_value), name));
        let response = answer.read().await?;
        let mut reply = reply::whole(StatusCode::from_u16(response.status)?, "text/plain", response.body);
        reply.headers_mut().extend(kept.into_iter().filter_map(|(value, name)| Some((name, value?))));
        Ok(reply)
    }
}
