//! A network in memory, for tests on a paused clock. It opens no socket.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use midcall_egress::{Client, Egress, Network, Options, Stream};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::{BODY, read_through};

/// The last digit of an address says what a dial to it does. Any other connects after [`CONNECT`].
pub const REFUSES: char = '8';
pub const HANGS: char = '9';
pub const CONNECT: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct State {
    /// What every name resolves to.
    pub addresses: &'static str,
    /// How long the server keeps an idle connection, and whether it says so.
    pub idle_limit: Option<(u64, bool)>,
    /// Each with its time in milliseconds.
    pub dials: Vec<(u128, String)>,
    pub requests: usize,
    pub open: usize,
}

#[derive(Clone)]
pub struct Stub {
    pub state: Arc<Mutex<State>>,
    start: Instant,
}

impl Stub {
    pub fn new(addresses: &'static str) -> (Self, Client) {
        let stub = Self { state: Arc::new(Mutex::new(State { addresses, ..State::default() })), start: Instant::now() };
        let egress = Egress::new(Options { network: Some(Arc::new(stub.clone())), ..Options::default() }).unwrap();
        (stub, egress.client(Vec::new()))
    }

    /// Such as `0 1.0.0.1, 100 1.0.0.2`.
    pub fn dials(&self) -> String {
        self.state.lock().dials.iter().map(|(at, address)| format!("{at} {address}")).collect::<Vec<_>>().join(", ")
    }

    async fn serve(self, mut stream: DuplexStream) {
        let (seconds, says) = self.state.lock().idle_limit.unwrap_or((3600, false));
        let said = if says { format!("Keep-Alive: timeout={seconds}, max=100\r\n") } else { String::new() };
        self.state.lock().open += 1;
        while let Ok(Ok(_)) = timeout(Duration::from_secs(seconds), read_through(&mut stream, BODY)).await {
            self.state.lock().requests += 1;
            stream.write_all(format!("HTTP/1.1 200 OK\r\n{said}Content-Length: 0\r\n\r\n").as_bytes()).await.unwrap();
        }
        self.state.lock().open -= 1;
    }
}

impl Network for Stub {
    fn resolve<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let addresses =
            self.state.lock().addresses.split_whitespace().map(|address| address.parse().unwrap()).collect();
        Box::pin(async { Ok(addresses) })
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        let address = address.ip().to_string();
        self.state.lock().dials.push((self.start.elapsed().as_millis(), address.clone()));
        Box::pin(async move {
            match address.chars().last() {
                Some(REFUSES) => return Err(io::ErrorKind::ConnectionRefused.into()),
                Some(HANGS) => std::future::pending().await,
                _ => sleep(CONNECT).await,
            }
            let (near, far) = tokio::io::duplex(4096);
            tokio::spawn(self.clone().serve(far));
            Ok(Box::new(near) as Box<dyn Stream>)
        })
    }
}
