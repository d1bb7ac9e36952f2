//! Security schemes, as credentials read from the environment.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::operation::{Operation, follow};
use super::{Skip, url};
use crate::import::text::{has_placeholder, identifier, is_token};
use crate::schema::Object;

/// The fields of a tool, and of its file, that sign its requests in.
#[derive(Default)]
pub struct Credentials {
    env_prefix: String,
    pub auth: Option<Value>,
    /// `auth` holds one credential. Any more are sent as headers or query parameters, from the file's `secrets`.
    pub headers: Object,
    pub query_params: Vec<Value>,
    pub secrets: Object,
    pub environment: BTreeSet<String>,
    /// The place and lower-case name of each, so that the model is not asked for it as well.
    covered: Vec<(String, String)>,
}

impl Credentials {
    /// No credential yet.
    pub fn none(env_prefix: &str) -> Self {
        Self { env_prefix: env_prefix.into(), ..Self::default() }
    }

    /// The first of the operation's ways to sign in that midcall can follow.
    pub fn choose(operation: &Operation, base_url: &str, env_prefix: &str) -> Result<Self, Skip> {
        let ways = operation.fields["security"].as_array().or(operation.root["security"].as_array());
        let mut failure = None;
        for way in ways.into_iter().flatten().filter_map(Value::as_object).filter(|way| !way.is_empty()) {
            let mut credentials = Self::none(env_prefix);
            let mut schemes = Vec::new();
            for (name, scopes) in way {
                let scheme = follow(operation.root, &operation.root["components"]["securitySchemes"][name])?;
                schemes.push((name, scheme, scopes));
            }
            // Only an API key can be sent another way than by `auth`.
            schemes.sort_by_key(|(_, scheme, _)| scheme["type"] == "apiKey");
            let added = schemes
                .iter()
                .try_for_each(|(name, scheme, scopes)| credentials.add(name, scheme, scopes, base_url).ok_or(*name));
            match added {
                Ok(()) => return Ok(credentials),
                Err(unsupported) => failure = failure.or(Some(unsupported)),
            }
        }
        match failure {
            Some(name) => Err(format!("the security scheme {name:?} is not supported; add credentials by hand")),
            None => Ok(Self::none(env_prefix)),
        }
    }

    /// Whether a credential already fills this header or query parameter.
    pub fn covers(&self, place: &str, name: &str) -> bool {
        self.covered.iter().any(|(own_place, own_name)| own_place == place && own_name.eq_ignore_ascii_case(name))
    }

    /// For descriptions that list a credential's header as a parameter, in place of a security scheme.
    pub fn add_header(&mut self, name: &str) {
        let value = self.secret(name);
        self.headers.insert(name.into(), value.into());
        self.covered.push(("header".into(), name.into()));
    }

    /// For a header or a query parameter whose secret value the description writes out.
    pub fn add_parameter(&mut self, place: &str, name: &str) -> Result<(), Skip> {
        self.add_key(name, place, name).ok_or_else(|| format!("the parameter {name:?} cannot hold a credential"))
    }

    /// None if midcall cannot follow the scheme.
    fn add(&mut self, name: &str, scheme: &Value, scopes: &Value, base_url: &str) -> Option<()> {
        let http_scheme = scheme["scheme"].as_str().unwrap_or_default().to_ascii_lowercase();
        let token_url =
            scheme["flows"]["clientCredentials"]["tokenUrl"].as_str().and_then(|url| token_url(url, base_url));
        let auth = match (scheme["type"].as_str()?, http_scheme.as_str(), token_url) {
            ("apiKey", ..) => return self.add_key(name, scheme["in"].as_str()?, scheme["name"].as_str()?),
            // Two schemes cannot share the one header. Descriptions that list both mean either.
            _ if self.auth.is_some() => return Some(()),
            ("http", "basic", _) => {
                let username = self.variable(name, "USERNAME");
                let password = self.variable(name, "PASSWORD");
                json!({"type": "basic", "username": username, "password": password})
            }
            ("oauth2", _, Some(token_url)) => {
                let id = self.variable(name, "CLIENT_ID");
                let secret = self.variable(name, "CLIENT_SECRET");
                let mut auth =
                    json!({"type": "oauth2", "token_url": token_url, "client_id": id, "client_secret": secret});
                let scopes = scopes.as_array().into_iter().flatten().filter_map(Value::as_str);
                let scope = scopes.filter(|scope| !has_placeholder(scope)).collect::<Vec<_>>().join(" ");
                if !scope.is_empty() {
                    auth["scope"] = scope.into();
                }
                auth
            }
            // The other flows need a person, who then has a token to give.
            ("http", "bearer", _) | ("oauth2" | "openIdConnect", ..) => {
                json!({"type": "bearer", "token": self.variable(name, "TOKEN")})
            }
            _ => return None,
        };
        self.auth = Some(auth);
        self.covered.push(("header".into(), "authorization".into()));
        Some(())
    }

    fn add_key(&mut self, scheme: &str, place: &str, name: &str) -> Option<()> {
        let is_usable = if place == "query" { !name.is_empty() && !has_placeholder(name) } else { is_token(name) };
        if !is_usable {
            return None;
        }
        match place {
            _ if self.covers(place, name) => {}
            "header" | "query" if self.auth.is_none() => {
                let value = self.variable(scheme, "");
                self.auth = Some(json!({"type": "api_key", "in": place, "name": name, "value": value}));
            }
            "header" => {
                let value = self.secret(scheme);
                self.headers.insert(name.into(), value.into());
            }
            "query" => {
                let value = self.secret(scheme);
                self.query_params.push(json!({"key": name, "mode": "const", "value": value}));
            }
            "cookie" => {
                let earlier = self.headers.get("Cookie").and_then(Value::as_str).map(|earlier| format!("{earlier}; "));
                let cookies = format!("{}{name}={}", earlier.unwrap_or_default(), self.secret(scheme));
                self.headers.insert("Cookie".into(), cookies.into());
                self.covered.push(("header".into(), "cookie".into()));
            }
            _ => return None,
        }
        self.covered.push((place.into(), name.into()));
        Some(())
    }

    /// The prefix keeps a description from naming a variable that was set for something else.
    fn variable(&mut self, scheme: &str, part: &str) -> String {
        let words = [self.env_prefix.as_str(), &snake_case(scheme), part];
        let name = words.join("_").trim_end_matches('_').to_ascii_uppercase();
        let placeholder = format!("${{{name}}}");
        self.environment.insert(name);
        placeholder
    }

    fn secret(&mut self, scheme: &str) -> String {
        let name = snake_case(scheme);
        let value = self.variable(scheme, "");
        self.secrets.insert(name.clone(), value.into());
        format!("{{{{secrets.{name}}}}}")
    }
}

fn token_url(written: &str, base_url: &str) -> Option<String> {
    if written.contains("://") {
        return url::absolute(written);
    }
    match ::url::Url::parse(&format!("{base_url}/")).ok().filter(|_| !has_placeholder(base_url)) {
        Some(base) => url::absolute(base.join(written).ok()?.as_str()),
        None => Some(format!("{base_url}/{}", url::literal(written.trim_start_matches('/')))),
    }
}

fn snake_case(name: &str) -> String {
    let mut words = String::new();
    let is_lower = |c: char| c.is_ascii_lowercase();
    for (index, c) in name.char_indices() {
        // The second case splits `HTTPBearer`, but not `OAuth2`.
        let ends_acronym = || {
            name[index + 1..].starts_with(is_lower)
                && words.bytes().rev().take_while(u8::is_ascii_uppercase).nth(1).is_some()
        };
        if c.is_ascii_uppercase() && (words.ends_with(is_lower) || ends_acronym()) {
            words.push('_');
        }
        words.push(c);
    }
    identifier(&words, "").to_ascii_lowercase()
}
