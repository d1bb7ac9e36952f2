//! JSON that stands inside a string, and what `hide` leaves of it.
//!
//! A path goes through such a string as if it were the JSON itself: `d.ssn` and `$..ssn` name the field in
//! `{"d":"{\"ssn\":1}"}`, and `ssn` does not. In XML and broken JSON, it goes [by name](super::unparsed).

use std::collections::BTreeMap;

use super::unparsed;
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
    /// What is left of the opened document's strings that lose a field by its name, by their positions.
    cut: BTreeMap<usize, String>,
    places: Places,
}

/// Both lists are in order.
#[derive(Default)]
struct Places {
    /// The positions in the opened document of the values that were inside strings, once for each wrapping.
    unwrapped: Vec<usize>,
    /// For each of the first document's strings that may hold fields, its position there and in the opened one.
    sources: Vec<(usize, usize)>,
}

impl Rewritten {
    /// None if no string changes.
    pub fn of<'p>(document: &Document, hide: impl IntoIterator<Item = &'p Path, IntoIter: Clone>) -> Option<Self> {
        let hide = hide.into_iter();
        hide.clone().next()?;
        let text = document.text();
        let may_wrap = document.has_escapes() || text.contains(['<', '\'']);
        let names: Vec<_> = hide.clone().flat_map(Path::final_names).collect();
        let names_hidden = |text: &str| names.iter().any(|name| mentions(text, name));
        let is_worth_opening =
            |text: &str| parse_with_keys(text).is_some() || (unparsed::may_have_fields(text) && names_hidden(text));
        if !may_wrap || !document.root().with_descendants().filter_map(Node::as_str).any(|text| is_worth_opening(&text))
        {
            return None;
        }
        let mut opener = Opener::default();
        opener.write(document.root(), MOST_WRAPPINGS);
        let opened = Document::written(opener.text).with_shape(document.shape);
        let (hidden, cut) = (Marks::of(hide.clone(), opened.root()), cut_by_name(&opened, hide));
        let rewritten = Self { opened, hidden, cut, places: opener.places };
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
        match self.wrappings(held) {
            0 => self.cut.get(&held.positions().start).cloned(),
            // Whoever asks writes the outermost wrapping.
            wrappings => Some(wrap(self.text(held), wrappings - 1)),
        }
    }

    fn is_too_deep(&self) -> bool {
        self.opened.root().kind() == Kind::Null
    }

    fn changed_at(&self, position: usize) -> Option<Node<'_>> {
        let is_cut = |held: &Node| self.cut.range(held.positions()).next().is_some();
        self.opened.node_at(position).filter(|held| self.hidden.touches(*held) || is_cut(held))
    }

    fn wrappings(&self, node: Node) -> usize {
        let (unwrapped, position) = (&self.places.unwrapped, node.positions().start);
        unwrapped.partition_point(|at| *at <= position) - unwrapped.partition_point(|at| *at < position)
    }

    /// Without what is hidden, and with what came from strings back in them.
    fn text(&self, node: Node) -> String {
        let Some((open, close)) = brackets(node) else {
            return self.cut.get(&node.positions().start).map_or_else(|| node.literal().to_owned(), json::text);
        };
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

/// What is left of each string that a path goes into, and that has all of the path's further names.
fn cut_by_name<'p>(document: &Document, hide: impl Iterator<Item = &'p Path>) -> BTreeMap<usize, String> {
    let strings = document.root().with_descendants().filter_map(|node| Some((node.positions().start, node.as_str()?)));
    let mut entered: BTreeMap<_, _> = strings
        .filter(|(_, text)| unparsed::may_have_fields(text))
        .map(|(position, text)| (position, (text, Vec::new())))
        .collect();
    if entered.is_empty() {
        return BTreeMap::new();
    }
    for path in hide {
        let final_names = path.final_names();
        path.each_string_entered(document.root(), |string, ahead| {
            if let Some((text, names)) = entered.get_mut(&string.positions().start)
                && ahead.iter().all(|name| mentions(text, name))
            {
                names.extend(final_names.iter().copied().filter(|name| mentions(text, name)));
            }
        });
    }
    entered.retain(|_, (_, names)| !names.is_empty());
    let changed = entered.into_iter().filter_map(|(position, (text, names))| {
        let left = unparsed::without(&text, &names);
        (left != text).then_some((position, left))
    });
    changed.collect()
}

/// XML may give the name another prefix.
fn mentions(text: &str, name: &str) -> bool {
    name.rsplit(':').next().is_some_and(|local| text.contains(local))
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
        if let Some(text) = node.as_str().filter(|_| wrappings_left > 0) {
            let inner = parse_with_keys(&text);
            if wrappings_left == MOST_WRAPPINGS && (inner.is_some() || unparsed::may_have_fields(&text)) {
                self.places.sources.push((node.positions().start, self.next_position));
            }
            if let Some(inner) = inner {
                self.places.unwrapped.push(self.next_position);
                return self.write(inner.root(), wrappings_left - 1);
            }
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
