//! The values at a tool's sensitive paths.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::json::{self, Document, Node};
use crate::mask::{MOST_SENSITIVE_BYTES, SHORTEST_SENSITIVE};
use crate::path::{Marks, Path};

/// How many times over JSON may be wrapped in a string and still be searched.
const MOST_WRAPPINGS: usize = 3;

/// The different strings and numbers that `marks` cover, and that `paths` name in any JSON inside a string.
/// It stops once there are more than a masker can look for, since that masker then hides everything.
pub fn values(document: &Document, marks: &Marks, paths: &[Path]) -> Vec<Value> {
    if paths.is_empty() {
        return Vec::new();
    }
    let mut collector = Collector { paths, texts: IndexSet::new(), bytes: 0 };
    collector.search(document, marks, MOST_WRAPPINGS);
    collector.texts.into_iter().map(Value::String).collect()
}

/// The fields of text such as `a=1&b=2`, each with the list of its values. Card gateways answer so, under any label.
pub fn form_fields(text: &str) -> Value {
    let mut fields: IndexMap<_, Vec<_>> = IndexMap::new();
    for (name, value) in url::form_urlencoded::parse(text.trim().as_bytes()).filter(|(_, value)| !value.is_empty()) {
        fields.entry(name).or_default().push(value);
    }
    fields.into_iter().collect()
}

struct Collector<'a> {
    paths: &'a [Path],
    texts: IndexSet<String>,
    bytes: usize,
}

impl Collector<'_> {
    fn search(&mut self, document: &Document, marks: &Marks, wrappings_left: usize) {
        // JSON with a key cannot be inside a string without an escaped quote.
        let may_wrap_json = document.has_escapes() && wrappings_left > 0;
        if marks.is_empty() && !may_wrap_json {
            return;
        }
        let root = document.root();
        for node in root.with_descendants().flat_map(Node::children).chain([root]) {
            if self.bytes > MOST_SENSITIVE_BYTES {
                return;
            }
            if marks.covers(node) {
                self.add(node);
            } else if may_wrap_json
                && let Some(text) = node.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))
                && let Some(inner) = Document::parse(&text)
            {
                self.search(&inner, &Marks::of(self.paths, inner.root()), wrappings_left - 1);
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
