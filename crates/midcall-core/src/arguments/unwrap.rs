//! Gets the one object out of whatever a model wrapped it in.

use serde_json::{Deserializer, Value};

use crate::json;
use crate::template::Arguments;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoObject {
    #[error("The arguments are cut off. Give one complete JSON object.")]
    CutOff,
    #[error("The arguments are not valid JSON. Give one JSON object.")]
    NotJson,
    #[error("The arguments are several different objects. Give one, and use the tool again for another.")]
    Several,
    #[error("The arguments must be a JSON object.")]
    OtherType,
    #[error("The arguments are nested more than 64 deep.")]
    TooDeep,
}

/// How often over the arguments may have been encoded.
const MOST_LAYERS: usize = 8;

pub fn object(given: Value) -> Result<Arguments, NoObject> {
    within(given, MOST_LAYERS)
}

fn within(given: Value, layers: usize) -> Result<Arguments, NoObject> {
    let text = match given {
        Value::Object(arguments) => return Ok(arguments),
        Value::Null => return Ok(Arguments::new()),
        Value::String(text) if layers > 0 => text,
        _ => return Err(NoObject::OtherType),
    };
    let text = unfenced(text.trim());
    if json::outline(text.as_bytes()).depth > json::MAX_DEPTH {
        return Err(NoObject::TooDeep);
    }
    let mut found = Arguments::new();
    for value in Deserializer::from_str(text).into_iter() {
        let value = value.map_err(|error| if error.is_eof() { NoObject::CutOff } else { NoObject::NotJson })?;
        let next = within(value, layers - 1)?;
        if found.is_empty() {
            found = next;
        } else if !next.is_empty() && next != found {
            return Err(NoObject::Several);
        }
    }
    Ok(found)
}

fn unfenced(text: &str) -> &str {
    let inner = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inner.map_or(text, |inner| inner.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}
