//! One connection, taken for one request.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use http::header::HOST;
use http::uri::Scheme;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};

use crate::answer::Answer;
use crate::network::Stream;
use crate::pool::Pool;

type Body = Full<Bytes>;

pub(crate) enum Sender {
    Single(http1::SendRequest<Body>),
    /// Each request in flight holds a clone of the counter.
    Shared(http2::SendRequest<Body>, Arc<()>),
}

impl Sender {
    pub async fn handshake(stream: Box<dyn Stream>, multiplexed: bool) -> hyper::Result<Self> {
        let stream = TokioIo::new(stream);
        if multiplexed {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(driver);
            return Ok(Self::Shared(sender, Arc::new(())));
        }
        // Some servers look headers up by their conventional case.
        let (mut sender, driver) =
            http1::Builder::new().title_case_headers(true).writev(false).handshake(stream).await?;
        tokio::spawn(driver);
        sender.ready().await?;
        Ok(Self::Single(sender))
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Single(sender) => sender.is_closed(),
            Self::Shared(sender, _) => sender.is_closed(),
        }
    }
}

#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The connection says that the server never saw the request.
    #[error("the connection closed before the request was sent")]
    Unsent,
    #[error("the request's address is not valid")]
    Malformed,
    #[error("{}", crate::describe(.0))]
    Lost(hyper::Error),
}

pub struct Connection {
    pub(crate) sender: Sender,
    pub(crate) lease: Lease,
}

/// Counts a connection as busy.
pub(crate) struct Lease {
    pub pool: Arc<Pool>,
    /// The counter of a shared connection, while it owes this request an answer.
    unanswered: Option<Weak<()>>,
}

impl Lease {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, unanswered: None }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.release(self.unanswered.take());
    }
}

impl Connection {
    /// Dropping the future abandons the request, which may have been sent.
    pub async fn send(mut self, outgoing: Outgoing) -> Result<Answer, SendError> {
        let origin = &self.lease.pool.destination.origin;
        let Outgoing { method, target, mut headers, body } = outgoing;
        midcall_core::request::introduce(&mut headers);
        let mut uri = Uri::builder().path_and_query(target);
        match self.sender {
            Sender::Single(_) => drop(headers.insert(HOST, HeaderValue::clone(&self.lease.pool.host))),
            Sender::Shared(..) => uri = uri.scheme(Scheme::HTTPS).authority(origin.authority.clone()),
        }
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        *request.uri_mut() = uri.build().map_err(|_| SendError::Malformed)?;
        let response = match &mut self.sender {
            Sender::Single(sender) => sender.try_send_request(request).await,
            Sender::Shared(sender, streams) => {
                self.lease.unanswered = Some(Arc::downgrade(streams));
                sender.try_send_request(request).await
            }
        };
        match response {
            Ok(response) => {
                self.lease.unanswered = None;
                Ok(Answer::new(response, self))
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
        let graceful = cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR);
        cause.is_remote() && (graceful || (cause.is_reset() && cause.reason() == Some(h2::Reason::REFUSED_STREAM)))
    })
}
