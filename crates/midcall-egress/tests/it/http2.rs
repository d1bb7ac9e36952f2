//! What a server's frames say of whether it saw a request.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use midcall_egress::{Client, Destination, SendError, Setup};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::rig::{Authority, echo, https, label, listen, read_through, send};

const DATA: u8 = 0;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;

fn frame(kind: u8, stream: u32, words: &[u32]) -> Vec<u8> {
    let head = [0, 0, 4 * words.len() as u8, kind, 0];
    head.into_iter().chain([stream].iter().chain(words).flat_map(|word| word.to_be_bytes())).collect()
}

/// The first connection meets the first request with `reply`, and then closes or says no more. Later ones echo.
async fn scripted(reply: Vec<u8>, closes: bool) -> (Client, Destination) {
    let authority = Authority::new();
    let acceptor = authority.acceptor("h2", None);
    let to = listen("https", move |stream, number| {
        let (accepting, reply) = (acceptor.accept(stream), reply.clone());
        async move {
            let mut stream = accepting.await.unwrap();
            if number > 0 {
                return echo(stream, true, number).await;
            }
            read_through(&mut stream, "SM\r\n\r\n").await.unwrap();
            stream.write_all(&frame(SETTINGS, 0, &[])).await.unwrap();
            let mut head = [u8::MAX; 9];
            while head[3] != DATA {
                stream.read_exact(&mut head).await.unwrap();
                stream.read_exact(&mut vec![0; head[2].into()]).await.unwrap();
            }
            stream.write_all(&reply).await.unwrap();
            if closes {
                stream.shutdown().await.unwrap();
            }
            let _ = stream.read_to_end(&mut Vec::new()).await;
        }
    })
    .await;
    (authority.client(), to)
}

#[tokio::test]
async fn requests_share_one_connection() {
    let authority = Authority::new();
    let (client, to) = (authority.client(), https(authority.acceptor("h2", None)).await);
    label(&client, &to).await;
    assert_eq!(join_all((0..20).map(|_| label(&client, &to))).await, ["0:Full"; 20]);
}

#[tokio::test]
async fn only_a_refused_stream_or_one_past_a_goaway_is_unsent() {
    for (reply, closes, unsent) in [
        (frame(RST_STREAM, 1, &[REFUSED_STREAM]), false, true),
        (frame(GOAWAY, 0, &[0, NO_ERROR]), false, true),
        (frame(GOAWAY, 0, &[1, NO_ERROR]), true, false),
        (frame(GOAWAY, 0, &[1, INTERNAL_ERROR]), true, false),
        (frame(RST_STREAM, 1, &[INTERNAL_ERROR]), false, false),
        (frame(RST_STREAM, 1, &[NO_ERROR]), false, false),
        (Vec::new(), true, false),
    ] {
        let (client, to) = scripted(reply.clone(), closes).await;
        let error = send(&client, &to).await.err().unwrap();
        assert_eq!(matches!(error, SendError::Unsent), unsent, "{reply:?}: {error}");
        assert_eq!(label(&client, &to).await, "1", "the next request takes a new connection");
    }
}

#[tokio::test]
async fn a_connection_that_has_gone_silent_is_not_used_again() {
    let (client, to) = scripted(Vec::new(), false).await;
    let connection = client.connect(&to, &mut Default::default()).await.unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(50), connection.send(crate::rig::post())).await.is_err());
    assert_eq!(label(&client, &to).await, "1");
}

#[tokio::test]
async fn an_interrupted_request_leaves_the_connection_in_use() {
    let authority = Authority::new();
    let (client, to) = (authority.client(), https(authority.acceptor("h2", None)).await);
    label(&client, &to).await;
    let (mut connection, stop) =
        (client.connect(&to, &mut Default::default()).await.unwrap(), CancellationToken::new());
    connection.may_be_interrupted_by(&stop);
    let mut sending = Box::pin(connection.send(crate::rig::post()));
    assert!((&mut sending).now_or_never().is_none());
    stop.cancel();
    drop(sending);
    assert_eq!(label(&client, &to).await, "0:Full");
}

#[tokio::test]
async fn a_request_past_the_servers_limit_of_streams_takes_another_connection() {
    let authority = Authority::new();
    let acceptor = authority.acceptor("h2", None);
    let to = listen("https", move |stream, _| {
        let accepting = acceptor.accept(stream);
        async move {
            let stream = accepting.await.unwrap();
            let mut server =
                h2::server::Builder::new().max_concurrent_streams(2).handshake::<_, &[u8]>(stream).await.unwrap();
            while let Some(Ok((_, mut respond))) = server.accept().await {
                respond.send_response(http::Response::new(()), true).unwrap();
            }
        }
    })
    .await;
    let client = authority.client();
    label(&client, &to).await;
    let (mut held, mut reused) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let mut setup = Setup::default();
        held.push(client.connect(&to, &mut setup).await.unwrap());
        reused.push(setup.reused);
    }
    assert_eq!(reused, [true, true, false]);
}
