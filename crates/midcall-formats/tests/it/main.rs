// Lets clippy see the helpers here as test code.
#![cfg(test)]

mod mcp;
mod openapi;
mod provider_calls;
mod provider_schemas;
mod random;
