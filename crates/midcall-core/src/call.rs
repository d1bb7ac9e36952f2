//! One conversation: its fixed facts and its variables.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::id::{Id, Time};
use crate::json;
use crate::mask::MASK;

pub type Vars = BTreeMap<String, Value>;

pub const MAX_VARS_BYTES: usize = 256 << 10;
pub const MAX_NUMBER: u64 = (1 << 53) - 1;
const BUILT_IN: [&str; 3] = ["call_id", "from_number", "to_number"];
const CANCEL_HOLDS: Duration = Duration::from_secs(10);
const MAX_HELD_CANCELS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    #[default]
    Phone,
    Web,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    Inbound,
    Outbound,
}

/// What a runtime says of a call that it starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCall {
    #[schemars(regex(pattern = r"^[A-Za-z0-9._:-]{1,128}$"))]
    pub id: Option<String>,
    #[schemars(range(min = 1, max = MAX_NUMBER))]
    pub number: Option<u64>,
    pub agent: Option<String>,
    pub channel: Option<Channel>,
    pub direction: Option<Direction>,
    pub jurisdiction: Option<String>,
    pub from_number: Option<String>,
    pub to_number: Option<String>,
    pub origin_domain: Option<String>,
    pub vars: Option<Vars>,
    pub metadata: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallPatch {
    /// Merged into the call's variables. Null removes one.
    pub vars: Option<Vars>,
    pub metadata: Option<Map<String, Value>>,
    #[schemars(range(min = 1))]
    pub turn: Option<u32>,
}

/// What the API shows of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallRecord {
    pub id: String,
    pub uuid: String,
    pub number: u64,
    pub tenant_id: String,
    pub agent: Option<String>,
    pub channel: Channel,
    pub direction: Direction,
    pub jurisdiction: Option<String>,
    pub from_number: Option<String>,
    pub to_number: Option<String>,
    pub origin_domain: Option<String>,
    /// An IANA name.
    pub timezone: Option<String>,
    /// A BCP 47 tag.
    pub language: Option<String>,
    pub turn: u32,
    pub vars: Vars,
    /// Its keys are sorted, ready for a canonical body.
    pub metadata: Map<String, Value>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub key: Id,
    /// Grows with every change, so that a cache can tell which copy is newer.
    pub version: i64,
    pub record: CallRecord,
    /// Tells a retry of the request that started the call from a clash of ids.
    pub fingerprint: i64,
    /// Variables that a `call_start` read has yet to set, and until when they are worth waiting for.
    pub awaited: BTreeMap<String, Time>,
    stored_by: BTreeMap<String, String>,
    sensitive: BTreeSet<String>,
    held_cancels: Vec<(String, Time)>,
}

/// What a response yielded for one of the tool's `response_vars`.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub name: String,
    pub value: Option<Value>,
    pub sensitive: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    #[error("`id` must be 1 to 128 of the characters A-Z a-z 0-9 . _ : - and not only dots")]
    Id,
    #[error("`number` must be a positive integer below 2^53")]
    Number,
    #[error("`turn` counts from 1")]
    Turn,
    #[error("`{0}` must be at most 256 bytes, with no control characters")]
    Label(&'static str),
    #[error("the variable `{0}` must be a string, a number or a boolean")]
    Variable(String),
    #[error("a call holds at most 256 KiB of variables")]
    TooManyVariables,
}

/// Checks short text that is stored in the clear and searched.
pub fn check_label(field: &'static str, text: Option<&str>) -> Result<(), CallError> {
    let bad = text.is_some_and(|text| text.len() > 256 || text.contains(char::is_control));
    if bad { Err(CallError::Label(field)) } else { Ok(()) }
}

pub fn is_call_id(id: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
    id.len() <= 128 && id.bytes().all(allowed) && id.bytes().any(|byte| byte != b'.')
}

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.contains(&name)
}

impl Call {
    /// `random` stands in for the UUID and the number where the runtime gave none.
    pub fn start(key: Id, tenant_id: &str, new: NewCall, random: uuid::Uuid) -> Result<Self, CallError> {
        let id = new.id.unwrap_or_else(|| random.to_string());
        let number = new.number.unwrap_or((random.as_u64_pair().1 & MAX_NUMBER).max(1));
        if !is_call_id(&id) {
            return Err(CallError::Id);
        }
        if !(1..=MAX_NUMBER).contains(&number) {
            return Err(CallError::Number);
        }
        check_label("agent", new.agent.as_deref())?;
        check_label("jurisdiction", new.jurisdiction.as_deref())?;
        check_label("from_number", new.from_number.as_deref())?;
        check_label("to_number", new.to_number.as_deref())?;
        check_label("origin_domain", new.origin_domain.as_deref())?;
        let record = CallRecord {
            uuid: if id.parse::<uuid::fmt::Hyphenated>().is_ok() { id.clone() } else { random.to_string() },
            id,
            number,
            tenant_id: tenant_id.to_owned(),
            agent: new.agent,
            channel: new.channel.unwrap_or_default(),
            direction: new.direction.unwrap_or_default(),
            jurisdiction: new.jurisdiction,
            from_number: new.from_number,
            to_number: new.to_number,
            origin_domain: new.origin_domain,
            turn: 1,
            created_at: key.time(),
            ..CallRecord::default()
        };
        let mut call = Self { key, record, ..Self::default() };
        call.patch(CallPatch { vars: new.vars, metadata: new.metadata, turn: None })?;
        Ok(call)
    }

    /// After an error the call is half changed, and must be dropped.
    pub fn patch(&mut self, patch: CallPatch) -> Result<(), CallError> {
        if patch.turn == Some(0) {
            return Err(CallError::Turn);
        }
        self.record.turn = patch.turn.unwrap_or(self.record.turn);
        if let Some(mut metadata) = patch.metadata {
            metadata.sort_keys();
            metadata.values_mut().for_each(Value::sort_all_objects);
            self.record.metadata = metadata;
        }
        for (name, value) in patch.vars.into_iter().flatten().filter(|(name, _)| !is_built_in(name)) {
            self.remove(&name);
            match value {
                Value::Null => {}
                value if json::is_scalar(&value) => drop(self.record.vars.insert(name, value)),
                _ => return Err(CallError::Variable(json::prefix(&name, 64).to_owned())),
            }
        }
        if self.vars_bytes() <= MAX_VARS_BYTES { Ok(()) } else { Err(CallError::TooManyVariables) }
    }

    pub fn variable(&self, name: &str) -> Option<Cow<'_, Value>> {
        let text = |text: Option<&String>| text.map(|text| Cow::Owned(Value::String(text.clone())));
        match name {
            "call_id" => text(Some(&self.record.id)),
            "from_number" => text(self.record.from_number.as_ref()),
            "to_number" => text(self.record.to_number.as_ref()),
            _ => self.record.vars.get(name).map(Cow::Borrowed),
        }
    }

    /// Stores what `tool` found, and gives the variables that it set.
    ///
    /// Where it found nothing, its own earlier value goes, so that a second lookup never leaves the first one's id.
    pub fn absorb(&mut self, tool: &str, found: &[Found]) -> Vars {
        for Found { name, .. } in found {
            if self.stored_by.get(name).is_some_and(|owner| owner == tool) {
                self.remove(name);
            }
        }
        let (mut set, mut bytes) = (Vars::new(), self.vars_bytes());
        for Found { name, value, sensitive } in found {
            let Some(value) = value else { continue };
            let replaced = self.record.vars.get(name).map_or(0, |old| size_of_variable((name, old)));
            let with_it = bytes - replaced + size_of_variable((name, value));
            if with_it > MAX_VARS_BYTES {
                continue;
            }
            bytes = with_it;
            self.record.vars.insert(name.clone(), value.clone());
            self.stored_by.insert(name.clone(), tool.to_owned());
            if *sensitive {
                self.sensitive.insert(name.clone());
            }
            set.insert(name.clone(), value.clone());
        }
        set
    }

    pub fn mark_sensitive(&mut self, name: &str) {
        if self.record.vars.contains_key(name) {
            self.sensitive.insert(name.to_owned());
        }
    }

    pub fn sensitive_values(&self) -> impl Iterator<Item = &Value> {
        self.sensitive.iter().filter_map(|name| self.record.vars.get(name))
    }

    /// The call as a log or a listing may show it.
    pub fn concealed(&self) -> Cow<'_, Self> {
        let mut shown = Cow::Borrowed(self);
        for name in &self.sensitive {
            shown.to_mut().record.vars.insert(name.clone(), MASK.into());
        }
        shown
    }

    /// Keeps a cancel that came before its invocation.
    pub fn hold_cancel(&mut self, tool_call_id: &str, now: Time) {
        self.held_cancels.retain(|(held, until)| *until > now && held != tool_call_id);
        self.held_cancels.insert(0, (tool_call_id.to_owned(), now + CANCEL_HOLDS));
        self.held_cancels.truncate(MAX_HELD_CANCELS);
    }

    pub fn holds_cancel(&self, tool_call_id: &str, now: Time) -> bool {
        self.held_cancels.iter().any(|(held, until)| held == tool_call_id && *until > now)
    }

    /// Whether it was held.
    pub fn release_cancel(&mut self, tool_call_id: &str) -> bool {
        self.held_cancels.extract_if(.., |(held, _)| held == tool_call_id).count() > 0
    }

    fn remove(&mut self, name: &str) {
        self.record.vars.remove(name);
        self.stored_by.remove(name);
        self.sensitive.remove(name);
    }

    fn vars_bytes(&self) -> usize {
        self.record.vars.iter().map(size_of_variable).sum()
    }
}

fn size_of_variable((name, value): (&String, &Value)) -> usize {
    name.len() + json::as_text(value).len()
}
