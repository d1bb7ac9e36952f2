//! An operation's path, query and header parameters.

use std::collections::HashMap;

use midcall_core::mask::is_secret_name;
use serde_json::{Value, json};

use super::operation::follow;
use super::schemas::{describe, example, forbid_null};
use super::secrets::{is_secret_field, is_secret_in_query};
use super::tool::Draft;
use super::url::{self, Piece};
use super::{Skip, examples, secrets};
use crate::import::arguments::Argument;
use crate::import::is_reserved_header;
use crate::import::text::{as_text, has_placeholder, is_token};
use crate::schema::{Object, add_note, type_names};

/// OpenAPI says to ignore these.
const IGNORED_HEADERS: &[&str] = &["accept", "content-type"];

/// The variable that midcall fills with a request's `Idempotency-Key`, and the length of that.
pub const IDEMPOTENCY_KEY: &str = "{{idempotency_key}}";
const KEY_LENGTH: u64 = 36;

type PlaceAndName<'a> = (&'a str, &'a str);

/// Adds the parameters as arguments, and gives the tool's path.
pub fn add(draft: &mut Draft) -> Result<String, Skip> {
    let (order, declared) = declared(draft)?;
    let mut path = String::from(if draft.operation.path.starts_with('/') { "" } else { "/" });
    let mut placed = HashMap::new();
    for piece in url::pieces(draft.operation.path)? {
        match piece {
            Piece::Text(text) => path.push_str(&url::literal(text)),
            Piece::Parameter(name) => {
                if !placed.contains_key(name) {
                    let parameter = declared.get(&("path", name)).copied().unwrap_or(&Value::Null);
                    let argument = argument(draft, "path", name, parameter)?;
                    placed.insert(name, draft.arguments.add(without_secrets(argument)));
                }
                path.push_str(&format!("{{{}}}", placed[name]));
            }
        }
    }
    let fixed_query = draft.operation.path.split_once('?').map_or("", |(_, query)| query);
    let fixed_keys: Vec<&str> = fixed_query.split('&').filter_map(|pair| pair.split('=').next()).collect();
    if fixed_keys.iter().any(|key| has_placeholder(key)) {
        return Err("its path has a parameter in place of a query key".into());
    }
    for (place, name) in order {
        let parameter = declared[&(place, name)];
        let required = parameter["required"] == true;
        let place = match place {
            "path" => continue,
            _ if draft.credentials.covers(place, name) => continue,
            "query" if fixed_keys.contains(&name) => continue,
            "header" if name.eq_ignore_ascii_case("authorization") => {
                draft.credentials.add_header("Authorization");
                continue;
            }
            "header" if IGNORED_HEADERS.iter().any(|ignored| name.eq_ignore_ascii_case(ignored)) => continue,
            "header" if is_reserved_header(name) => continue,
            "header" if is_token(name) => "header",
            "query" if !name.is_empty() => "query",
            _ if required => {
                return Err(format!("it needs the parameter {name:?} in {place:?}, which is not supported"));
            }
            _ => {
                draft.losses.push(format!("left out the parameter {name:?} in {place:?}, which is not supported"));
                continue;
            }
        };
        let argument = argument(draft, place, name, parameter)?;
        match fixed_value(&argument) {
            Some(value) if place == "header" && value != IDEMPOTENCY_KEY && is_secret(&argument) => {
                draft.credentials.add_header(name);
            }
            Some(value) if place == "header" => drop(draft.headers.insert(name.into(), value.into())),
            Some(value) => draft.credentials.query_params.push(json!({"key": name, "mode": "const", "value": value})),
            None if is_credential(&argument) => draft.credentials.add_parameter(place, name)?,
            None => drop(draft.arguments.add(without_secrets(argument))),
        }
    }
    Ok(path)
}

fn is_secret(argument: &Argument) -> bool {
    match argument.place {
        "header" => is_secret_name(argument.name),
        "query" => is_secret_in_query(argument.name, secrets::written_value(&argument.schema).unwrap_or_default()),
        // In a path, `key` is most often a record's.
        _ => is_secret_field(argument.name),
    }
}

/// Whether the description gives a secret that must be sent. An optional `key` stays the model's to choose.
fn is_credential(argument: &Argument) -> bool {
    let is_needed = argument.required || is_secret_field(argument.name);
    is_needed && is_secret(argument) && secrets::written_value(&argument.schema).is_some()
}

fn without_secrets<'a>(mut argument: Argument<'a>) -> Argument<'a> {
    if is_secret(&argument) {
        secrets::remove_value(&mut argument.schema);
    }
    secrets::remove_from_fields(&mut argument.schema);
    argument
}

/// What is sent without asking the model: an idempotency key, or a header's default, such as an API's version.
fn fixed_value(argument: &Argument) -> Option<String> {
    if is_idempotency_key(argument.name, &argument.schema) {
        return Some(IDEMPOTENCY_KEY.into());
    }
    let default = argument.schema.get("default").filter(|default| !default.is_array() && *default != "");
    default.filter(|_| argument.place == "header").map(as_text)
}

/// A model would make up a new key for each repeat, which defeats it.
pub fn is_idempotency_key(name: &str, schema: &Object) -> bool {
    let letters = name.to_ascii_lowercase().replace(['-', '_'], "");
    let is_named_so = matches!(letters.trim_start_matches('x'), "idempotencykey" | "idempotencytoken");
    let has_room = schema.get("maxLength").and_then(Value::as_u64).is_none_or(|longest| longest >= KEY_LENGTH);
    is_named_so && has_room && type_names(schema).contains(&"string")
}

/// The path's parameters and the operation's own, which replace those with the same place and name.
fn declared<'a>(draft: &Draft<'_, 'a>) -> Result<(Vec<PlaceAndName<'a>>, HashMap<PlaceAndName<'a>, &'a Value>), Skip> {
    let mut order = Vec::new();
    let mut declared = HashMap::new();
    for level in [draft.operation.path_item, draft.operation.fields] {
        for (index, parameter) in level["parameters"].as_array().into_iter().flatten().enumerate() {
            let parameter = follow(draft.operation.root, parameter)?;
            let key = (parameter["in"].as_str().zip(parameter["name"].as_str()))
                .ok_or_else(|| format!("parameters[{index}] needs `name` and `in`"))?;
            if declared.insert(key, parameter).is_none() {
                order.push(key);
            }
        }
    }
    Ok((order, declared))
}

fn argument<'a>(
    draft: &mut Draft<'_, 'a>,
    place: &'static str,
    name: &'a str,
    parameter: &'a Value,
) -> Result<Argument<'a>, Skip> {
    if let Some(style @ ("label" | "matrix" | "tsv")) = parameter["style"].as_str() {
        return Err(format!("the parameter {name:?} has the style {style}, which is not supported"));
    }
    let as_json = parameter["content"].as_object().and_then(|content| content.values().next());
    let mut schema = draft.schemas.inline(&[&as_json.unwrap_or(parameter)["schema"]])?;
    // A URL or a header has no null: the argument is simply left out.
    forbid_null(&mut schema);
    describe(&mut schema, parameter["description"].as_str());
    // That may have replaced the schema's own description, and its example with it.
    let own_example = example(&draft.schemas.merge(&[&parameter["schema"]])?);
    for example in [examples::of_parameter(draft.operation.root, parameter), own_example] {
        examples::add(&mut schema, example);
    }
    let mut style = Object::new();
    if type_names(&schema) == ["array"] && (place == "path" || as_json.is_some()) {
        schema.retain(|keyword, _| keyword == "description");
        add_note(&mut schema, if as_json.is_some() { "A JSON array, as text." } else { "Values joined by commas." });
    } else if place == "query" && as_json.is_none() {
        style = self::style(parameter, &schema);
    }
    if schema.keys().all(|keyword| keyword == "description") {
        schema.shift_insert(0, "type".into(), "string".into());
    }
    Ok(Argument { place, name, schema, required: place == "path" || parameter["required"] == true, style })
}

/// How a list or an object is written in a query or a form, where that is more than repeating the key.
pub fn style(written: &Value, schema: &Object) -> Object {
    let may_be = |kind: &str| {
        let branches = schema.get("anyOf").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object);
        branches.chain([schema]).any(|schema| type_names(schema).contains(&kind) || schema.contains_key("$ref"))
    };
    let known = ["form", "spaceDelimited", "pipeDelimited", "deepObject"];
    let style = known.into_iter().find(|style| written["style"] == *style).unwrap_or("form");
    let explodes_by_default = matches!(style, "form" | "deepObject");
    let explode = style == "deepObject" || written["explode"].as_bool().unwrap_or(explodes_by_default);
    let mut result = Object::new();
    let only_repeats_key = style == "form" && explode;
    if may_be("object") || (may_be("array") && !only_repeats_key) {
        result.insert("style".into(), style.into());
        if explode != explodes_by_default {
            result.insert("explode".into(), explode.into());
        }
    }
    result
}
