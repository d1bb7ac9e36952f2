//! Finding secrets in text that an endpoint sent, however it escaped them.

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use crate::json;

pub const MASK: &str = "***";
/// Shorter secrets would match ordinary words.
const SHORTEST_SECRET: usize = 8;
/// A card's security code has three digits.
const SHORTEST_SENSITIVE: usize = 3;
const SECRET_WORDS: [&str; 9] =
    ["auth", "authorization", "key", "apikey", "token", "secret", "password", "sig", "cookie"];

/// Whether a header or query parameter of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let mut spaced = String::new();
    let mut after_lower = false;
    for character in name.chars() {
        if after_lower && character.is_uppercase() {
            spaced.push(' ');
        }
        after_lower = character.is_lowercase();
        spaced.push(character.to_ascii_lowercase());
    }
    spaced.split(|c: char| !c.is_ascii_alphabetic()).any(|word| SECRET_WORDS.contains(&word))
}

#[derive(Clone, Debug, Default)]
pub struct Masker(Option<AhoCorasick>);

impl Masker {
    pub fn for_secrets<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(secrets.into_iter().map(Cow::Borrowed), SHORTEST_SECRET)
    }

    /// Masks every string and number within `values`.
    pub fn for_sensitive<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let (mut pending, mut texts): (Vec<_>, Vec<_>) = (values.into_iter().collect(), Vec::new());
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values()),
                Value::String(_) | Value::Number(_) => texts.push(json::as_text(value)),
                Value::Null | Value::Bool(_) => {}
            }
        }
        Self::new(texts.into_iter(), SHORTEST_SENSITIVE)
    }

    fn new<'a>(texts: impl Iterator<Item = Cow<'a, str>>, shortest: usize) -> Self {
        let mut patterns: Vec<Vec<u8>> = texts
            .filter(|text| text.chars().count() >= shortest)
            .flat_map(|text| [text.as_bytes().to_vec(), text.replace('+', " ").into_bytes(), unescaped(&text)])
            .filter(|pattern| !pattern.is_empty())
            .collect();
        patterns.sort();
        patterns.dedup();
        // A DFA, which the builder would pick, takes a kilobyte for each byte of a secret.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(aho_corasick::AhoCorasickKind::ContiguousNFA));
        Self((!patterns.is_empty()).then(|| builder.build(patterns).ok()).flatten())
    }

    pub fn finds(&self, text: &str) -> bool {
        self.0
            .as_ref()
            .is_some_and(|finder| finder.is_match(text) || (has_escapes(text) && finder.is_match(&unescaped(text))))
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let Some(finder) = self.0.as_ref().filter(|_| self.finds(text)) else { return Cow::Borrowed(text) };
        let mut hidden = vec![false; text.len()];
        let (mut plain, mut sources) = (Vec::new(), Vec::new());
        unescape(text, |byte, source| {
            plain.push(byte);
            sources.push((source.start as u32, source.end as u32));
        });
        let source = |span: Range<usize>| sources[span.start].0 as usize..sources[span.end - 1].1 as usize;
        cover(&mut hidden, finder.find_overlapping_iter(text).map(|found| found.range()));
        cover(&mut hidden, finder.find_overlapping_iter(&plain).map(|found| source(found.range())));
        let (mut masked, mut within) = (String::new(), false);
        for (index, character) in text.char_indices() {
            match (hidden[index], within) {
                (false, _) => masked.push(character),
                (true, false) => masked.push_str(MASK),
                (true, true) => {}
            }
            within = hidden[index];
        }
        Cow::Owned(masked)
    }

    /// Masks within strings, keys and numbers, so that the result is still JSON.
    pub fn value(&self, value: &mut Value) {
        match value {
            _ if self.0.is_none() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => {
                if fields.keys().any(|key| self.finds(key)) {
                    *fields = std::mem::take(fields)
                        .into_iter()
                        .map(|(key, field)| (self.text(&key).into(), field))
                        .collect();
                }
                fields.values_mut().for_each(|field| self.value(field));
            }
            Value::String(_) | Value::Number(_) => {
                if let Cow::Owned(masked) = self.text(&json::as_text(value)) {
                    *value = Value::String(masked);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
}

/// Marks spans that come in order of their ends, without going over a long run of overlaps again and again.
fn cover(hidden: &mut [bool], spans: impl Iterator<Item = Range<usize>>) {
    let mut run = 0..0;
    for span in spans {
        if span.start > run.end {
            run = span.start..span.start;
        }
        hidden[span.start.min(run.start)..run.start].fill(true);
        hidden[run.end..span.end.max(run.end)].fill(true);
        run = run.start.min(span.start)..run.end.max(span.end);
    }
}

fn has_escapes(text: &str) -> bool {
    text.bytes().fold(false, |found, byte| found | matches!(byte, b'%' | b'\\' | b'+'))
}

fn unescaped(text: &str) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    unescape(text, |byte, _| plain.push(byte));
    plain
}

/// Undoes JSON and percent escapes in any mixture, giving each byte with where it came from. A plus counts as a space.
fn unescape(text: &str, mut emit: impl FnMut(u8, Range<usize>)) {
    let bytes = text.as_bytes();
    let hex = |digits: Range<usize>| {
        text.get(digits).filter(|d| !d.starts_with('+')).and_then(|d| u16::from_str_radix(d, 16).ok())
    };
    let mut next = 0;
    while let Some(&byte) = bytes.get(next) {
        let start = next;
        let mut buffer = [byte, 0, 0, 0];
        let mut length = 1;
        next += 1;
        if byte == b'%'
            && let Some(code) = hex(next..next + 2)
        {
            buffer[0] = code as u8;
            next += 2;
        } else if byte == b'\\' {
            next += bytes[next..].iter().take_while(|byte| **byte == b'\\').count();
            match (bytes.get(next), hex(next + 1..next + 5)) {
                (Some(b'u'), Some(unit)) => {
                    next += 5;
                    let low = hex(next + 2..next + 6).filter(|_| (0xD800..0xDC00).contains(&unit));
                    next += low.map_or(0, |_| 6);
                    let character = char::decode_utf16([unit].into_iter().chain(low)).find_map(Result::ok);
                    length = character.map_or(0, |character| character.encode_utf8(&mut buffer).len());
                }
                (Some(&escaped @ (b'n' | b'r' | b't' | b'"' | b'/')), _) => {
                    buffer[0] = b"nrt".iter().position(|letter| *letter == escaped).map_or(escaped, |at| b"\n\r\t"[at]);
                    next += 1;
                }
                _ => {}
            }
        }
        for &byte in &buffer[..length] {
            emit(if byte == b'+' { b' ' } else { byte }, start..next);
        }
    }
}
