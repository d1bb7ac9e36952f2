//! Checks written fields against the schema of [`spec`](crate::spec), which serde alone would stop at the first fault of.
//!
//! What has one meaning is mended: a number in quotes, a number where text is wanted, a choice in other letter case, one
//! value where a list is wanted. What is at fault is noted and removed, so that the rest can still be checked.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Loader, misplaced};
use crate::fault::Place;
use crate::{json, spec};

/// In any list or map of a definition, schemas and body templates apart.
const MOST_ENTRIES: usize = 1000;

pub(super) static SCHEMA: LazyLock<Value> = LazyLock::new(spec::file_schema);

impl Loader<'_> {
    /// `kind` names a type of `spec`. False if the value is unusable.
    pub(super) fn conform(&mut self, value: &mut Value, kind: &str, place: &Place) -> bool {
        self.fits(value, &SCHEMA["definitions"][kind], place)
    }

    pub(super) fn read<T: DeserializeOwned>(&mut self, value: Value, place: &Place) -> Option<T> {
        self.faults.note(place.clone(), serde_json::from_value(value))
    }

    pub(super) fn take_list(&mut self, fields: &mut Map<String, Value>, key: &str) -> Option<Vec<Value>> {
        match fields.shift_remove(key)? {
            Value::Array(items) => Some(items),
            Value::Null => None,
            _ => self.faults.note(Place::default().at(key), Err("this must be a list")),
        }
    }

    pub(super) fn take_map(&mut self, fields: &mut Map<String, Value>, key: &str) -> Option<Map<String, Value>> {
        match fields.shift_remove(key)? {
            Value::Object(named) => Some(named),
            Value::Null => None,
            _ => self.faults.note(Place::default().at(key), Err("this must be a map of names")),
        }
    }

    fn fits(&mut self, value: &mut Value, schema: &'static Value, place: &Place) -> bool {
        let schema = form_for(value, schema);
        let entries = value.as_array().map(Vec::len).or(value.as_object().map(Map::len)).unwrap_or(0);
        let expected = match (kind(schema), &mut *value) {
            (None, _) => {
                self.document.restore_digits(value, place);
                return true;
            }
            _ if entries > MOST_ENTRIES => format!("shorter: it may have {MOST_ENTRIES} entries"),
            (Some("object"), Value::Object(fields)) => return self.fields_fit(fields, schema, place),
            (Some("array"), Value::Array(items)) => {
                let mut places = (0..).map(|index| place.at(index));
                items.retain_mut(|item| places.next().is_some_and(|place| self.fits(item, &schema["items"], &place)));
                return true;
            }
            (Some("array"), Value::String(_)) if kind(form_for(&Value::Null, &schema["items"])) == Some("string") => {
                *value = Value::Array(vec![value.take()]);
                return self.fits(value, schema, place);
            }
            (
                Some(kind @ ("string" | "integer" | "number" | "boolean")),
                Value::String(_) | Value::Number(_) | Value::Bool(_),
            ) => {
                let typed = if value.is_string() { None } else { self.document.typed(place) };
                match scalar(&typed.map_or_else(|| json::as_text(value), Into::into), kind, schema) {
                    Ok(mended) => {
                        *value = mended;
                        return true;
                    }
                    Err(expected) => expected,
                }
            }
            (Some("string"), Value::Object(_)) => "text; in YAML, text that begins with `{` needs quotes".into(),
            (Some("object"), _) => "a map of fields".into(),
            (Some("array"), _) => "a list".into(),
            (Some("string"), _) => "text".into(),
            (Some(kind), _) => format!("one {kind}"),
        };
        self.faults.add(place.clone(), format!("this must be {expected}"));
        false
    }

    fn fields_fit(&mut self, fields: &mut Map<String, Value>, schema: &'static Value, place: &Place) -> bool {
        let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for missing in required().filter(|name| fields.get(*name).is_none_or(Value::is_null)) {
            self.faults.add(place.clone(), format!("`{missing}` is missing"));
        }
        fields.retain(|key, field| match (schema["properties"].get(key), &schema["additionalProperties"]) {
            (Some(known), _) => (!field.is_null() || key == "equals") && self.fits(field, known, &place.at(key)),
            (None, Value::Bool(false)) if self.faults.room() == 0 => false,
            (None, Value::Bool(false)) => {
                self.faults
                    .add(place.at(json::prefix(key, 64)), format!("unknown field{}", misplaced::hint(key, schema)));
                false
            }
            (None, other) => self.fits(field, other, &place.at(key)),
        });
        required().all(|name| fields.contains_key(name))
    }
}

fn kind(schema: &Value) -> Option<&str> {
    schema["type"].as_str().or_else(|| schema["type"][0].as_str())
}

/// Follows references, and of several forms takes the one that the value is written in.
pub(super) fn form_for(value: &Value, schema: &'static Value) -> &'static Value {
    if let Some(target) = schema["$ref"].as_str().and_then(|reference| SCHEMA.pointer(&reference[1..])) {
        return form_for(value, target);
    }
    let Some(forms) = schema["anyOf"].as_array().or(schema["allOf"].as_array()) else { return schema };
    let forms = || forms.iter().map(|form| form_for(value, form));
    let written = match value {
        Value::Array(_) => "array",
        Value::Object(_) => "object",
        _ => "string",
    };
    forms().find(|form| kind(form) == Some(written)).or(forms().next()).unwrap_or(schema)
}

/// The value that this text means, or what it should have been.
fn scalar(text: &str, kind: &str, schema: &Value) -> Result<Value, String> {
    let word = text.trim();
    match (kind, schema["enum"].as_array()) {
        ("string", None) => Ok(text.into()),
        ("string", Some(choices)) => {
            let choices = || choices.iter().filter_map(Value::as_str);
            let chosen = choices().find(|choice| choice.eq_ignore_ascii_case(word));
            chosen.map(Into::into).ok_or_else(|| {
                format!("one of {}, not {:?}", choices().collect::<Vec<_>>().join(", "), json::prefix(word, 64))
            })
        }
        ("boolean", _) => match word.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true.into()),
            "false" | "no" | "off" => Ok(false.into()),
            _ => Err("true or false".into()),
        },
        ("number", _) => {
            let most = schema["maximum"].as_f64().unwrap_or(f64::MAX);
            let number = word.parse::<f64>().ok().filter(|number| (0.0..=most).contains(number));
            let as_written = word.parse().ok().map(Value::Number);
            number.and(as_written).ok_or_else(|| format!("a number from 0 to {most}"))
        }
        _ => {
            let range = schema["minimum"].as_u64().unwrap_or(0)..=schema["maximum"].as_u64().unwrap_or(u32::MAX.into());
            let number =
                word.strip_suffix(".0").unwrap_or(word).parse::<u64>().ok().filter(|number| range.contains(number));
            number.map(Into::into).ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
        }
    }
}
