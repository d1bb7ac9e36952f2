//! Credentials: which parts of a template are secret, and how each kind is written.

pub mod oauth;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use url::Url;

pub use self::oauth::OAuth;
use crate::mask::{self, MASK, SHORTEST_SECRET, SHORTEST_TOKEN};
use crate::request::IDEMPOTENCY_KEY;
use crate::template::{Part, Template};
use crate::{call, hook};

/// Whether the value of a header, a query parameter or a body's field is a credential.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secrecy {
    Plain,
    Secret,
}

impl Secrecy {
    /// Going by its name, such as `X-Api-Key`.
    pub fn of_name(name: &str) -> Self {
        if mask::is_secret_name(name) { Self::Secret } else { Self::Plain }
    }

    /// Going by a query parameter's name and its value.
    pub fn of_parameter(name: &str, value: &Template) -> Self {
        if mask::is_secret_parameter(name, &value.fixed().unwrap_or_default()) { Self::Secret } else { Self::Plain }
    }
}

/// The forms in which an endpoint might echo the secret that this template holds.
pub fn secrets_in(template: &Template) -> Vec<String> {
    let hidden =
        template.0.iter().filter(|part| !matches!(part, Part::Text(_))).filter_map(Part::fixed).map(str::to_owned);
    let whole = template.fixed();
    let without_scheme = whole.as_ref().and_then(|whole| Some(whole.split_once(' ')?.1.trim().to_owned()));
    hidden.chain(whole).chain(without_scheme).chain(template.fallbacks().map(str::to_owned)).collect()
}

/// What is secret in those `${NAME}`s whose name and length leave no doubt. Of a URL, that is only its keys.
pub fn secrets_from_environment(template: &Template) -> impl Iterator<Item = String> {
    let secrets = from_environment(template, mask::is_secret_field).flat_map(|value| match as_url(value) {
        Some(url) => hook::keys_in(&url).map(str::to_owned).collect(),
        None => vec![value.to_owned()],
    });
    secrets.filter(|secret| secret.chars().count() >= SHORTEST_TOKEN)
}

/// What may be a secret or an id: a `${NAME}` that is named as either is, and the path of a hook.
pub fn possible_secrets_in(template: &Template) -> Vec<String> {
    let start: String = template.0.iter().map_while(Part::fixed).collect();
    let values = from_environment(template, mask::may_name_secret).chain(hook::is_hook(&start).then_some(&*start));
    let possible = values.flat_map(|value| match as_url(value) {
        Some(url) => hook::keys_in(&url).chain(hook::path_of(&url)).map(str::to_owned).collect(),
        None => vec![value.to_owned()],
    });
    possible.filter(|secret| secret.chars().count() >= SHORTEST_SECRET).collect()
}

fn from_environment(template: &Template, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = &str> {
    template.0.iter().filter_map(move |part| match part {
        Part::Environment { name, value } if is_wanted(name) => Some(value.as_str()),
        _ => None,
    })
}

fn as_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(Url::has_host)
}

/// The variables that make up a secret. One that midcall fills in itself, such as the call's id, is no secret.
pub fn variables_in(template: &Template) -> impl Iterator<Item = String> {
    template.variables().filter(|name| !call::is_built_in(name) && *name != IDEMPOTENCY_KEY).map(str::to_owned)
}

/// Whether the template only names its secret, as `Bearer ${KEY}` does.
pub fn is_reference(template: &Template) -> bool {
    let is_scheme = |text: &str| {
        text.strip_suffix(' ').is_some_and(|word| word.len() <= 10 && word.chars().all(char::is_alphabetic))
    };
    let rest = match template.0.as_slice() {
        [Part::Text(scheme), rest @ ..] if is_scheme(scheme) => rest,
        all => all,
    };
    !rest.is_empty()
        && rest.iter().all(|part| !matches!(part, Part::Text(_) | Part::Variable { fallback: Some(_), .. }))
}

/// The template for logs and listings.
pub fn shown(template: &Template, secrecy: Secrecy) -> Template {
    let unexpanded = template.unexpanded();
    let only_names_it = is_reference(template) && unexpanded.fixed().is_some();
    if secrecy == Secrecy::Secret && !only_names_it { Template::text(MASK) } else { unexpanded }
}

/// The value of `Authorization` for HTTP Basic.
pub fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
}

/// A tool's own trusted roots and client identity, as PEM text.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    pub ca: Option<String>,
    /// The certificate chain and its private key.
    pub identity: Option<(String, String)>,
}
