//! HTTP/1.1 over real sockets.

use std::sync::Arc;

use midcall_core::address::Reason;
use midcall_egress::{ConnectError, Options, SendError, Setup};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;

use crate::rig::{self, BODY, client, echo, fetch, label, listen, post, read_through, send};

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

#[tokio::test]
async fn a_connection_is_reused_but_never_across_tenants() {
    let to = listen("http", |stream, number| echo(stream, false, number)).await;
    let egress = rig::egress(Options { allow: vec!["api.test".parse().unwrap()], ..Options::default() });
    let (one, other) = (egress.client(Vec::new()), egress.client(Vec::new()));
    assert_eq!(fetch(&one, &to).await.unwrap(), "0 HTTP/1.1 api.test /a?b ping");
    assert_eq!([label(&one, &to).await, label(&other, &to).await, label(&one, &to).await], ["0", "1", "0"]);
    let mut setup = Setup::default();
    let busy = one.connect(&to, &mut setup).await.unwrap();
    assert!(setup.reused);
    assert_eq!(label(&one, &to).await, "2", "a request never waits for a busy connection");
    drop(busy);
}

#[tokio::test]
async fn one_tenants_allowance_is_not_anothers() {
    let to = listen("http", |stream, number| echo(stream, false, number)).await;
    let egress = rig::egress(Options::default());
    assert_eq!(label(&egress.client(vec!["127.0.0.1".parse().unwrap()]), &to).await, "0");
    for to in [rig::destination(&format!("http://127.0.0.1:{}", to.origin.port)), to] {
        let refused = egress.client(Vec::new()).connect(&to, &mut Setup::default()).await;
        assert!(matches!(refused, Err(ConnectError::Blocked(Reason::Loopback))));
    }
}

#[tokio::test]
async fn a_pooled_connection_that_the_server_closed_sent_nothing() {
    let (close, closed) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (close.clone(), closed.clone());
    let to = listen("http", move |mut stream, number| {
        let (close, closed) = signals.clone();
        async move {
            if number > 0 {
                return echo(stream, false, number).await;
            }
            read_through(&mut stream, BODY).await.unwrap();
            stream.write_all(OK).await.unwrap();
            close.notified().await;
            stream.shutdown().await.unwrap();
            // The client's own close shows that it has seen ours.
            assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
            closed.notify_one();
        }
    })
    .await;
    let client = client(Options::default());
    fetch(&client, &to).await.unwrap();
    let taken = client.connect(&to, &mut Setup::default()).await.unwrap();
    close.notify_one();
    closed.notified().await;
    assert!(matches!(taken.send(post()).await, Err(SendError::Unsent)));
    assert_eq!(label(&client, &to).await, "1");
}

#[tokio::test]
async fn a_close_after_the_request_is_a_loss_and_is_not_sent_again() {
    let to = listen("http", |mut stream, number| async move {
        if number > 1 {
            return echo(stream, false, number).await;
        }
        read_through(&mut stream, BODY).await.unwrap();
    })
    .await;
    let client = client(Options::default());
    assert!(matches!(send(&client, &to).await, Err(SendError::Lost(_))));
    assert!(fetch(&client, &to).await.is_err());
    assert_eq!(label(&client, &to).await, "2");
}

#[tokio::test]
async fn a_closed_port_fails_to_connect() {
    let unlistened = tokio::net::TcpSocket::new_v4().unwrap();
    unlistened.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let to = rig::destination(&format!("http://{}", unlistened.local_addr().unwrap()));
    assert!(matches!(client(Options::default()).connect(&to, &mut Setup::default()).await, Err(ConnectError::Tcp(_))));
}

#[tokio::test]
async fn a_request_introduces_itself_in_conventional_case() {
    let to = listen("http", |mut stream, _| async move {
        let request = read_through(&mut stream, BODY).await.unwrap();
        stream.write_all(format!("HTTP/1.1 200 OK\r\n\r\n{request}").as_bytes()).await.unwrap();
    })
    .await;
    let request = fetch(&client(Options::default()), &to).await.unwrap();
    let host = format!("\nHost: {}\r", to.origin.authority);
    for line in
        ["POST /a?b HTTP/1.1\r", &host, "\nUser-Agent: midcall/", "\nAccept-Encoding: gzip\r", "\nContent-Length: 4\r"]
    {
        assert!(request.contains(line), "{request}");
    }
}
