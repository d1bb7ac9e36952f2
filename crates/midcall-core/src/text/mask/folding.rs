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
    /// For each byte, whether a word ends before it.
    begins_word: Vec<bool>,
}

impl Folded {
    pub fn new(text: &[u8]) -> Self {
        let mut folded = Self { bytes: Vec::with_capacity(text.len()), begins_word: Vec::with_capacity(text.len()) };
        let mut end_of_word = None;
        each_kept(text, |character, source| {
            let is_in_word = forms_words(character);
            folded.begins_word.push(!is_in_word || end_of_word != Some(source.start));
            end_of_word = is_in_word.then_some(source.end);
            if character.is_ascii() {
                folded.bytes.push(character as u8);
            } else {
                folded.bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                folded.begins_word.resize(folded.bytes.len(), false);
            }
        });
        folded
    }

    /// Whether these bytes begin and end where words do.
    pub fn is_whole_words(&self, span: &Range<usize>) -> bool {
        [span.start, span.end].iter().all(|edge| self.begins_word.get(*edge).is_none_or(|begins| *begins))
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
