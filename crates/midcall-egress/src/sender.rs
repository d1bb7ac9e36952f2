//! The sending end of an open connection, in HTTP/1.1 or HTTP/2.

use std::future::poll_fn;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;

use crate::network::Stream;

type Body = Full<Bytes>;
type Http2Driver = http2::Connection<TokioIo<Box<dyn Stream>>, Body, TokioExecutor>;

/// RFC 9113 asks servers to allow at least this many. One that allows fewer gets fewer.
const MOST_STREAMS: usize = 100;
/// What an HTTP/1 connection may read ahead, which is also the limit on a response's head.
const READ_AHEAD: usize = 64 << 10;
/// What an HTTP/2 server may send ahead on one stream, while its answer waits for room. It is also the most that one
/// round trip brings of an answer.
const STREAM_WINDOW: u32 = 128 << 10;

/// The version of HTTP that a connection speaks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Http1,
    Http2,
}

/// Sends requests on one connection: one at a time in HTTP/1.1, and many at once in HTTP/2.
pub(crate) enum Sender {
    Http1(http1::SendRequest<Body>),
    /// Each request in flight holds a clone of the counter.
    Http2(http2::SendRequest<Body>, Arc<Streams>),
}

/// Counts the requests on an HTTP/2 connection, by its clones, and knows how many the server allows.
pub(crate) struct Streams(Weak<Mutex<Http2Driver>>);

impl Streams {
    fn limit(&self) -> usize {
        self.0.upgrade().map_or(0, |driver| driver.lock().current_max_send_streams().min(MOST_STREAMS))
    }
}

impl Sender {
    /// Begins speaking HTTP on the stream, in a task that runs for as long as the connection.
    pub async fn handshake(stream: Box<dyn Stream>, protocol: Protocol) -> hyper::Result<Self> {
        let stream = TokioIo::new(stream);
        if protocol == Protocol::Http2 {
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
            return Ok(Self::Http2(sender, streams));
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
        Ok(Self::Http1(sender))
    }

    /// Whether a request would be sent at once.
    pub fn is_free(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(sender, streams) => {
                // The pool holds one of the counter's clones.
                let in_flight = Arc::strong_count(streams) - 1;
                !sender.is_closed() && in_flight < streams.limit()
            }
        }
    }

    /// A second sender for an HTTP/2 connection. None for HTTP/1.1, which takes one request at a time.
    pub fn share(&self) -> Option<Self> {
        match self {
            Self::Http1(_) => None,
            Self::Http2(sender, streams) => Some(Self::Http2(sender.clone(), streams.clone())),
        }
    }

    /// Whether it is the HTTP/2 connection that these streams are counted for.
    pub fn is_counted_by(&self, counter: &Weak<Streams>) -> bool {
        matches!(self, Self::Http2(_, streams) if Arc::as_ptr(streams) == counter.as_ptr())
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_closed(),
            Self::Http2(sender, _) => sender.is_closed(),
        }
    }
}
