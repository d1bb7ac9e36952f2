//! The server's side of the Model Context Protocol, for tools alone, with no session and no transport.
//!
//! [`read`] answers every message that needs no tools, and hands back the two requests that do.

mod reply;
mod request;

pub use reply::{Responder, RpcResponse};
pub use request::{Headers, Message, batch, read, responder_for};

/// Newest first. The first has no handshake: each request names its revision.
pub const REVISIONS: &[&str] = &["2026-07-28", "2025-11-25", "2025-06-18", WITH_BATCHES];
/// The one revision whose servers must take batches. A request that names none is in this one.
const WITH_BATCHES: &str = "2025-03-26";
