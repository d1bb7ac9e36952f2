//! JSON that is read where it lies, with no tree.
//!
//! A [`Document`] is the text and eight bytes for each value in it, which is at most four times the text. A tree of
//! the same values takes over a hundred times.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scan::{Index, Token, scan};

/// Valid JSON text, with the place of each value in it.
#[derive(Clone, Debug)]
pub struct Document<'t> {
    text: Cow<'t, str>,
    index: Index,
    pub shape: Shape,
}

/// What a document was made from, which says where a list of one looks like a single value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Nowhere.
    #[default]
    Json,
    /// Everywhere.
    Xml,
    /// At the root: it came as one block of text for each item.
    Blocks,
}

/// What a JSON value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One value of a [`Document`].
#[derive(Clone, Copy)]
pub struct Node<'d> {
    document: &'d Document<'d>,
    position: usize,
}

/// A member of an object.
#[derive(Clone, Copy)]
pub struct Field<'d> {
    /// Always a string.
    pub key: Node<'d>,
    pub value: Node<'d>,
}

impl<'t> Document<'t> {
    /// For text from outside. None unless it is JSON that is at most [`MAX_DEPTH`](super::MAX_DEPTH) deep.
    pub fn parse(text: &'t str) -> Option<Self> {
        let text = text.trim_matches([' ', '\n', '\r', '\t']);
        let index = scan(text).filter(|index| index.depth <= super::MAX_DEPTH && !index.has_private_key)?;
        Some(Self { text: Cow::Borrowed(text), index, shape: Shape::Json })
    }

    /// For JSON that midcall wrote itself. Any other text gives null.
    pub fn written(text: String) -> Self {
        match scan(&text) {
            Some(index) => Self { text: Cow::Owned(text), index, shape: Shape::Json },
            None => Self::written("null".to_owned()),
        }
    }

    /// The JSON form of one of midcall's own values.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::written(super::text(value))
    }

    /// The same, as one that was made from something else.
    pub fn with_shape(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    /// The outermost value.
    pub fn root(&self) -> Node<'_> {
        Node { document: self, position: 0 }
    }

    /// The value or key at one of its [positions](Node::positions).
    pub fn node_at(&self, position: usize) -> Option<Node<'_>> {
        self.root().positions().contains(&position).then_some(Node { document: self, position })
    }

    /// As it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether any string in it has a backslash.
    pub fn has_escapes(&self) -> bool {
        self.index.has_escapes
    }

    /// Whether writing it again would give the same text.
    pub fn is_compact(&self) -> bool {
        !self.index.has_spaces && !self.index.has_needless_escapes
    }
}

impl<'d> Node<'d> {
    pub fn document(self) -> &'d Document<'d> {
        self.document
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.document.text.as_bytes()[self.token().start as usize] {
            b'"' => Kind::String,
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Bool,
            _ => Kind::Number,
        }
    }

    #[inline]
    pub fn is_container(self) -> bool {
        matches!(self.document.text.as_bytes()[self.token().start as usize], b'{' | b'[')
    }

    /// Its own position among the document's values and keys, and those of everything within it.
    #[inline]
    pub fn positions(self) -> Range<usize> {
        self.position..if self.is_container() { self.token().end as usize } else { self.position + 1 }
    }

    /// A scalar as it is written, with its quotes if it is a string. Empty for a container.
    #[inline]
    pub fn literal(self) -> &'d str {
        let Token { start, end } = self.token();
        if self.is_container() { "" } else { &self.document.text[start as usize..end as usize] }
    }

    /// A string's text, with its escapes undone.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'d, str>> {
        let literal = self.literal();
        let written = literal.strip_prefix('"')?.strip_suffix('"')?;
        let is_escaped = self.document.index.has_escapes && written.contains('\\');
        Some(if is_escaped { Cow::Owned(decode(literal)) } else { Cow::Borrowed(written) })
    }

    /// A string's text or a number's digits.
    pub fn as_text(self) -> Option<Cow<'d, str>> {
        if self.kind() == Kind::Number { Some(Cow::Borrowed(self.literal())) } else { self.as_str() }
    }

    /// The nearest float to a number.
    pub fn as_f64(self) -> Option<f64> {
        self.literal().parse().ok()
    }

    pub fn is_true(self) -> bool {
        self.literal() == "true"
    }

    /// Whether it is null, or a string, array or object with nothing in it.
    pub fn is_empty(self) -> bool {
        if self.is_container() { self.positions().len() == 1 } else { matches!(self.literal(), "null" | "\"\"") }
    }

    /// An array's items. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Node<'d>> + use<'d> {
        self.contents_if(Kind::Array)
    }

    /// An object's members, with any that repeat a key. Anything else has none.
    pub fn fields(self) -> impl Iterator<Item = Field<'d>> + use<'d> {
        let mut contents = self.contents_if(Kind::Object);
        std::iter::from_fn(move || Some(Field { key: contents.next()?, value: contents.next()? }))
    }

    /// An array's items, or an object's values.
    pub fn children(self) -> impl Iterator<Item = Node<'d>> + use<'d> {
        self.items().chain(self.fields().map(|field| field.value))
    }

    /// Itself and every value and key within it, in the order of the text.
    pub fn with_descendants(self) -> impl Iterator<Item = Node<'d>> + use<'d> {
        self.positions().map(move |position| Node { position, ..self })
    }

    /// An object's value for this key: the last, if the key is repeated.
    pub fn get(self, key: &str) -> Option<Node<'d>> {
        self.fields().filter(|field| field.is_named(key)).last().map(|field| field.value)
    }

    /// Whether both mean the same: `10` is `1e1`, and the order of keys does not count.
    pub fn equals(self, other: Node) -> bool {
        match self.kind() {
            kind if kind != other.kind() => false,
            Kind::Null | Kind::Bool => self.literal() == other.literal(),
            Kind::String => self.as_str() == other.as_str(),
            Kind::Number if self.literal() == other.literal() => true,
            Kind::Number if self.as_f64() != other.as_f64() => false,
            // Two long ids can round to one float.
            Kind::Number => super::by_meaning(&self.to_value()) == super::by_meaning(&other.to_value()),
            _ if self.positions().len() != other.positions().len() => false,
            Kind::Array => self.items().zip(other.items()).all(|(ours, theirs)| ours.equals(theirs)),
            Kind::Object => {
                let theirs: HashMap<_, _> = other.fields().map(|field| (field.key.as_str(), field.value)).collect();
                self.fields().all(|ours| theirs.get(&ours.key.as_str()).is_some_and(|value| ours.value.equals(*value)))
            }
        }
    }

    /// Builds the tree, so it is for small values.
    pub fn to_value(self) -> Value {
        serde_json::from_str(&self.to_text()).unwrap_or_default()
    }

    /// As JSON with no spaces and no needless escapes.
    pub fn to_text(self) -> String {
        let is_root = self.position == 0;
        if is_root && self.document.is_compact() {
            return self.document.text.to_string();
        }
        let mut text = String::with_capacity(if is_root { self.document.text.len() } else { 0 });
        self.write(&mut text);
        text
    }

    /// Appends what [`to_text`](Self::to_text) gives.
    pub fn write(self, out: &mut String) {
        let (open, close) = match self.kind() {
            Kind::Array => ('[', ']'),
            Kind::Object => ('{', '}'),
            _ => return out.push_str(&self.compact_literal()),
        };
        out.push(open);
        for (index, member) in self.contents_if(self.kind()).enumerate() {
            let follows_a_key = open == '{' && index % 2 == 1;
            if index > 0 {
                out.push(if follows_a_key { ':' } else { ',' });
            }
            if member.is_container() { member.write(out) } else { out.push_str(&member.compact_literal()) }
        }
        out.push(close);
    }

    /// The [`literal`](Self::literal), with no needless escapes.
    #[inline]
    pub fn compact_literal(self) -> Cow<'d, str> {
        let literal = self.literal();
        let may_be_shorter = self.document.index.has_needless_escapes && literal.contains('\\');
        if may_be_shorter { Cow::Owned(super::text(&decode(literal))) } else { Cow::Borrowed(literal) }
    }

    #[inline]
    fn token(self) -> Token {
        self.document.index.tokens[self.position]
    }

    /// What stands directly within a container of this kind. In an object, keys and values take turns.
    #[inline]
    fn contents_if(self, kind: Kind) -> impl Iterator<Item = Node<'d>> + use<'d> {
        let end = if self.kind() == kind { self.token().end as usize } else { 0 };
        let mut position = self.position + 1;
        std::iter::from_fn(move || {
            if position >= end {
                return None;
            }
            let node = Node { position, ..self };
            position = node.positions().end;
            Some(node)
        })
    }
}

impl Field<'_> {
    #[inline]
    pub fn is_named(self, name: &str) -> bool {
        self.key.as_str().is_some_and(|key| key == name)
    }
}

/// The text of a string literal. Half a surrogate pair, which JavaScript leaves when it cuts an emoji, is valid JSON
/// that no Rust string can hold, so it becomes U+FFFD.
fn decode(literal: &str) -> String {
    serde_json::from_str(literal)
        .or_else(|_| serde_json::from_str(&without_lone_surrogates(literal)))
        .unwrap_or_default()
}

fn without_lone_surrogates(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, lone) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, false),
            (Some(0xD800..=0xDFFF), _) => (6, true),
            _ => (2, false),
        };
        let (escape, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
        mended.push_str(if lone { "\u{FFFD}" } else { escape });
        rest = after;
    }
    mended + rest
}
