//! What an unknown field was probably meant to be.

use serde_json::{Map, Value};

use super::fields::{SCHEMA, form_for};
use crate::fault::suggestion;

/// Words to follow "unknown field", if there are any. `holder` is the schema of the map that `key` stands in.
pub(super) fn hint(key: &str, holder: &'static Value) -> String {
    let near_miss = suggestion(key, fields_of(holder).map(|(name, _)| name.as_str()));
    let (tool, file) = (&SCHEMA["definitions"]["Tool"], &SCHEMA["definitions"]["File"]);
    if let Some(path) = path_to(key, holder) {
        format!("; did you mean `{path}`?")
    } else if !near_miss.is_empty() {
        near_miss
    } else if let Some(path) = path_to(key, tool) {
        format!("; it belongs to a tool, as `{path}`")
    } else if file["properties"].get(key).is_some() {
        "; it belongs at the top of the file, beside `tools`".into()
    } else {
        String::new()
    }
}

/// The shortest dotted path to a field named `key`, through maps alone.
fn path_to(key: &str, schema: &'static Value) -> Option<String> {
    let as_map = Value::Object(Map::new());
    let paths = fields_of(schema).filter_map(|(name, field)| {
        if name == key {
            Some(name.clone())
        } else {
            Some(format!("{name}.{}", path_to(key, form_for(&as_map, field))?))
        }
    });
    paths.min_by_key(|path| path.matches('.').count())
}

fn fields_of(schema: &'static Value) -> impl Iterator<Item = (&'static String, &'static Value)> {
    schema["properties"].as_object().into_iter().flatten()
}
