//! From what a model gave to arguments that fit the tool's schema.

mod check;
mod compile;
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

use std::collections::{BTreeMap, BTreeSet};

use jsonschema::Validator;
use serde_json::Value;

use self::convert::Types;
pub use self::format::Format;
use self::graph::{Graph, ROOT};
use crate::call::CallState;
use crate::fault::{Faults, Place};
use crate::outcome::{Code, Failure};
use crate::template::{self, Arguments, Structure, Template, Values};
use crate::time::WrittenTime;

/// Arithmetic on longer numbers takes time that grows faster than their text.
const MAX_CHECKED_DIGITS: usize = 1000;

/// A tool's schema, compiled: what the model may give, and what is added for it.
pub struct Parameters {
    /// The schema without its hidden properties.
    visible: Value,
    constants: BTreeMap<String, Constant>,
    check: Check,
    /// Those that any property has, at any depth.
    formats: BTreeSet<Format>,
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
    /// The schema as the model sees it, with variables filled into its descriptions.
    pub fn for_model(&self, call: &CallState) -> Value {
        fn fill(value: &mut Value, call: &CallState, room: &mut usize) {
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

    /// Whether it declares an argument by this name, rather than only allowing it.
    pub fn declares(&self, name: &str) -> bool {
        let mut nodes = self.graph().into_iter().flat_map(|graph| graph.family(&[ROOT]));
        self.is_hidden(name) || nodes.any(|node| node.properties.contains_key(name))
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
        if self.formats.contains(&Format::DateTime) {
            for (name, argument) in arguments {
                self.rewrite(Format::DateTime, name, argument, |text| change(name, WrittenTime::parse(text)?));
            }
        }
    }

    /// The formats that any of its properties has.
    pub fn formats(&self) -> impl Iterator<Item = Format> {
        self.formats.iter().copied()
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

    /// The variables in a hidden property. None if `name` is not one.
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
            check::check(validator, graph, &mut arguments).map_err(invalid)?;
        }
        arguments.sort_all_objects();
        Ok(if let Value::Object(arguments) = arguments { arguments } else { Arguments::new() })
    }

    /// Whether there are hidden properties.
    pub fn has_constants(&self) -> bool {
        !self.constants.is_empty()
    }

    /// Lays the hidden properties over the arguments, keeping the keys sorted.
    pub fn complete(&self, arguments: &mut Arguments, call: &CallState) -> Result<(), Failure> {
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
        arguments.sort_keys();
        Ok(())
    }
}
