//! Tenants and keys.

use http::StatusCode;
use midcall_engine::Tenant;
use midcall_store::{KeyScope, TenantRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, Handled, Request, reply};

#[derive(Serialize, JsonSchema)]
pub struct Created {
    #[serde(flatten)]
    tenant: TenantRecord,
    /// Shown this once. Null when the request was a repeat.
    api_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    scope: KeyScope,
}

async fn tenant_in_path(request: &Request) -> Result<Tenant, ApiError> {
    Ok(request.app.engine.tenant(&request.id).await?)
}

pub async fn list(request: Request) -> Handled {
    reply::ok(&request.app.engine.tenants(request.query()?).await?)
}

pub async fn create(request: Request) -> Handled {
    let (tenant, api_key) = request.app.engine.create_tenant(request.json()?).await?;
    Ok(reply::json(if api_key.is_some() { StatusCode::CREATED } else { StatusCode::OK }, &Created { tenant, api_key }))
}

pub async fn read(request: Request) -> Handled {
    reply::ok(&tenant_in_path(&request).await?.record().await?)
}

pub async fn patch(request: Request) -> Handled {
    reply::ok(&tenant_in_path(&request).await?.change_profile(request.json()?).await?)
}

pub async fn delete(request: Request) -> Handled {
    tenant_in_path(&request).await?.delete().await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

pub async fn reissue_key(request: Request) -> Handled {
    Ok(reply::json(StatusCode::CREATED, &tenant_in_path(&request).await?.reissue_key().await?))
}

pub async fn keys(request: Request) -> Handled {
    reply::ok(&request.tenant()?.keys(request.query()?).await?)
}

pub async fn create_key(request: Request) -> Handled {
    Ok(reply::json(StatusCode::CREATED, &request.tenant()?.create_key(request.json::<NewKey>()?.scope).await?))
}

pub async fn delete_key(request: Request) -> Handled {
    request.tenant()?.delete_key(request.parsed_id("key")?).await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}
