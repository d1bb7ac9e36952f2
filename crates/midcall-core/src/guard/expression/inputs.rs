//! JSON into CEL's values, and back.

use std::collections::{BTreeMap, HashMap};

use cel::Context;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp, CelUInt,
};
use cel::common::value::Val;
use jiff::Timestamp;
use serde_json::Value;

use super::meter::ENVIRONMENT;
use crate::call::CallState;
use crate::guard::Evidence;
use crate::id::Time;
use crate::json::Shape;
use crate::template::Arguments;

type Boxed<'v> = Box<dyn Val + 'v>;

/// The variables that expressions see. Their text is borrowed, never copied.
pub struct Inputs<'v> {
    context: Context<'v, 'v>,
    pub(super) shapes: Shapes<'v>,
}

/// What the answers among the inputs were made from.
#[derive(Default)]
pub(super) struct Shapes<'v> {
    pub body: Shape,
    /// The tools in `results` that have an answer which was not JSON.
    tools: BTreeMap<&'v str, Shape>,
}

impl Shapes<'_> {
    pub fn are_all_json(&self) -> bool {
        self.body == Shape::Json && self.tools.is_empty()
    }

    pub fn of_tool(&self, tool: &str) -> Shape {
        self.tools.get(tool).copied().unwrap_or_default()
    }
}

impl Default for Inputs<'_> {
    fn default() -> Self {
        Self { context: Context::with_env(ENVIRONMENT.clone()), shapes: Shapes::default() }
    }
}

impl<'v> Inputs<'v> {
    /// Adds an answer as `body`.
    pub fn add_body(&mut self, body: &'v Value, shape: Shape) {
        self.context.add_variable_as_val("body", from_json(body));
        self.shapes.body = shape;
    }

    /// Adds `args`.
    pub fn add_arguments(&mut self, arguments: &'v Arguments) {
        self.context.add_variable_as_val("args", from_object(arguments));
    }

    /// Adds a timestamp under `name`.
    pub fn add_time(&mut self, name: &str, time: Time) {
        if let Some(timestamp) = Timestamp::from_millisecond(time.0).ok().and_then(to_timestamp) {
            self.context.add_variable_as_val(name, Box::new(timestamp));
        }
    }

    /// Adds `vars`, with those of `names` that are set.
    pub fn add_variables(&mut self, names: impl Iterator<Item = &'v String>, call: &CallState) {
        let mut names = names.peekable();
        if names.peek().is_none() {
            return;
        }
        let owned = |value: &Value| -> Boxed {
            match value {
                Value::String(text) => Box::new(CelString::from(text.clone())),
                other => from_plain(other),
            }
        };
        let set = names.filter_map(|name| Some((name.as_str(), owned(&*call.variable(name)?))));
        self.context.add_variable_as_val("vars", map_of(set));
    }

    /// Adds `results`, with a list for each of `tools`.
    pub fn add_results(&mut self, tools: impl Iterator<Item = &'v String>, evidence: &'v [Evidence]) {
        let result = |Evidence { answer, .. }: &'v Evidence| {
            map_of([("args", from_json(answer.args())), ("body", from_json(answer.body()))])
        };
        let mut tools: Vec<_> = tools.collect();
        if tools.is_empty() {
            return;
        }
        tools.sort_unstable();
        tools.dedup();
        let shapes = evidence.iter().map(|evidence| (evidence.tool, evidence.answer.shape()));
        self.shapes.tools.extend(shapes.filter(|(_, shape)| *shape != Shape::Json));
        let lists = tools
            .into_iter()
            .map(|tool| (tool.as_str(), list_of(evidence.iter().filter(|evidence| evidence.tool == tool).map(result))));
        self.context.add_variable_as_val("results", map_of(lists));
    }

    pub(super) fn context(&self) -> &Context<'v, 'v> {
        &self.context
    }
}

pub(super) fn to_timestamp(instant: Timestamp) -> Option<CelTimestamp> {
    let seconds = chrono::DateTime::from_timestamp(instant.as_second(), 0)?;
    let exact = seconds.checked_add_signed(chrono::TimeDelta::nanoseconds(instant.subsec_nanosecond().into()))?;
    Some(exact.fixed_offset().into())
}

fn map_of<'v>(fields: impl IntoIterator<Item = (&'v str, Boxed<'v>)>) -> Boxed<'v> {
    let fields: HashMap<_, _> = fields.into_iter().map(|(key, field)| (CelMapKey::from(key), field)).collect();
    Box::new(CelMap::from(fields))
}

pub(super) fn list_of<'v>(items: impl Iterator<Item = Boxed<'v>>) -> Boxed<'v> {
    Box::new(CelList::from(items.collect::<Vec<_>>()))
}

fn from_object(fields: &Arguments) -> Boxed<'_> {
    map_of(fields.iter().map(|(key, field)| (key.as_str(), from_json(field))))
}

fn from_json(value: &Value) -> Boxed<'_> {
    match value {
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => list_of(items.iter().map(from_json)),
        Value::Object(fields) => from_object(fields),
        other => from_plain(other),
    }
}

/// Null, a boolean or a number. A whole number stays whole, so that ids compare exactly.
fn from_plain<'v>(value: &Value) -> Boxed<'v> {
    if let Some(truth) = value.as_bool() {
        Box::new(CelBool::from(truth))
    } else if let Some(whole) = value.as_i64() {
        Box::new(CelInt::from(whole))
    } else if let Some(whole) = value.as_u64() {
        Box::new(CelUInt::from(whole))
    } else if let Some(fraction) = value.as_f64() {
        Box::new(CelDouble::from(fraction))
    } else {
        Box::new(CelNull)
    }
}

/// What JSON has no form for becomes null.
pub(super) fn to_json(value: &cel::Value) -> Value {
    match value {
        cel::Value::Bool(truth) => (*truth).into(),
        cel::Value::Int(whole) => (*whole).into(),
        cel::Value::UInt(whole) => (*whole).into(),
        cel::Value::Float(fraction) => (*fraction).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::Timestamp(time) => time.to_rfc3339().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect(),
        cel::Value::Map(map) => {
            let mut fields: Arguments = map.map.iter().map(|(key, field)| (key.to_string(), to_json(field))).collect();
            fields.sort_keys();
            Value::Object(fields)
        }
        _ => Value::Null,
    }
}

/// The object within `root` that `record` came from, with the order of keys and the digits that CEL does not keep.
pub(super) fn original<'r>(record: &Value, root: &'r Value) -> Option<&'r Value> {
    match root {
        Value::Object(_) if is_copy(record, root) => Some(root),
        Value::Object(fields) => fields.values().find_map(|field| original(record, field)),
        Value::Array(items) => items.iter().find_map(|item| original(record, item)),
        _ => None,
    }
}

fn is_copy(copy: &Value, of: &Value) -> bool {
    match (copy, of) {
        (Value::Object(copy), Value::Object(of)) => {
            let has = |(key, field): (&String, &Value)| of.get(key).is_some_and(|other| is_copy(field, other));
            copy.len() == of.len() && copy.iter().all(has)
        }
        (Value::Array(copy), Value::Array(of)) => {
            copy.len() == of.len() && copy.iter().zip(of).all(|(item, other)| is_copy(item, other))
        }
        (Value::Number(copy), Value::Number(of)) if copy.is_f64() => copy.as_f64() == of.as_f64(),
        _ => copy == of,
    }
}
