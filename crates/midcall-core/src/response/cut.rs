//! Fits JSON into the model's budget, and keeps it JSON.
//!
//! One cap applies to every string and array, and a search finds the largest that fits, so the longest lose their ends
//! first and short fields survive wherever they stand. Only if the smallest cap is too much do objects lose keys.

use serde::Serialize;
use serde_json::Value;

use crate::json;

pub const MAX_OUTPUT: usize = 15_000;
/// Below this, ids and names would be damaged.
pub(super) const SMALLEST_CAP: usize = 64;
/// A mark takes about this many characters, so a smaller cut gains nothing.
const MARK: usize = 32;

/// The text, and whether anything was cut.
pub fn fit(value: &Value) -> (String, bool) {
    let write = |cap, object_cap| Writer::write(value, cap, object_cap);
    if let Some(whole) = write(usize::MAX, usize::MAX) {
        return (whole, false);
    }
    let cut = largest(SMALLEST_CAP, |cap| write(cap, usize::MAX))
        .or_else(|| largest(0, |object_cap| write(SMALLEST_CAP, object_cap)));
    (cut.unwrap_or_else(|| json::text("…")), true)
}

fn largest(smallest: usize, write: impl Fn(usize) -> Option<String>) -> Option<String> {
    let (mut best, mut fits, mut too_much) = (write(smallest)?, smallest, MAX_OUTPUT);
    while too_much - fits > 1 {
        let middle = fits.midpoint(too_much);
        match write(middle) {
            Some(text) => (best, fits) = (text, middle),
            None => too_much = middle,
        }
    }
    Some(best)
}

/// Gives up as soon as it passes the budget, so a try costs the same for any size of value.
struct Writer {
    text: Vec<u8>,
    characters: usize,
    /// Characters in values that are already cut. They count little against the array around them, which
    /// would otherwise lose its short items for one long neighbour.
    excused: usize,
    cap: usize,
    object_cap: usize,
}

impl Writer {
    fn write(value: &Value, cap: usize, object_cap: usize) -> Option<String> {
        let mut writer = Self { text: Vec::new(), characters: 0, excused: 0, cap, object_cap };
        writer.value(value).and_then(|()| String::from_utf8(writer.text).ok())
    }

    fn push(&mut self, text: &str) -> Option<()> {
        self.text.extend_from_slice(text.as_bytes());
        self.count(self.text.len() - text.len())
    }

    fn push_json(&mut self, value: &(impl Serialize + ?Sized)) -> Option<()> {
        let start = self.text.len();
        serde_json::to_writer(&mut self.text, value).ok()?;
        self.count(start)
    }

    fn count(&mut self, start: usize) -> Option<()> {
        let begins_a_character = |byte: &&u8| !(0x80..0xC0).contains(*byte);
        self.characters += self.text[start..].iter().filter(begins_a_character).count();
        (self.characters <= MAX_OUTPUT).then_some(())
    }

    fn weight(&self) -> usize {
        self.characters - self.excused
    }

    fn excuse_since(&mut self, start: usize) {
        self.excused += (self.weight() - start) / 8 * 7;
    }

    fn value(&mut self, value: &Value) -> Option<()> {
        match value {
            Value::String(text) => self.string(text),
            Value::Number(number) if number.as_str().len() > self.cap.saturating_add(MARK) => {
                self.string(number.as_str())
            }
            Value::Array(items) => self
                .sequence(["[", "]"], items.iter(), self.cap, Self::value, |gone| format!("\"…[{gone} more items]\"")),
            Value::Object(fields) => {
                let field = |writer: &mut Self, (key, field): (&String, &Value)| {
                    writer.push_json(json::prefix(key, MAX_OUTPUT))?;
                    writer.push(":")?;
                    writer.value(field)
                };
                self.sequence(["{", "}"], fields.iter(), self.object_cap, field, |gone| {
                    format!("\"…\":\"[{gone} more keys]\"")
                })
            }
            other => self.push_json(other),
        }
    }

    fn string(&mut self, text: &str) -> Option<()> {
        let kept = json::prefix(text, self.cap.min(MAX_OUTPUT));
        let gone = text[kept.len()..].chars().count();
        if gone <= MARK {
            return self.push_json(text);
        }
        let start = self.weight();
        self.push_json(&format!("{kept}…[{gone} more characters]"))?;
        self.excuse_since(start);
        Some(())
    }

    fn sequence<T>(
        &mut self,
        [open, close]: [&str; 2],
        mut members: impl ExactSizeIterator<Item = T>,
        cap: usize,
        write: impl Fn(&mut Self, T) -> Option<()>,
        mark: impl Fn(usize) -> String,
    ) -> Option<()> {
        self.push(open)?;
        let (start, mut separator) = (self.weight(), "");
        while let Some(member) = members.next() {
            self.push(std::mem::replace(&mut separator, ","))?;
            if self.weight() - start >= cap {
                self.push(&mark(members.len() + 1))?;
                self.excuse_since(start);
                break;
            }
            write(self, member)?;
        }
        self.push(close)
    }
}
