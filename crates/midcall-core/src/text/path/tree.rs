//! Paths into small values that are trees already, such as arguments.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value, json};

use super::Path;
use super::search::{self, Reach};
use crate::json::{self, Document, Shape};
use crate::mask::MASK;

/// The values that the paths name. Only a document's search knows of shapes, so any but JSON is searched as one.
pub(super) fn named<'v>(paths: &[Path], root: &'v Value, shape: Shape, reach: Reach) -> Vec<&'v Value> {
    if shape == Shape::Json {
        return paths.iter().flat_map(|path| path.all(root)).collect();
    }
    let (document, mut positions) = (Document::of(root).with_shape(shape), BTreeSet::new());
    for path in paths {
        search::each(&path.for_documents, document.root(), reach, &mut |node| {
            positions.insert(node.positions().start);
        });
    }
    let mut values = Vec::new();
    list_by_position(root, &mut values);
    positions.into_iter().filter_map(|position| *values.get(position)?).collect()
}

/// In a document's order, in which a key has a position too.
fn list_by_position<'v>(value: &'v Value, values: &mut Vec<Option<&'v Value>>) {
    values.push(Some(value));
    for item in value.as_array().into_iter().flatten() {
        list_by_position(item, values);
    }
    for field in value.as_object().into_iter().flat_map(Map::values) {
        values.push(None);
        list_by_position(field, values);
    }
}

/// The nodes that some paths name, known by their addresses so that one walk can rebuild the tree around them.
struct Named(HashSet<*const Value>);

impl Named {
    fn new(paths: &[Path], root: &Value, shape: Shape) -> Self {
        Self(named(paths, root, shape, Reach::Wide).into_iter().map(std::ptr::from_ref).collect())
    }

    fn has(&self, value: &Value) -> bool {
        self.0.contains(&std::ptr::from_ref(value))
    }
}

/// A copy in which each value is kept, dropped or masked. None if the outermost is dropped.
fn rebuild(value: &Value, edit: &dyn Fn(&Value) -> Edit) -> Option<Value> {
    match (edit(value), value) {
        (Edit::Drop, _) => None,
        (Edit::Mask, _) => Some(MASK.into()),
        (Edit::Keep, Value::Array(items)) => Some(items.iter().filter_map(|item| rebuild(item, edit)).collect()),
        (Edit::Keep, Value::Object(fields)) => {
            Some(fields.iter().filter_map(|(key, field)| Some((key.clone(), rebuild(field, edit)?))).collect())
        }
        (Edit::Keep, scalar) => Some(scalar.clone()),
    }
}

enum Edit {
    Keep,
    Drop,
    Mask,
}

/// The values that `is_wanted` accepts and that are within no other such value.
fn find_outermost(root: &Value, is_wanted: impl Fn(&Value) -> bool) -> Vec<&Value> {
    let (mut pending, mut found) = (vec![root], Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            _ if is_wanted(value) => found.push(value),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values()),
            _ => {}
        }
    }
    found
}

/// The named nodes that are within no other, so that none is given twice.
pub fn outermost<'v>(root: &'v Value, paths: &[Path]) -> Vec<&'v Value> {
    let named = Named::new(paths, root, Shape::Json);
    if named.0.is_empty() { Vec::new() } else { find_outermost(root, |value| named.has(value)) }
}

/// With a mask in place of each named node.
pub fn conceal(root: &Value, paths: &[Path]) -> Value {
    let named = Named::new(paths, root, Shape::Json);
    rebuild(root, &|value| if named.has(value) { Edit::Mask } else { Edit::Keep }).unwrap_or_default()
}

/// `part`, which was copied or put together from `whole`, without what the paths name in `whole`.
/// None if nothing is left.
pub fn remove_within(whole: &Value, shape: Shape, part: &Value, paths: &[Path]) -> Option<Value> {
    let (whole, sought) = (json::by_meaning(whole), json::by_meaning(part));
    let named = Named::new(paths, &whole, shape);
    let hidden_scalars: HashSet<String> = find_outermost(&whole, |value| named.has(value))
        .into_iter()
        .flat_map(|hidden| find_outermost(hidden, json::is_scalar))
        .map(|scalar| json::as_text(scalar).into_owned())
        .collect();
    if hidden_scalars.is_empty() {
        return Some(part.clone());
    }
    let drop_if = |is_hidden| if is_hidden { Edit::Drop } else { Edit::Keep };
    let in_the_open = find_outermost(&whole, |value| named.has(value) || *value == sought);
    match in_the_open.into_iter().find(|value| !named.has(value)) {
        Some(original) => rebuild(original, &|value| drop_if(named.has(value))),
        // Where it came from cannot be told, so it loses every value that is hidden anywhere.
        None => rebuild(&sought, &|value| {
            drop_if(json::is_scalar(value) && hidden_scalars.contains(&*json::as_text(value)))
        }),
    }
}

/// `part`, which was copied from `whole`, with only what the `selected` paths name in `whole` and the `hidden` do not.
/// None if it is no copy of anything in `whole`.
pub fn select_within(whole: &Value, shape: Shape, part: &Value, selected: &[Path], hidden: &[Path]) -> Option<Value> {
    let (whole, sought) = (json::by_meaning(whole), json::by_meaning(part));
    let (mut selected, hidden) = (Named::new(selected, &whole, shape), Named::new(hidden, &whole, shape));
    let is_within =
        |outer: &Value, inner: &Value| !find_outermost(outer, |value| std::ptr::eq(value, inner)).is_empty();
    let in_the_open = find_outermost(&whole, |value| hidden.has(value) || *value == sought);
    let original = in_the_open.into_iter().find(|value| !hidden.has(value))?;
    let selections = find_outermost(&whole, |value| selected.has(value));
    if selections.iter().any(|selection| is_within(selection, original)) {
        selected.0.insert(std::ptr::from_ref(original));
    }
    Some(pick(original, &selected, &hidden).unwrap_or_else(|| json!({"ok": true})))
}

/// What is selected within a value and not hidden, where it stood.
fn pick(value: &Value, selected: &Named, hidden: &Named) -> Option<Value> {
    if hidden.has(value) {
        return None;
    }
    if selected.has(value) {
        return rebuild(value, &|value| if hidden.has(value) { Edit::Drop } else { Edit::Keep });
    }
    let inner = |value| pick(value, selected, hidden);
    match value {
        Value::Array(items) => {
            let kept: Vec<_> = items.iter().filter_map(inner).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Object(fields) => {
            let kept: Map<_, _> = fields.iter().filter_map(|(key, field)| Some((key.clone(), inner(field)?))).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        _ => None,
    }
}
