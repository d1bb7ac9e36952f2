//! Swagger 2.0, rewritten as the OpenAPI 3 that the rest reads. `definitions` stays where it is, and so does each `$ref`.

use serde_json::{Value, json};

use super::operation::{follow, method_named};
use crate::schema::Object;

/// The keys of a parameter that are not part of its schema.
const NOT_SCHEMA: &[&str] = &["name", "in", "required", "collectionFormat", "allowEmptyValue"];

/// The description as OpenAPI 3.
pub fn upgraded(swagger: &Value) -> Value {
    let mut description = swagger.clone();
    description["servers"] = json!([{"url": server(swagger)}]);
    let schemes = swagger["securityDefinitions"].as_object().into_iter().flatten();
    let schemes: Object = schemes.map(|(name, scheme)| (name.clone(), security_scheme(scheme))).collect();
    description["components"] = json!({"securitySchemes": schemes});
    let paths = description["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for path_item in paths.filter_map(Value::as_object_mut) {
        let shared = path_item.shift_remove("parameters").unwrap_or_default();
        for (key, operation) in path_item {
            if method_named(key).is_some() && operation.is_object() {
                upgrade_operation(swagger, &shared, operation);
            }
        }
    }
    description
}

/// Without a `host` it is relative, and needs `--base-url`.
fn server(swagger: &Value) -> String {
    let path = swagger["basePath"].as_str().unwrap_or("/");
    let Some(host) = swagger["host"].as_str() else { return path.into() };
    let offers = |scheme| swagger["schemes"].as_array().is_some_and(|schemes| schemes.contains(&json!(scheme)));
    let scheme = if offers("http") && !offers("https") { "http" } else { "https" };
    format!("{scheme}://{host}/{}", path.trim_start_matches('/'))
}

fn security_scheme(scheme: &Value) -> Value {
    match scheme["type"].as_str() {
        Some("basic") => json!({"type": "http", "scheme": "basic"}),
        Some("oauth2") if scheme["flow"] == "application" => {
            json!({"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": scheme["tokenUrl"]}}})
        }
        _ => scheme.clone(),
    }
}

fn upgrade_operation(swagger: &Value, shared: &Value, operation: &mut Value) {
    let own = operation["parameters"].take();
    let consumes = operation["consumes"].as_array().or(swagger["consumes"].as_array());
    let media_types: Vec<String> = consumes.into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect();
    let mut parameters = Vec::new();
    let mut form = Vec::new();
    for written in [shared, &own].into_iter().filter_map(Value::as_array).flatten() {
        // What cannot be read is passed on as it is, and reported when the operation is.
        let parameter = follow(swagger, written).unwrap_or(written);
        match parameter["in"].as_str() {
            Some("body") => operation["requestBody"] = whole_body(parameter, &media_types),
            Some("formData") => form.push(parameter),
            Some(_) => parameters.push(with_schema(parameter)),
            None => parameters.push(parameter.clone()),
        }
    }
    if !form.is_empty() {
        operation["requestBody"] = form_body(&form, &media_types);
    }
    operation["parameters"] = parameters.into();
}

fn whole_body(parameter: &Value, media_types: &[String]) -> Value {
    let media = json!({"schema": parameter["schema"]});
    let mut content: Object = media_types.iter().map(|media_type| (media_type.clone(), media.clone())).collect();
    if content.is_empty() {
        content.insert("application/json".into(), media);
    }
    json!({"description": parameter["description"], "required": parameter["required"], "content": content})
}

fn form_body(fields: &[&Value], media_types: &[String]) -> Value {
    let mut properties = Object::new();
    let mut encoding = Object::new();
    let mut required = Vec::new();
    for field in fields {
        let name = field["name"].as_str().unwrap_or_default();
        properties.insert(name.into(), schema_of(field));
        encoding.insert(name.into(), style_of(field).into());
        if field["required"] == true {
            required.push(name);
        }
    }
    let only_multipart = !media_types.is_empty() && media_types.iter().all(|kind| kind.starts_with("multipart/"));
    let is_upload = only_multipart || fields.iter().any(|field| field["type"] == "file");
    let media_type = if is_upload { "multipart/form-data" } else { "application/x-www-form-urlencoded" };
    let schema = json!({"type": "object", "properties": properties, "required": required});
    json!({"content": {media_type: {"schema": schema, "encoding": encoding}}})
}

fn with_schema(parameter: &Value) -> Value {
    let mut upgraded = style_of(parameter);
    upgraded.extend(["name", "in", "required", "x-example"].map(|key| (key.to_owned(), parameter[key].clone())));
    upgraded.insert("schema".into(), schema_of(parameter));
    upgraded.into()
}

fn schema_of(parameter: &Value) -> Value {
    let keywords = parameter.as_object().into_iter().flatten().filter(|(key, _)| !NOT_SCHEMA.contains(&key.as_str()));
    keywords.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// A list is joined by commas unless it says otherwise, which is the reverse of OpenAPI 3.
fn style_of(parameter: &Value) -> Object {
    let (style, explode) = match parameter["collectionFormat"].as_str() {
        _ if parameter["type"] != "array" => return Object::new(),
        Some("multi") => ("form", true),
        Some("ssv") => ("spaceDelimited", false),
        Some("pipes") => ("pipeDelimited", false),
        Some("tsv") => ("tsv", false),
        _ => ("form", false),
    };
    Object::from_iter([("style".into(), style.into()), ("explode".into(), explode.into())])
}
