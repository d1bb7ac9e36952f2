//! Tools, agents, event endpoints and settings. A definition can be a megabyte, so it is read and written as heavy work.

use http::StatusCode;
use midcall_engine::{Collection, Put, Tenant};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ApiError, Handled, Request, reply};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolSet {
    tools: Vec<Map<String, Value>>,
}

/// The request's tenant, and its body.
pub async fn parse<T: DeserializeOwned + Send + 'static>(request: Request) -> Result<(Tenant, T), ApiError> {
    let tenant = request.tenant()?.clone();
    let body = tenant.heavy(move || request.json()).await?;
    Ok((tenant, body))
}

/// Writes the reply as heavy work.
async fn answer(tenant: &Tenant, status: StatusCode, value: impl Serialize + Send + 'static) -> Handled {
    Ok(tenant.heavy(move || reply::json(status, &value)).await)
}

pub async fn list(request: Request, collection: Collection) -> Handled {
    let tenant = request.tenant()?;
    answer(tenant, StatusCode::OK, tenant.definitions(collection, request.query()?).await?).await
}

pub async fn read(request: Request, collection: Collection) -> Handled {
    let tenant = request.tenant()?;
    answer(tenant, StatusCode::OK, tenant.definition(collection, &request.id).await?).await
}

pub async fn put(request: Request, collection: Collection, expects: Put) -> Handled {
    let (name, status) = match expects {
        Put::New => (None, StatusCode::CREATED),
        Put::Existing | Put::Either => (Some(request.id.clone()), StatusCode::OK),
    };
    let (tenant, fields) = parse(request).await?;
    answer(&tenant, status, tenant.put(collection, name.as_deref(), fields, expects).await?).await
}

pub async fn remove(request: Request, collection: Collection) -> Handled {
    request.tenant()?.remove(collection, &request.id).await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

pub async fn replace_tools(request: Request) -> Handled {
    let (tenant, ToolSet { tools }) = parse(request).await?;
    let tools = Value::Array(tenant.replace_tools(tools).await?);
    answer(&tenant, StatusCode::OK, Map::from_iter([("tools".to_owned(), tools)])).await
}

pub async fn settings(request: Request) -> Handled {
    let tenant = request.tenant()?;
    answer(tenant, StatusCode::OK, tenant.settings().await?).await
}

pub async fn patch_settings(request: Request) -> Handled {
    let (tenant, patch) = parse(request).await?;
    answer(&tenant, StatusCode::OK, tenant.patch_settings(patch).await?).await
}
