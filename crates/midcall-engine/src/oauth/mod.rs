//! OAuth2 access tokens. They are cached and renewed early, with one request for all who are waiting.
//!
//! Servers lock out a client that asks too often, so neither a lasting 401 nor a lasting refusal asks every time.

mod backoff;
mod request;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::HeaderValue;
use midcall_core::credential::{OAuth, Tls};
use midcall_core::mask::Masker;
use midcall_egress::{Client, Destination};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use self::backoff::Backoff;
use self::request::{TokenEndpoint, TokenError};
use crate::exchange::Outbound;

/// How long after a token expires the next one still masks it, at the least.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);

/// An access token.
pub struct Token {
    pub header: HeaderValue,
    /// Finds `issued`.
    pub masker: Masker,
    /// It and the access and refresh tokens before it, newest first. An endpoint may echo one that still works.
    issued: Vec<String>,
    renew_at: Instant,
    expires_at: Instant,
}

/// Its error is the cause, for the log.
type Renewal = Shared<BoxFuture<'static, Result<Arc<Token>, String>>>;

/// A tenant's tokens, by [`OAuth::identity`].
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, CachedToken>>);

#[derive(Default)]
struct CachedToken {
    token: Option<Arc<Token>>,
    /// The same, even once it has been given up.
    latest: Option<Arc<Token>>,
    renewal: Option<Renewal>,
    /// Of tokens given up after a 401.
    replacements: Backoff,
    /// Of the token endpoint's refusals, and the cause of the latest.
    refusals: Backoff,
    refusal: String,
}

/// Where one tool's tokens come from.
pub struct TokenSource<'a> {
    pub outbound: &'a Arc<Outbound>,
    pub client: &'a Client,
    pub oauth: &'a Arc<OAuth>,
    pub tls: &'a Option<Arc<Tls>>,
}

impl Tokens {
    /// The newest that this node has been given, even if it has been given up.
    pub fn latest(&self, oauth: &OAuth) -> Option<Arc<Token>> {
        self.lock().get(&oauth.identity)?.latest.clone()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, CachedToken>> {
        self.0.lock()
    }
}

impl CachedToken {
    fn valid_token(&self, now: Instant) -> Option<Arc<Token>> {
        self.token.clone().filter(|token| now < token.expires_at)
    }

    fn is_worth_keeping(&self, now: Instant) -> bool {
        let is_recent = self.latest.as_ref().is_some_and(|token| now < token.expires_at + REMEMBERED_FOR);
        self.renewal.is_some() || is_recent || self.refusals.is_remembered(now)
    }
}

impl TokenSource<'_> {
    /// A token that has not expired, or the cause for the log.
    pub async fn token(&self) -> Result<Arc<Token>, String> {
        let renewal = {
            let mut all = self.outbound.tokens.lock();
            let now = Instant::now();
            let cached = all.entry(self.oauth.identity.clone()).or_default();
            let valid = cached.valid_token(now);
            let is_due = valid.as_ref().is_none_or(|token| now >= token.renew_at);
            if is_due && cached.refusals.allows(now) {
                cached.renewal.get_or_insert_with(|| self.renew(cached.latest.clone()));
            }
            match (valid, &cached.renewal) {
                (Some(token), _) => return Ok(token),
                (None, Some(renewal)) => renewal.clone(),
                (None, None) => return Err(format!("{}, and is not asked again yet", cached.refusal)),
            }
        };
        renewal.await
    }

    /// Gives up a token that the endpoint refused. False if the next attempt would have the same one.
    pub fn refused(&self, token: &Arc<Token>) -> bool {
        let mut all = self.outbound.tokens.lock();
        let now = Instant::now();
        let is_current = |cached: &&mut CachedToken| cached.token.as_ref().is_some_and(|own| Arc::ptr_eq(own, token));
        let Some(cached) = all.get_mut(&self.oauth.identity).filter(is_current) else { return true };
        if !cached.replacements.allows(now) {
            return false;
        }
        cached.replacements.record(now);
        cached.token = None;
        true
    }

    /// In a task of its own: a waiter that gave up half-way would lose a rotated refresh token.
    fn renew(&self, previous: Option<Arc<Token>>) -> Renewal {
        let outbound = self.outbound.clone();
        let endpoint = TokenEndpoint {
            client: self.client.clone(),
            destination: Destination { origin: self.oauth.origin.clone(), tls: self.tls.clone() },
            oauth: self.oauth.clone(),
        };
        let renewing = self.outbound.work.spawn(async move {
            let renewed = endpoint.obtain(&outbound.scope, previous.as_deref()).await.map(Arc::new);
            let mut all = outbound.tokens.lock();
            let now = Instant::now();
            let cached = all.entry(endpoint.oauth.identity.clone()).or_default();
            cached.renewal = None;
            match &renewed {
                Ok(token) => (cached.token, cached.latest) = (Some(token.clone()), Some(token.clone())),
                Err(TokenError::Refused(cause)) => {
                    cached.refusals.record(now);
                    cached.refusal.clone_from(cause);
                }
                Err(TokenError::Unavailable { .. }) => {}
            }
            all.retain(|_, cached| cached.is_worth_keeping(now));
            renewed.map_err(|error| error.to_string())
        });
        renewing.map(|joined| joined.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared()
    }
}
