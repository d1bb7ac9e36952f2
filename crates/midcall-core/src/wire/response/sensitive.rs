//! The values at a tool's sensitive paths.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::wrapped::{self, MOST_WRAPPINGS};
use super::xml;
use crate::json::{self, Document, Node, Shape};
use crate::mask::{MOST_SENSITIVE_BYTES, SHORTEST_SENSITIVE};
use crate::path::Marks;

/// The different strings and numbers that `mark` covers, also in any JSON or XML inside a string, and its marks.
/// It stops once there are more than a masker can look for, since that masker then hides everything.
pub fn find(document: &Document, mark: &dyn Fn(Node) -> Marks) -> (Vec<Value>, Marks) {
    let marks = mark(document.root());
    let mut collector = Collector { mark, texts: IndexSet::new(), bytes: 0 };
    collector.search(document, &marks, MOST_WRAPPINGS);
    (collector.texts.into_iter().map(Value::String).collect(), marks)
}

/// The fields of text such as `a=1&b=2`, each with the list of its values. Card gateways answer so, under any label.
pub fn form_fields(text: &str) -> Value {
    let mut fields: IndexMap<_, Vec<_>> = IndexMap::new();
    for (name, value) in url::form_urlencoded::parse(text.trim().as_bytes()).filter(|(_, value)| !value.is_empty()) {
        fields.entry(name).or_default().push(value);
    }
    fields.into_iter().collect()
}

/// The JSON or XML that a string holds.
fn held_by(text: &str) -> Option<Document<'_>> {
    let text = text.trim();
    if !text.starts_with('<') {
        return wrapped::parse(text);
    }
    // A fragment has several roots.
    let json = xml::to_json(text).or_else(|| xml::to_json(&format!("<fragment>{text}</fragment>")))?;
    Some(Document::written(json).with_shape(Shape::Xml))
}

struct Collector<'a> {
    mark: &'a dyn Fn(Node) -> Marks,
    texts: IndexSet<String>,
    bytes: usize,
}

impl Collector<'_> {
    fn search(&mut self, document: &Document, marks: &Marks, wrappings_left: usize) {
        // JSON with a key cannot be inside a string without an escaped quote.
        let may_wrap = wrappings_left > 0 && (document.has_escapes() || document.text().contains('<'));
        if marks.is_empty() && !may_wrap {
            return;
        }
        let root = document.root();
        for node in root.with_descendants().flat_map(Node::children).chain([root]) {
            if self.bytes > MOST_SENSITIVE_BYTES {
                return;
            }
            if marks.covers(node) {
                self.add(node);
            } else if may_wrap
                && let Some(text) = node.as_str()
                && let Some(inner) = held_by(&text)
            {
                self.search(&inner, &(self.mark)(inner.root()), wrappings_left - 1);
            }
        }
    }

    fn add(&mut self, node: Node) {
        let Some(text) = node.as_text().filter(|text| text.len() >= SHORTEST_SENSITIVE) else { return };
        let text = json::prefix(&text, MOST_SENSITIVE_BYTES + 1);
        if !self.texts.contains(text) {
            self.bytes += text.len();
            self.texts.insert(text.to_owned());
        }
    }
}
