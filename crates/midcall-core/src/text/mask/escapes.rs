//! Undoing the escapes in which an endpoint may echo a value: JSON's, XML's and a URL's, in any mixture.

use std::ops::Range;

use memchr::{memchr_iter, memchr3_iter};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::BytesRef;

/// As in `#x0010FFFF;`.
const LONGEST_REFERENCE: usize = 11;

/// Where an escape may begin, in order.
fn escape_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut others = memchr3_iter(b'%', b'\\', b'+', text).peekable();
    let mut of_xml = memchr_iter(b'&', text).filter(|at| read_reference(&text[at + 1..]).is_some()).peekable();
    std::iter::from_fn(move || match of_xml.peek() {
        Some(&reference) => others.next_if(|other| *other < reference).or_else(|| of_xml.next()),
        None => others.next(),
    })
}

pub fn has_any(text: &[u8]) -> bool {
    escape_starts(text).next().is_some()
}

/// A plus counts as a space, and a run of backslashes as one, which undoes JSON within JSON too.
/// Likewise `&amp;lt;` counts as `&lt;`.
pub fn undo(text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    each_piece(text, |piece, _| plain.extend_from_slice(piece));
    plain
}

/// Given which bytes of `undo(text)` are hidden, hides the bytes of `text` that they came from.
pub fn hide_sources(text: &[u8], hidden_when_undone: &[bool], hidden: &mut [bool]) {
    let mut rest = hidden_when_undone;
    each_piece(text, |piece, source| {
        let Some(of_piece) = rest.split_off(..piece.len()) else { return };
        let is_verbatim = piece.len() == source.len();
        if is_verbatim {
            hidden[source].iter_mut().zip(of_piece).for_each(|(byte, is_hidden)| *byte |= is_hidden);
        } else if of_piece.contains(&true) {
            hidden[source].fill(true);
        }
    });
}

/// Gives each run without escapes and what each escape stands for, with where it came from.
fn each_piece(text: &[u8], mut emit: impl FnMut(&[u8], Range<usize>)) {
    let (mut at, mut buffer) = (0, [0; 4]);
    for start in escape_starts(text) {
        if start < at {
            continue;
        }
        emit(&text[at..start], at..start);
        at = start;
        let (mut meaning, mut length) = read_escape(&text[at..]);
        while matches!(meaning, Meaning::Byte(b'&') | Meaning::Character('&'))
            && let Some((character, more)) = read_reference(&text[at + length..])
        {
            (meaning, length) = (Meaning::Character(character), length + more);
        }
        let piece = match meaning {
            Meaning::Byte(b'+') | Meaning::Character('+') => b" ",
            Meaning::Byte(byte) => &[byte][..],
            Meaning::Character(character) => character.encode_utf8(&mut buffer).as_bytes(),
        };
        emit(piece, at..at + length);
        at += length;
    }
    emit(&text[at..], at..text.len());
}

enum Meaning {
    Byte(u8),
    Character(char),
}

/// What the escape at the start of `text` stands for, and its length. One that is not well formed stands for itself.
fn read_escape(text: &[u8]) -> (Meaning, usize) {
    match text[0] {
        b'%' => hex(text.get(1..3)).map_or((Meaning::Byte(b'%'), 1), |code| (Meaning::Byte(code as u8), 3)),
        b'\\' => read_json_escape(text),
        other => (Meaning::Byte(other), 1),
    }
}

/// What the XML reference stands for whose `&` came just before `text`, and the length of its rest.
fn read_reference(text: &[u8]) -> Option<(char, usize)> {
    let end = text.iter().take(LONGEST_REFERENCE).position(|byte| *byte == b';')?;
    let name = std::str::from_utf8(&text[..end]).ok()?;
    let numbered = BytesRef::new(name).resolve_char_ref().ok()?;
    Some((numbered.or_else(|| resolve_xml_entity(name)?.chars().next())?, end + 1))
}

fn read_json_escape(text: &[u8]) -> (Meaning, usize) {
    if let Some((unit, length)) = read_utf16_unit(text) {
        let is_first_half = (0xD800..0xDC00).contains(&unit);
        let second =
            read_utf16_unit(&text[length..]).filter(|(low, _)| is_first_half && (0xDC00..0xE000).contains(low));
        let units = [unit].into_iter().chain(second.map(|(low, _)| low));
        let character = char::decode_utf16(units).find_map(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER);
        return (Meaning::Character(character), length + second.map_or(0, |(_, length)| length));
    }
    let backslashes = count_backslashes(text);
    let byte = match text.get(backslashes) {
        Some(b'n') => b'\n',
        Some(b'r') => b'\r',
        Some(b't') => b'\t',
        Some(b'b') => 0x08,
        Some(b'f') => 0x0c,
        Some(&itself @ (b'"' | b'/')) => itself,
        _ => return (Meaning::Byte(b'\\'), backslashes),
    };
    (Meaning::Byte(byte), backslashes + 1)
}

/// The unit of a `\uXXXX` at the start of `text`, and the escape's length.
fn read_utf16_unit(text: &[u8]) -> Option<(u16, usize)> {
    let backslashes = count_backslashes(text);
    let digits = text[backslashes..].strip_prefix(b"u").filter(|_| backslashes > 0)?;
    Some((hex(digits.get(..4))?, backslashes + 5))
}

fn count_backslashes(text: &[u8]) -> usize {
    text.iter().take_while(|byte| **byte == b'\\').count()
}

fn hex(digits: Option<&[u8]>) -> Option<u16> {
    digits?.iter().try_fold(0, |code, digit| Some(code * 16 + char::from(*digit).to_digit(16)? as u16))
}
