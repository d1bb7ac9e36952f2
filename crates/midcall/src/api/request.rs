//! A request whose key has been checked and whose body has been read.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::{AUTHORIZATION, AsHeaderName, HeaderName};
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use midcall_core::json;
use midcall_engine::{Call, Error, Invocation, Principal, RequestKind, Tenant};
use midcall_store::KeyScope;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::route::{Access, Route};
use super::{ApiError, App};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
/// What W3C Trace Context asks a vendor to pass on.
const MAX_TRACESTATE: usize = 512;
const MAX_BODY: usize = 1 << 20;
const MAX_DISCARDED: usize = 32 << 20;
const DISCARD_TIMEOUT: Duration = Duration::from_millis(500);
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// What a handler is given.
pub struct Request {
    pub app: Arc<App>,
    pub head: Parts,
    /// The path's one parameter, decoded.
    pub id: String,
    body: Bytes,
    principal: Option<Principal>,
}

impl Request {
    /// Checks the key and the tenant's rate, and only then reads the body.
    pub async fn admit(
        app: Arc<App>,
        route: &Route,
        id: String,
        head: Parts,
        body: &mut Incoming,
    ) -> Result<Self, ApiError> {
        let mut request = Self { app, head, id, body: Bytes::new(), principal: None };
        if route.access != Access::Open {
            request.principal = Some(request.authorize(route.access).await?);
        }
        if route.is_metered
            && let Ok(tenant) = request.tenant()
        {
            let kind = if route.access >= Access::Manage { RequestKind::Management } else { RequestKind::Runtime };
            tenant.admit_request(kind).await?;
        }
        request.body = read(body).await?;
        Ok(request)
    }

    async fn authorize(&self, access: Access) -> Result<Principal, ApiError> {
        let credentials = self.header(AUTHORIZATION).and_then(|header| header.split_once(' '));
        let (_, key) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(Error::Unauthenticated)?;
        let engine = &self.app.engine;
        let principal = engine.authenticate(key.trim()).await?;
        let held = match &principal {
            Principal::Operator if access == Access::Operator => return Ok(principal),
            Principal::Operator => {
                let refusal = || {
                    ApiError::forbidden(
                        "the operator's key acts for a tenant only with the header `Midcall-Tenant: <id>`",
                    )
                };
                let tenant = Box::pin(engine.tenant(self.header("midcall-tenant").ok_or_else(refusal)?)).await?;
                return Ok(Principal::Key(tenant, KeyScope::Manage));
            }
            Principal::Key(_, KeyScope::Manage) => Access::Manage,
            Principal::Key(_, KeyScope::Run) => Access::Run,
            Principal::Token(_) => Access::Token,
        };
        if held >= access { Ok(principal) } else { Err(ApiError::forbidden(access.needs())) }
    }

    /// The tenant that the request acts for.
    pub fn tenant(&self) -> Result<&Tenant, ApiError> {
        match &self.principal {
            Some(Principal::Key(tenant, _)) => Ok(tenant),
            Some(Principal::Token(token)) => Ok(&token.tenant),
            Some(Principal::Operator) | None => Err(Error::Unauthenticated.into()),
        }
    }

    /// The call that the path names. A token finds none but its own.
    pub fn call(&self) -> Result<Call, ApiError> {
        match &self.principal {
            Some(Principal::Token(token)) => Ok(token.call(&self.id)),
            _ => Ok(self.tenant()?.call(&self.id)),
        }
    }

    /// The path's parameter as an id. Text that is not one gets a 404 for this `noun`.
    pub fn parsed_id<T: FromStr>(&self, noun: &'static str) -> Result<T, ApiError> {
        self.id.parse().map_err(|_| Error::NotFound(noun).into())
    }

    /// A header's value, if it is text.
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// Gives the invocation this request's trace context. Only a well-formed one is passed on, so that the headers
    /// cannot carry anything else to an endpoint.
    pub fn traced(&self, invocation: Invocation) -> Invocation {
        let is_well_formed = |header: &&str| {
            header.split('-').map(str::len).eq([2, 32, 16, 2])
                && header.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
        };
        let Some(parent) = self.header(TRACEPARENT).filter(is_well_formed) else { return invocation };
        let parts = self.head.headers.get_all(TRACESTATE).iter().filter_map(|part| part.to_str().ok());
        let state =
            Some(parts.collect::<Vec<_>>().join(",")).filter(|state| (1..=MAX_TRACESTATE).contains(&state.len()));
        Invocation { traceparent: Some(parent.into()), tracestate: state, ..invocation }
    }

    /// Whether it came with a call's token, and not with a key.
    pub fn has_token(&self) -> bool {
        matches!(self.principal, Some(Principal::Token(_)))
    }

    /// The body, without a byte-order mark. It is refused if it is nested too deep.
    pub fn body(&self) -> Result<&[u8], ApiError> {
        let body = self.body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&self.body).trim_ascii();
        if json::outline(body).depth > json::MAX_DEPTH {
            return Err(ApiError::invalid(format!("the body is nested more than {} deep", json::MAX_DEPTH)));
        }
        Ok(body)
    }

    /// Parses the body. An empty one counts as `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let body = Some(self.body()?).filter(|body| !body.is_empty()).unwrap_or(b"{}");
        // serde would also fill a struct from a list.
        if body.starts_with(b"[") && serde_json::from_slice::<T>(b"0").is_err() {
            return Err(ApiError::invalid("the body must be a JSON object"));
        }
        serde_json::from_slice(body).map_err(|error| {
            // Tracking the place costs time, so it is done only once there is a fault to place.
            let placed = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body));
            let cause = placed.err().map_or(error.to_string(), |placed| placed.to_string());
            ApiError::invalid(format!("the body is not usable: {cause}"))
        })
    }

    /// Parses the query.
    pub fn query<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let pairs = url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map_err(|error| ApiError::invalid(format!("the query is not usable: {error}")))
    }
}

async fn read(body: &mut Incoming) -> Result<Bytes, ApiError> {
    let too_large = || ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "a request's body is at most 1 MiB");
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(ApiError::invalid("the body was cut off")),
        Err(_) => Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "too_slow", "the body did not arrive within 10 s")),
    }
}

/// Throws away what is left of a refused request's body, and says whether that was all of it. A client that is still
/// sending cannot hear a refusal, and a connection with a body left unread cannot be used again.
pub async fn discard(body: Incoming) -> bool {
    if body.size_hint().lower() > MAX_DISCARDED as u64 {
        return false;
    }
    let mut rest = Limited::new(body, MAX_DISCARDED);
    let reaches_end = async {
        while let Some(frame) = rest.frame().await {
            if frame.is_err() {
                return false;
            }
        }
        true
    };
    timeout(DISCARD_TIMEOUT, reaches_end).await.unwrap_or(false)
}
