//! A response whose head has come, and the reading of its body.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use midcall_core::response::{MAX_BODY_BYTES, Response};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use crate::connection::Connection;

pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    body: Incoming,
    connection: Connection,
}

#[derive(Debug, thiserror::Error)]
#[error("the body was lost: {}", crate::describe(.0))]
pub struct BodyError(#[from] io::Error);

impl Answer {
    pub(crate) fn new(response: http::Response<Incoming>, connection: Connection) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status.as_u16(), headers: head.headers, body, connection }
    }

    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Reads up to [`MAX_BODY_BYTES`] of the decoded body. A connection read to its end goes back to its pool.
    pub async fn read(mut self) -> Result<Response, BodyError> {
        let coding = self.header(CONTENT_ENCODING).map(|coding| coding.trim().to_ascii_lowercase());
        let mut body = match coding {
            Some(coding) => Box::pin(decompress(&mut self.body, &coding)).await?,
            None => collect(&mut self.body).await.map_err(io::Error::other)?,
        };
        let overflowed = body.len() > MAX_BODY_BYTES;
        body.truncate(MAX_BODY_BYTES);
        if !overflowed {
            let kept_for = self.header(const { HeaderName::from_static("keep-alive") }).and_then(keep_alive_timeout);
            self.connection.lease.pool.give_back(self.connection.sender, kept_for);
        }
        Ok(Response { status: self.status, content_type: self.headers.remove(CONTENT_TYPE), body, overflowed })
    }
}

fn keep_alive_timeout(header: &str) -> Option<Duration> {
    header.split(',').find_map(|field| field.trim().strip_prefix("timeout=")?.parse().ok()).map(Duration::from_secs)
}

async fn collect(body: &mut Incoming) -> hyper::Result<Bytes> {
    let mut all = Vec::new();
    while all.len() <= MAX_BODY_BYTES
        && let Some(frame) = body.frame().await
    {
        let Ok(data) = frame?.into_data() else { continue };
        if all.is_empty() && body.is_end_stream() {
            return Ok(data);
        }
        all.extend_from_slice(&data);
    }
    Ok(all.into())
}

async fn decompress(body: &mut Incoming, coding: &str) -> io::Result<Bytes> {
    let mut raw = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    if raw.fill_buf().await?.is_empty() {
        return Ok(Bytes::new());
    }
    let decoded: Pin<Box<dyn AsyncRead + Send>> = match coding {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(raw);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        "deflate" => Box::pin(ZlibDecoder::new(raw)),
        "br" => Box::pin(BrotliDecoder::new(raw)),
        _ => Box::pin(raw),
    };
    let mut all = Vec::new();
    decoded.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut all).await?;
    Ok(all.into())
}
