//! From a tool's `parameters` as they were written to what checks its arguments.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::convert::{self, Types};
use super::graph::Graph;
use super::{Check, Constant, Format, MAX_CHECKED_DIGITS, Parameters, dialect, pattern};
use crate::budget::Budget;
use crate::fault::{Faults, Place};
use crate::template::{Scope, Structure};
use crate::{json, path};

type Schema = Map<String, Value>;

/// What a schema asks of the arguments, before `query_params` adds to it.
#[derive(Clone, Copy, PartialEq)]
enum Demands {
    /// It has no properties and takes no others, so whatever the model gives is ignored.
    NoArguments,
    AnyArguments,
    Rules,
}

impl Parameters {
    /// `described` are the names and descriptions of the optional string arguments that `query_params` adds.
    pub fn compile(
        mut schema: Schema,
        described: &[(String, String)],
        place: &Place,
        faults: &mut Faults,
        budget: &mut Budget,
    ) -> Self {
        schema.retain(|_, value| !value.is_null());
        if schema.get("type").is_some_and(|kind| kind != "object") {
            faults.add(place.at("type"), "the arguments must be of type `object`");
        }
        let demands = demands_of(&schema);
        schema.shift_insert(0, "type".into(), "object".into());
        if demands == Demands::AnyArguments && !described.is_empty() {
            schema.insert("additionalProperties".into(), true.into());
        }
        if demands == Demands::NoArguments || !described.is_empty() {
            add_properties(&mut schema, described);
        }
        let constants = take_constants(&mut schema, place, faults);
        dialect::from_openapi(&mut schema);
        let visible = Value::Object(schema);
        let check = match (demands, described) {
            (Demands::AnyArguments, []) => Check::Anything,
            (Demands::NoArguments, []) => Check::Ignore,
            _ => compile_check(&visible, !constants.is_empty(), place, faults, budget).unwrap_or(Check::Anything),
        };
        let mut formats: BTreeSet<_> = constants.values().filter_map(|constant| constant.format).collect();
        if let Check::Schema(_, graph) = &check {
            formats.extend(graph.nodes.iter().filter_map(|node| node.format));
        }
        Self { visible, constants, check, formats }
    }
}

fn demands_of(schema: &Schema) -> Demands {
    let says_nothing = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "type" | "title" | "description" | "$schema" => true,
        "properties" | "required" => path::is_empty(value),
        "additionalProperties" => value.is_boolean(),
        _ => false,
    };
    let is_any_object = !schema.is_empty() && !schema.contains_key("properties");
    let takes_others = schema.get("additionalProperties").and_then(Value::as_bool).unwrap_or(is_any_object);
    match (schema.iter().all(says_nothing), takes_others) {
        (true, true) => Demands::AnyArguments,
        (true, false) => Demands::NoArguments,
        (false, _) => Demands::Rules,
    }
}

fn add_properties(schema: &mut Schema, described: &[(String, String)]) {
    if let Value::Object(properties) = schema.entry("properties").or_insert(json!({})) {
        for (name, description) in described {
            properties.entry(name).or_insert(json!({"type": "string", "description": description}));
        }
    }
}

fn compile_check(
    schema: &Value,
    has_hidden: bool,
    place: &Place,
    faults: &mut Faults,
    budget: &mut Budget,
) -> Option<Check> {
    if json::has_number_over(schema, MAX_CHECKED_DIGITS) {
        faults.add(place.clone(), format!("a number in the schema has over {MAX_CHECKED_DIGITS} digits"));
        return None;
    }
    let graph = faults.note(place.clone(), Graph::new(schema, has_hidden, budget))?;
    let validator = pattern::validator(&dialect::with_checked_formats_only(schema), graph.engine()).map_err(|error| {
        let message = match error.kind() {
            jsonschema::error::ValidationErrorKind::Format { format } if format == "regex" => {
                "the pattern is not valid, is too large, or has back-references".to_owned()
            }
            _ => format!("not valid JSON Schema: {error}"),
        };
        faults.add(place.below(error.instance_path().as_str()), message);
    });
    Some(Check::Schema(Box::new(validator.ok()?), graph))
}

/// Takes the top-level `const` properties out, since the model is not to see them.
fn take_constants(schema: &mut Schema, place: &Place, faults: &mut Faults) -> BTreeMap<String, Constant> {
    let mut constants = BTreeMap::new();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, property| {
            let Some(value) = property.get("const") else { return true };
            let (place, types) = (place.at("properties").at(name).at("const"), Types::named(&property["type"]));
            let Some(structure) = faults.note(place.clone(), Structure::parse(value, Scope::default())) else {
                return false;
            };
            let is_fixed = structure.templates().iter().all(|template| template.variables().next().is_none());
            if value.is_number() && types.admits(&"".into()) && !types.admits(value) {
                faults.add(place, "this is a number, which the property's type does not allow; put it in quotes");
            } else if is_fixed && !convert::fit(&mut value.clone(), types) {
                faults.add(place, format!("this must be of the property's type, {}", types.describe()));
            }
            constants
                .insert(name.clone(), Constant { value: structure, types, format: Format::named(&property["format"]) });
            false
        });
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name.as_str().is_none_or(|name| !constants.contains_key(name)));
    }
    constants
}
