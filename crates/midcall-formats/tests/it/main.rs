mod mcp;
mod openapi;
mod provider_calls;
mod provider_schemas;
mod random;
