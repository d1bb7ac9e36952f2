//! Whether text that is spelled as a short secret is an echo of it.
//!
//! A password of `admin` or `1234` is also somebody's role or number, and masking those would spoil answers and give
//! the password away. So a short secret counts only as a whole word, and one that could be ordinary data only after a
//! credential's name.

use std::ops::Range;

use super::is_secret_name;
use crate::json;

/// How far before a secret its name may stand, as in `API key provided: `.
const LEAD_BYTES: usize = 24;
/// Words that announce a credential, besides the names of secrets.
const OTHER_CUES: [&str; 4] = ["bearer", "pass", "credential", "credentials"];

pub fn is_echo(text: &[u8], span: &Range<usize>) -> bool {
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let lead = &before[before.len().saturating_sub(LEAD_BYTES)..];
    let is_whole_word = !continues_word(before.iter().rev()) && !continues_word(after.iter());
    is_whole_word && (is_distinctive(&json::utf8(&text[span.clone()])) || names_credential(&json::utf8(lead)))
}

pub fn names_credential(text: &str) -> bool {
    let mut words = text.split(|character: char| !character.is_ascii_alphabetic());
    words.any(|word| OTHER_CUES.iter().any(|cue| word.eq_ignore_ascii_case(cue))) || is_secret_name(text)
}

/// `outward` are the bytes on one side, nearest first. `c123` is only a part of `c123-17`.
fn continues_word<'t>(mut outward: impl Iterator<Item = &'t u8>) -> bool {
    let nearest = outward.next();
    let beyond_a_joiner = if matches!(nearest, Some(b'-' | b'_')) { outward.next() } else { nearest };
    beyond_a_joiner.is_some_and(u8::is_ascii_alphanumeric)
}

fn is_distinctive(secret: &str) -> bool {
    let shortest = if secret.chars().all(char::is_numeric) { 6 } else { 4 };
    secret.chars().count() >= shortest && !secret.chars().all(char::is_alphabetic)
}
