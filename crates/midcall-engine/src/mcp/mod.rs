//! Calling other MCP servers: the handshake that comes before a tool's request, and the sessions that it opens.

mod server;
mod sessions;

pub(crate) use self::server::up_to_response;
pub use self::server::{McpError, list_tools};
pub(crate) use self::sessions::{InSession, Sessions};
