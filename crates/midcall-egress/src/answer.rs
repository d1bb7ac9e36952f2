//! A response whose head has come, and the reading of its body.

use std::io;
use std::pin::Pin;
use std::sync::LazyLock;
use std::time::Duration;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::{FutureExt, TryStreamExt};
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use midcall_core::response::{MAX_BODY_BYTES, Response};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use crate::pool::Checkout;
use crate::room::{BodyBuffer, Room, SMALL_BODY};
use crate::sender::Sender;

const SHORT_BODY: usize = 256 << 10;
const DECODED_AT_ONCE: usize = 32 << 10;
/// How long a body may take to end once all that is wanted of it has come, so that its connection can be used again.
const TIME_TO_END: Duration = Duration::from_millis(50);

/// Whether a body so far holds all that is wanted of it.
type IsEnough = Box<dyn FnMut(&[u8]) -> bool + Send + Sync>;

/// Why reading stopped.
#[derive(PartialEq)]
enum Stop {
    EndOrLimit,
    Enough,
}

/// A response whose body has not been read.
pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    body: Incoming,
    sender: Sender,
    checkout: Checkout,
    is_enough: Option<IsEnough>,
}

/// A body that broke off, or could not be decompressed.
#[derive(Debug, thiserror::Error)]
#[error("the body was lost: {}", crate::describe(.0))]
pub struct BodyError(#[from] io::Error);

impl Answer {
    pub(crate) fn new(response: http::Response<Incoming>, sender: Sender, checkout: Checkout) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status.as_u16(), headers: head.headers, body, sender, checkout, is_enough: None }
    }

    /// Reading will stop once `is_enough` says so of the body so far. Brotli, which no request asks for, is read to its end.
    pub fn ending_when(self, is_enough: impl FnMut(&[u8]) -> bool + Send + Sync + 'static) -> Self {
        Self { is_enough: Some(Box::new(is_enough)), ..self }
    }

    /// A header's value, if it is text.
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Reads at most 256 KiB, for an answer that is no tool's result, such as a token. That needs no budget.
    pub async fn read_short(self) -> Result<Response, BodyError> {
        // One for all, so that such bodies are decoded one at a time.
        static ROOM: LazyLock<Room> = LazyLock::new(Room::default);
        self.read_into(&mut BodyBuffer::with_limit(&ROOM, SHORT_BODY)).await
    }

    /// As [`read_into`](Self::read_into), outside any budget. It is for commands, which serve no tenant.
    pub async fn read(self) -> Result<Response, BodyError> {
        self.read_into(&mut BodyBuffer::new(&Room::default())).await
    }

    /// Reads as much of the decoded body as the buffer takes. A connection read to its end goes back to its pool.
    pub async fn read_into(mut self, buffer: &mut BodyBuffer<'_>) -> Result<Response, BodyError> {
        let coding = self.header(CONTENT_ENCODING).map(|coding| coding.trim().to_ascii_lowercase());
        let mut is_left_open = false;
        let body = match (coding, self.is_enough.take()) {
            (Some(coding), _) if coding == "br" => Box::pin(collect_brotli(&mut self.body, buffer)).await?,
            (None, None) => collect(&mut self.body, buffer).await.map_err(io::Error::other)?,
            (coding, is_enough) => {
                let coding = coding.as_deref().unwrap_or_default();
                let stop = Box::pin(collect_decoded(&mut self.body, coding, buffer, is_enough)).await?;
                is_left_open = stop == Stop::Enough && !Box::pin(ends_soon(&mut self.body)).await;
                buffer.finish()
            }
        };
        let overflowed = buffer.overflowed();
        if !overflowed && !is_left_open {
            let kept_for = self.header(const { HeaderName::from_static("keep-alive") }).and_then(keep_alive_timeout);
            self.checkout.pool().give_back(self.sender, kept_for);
        }
        Ok(Response { status: self.status, headers: self.headers, body, overflowed, redirected: false })
    }
}

fn keep_alive_timeout(header: &str) -> Option<Duration> {
    header.split(',').find_map(|field| field.trim().strip_prefix("timeout=")?.parse().ok()).map(Duration::from_secs)
}

async fn collect(body: &mut Incoming, buffer: &mut BodyBuffer<'_>) -> hyper::Result<Bytes> {
    if let Some(length) = body.size_hint().exact() {
        buffer.expect(length).await;
    }
    while !buffer.overflowed()
        && let Some(frame) = body.frame().await
    {
        let Ok(data) = frame?.into_data() else { continue };
        let is_whole = buffer.is_empty() && body.is_end_stream();
        if is_whole && data.len() <= SMALL_BODY {
            return Ok(data);
        }
        buffer.push(&data).await;
    }
    Ok(buffer.finish())
}

async fn ends_soon(body: &mut Incoming) -> bool {
    let rest = body.into_data_stream().try_for_each(|_| std::future::ready(Ok(())));
    matches!(timeout(TIME_TO_END, rest).await, Ok(Ok(())))
}

/// Brotli fills a window of up to 16 MiB before it gives a byte, so it cannot be decoded piece by piece as gzip is.
async fn collect_brotli(body: &mut Incoming, buffer: &mut BodyBuffer<'_>) -> io::Result<Bytes> {
    buffer.expect(MAX_BODY_BYTES as u64).await;
    while !buffer.overflowed()
        && let Some(frame) = body.frame().await
    {
        buffer.push(&frame.map_err(io::Error::other)?.into_data().unwrap_or_default()).await;
    }
    buffer.decode_with(decode_brotli).await?;
    Ok(buffer.finish())
}

fn decode_brotli(packed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut decoded = Vec::new();
    if !packed.is_empty() {
        let mut decoder = BrotliDecoder::new(packed).take(limit as u64 + 1);
        // A slice is always ready.
        decoder.read_to_end(&mut decoded).now_or_never().unwrap_or(Err(io::ErrorKind::WouldBlock.into()))?;
    }
    Ok(decoded)
}

async fn collect_decoded(
    body: &mut Incoming,
    coding: &str,
    buffer: &mut BodyBuffer<'_>,
    mut is_enough: Option<IsEnough>,
) -> io::Result<Stop> {
    let mut raw = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    if raw.fill_buf().await?.is_empty() {
        return Ok(Stop::EndOrLimit);
    }
    let mut decoded: Pin<Box<dyn AsyncRead + Send>> = match coding {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(raw);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        "deflate" => Box::pin(ZlibDecoder::new(raw)),
        _ => Box::pin(raw),
    };
    let mut piece = Vec::with_capacity(DECODED_AT_ONCE);
    while !buffer.overflowed() && decoded.read_buf(&mut piece).await? > 0 {
        buffer.push(&piece).await;
        piece.clear();
        if is_enough.as_mut().is_some_and(|is_enough| is_enough(buffer.bytes())) {
            return Ok(Stop::Enough);
        }
    }
    Ok(Stop::EndOrLimit)
}
