//! Translations between midcall's tools and other formats: model providers, MCP and OpenAPI.
//!
//! Everything here is a pure function of its input.

pub mod mcp;
pub mod openapi;
mod provider;
mod schema;

pub use provider::{Declaration, FormatError, PROVIDERS, Provider, ToolCall, ToolResult, provider};
