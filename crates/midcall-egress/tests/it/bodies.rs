use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder};
use midcall_core::response::{MAX_BODY_BYTES, Response};
use midcall_egress::{BodyError, Options};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::rig::{BODY, client, listen, read_through, send};

/// Reads an answer that has these header lines, and `body` as many `times` as the client takes.
async fn read(headers: &str, body: Vec<u8>, times: usize) -> Result<Response, BodyError> {
    let head = format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n");
    let to = listen("http", move |mut stream, _| {
        let (head, body) = (head.clone(), body.clone());
        async move {
            read_through(&mut stream, BODY).await.unwrap();
            for bytes in std::iter::once(head.as_bytes()).chain(std::iter::repeat_n(&body[..], times)) {
                if stream.write_all(bytes).await.is_err() {
                    return;
                }
            }
        }
    })
    .await;
    send(&client(Options::default()), &to).await.unwrap().read().await
}

async fn all(mut encoder: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).await.unwrap();
    bytes
}

#[tokio::test]
async fn compression_is_undone() {
    let text = &b"hello"[..];
    let in_two_members = [all(GzipEncoder::new(&text[..2])).await, all(GzipEncoder::new(&text[2..])).await].concat();
    for (coding, body) in [
        ("gzip", all(GzipEncoder::new(text)).await),
        ("X-GZIP", in_two_members),
        ("deflate", all(ZlibEncoder::new(text)).await),
        ("br", all(BrotliEncoder::new(text)).await),
        ("identity", text.to_vec()),
    ] {
        assert_eq!(read(&format!("Content-Encoding: {coding}"), body, 1).await.unwrap().body, text, "{coding}");
    }
}

#[tokio::test]
async fn an_empty_body_is_empty_whatever_its_coding() {
    for (framing, body) in [("Content-Length: 0", ""), ("Transfer-Encoding: chunked", "0\r\n\r\n")] {
        assert_eq!(read(&format!("Content-Encoding: gzip\r\n{framing}"), body.into(), 1).await.unwrap().body, "");
    }
}

#[tokio::test]
async fn a_body_that_ends_early_is_lost() {
    let cut_gzip = all(GzipEncoder::new(&b"hello"[..])).await[..15].to_vec();
    for (headers, body) in [
        ("Content-Length: 9", b"hello".to_vec()),
        ("Transfer-Encoding: chunked", b"1\r\na\r\n".to_vec()),
        ("Content-Encoding: gzip", cut_gzip),
    ] {
        assert!(read(headers, body, 1).await.is_err(), "{headers}");
    }
}

#[tokio::test]
async fn reading_stops_at_8_mib_of_decoded_body() {
    let mebibyte = vec![b'a'; 1 << 20];
    let packed = all(GzipEncoder::new(&mebibyte[..])).await;
    for (coding, body) in [("Server: plain", mebibyte), ("Content-Encoding: gzip", packed)] {
        for (times, overflowed) in [(8, false), (usize::MAX, true)] {
            let response = read(coding, body.clone(), times).await.unwrap();
            assert_eq!((response.body.len(), response.overflowed), (MAX_BODY_BYTES, overflowed));
        }
    }
}
