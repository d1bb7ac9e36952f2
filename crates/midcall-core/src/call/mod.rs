//! One conversation: its fixed facts and its variables.

mod record;
mod sensitive;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::record::{CallPatch, CallRecord, Channel, Direction, NewCall};
use crate::id::{Id, Time};
use crate::json;
use crate::mask::Masker;
use crate::time::Locale;

/// A call's variables, by name.
pub type Vars = BTreeMap<String, Value>;

/// The most that a call's variables may take, names included.
pub const MAX_VARS_BYTES: usize = 256 << 10;
/// The largest call number, which JavaScript still holds exactly.
pub const MAX_NUMBER: u64 = (1 << 53) - 1;
const BUILT_IN: [&str; 3] = ["call_id", "from_number", "to_number"];

/// A call's facts and variables. This is a stored format: fields may be added, with defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallState {
    pub key: Id,
    pub record: CallRecord,
    /// Tells a retry of the request that started the call from a clash of ids.
    pub fingerprint: i64,
    /// Whether it skips `call_start` and `call_end` tools.
    pub without_triggers: bool,
    /// For each variable that an answer set, the tool that gave the answer.
    stored_by: BTreeMap<String, String>,
    /// The variables that read `***` in the log.
    sensitive: BTreeSet<String>,
    /// Every sensitive value that the call has met, to be masked wherever it turns up.
    sensitive_values: Vec<Value>,
    /// The variables that a credential uses, which are kept out of `record.vars`.
    secrets: Vars,
    /// The latest values that those variables no longer have, oldest first. They may be valid still.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    former_secrets: Vec<Value>,
    /// What the clock's variables are read from. Without it they are unset.
    #[serde(skip)]
    pub moment: Option<Moment>,
    #[serde(skip)]
    masker: OnceLock<Option<Arc<Masker>>>,
    #[serde(skip)]
    secret_masker: OnceLock<Option<Arc<Masker>>>,
}

/// The values of the built-in variables that differ from one use to the next.
#[derive(Clone, Debug)]
pub struct Moment {
    pub now: Time,
    pub idempotency_key: Option<String>,
}

/// What a response yielded for one of the tool's `response_vars`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub name: String,
    pub value: Option<Value>,
    pub sensitive: bool,
}

/// Why a request to start or change a call is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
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
    #[error("{0}")]
    Locale(String),
}

/// Checks short text that is stored in the clear and searched.
pub fn check_label(field: &'static str, text: Option<&str>) -> Result<(), CallError> {
    let is_invalid = text.is_some_and(|text| text.len() > 256 || text.contains(char::is_control));
    if is_invalid { Err(CallError::Label(field)) } else { Ok(()) }
}

/// Whether a call may have this id.
pub fn is_call_id(id: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
    id.len() <= 128 && id.bytes().all(allowed) && id.bytes().any(|byte| byte != b'.')
}

/// Whether this variable comes from the call's facts, and so cannot be set.
pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.contains(&name)
}

impl CallState {
    /// Starts a call. `random` stands in for the UUID and the number where the runtime gave none.
    pub fn start(key: Id, tenant_id: &str, new: NewCall, random: uuid::Uuid) -> Result<Self, CallError> {
        let id = new.id.unwrap_or_else(|| random.to_string());
        let (_, random_bits) = random.as_u64_pair();
        let number = new.number.unwrap_or((random_bits & MAX_NUMBER).max(1));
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
        Locale::check(new.timezone.as_deref(), new.language.as_deref()).map_err(CallError::Locale)?;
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
            timezone: new.timezone,
            language: new.language,
            turn: 1,
            created_at: key.time(),
            ..CallRecord::default()
        };
        let mut call = Self { key, record, without_triggers: new.triggers == Some(false), ..Self::default() };
        call.patch(CallPatch { vars: new.vars, metadata: new.metadata, turn: None })?;
        Ok(call)
    }

    /// Applies a patch. After an error the call is half changed, and must be dropped.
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

    /// The value of `{{name}}`.
    pub fn variable(&self, name: &str) -> Option<Cow<'_, Value>> {
        let text = |text: Option<&String>| text.map(|text| Cow::Owned(Value::String(text.clone())));
        // A carrier may give a withheld number as empty text, and many APIs take an empty filter for none.
        let number = |number: Option<&String>| text(number.filter(|number| !number.trim().is_empty()));
        match name {
            "call_id" => text(Some(&self.record.id)),
            "from_number" => number(self.record.from_number.as_ref()),
            "to_number" => number(self.record.to_number.as_ref()),
            _ => match (self.record.vars.get(name).or_else(|| self.secrets.get(name)), &self.moment) {
                (Some(value), _) => Some(Cow::Borrowed(value)),
                (None, Some(moment)) if name == "idempotency_key" => text(moment.idempotency_key.as_ref()),
                (None, Some(moment)) => text(Locale::of(&self.record).variable(name, moment.now).as_ref()),
                (None, None) => None,
            },
        }
    }

    /// A copy of a variable's value.
    pub fn own_variable(&self, name: &str) -> Option<Value> {
        self.variable(name).map(Cow::into_owned)
    }

    /// Gives a variable another value, or with null none, in a copy of the call that one invocation sees.
    pub fn substitute(&mut self, name: &str, value: Value) {
        let was_secret = self.retire_secret(name);
        let variables = if was_secret { &mut self.secrets } else { &mut self.record.vars };
        match value {
            Value::Null => variables.remove(name),
            value => variables.insert(name.to_owned(), value),
        };
    }

    /// The tool from whose answer the variable's value came.
    pub fn setter_of(&self, name: &str) -> Option<&str> {
        self.stored_by.get(name).map(String::as_str)
    }

    /// Whether the variable's value came from an answer of this tool.
    pub fn was_set_by(&self, name: &str, tool: &str) -> bool {
        self.setter_of(name) == Some(tool)
    }

    /// Replaces a variable with what `tool` found. A value that there is no room for is dropped, from `found` too.
    pub fn store(&mut self, tool: &str, found: &mut Found) {
        let Found { name, value, sensitive } = found;
        self.remove(name);
        value.take_if(|value| self.vars_bytes() + size_of_variable((name, value)) > MAX_VARS_BYTES);
        let Some(value) = value else { return };
        if *sensitive {
            self.sensitive.insert(name.clone());
            self.remember_sensitive([value.clone()]);
        }
        self.stored_by.insert(name.clone(), tool.to_owned());
        self.record.vars.insert(name.clone(), value.clone());
    }

    /// Roughly the bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        let values = self.record.metadata.values().chain(&self.sensitive_values).chain(&self.former_secrets);
        size_of::<Self>() + self.vars_bytes() + values.map(weight_of).sum::<usize>()
    }

    fn remove(&mut self, name: &str) {
        self.record.vars.remove(name);
        self.retire_secret(name);
        self.stored_by.remove(name);
        self.sensitive.remove(name);
    }

    fn vars_bytes(&self) -> usize {
        self.record.vars.iter().chain(&self.secrets).map(size_of_variable).sum()
    }
}

/// Roughly the bytes that a value takes in memory.
pub fn weight_of(value: &Value) -> usize {
    let held = match value {
        Value::Array(items) => items.iter().map(weight_of).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + weight_of(field)).sum(),
        Value::String(text) => text.len(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    size_of::<Value>() + held
}

fn size_of_variable((name, value): (&String, &Value)) -> usize {
    name.len() + json::as_text(value).len()
}
