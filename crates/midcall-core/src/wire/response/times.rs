//! An answer's times: read as its endpoint writes them, and shown in the call's zone.

use jiff::tz::Offset;

use crate::json::Node;
use crate::spec::Times;
use crate::time::{Locale, WrittenTime};

/// The length of `2027-01-05T19:00`.
const SHORTEST: usize = 16;
const PUNCTUATION: [char; 8] = ['.', ',', ';', '(', ')', '"', '!', '?'];

/// How the times in an answer are rewritten for one reader. The default one leaves them as they are.
#[derive(Clone, Copy, Default)]
pub struct Retiming<'a> {
    /// How the endpoint writes them. With `utc`, a time that has no offset is in UTC.
    pub written: Option<Times>,
    /// In whose zone they are shown. Without one, a time in UTC only gains the `Z` that it lacked.
    pub locale: Option<&'a Locale>,
}

impl Retiming<'_> {
    pub fn changes_nothing(self) -> bool {
        self.locale.is_none() && self.written != Some(Times::Utc)
    }

    /// How this field's own value is rewritten, if it is a date of birth: without the call's zone.
    pub fn for_date_of_birth(self, key: Node, value: Node) -> Option<Self> {
        self.locale?;
        let time = WrittenTime::parse(&value.as_text()?)?;
        time.is_date_of_birth(&key.as_text()?).then_some(Self { locale: None, ..self })
    }

    /// None if the text holds no time to rewrite. One that is only part of a word, as in an id or an address, is left as
    /// it is, since the model may have to give that word back.
    pub fn text(self, text: &str) -> Option<String> {
        if self.changes_nothing() || text.len() < SHORTEST || !text.contains(':') {
            return None;
        }
        // RFC 3339 allows a space between the date and the time, which only a whole value can show.
        if let Some(time) = WrittenTime::parse(text) {
            return self.time(time);
        }
        let mut changed = String::new();
        for piece in text.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end().trim_matches(PUNCTUATION);
            match WrittenTime::parse(word).and_then(|time| self.time(time)) {
                Some(time) => changed.push_str(&piece.replacen(word, &time, 1)),
                None => changed.push_str(piece),
            }
        }
        (changed != text).then_some(changed)
    }

    fn time(self, time: WrittenTime) -> Option<String> {
        let implied = (self.written == Some(Times::Utc)).then_some(Offset::UTC);
        let instant = WrittenTime { offset: time.offset.or(implied), ..time }.instant()?;
        match self.locale {
            Some(locale) => Some(locale.with_offset(instant)),
            None => time.offset.is_none().then(|| instant.to_string()),
        }
    }
}
