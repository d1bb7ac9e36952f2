//! Vapi's function tools and API request tools, alone or in an assistant or a squad.

use serde_json::{Value, json};

use super::draft::{Draft, UrlArgument};
use super::properties::{Dialect, Property, ask_to_repeat};
use super::variables::lone_expression;
use super::{Exported, Platform, entries, filled, items, runs_inside};
use crate::import::Skip;
use crate::import::arguments::{Argument, Arguments};
use crate::import::text::as_text;
use crate::schema::Object;

/// For `midcall import vapi`.
pub static VAPI: Platform = Platform {
    env_prefix: "VAPI_TOOL",
    built_ins: &[
        ("customer.number", "from_number"),
        ("call.customer.number", "from_number"),
        ("phoneNumber.number", "to_number"),
        ("call.id", "call_id"),
        ("date", "today"),
    ],
    own_variables: &["call.", "customer.", "phoneNumber.", "assistant.", "transport."],
    read,
};

const DIALECT: Dialect = Dialect { members, fixed_value, asked_schema };
const SECRET_HEADER: &str = "x-vapi-secret";
/// For a delayed line that has no time of its own.
const USUAL_DELAY_MS: u64 = 5000;

fn read(exported: &Exported, draft: &mut Draft) -> Result<(), Skip> {
    let tool = exported.tool;
    match tool["type"].as_str() {
        Some("function") => function_tool(exported, draft),
        None if tool["function"].is_object() => function_tool(exported, draft),
        Some("apiRequest") => request_tool(tool, draft),
        Some("mcp") => return Err(super::mcp::USE_IMPORT_MCP.into()),
        Some(_) => return Err(runs_inside(tool, "Vapi")),
        None => return Err("its endpoint expects Vapi's retired `function-call` message".into()),
    }
    if tool["async"] == true || tool["function"]["async"] == true {
        draft.tool["execution"]["background"] = true.into();
    }
    if !tool["rejectionPlan"].is_null() {
        draft.lose("its `rejectionPlan` is left out: write a `guard`");
    }
    spoken_lines(&tool["messages"], draft);
    extracted_variables(&tool["variableExtractionPlan"], draft);
    Ok(())
}

fn function_tool(exported: &Exported, draft: &mut Draft) {
    let tool = exported.tool;
    draft.set_description(&tool["function"]["description"]);
    draft.tool["profile"] = "vapi".into();

    // Vapi takes the nearest server that has a URL. `serverUrl` and its secret are the older spelling, which a
    // function may have itself.
    let url_of = |holder: &Value| filled(&holder["server"]["url"]).or(filled(&holder["serverUrl"])).map(str::to_owned);
    let mut holders = [&tool["function"]].into_iter().chain(exported.outward());
    let holder = holders.find(|holder| url_of(holder).is_some()).unwrap_or(tool);
    let server = &holder["server"];
    draft.set_url(&url_of(holder).unwrap_or_default(), &[]);
    let mut secret = filled(&server["secret"]).or(filled(&holder["serverUrlSecret"]));
    for (name, value) in entries(&server["headers"]) {
        if name.trim().eq_ignore_ascii_case(SECRET_HEADER) {
            secret = value.as_str();
        } else {
            draft.add_header(name, value);
        }
    }
    if secret.is_some() || holder["isServerUrlSecretSet"] == true {
        draft.tool["secret"] = draft.environment.placeholder("secret", secret.unwrap_or_default()).into();
    }
    connection(server, draft);
    draft.set_timeout(tool["server"]["timeoutSeconds"].as_f64().map(|seconds| seconds * 1000.0));

    let mut parameters = Value::from(draft.schema(&tool["function"]["parameters"]));
    for (key, value) in static_parameters(tool) {
        if !parameters["properties"].is_object() {
            parameters["properties"] = json!({});
        }
        parameters["properties"][key] = draft.constant(key, &Value::Null, value).into();
    }
    if parameters != json!({}) {
        draft.tool["parameters"] = parameters;
    }
}

fn request_tool(tool: &Value, draft: &mut Draft) {
    let own_or_function = |own: &str, in_function: &str| match &tool[own] {
        Value::Null => &tool["function"][in_function],
        own => own,
    };
    draft.set_description(own_or_function("description", "description"));
    draft.tool["profile"] = "plain".into();
    let mut arguments = Arguments::new(&draft.set_method(&tool["method"]));
    let place = arguments.default_place;
    let url = tool["url"].as_str().unwrap_or_default();

    let body = own_or_function("body", "parameters");
    let fixed: Vec<_> = static_parameters(tool).collect();
    let mut in_url = Vec::new();
    for property in members(body).into_iter().filter(|property| fixed.iter().all(|(key, _)| *key != property.name)) {
        let name = property.name;
        let written = format!("{{{{{name}}}}}");
        if !url.replace(' ', "").contains(&written) {
            DIALECT.add(place, property, &mut arguments, draft);
            continue;
        }
        let replacement = format!("{{{}}}", arguments.declare(DIALECT.argument(place, property, draft)));
        // Vapi sends such a value in the body as well.
        if place == "body" {
            draft.tool["request"]["body"][name] = replacement.as_str().into();
        }
        in_url.push(UrlArgument { written, replacement });
    }
    for (key, value) in fixed {
        arguments.add(Argument::optional(place, key, draft.constant(key, &Value::Null, value)));
    }
    for (name, property) in entries(&tool["headers"]["properties"]) {
        match fixed_value(property).or(filled(&property["default"]).map(Value::from)) {
            Some(value) => draft.add_header(name, &value),
            None if (draft.secrets.header)(name) => draft.add_stored_header(name, ""),
            None => drop(arguments.add(Argument::optional("header", name, asked_schema(name, property, draft)))),
        }
    }
    draft.set_url(url, &in_url);
    draft.set_arguments(arguments);
    connection(tool, draft);
}

fn members(object: &Value) -> Vec<Property<'_>> {
    let is_required = |name: &str| items(&object["required"]).any(|listed| listed == name);
    entries(&object["properties"])
        .map(|(name, schema)| Property { name, schema, required: is_required(name) })
        .collect()
}

/// The dashboard writes a field that the model does not fill as a property with a `value`.
fn fixed_value(property: &Value) -> Option<Value> {
    property.get("value").filter(|value| !value.is_null() && *value != "").cloned()
}

fn asked_schema(name: &str, property: &Value, draft: &mut Draft) -> Object {
    let mut schema = Value::from(draft.schema(property));
    describe_fixed_values(name, &mut schema, draft);
    schema.as_object().cloned().unwrap_or_default()
}

/// `value` is no keyword of JSON Schema, so a model would make nothing of it.
fn describe_fixed_values(name: &str, schema: &mut Value, draft: &mut Draft) {
    let fixed = fixed_value(schema);
    let Some(schema) = schema.as_object_mut() else { return };
    schema.shift_remove("value");
    if let Some(value) = fixed {
        ask_to_repeat(name, &value, schema, draft);
    }
    if let Some(item) = schema.get_mut("items") {
        describe_fixed_values(name, item, draft);
    }
    for (name, member) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        describe_fixed_values(name, member, draft);
    }
}

fn static_parameters(tool: &Value) -> impl Iterator<Item = (&str, &Value)> {
    items(&tool["parameters"]).filter_map(|parameter| Some((filled(&parameter["key"])?, &parameter["value"])))
}

/// The fields that a server and a request tool share.
fn connection(settings: &Value, draft: &mut Draft) {
    draft.set_timeout(settings["timeoutSeconds"].as_f64().map(|seconds| seconds * 1000.0));
    let has_authorization = entries(&draft.tool["headers"]).any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    if let Some(id) = filled(&settings["credentialId"]).filter(|_| !has_authorization) {
        draft.add_stored_header("Authorization", id);
    }
    if items(&settings["encryptedPaths"]).next().is_some() {
        draft.lose("the values at its `encryptedPaths` are sent unencrypted");
    }
}

fn spoken_lines(messages: &Value, draft: &mut Draft) {
    let mut delays = Vec::new();
    for message in items(messages) {
        let Some(line) = filled(&message["content"]).or(filled(&message["contents"][0]["text"])) else { continue };
        let has_conditions = items(&message["conditions"]).next().is_some();
        // Of several lines for one moment Vapi picks any, and here it is the first.
        match message["type"].as_str().unwrap_or_default() {
            "request-start" if !has_conditions => {
                if draft.tool["execution"]["speak_during"].get("text").is_none() {
                    draft.tool["execution"]["speak_during"]["text"] = draft.text(line).into();
                }
            }
            "request-response-delayed" if !has_conditions => {
                let after_ms = message["timingMilliseconds"].as_u64().unwrap_or(USUAL_DELAY_MS).max(1);
                if !delays.contains(&after_ms) {
                    delays.push(after_ms);
                    let later = json!({"after_ms": after_ms, "text": draft.text(line)});
                    draft.append(&["execution", "speak_during", "later"], later);
                }
            }
            kind => draft.lose(format!("its `{kind}` line is left out")),
        }
    }
}

fn extracted_variables(plan: &Value, draft: &mut Draft) {
    extracted_properties(&plan["schema"], "", draft);
    for alias in items(&plan["aliases"]) {
        let name = as_text(&alias["key"]);
        let value = as_text(&alias["value"]);
        let path = lone_expression(&value).map(|path| path.trim_start_matches("tool.response.body."));
        match path.filter(|path| !path.contains('|') && !path.starts_with("tool.")) {
            Some(path) => draft.keep_variable(&name, path),
            None => draft.lose(format!("the variable `{name}` is left out, since it is not one value of the answer")),
        }
    }
}

/// Each property becomes a variable named after its path, as `customer.name`.
fn extracted_properties(schema: &Value, prefix: &str, draft: &mut Draft) {
    for (name, property) in entries(&schema["properties"]) {
        let path = format!("{prefix}{name}");
        match property["type"].as_str() {
            Some("object") => extracted_properties(property, &format!("{path}."), draft),
            Some("array") => draft.lose(format!("the variable `{path}` is left out, since it is a list")),
            _ => draft.keep_variable(&path, &path),
        }
    }
}
