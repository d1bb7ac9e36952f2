//! A server on loopback that hands each request to the test, which answers it when and how it likes.

use std::net::SocketAddr;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc, oneshot};

pub struct Endpoint {
    pub address: SocketAddr,
    requests: Mutex<mpsc::UnboundedReceiver<Request>>,
}

/// Dropping it closes the connection.
pub struct Request {
    pub path: String,
    pub key: String,
    pub traceparent: Option<String>,
    pub body: String,
    reply: oneshot::Sender<String>,
}

impl Request {
    pub fn answer(self, status: u16, body: Value) {
        self.answer_with(status, "", body);
    }

    pub fn answer_with(self, status: u16, headers: &str, body: Value) {
        let body = body.to_string();
        let _ =
            self.reply.send(format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()));
    }
}

impl Endpoint {
    pub async fn start() -> Self {
        let (listener, (sender, requests)) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, sender.clone()));
            }
        });
        Self { address, requests: Mutex::new(requests) }
    }

    pub async fn next(&self) -> Request {
        self.requests.lock().await.recv().await.unwrap()
    }

    pub async fn is_idle(&self) -> bool {
        self.requests.lock().await.is_empty()
    }
}

async fn serve(stream: TcpStream, requests: mpsc::UnboundedSender<Request>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
        }
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("Content-Length: ").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).await.ok()?;
        let (path, key) = (head.split(' ').nth(1)?.to_owned(), header("Idempotency-Key: ")?.to_owned());
        let traceparent = header("Traceparent: ").map(str::to_owned);
        let (reply, replied) = oneshot::channel();
        requests.send(Request { path, key, traceparent, body: String::from_utf8(body).unwrap(), reply }).ok()?;
        stream.write_all(replied.await.ok()?.as_bytes()).await.ok()?;
    }
}
