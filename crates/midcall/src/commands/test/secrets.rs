//! What a scenario's report must not show.

use std::collections::BTreeSet;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use midcall_core::credential::secrets_in;
use midcall_core::mask::Masker;
use midcall_core::template::Template;
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

/// The secrets met so far.
#[derive(Default)]
pub struct Secrets(Mutex<BTreeSet<String>>);

impl Secrets {
    pub fn add(&self, secret: &str) {
        self.0.lock().insert(secret.into());
    }

    /// A request shows a URL's path and query apart from its origin, and either may hold a key.
    pub fn add_from_environment(&self, value: &str) {
        self.add(value);
        if let Ok(url) = Url::parse(value) {
            self.add(url.path().trim_matches('/'));
            url.query_pairs().for_each(|(_, value)| self.add(&value));
        }
    }

    /// Only a request tells the token that was fetched for it.
    pub fn add_token(&self, headers: &HeaderMap) {
        if let Some(value) = headers.get(AUTHORIZATION) {
            self.0.lock().extend(secrets_in(&Template::text(&String::from_utf8_lossy(value.as_bytes()))));
        }
    }

    /// Masks them with a call's sensitive values, and as those, so that short ones are found too.
    pub fn masker(&self, mut sensitive: Vec<Value>) -> Masker {
        sensitive.extend(self.0.lock().iter().map(|secret| Value::from(secret.as_str())));
        Masker::for_sensitive(&sensitive)
    }
}
