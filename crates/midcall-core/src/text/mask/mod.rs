//! Finding secrets and sensitive values in text, however it escaped them.
//!
//! A secret is found exactly. A sensitive value is something that a person said, so it is found whatever its spacing,
//! dashes and letter case; and a short one only as a whole word, so that a security code of 500 leaves 12500 alone.

mod ambiguous;
mod escapes;
mod finder;
mod folding;

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};

use serde_json::Value;

use self::ambiguous::tokens_in_cookies;
pub use self::ambiguous::{SHORTEST_TOKEN, is_token_name, may_name_secret};
use self::finder::Finder;
use self::folding::Folded;
use crate::json;

/// What stands in place of a hidden value.
pub const MASK: &str = "***";
/// Shorter secrets would match ordinary data, so only a failure's text loses them.
pub const SHORTEST_SECRET: usize = 8;
const SHORTEST_SECRET_IN_A_FAILURE: usize = 4;
/// A card's security code has three digits.
pub const SHORTEST_SENSITIVE: usize = 3;
/// A sensitive value of fewer characters is found only as a whole word.
const SHORTEST_WITHIN_A_WORD: usize = 8;
/// With more than this to look for, a masker hides everything.
pub const MOST_SENSITIVE_BYTES: usize = 256 << 10;
/// Text that matches cover this many times over, on average, is hidden whole.
const MOST_OVERLAPS: usize = 32;
/// Words that make a header's or a query parameter's name a secret's. In a body, `key` is as often a record's.
const SECRET_WORDS: [&str; 9] =
    ["auth", "authorization", "key", "apikey", "token", "secret", "password", "sig", "cookie"];
/// Endings that make any name a secret's, however its words are joined.
const SECRET_ENDINGS: [&str; 11] = [
    "apikey",
    "appkey",
    "authkey",
    "accesskey",
    "secretkey",
    "privatekey",
    "token",
    "secret",
    "password",
    "passwd",
    "pwd",
];
const PAGING_WORDS: [&str; 15] = [
    "page",
    "paging",
    "pagination",
    "next",
    "nextpage",
    "prev",
    "previous",
    "after",
    "before",
    "cursor",
    "continue",
    "continuation",
    "skip",
    "sync",
    "delta",
];
/// A `code` as long as this is a key, as an Azure function's is, and not a voucher or a postcode.
const SHORTEST_SECRET_CODE: usize = 32;

/// Whether a header or query parameter of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    spaced(name).split(' ').any(|word| SECRET_WORDS.contains(&word)) || is_secret_field(name)
}

/// Whether this names a place in a list, as `page_token`, `$skiptoken` and `X-Next-Token` do. Only the last word before
/// `token` or `key` counts, since `page_access_token` is a credential.
pub fn is_paging_name(name: &str) -> bool {
    let spaced = spaced(name);
    let words = spaced.trim_end();
    let lead = words.strip_suffix("token").or_else(|| words.strip_suffix("key")).unwrap_or(words);
    lead.split_whitespace().next_back().is_some_and(|word| PAGING_WORDS.contains(&word))
}

/// A name's words in lower case, with spaces between them.
pub(crate) fn spaced(name: &str) -> String {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for character in name.chars() {
        if after_lower && character.is_uppercase() {
            spaced.push(' ');
        }
        after_lower = character.is_lowercase();
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced
}

/// The same for a query parameter with this fixed value, or with a mask in its place.
pub fn is_secret_parameter(name: &str, value: &str) -> bool {
    is_secret_name(name) || (name == "code" && (value.len() >= SHORTEST_SECRET_CODE || value == MASK))
}

/// Whether fixed text in a body's field of this name is a secret.
pub fn is_secret_field(name: &str) -> bool {
    let mut letters = name.to_ascii_lowercase();
    letters.retain(|character| character.is_ascii_alphabetic());
    SECRET_ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

/// Replaces certain values by [`MASK`]. It is cheap to make, and the default one hides nothing.
#[derive(Clone, Debug, Default)]
pub struct Masker {
    hides: Hides,
    short_secrets: Option<Box<Self>>,
}

#[derive(Clone, Debug, Default)]
enum Hides {
    #[default]
    Nothing,
    Secrets(Finder),
    /// Found exactly, and only as whole words unless they are as long as a token.
    Words(Finder),
    /// Its patterns are folded.
    Sensitive(Finder),
    /// There is too much to look for.
    Everything,
}

impl Masker {
    pub fn for_secrets<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        Self::for_secrets_and_possible(secrets, [])
    }

    /// What is only `possible`, and may be an id, counts among the [`short_secrets`](Self::short_secrets).
    pub fn for_secrets_and_possible<'a>(
        secrets: impl IntoIterator<Item = &'a str>,
        possible: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        // A header sends a value trimmed.
        let secrets = secrets.into_iter().map(str::trim).flat_map(|secret| tokens_in_cookies(secret).chain([secret]));
        let (long, mut short): (Vec<_>, Vec<_>) = secrets.partition(|secret| secret.chars().count() >= SHORTEST_SECRET);
        short.extend(possible.into_iter().map(str::trim));
        short.retain(|secret| secret.chars().count() >= SHORTEST_SECRET_IN_A_FAILURE);
        let finder = |secrets: Vec<&str>| Finder::new(secrets.into_iter().flat_map(forms));
        Self {
            hides: finder(long).map_or(Hides::Nothing, Hides::Secrets),
            short_secrets: finder(short).map(|finder| Box::new(Self::hiding(Hides::Words(finder)))),
        }
    }

    /// Finds the secrets that this one leaves, since they are as often a record's id or a word. It is for the text of a
    /// failure, where an endpoint echoes a credential and from which nothing is read.
    pub fn short_secrets(&self) -> Option<&Self> {
        self.short_secrets.as_deref()
    }

    fn hiding(hides: Hides) -> Self {
        Self { hides, short_secrets: None }
    }

    /// Masks every string and number within `values`, and within any JSON that such a string holds.
    pub fn for_sensitive<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut texts = Vec::new();
        values.into_iter().for_each(|value| collect_texts(value, &mut texts));
        if texts.iter().map(String::len).sum::<usize>() > MOST_SENSITIVE_BYTES {
            return Self::hiding(Hides::Everything);
        }
        let long_enough =
            texts.iter().map(|text| text.trim()).filter(|text| text.chars().count() >= SHORTEST_SENSITIVE);
        let folded = long_enough.flat_map(forms).map(|form| folding::fold(&form));
        Self::hiding(Finder::new(folded).map_or(Hides::Nothing, Hides::Sensitive))
    }

    pub fn hides_nothing(&self) -> bool {
        matches!(self.hides, Hides::Nothing)
    }

    /// How many bytes of values its first use has yet to prepare. With many, that use is slow.
    pub fn unprepared_bytes(&self) -> usize {
        match &self.hides {
            Hides::Secrets(finder) | Hides::Words(finder) | Hides::Sensitive(finder) => finder.unbuilt_bytes(),
            Hides::Nothing | Hides::Everything => 0,
        }
    }

    /// Whether the text holds anything to mask. If JSON text holds nothing, then neither do its strings.
    pub fn finds(&self, text: &str) -> bool {
        let finds = |text: &[u8]| match &self.hides {
            Hides::Secrets(finder) => finder.is_match(text),
            Hides::Words(finder) => each_word(finder, text, |_| ControlFlow::Break(())).is_break(),
            Hides::Sensitive(finder) => {
                finder.is_match(&folding::fold(text))
                    && each_sensitive(finder, &Folded::new(text), |_| ControlFlow::Break(())).is_break()
            }
            Hides::Nothing => false,
            Hides::Everything => true,
        };
        let text = text.as_bytes();
        !self.hides_nothing() && (finds(text) || (escapes::has_any(text) && finds(&escapes::undo(text))))
    }

    /// The text with one mask for each run of hidden characters.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !self.finds(text) {
            return Cow::Borrowed(text);
        }
        let Some(hidden) = self.hidden_bytes(text.as_bytes()) else { return Cow::Owned(MASK.into()) };
        let (mut masked, mut follows_hidden) = (String::new(), false);
        for (index, character) in text.char_indices() {
            match (hidden[index], follows_hidden) {
                (false, _) => masked.push(character),
                (true, false) => masked.push_str(MASK),
                (true, true) => {}
            }
            follows_hidden = hidden[index];
        }
        Cow::Owned(masked)
    }

    /// The same for text that may be JSON, which then stays JSON.
    pub fn json_or_text(&self, text: &str) -> String {
        let Some(mut value) = crate::json::parse(text).filter(|_| self.finds(text)) else {
            return self.text(text).into_owned();
        };
        self.value(&mut value);
        crate::json::text(&value)
    }

    /// For the digits of a JSON number, in which a decimal point ends no word.
    pub fn number<'t>(&self, digits: &'t str) -> Cow<'t, str> {
        let masked = self.text(digits);
        let parts = digits.split_once('.').zip(masked.split_once('.'));
        let hides_only_a_short_part = parts.is_some_and(|((whole, fraction), (masked_whole, masked_fraction))| {
            // 500.0 is the whole of 500.
            let is_integer = fraction.bytes().all(|digit| digit == b'0');
            let may_show = |part: &str, masked_part| part == masked_part || part.len() < SHORTEST_WITHIN_A_WORD;
            !is_integer && may_show(whole, masked_whole) && may_show(fraction, masked_fraction)
        });
        if hides_only_a_short_part { Cow::Borrowed(digits) } else { masked }
    }

    /// Masks within strings, keys and numbers, so that the result is still JSON.
    pub fn value(&self, value: &mut Value) {
        match value {
            _ if self.hides_nothing() => {}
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
            Value::String(text) => {
                if let Cow::Owned(masked) = self.text(text) {
                    *text = masked;
                }
            }
            Value::Number(number) => {
                if let Cow::Owned(masked) = self.number(number.as_str()) {
                    *value = Value::String(masked);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// For each byte, whether it is within a match, as written or unescaped. None if all must be hidden.
    fn hidden_bytes(&self, text: &[u8]) -> Option<Vec<bool>> {
        let mut hidden = self.hidden_as_written(text)?;
        if escapes::has_any(text) {
            escapes::hide_sources(text, &self.hidden_as_written(&escapes::undo(text))?, &mut hidden);
        }
        Some(hidden)
    }

    fn hidden_as_written(&self, text: &[u8]) -> Option<Vec<bool>> {
        match &self.hides {
            Hides::Nothing => Some(vec![false; text.len()]),
            Hides::Secrets(finder) => covered(text.len(), |cover| finder.each_match(text, cover)),
            Hides::Words(finder) => covered(text.len(), |cover| each_word(finder, text, cover)),
            Hides::Sensitive(finder) => {
                let folded = Folded::new(text);
                let hidden_when_folded = covered(folded.bytes.len(), |cover| each_sensitive(finder, &folded, cover))?;
                let mut hidden = vec![false; text.len()];
                folding::hide_sources(text, &hidden_when_folded, &mut hidden);
                Some(hidden)
            }
            Hides::Everything => None,
        }
    }
}

/// Visits the matches that are whole words, or too long to be part of one by chance.
fn each_word(finder: &Finder, text: &[u8], mut visit: impl FnMut(Range<usize>) -> ControlFlow<()>) -> ControlFlow<()> {
    finder.each_match(text, |span| {
        let is_part = continues_word(text[..span.start].iter().rev()) || continues_word(text[span.end..].iter());
        if is_part && span.len() < SHORTEST_TOKEN { ControlFlow::Continue(()) } else { visit(span) }
    })
}

/// `outward` are the bytes on one side, nearest first. `c123` is only a part of `c123-17`.
fn continues_word<'t>(mut outward: impl Iterator<Item = &'t u8>) -> bool {
    let nearest = outward.next();
    let beyond_a_joiner = if matches!(nearest, Some(b'-' | b'_')) { outward.next() } else { nearest };
    beyond_a_joiner.is_some_and(u8::is_ascii_alphanumeric)
}

/// Visits the matches of sensitive values, but for short ones that are only part of a word.
fn each_sensitive(
    finder: &Finder,
    folded: &Folded,
    mut visit: impl FnMut(Range<usize>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    finder.each_match(&folded.bytes, |span| {
        let is_long = json::utf8(&folded.bytes[span.clone()]).chars().count() >= SHORTEST_WITHIN_A_WORD;
        if is_long || folded.is_whole_words(&span) { visit(span) } else { ControlFlow::Continue(()) }
    })
}

/// Which of `length` bytes are within the spans that `search` gives. None if they overlap too much to tell.
fn covered(
    length: usize,
    search: impl FnOnce(&mut dyn FnMut(Range<usize>) -> ControlFlow<()>) -> ControlFlow<()>,
) -> Option<Vec<bool>> {
    let (mut is_covered, mut work) = (vec![false; length], 0);
    let searched = search(&mut |span| {
        work += span.len();
        is_covered[span].fill(true);
        if work > MOST_OVERLAPS * length { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    searched.is_continue().then_some(is_covered)
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        Value::Number(number) => texts.push(number.to_string()),
        Value::String(text) => {
            let may_hold_json = text.starts_with(['{', '[']) && text.len() <= MOST_SENSITIVE_BYTES;
            if let Some(inner) = may_hold_json.then(|| json::Document::parse(text)).flatten() {
                let values = inner.root().with_descendants().flat_map(json::Node::children);
                texts.extend(values.filter_map(json::Node::as_text).map(Cow::into_owned));
            }
            texts.extend(tokens_in_cookies(text).chain([text.as_str()]).map(str::to_owned));
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// The text, and what undoing escapes makes of its echoes.
fn forms(text: &str) -> Vec<Vec<u8>> {
    let is_plain = !escapes::has_any(text.as_bytes()) && !text.contains(char::is_control);
    if is_plain {
        return vec![text.into()];
    }
    let quoted = json::bytes(text);
    let unquoted = &quoted[1..quoted.len() - 1];
    vec![text.into(), text.replace('+', " ").into(), escapes::undo(text.as_bytes()), escapes::undo(unquoted)]
}
