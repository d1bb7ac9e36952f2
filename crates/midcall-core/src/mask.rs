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
/// Longer values are sought piece by piece, which bounds how many matches can end at one place.
const LONGEST_PIECE: usize = 64;
/// A finder for sensitive values is built for each invocation.
const MOST_SENSITIVE_BYTES: usize = 256 << 10;
/// Text that matches cover this many times over, on average, is hidden whole.
const MOST_OVERLAPS: usize = 32;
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
pub struct Masker(Hides);

#[derive(Clone, Debug, Default)]
enum Hides {
    #[default]
    Nothing,
    Matches(AhoCorasick),
    /// There is too much to look for.
    Everything,
}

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
        if texts.iter().map(|text| text.len()).sum::<usize>() > MOST_SENSITIVE_BYTES {
            return Self(Hides::Everything);
        }
        Self::new(texts.into_iter(), SHORTEST_SENSITIVE)
    }

    fn new<'a>(texts: impl Iterator<Item = Cow<'a, str>>, shortest: usize) -> Self {
        let mut patterns: Vec<Vec<u8>> = texts
            .filter(|text| text.trim().chars().count() >= shortest)
            .flat_map(|text| forms(text.trim()))
            .flat_map(|form| pieces(&form))
            .collect();
        patterns.sort();
        patterns.dedup();
        // A DFA, which the builder would pick, takes a kilobyte for each byte of a secret.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(aho_corasick::AhoCorasickKind::ContiguousNFA));
        if patterns.is_empty() {
            return Self::default();
        }
        Self(builder.build(patterns).map_or(Hides::Everything, Hides::Matches))
    }

    pub fn finds(&self, text: &str) -> bool {
        match &self.0 {
            Hides::Nothing => false,
            Hides::Matches(finder) => finder.is_match(text) || (has_escapes(text) && finder.is_match(&unescaped(text))),
            Hides::Everything => true,
        }
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let hidden = match &self.0 {
            _ if !self.finds(text) => return Cow::Borrowed(text),
            Hides::Matches(finder) => matched_bytes(finder, text),
            _ => None,
        };
        let Some(hidden) = hidden else { return Cow::Owned(MASK.into()) };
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
            _ if matches!(self.0, Hides::Nothing) => {}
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

/// The text, and what [`unescape`] makes of its echoes. It comes trimmed, as a header sends it.
fn forms(text: &str) -> [Vec<u8>; 4] {
    let quoted = json::text(text);
    [text.into(), text.replace('+', " ").into(), unescaped(text), unescaped(&quoted[1..quoted.len() - 1])]
}

/// The last piece overlaps the one before it, so that none is short enough to match by chance.
fn pieces(form: &[u8]) -> Vec<Vec<u8>> {
    form.chunks_exact(LONGEST_PIECE).chain(form.rchunks(LONGEST_PIECE).next()).map(<[u8]>::to_vec).collect()
}

/// For each byte, whether it is within a match, as written or unescaped. None if they overlap too much to tell.
fn matched_bytes(finder: &AhoCorasick, text: &str) -> Option<Vec<bool>> {
    let (mut plain, mut sources) = (Vec::new(), Vec::new());
    unescape(text, |byte, source| {
        plain.push(byte);
        sources.push((source.start as u32, source.end as u32));
    });
    let source = |span: Range<usize>| sources[span.start].0 as usize..sources[span.end - 1].1 as usize;
    let as_written = finder.find_overlapping_iter(text).map(|found| found.range());
    let (mut hidden, mut allowance) = (vec![false; text.len()], MOST_OVERLAPS * text.len());
    for span in as_written.chain(finder.find_overlapping_iter(&plain).map(|found| source(found.range()))) {
        allowance = allowance.checked_sub(span.len())?;
        hidden[span].fill(true);
    }
    Some(hidden)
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
                    let is_pair = (0xD800..0xDC00).contains(&unit) && bytes[next..].starts_with(b"\\u");
                    let low = hex(next + 2..next + 6).filter(|low| is_pair && (0xDC00..0xE000).contains(low));
                    next += low.map_or(0, |_| 6);
                    let character = char::decode_utf16([unit].into_iter().chain(low)).find_map(Result::ok);
                    length = character.map_or(0, |character| character.encode_utf8(&mut buffer).len());
                }
                (Some(&escaped @ (b'n' | b'r' | b't' | b'b' | b'f' | b'"' | b'/')), _) => {
                    buffer[0] = b"nrtbf"
                        .iter()
                        .position(|letter| *letter == escaped)
                        .map_or(escaped, |at| b"\n\r\t\x08\x0c"[at]);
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
