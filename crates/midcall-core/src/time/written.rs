//! Dates and times as JSON holds them: RFC 3339, where a time may lack its seconds or its offset.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::mask::spaced;

/// A date and a time, with the offset that was written after them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WrittenTime {
    pub local: DateTime,
    pub offset: Option<Offset>,
}

impl WrittenTime {
    /// Reads `2027-01-05T14:00`, with or without seconds and an offset.
    pub fn parse(text: &str) -> Option<Self> {
        // The parser takes more of ISO 8601 than endpoints do, such as `20270105T14` and `[Europe/Paris]`.
        if !begins_like(text, b"0000-00-00?00:00") || text.contains(['[', ',']) {
            return None;
        }
        let pieces = Pieces::parse(text).ok()?;
        Some(Self { local: pieces.date().to_datetime(pieces.time()?), offset: pieces.to_numeric_offset() })
    }

    /// Whether it is a midnight in a field such as `dob` or `birthDate`. That is only a date, which no zone may move to
    /// another day. Any other midnight may well be an evening's appointment.
    pub fn is_date_of_birth(self, field: &str) -> bool {
        self.local.time() == Time::midnight() && names_a_birth(field)
    }

    /// None without an offset.
    pub fn instant(self) -> Option<Timestamp> {
        self.offset?.to_timestamp(self.local).ok()
    }
}

fn names_a_birth(field: &str) -> bool {
    let spaced = spaced(field);
    let words: Vec<_> = spaced.split_whitespace().collect();
    matches!(
        words[..],
        [.., "dob" | "born" | "birth" | "birthdate" | "birthday" | "dateofbirth"] | [.., "birth", "date" | "day"]
    )
}

/// Reads `2027-01-05`.
pub fn parse_date(text: &str) -> Option<Date> {
    const SHAPE: &[u8] = b"0000-00-00";
    (text.len() == SHAPE.len() && begins_like(text, SHAPE)).then(|| text.parse().ok())?
}

/// Reads `14:00`, with or without seconds and an offset.
pub fn parse_time_of_day(text: &str) -> Option<(Time, Option<Offset>)> {
    let on_any_day = begins_like(text, b"00:00").then(|| format!("2000-01-01T{text}"))?;
    WrittenTime::parse(&on_any_day).map(|time| (time.local.time(), time.offset))
}

/// In `shape`, `0` stands for a digit and `?` for any byte.
fn begins_like(text: &str, shape: &[u8]) -> bool {
    let fits = |(byte, wanted): (u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'?' => true,
        _ => byte == *wanted,
    };
    text.len() >= shape.len() && text.bytes().zip(shape).all(fits)
}
