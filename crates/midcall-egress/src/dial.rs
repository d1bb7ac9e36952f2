//! From an origin to a stream: DNS, the address check, a race between the addresses, and TLS.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use midcall_core::address::{Origin, Permitted, Policy, Reason};
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig};
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;

use crate::egress::Egress;
use crate::network::Stream;
use crate::sender::Protocol;
use crate::tls::TlsError;

/// How long an address has before the next one joins the race. RFC 8305's lower bound.
const HEAD_START: Duration = Duration::from_millis(100);
const MOST_ADDRESSES: usize = 8;

/// Why no connection was made. Nothing was sent. No message holds a name or an address, so a tenant may read it.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the address is {0}")]
    Blocked(Reason),
    #[error("DNS: {0}")]
    Dns(io::Error),
    #[error("TCP: {}", crate::describe(.0))]
    Tcp(io::Error),
    #[error("TLS: {0}")]
    Tls(io::Error),
    #[error("TLS: {0}")]
    TlsSettings(#[from] TlsError),
    #[error("HTTP: {}", crate::describe(.0))]
    Http(#[from] hyper::Error),
    #[error("no connection was made in time")]
    TimedOut,
}

/// The time that getting a connection took. It is filled in step by step, so it also tells of a failure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub dns: Duration,
    pub connect: Duration,
    pub tls: Duration,
    pub reused: bool,
}

/// Adds the time until it is dropped to a phase, even if the step is abandoned.
pub(crate) struct Timing<'a> {
    began: Instant,
    phase: &'a mut Duration,
}

impl<'a> Timing<'a> {
    pub fn of(phase: &'a mut Duration) -> Self {
        Self { began: Instant::now(), phase }
    }
}

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        *self.phase += self.began.elapsed();
    }
}

/// Opens a TCP stream to one of the origin's addresses that the policy permits.
pub async fn open(
    egress: &Egress,
    policy: &Policy,
    origin: &Origin,
    setup: &mut Setup,
) -> Result<Box<dyn Stream>, ConnectError> {
    let addresses = match origin.literal_address() {
        Some(address) => vec![address],
        None => {
            let _timing = Timing::of(&mut setup.dns);
            egress.network.resolve(&origin.host.to_string()).await.map_err(ConnectError::Dns)?
        }
    };
    let permitted = permitted(policy, origin, &addresses)?;
    let _timing = Timing::of(&mut setup.connect);
    race(egress, permitted).await.map_err(ConnectError::Tcp)
}

/// The addresses that pass, with the two families taking turns.
fn permitted(policy: &Policy, origin: &Origin, addresses: &[IpAddr]) -> Result<Vec<Permitted>, ConnectError> {
    let mut passed = Vec::new();
    let mut refusal = None;
    let mut turns = [0, 0];
    for address in addresses {
        match policy.check(origin, *address) {
            Ok(permitted) => {
                let family = usize::from(address.is_ipv6());
                turns[family] += 1;
                passed.push((turns[family], family, permitted));
            }
            Err(reason) => {
                tracing::debug!(%address, %reason, "address refused");
                refusal = Some(reason);
            }
        }
    }
    passed.sort_by_key(|(turn, family, _)| (*turn, *family));
    match refusal {
        Some(reason) if passed.is_empty() => Err(ConnectError::Blocked(reason)),
        _ => Ok(passed.into_iter().take(MOST_ADDRESSES).map(|(_, _, permitted)| permitted).collect()),
    }
}

/// The first stream that opens. Each address is dialled once the one before it has failed or had its head start.
async fn race(egress: &Egress, addresses: Vec<Permitted>) -> io::Result<Box<dyn Stream>> {
    let dial = |to: Permitted| async move {
        match &egress.proxy {
            Some(proxy) => proxy.tunnel(to).await,
            None => egress.network.dial(to.address()).await,
        }
    };
    let mut waiting = addresses.into_iter();
    let mut running = FuturesUnordered::new();
    let mut failure = io::Error::other("the host has no address");
    loop {
        running.extend(waiting.next().map(dial));
        tokio::select! {
            finished = running.next() => match finished {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

/// Makes the TLS handshake. Also gives the version of HTTP that the server chose.
pub async fn secure(
    stream: Box<dyn Stream>,
    config: Arc<ClientConfig>,
    origin: &Origin,
    setup: &mut Setup,
) -> Result<(Box<dyn Stream>, Protocol), ConnectError> {
    let _timing = Timing::of(&mut setup.tls);
    let name = match origin.literal_address() {
        Some(address) => address.into(),
        None => {
            ServerName::try_from(origin.host.to_string()).map_err(|error| ConnectError::Tls(io::Error::other(error)))?
        }
    };
    let stream =
        TlsConnector::from(config).connect(name, stream).await.map_err(without_names).map_err(ConnectError::Tls)?;
    let (_, session) = stream.get_ref();
    let protocol = if session.alpn_protocol() == Some(b"h2") { Protocol::Http2 } else { Protocol::Http1 };
    Ok((Box::new(stream), protocol))
}

/// The host's name may have come from the environment, which is never shown.
fn without_names(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {
            io::Error::other("the certificate is for another host")
        }
        _ => error,
    }
}
