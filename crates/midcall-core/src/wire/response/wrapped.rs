//! JSON that stands inside a string, and what `hide` leaves of it.
//!
//! A path goes through such a string as if it were the JSON itself: `d.ssn` and `$..ssn` name the field in
//! `{"d":"{\"ssn\":1}"}`, and `ssn` does not.

use crate::json::{self, Document, Kind, Node};
use crate::mask::MASK;
use crate::path::{Marks, Path};

/// How many times over JSON may be wrapped in a string and still be searched.
pub const MOST_WRAPPINGS: usize = 3;

/// The object or list that a string holds. If that was serialised twice, the string that holds it.
pub fn parse(text: &str) -> Option<Document<'_>> {
    let text = text.trim();
    text.trim_start_matches(['"', '\\']).starts_with(['{', '[']).then(|| Document::parse(text)).flatten()
}

/// Without a quote it has no field to hide. So nor has a document without escapes.
fn parse_with_keys(text: &str) -> Option<Document<'_>> {
    text.contains('"').then(|| parse(text)).flatten()
}

/// A document's strings that hold something hidden. Each is written without that when it is asked for.
pub struct Rewritten {
    /// The document, with what its strings hold in their places.
    opened: Document<'static>,
    hidden: Marks,
    places: Places,
}

/// Both lists are in order.
#[derive(Default)]
struct Places {
    /// The positions in the opened document of the values that were inside strings, once for each wrapping.
    unwrapped: Vec<usize>,
    /// For the outermost of those, the string's position in the first document, and then the value's.
    sources: Vec<(usize, usize)>,
}

impl Rewritten {
    /// None if no string changes.
    pub fn of<'p>(document: &Document, hide: impl IntoIterator<Item = &'p Path>) -> Option<Self> {
        let mut hide = hide.into_iter().peekable();
        hide.peek()?;
        let holds_json = |node: Node| node.as_str().is_some_and(|text| parse_with_keys(&text).is_some());
        if !document.has_escapes() || !document.root().with_descendants().any(holds_json) {
            return None;
        }
        let mut opener = Opener::default();
        opener.write(document.root(), MOST_WRAPPINGS);
        let opened = Document::written(opener.text).with_shape(document.shape);
        let rewritten = Self { hidden: Marks::of(hide, opened.root()), opened, places: opener.places };
        let changes = |(_, position): &(usize, usize)| rewritten.changed_at(*position).is_some();
        (rewritten.is_too_deep() || rewritten.places.sources.iter().any(changes)).then_some(rewritten)
    }

    /// What is left of a string of the first document, if it changes.
    pub fn text_of(&self, string: Node) -> Option<String> {
        let sources = &self.places.sources;
        let index = sources.binary_search_by_key(&string.positions().start, |(source, _)| *source).ok()?;
        if self.is_too_deep() {
            return Some(MASK.to_owned());
        }
        let held = self.changed_at(sources[index].1)?;
        // Whoever asks writes the outermost wrapping.
        Some(wrap(self.text(held), self.wrappings(held) - 1))
    }

    fn is_too_deep(&self) -> bool {
        self.opened.root().kind() == Kind::Null
    }

    fn changed_at(&self, position: usize) -> Option<Node<'_>> {
        self.opened.node_at(position).filter(|held| self.hidden.touches(*held))
    }

    fn wrappings(&self, node: Node) -> usize {
        let (unwrapped, position) = (&self.places.unwrapped, node.positions().start);
        unwrapped.partition_point(|at| *at <= position) - unwrapped.partition_point(|at| *at < position)
    }

    /// Without what is hidden, and with what came from strings back in them.
    fn text(&self, node: Node) -> String {
        let Some((open, close)) = brackets(node) else { return node.literal().to_owned() };
        let mut text = String::from(open);
        for (index, (key, value)) in members(node).filter(|(_, value)| !self.hidden.covers(*value)).enumerate() {
            text.extend((index > 0).then_some(','));
            text.extend(key.into_iter().flat_map(|key| [key.literal(), ":"]));
            text.push_str(&wrap(self.text(value), self.wrappings(value)));
        }
        text.push(close);
        text
    }
}

/// Writes a document with each string that holds JSON replaced by what it holds.
#[derive(Default)]
struct Opener {
    text: String,
    next_position: usize,
    places: Places,
}

impl Opener {
    fn write(&mut self, node: Node, wrappings_left: usize) {
        if let Some(text) = node.as_str().filter(|_| wrappings_left > 0)
            && let Some(inner) = parse_with_keys(&text)
        {
            self.places.unwrapped.push(self.next_position);
            if wrappings_left == MOST_WRAPPINGS {
                self.places.sources.push((node.positions().start, self.next_position));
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

fn wrap(text: String, times: usize) -> String {
    (0..times).fold(text, |text, _| json::text(&text))
}

fn brackets(node: Node) -> Option<(char, char)> {
    node.is_container().then(|| if node.kind() == Kind::Array { ('[', ']') } else { ('{', '}') })
}

/// A list's items, or an object's values with their keys.
fn members(node: Node<'_>) -> impl Iterator<Item = (Option<Node<'_>>, Node<'_>)> {
    node.items().map(|item| (None, item)).chain(node.fields().map(|field| (Some(field.key), field.value)))
}
