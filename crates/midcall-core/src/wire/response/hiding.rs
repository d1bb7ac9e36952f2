//! A tool's `hide` and `select`, for values that are not an answer of its own: a record that `reconcile` found, or the
//! output that a person gives.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Reading;
use super::view::View;
use super::wrapped::Rewritten;
use crate::json::{self, Document, Shape};
use crate::path::{self, Marks};

impl Reading {
    /// The value without what this tool hides.
    pub fn without_hidden(&self, value: &Value) -> Value {
        let document = Document::of(value);
        let (hidden, rewritten) = (Marks::of(&self.hide, document.root()), Rewritten::of(&document, &self.hide));
        let view = View { hidden: Some(&hidden), rewritten: rewritten.as_ref(), ..View::default() };
        json::parse(&view.text(&document)).unwrap_or_default()
    }

    /// `found`, which was taken from this tool's whole answer `body`, without what this tool hides.
    pub fn hide_within(&self, body: &Value, shape: Shape, found: &Value) -> Value {
        let kept = path::remove_within(body, shape, found, &self.hide).unwrap_or_else(|| json!({"ok": true}));
        self.hide_in_strings_from(body, shape, kept)
    }

    /// The same, with only what this tool selects. None if it selects everything, or `found` was put together by hand.
    pub fn select_within(&self, body: &Value, shape: Shape, found: &Value) -> Option<Value> {
        if self.select.is_empty() {
            return None;
        }
        let kept = path::select_within(body, shape, found, &self.select, &self.hide)?;
        Some(self.hide_in_strings_from(body, shape, kept))
    }

    /// Rewrites each string in `part` as it would be rewritten in the `whole`.
    fn hide_in_strings_from(&self, whole: &Value, shape: Shape, mut part: Value) -> Value {
        if self.hide.is_empty() {
            return part;
        }
        let document = Document::of(whole).with_shape(shape);
        let Some(rewritten) = Rewritten::of(&document, &self.hide) else { return part };
        let change = |node: json::Node| Some((rewritten.text_of(node)?, node.as_str()?.into_owned()));
        let changes = document.root().with_descendants().filter_map(change).map(|(new, old)| (old, new)).collect();
        replace_strings(&mut part, &changes);
        part
    }
}

fn replace_strings(value: &mut Value, changes: &HashMap<String, String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| replace_strings(item, changes)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_strings(field, changes)),
        Value::String(text) => {
            if let Some(new) = changes.get(text) {
                text.clone_from(new);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
