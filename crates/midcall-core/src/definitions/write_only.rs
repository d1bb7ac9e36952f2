//! Secrets in definitions are write-only: they read back masked, and a replacement that lacks one keeps it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::address::Origin;
use crate::credential::is_reference;
use crate::load::{ENVIRONMENT, flatten};
use crate::mask::{MASK, is_secret_field, is_secret_name, is_secret_parameter};
use crate::request::url::{UrlTemplate, decode};
use crate::template::{Dollars, Hidden, Scope, Template, TemplateError};

type Fields = Map<String, Value>;

/// Where a secret stands in a tool, an event endpoint or the settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Field(&'static str),
    Within(&'static str, String),
    Header(String),
    QueryParam(String),
    InUrl(&'static str, String),
    /// By the keys and indexes that lead to it.
    InBody(Vec<String>),
    Default(Box<Slot>),
}

/// Pointers to the URLs that a definition's secrets are sent to.
const REQUESTS: &str = "/url";
const TOKENS: &str = "/auth/token_url";
const CREDENTIALS: [&str; 6] = ["token", "password", "value", "client_secret", "refresh_token", "private_key"];

/// Calls `visit` on each secret, and removes those for which it says false.
fn each(fields: &mut Fields, visit: &mut dyn FnMut(Slot, &mut Value) -> bool) {
    fields.retain(|key, value| match ["secret", "webhook_secret"].into_iter().find(|name| name == key) {
        Some(name) => visit(Slot::Field(name), value),
        None => true,
    });
    for holder in ["secrets", "auth", "tls"] {
        let Some(Value::Object(held)) = fields.get_mut(holder) else { continue };
        let name_is_key = held.get("password").is_none_or(|password| password == "");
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
    let mut pair = |slot: fn(String) -> Slot, name: &str, value: &mut Value| {
        let slot = slot(name.to_lowercase());
        let is_secret = match slot {
            // Null, which removes a secret, stands in its place as a mask does.
            Slot::QueryParam(_) if value.is_null() => is_secret_parameter(name, MASK),
            Slot::QueryParam(_) => is_secret_parameter(name, value.as_str().unwrap_or_default()),
            _ => is_secret_name(name),
        };
        !is_secret || visit(slot, value)
    };
    for (field, slot) in [("headers", Slot::Header as fn(_) -> _), ("query_params", Slot::QueryParam)] {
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
        each_in_body(body, &mut Vec::new(), visit);
    }
    if let Some(Value::Object(endpoint)) = fields.get_mut("endpoint") {
        each(endpoint, visit);
    }
    if let Some(Value::Object(defaults)) = fields.get_mut("defaults") {
        each(defaults, &mut |slot, value| visit(Slot::Default(Box::new(slot)), value));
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

fn each_in_body(body: &mut Value, path: &mut Vec<String>, visit: &mut dyn FnMut(Slot, &mut Value) -> bool) {
    let is_fixed = |text: &str| !text.is_empty() && Template::scan(text, Scope::WITH_ARGUMENTS).0.fixed().is_some();
    let mut member = |step: &str, value: &mut Value| {
        path.push(step.to_owned());
        let is_kept = if is_secret_field(step) && value.as_str().is_some_and(is_fixed) {
            visit(Slot::InBody(path.clone()), value)
        } else {
            each_in_body(value, path, visit);
            true
        };
        path.pop();
        is_kept
    };
    match body {
        Value::Object(fields) => fields.retain(|key, value| member(key, value)),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                member(&index.to_string(), item);
            }
        }
        _ => {}
    }
}

/// The definition with a mask for each secret. A reference such as `${NAME}` gives nothing away, and stays.
pub fn masked(definition: &Fields) -> Fields {
    fn mask(slot: &Slot, value: &mut Value) {
        let hidden = Hidden { dollars: Dollars::Read(&|_| Some(String::new())), secrets: &BTreeMap::new() };
        let scope = Scope { arguments: matches!(slot, Slot::InUrl(..)), hidden: Some(hidden) };
        match value {
            Value::Array(secrets) => secrets.iter_mut().for_each(|secret| mask(slot, secret)),
            Value::String(text) if is_reference(&Template::scan(&text.replace("secrets.", ""), scope).0) => {}
            _ => *value = MASK.into(),
        }
    }
    let mut shown = definition.clone();
    shown.shift_remove(ENVIRONMENT);
    each(&mut shown, &mut |slot, value| {
        mask(&slot, value);
        true
    });
    shown
}

/// Whether a secret reads as it does when it is shown, and so was not really given.
pub fn has_mask(definition: &Fields) -> bool {
    let is_masked =
        |secret: &Value| secret == MASK || secret.as_array().is_some_and(|list| list.contains(&MASK.into()));
    secrets(Some(definition)).values().any(is_masked)
}

/// Whether the URLs at this pointer are known to have one origin, or neither definition has such a URL.
fn have_same_origin(old: &Fields, new: &Fields, pointer: &str) -> bool {
    let url_of = |definition| Value::Object(flatten(definition)).pointer(pointer)?.as_str().map(str::to_owned);
    match (url_of(old), url_of(new)) {
        (Some(old_url), Some(new_url)) => {
            origin(&old_url, old).is_some_and(|before| Some(before) == origin(&new_url, new))
        }
        (old_url, new_url) => old_url == new_url,
    }
}

/// None if the URL is not valid, or if it depends on a `${NAME}` that the definition does not hold.
fn origin(url: &str, definition: &Fields) -> Option<Arc<Origin>> {
    let value_of = |name: &str| definition.get(ENVIRONMENT)?.get(name)?.as_str().map(str::to_owned);
    let hidden = Some(Hidden { dollars: Dollars::Read(&value_of), secrets: &BTreeMap::new() });
    let (template, errors) = Template::scan(url.trim(), Scope { arguments: true, hidden });
    let is_known = !errors.iter().any(|error| matches!(error, TemplateError::Unset(_)));
    UrlTemplate::new(&template).ok().filter(|_| is_known).map(|url| url.origin)
}

/// Gives `new` the secrets of `old` that it masks or leaves out, unless they would go to another origin. Null removes
/// one. Says whether the origin is the same.
pub fn carry_over(new: &mut Fields, old: Option<&Fields>) -> bool {
    if let Some(old) = old {
        carry_over_environment(new, old);
    }
    let old = old.filter(|old| have_same_origin(old, new, REQUESTS));
    if let Some(auth) = old.and_then(|old| old.get("auth")) {
        new.entry("auth").or_insert_with(|| auth.clone());
    }
    let kind = |fields: &Fields| fields.get("auth").map(|auth| auth["type"].clone());
    let same_auth = old.is_some_and(|old| have_same_origin(old, new, TOKENS) && kind(old) == kind(new));
    let mut kept = secrets(old);
    kept.retain(|slot, _| same_auth || !matches!(slot, Slot::Within("auth", _)));
    each(new, &mut |slot, value| unmask(value, kept.remove(&slot)));
    for (slot, secret) in kept {
        restore(new, slot, secret, old);
    }
    old.is_some()
}

/// Any of its values could be put into either URL, so both must keep their origin.
fn carry_over_environment(new: &mut Fields, old: &Fields) {
    let Some(environment) = old.get(ENVIRONMENT).filter(|_| !new.contains_key(ENVIRONMENT)) else { return };
    new.insert(ENVIRONMENT.into(), environment.clone());
    if !have_same_origin(old, new, REQUESTS) || !have_same_origin(old, new, TOKENS) {
        new.shift_remove(ENVIRONMENT);
    }
}

/// For a merged change, in which a secret that is missing was removed on purpose.
pub fn unmask_only(new: &mut Fields, old: Option<&Fields>) {
    let mut kept = secrets(old);
    each(new, &mut |slot, value| unmask(value, kept.remove(&slot)));
}

fn secrets(definition: Option<&Fields>) -> BTreeMap<Slot, Value> {
    let mut found = BTreeMap::new();
    each(&mut definition.cloned().unwrap_or_default(), &mut |slot, value| found.insert(slot, value.clone()).is_none());
    found
}

/// False if nothing is left of the value.
fn unmask(value: &mut Value, old: Option<Value>) -> bool {
    match value {
        Value::Array(secrets) => {
            let mut old =
                old.map_or_else(Vec::new, |old| old.as_array().cloned().unwrap_or_else(|| vec![old])).into_iter();
            secrets.retain_mut(|secret| *secret != MASK || old.next().map(|old| *secret = old).is_some());
            !secrets.is_empty()
        }
        _ if *value == MASK => old.map(|old| *value = old).is_some(),
        _ => !value.is_null(),
    }
}

fn restore(new: &mut Fields, slot: Slot, secret: Value, old: Option<&Fields>) {
    match slot {
        Slot::Field(name) => drop(new.insert(name.into(), secret)),
        Slot::Within(holder, key) => {
            let lacks_its_certificate = |held: &Value| holder == "tls" && held.get("cert").is_none();
            if let Some(Value::Object(held)) = new.get_mut(holder).filter(|held| !lacks_its_certificate(held)) {
                held.insert(key, secret);
            }
        }
        Slot::Header(name) => {
            let at_top = new.contains_key("headers");
            let holder = match new.get_mut("endpoint").filter(|_| !at_top) {
                Some(Value::Object(endpoint)) => endpoint,
                _ => new,
            };
            match holder.entry("headers").or_insert(json!({})) {
                Value::Object(map) => drop(map.insert(name, secret)),
                Value::Array(list) => list.push(json!({"key": name, "value": secret})),
                _ => {}
            }
        }
        Slot::QueryParam(name) => {
            let mut earlier = old.and_then(|old| old.get("query_params")?.as_array()).into_iter().flatten();
            let has_name = |entry: &Value| entry["key"].as_str().is_some_and(|key| key.to_lowercase() == name);
            let entry = earlier.find(|entry| has_name(entry));
            if let Value::Array(list) = new.entry("query_params").or_insert(json!([])) {
                // A `code` that was a key may have been replaced by one that is not.
                let is_replaced = list.iter().any(has_name);
                list.extend(entry.filter(|_| !is_replaced).cloned());
            }
        }
        // A URL or a body is given whole, and settings change by PATCH, where leaving out removes nothing.
        Slot::InUrl(..) | Slot::InBody(_) | Slot::Default(_) => {}
    }
}
