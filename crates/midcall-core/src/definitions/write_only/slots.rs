//! Finding the secrets in a definition.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Fields;
use crate::mask::{MASK, is_paging_name, is_secret_field, is_secret_name, is_secret_parameter};
use crate::request::url::decode;
use crate::template::{Scope, Template};

/// Where a secret stands in a tool, an event endpoint or the settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Field(&'static str),
    Within(&'static str, String),
    Header(String),
    QueryParam(String),
    InUrl(&'static str, String),
    /// By the keys that lead to it. Indexes are left out, since they shift when a list is edited.
    InBody(Vec<String>),
    /// In an argument's `const`, by the argument's name and then as in a body.
    Constant(Vec<String>),
    Default(Box<Slot>),
}

const CREDENTIALS: [&str; 6] = ["token", "password", "value", "client_secret", "refresh_token", "private_key"];
/// Keywords that may repeat a `const`, beside which they have no effect.
const BESIDE_A_CONSTANT: [&str; 4] = ["enum", "default", "example", "examples"];

/// Calls `visit` on each secret, and removes those for which it says false.
pub(super) fn each(fields: &mut Fields, visit: &mut dyn FnMut(Slot, &mut Value) -> bool) {
    fields.retain(|key, value| match ["secret", "webhook_secret"].into_iter().find(|name| name == key) {
        Some(name) => visit(Slot::Field(name), value),
        None => true,
    });
    for holder in ["secrets", "auth", "tls"] {
        let Some(Value::Object(held)) = fields.get_mut(holder) else { continue };
        let name_is_key = name_is_key(held);
        let is_secret = |key: &str| match holder {
            "auth" => CREDENTIALS.contains(&key) || (key == "username" && name_is_key),
            "tls" => key == "key",
            _ => true,
        };
        held.retain(|key, value| {
            let holds_secret = is_secret(key) && value != "";
            if holds_secret { visit(Slot::Within(holder, key.clone()), value) } else { true }
        });
        each_in_url(held, "token_url", visit);
    }
    let mut pair = |slot: fn(&str) -> Slot, name: &str, value: &mut Value| {
        let slot = slot(name);
        let is_secret = match slot {
            // Null, which removes a secret, stands in its place as a mask does.
            Slot::QueryParam(_) if value.is_null() => is_secret_parameter(name, MASK),
            Slot::QueryParam(_) => is_secret_parameter(name, value.as_str().unwrap_or_default()),
            _ => is_secret_name(name),
        };
        !is_secret || visit(slot, value)
    };
    let header: fn(&str) -> Slot = |name| Slot::Header(name.to_lowercase());
    let query_param: fn(&str) -> Slot = |name| Slot::QueryParam(name.into());
    for (field, slot) in [("headers", header), ("query_params", query_param)] {
        match fields.get_mut(field) {
            Some(Value::Object(map)) => map.retain(|name, value| pair(slot, name, value)),
            Some(Value::Array(list)) => list.retain_mut(|entry| {
                match (entry["key"].as_str().map(str::to_owned), entry["mode"] == "description") {
                    (Some(name), false) => entry.get_mut("value").is_none_or(|value| pair(slot, &name, value)),
                    _ => true,
                }
            }),
            _ => {}
        }
    }
    each_in_url(fields, "url", visit);
    each_in_url(fields, "webhook_url", visit);
    if let Some(body) = fields.get_mut("request").and_then(|request| request.get_mut("body")) {
        each_in_body(body, &mut Vec::new(), &mut |keys, value| visit(Slot::InBody(keys.to_vec()), value));
    }
    if let Some(Value::Object(parameters)) = fields.get_mut("parameters") {
        each_in_constants(parameters, &mut |keys, value| _ = visit(Slot::Constant(keys.to_vec()), value));
    }
    for holder in ["endpoint", "function"] {
        if let Some(Value::Object(held)) = fields.get_mut(holder) {
            each(held, visit);
        }
    }
    if let Some(Value::Object(defaults)) = fields.get_mut("defaults") {
        each(defaults, &mut |slot, value| visit(Slot::Default(Box::new(slot)), value));
    }
}

/// None is ever removed, since the model would then be asked for the argument. One that is masked loses what may
/// repeat it.
pub(super) fn each_in_constants(parameters: &mut Fields, visit: &mut dyn FnMut(&[String], &mut Value)) {
    let properties = parameters.get_mut("properties").and_then(Value::as_object_mut);
    for (name, property) in properties.into_iter().flatten() {
        let Some(value) = property.get_mut("const") else { continue };
        let mut as_body = Value::from_iter([(name.clone(), value.take())]);
        let mut is_masked = false;
        each_in_body(&mut as_body, &mut Vec::new(), &mut |keys, secret| {
            // Neither `max_token: 5` nor `page_token: first` is a credential.
            if !secret.is_number() && !keys.last().is_some_and(|key| is_paging_name(key)) {
                visit(keys, secret);
                is_masked |= *secret == MASK;
            }
            true
        });
        *value = as_body[name].take();
        if let Some(keywords) = property.as_object_mut().filter(|_| is_masked) {
            keywords.retain(|keyword, _| !BESIDE_A_CONSTANT.contains(&keyword.as_str()));
        }
    }
}

fn each_in_url(fields: &mut Fields, field: &'static str, visit: &mut dyn FnMut(Slot, &mut Value) -> bool) {
    let Some(Value::String(url)) = fields.get_mut(field) else { return };
    let Some((start, query)) = url.split_once('?') else { return };
    let pairs = query.split('&').filter_map(|pair| match pair.split_once('=') {
        Some((key, secret)) if is_secret_parameter(&decode(key), secret) => {
            let mut secret = Value::from(secret);
            visit(Slot::InUrl(field, key.into()), &mut secret)
                .then(|| format!("{key}={}", crate::json::as_text(&secret)))
        }
        _ => Some(pair.to_owned()),
    });
    *url = format!("{start}?{}", pairs.collect::<Vec<_>>().join("&"));
}

pub(super) fn each_in_body(
    body: &mut Value,
    path: &mut Vec<String>,
    visit: &mut dyn FnMut(&[String], &mut Value) -> bool,
) {
    match body {
        Value::Object(fields) => fields.retain(|key, value| {
            path.push(key.clone());
            let is_kept = if is_secret_field(key) && !written_out(value).is_empty() {
                visit(path, value)
            } else {
                each_in_body(value, path, visit);
                true
            };
            path.pop();
            is_kept
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| each_in_body(item, path, visit)),
        _ => {}
    }
}

/// A slot has several if a name is repeated, as in `?key=A&key=B`.
pub(super) fn secrets(definition: &Fields) -> BTreeMap<Slot, Vec<Value>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    each(&mut definition.clone(), &mut |slot, value| {
        found.entry(slot).or_default().push(value.clone());
        true
    });
    found
}

/// The list or the query whose other entries tell apart the secrets that share a slot.
pub(super) fn neighbours(slot: &Slot, fields: &Fields) -> Option<Value> {
    match slot {
        Slot::Default(slot) => neighbours(slot, fields.get("defaults")?.as_object()?),
        Slot::InUrl(..) => Some(url_around(slot, fields)?.split_once('?')?.1.into()),
        Slot::QueryParam(_) => fields.get("query_params").cloned(),
        Slot::InBody(keys) => first_list(fields.get("request")?.get("body")?, keys).cloned(),
        Slot::Constant(keys) => {
            let (name, keys) = keys.split_first()?;
            first_list(fields.get("parameters")?.get("properties")?.get(name)?.get("const")?, keys).cloned()
        }
        Slot::Field(_) | Slot::Within(..) | Slot::Header(_) => None,
    }
}

/// The first list on the way along these keys, or else what they lead to.
fn first_list<'v>(start: &'v Value, keys: &[String]) -> Option<&'v Value> {
    keys.iter().try_fold(start, |value, key| if value.is_array() { Some(value) } else { value.get(key) })
}

/// In HTTP Basic with no password, the user name is the secret.
pub(super) fn name_is_key(auth: &Fields) -> bool {
    auth.get("password").is_none_or(|password| password == "")
}

/// What the definition itself gives in a body's field. What a call or the model fills in there is data.
pub(super) fn written_out(value: &Value) -> Vec<String> {
    let text = match value {
        Value::Number(number) => return vec![number.to_string()],
        Value::String(text) if !text.is_empty() => text,
        _ => return Vec::new(),
    };
    let (template, _) = Template::scan(text, Scope::WITH_ARGUMENTS);
    template.fallbacks().map(str::to_owned).chain(template.fixed()).collect()
}

/// The URL that a secret is a part of, if it is in one.
pub(super) fn url_around<'f>(slot: &Slot, fields: &'f Fields) -> Option<&'f str> {
    match slot {
        Slot::Default(slot) => url_around(slot, fields.get("defaults")?.as_object()?),
        Slot::InUrl(field, _) => {
            let nested = || ["endpoint", "auth"].into_iter().find_map(|holder| fields.get(holder)?.get(field));
            fields.get(*field).or_else(nested)?.as_str()
        }
        _ => None,
    }
}
