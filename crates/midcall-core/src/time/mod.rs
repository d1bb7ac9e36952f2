//! A call's time zone and language, and times as people and endpoints write them.
//!
//! Zones come from a database that is built into the program, so every node agrees on them.

mod spoken;
mod written;

use icu_datetime::DateTimeFormatterPreferences;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde_json::Value;

pub use self::written::{WrittenTime, parse_date, parse_time_of_day};
use crate::call::CallRecord;
use crate::fault::suggestion;
use crate::id::Time;
use crate::json;
use crate::spec::Times;

/// The variables that midcall fills in as it uses them, unless the call has its own of that name.
pub const CLOCK_VARIABLES: [&str; 4] = ["now", "today", "weekday", "idempotency_key"];

/// Whether this is one of [`CLOCK_VARIABLES`].
pub fn is_clock_variable(name: &str) -> bool {
    CLOCK_VARIABLES.contains(&name)
}

/// Where a call takes place, and in what language.
#[derive(Clone, Debug, Default)]
pub struct Locale {
    zone: Option<TimeZone>,
    /// None stands for English.
    language: Option<DateTimeFormatterPreferences>,
}

/// Why a wall-clock time names no single instant in a zone.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum LocalTimeError {
    #[error("does not exist here, since the clocks go forward then")]
    Skipped,
    #[error("comes twice here, since the clocks go back then")]
    Repeated,
    #[error("is out of range")]
    OutOfRange,
}

impl Locale {
    /// Says what is wrong with a `timezone` or a `language`.
    pub fn check(timezone: Option<&str>, language: Option<&str>) -> Result<(), String> {
        if let Some(name) = timezone.filter(|name| zone_named(name).is_none()) {
            let known: Vec<_> = jiff::tz::db().available().collect();
            let nearest = suggestion(name, known.iter().map(|name| name.as_str()));
            return Err(format!("`timezone` must be an IANA name such as America/Chicago{nearest}"));
        }
        if language.is_some_and(|tag| language_tagged(tag).is_none()) {
            return Err("`language` must be a BCP 47 tag such as en-US or nl".into());
        }
        Ok(())
    }

    /// The call's zone and language. What it lacks is UTC and English.
    pub fn of(call: &CallRecord) -> Self {
        Self {
            zone: call.timezone.as_deref().and_then(zone_named),
            language: call.language.as_deref().and_then(language_tagged),
        }
    }

    /// The value of `now`, `today` or `weekday`.
    pub fn variable(&self, name: &str, now: Time) -> Option<String> {
        let now = Timestamp::from_second(now.seconds()).ok()?;
        match name {
            "now" => Some(self.with_offset(now)),
            "today" => Some(self.wall_clock(now).date().to_string()),
            "weekday" => self.say_weekday(self.wall_clock(now).date()),
            _ => None,
        }
    }

    /// RFC 3339, with this zone's offset.
    pub fn with_offset(&self, instant: Timestamp) -> String {
        instant.display_with_offset(self.zone().to_offset(instant)).to_string()
    }

    /// The instant at which this zone's clocks show `local`.
    pub fn resolve(&self, local: DateTime) -> Result<Timestamp, LocalTimeError> {
        match self.zone().to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                offset.to_timestamp(local).map_err(|_| LocalTimeError::OutOfRange)
            }
            AmbiguousOffset::Gap { .. } => Err(LocalTimeError::Skipped),
            AmbiguousOffset::Fold { .. } => Err(LocalTimeError::Repeated),
        }
    }

    /// The instant that was meant. A time with no offset has one only if the call has a zone.
    pub fn instant_of(&self, time: WrittenTime) -> Option<Timestamp> {
        match (time.offset, &self.zone) {
            (Some(_), _) => time.instant(),
            (None, Some(_)) => self.resolve(time.local).ok(),
            (None, None) => None,
        }
    }

    /// What this zone's clocks show at `instant`.
    pub fn wall_clock(&self, instant: Timestamp) -> DateTime {
        self.zone().to_datetime(instant)
    }

    /// An instant as an endpoint writes it.
    pub fn write(&self, instant: Timestamp, times: Times) -> Value {
        match times {
            Times::Utc => instant.to_string().into(),
            Times::Local => self.wall_clock(instant).to_string().into(),
            Times::Unix => instant.as_second().into(),
            Times::UnixMs => instant.as_millisecond().into(),
        }
    }

    fn zone(&self) -> &TimeZone {
        static UTC: TimeZone = TimeZone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }
}

fn zone_named(name: &str) -> Option<TimeZone> {
    TimeZone::get(json::prefix(name.trim(), 64)).ok().filter(|zone| !zone.is_unknown())
}

/// Takes `en_US` too, as operating systems write it.
fn language_tagged(tag: &str) -> Option<DateTimeFormatterPreferences> {
    let tag = Some(tag.trim()).filter(|tag| tag.len() <= 64)?;
    Some(icu_locale_core::Locale::try_from_str(&tag.replace('_', "-")).ok()?.into())
}
