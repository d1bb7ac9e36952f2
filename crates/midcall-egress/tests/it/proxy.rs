use midcall_egress::{Options, Proxy};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::rig::{self, Authority, client, fetch, https, label, listen, read_through};

/// A CONNECT proxy that wants `user:p@ss`, and the request lines that it gets.
async fn proxy(credentials: &str) -> (Option<Proxy>, UnboundedReceiver<String>) {
    let (tell, asked) = unbounded_channel();
    let at = listen("http", move |mut stream, _| {
        let tell = tell.clone();
        async move {
            let head = read_through(&mut stream, "\r\n\r\n").await.unwrap();
            tell.send(head.lines().next().unwrap().to_owned()).unwrap();
            if !head.contains("Proxy-Authorization: Basic dXNlcjpwQHNz\r\n") {
                return stream.write_all(b"HTTP/1.1 407 Who are you\r\n\r\n").await.unwrap();
            }
            let mut onward = TcpStream::connect(head.split(' ').nth(1).unwrap()).await.unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut onward).await;
        }
    })
    .await;
    (Some(format!("http://{credentials}@127.0.0.1:{}", at.origin.port).parse().unwrap()), asked)
}

#[tokio::test]
async fn the_tunnel_is_asked_for_the_checked_address_and_tls_for_the_name() {
    let (authority, (proxy, mut asked)) = (Authority::new(), proxy("user:p%40ss").await);
    let to = https(authority.acceptor("h2", None)).await;
    let options = Options { proxy, extra_roots: Some(authority.pem()), ..Options::default() };
    assert_eq!(
        fetch(&rig::egress(options.clone()).client(Vec::new()), &to).await.unwrap_err(),
        "the address is loopback"
    );
    assert!(asked.is_empty());
    assert_eq!(label(&client(options), &to).await, "0:Full");
    assert_eq!(asked.recv().await.unwrap(), format!("CONNECT 127.0.0.1:{} HTTP/1.1", to.origin.port));
}

#[tokio::test]
async fn a_proxys_refusal_is_a_failure_to_connect_and_is_not_bypassed() {
    let (proxy, _asked) = proxy("user:wrong").await;
    let to = listen("http", |stream, number| rig::echo(stream, false, number)).await;
    let cause = fetch(&client(Options { proxy, ..Options::default() }), &to).await.unwrap_err();
    assert!(cause.starts_with("TCP") && cause.contains("proxy authorization required"), "{cause}");
}

#[test]
fn a_proxy_is_a_plain_http_url() {
    for wrong in ["proxy.test:3128", "https://proxy.test", "socks5://proxy.test:1080", ""] {
        assert!(wrong.parse::<Proxy>().is_err(), "{wrong}");
    }
}
