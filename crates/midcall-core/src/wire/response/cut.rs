//! Fits JSON into the model's budget, and keeps it JSON.
//!
//! One cap applies to every string and array, and a search finds one that nearly fills the budget. So the longest lose
//! their ends first, and short fields survive wherever they stand. Only if the smallest cap is too much do objects lose
//! keys.

use std::borrow::Cow;

use foldhash::HashMap;
use serde_json::Value;

use crate::json::{self, Document, Field, Kind, Node};

/// The most characters that the model gets.
pub const MAX_OUTPUT: usize = 15_000;
/// Below this, ids and names would be damaged.
const SMALLEST_CAP: usize = 64;
/// A mark takes about this many characters, so a smaller cut gains nothing.
const MARK: usize = 32;
/// The search ends once no more than this many characters of the budget are left.
const CLOSE_ENOUGH: usize = 400;
const NO_CAP: usize = usize::MAX;

/// JSON that is within the budget.
pub struct Fitted {
    pub text: String,
    /// Whether anything was cut.
    pub truncated: bool,
}

impl Fitted {
    fn whole(text: String) -> Self {
        Self { text, truncated: false }
    }
}

/// The value as compact JSON, cut if need be.
pub fn fit(value: &Value) -> Fitted {
    fit_text(json::text(value))
}

/// As [`fit`], for compact JSON that midcall wrote.
pub(super) fn fit_text(text: String) -> Fitted {
    if is_within_budget(&text) { Fitted::whole(text) } else { cut(Document::written(text).root()) }
}

/// As [`fit`], for a whole document.
pub(super) fn fit_document(document: &Document) -> Fitted {
    let is_quick_to_copy = document.text().len() <= 2 * MAX_OUTPUT;
    match is_quick_to_copy.then(|| document.root().to_text()) {
        Some(text) if is_within_budget(&text) => Fitted::whole(text),
        _ => cut(document.root()),
    }
}

fn is_within_budget(text: &str) -> bool {
    json::prefix(text, MAX_OUTPUT).len() == text.len()
}

fn cut(root: Node) -> Fitted {
    let mut measures = Measures::default();
    let mut write = |cap, object_cap| Writer::write(root, cap, object_cap, &mut measures);
    if let Some(whole) = write(NO_CAP, NO_CAP) {
        return Fitted::whole(whole.text);
    }
    let cut = fullest(SMALLEST_CAP, |cap| write(cap, NO_CAP))
        .or_else(|| fullest(0, |object_cap| write(SMALLEST_CAP, object_cap)));
    Fitted { text: cut.unwrap_or_else(|| json::text("…")), truncated: true }
}

/// Searches the caps from `smallest` up. None if even that one does not fit.
fn fullest(smallest: usize, mut write: impl FnMut(usize) -> Option<Written>) -> Option<String> {
    let mut best = write(smallest)?;
    let (mut fits, mut too_much) = (smallest, MAX_OUTPUT);
    // Most answers have one long list, which can have all of the room that is left but that of its last item.
    let mut cap = smallest + best.room().saturating_sub(CLOSE_ENOUGH * 3 / 4);
    while too_much - fits > 1 && best.room() > CLOSE_ENOUGH {
        match write(cap) {
            Some(written) => (best, fits) = (written, cap),
            None => too_much = cap,
        }
        cap = fits.midpoint(too_much);
    }
    Some(best.text)
}

#[derive(Default)]
struct Written {
    text: String,
    characters: usize,
}

impl Written {
    fn room(&self) -> usize {
        MAX_OUTPUT - self.characters
    }
}

/// What is costly to learn of long values, kept from one try to the next by their positions.
#[derive(Default)]
struct Measures {
    members: HashMap<usize, usize>,
    texts: HashMap<usize, LongText>,
}

struct LongText {
    /// As much as any cap could keep.
    start: String,
    characters: usize,
}

impl Measures {
    fn members(&mut self, container: Node) -> usize {
        *self.members.entry(container.positions().start).or_insert_with(|| container.children().count())
    }

    fn text(&mut self, scalar: Node) -> &LongText {
        self.texts.entry(scalar.positions().start).or_insert_with(|| {
            let text = scalar.as_text().unwrap_or(Cow::Borrowed(""));
            LongText { start: json::prefix(&text, MAX_OUTPUT).to_owned(), characters: text.chars().count() }
        })
    }
}

/// Gives up as soon as it passes the budget, so a try costs the same for any size of value.
struct Writer<'m> {
    written: Written,
    /// Characters in values that are already cut. They count little against the array around them, which
    /// would otherwise lose its short items for one long neighbour.
    excused: usize,
    cap: usize,
    object_cap: usize,
    measures: &'m mut Measures,
}

impl<'m> Writer<'m> {
    fn write(root: Node, cap: usize, object_cap: usize, measures: &'m mut Measures) -> Option<Written> {
        let mut writer = Self { written: Written::default(), excused: 0, cap, object_cap, measures };
        writer.value(root).map(|()| writer.written)
    }

    fn push(&mut self, text: &str) -> Option<()> {
        self.written.characters += if text.is_ascii() { text.len() } else { text.chars().count() };
        (self.written.characters <= MAX_OUTPUT).then(|| self.written.text.push_str(text))
    }

    fn weight(&self) -> usize {
        self.written.characters - self.excused
    }

    fn excuse_since(&mut self, start: usize) {
        self.excused += (self.weight() - start) / 8 * 7;
    }

    fn value(&mut self, node: Node) -> Option<()> {
        match node.kind() {
            Kind::Array => {
                self.push("[")?;
                self.members(node, node.items(), self.cap, Self::value)?;
                self.push("]")
            }
            Kind::Object => {
                self.push("{")?;
                self.members(node, node.fields(), self.object_cap, Self::field)?;
                self.push("}")
            }
            _ => self.scalar(node, self.cap),
        }
    }

    fn field(&mut self, field: Field) -> Option<()> {
        self.scalar(field.key, NO_CAP)?;
        self.push(":")?;
        self.value(field.value)
    }

    fn scalar(&mut self, node: Node, cap: usize) -> Option<()> {
        let cap = cap.min(MAX_OUTPUT);
        if node.literal().len() <= cap + MARK {
            return self.push(&node.compact_literal());
        }
        let LongText { start, characters } = self.measures.text(node);
        let gone = characters.saturating_sub(cap);
        if gone <= MARK {
            return self.push(&node.compact_literal());
        }
        let shortened = json::text(&format!("{}…[{gone} more characters]", json::prefix(start, cap)));
        let start = self.weight();
        self.push(&shortened)?;
        self.excuse_since(start);
        Some(())
    }

    fn members<T>(
        &mut self,
        container: Node,
        members: impl Iterator<Item = T>,
        cap: usize,
        write: impl Fn(&mut Self, T) -> Option<()>,
    ) -> Option<()> {
        let start = self.weight();
        for (kept, member) in members.enumerate() {
            if kept > 0 {
                self.push(",")?;
            }
            if self.weight() - start >= cap {
                let gone = self.measures.members(container) - kept;
                self.push(&match container.kind() {
                    Kind::Array => format!("\"…[{gone} more items]\""),
                    _ => format!("\"…\":\"[{gone} more keys]\""),
                })?;
                self.excuse_since(start);
                break;
            }
            write(self, member)?;
        }
        Some(())
    }
}
