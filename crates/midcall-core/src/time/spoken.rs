//! Dates and times written out for a voice to say.

use std::cell::RefCell;

use icu_calendar::Gregorian;
use icu_datetime::fieldsets::{E, YMDE, YMDET};
use icu_datetime::options::TimePrecision;
use icu_datetime::{DateTimeFormatterPreferences, FixedCalendarDateTimeFormatter as Formatter, input};
use icu_locale_core::locale;
use jiff::civil::Date;

use super::{Locale, WrittenTime};

struct DateTimeFormatter {
    language: Option<DateTimeFormatterPreferences>,
    precision: TimePrecision,
    formatter: Formatter<Gregorian, YMDET>,
}

thread_local! {
    /// Kept, since making one loads its language's patterns and names.
    static LATEST_FORMATTER: RefCell<Option<DateTimeFormatter>> = const { RefCell::new(None) };
}

impl Locale {
    /// As in "Tuesday, January 5, 2027".
    pub fn say_date(&self, date: Date) -> Option<String> {
        let formatter = Formatter::try_new(self.spoken_language(), YMDE::long()).ok()?;
        Some(with_plain_spaces(formatter.format(&gregorian(date)?)))
    }

    /// As in "Tuesday, January 5, 2027 at 2:00 PM". In a call with no zone, the time is said as it was written.
    pub fn say_date_time(&self, time: WrittenTime) -> Option<String> {
        let local = match (time.instant(), &self.zone) {
            (Some(instant), Some(_)) => self.wall_clock(instant),
            _ => time.local,
        };
        let [hour, minute, second] = [local.hour(), local.minute(), local.second()].map(i8::unsigned_abs);
        let precision = if second == 0 { TimePrecision::Minute } else { TimePrecision::Second };
        let time = input::Time::try_new(hour, minute, second, 0).ok()?;
        let date_time = input::DateTime { date: gregorian(local.date())?, time };
        LATEST_FORMATTER.with_borrow_mut(|latest| {
            let language = self.language;
            latest.take_if(|latest| latest.language != language || latest.precision != precision);
            if latest.is_none() {
                let fields = YMDET::long().with_time_precision(precision);
                let formatter = Formatter::try_new(self.spoken_language(), fields).ok()?;
                *latest = Some(DateTimeFormatter { language, precision, formatter });
            }
            Some(with_plain_spaces(latest.as_ref()?.formatter.format(&date_time)))
        })
    }

    pub(super) fn say_weekday(&self, date: Date) -> Option<String> {
        weekday_in(self.spoken_language(), date)
    }

    /// English stands in for a language that has no names for days and months, which would be said as "M01".
    fn spoken_language(&self) -> DateTimeFormatterPreferences {
        let has_names = |language: &DateTimeFormatterPreferences| {
            weekday_in(*language, jiff::civil::date(2000, 1, 4)).is_some_and(|tuesday| tuesday != "Tue")
        };
        self.language.filter(has_names).unwrap_or_else(|| locale!("en").into())
    }
}

fn weekday_in(language: DateTimeFormatterPreferences, date: Date) -> Option<String> {
    let formatter = Formatter::<Gregorian, _>::try_new(language, E::long()).ok()?;
    Some(formatter.format(&gregorian(date)?).to_string())
}

fn gregorian(date: Date) -> Option<input::Date<Gregorian>> {
    input::Date::try_new_gregorian(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs()).ok()
}

/// Typeset times hold no-break spaces, which some speech engines stumble on.
fn with_plain_spaces(text: impl ToString) -> String {
    text.to_string().replace(['\u{202f}', '\u{a0}'], " ")
}
