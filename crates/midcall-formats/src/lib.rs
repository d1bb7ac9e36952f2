//! Translations between midcall's tools and other formats: model providers, MCP, OpenAPI and voice platforms.
//!
//! Everything here is a pure function of its input.

pub mod import;
pub mod mcp;
pub mod openapi;
pub mod platforms;
mod provider;
mod schema;

pub use provider::{Declaration, FormatError, PROVIDERS, Provider, ToolCall, ToolOutput, provider};
