//! Credentials: which parts of a template are secret, and what an OAuth2 token request holds.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use crate::address::Origin;
use crate::mask::MASK;
use crate::request::query::{Pairs, encode};
use crate::spec::ClientAuth;
use crate::template::{Part, Template};

/// The forms in which an endpoint might echo the secret that this template holds.
pub fn secrets_in(template: &Template) -> Vec<String> {
    let hidden =
        template.0.iter().filter(|part| !matches!(part, Part::Text(_))).filter_map(Part::fixed).map(str::to_owned);
    let whole = template.fixed();
    let without_scheme = whole.as_ref().and_then(|whole| Some(whole.split_once(' ')?.1.trim().to_owned()));
    hidden.chain(whole).chain(without_scheme).collect()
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
pub fn shown(template: &Template, secret: bool) -> Template {
    let unexpanded = template.unexpanded();
    if secret && !(is_reference(template) && unexpanded.fixed().is_some()) { Template::text(MASK) } else { unexpanded }
}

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

pub struct OAuth {
    /// Equal for tools that can share a token. Tools with one refresh token must, since using it may revoke it.
    pub identity: String,
    pub origin: Arc<Origin>,
    pub target: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub client_auth: ClientAuth,
    pub scope: Option<String>,
    pub audience: Option<String>,
    pub refresh_token: Option<String>,
}

impl OAuth {
    /// Fills in `identity`.
    pub fn identified(self) -> Self {
        let scope = Some((&self.scope, &self.audience, &self.client_secret)).filter(|_| self.refresh_token.is_none());
        let client = (self.origin.to_string(), &self.target, &self.client_id, &self.refresh_token);
        Self { identity: hex::encode(Sha256::digest(crate::json::text(&(client, scope)))), ..self }
    }

    /// The `Authorization` header, if any, and the form body. `rotated` replaces the configured refresh token.
    pub fn token_request(&self, rotated: Option<&str>) -> (Option<String>, String) {
        let refresh_token = rotated.or(self.refresh_token.as_deref());
        let secret = self.client_secret.as_deref();
        // RFC 6749 section 2.3.1 has both halves form-encoded before they are joined.
        let header = secret
            .filter(|_| self.client_auth == ClientAuth::Basic)
            .map(|secret| basic(&encode(&self.client_id), &encode(secret)));
        let fields = [
            ("grant_type", Some(if refresh_token.is_some() { "refresh_token" } else { "client_credentials" })),
            ("refresh_token", refresh_token),
            ("scope", self.scope.as_deref()),
            ("audience", self.audience.as_deref()),
            ("client_id", Some(self.client_id.as_str()).filter(|_| header.is_none())),
            ("client_secret", secret.filter(|_| header.is_none())),
        ];
        let mut form = Pairs::default();
        for (key, value) in fields {
            value.into_iter().for_each(|value| form.push(key, Some(&encode(value))));
        }
        (header, form.text)
    }
}
