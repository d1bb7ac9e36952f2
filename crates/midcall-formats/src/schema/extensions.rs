//! `x-` keys, which are notes to the author's own software and not for a model.

use serde_json::Value;

use super::{Holds, holds};

/// Removes them at every depth. A property whose name begins with `x-` stays.
pub fn remove_extensions(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, _| !keyword.starts_with("x-"));
    for (keyword, value) in keywords {
        let holds =
            if keyword == "$defs" || keyword == "definitions" { Some(Holds::SchemaMap) } else { holds(keyword) };
        match (holds, value) {
            (Some(Holds::SchemaMap), Value::Object(schemas)) => schemas.values_mut().for_each(remove_extensions),
            (Some(Holds::Schema | Holds::SchemaList), Value::Array(schemas)) => {
                schemas.iter_mut().for_each(remove_extensions);
            }
            (Some(Holds::Schema), schema) => remove_extensions(schema),
            _ => {}
        }
    }
}
