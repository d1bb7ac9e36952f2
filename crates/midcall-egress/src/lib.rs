//! Every connection that midcall opens on a tenant's behalf.
//!
//! Connecting and sending are separate steps, so a caller always knows whether anything was sent. Nothing here decides
//! on a retry.

mod answer;
mod client;
mod connection;
mod dial;
mod egress;
mod network;
mod pool;
mod proxy;
mod room;
mod sender;
mod tls;

pub use answer::{Answer, BodyError};
pub use client::{Client, WarmGuard};
pub use connection::{Connection, Outgoing, SendError};
pub use dial::{ConnectError, Setup};
pub use egress::{Destination, Egress, Options};
pub use network::{Network, Stream, System};
pub use proxy::Proxy;
pub use room::{BodyBuffer, Room};
pub use tls::{TlsError, check_tls};

/// An error with its causes, which is where hyper and rustls put the useful part.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
