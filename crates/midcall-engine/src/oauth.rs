//! OAuth2 access tokens: cached, renewed early, and once for all who wait.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use midcall_core::credential::{OAuth, Tls};
use midcall_core::json;
use midcall_core::mask::Masker;
use midcall_core::request::header_value;
use midcall_egress::{Client, Destination, Outgoing};
use midcall_store::TokenTurn;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::exchange::Outbound;

const PATIENCE: Duration = Duration::from_secs(15);
/// For a server that does not say. A 401 ends it sooner.
const USUAL_LIFE: u64 = 3600;
const LONGEST_LIFE: u64 = 30 * 86_400;

pub struct Token {
    pub header: HeaderValue,
    pub masker: Masker,
    renew_at: Instant,
    expires_at: Instant,
}

/// Its error is the cause, for the log.
type Renewal = Shared<BoxFuture<'static, Result<Arc<Token>, String>>>;

#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, Cached>>);

#[derive(Default)]
struct Cached {
    token: Option<Arc<Token>>,
    renewal: Option<Renewal>,
}

pub struct Source<'a> {
    pub outbound: &'a Arc<Outbound>,
    pub client: &'a Client,
    pub oauth: &'a Arc<OAuth>,
    pub tls: &'a Option<Arc<Tls>>,
}

impl Source<'_> {
    pub async fn token(&self) -> Result<Arc<Token>, String> {
        let renewal = {
            let (mut all, now) = (self.outbound.tokens.0.lock(), Instant::now());
            let cached = all.entry(self.oauth.identity.clone()).or_default();
            let valid = cached.token.clone().filter(|token| now < token.expires_at);
            match valid {
                Some(token) if now < token.renew_at => return Ok(token),
                Some(token) => {
                    cached.renewal.get_or_insert_with(|| self.renew());
                    return Ok(token);
                }
                None => cached.renewal.get_or_insert_with(|| self.renew()).clone(),
            }
        };
        renewal.await
    }

    /// Forgets a token that the endpoint refused, unless it has been replaced already.
    pub fn refused(&self, token: &Arc<Token>) {
        if let Some(cached) = self.outbound.tokens.0.lock().get_mut(&self.oauth.identity) {
            cached.token.take_if(|current| Arc::ptr_eq(current, token));
        }
    }

    /// In a task of its own: a waiter that gave up half-way would lose a rotated refresh token.
    fn renew(&self) -> Renewal {
        let (outbound, client, oauth) = (self.outbound.clone(), self.client.clone(), self.oauth.clone());
        let destination = Destination { origin: oauth.origin.clone(), tls: self.tls.clone() };
        let renewing = self.outbound.work.spawn(async move {
            let renewed = obtain(&outbound, &client, &destination, &oauth).await.map(Arc::new);
            let mut all = outbound.tokens.0.lock();
            let cached = all.entry(oauth.identity.clone()).or_default();
            *cached = Cached { token: renewed.clone().ok().or(cached.token.take()), renewal: None };
            all.retain(|_, other| {
                other.renewal.is_some() || other.token.as_ref().is_some_and(|token| Instant::now() < token.expires_at)
            });
            renewed
        });
        renewing.map(|joined| joined.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared()
    }
}

async fn obtain(
    outbound: &Outbound,
    client: &Client,
    destination: &Destination,
    oauth: &OAuth,
) -> Result<Token, String> {
    if oauth.refresh_token.is_none() {
        return token_in(&ask(client, destination, oauth, None).await?);
    }
    let rotated = loop {
        match outbound
            .scope
            .take_token_turn(oauth.identity.clone(), 2 * PATIENCE)
            .await
            .map_err(|error| error.to_string())?
        {
            TokenTurn::Ours(rotated) => break rotated,
            TokenTurn::Theirs => sleep(Duration::from_millis(50)).await,
        }
    };
    let answer = ask(client, destination, oauth, rotated.as_deref()).await;
    let rotated = answer.as_ref().ok().and_then(|answer| answer["refresh_token"].as_str()).map(str::to_owned);
    // The old one may be revoked by now, so the new one must not be let go of until it is stored.
    while outbound.scope.end_token_turn(oauth.identity.clone(), rotated.clone()).await.is_err() {
        sleep(Duration::from_millis(200)).await;
    }
    token_in(&answer?)
}

async fn ask(
    client: &Client,
    destination: &Destination,
    oauth: &OAuth,
    rotated: Option<&str>,
) -> Result<Value, String> {
    let (authorization, body) = oauth.token_request(rotated);
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    headers.extend(authorization.map(|value| (AUTHORIZATION, header_value(&value))));
    let outgoing = Outgoing { method: Method::POST, target: oauth.target.clone(), headers, body: body.into() };
    let exchange = async { client.fetch(destination, outgoing).await?.read().await.map_err(|error| error.to_string()) };
    let response = timeout(PATIENCE, exchange)
        .await
        .unwrap_or(Err("no answer came in time".into()))
        .map_err(|cause| format!("the token request failed: {cause}"))?;
    let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    if (200..300).contains(&response.status) {
        return Ok(answer);
    }
    // Only one of RFC 6749's own codes is repeated, since anything else might echo a credential.
    let known = [
        "invalid_request",
        "invalid_client",
        "invalid_grant",
        "unauthorized_client",
        "unsupported_grant_type",
        "invalid_scope",
    ];
    let code = known.into_iter().find(|code| answer["error"] == *code).unwrap_or_default();
    Err(format!("the token endpoint answered {} {code}", response.status))
}

fn token_in(answer: &Value) -> Result<Token, String> {
    let token = answer["access_token"]
        .as_str()
        .filter(|token| !token.is_empty())
        .ok_or("the token endpoint gave no `access_token`")?;
    let seconds = json::as_text(&answer["expires_in"]).parse::<f64>().map_or(USUAL_LIFE, |seconds| seconds as u64);
    let (life, now) = (Duration::from_secs(seconds.min(LONGEST_LIFE)), Instant::now());
    Ok(Token {
        header: header_value(&format!("Bearer {token}")),
        masker: Masker::for_secrets([token].into_iter().chain(answer["refresh_token"].as_str())),
        renew_at: now + life * 3 / 4,
        expires_at: now + life * 19 / 20,
    })
}
