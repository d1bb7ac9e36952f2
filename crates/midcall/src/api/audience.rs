//! What the holder of a key or a token may read of a result.

use std::sync::Arc;

use midcall_engine::{Catalog, ToolResult};

use super::{ApiError, Request};

/// Whom results go to.
pub enum Audience {
    Tenant,
    /// It may be on the caller's own device, so it gets no variable that the model could not have read.
    Token(Arc<Catalog>),
}

impl Audience {
    /// Ask before invoking: an error afterwards would say that nothing was sent.
    pub async fn of(request: &Request) -> Result<Self, ApiError> {
        Ok(if request.has_token() { Self::Token(request.tenant()?.catalog().await?) } else { Self::Tenant })
    }

    /// The result as this audience may read it.
    pub fn shown(&self, mut result: ToolResult) -> ToolResult {
        if let Self::Token(catalog) = self {
            result.vars.retain(|name, _| catalog.shows_variable(name));
            result.meanwhile = result.meanwhile.into_iter().map(|missed| self.shown(missed)).collect();
        }
        result
    }
}
