//! Secrets in definitions are write-only: they read back masked, and a replacement that lacks one keeps it.

mod masks;
mod origins;
mod slots;

use std::cell::LazyCell;
use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

pub use self::masks::has_mask;
use self::masks::refuse_masks;
pub use self::origins::have_same_origin;
use self::origins::{Destination, have_same_issuer};
use self::slots::{
    Slot, each, each_in_body, each_in_constants, name_is_key, neighbours, secrets, url_around, written_out,
};
use crate::catalog::Settings;
use crate::credential::is_reference;
use crate::fault::Faults;
use crate::load::ENVIRONMENT;
use crate::mask::MASK;
use crate::path::Path;
use crate::template::{Dollars, Hidden, Scope, Template};

type Fields = Map<String, Value>;
type Secrets = BTreeMap<Slot, Vec<Value>>;

/// The definition with a mask for each secret. A reference such as `${NAME}` gives nothing away, and stays.
pub fn masked(definition: &Fields) -> Fields {
    let mut shown = definition.clone();
    shown.shift_remove(ENVIRONMENT);
    each(&mut shown, &mut |slot, value| {
        mask(&slot, value);
        true
    });
    shown
}

/// Masks the secrets that are written out in a `request.body`, and gives them.
pub(crate) fn mask_body(body: &mut Value) -> Vec<String> {
    let mut found = Vec::new();
    each_in_body(body, &mut Vec::new(), &mut |keys, value| {
        let written = written_out(value);
        mask(&Slot::InBody(keys.to_vec()), value);
        found.extend(written.into_iter().filter(|_| *value == MASK));
        true
    });
    found
}

/// The secrets that are written out in the `const`s of a tool's `parameters`, each with its path in the arguments.
pub(crate) fn secret_constants(parameters: Option<&Fields>) -> impl Iterator<Item = (Path, String)> {
    let properties = parameters.and_then(|schema| schema.get("properties")?.as_object());
    // The rest of a schema may be large, and is not copied.
    let hidden = properties.into_iter().flatten().filter(|(_, property)| property.get("const").is_some());
    let hidden: Value = hidden.map(|(name, property)| (name, property.clone())).collect();
    let mut found = Vec::new();
    each_in_constants(&mut Fields::from_iter([("properties".into(), hidden)]), &mut |keys, value| {
        found.extend(written_out(value).into_iter().filter_map(|secret| Some((path_along(keys)?, secret))));
    });
    found.into_iter()
}

/// The keys skip any list on the way.
fn path_along(keys: &[String]) -> Option<Path> {
    let (argument, within) = keys.split_first()?;
    let whole = format!("$[{}]", crate::json::text(argument));
    let field = within.last().and_then(|field| Path::parse(&format!("{whole}..[{}]", crate::json::text(field))).ok());
    field.or_else(|| Path::parse(&whole).ok())
}

fn mask(slot: &Slot, value: &mut Value) {
    let hidden = Hidden { dollars: Dollars::Read(&|_| Some(String::new())), secrets: &BTreeMap::new() };
    let scope = Scope { arguments: matches!(slot, Slot::InUrl(..)), hidden: Some(hidden) };
    match value {
        Value::Array(secrets) => secrets.iter_mut().for_each(|secret| mask(slot, secret)),
        Value::String(text) if is_reference(&Template::scan(&text.replace("secrets.", ""), scope).0) => {}
        _ => *value = MASK.into(),
    }
}

/// Gives `new` the secrets of `old` that it masks or leaves out, unless they would go to another origin. Null removes
/// one. Any other mask that stands for no secret is a fault.
pub fn carry_over(new: &mut Fields, old: Option<&Fields>, settings: &Settings) -> Result<(), Faults> {
    let Some(old) = old else {
        unmask_all(new, Secrets::new(), None);
        return refuse_masks(new, None);
    };
    carry_over_environment(new, old, settings);
    let same_origin = have_same_origin(old, new, settings);
    if let Some(auth) = old.get("auth").filter(|_| same_origin) {
        new.entry("auth").or_insert_with(|| auth.clone());
    }
    let same_issuer = have_same_issuer(old, new, settings);
    let kind = |fields: &Fields| fields.get("auth").map(|auth| auth["type"].clone());
    let same_kind = kind(old) == kind(new);
    let may_follow = |slot: &Slot| same_origin && (same_issuer || !is_in_auth(slot));

    each(new, &mut |slot, value| may_follow(&slot) || drop_masks(value));
    let mut kept = secrets(old);
    kept.retain(|slot, _| may_follow(slot) && (same_kind || !is_in_auth(slot)));
    for (slot, left_out) in unmask_all(new, kept, Some(old)) {
        restore(new, &slot, left_out, old);
    }
    refuse_masks(new, Some(old))
}

/// Any of its values could be put into either URL, so both must keep their origin.
fn carry_over_environment(new: &mut Fields, old: &Fields, settings: &Settings) {
    let Some(environment) = old.get(ENVIRONMENT).filter(|_| !new.contains_key(ENVIRONMENT)) else { return };
    new.insert(ENVIRONMENT.into(), environment.clone());
    if !have_same_origin(old, new, settings) || !have_same_issuer(old, new, settings) {
        new.shift_remove(ENVIRONMENT);
    }
}

/// For a merged change to the `settings`, in which a secret that is missing was removed on purpose.
pub fn unmask_only(new: &mut Fields, old: Option<&Fields>, settings: &Settings) -> Result<(), Faults> {
    let mut kept = old.map(secrets).unwrap_or_default();
    let destination = |fields: &Fields, slot: &Slot| Destination::of_url(url_around(slot, fields), fields, settings);
    kept.retain(|slot, _| old.is_some_and(|old| destination(old, slot).is_same_as(&destination(new, slot))));
    unmask_all(new, kept, old);
    refuse_masks(new, old)
}

/// Whether a change of settings would take a tool that has secrets of its own away from the origin that they are for.
pub fn moves_secrets(tool: &Fields, before: &Settings, after: &Settings) -> bool {
    let moves = |to: fn(&Fields, &Settings) -> Destination| to(tool, before).is_left_for(&to(tool, after));
    masked(tool) != *tool && (moves(Destination::of_requests) || moves(Destination::of_tokens))
}

/// Whether a `patch` of the settings, which makes them `patched`, would take a secret under `defaults` that it does not
/// give again away from the origin that it is for.
pub fn moves_default_secrets(patch: &Fields, patched: &Fields, before: &Settings, after: &Settings) -> bool {
    let bare_tool = Fields::new();
    let moves = |to: fn(&Fields, &Settings) -> Destination| to(&bare_tool, before).is_left_for(&to(&bare_tool, after));
    let (requests_move, tokens_move) = (moves(Destination::of_requests), moves(Destination::of_tokens));
    let (given, shown) = (secrets(patch), secrets(&masked(patched)));
    let texts = |secrets: &Secrets, slot: &Slot| -> Vec<String> {
        let values = secrets.get(slot).into_iter().flatten().flat_map(crate::path::items_or_itself);
        values.filter(|value| !value.is_null()).map(|value| crate::json::as_text(value).into_owned()).collect()
    };
    let keeps_environment = patched.contains_key(ENVIRONMENT) && !patch.contains_key(ENVIRONMENT);
    shown.keys().any(|slot| {
        let Slot::Default(within) = slot else { return false };
        let (given, shown) = (texts(&given, slot), texts(&shown, slot));
        let is_given_again = given.len() == shown.len() && !given.iter().any(|text| text == MASK);
        let is_kept =
            |text: &String| if text == MASK { !is_given_again } else { keeps_environment && text.contains("${") };
        (requests_move || (tokens_move && is_in_auth(within))) && shown.iter().any(is_kept)
    })
}

fn is_in_auth(slot: &Slot) -> bool {
    matches!(slot, Slot::Within("auth", _) | Slot::InUrl("token_url", _))
}

/// Puts each secret in place of its mask, and gives those whose slots `new` does not have.
fn unmask_all(new: &mut Fields, mut kept: Secrets, old: Option<&Fields>) -> Secrets {
    let shown = LazyCell::new(|| (old.map(masked).unwrap_or_default(), masked(new)));
    let mut for_masks = BTreeMap::new();
    for (slot, given) in secrets(new) {
        // Under a repeated name, only their order tells the secrets apart, so nothing around them may have moved.
        let is_in_order = |count| count == given.len() && neighbours(&slot, &shown.0) == neighbours(&slot, &shown.1);
        let old = kept.remove(&slot).filter(|old| old.len() == 1 || is_in_order(old.len()));
        for_masks.insert(slot, old.unwrap_or_default().into_iter());
    }
    each(new, &mut |slot, value| unmask(value, for_masks.get_mut(&slot).and_then(Iterator::next)));
    kept
}

/// A mask with no secret for it stays. False if nothing is left of the value.
fn unmask(value: &mut Value, old: Option<Value>) -> bool {
    match (&mut *value, old) {
        (Value::Array(secrets), Some(old)) => {
            let masks = secrets.iter_mut().filter(|secret| *secret == MASK);
            masks.zip(crate::path::items_or_itself(&old)).for_each(|(mask, old)| *mask = old.clone());
        }
        (given, Some(old)) if *given == MASK => *given = old,
        _ => {}
    }
    is_given(value)
}

/// False if nothing is left of the value.
fn drop_masks(value: &mut Value) -> bool {
    if let Value::Array(secrets) = value {
        secrets.retain(|secret| secret != MASK);
    }
    *value != MASK && is_given(value)
}

fn is_given(value: &Value) -> bool {
    !value.is_null() && !value.as_array().is_some_and(Vec::is_empty)
}

/// Puts back the secrets of a slot that `new` leaves out.
fn restore(new: &mut Fields, slot: &Slot, secrets: Vec<Value>, old: &Fields) {
    match slot {
        Slot::Field(name) => new.extend(secrets.into_iter().map(|secret| ((*name).to_owned(), secret))),
        Slot::Within(holder, key) => {
            let Some(Value::Object(held)) = new.get_mut(*holder) else { return };
            let lacks_its_certificate = *holder == "tls" && held.get("cert").is_none();
            // Beside a password, a user name is shown.
            let would_be_shown = *holder == "auth" && key == "username" && !name_is_key(held);
            if !lacks_its_certificate && !would_be_shown {
                held.extend(secrets.into_iter().map(|secret| (key.clone(), secret)));
            }
        }
        Slot::Header(name) => {
            let at_top = new.contains_key("headers");
            let holder = match new.get_mut("endpoint").filter(|_| !at_top) {
                Some(Value::Object(endpoint)) => endpoint,
                _ => new,
            };
            match holder.entry("headers").or_insert(json!({})) {
                Value::Object(map) => map.extend(secrets.into_iter().map(|secret| (name.clone(), secret))),
                Value::Array(list) => list.extend(secrets.iter().map(|secret| json!({"key": name, "value": secret}))),
                _ => {}
            }
        }
        Slot::QueryParam(name) => {
            let earlier = old.get("query_params").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let was_there = |key: &str| earlier.iter().any(|entry| entry["key"] == key);
            // A `code` that was a key may have been replaced by one that is not, and `key` by `Key`.
            let replaces_it = |key: &str| key == name || (key.eq_ignore_ascii_case(name) && !was_there(key));
            if let Value::Array(list) = new.entry("query_params").or_insert(json!([]))
                && !list.iter().filter_map(|entry| entry["key"].as_str()).any(replaces_it)
            {
                list.extend(earlier.iter().filter(|entry| entry["key"] == *name).cloned());
            }
        }
        // A URL, a body or a schema is given whole, and settings change by PATCH, where leaving out removes nothing.
        Slot::InUrl(..) | Slot::InBody(_) | Slot::Constant(_) | Slot::Default(_) => {}
    }
}
