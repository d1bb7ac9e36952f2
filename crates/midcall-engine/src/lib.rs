//! Runs a voice agent's tool calls as signed HTTP requests, each write once.
//!
//! Start an [`Engine`] with some tools, start a [`Call`] for each conversation, and [`Call::invoke`] what the model asks
//! for. The HTTP API, MCP and the command line are thin layers over these same methods.
//!
//! ```no_run
#![doc = include_str!("../examples/opening_hours.rs")]
//! ```

#![warn(missing_docs)]

mod access;
mod call;
mod delivery;
mod engine;
mod error;
mod exchange;
mod invoke;
mod live;
mod manage;
mod mcp;
mod oauth;
mod observe;
mod operator;
mod scheduler;
mod snapshot;
mod store_timeout;
mod tenant;

pub use midcall_core::call::{CallPatch, CallRecord, NewCall};
pub use midcall_core::catalog::{Agent, Catalog};
pub use midcall_core::outcome::{Status, ToolResult};
pub use midcall_egress::Options as EgressOptions;
pub use midcall_store::{EncryptionKey, Location};

pub use self::access::{CallToken, GeneratedKeys, IssuedKey, Principal};
pub use self::call::{Call, CallEvent, ModelTool, Progress, StartedCall, preview};
pub use self::engine::{Engine, Options, load_tools};
pub use self::error::Error;
pub use self::invoke::Invocation;
pub use self::manage::{Change, ChangeKind, CheckedDraft, Collection, DraftFault, Put, ToolForm};
pub use self::mcp::{McpError, list_tools as list_mcp_tools};
pub use self::observe::{Observer, Report, Trace};
pub use self::operator::{LimitsPatch, NewTenant, TenantPatch};
pub use self::snapshot::check_certificates;
pub use self::tenant::{RequestKind, Tenant};

/// What the engine's methods give.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A random UUID from the thread's generator, which needs no system call.
pub fn random_uuid() -> uuid::Uuid {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}
