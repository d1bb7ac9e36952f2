//! Keeping a call's secrets and sensitive values out of what is shown.
//!
//! A secret variable is one that a credential uses. It is kept out of `record.vars`. A sensitive one stays there, and
//! reads `***` in the log. The values of both are masked wherever else they turn up.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{CallRecord, CallState, weight_of};
use crate::catalog::Catalog;
use crate::json;
use crate::mask::{MASK, Masker};

/// Past this, the masker hides all text, and no more values need be kept.
const MAX_SENSITIVE_BYTES: usize = 257 << 10;
/// Past this, the oldest former secrets are masked for the log alone. It holds some sixty tokens of a kilobyte.
const MAX_FORMER_SECRET_BYTES: usize = 64 << 10;

impl CallState {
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
                self.retire_secret(name);
                self.secrets.insert(name.clone(), value.clone());
                self.secret_masker = OnceLock::new();
                self.remember_sensitive([value]);
            }
        }
    }

    /// Whether a credential uses this variable.
    pub fn is_secret(&self, name: &str) -> bool {
        self.secrets.contains_key(name)
    }

    /// Takes a secret variable's value away, and goes on masking it. False if there is no such variable.
    pub(super) fn retire_secret(&mut self, name: &str) -> bool {
        let Some(value) = self.secrets.remove(name) else { return false };
        self.remember_secret(value);
        true
    }

    /// Masks for everyone a value that a secret variable has had, or would have had.
    pub fn remember_secret(&mut self, value: Value) {
        self.former_secrets.retain(|former| *former != value);
        self.former_secrets.push(value);
        let mut bytes: usize = self.former_secrets.iter().map(weight_of).sum();
        while bytes > MAX_FORMER_SECRET_BYTES && self.former_secrets.len() > 1 {
            bytes -= weight_of(&self.former_secrets.remove(0));
        }
        self.secret_masker = OnceLock::new();
    }

    /// The present and former values of the variables that credentials use.
    pub fn secret_values(&self) -> impl Iterator<Item = &Value> {
        self.secrets.values().chain(&self.former_secrets)
    }

    /// Finds the [`secret_values`](Self::secret_values), if there are any.
    pub fn secret_masker(&self) -> Option<&Arc<Masker>> {
        let build = || {
            let texts: Vec<_> = self.secret_values().map(json::as_text).collect();
            (!texts.is_empty()).then(|| Arc::new(Masker::for_secrets(texts.iter().map(AsRef::as_ref))))
        };
        self.secret_masker.get_or_init(build).as_ref()
    }

    /// Every sensitive value that the call has met.
    pub fn sensitive_values(&self) -> impl Iterator<Item = &Value> {
        self.sensitive_values.iter().chain(self.sensitive.iter().filter_map(|name| self.record.vars.get(name)))
    }

    /// The present values of the variables that read `***` in the log.
    pub fn concealed_variables(&self) -> impl Iterator<Item = &Value> {
        self.sensitive.iter().filter_map(|name| self.record.vars.get(name)).chain(self.secrets.values())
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
}
