//! HMAC-SHA256 signatures, and the keys that make them.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName, HeaderValue};
use sha2::Sha256;

use crate::id::Time;

/// The header that is the same in every attempt and resend of one action.
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// The header with the call's id.
pub const CALL_ID: HeaderName = HeaderName::from_static("midcall-call-id");
/// The header with midcall's own signature, which every profile sends.
pub const SIGNATURE: HeaderName = HeaderName::from_static("midcall-signature");

/// A secret with its HMAC state prepared, which halves the cost of signing a short message.
#[derive(Clone)]
pub struct Key {
    pub secret: String,
    /// When a replaced secret stops signing.
    pub until: Option<Time>,
    mac: Hmac<Sha256>,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key")
    }
}

impl Key {
    /// For a secret whose own bytes are the key.
    pub fn new(secret: &str) -> Self {
        Self::from_bytes(secret, secret.as_bytes())
    }

    /// For a `secret` that is an encoding of its key's `bytes`.
    pub fn from_bytes(secret: &str, bytes: &[u8]) -> Self {
        Self {
            secret: secret.to_owned(),
            until: None,
            mac: Hmac::new_from_slice(bytes).expect("HMAC takes any length"),
        }
    }

    /// Signs the parts with `separator` between them.
    pub fn digest(&self, separator: &[u8], parts: &[&[u8]]) -> [u8; 32] {
        let mut mac = self.mac.clone();
        for (index, part) in parts.iter().enumerate() {
            mac.update(if index > 0 { separator } else { b"" });
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }

    /// The [`digest`](Self::digest), in lower-case hex.
    pub fn hex(&self, separator: &[u8], parts: &[&[u8]]) -> String {
        let mut text = [0; 64];
        hex::encode_to_slice(self.digest(separator, parts), &mut text).expect("32 bytes take 64 digits");
        crate::json::utf8(&text).into_owned()
    }
}

/// A secret and those it replaced, newest first.
#[derive(Clone, Debug, Default)]
pub struct Keys(pub Vec<Key>);

impl Keys {
    /// The one that signs where a header has room for a single signature.
    pub fn newest(&self) -> Option<&Key> {
        self.0.first()
    }

    /// Those that still sign at `now`.
    pub fn in_use(&self, now: Time) -> impl Iterator<Item = &Key> {
        self.0.iter().filter(move |key| key.until.is_none_or(|until| now < until))
    }

    /// As they were given, so that they can be masked.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|key| key.secret.as_str())
    }

    /// The newest key's signature of the body alone.
    pub fn of_body(&self, body: &[u8]) -> Option<String> {
        self.newest().map(|key| key.hex(b"", &[body]))
    }

    /// `t=<seconds>,v1=<hex>` over the time and then the parts, with one `v1` for each key in use.
    pub fn stamped(&self, now: Time, separator: &[u8], parts: &[&[u8]]) -> Option<String> {
        self.newest()?;
        let seconds = now.seconds().to_string();
        let message = [&[seconds.as_bytes()], parts].concat();
        let mut header = String::with_capacity(80);
        header.extend(["t=", &seconds]);
        for key in self.in_use(now) {
            header.extend([",v1=", &key.hex(separator, &message)]);
        }
        Some(header)
    }
}

/// What a signature may cover.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub now: Time,
    pub method: &'a str,
    /// The path and the query.
    pub target: &'a str,
    pub body: &'a [u8],
}

/// The value of `Midcall-Signature`.
pub fn midcall(keys: &Keys, message: Message, idempotency_key: &str, call_id: &str) -> Option<String> {
    let [method, target, key, call] = [message.method, message.target, idempotency_key, call_id].map(str::as_bytes);
    keys.stamped(message.now, b"\n", &[method, target, key, call, message.body])
}

/// Sets a header, if there is a value for it.
pub fn set(headers: &mut HeaderMap, name: HeaderName, value: Option<String>) {
    if let Some(value) = value.and_then(|value| HeaderValue::try_from(value.into_bytes()).ok()) {
        headers.insert(name, value);
    }
}
