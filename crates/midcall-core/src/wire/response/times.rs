//! Showing an answer's RFC 3339 times in the call's zone.

use crate::time::Locale;

/// The length of `2027-01-05T19:00Z`.
const SHORTEST: usize = 17;
const PUNCTUATION: [char; 8] = ['.', ',', ';', '(', ')', '"', '!', '?'];

/// None if the text holds no time. One that is only part of a word, as in an id or an address, is left as it is, since
/// the model may have to give that word back.
pub fn in_zone(text: &str, locale: &Locale) -> Option<String> {
    if text.len() < SHORTEST || !text.contains(':') {
        return None;
    }
    // RFC 3339 allows a space between the date and the time, which only a whole value can show.
    if let Some(local) = locale.local_time(text) {
        return Some(local);
    }
    let mut changed = String::new();
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end().trim_matches(PUNCTUATION);
        match locale.local_time(word) {
            Some(local) => changed.push_str(&piece.replacen(word, &local, 1)),
            None => changed.push_str(piece),
        }
    }
    (changed != text).then_some(changed)
}
