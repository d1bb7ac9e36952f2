//! What midcall needs of JSON beyond parsing it.

mod document;
mod scan;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Number, Value};

pub use self::document::{Document, Field, Kind, Node, Shape};

pub const MAX_DEPTH: usize = 64;
/// The depth of text that no limit admits.
pub const ENDLESS: usize = usize::MAX;

/// Serializes one of midcall's own types, none of which can fail to.
pub fn text<T: Serialize + ?Sized>(value: &T) -> String {
    String::from_utf8(bytes(value)).unwrap_or_default()
}

/// As `from_utf8_lossy`, which is several times slower on text that is valid.
pub fn utf8(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub fn bytes<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut out = Vec::with_capacity(512);
    write(&mut out, value);
    out
}

/// Adds the value's JSON to `out`.
pub fn write<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) {
    let _ = serde_json::to_writer(out, value);
}

pub fn value<T: Serialize + ?Sized>(value: &T) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// UTF-8, keys sorted at every depth, no spaces, numbers with the digits they came with.
pub fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    text(&value)
}

#[derive(Debug, PartialEq)]
pub struct Outline {
    pub depth: usize,
    /// Parsing and printing it would change nothing that matters: no spaces, no needless escapes.
    pub compact: bool,
}

/// Measures JSON text without building it. The answer means nothing for text that is not JSON.
pub fn outline(text: &[u8]) -> Outline {
    let (mut depth, mut deepest, mut compact) = (0usize, 0, true);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                let string = &text[text.len() - bytes.len() - 1..];
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    compact &= !matches!(bytes.next(), Some(b'u' | b'/'));
                }
                let (string, after) = string.split_at(string.len() - bytes.len());
                let may_be_private = matches!(string, [_, b'$' | b'\\', ..]);
                if may_be_private && after.trim_ascii_start().starts_with(b":") && is_private_key(string) {
                    deepest = ENDLESS;
                }
            }
            b'[' | b'{' => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b' ' | b'\t' | b'\r' | b'\n' => compact = false,
            _ => {}
        }
    }
    Outline { depth: deepest, compact }
}

/// serde_json reads the string under one of its private keys as more JSON, with a fresh limit on depth each time.
fn is_private_key(literal: &[u8]) -> bool {
    serde_json::from_slice::<String>(literal).is_ok_and(|key| key.starts_with("$serde_json::private::"))
}

/// Parses text that is at most [`MAX_DEPTH`] deep.
pub fn parse(text: &str) -> Option<Value> {
    (outline(text.as_bytes()).depth <= MAX_DEPTH).then(|| serde_json::from_str(text).ok())?
}

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(string) => Cow::Borrowed(string),
        Value::Number(number) => Cow::Borrowed(number.as_str()),
        other => Cow::Owned(text(other)),
    }
}

pub fn is_scalar(value: &Value) -> bool {
    matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_))
}

/// The number without an exponent, if that takes at most `max_digits`.
pub fn plain_decimal(number: &Number, max_digits: usize) -> Option<Cow<'_, str>> {
    let written = number.as_str();
    let fits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count() <= max_digits;
    let Some((mantissa, exponent)) = written.split_once(['e', 'E']) else {
        return fits(written).then_some(Cow::Borrowed(written));
    };
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |rest| ("-", rest));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let point = whole.len() as i64 + i64::from(exponent.parse::<i32>().ok()?);
    if point.unsigned_abs() as usize > max_digits + digits.len() {
        return None;
    }
    let plain = match usize::try_from(point) {
        Ok(point) if point >= digits.len() => digits.clone() + &"0".repeat(point - digits.len()),
        Ok(point) => format!("{}.{}", &digits[..point], &digits[point..]),
        Err(_) => format!(".{}{digits}", "0".repeat(point.unsigned_abs() as usize)),
    };
    let plain = plain.trim_start_matches('0');
    let zero = if plain.is_empty() || plain.starts_with('.') { "0" } else { "" };
    let plain = format!("{sign}{zero}{plain}");
    fits(&plain).then_some(Cow::Owned(plain))
}

/// With each number in its shortest plain form, so that `10`, `10.0` and `1e1` are equal.
pub fn by_meaning(value: &Value) -> Value {
    let shortest = |number: &Number| {
        let plain = plain_decimal(number, 40)?;
        let plain = if plain.contains('.') { plain.trim_end_matches('0').trim_end_matches('.') } else { &plain };
        plain.parse().ok().map(Value::Number)
    };
    match value {
        Value::Number(number) => shortest(number).unwrap_or_else(|| value.clone()),
        Value::Array(items) => items.iter().map(by_meaning).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, by_meaning(field))).collect(),
        other => other.clone(),
    }
}

pub fn has_number_over(value: &Value, max_digits: usize) -> bool {
    match value {
        Value::Number(number) => plain_decimal(number, max_digits).is_none(),
        Value::Array(items) => items.iter().any(|item| has_number_over(item, max_digits)),
        Value::Object(fields) => fields.values().any(|field| has_number_over(field, max_digits)),
        _ => false,
    }
}

/// Lays `patch` over `base` key by key, as RFC 7396 does: null removes.
pub fn merge(base: &mut Map<String, Value>, patch: Map<String, Value>) {
    for (key, value) in patch {
        match (base.get_mut(&key), value) {
            (_, Value::Null) => drop(base.shift_remove(&key)),
            (Some(Value::Object(inner)), Value::Object(fields)) => merge(inner, fields),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// The first `limit` characters.
pub fn prefix(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    text.char_indices().nth(limit).map_or(text, |(end, _)| &text[..end])
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
