//! Paths into JSON: `a.b.0.c`, or JSONPath.

mod marks;
mod query;
mod search;
mod tree;

use serde_json::Value;
use serde_json_path::JsonPath;

pub use self::marks::Marks;
use self::query::{Query, Segment, Selector};
use self::search::Reach;
pub use self::tree::{conceal, outermost, remove_within, select_within};
use crate::json::{self, Kind, Node, Shape};

/// A path whose cost is bounded by a small multiple of the size of what it is applied to.
#[derive(Clone, Debug)]
pub struct Path {
    for_trees: JsonPath,
    for_documents: Query,
    searches: bool,
    /// How many queries its filters make of each value that they test.
    subqueries: usize,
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
        let goes_through_again = count("..") > 1 || count("$") > 1;
        let multiplies = lists.len() > 1 || !lists.iter().all(plain_list) || count(",") >= 20;
        let has_many_filters = count("(") + count("?") > 8;
        if goes_through_again || multiplies || has_many_filters {
            return Err(PathError::Costly);
        }
        let for_trees = JsonPath::parse(&query).map_err(|_| PathError::Syntax)?;
        Ok(Self {
            for_trees,
            for_documents: query::parse(&query).ok_or(PathError::Syntax)?,
            searches,
            subqueries: count("@"),
        })
    }

    /// The values that it names in a tree, in order.
    pub fn all<'v>(&self, root: &'v Value) -> Vec<&'v Value> {
        self.for_trees.query(root).all()
    }

    /// The same in an answer of this shape, where each of several elements of one name is a value of its own.
    pub fn all_in<'v>(&self, root: &'v Value, shape: Shape) -> Vec<&'v Value> {
        let named = tree::named(std::slice::from_ref(self), root, shape, Reach::Narrow);
        if shape == Shape::Xml { named.into_iter().flat_map(items_or_itself).collect() } else { named }
    }

    /// Visits the values that it names in a document.
    pub fn each<'d>(&self, root: Node<'d>, mut visit: impl FnMut(Node<'d>)) {
        search::each(&self.for_documents, root, Reach::Wide, &mut visit);
    }

    /// The name, if the path is `$..name` and no more.
    pub fn name_at_any_depth(&self) -> Option<&str> {
        let [Segment { at_any_depth: true, selectors }] = &self.for_documents[..] else { return None };
        let [Selector::Name(name)] = &selectors[..] else { return None };
        Some(name)
    }

    /// The names in it, as `sessions` and `token` are in `$.sessions[0].token`.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        names_in(&self.for_documents)
    }

    pub fn last_name(&self) -> Option<&str> {
        self.names().next_back()
    }

    /// The names that its last segment consists of. Empty if that has an index, a slice, a filter or `*`.
    pub fn final_names(&self) -> Vec<&str> {
        let selectors = self.for_documents.last().into_iter().flat_map(|segment| &segment.selectors);
        selectors.map(name_of).collect::<Option<_>>().unwrap_or_default()
    }

    /// Visits each string that it would go on into, with the names that it has yet to pass before its last segment.
    pub fn each_string_entered<'d>(&self, root: Node<'d>, mut visit: impl FnMut(Node<'d>, &[&str])) {
        for (index, segment) in self.for_documents.iter().enumerate() {
            let passed = &self.for_documents[..index];
            let names: Vec<_> = names_in(&self.for_documents[index..self.for_documents.len() - 1]).collect();
            let mut enter = |node: Node<'d>| {
                if node.kind() == Kind::String {
                    visit(node, &names);
                }
            };
            search::each(passed, root, Reach::Wide, &mut |reached| match root.document().shape {
                _ if segment.at_any_depth => reached.with_descendants().for_each(&mut enter),
                Shape::Xml => reached.items().chain([reached]).for_each(&mut enter),
                Shape::Json | Shape::Blocks => enter(reached),
            });
        }
    }

    /// At most how long it takes on a document, in walks over all of that document's values.
    pub fn walks(&self) -> usize {
        1 + 4 * self.subqueries
    }

    /// Whether its cost grows with the size of what it is applied to.
    pub fn searches(&self) -> bool {
        self.searches
    }
}

fn names_in(segments: &[Segment]) -> impl DoubleEndedIterator<Item = &str> {
    segments.iter().filter_map(|segment| match &segment.selectors[..] {
        [selector] => name_of(selector),
        _ => None,
    })
}

fn name_of(selector: &Selector) -> Option<&str> {
    match selector {
        Selector::Name(name) if !name.is_empty() => Some(name),
        _ => None,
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

/// A list's items, or any other value alone.
pub fn items_or_itself(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Whether it is null, or a string, array or object with nothing in it.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
