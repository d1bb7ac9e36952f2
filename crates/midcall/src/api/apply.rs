//! `PUT /v1/definitions`

use midcall_engine::Change;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Handled, Request, reply};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Check the file and list the changes, but make none.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub changes: Vec<Change>,
}

/// Makes the tenant's definitions match the tools file in the body.
pub async fn apply(request: Request) -> Handled {
    let Options { dry_run } = request.query()?;
    let (tenant, file) = super::definitions::parse(request).await?;
    let changes = if dry_run { tenant.preview(file).await? } else { tenant.apply(file).await? };
    reply::ok(&Applied { changes })
}
