//! From what a model gave to arguments that fit the tool's schema.

mod convert;
mod dialect;
mod explain;
mod format;
mod graph;
mod mend;
pub(crate) mod pattern;
mod required;
mod text;
mod unwrap;

use std::collections::BTreeMap;

use jsonschema::Validator;
use serde_json::{Map, Value, json};

use self::convert::Types;
pub use self::format::Format;
use self::graph::{Graph, ROOT};
use self::mend::Verdict;
use crate::budget::Budget;
use crate::call::Call;
use crate::fault::{Faults, Place};
use crate::json;
use crate::outcome::{Code, Failure};
use crate::template::{self, Arguments, Scope, Structure, Template, Values};
use crate::time::WrittenTime;

/// Arithmetic on longer numbers takes time that grows faster than their text.
const MAX_CHECKED_DIGITS: usize = 1000;
/// The validator builds every error before it gives the first, so costlier arguments are told of just one.
const MAX_STEPS_EXPLAINED: usize = 50_000;

pub struct Parameters {
    /// The schema without its hidden properties.
    visible: Value,
    constants: BTreeMap<String, Constant>,
    check: Check,
    has_date_times: bool,
}

struct Constant {
    value: Structure,
    types: Types,
    format: Option<Format>,
}

enum Check {
    Ignore,
    Anything,
    Schema(Box<Validator>, Graph),
}

impl Parameters {
    /// `described` are the optional string arguments that `query_params` adds.
    pub fn compile(
        mut schema: Map<String, Value>,
        described: &[(String, String)],
        place: &Place,
        faults: &mut Faults,
        budget: &mut Budget,
    ) -> Self {
        schema.retain(|_, value| !value.is_null());
        if schema.get("type").is_some_and(|kind| kind != "object") {
            faults.add(place.at("type"), "the arguments must be of type `object`");
        }
        let only = |schema: &Map<_, _>, keys: &[&str]| schema.keys().all(|key: &String| keys.contains(&key.as_str()));
        let notes = ["type", "title", "description", "$schema"];
        let bare = only(&schema, &[&notes[..], &["properties", "required", "additionalProperties"]].concat())
            && ["properties", "required"].iter().all(|key| schema.get(*key).is_none_or(crate::path::is_empty))
            && schema.get("additionalProperties").is_none_or(Value::is_boolean);
        let extra = schema.get("additionalProperties").and_then(Value::as_bool);
        let open = extra.unwrap_or(!schema.is_empty() && !schema.contains_key("properties"));
        schema.shift_insert(0, "type".into(), "object".into());
        if bare && open && !described.is_empty() {
            schema.insert("additionalProperties".into(), true.into());
        }
        if !described.is_empty() || (bare && !open) {
            let properties = schema.entry("properties").or_insert(json!({})).as_object_mut();
            if let Some(properties) = properties {
                for (name, description) in described {
                    properties.entry(name).or_insert(json!({"type": "string", "description": description}));
                }
            }
        }
        let constants = take_constants(&mut schema, place, faults);
        dialect::from_openapi(&mut schema);
        let visible = Value::Object(schema);
        let check = match (bare && described.is_empty(), open) {
            (true, true) => Check::Anything,
            (true, false) => Check::Ignore,
            (false, _) => {
                compile_check(&visible, !constants.is_empty(), place, faults, budget).unwrap_or(Check::Anything)
            }
        };
        let is_date_time = |format: Option<Format>| format == Some(Format::DateTime);
        let has_date_times = constants.values().any(|constant| is_date_time(constant.format))
            || matches!(&check, Check::Schema(_, graph) if graph.nodes.iter().any(|node| is_date_time(node.format)));
        Self { visible, constants, check, has_date_times }
    }

    /// The schema as the model sees it, with variables filled into its descriptions.
    pub fn for_model(&self, call: &Call) -> Value {
        fn fill(value: &mut Value, call: &Call, room: &mut usize) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(|item| fill(item, call, room)),
                Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| match field {
                    Value::String(text) if key == "description" => *text = template::render(text, call, room),
                    other => fill(other, call, room),
                }),
                _ => {}
            }
        }
        let mut schema = self.visible.clone();
        fill(&mut schema, call, &mut { template::MAX_SAID_CHARACTERS });
        schema
    }

    /// Whether an invocation can have an argument of this name.
    pub fn admits(&self, name: &str) -> bool {
        self.constants.contains_key(name)
            || match &self.check {
                Check::Ignore => false,
                Check::Anything => true,
                Check::Schema(_, graph) => graph.admits(name),
            }
    }

    /// The first of a path's names that the schema does not allow where it stands. Lists on the way are passed through.
    pub fn stray_name<'n>(&self, names: impl Iterator<Item = &'n str>) -> Option<&'n str> {
        let (graph, mut ids) = (self.graph()?, vec![ROOT]);
        for name in names {
            let items = graph.of_item(&ids, usize::MAX);
            let holders = if items.is_empty() { ids } else { items };
            if !graph.allows_key(&holders, name) {
                return Some(name);
            }
            ids = graph.of_field(&holders, name);
        }
        None
    }

    /// The arguments that it declares by name, hidden ones included.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let nodes = self.graph().into_iter().flat_map(|graph| graph.family(&[ROOT]));
        nodes.flat_map(|node| node.properties.keys()).chain(self.constants.keys()).map(String::as_str)
    }

    /// The arguments that every invocation must be given.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.graph().into_iter().flat_map(|graph| &graph.nodes[ROOT].required).map(String::as_str)
    }

    /// Notes each `required` name that its object does not declare.
    pub fn check_required(&self, place: &Place, faults: &mut Faults) {
        self.graph().into_iter().for_each(|graph| required::check(graph, place, faults));
    }

    /// Whether any property is a `const`, which the model does not see.
    pub fn has_hidden(&self) -> bool {
        !self.constants.is_empty()
    }

    /// Whether this property is a `const`.
    pub fn is_hidden(&self, name: &str) -> bool {
        self.constants.contains_key(name)
    }

    /// Replaces each string of `format` within the argument `name` by what `change` gives for it, if anything.
    pub fn rewrite(
        &self,
        format: Format,
        name: &str,
        argument: &mut Value,
        mut change: impl FnMut(&str) -> Option<Value>,
    ) {
        let mut visit = |value: &mut Value| {
            if let Some(changed) = value.as_str().and_then(&mut change) {
                *value = changed;
            }
        };
        match (self.constants.get(name), self.graph()) {
            (Some(constant), _) if constant.format == Some(format) => visit(argument),
            (None, Some(graph)) => {
                graph.each_of_format(format, argument, &graph.of_field(&[ROOT], name), 0, &mut visit)
            }
            _ => {}
        }
    }

    /// Replaces each date-time, at any depth, by what `change` gives for it and for its argument's name.
    pub fn each_date_time(
        &self,
        arguments: &mut Arguments,
        mut change: impl FnMut(&str, WrittenTime) -> Option<Value>,
    ) {
        if self.has_date_times {
            for (name, argument) in arguments {
                self.rewrite(Format::DateTime, name, argument, |text| change(name, WrittenTime::parse(text)?));
            }
        }
    }

    fn graph(&self) -> Option<&Graph> {
        match &self.check {
            Check::Schema(_, graph) => Some(graph),
            Check::Ignore | Check::Anything => None,
        }
    }

    /// Those of its `const` values.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.constants.values().flat_map(|constant| constant.value.templates())
    }

    pub fn constant_variables(&self, name: &str) -> Option<Vec<String>> {
        let constant = self.constants.get(name)?;
        Some(constant.value.templates().into_iter().flat_map(Template::variables).map(Into::into).collect())
    }

    /// The model's own arguments, mended and checked, with keys sorted at every depth.
    pub fn accept(&self, given: Value) -> Result<Arguments, Failure> {
        if matches!(self.check, Check::Ignore) {
            return Ok(Arguments::new());
        }
        let invalid = |message: String| Failure::new(Code::InvalidArguments, message);
        let mut arguments = unwrap::object(given).map_err(|error| invalid(error.to_string()))?;
        for name in self.constants.keys() {
            arguments.swap_remove(name);
        }
        let mut arguments = Value::Object(arguments);
        if let Check::Schema(validator, graph) = &self.check {
            check(validator, graph, &mut arguments).map_err(invalid)?;
        }
        arguments.sort_all_objects();
        Ok(if let Value::Object(arguments) = arguments { arguments } else { Arguments::new() })
    }

    /// Lays the hidden properties over the arguments, keeping the keys sorted.
    pub fn complete(&self, arguments: &mut Arguments, call: &Call) -> Result<(), Failure> {
        template::check_size(self.templates(), Values { call, arguments })?;
        for (name, Constant { value: structure, types, .. }) in &self.constants {
            let mut value = structure.fill(Values { call, arguments })?.unwrap_or_default();
            if !convert::fit(&mut value, *types) {
                let variable = structure.templates().into_iter().flat_map(Template::variables).next().unwrap_or(name);
                return Err(Failure::new(
                    Code::MissingVariable,
                    format!("The call's `{variable}` is not of the type that the tool needs."),
                ));
            }
            value.sort_all_objects();
            arguments.insert(name.clone(), value);
        }
        if !self.constants.is_empty() {
            arguments.sort_keys();
        }
        Ok(())
    }
}

fn check(validator: &Validator, graph: &Graph, arguments: &mut Value) -> Result<(), String> {
    let cost = |arguments: &Value| {
        if json::has_number_over(arguments, MAX_CHECKED_DIGITS) {
            return Err(format!("A number has over {MAX_CHECKED_DIGITS} digits."));
        }
        graph
            .cost(arguments)
            .ok_or_else(|| "The arguments are too long or intricate to check against this tool's schema.".into())
    };
    cost(arguments)?;
    let verdict = if validator.is_valid(arguments) { Verdict::Valid } else { Verdict::Invalid };
    let mut problems = mend::mend(graph, arguments, verdict);
    if verdict == Verdict::Invalid {
        let errors: Vec<_> = if cost(arguments)? <= MAX_STEPS_EXPLAINED {
            validator.iter_errors(arguments).take(explain::MOST).collect()
        } else {
            validator.validate(arguments).err().into_iter().collect()
        };
        problems.extend(errors.iter().filter_map(|error| explain::describe(error, graph)));
        if problems.is_empty() && !errors.is_empty() {
            problems.push("the arguments do not fit the schema".into());
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(explain::message(&problems)) }
}

fn compile_check(
    schema: &Value,
    closed: bool,
    place: &Place,
    faults: &mut Faults,
    budget: &mut Budget,
) -> Option<Check> {
    if json::has_number_over(schema, MAX_CHECKED_DIGITS) {
        faults.add(place.clone(), format!("a number in the schema has over {MAX_CHECKED_DIGITS} digits"));
        return None;
    }
    let graph = faults.note(place.clone(), Graph::new(schema, closed, budget))?;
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

fn take_constants(schema: &mut Map<String, Value>, place: &Place, faults: &mut Faults) -> BTreeMap<String, Constant> {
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
