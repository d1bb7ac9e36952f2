//! When a value that the model gave is the same as one that a tool offered.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::Offset;
use serde_json::{Number, Value};

use crate::arguments::Format;
use crate::call::CallRecord;
use crate::json;
use crate::spec::Times;
use crate::time::{self, Locale, WrittenTime};

/// A value that is sought among many, with each thing that it may mean worked out once.
pub(super) struct Wanted<'a> {
    value: &'a Value,
    /// As [`json::by_meaning`] gives it, for anything but text that is no number.
    meaning: Option<Value>,
    time: Option<WrittenTime>,
    instant: Option<Timestamp>,
    time_of_day: Option<(Time, Option<Offset>)>,
    locale: &'a Locale,
}

impl<'a> Wanted<'a> {
    /// `times` says how a number is to be read as a time.
    pub fn new(value: &'a Value, times: Option<Times>, locale: &'a Locale) -> Self {
        let time = value.as_str().and_then(WrittenTime::parse);
        let instant = match (time, times, value.as_i64()) {
            (Some(time), ..) => locale.instant_of(time),
            (None, Some(Times::Unix), Some(seconds)) => Timestamp::from_second(seconds).ok(),
            (None, Some(Times::UnixMs), Some(milliseconds)) => Timestamp::from_millisecond(milliseconds).ok(),
            _ => None,
        };
        let meaning = match value {
            Value::String(_) if time.is_some() => None,
            Value::String(text) => number_in(text),
            other => Some(json::by_meaning(other)),
        };
        Self { value, meaning, time, instant, time_of_day: value.as_str().and_then(time::parse_time_of_day), locale }
    }

    /// Text agrees with text only if it is equal or the same time, since `"1.0"` and `"1"` may be two ids.
    pub fn agrees_with(&self, candidate: &Value) -> bool {
        let means_it = || self.meaning.as_ref().is_some_and(|meaning| *meaning == json::by_meaning(candidate));
        match (self.value, candidate) {
            (Value::String(wanted), Value::String(text)) => wanted == text || self.is_time_in(text),
            (Value::Number(_), Value::String(text)) => number_in(text) == self.meaning || self.is_time_in(text),
            (Value::String(_), Value::Number(number)) => means_it() || self.is_unix_time(number),
            (Value::Object(wanted), Value::Object(fields)) => wanted.len() == fields.len() && means_it(),
            (Value::Array(wanted), Value::Array(items)) => wanted.len() == items.len() && means_it(),
            (Value::Number(_), Value::Number(_)) => means_it(),
            (wanted, _) => wanted == candidate,
        }
    }

    /// The source's spelling in the argument's own type. None if the endpoint writes times in another way than the source.
    pub fn spelt_as(&self, found: &Value, times: Option<Times>) -> Option<Value> {
        match (self.value, found) {
            (Value::String(_), Value::String(text)) => {
                let suits_endpoint = match (times, times.and_then(|_| WrittenTime::parse(text))) {
                    (Some(Times::Utc), Some(time)) => time.offset == Some(Offset::UTC),
                    (Some(Times::Local), Some(time)) => time.offset.is_none(),
                    _ => true,
                };
                suits_endpoint.then(|| found.clone())
            }
            (Value::String(_), Value::Number(number)) => self.time.is_none().then(|| number.as_str().into()),
            (Value::Number(_), Value::String(text)) => text.parse().ok().map(Value::Number),
            _ => {
                let mut spelling = found.clone();
                spelling.sort_all_objects();
                Some(spelling)
            }
        }
    }

    fn is_time_in(&self, text: &str) -> bool {
        if self.time_of_day.is_some() {
            return time::parse_time_of_day(text) == self.time_of_day;
        }
        let Some(other) = WrittenTime::parse(text) else { return false };
        self.time == Some(other) || (self.instant.is_some() && self.instant == self.locale.instant_of(other))
    }

    fn is_unix_time(&self, number: &Number) -> bool {
        let Some((instant, count)) = self.instant.zip(number.as_i64()) else { return false };
        Timestamp::from_second(count).is_ok_and(|other| other == instant) || instant.as_millisecond() == count
    }
}

/// One spelling for values that agree with the same offer, whatever is offered. None for a value that has only its own.
pub(super) fn canonical(value: &Value, call: &CallRecord) -> Option<String> {
    match value {
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => Format::DateTime.canonical(text, call).or_else(|| Format::Time.canonical(text, call)),
        _ => None,
    }
}

fn number_in(text: &str) -> Option<Value> {
    Some(json::by_meaning(&Value::Number(text.parse().ok()?)))
}
