//! Times, and identifiers that sort by time.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Milliseconds since the Unix epoch. RFC 3339 text in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// Whole seconds since the Unix epoch.
    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(span.as_millis() as u64))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;
    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(span.as_millis() as u64))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl FromStr for Time {
    type Err = jiff::Error;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.parse::<jiff::Timestamp>()?.as_millisecond()))
    }
}

/// A row's key: 41 bits of milliseconds since 2026, 10 of node and 12 of sequence.
///
/// Keys in time order keep every index append-only, and make "older than" a range of keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id<const KIND: u8 = 0>(pub i64);

/// Written `inv_…`.
pub type InvocationId = Id<1>;
/// A notice's, written `evt_…`.
pub type DeliveryId = Id<2>;
/// An API key's, written `key_…`.
pub type KeyId = Id<3>;

const EPOCH_MS: i64 = 1_767_225_600_000;
const SEQUENCE_BITS: u32 = 12;
const NODE_BITS: u32 = 10;
/// How many nodes can make keys at once.
pub const NODES: i64 = 1 << NODE_BITS;

/// The count from which a node makes its keys at `time`. A node never uses a tick twice.
pub fn first_tick(time: Time) -> i64 {
    (time.0 - EPOCH_MS).max(0) << SEQUENCE_BITS
}

impl<const KIND: u8> Id<KIND> {
    const PREFIX: &str = match KIND {
        1 => "inv_",
        2 => "evt_",
        3 => "key_",
        _ => "",
    };

    /// From a node's number, and a tick that it has not used.
    pub fn new(tick: i64, node: i64) -> Self {
        let sequence = tick & ((1 << SEQUENCE_BITS) - 1);
        Self((((tick >> SEQUENCE_BITS) << NODE_BITS | node) << SEQUENCE_BITS) | sequence)
    }

    /// When it was made.
    pub fn time(self) -> Time {
        Time((self.0 >> (NODE_BITS + SEQUENCE_BITS)) + EPOCH_MS)
    }

    /// No key made at or after `time` is lower.
    pub fn first_at(time: Time) -> Self {
        Self::new(first_tick(time), 0)
    }
}

impl<const KIND: u8> fmt::Display for Id<KIND> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:016x}", Self::PREFIX, self.0)
    }
}

/// Text that is not an id of this kind.
#[derive(Debug, thiserror::Error)]
#[error("not an id that midcall made")]
pub struct BadId;

impl<const KIND: u8> FromStr for Id<KIND> {
    type Err = BadId;
    fn from_str(text: &str) -> Result<Self, BadId> {
        text.strip_prefix(Self::PREFIX).and_then(|hex| i64::from_str_radix(hex, 16).ok()).map(Self).ok_or(BadId)
    }
}

macro_rules! as_text {
    ([$($generics:tt)*] $type:ty, $name:literal, $schema:tt) => {
        impl<$($generics)*> Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de, $($generics)*> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Cow::<str>::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl<$($generics)*> JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

as_text!([] Time, "Time", {"type": "string", "format": "date-time"});
as_text!([const KIND: u8] Id<KIND>, "Id", {"type": "string"});
