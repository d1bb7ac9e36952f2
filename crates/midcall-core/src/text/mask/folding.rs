//! Text without its spaces, dashes and capitals, in which `4000 0566` and `4000-0566` are the same.

use std::ops::Range;

/// The bytes of [`Folded`] alone, which is several times quicker. Most text is ruled out by these.
pub fn fold(text: &[u8]) -> Vec<u8> {
    if !text.is_ascii() {
        return Folded::new(text).bytes;
    }
    let mut folded = text.to_ascii_lowercase();
    folded.retain(|byte| !is_separator(char::from(*byte)));
    folded
}

/// Folded text, which remembers where its words began.
pub struct Folded {
    pub bytes: Vec<u8>,
    /// One for each byte.
    edges: Vec<Edges>,
}

#[derive(Clone, Copy)]
struct Edges {
    /// A word ends before it.
    begins_word: bool,
    /// A sign joins it to another word, as in `09:42`.
    is_joined_before: bool,
    is_joined_after: bool,
}

impl Folded {
    pub fn new(text: &[u8]) -> Self {
        let mut folded = Self { bytes: Vec::with_capacity(text.len()), edges: Vec::with_capacity(text.len()) };
        let mut end_of_word = None;
        each_kept(text, |character, source| {
            let is_in_word = forms_words(character);
            let edges = Edges {
                begins_word: !is_in_word || end_of_word != Some(source.start),
                is_joined_before: source.start > 0 && joins_words(text, source.start - 1),
                is_joined_after: joins_words(text, source.end),
            };
            folded.edges.push(edges);
            end_of_word = is_in_word.then_some(source.end);
            if character.is_ascii() {
                folded.bytes.push(character as u8);
            } else {
                folded.bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                folded.edges.resize(folded.bytes.len(), Edges { begins_word: false, ..edges });
            }
        });
        folded
    }

    /// Whether these bytes begin and end where words do.
    pub fn is_whole_words(&self, span: &Range<usize>) -> bool {
        [span.start, span.end].iter().all(|edge| self.edges.get(*edge).is_none_or(|edges| edges.begins_word))
    }

    /// Whether these bytes are no part of a date, a time, a decimal or a word such as `A-17` or `I'm`.
    pub fn stands_apart(&self, span: &Range<usize>) -> bool {
        !self.edges[span.start].is_joined_before && !self.edges[span.end - 1].is_joined_after
    }
}

/// Whether the byte at this index makes one thing of its two neighbours.
fn joins_words(text: &[u8], at: usize) -> bool {
    match at.checked_sub(1).and_then(|before| text.get(before..at + 2)) {
        Some([before, b':' | b'.' | b'/', after]) => before.is_ascii_digit() && after.is_ascii_digit(),
        Some([before, b'-' | b'_' | b'\'', after]) => before.is_ascii_alphanumeric() && after.is_ascii_alphanumeric(),
        _ => false,
    }
}

/// Given which bytes of the folded text are hidden, hides the bytes of `text` that they came from, and those between.
pub fn hide_sources(text: &[u8], hidden_when_folded: &[bool], hidden: &mut [bool]) {
    let (mut at, mut hidden_up_to) = (0, None);
    each_kept(text, |character, source| {
        if hidden_when_folded[at] {
            hidden[hidden_up_to.unwrap_or(source.start)..source.end].fill(true);
        }
        hidden_up_to = hidden_when_folded[at].then_some(source.end);
        at += character.len_utf8();
    });
}

/// Gives each character that folding keeps, in lower case, with where it came from.
fn each_kept(text: &[u8], mut emit: impl FnMut(char, Range<usize>)) {
    let mut offset = 0;
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            let source = offset..offset + character.len_utf8();
            offset = source.end;
            if !is_separator(character) {
                emit(lower_case(character), source);
            }
        }
        offset += chunk.invalid().len();
    }
}

fn is_separator(character: char) -> bool {
    // A plus is a space in a form. The rest are Unicode's hyphens, dashes and spaces of no width.
    character.is_whitespace()
        || matches!(character, '-' | '+' | '\u{AD}' | '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{200B}' | '\u{2060}')
}

fn lower_case(character: char) -> char {
    match character {
        _ if character.is_ascii() => character.to_ascii_lowercase(),
        'ς' => 'σ',
        _ => character.to_lowercase().next().unwrap_or(character),
    }
}

/// Scripts without letter case mostly run words or their particles together, so each of their characters stands alone.
fn forms_words(lower_case: char) -> bool {
    lower_case.is_lowercase() || lower_case.is_numeric()
}
