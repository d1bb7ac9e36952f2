//! An operation's request body.

use serde_json::Value;

use super::operation::follow;
use super::schemas::{describe, example};
use super::tool::Draft;
use super::{Skip, examples, parameters, secrets};
use crate::import::arguments::Argument;
use crate::import::text::is_token;
use crate::schema::{Merged, Object};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// Adds the body's top-level properties as arguments. A body that has none, a list say, is one argument.
pub fn add(draft: &mut Draft) -> Result<(), Skip> {
    let root = draft.operation.root;
    let body = follow(root, &draft.operation.fields["requestBody"])?;
    let Some(content) = body["content"].as_object().filter(|content| !content.is_empty()) else { return Ok(()) };
    if draft.operation.method == "GET" {
        return if body["required"] == true { Err("it needs a body with GET".into()) } else { Ok(()) };
    }
    let (media_type, media) = choose_media(content)?;
    let written = draft.schemas.merge(&[&media["schema"]])?;
    let is_null = |schema: &Value| Merged::new(root, &[schema]).types() == ["null"];
    let is_optional = body["required"] == false || written.alternatives().iter().any(is_null);
    let is_empty =
        media.get("schema").is_none() || written.get("additionalProperties").is_some_and(|more| more == false);

    let members = draft.schemas.members(&written)?;
    if members.is_empty() {
        if is_empty && (body["required"] != true || media.get("schema").is_some()) {
            return Ok(());
        }
        let mut schema = draft.schemas.inline(&[&media["schema"]])?;
        describe(&mut schema, body["description"].as_str());
        secrets::remove_from_fields(&mut schema);
        let required = body["required"] == true;
        let name = draft.arguments.declare(Argument { required, ..Argument::optional("body", "body", schema) });
        draft.request.insert("body".into(), format!("{{{name}}}").into());
    }
    for member in members {
        let mut schema = draft.schemas.member(&member)?;
        if parameters::is_idempotency_key(member.name, &schema) {
            draft.request.entry("body").or_insert(Value::Null)[member.name] = parameters::IDEMPOTENCY_KEY.into();
            continue;
        }
        for whole in [example(&written), examples::of_parameter(root, media)] {
            examples::add(&mut schema, &whole[member.name]);
        }
        if secrets::is_secret_field(member.name) && secrets::written_value(&schema).is_some() {
            draft.losses.push(format!("{:?} looks like a secret, so the model is not told its value", member.name));
        }
        secrets::remove_from_field(member.name, &mut schema);
        let encoding = &media["encoding"][member.name];
        let is_styled = media_type == FORM && (encoding.get("style").is_some() || encoding.get("explode").is_some());
        let style = if is_styled { parameters::style(encoding, &schema) } else { Object::new() };
        // Many descriptions leave out the body's own `required` and still mean that of its properties.
        let required = member.required && !is_optional;
        draft.arguments.add(Argument { place: "body", name: member.name, schema, required, style });
    }
    match media_type.as_str() {
        JSON => {}
        FORM => drop(draft.request.insert("encoding".into(), "form".into())),
        _ => drop(draft.headers.insert("Content-Type".into(), media_type.into())),
    }
    Ok(())
}

fn choose_media(content: &Object) -> Result<(String, &Value), Skip> {
    let ranked = content.iter().filter_map(|(written, media)| {
        let essence = written.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let is_concrete = !essence.contains('*') && essence.split('/').all(is_token);
        match essence.as_str() {
            JSON => Some((0, essence, media)),
            _ if is_concrete && (essence.ends_with("+json") || essence == "text/json") => Some((1, essence, media)),
            FORM => Some((2, essence, media)),
            "*/*" | "application/*" | "application/*+json" => Some((3, JSON.into(), media)),
            _ => None,
        }
    });
    let (_, media_type, media) = ranked.min_by_key(|(rank, ..)| *rank).ok_or_else(|| {
        let offered: Vec<&str> = content.keys().map(String::as_str).collect();
        format!("its body is {}; only JSON and URL-encoded forms can be sent", offered.join(" or "))
    })?;
    Ok((media_type, media))
}
