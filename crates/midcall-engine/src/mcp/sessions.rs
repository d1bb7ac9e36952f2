//! A tenant's open sessions with MCP servers.
//!
//! A session can hold state, so each call has its own. Calls share the handshake of a server that keeps no sessions.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::{HeaderName, HeaderValue};
use midcall_core::address::Origin;
use midcall_core::call::CallRecord;
use midcall_core::id::Id;
use midcall_core::profile::mcp::{Refusal, Session};
use midcall_core::request::{Endpoint, Request};
use midcall_core::response::Response;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until, timeout};

use super::server::{McpError, Server};
use crate::exchange::Exchange;
use crate::oauth::Token;

/// Longer than an invocation can last, with the wait for its late answer.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// One tenant's sessions, each closed once it has been idle for long.
#[derive(Clone, Default)]
pub struct Sessions(Arc<Mutex<HashMap<SessionKey, Arc<SessionSlot>>>>);

/// A server, as one set of credentials sees it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SessionKey {
    origin: Arc<Origin>,
    target: String,
    headers: Vec<(HeaderName, HeaderValue)>,
    oauth: Option<String>,
    /// None for a server that keeps no sessions.
    call: Option<Id>,
}

struct SessionSlot {
    /// The session, and the means to close it.
    opened: OnceCell<(Session, Server)>,
    last_used: Mutex<Instant>,
}

/// One attempt's request, as its session wants it.
pub struct InSession {
    pub request: Request,
    sessions: Sessions,
    key: SessionKey,
    slot: Arc<SessionSlot>,
}

impl Sessions {
    /// Opens a session if this call has none.
    pub async fn enter(
        &self,
        exchange: &Exchange<'_>,
        endpoint: &Arc<Endpoint>,
        token: Option<&Token>,
    ) -> Result<InSession, McpError> {
        let shared = SessionKey {
            origin: endpoint.url.origin.clone(),
            target: exchange.request.target.clone(),
            headers: exchange.request.headers.clone(),
            oauth: endpoint.oauth.as_ref().map(|oauth| oauth.identity.clone()),
            call: None,
        };
        let (mut key, slot) = self.slot(&shared, exchange.call.key);
        let open = async || {
            let server = Server {
                client: exchange.client.clone(),
                endpoint: endpoint.clone(),
                request: Request { body: Default::default(), ..exchange.request.clone() },
                call: CallRecord { id: exchange.call.record.id.clone(), ..Default::default() },
                authorization: token.map(|token| token.header.clone()),
            };
            Ok::<_, McpError>((server.open().await?, server))
        };
        let (session, _) = slot.opened.get_or_try_init(open).await?;
        if session.id.is_none() && key != shared {
            self.forget(&key, &slot);
            self.0.lock().insert(shared.clone(), slot.clone());
            key = shared;
        }
        Ok(InSession { request: session.adapt(exchange.request), sessions: self.clone(), key, slot })
    }

    /// The shared one if there is one, else the call's own.
    fn slot(&self, shared: &SessionKey, call: Id) -> (SessionKey, Arc<SessionSlot>) {
        let mut all = self.0.lock();
        let key = SessionKey { call: (!all.contains_key(shared)).then_some(call), ..shared.clone() };
        let slot = all.entry(key.clone()).or_insert_with(|| {
            let slot = Arc::new(SessionSlot { opened: OnceCell::new(), last_used: Mutex::new(Instant::now()) });
            tokio::spawn(self.clone().close_when_idle(key.clone(), slot.clone()));
            slot
        });
        *slot.last_used.lock() = Instant::now();
        (key, slot.clone())
    }

    fn forget(&self, key: &SessionKey, slot: &Arc<SessionSlot>) {
        let mut all = self.0.lock();
        if all.get(key).is_some_and(|current| Arc::ptr_eq(current, slot)) {
            all.remove(key);
        }
    }

    async fn close_when_idle(self, key: SessionKey, slot: Arc<SessionSlot>) {
        let idle_at = || *slot.last_used.lock() + IDLE_TIMEOUT;
        while Instant::now() < idle_at() {
            sleep_until(idle_at()).await;
        }
        self.forget(&key, &slot);
        self.forget(&SessionKey { call: None, ..key }, &slot);
        if let Some((session, server)) = slot.opened.get() {
            let _ = timeout(CLOSE_TIMEOUT, server.close(session)).await;
        }
    }
}

impl InSession {
    /// Whether this answer says that the server has lost the session, and so ran nothing. The next attempt opens another.
    pub fn was_lost(&self, response: &Response) -> bool {
        if !matches!(response.status, 400 | 404) {
            return false;
        }
        // It may have said so in other words, or have begun to keep sessions, so it is greeted again at its next use.
        self.sessions.forget(&self.key, &self.slot);
        self.key.call.is_some() && Refusal::of(response) == Refusal::NoSession
    }
}
