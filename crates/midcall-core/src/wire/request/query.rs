//! Values as URL text: query strings and form bodies.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::json;
use crate::outcome::{Code, Failure};
use crate::spec::Style;

/// What is percent-encoded in a key or a value: all but the unreserved characters.
pub const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_DIGITS: usize = 400;
const MAX_KEY_BYTES: usize = 1000;

/// Percent-encodes a key or a value.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, COMPONENT).collect()
}

/// One value as percent-encoded text. `name` is for the error.
pub fn component(name: &str, value: &Value) -> Result<String, Failure> {
    let too_long = || {
        let name = json::prefix(name, 64);
        Failure::new(Code::InvalidArguments, format!("`{name}` holds a number of over {MAX_DIGITS} digits."))
    };
    Ok(match value {
        Value::Number(number) => json::plain_decimal(number, MAX_DIGITS).ok_or_else(too_long)?.into_owned(),
        _ if json::has_number_over(value, MAX_DIGITS) => return Err(too_long()),
        _ => encode(&json::as_text(value)),
    })
}

/// OpenAPI's `style` and `explode`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Styling {
    pub style: Style,
    pub explode: bool,
}

/// How a list of plain values is written within a nested value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lists {
    /// `a[0]=x&a[1]=y`
    Indexed,
    /// `a=x&a=y`
    RepeatedKey,
}

/// `key=value` pairs, joined as they are added.
#[derive(Default)]
pub struct Pairs<'a> {
    pub text: String,
    /// Keys that an argument may not use.
    pub reserved: Option<&'a BTreeSet<String>>,
}

impl Pairs<'_> {
    /// Adds text that is already encoded.
    pub fn push(&mut self, key: &str, value: Option<&str>) {
        if !self.text.is_empty() {
            self.text.push('&');
        }
        self.text.push_str(key);
        self.text.extend(value.into_iter().flat_map(|value| ["=", value]));
    }

    fn put(&mut self, key: &str, encoded: &str) -> Result<(), Failure> {
        // To PHP, Rails and Express, `key[x]` is `key` too.
        let base = key.split('[').next().unwrap_or(key);
        if !self.reserved.is_some_and(|reserved| reserved.contains(key) || reserved.contains(base)) {
            self.push(&encode(key), Some(encoded));
        }
        self.check_size(key)
    }

    fn check_size(&self, key: &str) -> Result<(), Failure> {
        if key.len() > MAX_KEY_BYTES || self.text.len() > super::MAX_EXPANDED_BYTES {
            Err(Failure::too_long())
        } else {
            Ok(())
        }
    }

    /// With no styling, an array repeats its key and an object is JSON. Null is always left out.
    pub fn add(&mut self, key: &str, value: &Value, styling: Option<Styling>) -> Result<(), Failure> {
        match (value, styling) {
            (Value::Null, _) => {}
            (_, Some(Styling { style: Style::DeepObject, .. })) => self.add_nested(key, value, Lists::Indexed)?,
            (Value::Array(items), None | Some(Styling { explode: true, .. })) => {
                for item in items.iter().filter(|item| !item.is_null()) {
                    self.put(key, &component(key, item)?)?;
                }
            }
            (Value::Object(fields), Some(Styling { explode: true, .. })) => {
                fields.iter().try_for_each(|(name, field)| self.add(name, field, None))?;
            }
            (Value::Array(_) | Value::Object(_), Some(Styling { style, .. })) => {
                let pieces = flat(value).iter().map(|piece| component(key, piece)).collect::<Result<Vec<_>, _>>()?;
                let separator = match style {
                    Style::SpaceDelimited => "%20",
                    Style::PipeDelimited => "%7C",
                    Style::Form | Style::DeepObject => ",",
                };
                if !pieces.is_empty() {
                    self.put(key, &pieces.join(separator))?;
                }
            }
            _ => self.put(key, &component(key, value)?)?,
        }
        Ok(())
    }

    /// `a[b][0][c]=1`.
    pub fn add_nested(&mut self, key: &str, value: &Value, lists: Lists) -> Result<(), Failure> {
        self.check_size(key)?;
        match value {
            Value::Object(fields) => {
                fields.iter().try_for_each(|(name, field)| self.add_nested(&format!("{key}[{name}]"), field, lists))
            }
            Value::Array(items) if lists == Lists::Indexed || !items.iter().all(json::is_scalar) => items
                .iter()
                .enumerate()
                .try_for_each(|(index, item)| self.add_nested(&format!("{key}[{index}]"), item, lists)),
            _ => self.add(key, value, None),
        }
    }
}

/// An array's items, or an object's keys and values in turn.
pub fn flat(value: &Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items.iter().filter(|item| !item.is_null()).cloned().collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .flat_map(|(key, field)| [key.as_str().into(), field.clone()])
            .collect(),
        other => vec![other.clone()],
    }
}
