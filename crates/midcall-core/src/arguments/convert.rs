//! Changing a value's type where nothing is lost.

use std::ops::{BitAnd, BitOr};

use serde_json::{Number, Value};

use crate::json;

/// A set of JSON Schema types.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Types(u8);

const NAMES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    const FRACTION: Self = Self(8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ANY: Self = Self(127);

    /// From the value of a `type` keyword.
    pub fn named(keyword: &Value) -> Self {
        match keyword {
            Value::String(name) if name == "number" => Self::INTEGER | Self::FRACTION,
            Value::String(name) => NAMES.iter().position(|known| known == name).map_or(Self::ANY, |bit| Self(1 << bit)),
            Value::Array(names) => names.iter().map(Self::named).fold(Self::NONE, BitOr::bitor),
            _ => Self::ANY,
        }
    }

    /// Of the values of an `enum`, in which `5.0` stands for `5` too.
    pub fn listed(values: &[Value]) -> Self {
        let types = values.iter().map(Self::of).fold(Self::NONE, BitOr::bitor);
        if types.has(Self::FRACTION) { types | Self::INTEGER } else { types }
    }

    /// By how the value is written: `5.0` is not an integer yet.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.as_str().contains(['.', 'e', 'E']) => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn has(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    pub fn admits(self, value: &Value) -> bool {
        self.has(Self::of(value))
    }

    pub fn describe(self) -> String {
        let named = |(bit, name): (usize, &'static str)| self.has(Self(1 << bit)).then_some(name);
        let names = NAMES.into_iter().enumerate().filter_map(named);
        names.filter(|name| *name != "integer" || !self.has(Self::FRACTION)).collect::<Vec<_>>().join(" or ")
    }
}

impl BitOr for Types {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Types {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Makes the value one of `types` if it can, and says whether it is.
pub fn fit(value: &mut Value, types: Types) -> bool {
    if types.admits(value) {
        return true;
    }
    let whole = |number: &Number| integer(number).filter(|_| types.has(Types::INTEGER));
    let converted = match &*value {
        Value::Number(number) => whole(number).or_else(|| Some(number.as_str().into())),
        Value::Bool(truth) => Some(truth.to_string().into()),
        // "null" is as likely a word as an absence.
        Value::String(text) => match json::parse(text).filter(|parsed| !parsed.is_null()) {
            Some(Value::Number(number)) if !types.has(Types::FRACTION) => whole(&number),
            parsed => parsed,
        },
        _ => None,
    };
    converted.filter(|converted| types.admits(converted)).map(|converted| *value = converted).is_some()
}

fn integer(number: &Number) -> Option<Value> {
    let plain = json::plain_decimal(number, super::MAX_CHECKED_DIGITS)?;
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    fraction.bytes().all(|digit| digit == b'0').then(|| whole.parse().ok().map(Value::Number))?
}
