//! Checking and trying a tool before it is saved.

use midcall_engine::Invocation;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::definitions::parse;
use super::{Handled, Request, reply};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// One tool's definition, in YAML or JSON.
    text: String,
    /// The name of the tool that it is a new version of.
    replaces: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// As `PUT /v1/tools/{name}` takes it.
    definition: Map<String, Value>,
    #[serde(default)]
    arguments: Value,
    #[schemars(range(min = 1))]
    turn: Option<u32>,
}

pub async fn form(request: Request) -> Handled {
    reply::ok(&request.tenant()?.tool_form(&request.id).await?)
}

pub async fn check(request: Request) -> Handled {
    let (tenant, Draft { text, replaces }) = parse(request).await?;
    reply::ok(&tenant.check_draft(text, replaces.as_deref()).await?)
}

pub async fn try_in_call(request: Request) -> Handled {
    let call_id = request.id.clone();
    let (tenant, Trial { definition, arguments, turn }) = parse(request).await?;
    let (call, name) = tenant.call_with_draft(&call_id, definition).await?;
    reply::ok(&call.invoke(Invocation { name, arguments, turn, internal: true, ..Invocation::default() }).await?)
}
