//! Compiles definitions, from a file or the API, and reports every fault in them.

mod auth;
mod defaults;
mod endpoint;
mod fields;
mod file;
mod graphql;
mod guard;
mod identity;
mod layout;
mod links;
mod literals;
mod misplaced;
mod quotes;
mod related;
mod response;
mod settings;
mod slips;
mod texts;
mod tool;
mod variables;
mod webhook;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::defaults::flatten;
pub(crate) use self::defaults::with_defaults;
pub use self::file::file;
pub use self::links::Links;
pub(crate) use self::texts::{Role, each_text};
use crate::address::{self, Policy};
use crate::budget::{Budget, Exhausted};
use crate::catalog::Settings;
use crate::document::ParsedFile;
use crate::fault::{Faults, Place};
use crate::id::Time;
use crate::notice::Webhook;
use crate::request::url::UrlTemplate;
use crate::signature::{Key, Keys};
use crate::spec::{self, Retry};
use crate::template::{Dollars, Hidden, Scope, Template};
use crate::tool::Tool;

/// Each one signs every attempt.
const MOST_SECRETS: usize = 10;
/// In how many forms a definition's text is kept.
const COPIES_OF_TEXT: usize = 4;
/// The field in which a definition from the API brings the values of its `${NAME}`s. It is never shown.
pub const ENVIRONMENT: &str = "environment";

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
    document: &'a ParsedFile,
    dollars: Dollars<'a>,
    retired: &'a [Retired],
    policy: Option<&'a Policy>,
    secrets: BTreeMap<String, String>,
    budget: &'a mut Budget,
    faults: Faults,
    /// Faults that a stored definition may have: see [`Tool::objections`].
    objections: Faults,
}

impl<'a> Loader<'a> {
    fn new(document: &'a ParsedFile, retired: &'a [Retired], budget: &'a mut Budget) -> Self {
        let (secrets, faults, objections) = Default::default();
        Self { document, dollars: Dollars::Refused, retired, policy: None, secrets, budget, faults, objections }
    }

    /// Pays for text. Running out is reported once.
    fn afford(&mut self, bytes: usize, place: &Place) -> Option<()> {
        let paid = self.budget.spend(COPIES_OF_TEXT * bytes);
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
        let hidden = Some(Hidden { dollars: self.dollars, secrets: &self.secrets });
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
pub fn settings(mut definition: Map<String, Value>, retired: &[Retired], file: &Settings) -> Result<Settings, Faults> {
    let environment = take_environment(Some(&mut definition))?;
    let load = |loader: &mut Loader| Some(loader.settings(definition, file));
    let settings = from_api(&environment, retired, file, &mut Budget::default(), load)?;
    Ok(Settings { environment, ..settings })
}

/// One `budget` serves all of a tenant's tools.
pub fn tool(
    mut definition: Value,
    retired: &[Retired],
    settings: &Settings,
    budget: &mut Budget,
) -> Result<Tool, Faults> {
    let environment = take_environment(definition.as_object_mut())?;
    from_api(&environment, retired, settings, budget, |loader| loader.tool(definition, &Place::default(), settings))
}

/// Compiles an event endpoint from the API.
pub fn webhook(id: String, mut definition: Value, retired: &[Retired], settings: &Settings) -> Result<Webhook, Faults> {
    let environment = take_environment(definition.as_object_mut())?;
    from_api(&environment, retired, settings, &mut Budget::default(), |loader| {
        loader.webhook(id, definition, &Place::default(), settings)
    })
}

/// What a file would be refused for in settings, an agent or an event endpoint that load all the same. A tool has its
/// own [`Tool::objections`].
pub fn objections(mut definition: Map<String, Value>) -> Faults {
    definition.shift_remove(ENVIRONMENT);
    let mut faults = Faults::default();
    quotes::check(&definition.into(), &Place::default(), &mut faults);
    faults
}

fn take_environment(definition: Option<&mut Map<String, Value>>) -> Result<BTreeMap<String, String>, Faults> {
    let Some(values) = definition.and_then(|fields| fields.shift_remove(ENVIRONMENT)) else {
        return Ok(BTreeMap::new());
    };
    serde_json::from_value(values).map_err(|_| Faults::one(None, "`environment` must be an object of strings"))
}

/// `${NAME}` reads the definition's own `environment`, and then that of the settings, whose `defaults` may name it.
/// It never reads the server's.
fn from_api<T>(
    environment: &BTreeMap<String, String>,
    retired: &[Retired],
    settings: &Settings,
    budget: &mut Budget,
    load: impl FnOnce(&mut Loader) -> Option<T>,
) -> Result<T, Faults> {
    let document = ParsedFile::default();
    let value_of = |name: &str| environment.get(name).or(settings.environment.get(name)).cloned();
    let mut loader = Loader::new(&document, retired, budget);
    if !environment.is_empty() || !settings.environment.is_empty() {
        loader.dollars = Dollars::Read(&value_of);
    }
    loader.secrets = settings.secrets.clone();
    let loaded = load(&mut loader);
    loader.finish(loaded)
}
