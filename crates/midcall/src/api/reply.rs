//! Responses: whole, or as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::Frame;
use midcall_core::json;
use serde::Serialize;

use super::error::Refusal;
use super::{ApiError, Handled};

/// A response, with a whole body or a streamed one.
pub type Reply = http::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, Infallible>>>;

/// Keeps proxies from closing a quiet stream, and finds out when its client has gone.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// The most of a body that is written at once.
const PIECE: usize = 64 << 10;

/// A response whose body is all at hand.
pub fn whole(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let body = body.into();
    let mut reply = if body.len() > PIECE { in_pieces(body) } else { Reply::new(Either::Left(Full::new(body))) };
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// Lets other requests be served between the pieces of a long body.
fn in_pieces(body: Bytes) -> Reply {
    let length = body.len();
    let pieces = futures_util::stream::iter((0..length).step_by(PIECE)).then(move |start| {
        let piece = body.slice(start..length.min(start + PIECE));
        async move {
            tokio::task::yield_now().await;
            Ok(Frame::data(piece))
        }
    });
    let mut reply = Reply::new(Either::Right(BodyExt::boxed_unsync(StreamBody::new(pieces))));
    reply.headers_mut().insert(CONTENT_LENGTH, length.into());
    reply
}

/// A response in JSON.
pub fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    whole(status, "application/json", json::bytes(value))
}

/// A 200 in JSON.
pub fn ok(value: &impl Serialize) -> Handled {
    Ok(json(StatusCode::OK, value))
}

/// A response with no body.
pub fn empty(status: StatusCode) -> Reply {
    let mut reply = Reply::new(Either::Left(Full::default()));
    *reply.status_mut() = status;
    reply
}

/// The text of one server-sent event.
pub fn event(name: &str, data: &impl Serialize) -> String {
    format!("event: {name}\ndata: {}\n\n", json::text(data))
}

/// A stream of server-sent events. An error in it becomes an `error` event.
pub fn events(events: impl Stream<Item = midcall_engine::Result<String>> + Send + 'static) -> Reply {
    let frames = futures_util::stream::unfold(Box::pin(events), |mut events| async move {
        let text = match tokio::time::timeout(HEARTBEAT, events.next()).await {
            Ok(next) => next?.unwrap_or_else(|error| event("error", &Refusal { error: ApiError::from(error) })),
            Err(_) => ":\n\n".into(),
        };
        Some((Ok(Frame::data(Bytes::from(text))), events))
    });
    let mut reply = Reply::new(Either::Right(BodyExt::boxed_unsync(StreamBody::new(frames))));
    let headers = reply.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // Tells nginx not to hold events back.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    reply
}
