//! One connection, taken for one request.

use std::future::poll_fn;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::Scheme;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::answer::Answer;
use crate::network::Stream;
use crate::pool::Pool;

type Body = Full<Bytes>;
type SharedDriver = http2::Connection<TokioIo<Box<dyn Stream>>, Body, TokioExecutor>;

/// RFC 9113 asks servers to allow at least this many. One that allows fewer gets fewer.
const MOST_STREAMS: usize = 100;
/// What an HTTP/1 connection may read ahead, which is also the limit on a response's head.
const READ_AHEAD: usize = 64 << 10;
/// What an HTTP/2 server may send ahead on one stream, while its answer waits for room. It is also the most that one
/// round trip brings of an answer.
const STREAM_WINDOW: u32 = 128 << 10;

pub(crate) enum Sender {
    Single(http1::SendRequest<Body>),
    /// Each request in flight holds a clone of the counter.
    Shared(http2::SendRequest<Body>, Arc<Streams>),
}

/// Counts the requests on a shared connection, by its clones, and knows how many the server allows.
pub(crate) struct Streams(Weak<Mutex<SharedDriver>>);

impl Streams {
    fn limit(&self) -> usize {
        self.0.upgrade().map_or(0, |driver| driver.lock().current_max_send_streams().min(MOST_STREAMS))
    }
}

impl Sender {
    pub async fn handshake(stream: Box<dyn Stream>, multiplexed: bool) -> hyper::Result<Self> {
        let stream = TokioIo::new(stream);
        if multiplexed {
            let (sender, driver) = http2::Builder::new(TokioExecutor::new())
                // Until the server has said how many it takes.
                .initial_max_send_streams(1)
                .initial_stream_window_size(STREAM_WINDOW)
                // Enough for all, or answers that wait for room would starve those that have it.
                .initial_connection_window_size(STREAM_WINDOW * MOST_STREAMS as u32)
                .handshake(stream)
                .await?;
            let driver = Arc::new(Mutex::new(driver));
            let streams = Arc::new(Streams(Arc::downgrade(&driver)));
            tokio::spawn(poll_fn(move |context| driver.lock().poll_unpin(context)));
            return Ok(Self::Shared(sender, streams));
        }
        let (mut sender, driver) = http1::Builder::new()
            // Some servers look headers up by their conventional case.
            .title_case_headers(true)
            // Old servers write both, and refusing their answer would leave an action in doubt.
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .max_buf_size(READ_AHEAD)
            .writev(false)
            .handshake(stream)
            .await?;
        tokio::spawn(driver);
        sender.ready().await?;
        Ok(Self::Single(sender))
    }

    /// Whether a request would be sent at once.
    pub fn is_free(&self) -> bool {
        match self {
            Self::Single(sender) => sender.is_ready(),
            Self::Shared(sender, streams) => {
                // The pool holds one of the counter's clones.
                let in_flight = Arc::strong_count(streams) - 1;
                !sender.is_closed() && in_flight < streams.limit()
            }
        }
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
    unanswered: Option<Weak<Streams>>,
    /// Once this is cancelled, the want of an answer is no sign of a dead connection.
    interruption: Option<CancellationToken>,
}

impl Lease {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, unanswered: None, interruption: None }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let was_interrupted = self.interruption.as_ref().is_some_and(CancellationToken::is_cancelled);
        self.pool.release(self.unanswered.take().filter(|_| !was_interrupted));
    }
}

impl Connection {
    /// Says that the request will be abandoned if `stop` is cancelled. A shared connection then stays in use.
    pub fn may_be_interrupted_by(&mut self, stop: &CancellationToken) {
        if matches!(self.sender, Sender::Shared(..)) {
            self.lease.interruption = Some(stop.clone());
        }
    }

    /// Dropping the future abandons the request, which may have been sent.
    pub async fn send(mut self, outgoing: Outgoing) -> Result<Answer, SendError> {
        let origin = &self.lease.pool.destination.origin;
        let Outgoing { method, target, mut headers, body } = outgoing;
        midcall_core::request::introduce(&mut headers);
        // hyper leaves the length out where it is zero, and IIS then answers 411.
        if body.is_empty() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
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
