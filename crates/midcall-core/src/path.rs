//! Paths into JSON: `a.b.0.c`, or JSONPath.

use std::collections::HashSet;

use serde_json::Value;
use serde_json_path::JsonPath;

use crate::json;
use crate::mask::MASK;

#[derive(Clone, Debug)]
pub struct Path {
    query: JsonPath,
    searches: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("not a path: write `a.b.0.c` or JSONPath such as `$.a.b[0].c`")]
    Syntax,
    #[error(
        "the path is too costly: it may have 256 characters, one `..`, one `$`, one list of up to 20 names, and \
            eight filters or parentheses, and no `match` or `search`"
    )]
    Costly,
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, PathError> {
        let text = text.trim();
        if text.len() > 256 {
            return Err(PathError::Costly);
        }
        // The dotted form also takes what people mean by `$.a.0.first-name`, which is not JSONPath.
        let (query, signs) = match dotted(text) {
            Some(query) => (query, text.replace('$', "")),
            None => (text.to_owned(), outside_quotes(text).ok_or(PathError::Syntax)?),
        };
        let count = |sign: &str| signs.matches(sign).count();
        // Each list multiplies the nodes found so far, and each `..` or `$` goes through them all again.
        let lists: Vec<_> = signs.split(['[', ']']).filter(|selector| selector.contains(',')).collect();
        let searches = signs.contains(['*', '?', ':']) || count("..") > 0;
        let plain_list = |list: &&str| list.chars().all(|sign| sign.is_ascii_digit() || ", -".contains(sign));
        if count("..") > 1
            || count("$") > 1
            || lists.len() > 1
            || !lists.iter().all(plain_list)
            || count(",") >= 20
            || count("(") + count("?") > 8
        {
            return Err(PathError::Costly);
        }
        Ok(Self { query: JsonPath::parse(&query).map_err(|_| PathError::Syntax)?, searches })
    }

    pub fn all<'v>(&self, root: &'v Value) -> Vec<&'v Value> {
        self.query.query(root).all()
    }

    /// Whether its cost grows with the size of what it is applied to.
    pub fn searches(&self) -> bool {
        self.searches
    }
}

/// None if a quote is left open, on which serde_json_path can panic.
fn outside_quotes(query: &str) -> Option<String> {
    let (mut outside, mut characters) = (String::new(), query.chars());
    while let Some(character) = characters.next() {
        if matches!(character, '"' | '\'') {
            while characters.find(|next| *next == character || *next == '\\')? == '\\' {
                characters.next();
            }
        } else {
            outside.push(character);
        }
    }
    Some(outside)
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

/// The named nodes that are within no other, so that none is given twice.
pub fn outermost<'v>(root: &'v Value, paths: &[Path]) -> Vec<&'v Value> {
    let (named, mut pending, mut found) = (Named::new(paths, root), vec![root], Vec::new());
    while let Some(value) = pending.pop().filter(|_| !named.0.is_empty()) {
        match value {
            _ if named.has(value) => found.push(value),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values()),
            _ => {}
        }
    }
    found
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
