//! A tool's dates and times, between the model, the endpoint and the caller's ear.

use serde_json::Value;

use super::Tool;
use crate::arguments::Format;
use crate::call::CallState;
use crate::json;
use crate::outcome::{Code, Failure};
use crate::spec::Times;
use crate::template::{Arguments, MAX_SAID_CHARACTERS, Part, Template};
use crate::time::{self, Locale, WrittenTime};

impl Tool {
    /// With `times`, gives each date-time that has no offset the zone's. Refuses one that a clock change skips or repeats.
    pub fn localize(&self, arguments: &mut Arguments, locale: &Locale) -> Result<(), Failure> {
        let Some(times) = self.times else { return Ok(()) };
        let mut refusal = None;
        self.parameters.each_date_time(arguments, |name, time| {
            let resolved = match time.instant() {
                // An endpoint that takes no offset could not tell the two passes of a repeated hour apart.
                Some(instant) if times == Times::Local => locale.resolve(locale.wall_clock(instant)),
                Some(instant) => Ok(instant),
                None => locale.resolve(time.local),
            };
            if let Err(problem) = resolved {
                let name = json::prefix(name, 64);
                refusal = Some(format!("Nothing was sent. The time in `{name}` {problem}. Ask for another time."));
            }
            resolved.ok().filter(|_| time.offset.is_none()).map(|instant| locale.with_offset(instant).into())
        });
        refusal.map_or(Ok(()), |message| Err(Failure::new(Code::InvalidArguments, message)))
    }

    /// With `times`, writes each date-time as the endpoint does, hidden ones included.
    pub fn for_endpoint(&self, arguments: &mut Arguments, locale: &Locale) {
        if let Some(times) = self.times {
            self.parameters.each_date_time(arguments, |_, time| Some(locale.write(locale.instant_of(time)?, times)));
        }
    }

    /// Fills in a line to say. Dates are written out, and what is absent or unset is empty.
    pub fn say(&self, line: &Template, arguments: &Arguments, call: &CallState) -> String {
        let arguments = self.with_hidden(arguments, call);
        let (mut said, mut room) = (String::new(), MAX_SAID_CHARACTERS);
        for part in &line.0 {
            match part {
                Part::Argument(name) => {
                    let words = arguments.get(name).map(|value| self.say_argument(name, value, call));
                    said.push_str(crate::template::take_within(&words.unwrap_or_default(), &mut room));
                }
                other => other.say_into(&mut said, call, &mut room),
            }
        }
        said
    }

    fn say_argument(&self, name: &str, value: &Value, call: &CallState) -> String {
        let (mut value, locale) = (value.clone(), Locale::of(&call.record));
        self.parameters.rewrite(Format::DateTime, name, &mut value, |text| {
            let time = WrittenTime::parse(text)?;
            let words = if time.is_date_of_birth(name) {
                locale.say_date(time.local.date())
            } else {
                locale.say_date_time(time)
            };
            words.map(Value::from)
        });
        self.parameters
            .rewrite(Format::Date, name, &mut value, |text| locale.say_date(time::parse_date(text)?).map(Value::from));
        match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            Value::Array(items) => items.iter().map(json::as_text).collect::<Vec<_>>().join(", "),
            other => json::text(&other),
        }
    }
}
