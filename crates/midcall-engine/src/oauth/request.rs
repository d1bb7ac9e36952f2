//! Asking a token endpoint for an access token.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method};
use midcall_core::credential::OAuth;
use midcall_core::json;
use midcall_core::mask::Masker;
use midcall_core::request::header_value;
use midcall_egress::{Client, Destination, Outgoing};
use midcall_store::{Scope, TokenTurn, now};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::Token;

/// For all attempts together.
const TIMEOUT: Duration = Duration::from_secs(15);
const WAITS_BEFORE_RETRIES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// A caller is waiting, so a longer `Retry-After` ends the attempts.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(2);
/// For a server that does not say. A 401 ends it sooner.
const USUAL_LIFE_SECONDS: u64 = 3600;
const LONGEST_LIFE_SECONDS: u64 = 30 * 86_400;
/// Four renewals' worth, if each brings a refresh token too.
const MOST_MASKED: usize = 8;
/// Only one of RFC 6749's own codes is repeated, since anything else might echo a credential.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

/// Why no token could be had.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    /// Asking again would give the same.
    #[error("{0}")]
    Refused(String),
    #[error("{cause}")]
    Unavailable { cause: String, retry_after: Duration },
}

fn unavailable(cause: impl std::fmt::Display) -> TokenError {
    TokenError::Unavailable { cause: format!("the token request failed: {cause}"), retry_after: Duration::ZERO }
}

/// A token endpoint, with the credentials to ask it.
pub struct TokenEndpoint {
    pub client: Client,
    pub destination: Destination,
    pub oauth: Arc<OAuth>,
}

impl TokenEndpoint {
    /// With a refresh token, waits for this node's turn, and stores the one that replaces it.
    pub async fn obtain(&self, store: &Scope, previous: Option<&Token>) -> Result<Token, TokenError> {
        let Some(name) = self.oauth.refresh_token_name() else {
            return token_in(&self.ask(None).await?, previous);
        };
        let rotated = loop {
            match store.take_token_turn(name.clone(), 2 * TIMEOUT).await.map_err(unavailable)? {
                TokenTurn::Ours(rotated) => break rotated,
                TokenTurn::Theirs => sleep(Duration::from_millis(50)).await,
            }
        };
        let answer = self.ask(rotated.as_deref().filter(is_token)).await;
        let given = answer.as_ref().ok().and_then(|answer| answer["refresh_token"].as_str());
        let rotated = given.filter(is_token).map(str::to_owned);
        // The old one may be revoked by now, so the new one must not be let go of until it is stored.
        while store.end_token_turn(name.clone(), rotated.clone()).await.is_err() {
            sleep(Duration::from_millis(200)).await;
        }
        token_in(&answer?, previous)
    }

    async fn ask(&self, rotated: Option<&str>) -> Result<Value, TokenError> {
        let attempts = async {
            for wait in WAITS_BEFORE_RETRIES {
                match self.attempt(rotated).await {
                    Err(TokenError::Unavailable { retry_after, .. }) if retry_after <= LONGEST_RETRY_AFTER => {
                        sleep(wait.max(retry_after)).await;
                    }
                    settled => return settled,
                }
            }
            self.attempt(rotated).await
        };
        timeout(TIMEOUT, attempts).await.unwrap_or_else(|_| Err(unavailable("no answer came in time")))
    }

    async fn attempt(&self, rotated: Option<&str>) -> Result<Value, TokenError> {
        let request = self.oauth.token_request(rotated, now(), crate::random_uuid()).map_err(unavailable)?;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.extend(request.authorization.map(|value| (AUTHORIZATION, header_value(&value))));
        let outgoing =
            Outgoing { method: Method::POST, target: self.oauth.target.clone(), headers, body: request.body.into() };

        let answer = self.client.fetch(&self.destination, outgoing).await.map_err(unavailable)?;
        let asked_wait = answer.header(RETRY_AFTER).and_then(|seconds| seconds.trim().parse().ok());
        let response = answer.read_short().await.map_err(unavailable)?;
        if response.overflowed && response.is_success() {
            return Err(TokenError::Refused("the token endpoint's answer is over 256 KiB".into()));
        }
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let code = ERROR_CODES.into_iter().find(|code| body["error"] == *code).unwrap_or_default();
        let cause = format!("the token endpoint answered {} {code}", response.status).trim_end().to_owned();
        match response.status {
            200..300 => Ok(body),
            408 | 429 | 500.. => {
                Err(TokenError::Unavailable { cause, retry_after: Duration::from_secs(asked_wait.unwrap_or(0)) })
            }
            _ => Err(TokenError::Refused(cause)),
        }
    }
}

/// Some servers write an empty one where they mean none.
fn is_token(text: &&str) -> bool {
    !text.trim().is_empty()
}

fn token_in(answer: &Value, previous: Option<&Token>) -> Result<Token, TokenError> {
    let Some(token) = answer["access_token"].as_str().filter(is_token) else {
        return Err(TokenError::Refused("the token endpoint gave no `access_token`".into()));
    };
    let stated_life = json::as_text(&answer["expires_in"]).parse::<f64>();
    let seconds = stated_life.map_or(USUAL_LIFE_SECONDS, |seconds| seconds as u64);
    let life = Duration::from_secs(seconds.min(LONGEST_LIFE_SECONDS));
    let now = Instant::now();
    let earlier = previous.into_iter().flat_map(|previous| &previous.issued).map(String::as_str);
    let issued = [token].into_iter().chain(answer["refresh_token"].as_str()).chain(earlier);
    let issued: Vec<_> = issued.take(MOST_MASKED).map(str::to_owned).collect();
    Ok(Token {
        header: header_value(&format!("Bearer {token}")),
        masker: Masker::for_secrets(issued.iter().map(String::as_str)),
        issued,
        renew_at: now + life * 3 / 4,
        expires_at: now + life * 19 / 20,
    })
}
