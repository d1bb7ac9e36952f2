//! ElevenLabs' webhook tools. Its API writes properties as a map, and its dashboard as a list with an `id` in each.

use serde_json::{Value, json};

use super::draft::{Draft, UrlArgument, answer_path};
use super::properties::{Dialect, Property, ask_to_repeat};
use super::{Exported, Platform, entries, filled, items, runs_inside};
use crate::import::Skip;
use crate::import::arguments::Arguments;
use crate::import::text::as_text;
use crate::schema::Object;

/// For `midcall import elevenlabs`.
pub static ELEVENLABS: Platform = Platform {
    env_prefix: "ELEVENLABS_TOOL",
    built_ins: &[
        ("system__caller_id", "from_number"),
        ("system__called_number", "to_number"),
        ("system__conversation_id", "call_id"),
        ("system__time", "now"),
        ("system__time_utc", "now"),
    ],
    own_variables: &["system__"],
    read,
};

const DIALECT: Dialect = Dialect { members, fixed_value, asked_schema };

fn read(exported: &Exported, draft: &mut Draft) -> Result<(), Skip> {
    let tool = exported.tool;
    let api = &exported.tool["api_schema"];
    match tool["type"].as_str() {
        Some("webhook") | None if api.is_object() => {}
        Some("webhook") | None => return Err("it has no `api_schema`".into()),
        Some("client") => return Err("it runs in the caller's app, and has no endpoint".into()),
        Some("mcp") => return Err(super::mcp::USE_IMPORT_MCP.into()),
        Some(_) => return Err(runs_inside(tool, "ElevenLabs")),
    }
    draft.set_description(&tool["description"]);
    draft.tool["profile"] = "plain".into();
    request(api, draft);
    headers(api, draft);
    answer(tool, draft);
    draft.set_timeout(tool["response_timeout_secs"].as_f64().map(|seconds| seconds * 1000.0));
    if tool["execution_mode"] == "async" {
        draft.tool["execution"]["background"] = true.into();
    }
    if tool["follow_redirects"] == true {
        draft.tool["execution"]["follow_redirects"] = true.into();
        draft.lose("a redirect may lead to any public domain");
    }
    Ok(())
}

fn request(api: &Value, draft: &mut Draft) {
    let method = draft.set_method(&api["method"]);
    let mut arguments = Arguments::new(&method);
    let mut in_url = Vec::new();
    for property in properties(&api["path_params_schema"], &Value::Null) {
        let name = arguments.add(DIALECT.argument("path", Property { required: true, ..property }, draft));
        in_url.push(UrlArgument { written: format!("{{{}}}", property.name), replacement: format!("{{{name}}}") });
    }
    for name in items(&api["auth_resolved_params"]).filter_map(filled) {
        let replacement = draft.environment.placeholder(name, &api["auth_connection"].to_string());
        in_url.push(UrlArgument { written: format!("{{{name}}}"), replacement });
    }
    draft.set_url(api["url"].as_str().unwrap_or_default(), &in_url);

    let query = &api["query_params_schema"];
    for property in if query.is_array() { properties(query, &Value::Null) } else { members(query) } {
        match fixed_value(property.schema).filter(|value| (draft.secrets.parameter)(property.name, &as_text(value))) {
            Some(secret) => draft.add_query_parameter(property.name, &secret),
            None => DIALECT.add("query", property, &mut arguments, draft),
        }
    }
    for property in members(&api["request_body_schema"]).into_iter().filter(|_| method != "GET") {
        DIALECT.add("body", property, &mut arguments, draft);
    }
    if let Some(media_type) = filled(&api["content_type"]) {
        draft.set_encoding(media_type);
    }
    draft.set_arguments(arguments);
}

fn members(object: &Value) -> Vec<Property<'_>> {
    properties(&object["properties"], &object["required"])
}

fn properties<'a>(written: &'a Value, required: &Value) -> Vec<Property<'a>> {
    let listed = items(written).filter_map(|schema| Some((filled(&schema["id"])?, schema)));
    let sent = entries(written).chain(listed).filter(|(_, schema)| schema["is_omitted"] != true);
    let property = |(name, schema): (&'a str, &'a Value)| {
        let required = schema["required"] == true || items(required).any(|listed| listed == name);
        Property { name, schema, required }
    };
    sent.map(property).collect()
}

/// A constant, or a variable in braces. The dashboard keeps those of earlier choices, and says which one counts.
fn fixed_value(schema: &Value) -> Option<Value> {
    let variable = filled(&schema["dynamic_variable"]).map(|name| format!("{{{{{name}}}}}").into());
    let constant = schema.get("constant_value").filter(|value| !value.is_null()).cloned();
    match schema["value_type"].as_str() {
        Some("llm_prompt") => None,
        Some("constant") => constant,
        _ => variable.or(constant.filter(|value| value != "")),
    }
}

fn asked_schema(name: &str, written: &Value, draft: &mut Draft) -> Object {
    let plain = ["type", "description", "enum"].map(|keyword| (keyword, written[keyword].clone()));
    let mut schema = draft.schema(&Value::from_iter(plain));
    if let Some(value) = fixed_value(written) {
        ask_to_repeat(name, &value, &mut schema, draft);
    }
    if written["allowed_values"].is_object() || filled(&written["allowed_values_dynamic_variable"]).is_some() {
        draft.lose("its `allowed_values` are not checked: write a `guard`");
    }
    for (theirs, ours) in [("items", "items"), ("additional_properties", "additionalProperties")] {
        if written[theirs].is_object() {
            schema.insert(ours.into(), asked_schema(name, &written[theirs], draft).into());
        }
    }
    let members = members(written);
    if !members.is_empty() {
        let schemas = members.iter().map(|member| (member.name, asked_schema(member.name, member.schema, draft)));
        schema.insert("properties".into(), schemas.collect());
        let required = members.iter().filter(|member| member.required).map(|member| member.name);
        schema.insert("required".into(), required.collect());
    }
    schema
}

fn headers(api: &Value, draft: &mut Draft) {
    // Files that people keep by hand often have `headers`.
    let written = api.get("request_headers").unwrap_or(&api["headers"]);
    let listed = items(written).filter_map(|header| Some((filled(&header["name"])?, header)));
    for (name, header) in entries(written).chain(listed) {
        if let Some(id) = header["secret_id"].as_str().or(header["env_var_label"].as_str()) {
            draft.add_stored_header(name, id);
        } else if let Some(variable) = filled(&header["variable_name"]) {
            draft.add_header(name, &json!(format!("{{{{{variable}}}}}")));
        } else {
            draft.add_header(name, header.get("value").unwrap_or(header));
        }
    }
    let is_in_url = items(&api["auth_resolved_params"]).next().is_some();
    if api["auth_connection"].is_object() && !is_in_url {
        draft.add_stored_header("Authorization", &api["auth_connection"].to_string());
    }
}

fn answer(tool: &Value, draft: &mut Draft) {
    for assignment in items(&tool["assignments"]) {
        let Some((name, path)) = filled(&assignment["dynamic_variable"]).zip(filled(&assignment["value_path"])) else {
            continue;
        };
        draft.keep_variable(name, path);
        if assignment["sanitize"] == true {
            draft.append(&["response", "hide"], answer_path(path).into());
            draft.append(&["sensitive"], answer_path(path).into());
        }
    }
    let filter = &tool["api_schema"]["response_filter"];
    match filter["mode"].as_str() {
        Some("allow") => {
            let paths = items(&filter["filters"]).filter_map(filled);
            for path in paths {
                draft.append(&["response", "select"], answer_path(path).into());
            }
        }
        Some("hide_all") => draft.append(&["response", "hide"], "$.*".into()),
        _ => {}
    }
}
