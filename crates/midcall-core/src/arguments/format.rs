//! The values of `format` that are checked, and where in the arguments they apply.

use jsonschema::{EmailOptions, ValidationOptions};
use serde_json::Value;

use super::graph::{Graph, NodeId};
use crate::call::CallRecord;
use crate::json;
use crate::time::{self, Locale, WrittenTime};

/// A format that midcall checks. Any other is only a note to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Date,
    Time,
    DateTime,
    Email,
    Uuid,
    Uri,
}

impl Format {
    /// From the value of a `format` keyword.
    pub fn named(keyword: &Value) -> Option<Self> {
        Some(match keyword.as_str()? {
            "date" => Self::Date,
            "time" => Self::Time,
            "date-time" => Self::DateTime,
            "email" => Self::Email,
            "uuid" => Self::Uuid,
            "uri" => Self::Uri,
            _ => return None,
        })
    }

    /// One spelling for all the ways to write this value. None if it is not of this format, or has no other spelling.
    pub fn canonical(self, text: &str, call: &CallRecord) -> Option<String> {
        match self {
            Self::DateTime => {
                let time = WrittenTime::parse(text)?;
                let instant = time.instant().or_else(|| Locale::of(call).instant_of(time));
                Some(instant.map_or_else(|| time.local.to_string(), |instant| instant.to_string()))
            }
            Self::Time => match time::parse_time_of_day(text)? {
                (time, Some(offset)) => Some(format!("{time}{offset}")),
                (time, None) => Some(time.to_string()),
            },
            Self::Uuid => text.parse::<uuid::fmt::Hyphenated>().ok().map(|uuid| uuid.to_string()),
            // Only the mail server knows whether letter case counts before the `@`.
            Self::Email => text.rsplit_once('@').map(|(name, domain)| format!("{name}@{}", domain.to_lowercase())),
            Self::Date | Self::Uri => None,
        }
    }

    /// What to tell a model that gave something else.
    pub(super) fn expected(self) -> &'static str {
        match self {
            Self::Date => "a real date, written YYYY-MM-DD",
            Self::Time => "a time on the 24-hour clock, written HH:MM or HH:MM:SS",
            Self::DateTime => "a real date and time, written YYYY-MM-DDTHH:MM:SS",
            Self::Email => "an email address, written name@domain with no spaces",
            Self::Uuid => "a UUID with its dashes",
            Self::Uri => "a whole URI, beginning with its scheme",
        }
    }

    /// The validator's own checks want a time's seconds and offset, and know `uuid` only in later drafts.
    pub(super) fn add_checks(options: ValidationOptions) -> ValidationOptions {
        options
            .with_email_options(EmailOptions::default().without_display_text())
            .with_format("date", |text: &str| time::parse_date(text).is_some())
            .with_format("time", |text: &str| time::parse_time_of_day(text).is_some())
            .with_format("date-time", |text: &str| WrittenTime::parse(text).is_some())
            .with_format("uuid", |text: &str| text.parse::<uuid::fmt::Hyphenated>().is_ok())
    }
}

impl Graph {
    /// Whether a value that these nodes describe may be of `format`.
    pub fn has_format(&self, ids: &[NodeId], format: Format) -> bool {
        self.family(ids).any(|node| node.format == Some(format))
    }

    /// Calls `visit` on each string within `value` that may be of `format`. `ids` describe `value`.
    pub fn each_of_format(
        &self,
        format: Format,
        value: &mut Value,
        ids: &[NodeId],
        depth: usize,
        visit: &mut dyn FnMut(&mut Value),
    ) {
        match value {
            _ if ids.is_empty() || depth > json::MAX_DEPTH => {}
            Value::String(_) if self.has_format(ids, format) => visit(value),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.each_of_format(format, item, &self.of_item(ids, index), depth + 1, visit);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.each_of_format(format, field, &self.of_field(ids, key), depth + 1, visit);
                }
            }
            _ => {}
        }
    }
}
