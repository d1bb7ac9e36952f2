//! The HTTP API. One table in [`routes`] drives the routing, the key check and `/openapi.json`.

pub mod apply;
mod audience;
mod calls;
mod definitions;
mod drafts;
mod error;
mod log;
mod mcp;
mod openapi;
pub mod reply;
mod request;
mod route;
mod routes;
mod server;
mod service;
mod tenants;

use std::sync::Arc;

use midcall_engine::Engine;

pub use self::error::ApiError;
pub use self::reply::Reply;
pub use self::request::Request;
pub use self::server::Server;
use crate::telemetry::Metrics;

/// What every handler can reach.
pub struct App {
    pub engine: Engine,
    pub metrics: Arc<Metrics>,
}

/// What a handler gives.
pub type Handled = Result<Reply, ApiError>;
