use std::time::Duration;

use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder};
use async_compression::tokio::write;
use futures_util::future::join_all;
use midcall_core::response::{MAX_BODY_BYTES, Response};
use midcall_egress::{Answer, BodyBuffer, BodyError, Options, Outgoing, Room};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::rig::{BODY, client, listen, post, read_through, send};

/// An answer that has these header lines, and `body` as many `times` as the client takes.
async fn answer(headers: &str, body: Vec<u8>, times: usize) -> Answer {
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
    send(&client(Options::default()), &to).await.unwrap()
}

async fn read(headers: &str, body: Vec<u8>, times: usize) -> Result<Response, BodyError> {
    answer(headers, body, times).await.read().await
}

/// An answer of that many kibibytes, which says its length.
async fn sized(kibibytes: usize) -> Answer {
    answer(&format!("Content-Length: {}", kibibytes << 10), vec![b'a'; 1 << 10], kibibytes).await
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

#[tokio::test]
async fn headers_as_old_servers_write_them_are_read() {
    for headers in ["X-Note: one\r\n two\r\nContent-Length: 2", "Content-Length : 2"] {
        assert_eq!(read(headers, b"ok".into(), 1).await.unwrap().body, "ok", "{headers}");
    }
}

#[tokio::test]
async fn an_empty_post_says_its_length() {
    let to = listen("http", |mut stream, _| async move {
        let head = read_through(&mut stream, "\r\n\r\n").await.unwrap();
        let status = if head.contains("\r\nContent-Length: 0\r\n") { 204 } else { 411 };
        stream.write_all(format!("HTTP/1.1 {status} X\r\n\r\n").as_bytes()).await.unwrap();
    })
    .await;
    let answer = client(Options::default()).fetch(&to, Outgoing { body: "".into(), ..post() }).await.unwrap();
    assert_eq!(answer.status, 204);
}

#[tokio::test]
async fn a_large_body_waits_for_its_tenants_room_and_nobody_else_waits() {
    let node = Room::new(2 * MAX_BODY_BYTES);
    let (noisy, quiet) = (node.share(), node.share());
    let held = sized(8 << 10).await.read_into(&mut BodyBuffer::new(&noisy)).await.unwrap();

    let mut buffer = BodyBuffer::new(&noisy);
    let mut waiting = Box::pin(sized(100).await.read_into(&mut buffer));
    assert!(timeout(Duration::from_millis(50), &mut waiting).await.is_err());
    for (room, kibibytes) in [(&noisy, 64), (&quiet, 8 << 10)] {
        let read = sized(kibibytes).await.read_into(&mut BodyBuffer::new(room)).await.unwrap();
        assert_eq!(read.body.len(), kibibytes << 10);
    }

    drop(held);
    assert_eq!(waiting.await.unwrap().body.len(), 100 << 10);
    assert!(buffer.has_waited());
}

#[tokio::test]
async fn bodies_of_unknown_length_never_wait_for_each_other_for_good() {
    let room = Room::new(3 * MAX_BODY_BYTES).share();
    let read = async |_| {
        let answer = answer("Server: plain", vec![b'a'; 1 << 20], 7).await;
        answer.read_into(&mut BodyBuffer::new(&room)).await.unwrap().body.len()
    };
    assert_eq!(timeout(Duration::from_secs(60), join_all((0..8).map(read))).await.unwrap(), [7 << 20; 8]);
}

#[tokio::test]
async fn brotli_stops_at_8_mib_too() {
    let text = vec![b'a'; MAX_BODY_BYTES + 1];
    let packed = all(BrotliEncoder::with_quality(&text[..], async_compression::Level::Fastest)).await;
    let response = read("Content-Encoding: br", packed, 1).await.unwrap();
    assert_eq!((response.body.len(), response.overflowed), (MAX_BODY_BYTES, true));
}

#[tokio::test]
async fn a_stream_that_stays_open_is_read_only_as_far_as_is_wanted() {
    const EVENT: &[u8] = b"data: 1\n\n";
    for coding in ["identity", "gzip", "deflate"] {
        let to = listen("http", move |mut stream, _| async move {
            read_through(&mut stream, BODY).await.unwrap();
            let head = format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\n\r\n");
            stream.write_all(head.as_bytes()).await.unwrap();
            let mut encoded: Box<dyn AsyncWrite + Unpin + Send> = match coding {
                "gzip" => Box::new(write::GzipEncoder::new(stream)),
                "deflate" => Box::new(write::ZlibEncoder::new(stream)),
                _ => Box::new(stream),
            };
            encoded.write_all(EVENT).await.unwrap();
            encoded.flush().await.unwrap();
            std::future::pending::<()>().await;
        })
        .await;
        let answer = send(&client(Options::default()), &to).await.unwrap();
        let reading = answer.ending_when(|body| body.ends_with(b"\n\n")).read();
        assert_eq!(timeout(Duration::from_secs(30), reading).await.expect(coding).unwrap().body, EVENT);
    }
}
