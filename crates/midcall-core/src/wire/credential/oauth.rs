//! What an OAuth2 token request holds, for each grant.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::address::Origin;
use crate::id::Time;
use crate::json;
use crate::request::query::{Pairs, encode};
use crate::spec::ClientAuth;

/// Long enough for a clock that is a little slow, and within what every server allows.
const ASSERTION_SECONDS: i64 = 180;

/// How a tool gets its access tokens.
pub struct OAuth {
    /// Equal for tools that can share an access token.
    pub identity: String,
    pub origin: Arc<Origin>,
    pub target: String,
    pub scope: Option<String>,
    pub audience: Option<String>,
    pub grant: Grant,
}

/// What is shown to the token endpoint.
pub enum Grant {
    ClientCredentials(Client),
    RefreshToken(Client, String),
    /// RFC 7523.
    JwtBearer(Box<Assertion>),
}

/// How a client proves itself to a token endpoint.
#[derive(Serialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    pub auth: ClientAuth,
}

/// Who signs a JWT, and for whom.
pub struct Assertion {
    pub issuer: String,
    pub subject: Option<String>,
    pub key: RsaKeyPair,
}

/// A POST of a form.
pub struct TokenRequest {
    pub authorization: Option<String>,
    pub body: String,
}

/// A JWT could not be signed with the private key.
#[derive(Debug, thiserror::Error)]
#[error("the assertion could not be signed")]
pub struct SigningFailed;

/// Reads PEM text, also with the `\n`s that it has inside a service account's JSON file.
pub fn private_key(pem: &str) -> Result<RsaKeyPair, &'static str> {
    let key = match PrivateKeyDer::from_pem_slice(pem.replace("\\n", "\n").as_bytes()) {
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        _ => None,
    };
    key.ok_or("this must be the PEM text of an RSA private key of 2048 to 4096 bits, with no password")
}

fn digest(parts: &impl Serialize) -> String {
    hex::encode(Sha256::digest(json::text(parts)))
}

impl OAuth {
    /// Fills in `identity`.
    pub fn identified(self) -> Self {
        let holder = match &self.grant {
            Grant::ClientCredentials(client) => json!([client]),
            Grant::RefreshToken(client, token) => json!([client, token]),
            Grant::JwtBearer(jwt) => json!([jwt.issuer, jwt.subject, jwt.key.public().as_ref()]),
        };
        let identity = digest(&(self.origin.to_string(), &self.target, &self.scope, &self.audience, holder));
        Self { identity, ..self }
    }

    /// Equal for tools with one refresh token, whatever their scopes. They take turns, since using it may revoke it.
    /// Rotated tokens are stored under this name, so it must never change.
    pub fn refresh_token_name(&self) -> Option<String> {
        let Grant::RefreshToken(client, token) = &self.grant else { return None };
        Some(digest(&((self.origin.to_string(), &self.target, &client.id, token), ())))
    }

    /// `rotated` replaces the configured refresh token. `now` and `unique` go into an assertion.
    pub fn token_request(&self, rotated: Option<&str>, now: Time, unique: Uuid) -> Result<TokenRequest, SigningFailed> {
        let mut form = Pairs::default();
        let mut add =
            |key, value: Option<&str>| value.into_iter().for_each(|value| form.push(key, Some(&encode(value))));
        let client = match &self.grant {
            Grant::ClientCredentials(client) => {
                add("grant_type", Some("client_credentials"));
                Some(client)
            }
            Grant::RefreshToken(client, configured) => {
                add("grant_type", Some("refresh_token"));
                add("refresh_token", rotated.or(Some(configured)));
                Some(client)
            }
            Grant::JwtBearer(assertion) => {
                add("grant_type", Some("urn:ietf:params:oauth:grant-type:jwt-bearer"));
                add("assertion", Some(&self.signed(assertion, now, unique)?));
                None
            }
        };
        add("scope", self.scope.as_deref());
        let mut authorization = None;
        if let Some(Client { id, secret, auth }) = client {
            add("audience", self.audience.as_deref());
            if let (Some(secret), ClientAuth::Basic) = (secret, auth) {
                // RFC 6749 section 2.3.1 has both halves form-encoded before they are joined.
                authorization = Some(super::basic(&encode(id), &encode(secret)));
            } else {
                add("client_id", Some(id));
                add("client_secret", secret.as_deref());
            }
        }
        Ok(TokenRequest { authorization, body: form.text })
    }

    fn signed(&self, assertion: &Assertion, now: Time, unique: Uuid) -> Result<String, SigningFailed> {
        let mut claims = json!({
            "iss": assertion.issuer,
            "aud": self.audience,
            "iat": now.seconds(),
            "exp": now.seconds() + ASSERTION_SECONDS,
            "jti": unique.to_string(),
        });
        // Google reads the scope here, and other servers in the form.
        for (claim, value) in [("sub", &assertion.subject), ("scope", &self.scope)] {
            if let Some(value) = value {
                claims[claim] = value.as_str().into();
            }
        }
        let header = URL_SAFE_NO_PAD.encode(r#"{"alg":"RS256","typ":"JWT"}"#);
        let message = format!("{header}.{}", URL_SAFE_NO_PAD.encode(json::text(&claims)));
        let mut signature = vec![0; assertion.key.public().modulus_len()];
        let signing = assertion.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature);
        signing.map_err(|_| SigningFailed)?;
        Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}
