//! Compiles definitions, from a file or the API, and reports every fault in them.

mod auth;
mod defaults;
mod endpoint;
mod fields;
mod file;
mod guard;
mod identity;
mod layout;
mod links;
mod literals;
mod misplaced;
mod related;
mod response;
mod settings;
mod slips;
mod tool;
mod variables;
mod webhook;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::defaults::flatten;
pub use self::file::file;
pub use self::links::Links;
use crate::address::{self, Policy};
use crate::budget::{Budget, Exhausted};
use crate::catalog::Settings;
use crate::document::Document;
use crate::fault::{Faults, Place};
use crate::id::Time;
use crate::notice::Webhook;
use crate::request::url::UrlTemplate;
use crate::signature::{Key, Keys};
use crate::spec::{self, Retry};
use crate::template::{Environment, Hidden, Scope, Template};
use crate::tool::Tool;

/// Each one signs every attempt.
const MOST_SECRETS: usize = 10;

/// What the command line adds to a file: defaults, for one that cannot be edited, and a stricter check.
#[derive(Clone, Debug, Default)]
pub struct Fallbacks {
    pub webhook_url: Option<String>,
    pub webhook_secret: Option<String>,
    pub retry: Option<Retry>,
    /// If set, an address that is written out and that this policy blocks is a fault. So is a variable that is one slip
    /// from a known one.
    pub policy: Option<Policy>,
}

/// A signing secret that was replaced through the API, and still signs for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub secret: String,
    pub until: Time,
}

/// Reads one document, and gathers its faults.
struct Loader<'a> {
    document: &'a Document,
    /// None for what comes through the API.
    environment: Option<Environment<'a>>,
    retired: &'a [Retired],
    policy: Option<&'a Policy>,
    secrets: BTreeMap<String, String>,
    budget: &'a mut Budget,
    faults: Faults,
    /// Faults that a stored definition may have: see [`Tool::objections`].
    objections: Faults,
}

impl<'a> Loader<'a> {
    fn new(document: &'a Document, retired: &'a [Retired], budget: &'a mut Budget) -> Self {
        let (secrets, faults, objections) = Default::default();
        Self { document, environment: None, retired, policy: None, secrets, budget, faults, objections }
    }

    /// Pays for text, which is kept in several forms. Running out is reported once.
    fn afford(&mut self, bytes: usize, place: &Place) -> Option<()> {
        let paid = self.budget.spend(4 * bytes);
        if paid.is_err() && self.faults.0.iter().all(|fault| fault.message != Exhausted.to_string()) {
            self.faults.add(place.clone(), Exhausted.to_string());
        }
        paid.ok()
    }

    /// A template that may read the environment and `secrets`.
    fn template(&mut self, text: &str, place: &Place) -> Option<Template> {
        self.template_in(Scope::default(), text, place)
    }

    /// The same, in a `scope` that may allow more.
    fn template_in(&mut self, scope: Scope, text: &str, place: &Place) -> Option<Template> {
        self.afford(text.len(), place)?;
        let hidden = Some(Hidden { environment: self.environment, secrets: &self.secrets });
        let (template, errors) = Template::scan(text, Scope { arguments: scope.arguments, hidden });
        self.afford(template.fixed_bytes(), place)?;
        errors.iter().for_each(|error| self.faults.add(place.clone(), error.to_string()));
        errors.is_empty().then_some(template)
    }

    fn url(&mut self, template: &Template, place: &Place) -> Option<UrlTemplate> {
        let url = self.faults.note(place.clone(), UrlTemplate::new(template))?;
        if let (Some(policy), Some(address)) = (self.policy, url.origin.evident_address())
            && let Err(reason) = policy.check(&url.origin, address)
        {
            let flag = address::allow_flag(&url.origin);
            self.faults.add(
                place.clone(),
                format!("the address is {reason}, so requests to it are blocked; `{flag}` permits it"),
            );
        }
        Some(url)
    }

    /// Text that is the same for every call.
    fn fixed(&mut self, text: &str, place: &Place) -> Option<String> {
        let fixed = self.template(text, place)?.fixed().ok_or("this cannot hold a call's `{{variable}}`");
        self.faults.note(place.clone(), fixed)
    }

    fn keys(
        &mut self,
        secret: Option<spec::Secret>,
        place: &Place,
        key: fn(&str) -> Result<Key, &'static str>,
    ) -> Keys {
        let mut keys = Vec::new();
        let secrets = secret.map(spec::Secret::into_list).unwrap_or_default();
        if secrets.len() > MOST_SECRETS {
            self.faults.add(place.clone(), format!("at most {MOST_SECRETS} secrets can be in rotation"));
        }
        for written in secrets.iter().filter(|written| !written.is_empty()) {
            let Some(secret) = self.fixed(written, place) else { continue };
            let key = if secret.is_empty() { Err("the secret is empty") } else { key(&secret) };
            keys.extend(self.faults.note(place.clone(), key));
        }
        let retired = self.retired.iter().filter(|_| !keys.is_empty()).filter_map(|retired| {
            let mut key = key(&retired.secret).ok()?;
            key.until = Some(retired.until);
            Some(key)
        });
        let retired: Vec<_> = retired.collect();
        Keys([keys, retired].concat())
    }

    fn finish<T>(self, value: Option<T>) -> Result<T, Faults> {
        let faults = self.document.with_lines(self.faults);
        faults.or(value)?.ok_or_else(|| Faults::one(None, "the definition is incomplete"))
    }
}

fn plain_key(secret: &str) -> Result<Key, &'static str> {
    Ok(Key::new(secret))
}

/// Compiles settings from the API, beneath those of a `file`.
pub fn settings(definition: Map<String, Value>, retired: &[Retired], file: &Settings) -> Result<Settings, Faults> {
    from_api(retired, file, &mut Budget::default(), |loader| Some(loader.settings(definition, file)))
}

/// One `budget` serves all of a tenant's tools.
pub fn tool(definition: Value, retired: &[Retired], settings: &Settings, budget: &mut Budget) -> Result<Tool, Faults> {
    from_api(retired, settings, budget, |loader| loader.tool(definition, &Place::default(), settings))
}

/// Compiles an event endpoint from the API.
pub fn webhook(id: String, definition: Value, retired: &[Retired], settings: &Settings) -> Result<Webhook, Faults> {
    from_api(retired, settings, &mut Budget::default(), |loader| {
        loader.webhook(id, definition, &Place::default(), settings)
    })
}

fn from_api<T>(
    retired: &[Retired],
    settings: &Settings,
    budget: &mut Budget,
    load: impl FnOnce(&mut Loader) -> Option<T>,
) -> Result<T, Faults> {
    let document = Document::default();
    let mut loader = Loader::new(&document, retired, budget);
    loader.secrets = settings.secrets.clone();
    let loaded = load(&mut loader);
    loader.finish(loaded)
}
