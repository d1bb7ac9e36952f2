//! Paths into JSON: `a.b.0.c`, or JSONPath.

use std::collections::HashSet;

use serde_json::Value;
use serde_json_path::JsonPath;

use crate::json;
use crate::mask::MASK;

#[derive(Clone, Debug)]
pub struct Path(JsonPath);

#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("not a path: write `a.b.0.c` or JSONPath such as `$.a.b[0].c`")]
    Syntax,
    #[error("the path is too costly: it may have 256 characters, one `..`, one `$`, six commas and eight parentheses")]
    Costly,
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, PathError> {
        let text = text.trim();
        let count = |pattern: &str| text.matches(pattern).count();
        if text.len() > 256 || count("..") > 1 || count("$") > 1 || count(",") > 6 || count("(") + count("?") > 8 {
            return Err(PathError::Costly);
        }
        // The dotted form also takes what people mean by `$.a.0.first-name`, which is not JSONPath.
        let query = dotted(text).unwrap_or_else(|| text.to_owned());
        JsonPath::parse(&query).map(Self).map_err(|_| PathError::Syntax)
    }

    pub fn all<'v>(&self, root: &'v Value) -> Vec<&'v Value> {
        self.0.query(root).all()
    }
}

fn dotted(text: &str) -> Option<String> {
    let text =
        text.strip_prefix("$.").or_else(|| text.strip_prefix('$').filter(|rest| rest.starts_with('['))).unwrap_or(text);
    if text == "$" || text.contains(['\'', '"', '?', ',', '(']) {
        return None;
    }
    let mut query = String::from("$");
    for piece in text.split('.') {
        let (name, indexes) = piece.split_at(piece.find('[').unwrap_or(piece.len()));
        match name {
            "" if indexes.is_empty() => return None,
            "" => {}
            "*" => query.push_str("[*]"),
            _ => match name.parse::<u32>() {
                Ok(index) => query.push_str(&format!("[{},{index}]", json::text(name))),
                Err(_) => query.push_str(&format!("[{}]", json::text(name))),
            },
        }
        query.push_str(indexes);
    }
    Some(query)
}

/// The nodes that some paths name, known by their addresses so that one walk can rebuild the tree around them.
struct Named(HashSet<*const Value>);

impl Named {
    fn new(paths: &[Path], root: &Value) -> Self {
        Self(paths.iter().flat_map(|path| path.all(root)).map(std::ptr::from_ref).collect())
    }

    fn has(&self, value: &Value) -> bool {
        self.0.contains(&std::ptr::from_ref(value))
    }
}

fn rebuild(value: &Value, child: &dyn Fn(&Value) -> Option<Value>) -> Value {
    match value {
        Value::Array(items) => items.iter().filter_map(child).collect(),
        Value::Object(fields) => {
            Value::Object(fields.iter().filter_map(|(key, field)| Some((key.clone(), child(field)?))).collect())
        }
        other => other.clone(),
    }
}

/// Only the `select`ed nodes (all, if there are no such paths), where they stood, less the hidden ones.
pub fn filter(root: &Value, select: &[Path], hide: &[Path]) -> Value {
    fn keep(value: &Value, within: bool, selected: &Named, hidden: &Named) -> Option<Value> {
        let within = within || selected.has(value);
        if hidden.has(value) || (!within && !value.is_array() && !value.is_object()) {
            return None;
        }
        Some(rebuild(value, &|child| keep(child, within, selected, hidden))).filter(|kept| within || !is_empty(kept))
    }
    let nothing = || if root.is_array() { Value::Array(Vec::new()) } else { Value::Object(Default::default()) };
    keep(root, select.is_empty(), &Named::new(select, root), &Named::new(hide, root)).unwrap_or_else(nothing)
}

/// With a mask in place of each named node.
pub fn conceal(root: &Value, paths: &[Path]) -> Value {
    fn replace(value: &Value, named: &Named) -> Value {
        if named.has(value) { MASK.into() } else { rebuild(value, &|child| Some(replace(child, named))) }
    }
    replace(root, &Named::new(paths, root))
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
