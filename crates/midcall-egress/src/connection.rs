//! One connection, taken for one request.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::Scheme;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::Full;
use tokio_util::sync::CancellationToken;

use crate::answer::Answer;
use crate::pool::Checkout;
use crate::sender::Sender;

/// A request, ready for the wire.
#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Why a request got no answer.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The connection says that the server never saw the request.
    #[error("the connection closed before the request was sent")]
    Unsent,
    /// Nothing was sent.
    #[error("the request's address is not valid")]
    Malformed,
    /// The server may have seen the request.
    #[error("{}", crate::describe(.0))]
    Lost(hyper::Error),
}

/// An open connection on which nothing has been sent for this request.
pub struct Connection {
    pub(crate) sender: Sender,
    pub(crate) checkout: Checkout,
}

impl Connection {
    /// Says that the request will be abandoned if `stop` is cancelled. An HTTP/2 connection then stays in use.
    pub fn may_be_interrupted_by(&mut self, stop: &CancellationToken) {
        if matches!(self.sender, Sender::Http2(..)) {
            self.checkout.interruption = Some(stop.clone());
        }
    }

    /// Sends the request, and waits for the head of its answer. Dropping the future abandons the request, which may
    /// have been sent.
    pub async fn send(mut self, outgoing: Outgoing) -> Result<Answer, SendError> {
        let pool = self.checkout.pool();
        let Outgoing { method, target, mut headers, body } = outgoing;
        midcall_core::request::introduce(&mut headers);
        // hyper leaves the length out where it is zero, and IIS then answers 411.
        if body.is_empty() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let mut uri = Uri::builder().path_and_query(target);
        match self.sender {
            Sender::Http1(_) => drop(headers.insert(HOST, pool.host.clone())),
            Sender::Http2(..) => uri = uri.scheme(Scheme::HTTPS).authority(pool.destination.origin.authority.clone()),
        }
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.headers_mut() = headers;
        *request.uri_mut() = uri.build().map_err(|_| SendError::Malformed)?;
        let response = match &mut self.sender {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender, streams) => {
                self.checkout.unanswered = Some(Arc::downgrade(streams));
                sender.try_send_request(request).await
            }
        };
        match response {
            Ok(response) => {
                self.checkout.unanswered = None;
                Ok(Answer::new(response, self.sender, self.checkout))
            }
            Err(error) if error.message().is_some() || was_turned_away(error.error()) => Err(SendError::Unsent),
            Err(error) => Err(SendError::Lost(error.into_error())),
        }
    }
}

/// RFC 9113 section 8.7 guarantees that a refused stream, or one past a GOAWAY's last, was not processed.
/// The h2 crate gives a peer's GOAWAY as an error only to streams past that last one.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| {
        let is_graceful_close = cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR);
        let is_refused_stream = cause.is_reset() && cause.reason() == Some(h2::Reason::REFUSED_STREAM);
        cause.is_remote() && (is_graceful_close || is_refused_stream)
    })
}
