//! The one flat list of arguments that a tool's parameters and body make.

use serde_json::{Value, json};

use super::text::{Names, has_placeholder, identifier};
use crate::schema::Object;

/// One value that the API takes.
pub struct Argument<'a> {
    /// `path`, `query`, `header` or `body`.
    pub place: &'static str,
    /// What the API calls it.
    pub name: &'a str,
    pub schema: Object,
    pub required: bool,
    /// OpenAPI's `style` and `explode`, where they differ from what midcall does anyway.
    pub style: Object,
}

impl<'a> Argument<'a> {
    /// An argument that the model may leave out, with no style.
    pub fn optional(place: &'static str, name: &'a str, schema: Object) -> Self {
        Self { place, name, schema, required: false, style: Object::new() }
    }
}

/// A tool's arguments, each under a name of its own.
pub struct Arguments {
    /// Where an argument goes unless the tool says otherwise.
    pub default_place: &'static str,
    names: Names,
    properties: Object,
    required: Vec<String>,
    /// The tool's `request.arguments`.
    pub placements: Object,
}

impl Arguments {
    /// No arguments yet, for a request with this method.
    pub fn new(method: &str) -> Self {
        Self {
            default_place: if matches!(method, "GET" | "DELETE") { "query" } else { "body" },
            names: Names::default(),
            properties: Object::new(),
            required: Vec::new(),
            placements: Object::new(),
        }
    }

    /// Adds an argument and says where it goes. Gives the name that the model will use.
    pub fn add(&mut self, mut argument: Argument) -> String {
        let place = argument.place;
        let wire_name = argument.name;
        let style = std::mem::take(&mut argument.style);
        let name = self.declare(argument);
        let goes_by_default = place == self.default_place && name == wire_name && style.is_empty();
        if place != "path" && !goes_by_default {
            let mut placement = Object::from_iter([("in".into(), place.into())]);
            if name != wire_name {
                placement.insert("name".into(), wire_name.into());
            }
            placement.extend(style);
            self.placements.insert(name.clone(), placement.into());
        }
        name
    }

    /// Like [`add`](Self::add), for an argument that a template places.
    pub fn declare(&mut self, Argument { place, name, mut schema, required, .. }: Argument) -> String {
        let mut wanted = identifier(name, "");
        if self.names.is_taken(&wanted) {
            wanted = identifier(&format!("{place} {name}"), "");
        }
        let name = self.names.claim(&wanted);
        if required {
            hide_if_fixed(&mut schema);
            self.required.push(name.clone());
        }
        self.properties.insert(name.clone(), schema.into());
        name
    }

    /// The tool's `parameters`.
    pub fn into_schema(self, definitions: Object) -> Value {
        let mut schema = json!({"type": "object"});
        schema["properties"] = self.properties.into();
        if !self.required.is_empty() {
            schema["required"] = self.required.into();
        }
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        schema
    }
}

/// A required argument with one possible value leaves the model nothing to decide.
fn hide_if_fixed(schema: &mut Object) {
    let only = match schema.get("enum").and_then(Value::as_array).map(Vec::as_slice) {
        Some([Value::String(text)]) if !has_placeholder(text) => json!(text),
        Some([plain @ (Value::Bool(_) | Value::Number(_))]) => plain.clone(),
        _ => return,
    };
    schema.retain(|keyword, _| keyword == "type");
    schema.insert("const".into(), only);
}
