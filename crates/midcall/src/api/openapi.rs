//! The API's description, made from its routes and their types.

use midcall_core::load::ENVIRONMENT;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::error::Refusal;
use super::route::{Access, Content, Route, RouteResponse};

const KEYS: &str = "An operation's `x-access` names the least key that it takes: a call's `token`, `run`, `manage` or \
    the `operator`'s. The operator's key acts for a tenant with the header `Midcall-Tenant: <id>`.";

/// The OpenAPI document for these routes.
pub fn describe(routes: &[Route]) -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes.iter().filter(|route| !route.summary.is_empty()) {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut generator);
    }
    let mut schemas = generator.take_definitions(true);
    add_environment(&mut schemas);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "midcall",
            "version": env!("CARGO_PKG_VERSION"),
            "license": {"name": "MIT OR Apache-2.0", "identifier": "MIT OR Apache-2.0"},
        },
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": KEYS}},
            "schemas": schemas,
        },
    })
}

/// Only the API takes this field, so the definitions' own types, which also describe a tools file, lack it.
fn add_environment(schemas: &mut Map<String, Value>) {
    for name in ["Tool", "Webhook", "File"] {
        schemas[name]["properties"][ENVIRONMENT] = json!({
            "description": "The values of the definition's `${NAME}`s.",
            "type": "object",
            "additionalProperties": {"type": "string"},
            "writeOnly": true,
        });
    }
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let in_path = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = in_path
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
        .collect();
    for describe in &route.query {
        let fields = describe(generator).to_value();
        for (name, schema) in fields["properties"].as_object().into_iter().flatten() {
            parameters.push(json!({"name": name, "in": "query", "schema": schema}));
        }
    }
    let mut responses = json!({});
    for RouteResponse { status, content } in &route.responses {
        let response = &mut responses[status.to_string()];
        response["description"] =
            http::StatusCode::from_u16(*status).ok().and_then(|status| status.canonical_reason()).into();
        if let Some(Content { media_type, describe }) = content {
            response["content"][media_type]["schema"] = describe(generator).to_value();
        }
    }
    let refusal = generator.subschema_for::<Refusal>();
    responses["default"] = json!({"description": "A refusal", "content": {"application/json": {"schema": refusal}}});
    let words = route.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !matches!(*word, "" | "v1"));
    let mut operation = json!({
        "operationId": format!("{}_{}", route.method.as_str().to_lowercase(), words.collect::<Vec<_>>().join("_")),
        "summary": route.summary,
        "x-access": route.access.name(),
        "security": if route.access == Access::Open { json!([]) } else { json!([{"key": []}]) },
        "parameters": parameters,
        "responses": responses,
    });
    if let Some(describe) = route.body {
        operation["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": describe(generator)}}});
    }
    operation
}
