//! JSON and XML that stand inside a string, and what `hide` leaves of them.
//!
//! A path may go through such a string, or start at what it holds: both `d.ssn` and `ssn` name the field in
//! `{"d":"{\"ssn\":1}"}`.

use std::collections::{BTreeMap, BTreeSet};

use super::xml;
use crate::json::{self, Document, Kind, Node, Shape};
use crate::mask::MASK;
use crate::path::Marks;

/// How many times over JSON or XML may be wrapped in a string and still be searched.
pub const MOST_WRAPPINGS: usize = 3;

/// New texts for some of a document's strings, by their positions.
pub type Rewritten = BTreeMap<usize, String>;

/// JSON with a key cannot be inside a string without an escaped quote.
pub fn may_be_in(document: &Document) -> bool {
    document.has_escapes() || document.text().contains('<')
}

/// The JSON or XML that a string holds.
pub fn parse(text: &str) -> Option<Document<'_>> {
    let text = text.trim();
    if !text.starts_with('<') {
        return text.starts_with(['{', '[']).then(|| Document::parse(text)).flatten();
    }
    // A fragment has several roots.
    let json = xml::to_json(text).or_else(|| xml::to_json(&format!("<fragment>{text}</fragment>")))?;
    Some(Document::written(json).with_shape(Shape::Xml))
}

/// The strings that hold something which `mark` names, as JSON without it. `mark` is given the places to start from.
pub fn without_marked(document: &Document, mark: impl FnOnce(&[Node]) -> Marks) -> Rewritten {
    let holds_fields = |node: Node| node.as_str().is_some_and(|text| parse(&text).is_some());
    if !may_be_in(document) || !document.root().with_descendants().any(holds_fields) {
        return Rewritten::new();
    }
    let mut opener = Opener { shape: document.shape, ..Opener::default() };
    opener.write(document.root(), MOST_WRAPPINGS);
    let Opener { text, shape, unwrapped, sources, .. } = opener;
    let opened = Document::written(text).with_shape(shape);
    if opened.root().kind() == Kind::Null {
        // It has become too deep to search.
        return sources.into_values().map(|source| (source, MASK.to_owned())).collect();
    }
    let was_string = |node: &Node| unwrapped.contains(&node.positions().start);
    let starts: Vec<_> =
        [opened.root()].into_iter().chain(opened.root().with_descendants().filter(was_string)).collect();
    let closer = Closer { hidden: mark(&starts), unwrapped: &unwrapped };
    let changed = starts.into_iter().filter(|node| closer.hidden.touches(*node));
    changed.filter_map(|node| Some((*sources.get(&node.positions().start)?, closer.text(node)))).collect()
}

/// Writes a document with each string that holds JSON or XML replaced by what it holds.
#[derive(Default)]
struct Opener {
    text: String,
    shape: Shape,
    next_position: usize,
    /// The positions of the values that were inside strings.
    unwrapped: BTreeSet<usize>,
    /// For the outermost of those, the string's position in the first document.
    sources: BTreeMap<usize, usize>,
}

impl Opener {
    fn write(&mut self, node: Node, wrappings_left: usize) {
        if let Some(text) = node.as_str().filter(|_| wrappings_left > 0)
            && let Some(inner) = parse(&text)
        {
            self.unwrapped.insert(self.next_position);
            if wrappings_left == MOST_WRAPPINGS {
                self.sources.insert(self.next_position, node.positions().start);
            }
            if inner.shape == Shape::Xml {
                self.shape = Shape::Xml;
            }
            return self.write(inner.root(), wrappings_left - 1);
        }
        self.next_position += 1;
        let Some((open, close)) = brackets(node) else { return self.text.push_str(node.literal()) };
        self.text.push(open);
        for (index, (key, value)) in members(node).enumerate() {
            self.text.extend((index > 0).then_some(','));
            if let Some(key) = key {
                self.next_position += 1;
                self.text.extend([key.literal(), ":"]);
            }
            self.write(value, wrappings_left);
        }
        self.text.push(close);
    }
}

/// Writes parts of that document without what is hidden, and puts back in strings what came from them.
struct Closer<'a> {
    hidden: Marks,
    unwrapped: &'a BTreeSet<usize>,
}

impl Closer<'_> {
    fn text(&self, node: Node) -> String {
        let Some((open, close)) = brackets(node) else { return node.literal().to_owned() };
        let mut text = String::from(open);
        for (index, (key, value)) in members(node).filter(|(_, value)| !self.hidden.covers(*value)).enumerate() {
            text.extend((index > 0).then_some(','));
            text.extend(key.into_iter().flat_map(|key| [key.literal(), ":"]));
            let (written, was_string) = (self.text(value), self.unwrapped.contains(&value.positions().start));
            text.push_str(&if was_string { json::text(&written) } else { written });
        }
        text.push(close);
        text
    }
}

fn brackets(node: Node) -> Option<(char, char)> {
    node.is_container().then(|| if node.kind() == Kind::Array { ('[', ']') } else { ('{', '}') })
}

/// A list's items, or an object's values with their keys.
fn members(node: Node<'_>) -> impl Iterator<Item = (Option<Node<'_>>, Node<'_>)> {
    node.items().map(|item| (None, item)).chain(node.fields().map(|field| (Some(field.key), field.value)))
}
