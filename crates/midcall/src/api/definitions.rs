//! Tools, agents, event endpoints and settings.

use http::StatusCode;
use midcall_engine::{Collection, Put};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Handled, Request, reply};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolSet {
    tools: Vec<Map<String, Value>>,
}

pub async fn list(request: Request, collection: Collection) -> Handled {
    reply::ok(&request.tenant()?.definitions(collection, request.query()?).await?)
}

pub async fn read(request: Request, collection: Collection) -> Handled {
    reply::ok(&request.tenant()?.definition(collection, &request.id).await?)
}

pub async fn put(request: Request, collection: Collection, expects: Put) -> Handled {
    let (name, status) =
        if expects == Put::New { (None, StatusCode::CREATED) } else { (Some(request.id.as_str()), StatusCode::OK) };
    Ok(reply::json(status, &request.tenant()?.put(collection, name, request.json()?, expects).await?))
}

pub async fn remove(request: Request, collection: Collection) -> Handled {
    request.tenant()?.remove(collection, &request.id).await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

pub async fn replace_tools(request: Request) -> Handled {
    reply::ok(&serde_json::json!({"tools": request.tenant()?.replace_tools(request.json::<ToolSet>()?.tools).await?}))
}

pub async fn settings(request: Request) -> Handled {
    reply::ok(&request.tenant()?.settings().await?)
}

pub async fn patch_settings(request: Request) -> Handled {
    reply::ok(&request.tenant()?.patch_settings(request.json()?).await?)
}
