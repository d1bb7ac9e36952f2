//! Routes about the node itself.

use std::sync::LazyLock;

use http::StatusCode;
use midcall_core::json;
use serde_json::json;

use super::{ApiError, Handled, Request, openapi, reply, routes};
use crate::telemetry::NodeGauges;

pub async fn health(_: Request) -> Handled {
    reply::ok(&json!({"ok": true}))
}

pub async fn readiness(request: Request) -> Handled {
    if request.app.engine.is_ready().await {
        return health(request).await;
    }
    Err(ApiError::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "not_ready",
        "this node is stopping, or its store cannot be written",
    ))
}

pub async fn metrics(request: Request) -> Handled {
    let engine = &request.app.engine;
    let is_ready = engine.is_ready().await;
    let mut text = String::new();
    let _ = request.app.metrics.write(&mut text, NodeGauges { in_flight: engine.in_flight(), is_ready });
    Ok(reply::whole(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text))
}

pub async fn description(_: Request) -> Handled {
    static TEXT: LazyLock<String> = LazyLock::new(|| json::text(&openapi::describe(&routes::all())));
    Ok(reply::whole(StatusCode::OK, "application/json", TEXT.as_str()))
}
