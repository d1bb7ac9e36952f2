//! What a scenario's report must not show.

use std::collections::BTreeSet;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use midcall_core::credential::{Secrecy, secrets_in};
use midcall_core::mask::Masker;
use midcall_core::request::Header;
use midcall_core::template::{Part, Template};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

/// Brings the stand-in the value of a secret variable, which the engine shows to no one else. It goes no further.
const SECRET: HeaderName = HeaderName::from_static("midcall-test-secret");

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

    /// A header for each tool to send, so that [`take_from`](Self::take_from) learns this variable.
    pub fn header_for(variable: &str) -> Header {
        let value = Part::Variable { name: variable.into(), fallback: Some(String::new()) };
        Header::new(SECRET, Template(vec![value]), Secrecy::Secret)
    }

    /// Notes the secrets that only a request tells: the call's variables, and a token that was fetched.
    pub fn take_from(&self, headers: &mut HeaderMap) {
        for value in headers.get_all(SECRET).iter().chain(headers.get(AUTHORIZATION)) {
            self.0.lock().extend(secrets_in(&Template::text(&String::from_utf8_lossy(value.as_bytes()))));
        }
        headers.remove(SECRET);
    }

    /// Masks them as it would sensitive values, so that short ones are found too.
    pub fn masker(&self) -> Masker {
        Masker::for_sensitive(&self.0.lock().iter().map(|secret| Value::from(secret.as_str())).collect::<Vec<_>>())
    }
}
