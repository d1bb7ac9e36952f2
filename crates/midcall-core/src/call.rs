//! One conversation: its fixed facts and its variables.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::catalog::Catalog;
use crate::id::{Id, Time};
use crate::json;
use crate::mask::{MASK, Masker};
use crate::time::Locale;

pub type Vars = BTreeMap<String, Value>;

pub const MAX_VARS_BYTES: usize = 256 << 10;
pub const MAX_NUMBER: u64 = (1 << 53) - 1;
const BUILT_IN: [&str; 3] = ["call_id", "from_number", "to_number"];
/// Past this, the masker hides all text, and no more values need be kept.
const MAX_SENSITIVE_BYTES: usize = 257 << 10;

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
    /// An IANA name. The tenant's setting by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// A BCP 47 tag. The tenant's setting by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// False runs no `call_start` or `call_end` tool, as suits a trial of one tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triggers: Option<bool>,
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

/// A call's facts and variables. This is a stored format: fields may be added, with defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub key: Id,
    pub record: CallRecord,
    /// Tells a retry of the request that started the call from a clash of ids.
    pub fingerprint: i64,
    /// It runs no tool by itself.
    pub without_triggers: bool,
    /// For each variable that an answer set, the tool.
    stored_by: BTreeMap<String, String>,
    /// The variables that read `***` in the log.
    sensitive: BTreeSet<String>,
    /// Every sensitive value that the call has met, to be masked wherever it turns up.
    sensitive_values: Vec<Value>,
    /// The variables that a credential uses, which are kept out of `record.vars`.
    secrets: Vars,
    /// What the clock's variables are read from. Without it they are unset.
    #[serde(skip)]
    pub moment: Option<Moment>,
    #[serde(skip)]
    masker: OnceLock<Option<Arc<Masker>>>,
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

    /// The value of `{{name}}`.
    pub fn variable(&self, name: &str) -> Option<Cow<'_, Value>> {
        let text = |text: Option<&String>| text.map(|text| Cow::Owned(Value::String(text.clone())));
        match name {
            "call_id" => text(Some(&self.record.id)),
            "from_number" => text(self.record.from_number.as_ref()),
            "to_number" => text(self.record.to_number.as_ref()),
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
        let variables = if self.is_secret(name) { &mut self.secrets } else { &mut self.record.vars };
        match value {
            Value::Null => variables.remove(name),
            value => variables.insert(name.to_owned(), value),
        };
    }

    pub fn was_set_by(&self, name: &str, tool: &str) -> bool {
        self.stored_by.get(name).is_some_and(|setter| setter == tool)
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

    /// Whether [`protect`](Self::protect) would change anything.
    pub fn needs_protecting(&self, catalog: &Catalog) -> bool {
        let is_exposed = |name: &String| self.record.vars.contains_key(name);
        let mut sensitive = catalog.sensitive_variables().iter();
        catalog.secret_variables().iter().any(is_exposed)
            || sensitive.any(|name| is_exposed(name) && !self.sensitive.contains(name))
    }

    /// Hides the variables that some tool sends as a `sensitive` argument or in a credential, since every other tool's
    /// request and entry would show them.
    pub fn protect(&mut self, catalog: &Catalog) {
        for name in catalog.sensitive_variables() {
            if let Some(value) = self.record.vars.get(name).cloned() {
                self.sensitive.insert(name.clone());
                self.remember_sensitive([value]);
            }
        }
        for name in catalog.secret_variables() {
            if let Some(value) = self.record.vars.remove(name) {
                self.sensitive.remove(name);
                self.secrets.insert(name.clone(), value.clone());
                self.remember_sensitive([value]);
            }
        }
    }

    /// Whether a credential uses this variable.
    pub fn is_secret(&self, name: &str) -> bool {
        self.secrets.contains_key(name)
    }

    /// The values of the variables that credentials use.
    pub fn secret_values(&self) -> impl Iterator<Item = &Value> {
        self.secrets.values()
    }

    /// Every sensitive value that the call has met.
    pub fn sensitive_values(&self) -> impl Iterator<Item = &Value> {
        self.sensitive_values.iter().chain(self.sensitive.iter().filter_map(|name| self.record.vars.get(name)))
    }

    /// Whether this variable reads `***` in the log.
    pub fn conceals(&self, name: &str) -> bool {
        self.sensitive.contains(name) || self.is_secret(name)
    }

    /// Masks these values for the rest of the call.
    pub fn remember_sensitive(&mut self, values: impl IntoIterator<Item = Value>) {
        let mut known: BTreeSet<_> =
            self.sensitive_values.iter().map(|value| json::as_text(value).into_owned()).collect();
        let mut bytes: usize = known.iter().map(String::len).sum();
        for value in values {
            let text = json::as_text(&value).into_owned();
            let length = text.len();
            if bytes <= MAX_SENSITIVE_BYTES && known.insert(text) {
                bytes += length;
                self.sensitive_values.push(value);
            }
        }
        self.masker = OnceLock::new();
    }

    /// Whether [`remember_sensitive`](Self::remember_sensitive) has had these. A long list is not searched.
    pub fn masks_all(&self, values: &[Value]) -> bool {
        values.len() <= 16 && values.iter().all(|value| self.sensitive_values.contains(value))
    }

    /// Finds the call's sensitive values, if it has any.
    pub fn masker(&self) -> Option<&Arc<Masker>> {
        let build = || {
            let mut values = self.sensitive_values().peekable();
            values.peek().is_some().then(|| Arc::new(Masker::for_sensitive(values)))
        };
        self.masker.get_or_init(build).as_ref()
    }

    /// The call as text for a model or a caller may use it.
    pub fn without_secrets(&self) -> Cow<'_, Self> {
        let mut shown = Cow::Borrowed(self);
        if !self.secrets.is_empty() {
            shown.to_mut().secrets.values_mut().for_each(|value| *value = MASK.into());
        }
        shown
    }

    /// The call as a log or a listing may show it.
    pub fn concealed(&self) -> Cow<'_, Self> {
        let mut shown = self.without_secrets();
        if let Some(masker) = self.masker() {
            let CallRecord { vars, metadata, .. } = &mut shown.to_mut().record;
            vars.values_mut().chain(metadata.values_mut()).for_each(|value| masker.value(value));
            *metadata =
                std::mem::take(metadata).into_iter().map(|(key, value)| (masker.text(&key).into(), value)).collect();
            vars.extend(self.sensitive.iter().map(|name| (name.clone(), MASK.into())));
        }
        shown
    }

    /// What the API shows of the call.
    pub fn shown(&self) -> CallRecord {
        let mut record = self.concealed().record.clone();
        record.vars.extend(self.secrets.keys().map(|name| (name.clone(), MASK.into())));
        record
    }

    /// Masks for good what is sensitive, once the call is long over.
    pub fn forget_sensitive(&mut self) {
        *self =
            Self { key: self.key, record: self.shown(), without_triggers: self.without_triggers, ..Self::default() };
    }

    /// Roughly the bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        let values = self.record.metadata.values().chain(&self.sensitive_values);
        size_of::<Self>() + self.vars_bytes() + values.map(weight_of).sum::<usize>()
    }

    fn remove(&mut self, name: &str) {
        self.record.vars.remove(name);
        self.secrets.remove(name);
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
