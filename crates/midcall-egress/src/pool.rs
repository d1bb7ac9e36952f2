//! One tenant's connections to one destination.
//!
//! A pool has no limit and no queue, so a request never waits behind another. A request written just as the server
//! closes an idle connection is lost, and leaves a write in doubt; so a pool learns how long its server lets
//! connections idle, and retires them sooner.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use http::HeaderValue;
use midcall_core::address::Policy;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::dial::{self, ConnectError, Setup, Timing};
use crate::egress::{Destination, Egress};
use crate::sender::{Protocol, Sender, Streams};
use crate::tls::{self, TlsError};

/// How often a pool is maintained.
pub const TICK: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Just under the 60 s of common load balancers.
const LONGEST_IDLE: Duration = Duration::from_secs(55);
/// A server's restart looks like a short idle limit, so what was learnt is forgotten in time.
const LEARNT_LIMIT_LIFETIME: Duration = Duration::from_secs(600);
const MOST_IDLE: usize = 256;
/// Plain HTTP gets one, since a small server that takes one connection at a time would hang on a second.
const MOST_WARM_HTTPS: usize = 4;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

/// The open connections to one destination.
pub(crate) struct Pool {
    pub destination: Destination,
    pub host: HeaderValue,
    /// Wakes the task that maintains the pool, when a call wants it warm.
    pub wanted: Notify,
    egress: Arc<Egress>,
    policy: Arc<Policy>,
    tls: OnceLock<Result<Arc<ClientConfig>, TlsError>>,
    state: Mutex<State>,
    /// Wakes the request that is waiting for a connection that is being opened ahead of need.
    warmed: Notify,
}

#[derive(Default)]
struct State {
    /// The most recently used last. HTTP/2 connections stay here while in use.
    idle: Vec<IdleConnection>,
    busy: usize,
    /// How many calls want the pool kept warm.
    calls: usize,
    /// A connection is being opened ahead of need, and no request has claimed it.
    warming: bool,
    learnt: Option<LearntLimit>,
    back_off: Option<BackOff>,
}

struct IdleConnection {
    sender: Sender,
    since: Instant,
}

/// How long the server lets a connection idle, less a margin.
#[derive(Clone, Copy)]
struct LearntLimit {
    limit: Duration,
    learnt_at: Instant,
}

/// The pause after a failure to connect ahead of need.
#[derive(Clone, Copy)]
struct BackOff {
    wait: Duration,
    until: Instant,
}

impl IdleConnection {
    fn age(&self, now: Instant) -> Duration {
        now - self.since
    }

    /// Whether it will pass the limit before the next tick could replace it.
    fn is_retiring(&self, now: Instant, limit: Duration) -> bool {
        self.age(now) + TICK * 3 / 2 >= limit
    }
}

impl State {
    fn idle_limit(&self, now: Instant) -> Duration {
        let recent = self.learnt.filter(|learnt| now < learnt.learnt_at + LEARNT_LIMIT_LIFETIME);
        recent.map_or(LONGEST_IDLE, |learnt| learnt.limit.clamp(TICK, LONGEST_IDLE))
    }

    /// The most recently used connection that can send at once.
    fn take(&mut self, now: Instant) -> Option<Sender> {
        let limit = self.idle_limit(now);
        let index = self.idle.iter().rposition(|idle| idle.age(now) < limit && idle.sender.is_free())?;
        self.busy += 1;
        if let Some(shared) = self.idle[index].sender.share() {
            self.idle[index].since = now;
            return Some(shared);
        }
        Some(self.idle.remove(index).sender)
    }

    /// Drops the connections that are closed or too old, and learns from the closed ones how long the server waits.
    fn drop_expired(&mut self, now: Instant) {
        let closed_after = self.idle.iter().filter(|idle| idle.sender.is_closed()).map(|idle| idle.age(now)).max();
        if let Some(age) = closed_after.filter(|age| *age >= 2 * TICK) {
            self.learnt = Some(LearntLimit { limit: age - TICK * 3 / 2, learnt_at: now });
        }
        let limit = self.idle_limit(now);
        self.idle.retain(|idle| !idle.sender.is_closed() && idle.age(now) < limit);
    }
}

/// Counts a connection as busy until it is dropped.
pub(crate) struct Checkout {
    pool: Arc<Pool>,
    /// The counter of an HTTP/2 connection, while it owes this request an answer.
    pub unanswered: Option<Weak<Streams>>,
    /// Once this is cancelled, a missing answer is no sign of a dead connection.
    pub interruption: Option<CancellationToken>,
}

impl Checkout {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, unanswered: None, interruption: None }
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let was_interrupted = self.interruption.as_ref().is_some_and(CancellationToken::is_cancelled);
        self.pool.release(self.unanswered.take().filter(|_| !was_interrupted));
    }
}

impl Pool {
    pub fn new(egress: Arc<Egress>, policy: Arc<Policy>, destination: Destination) -> Self {
        let host = midcall_core::request::header_value(destination.origin.authority.as_str());
        let wanted = Notify::new();
        let warmed = Notify::new();
        Self { destination, host, wanted, egress, policy, tls: OnceLock::new(), state: Mutex::default(), warmed }
    }

    /// An idle connection, or else a new one.
    pub async fn connection(self: Arc<Self>, setup: &mut Setup) -> Result<(Sender, Checkout), ConnectError> {
        let taken = self.state.lock().take(Instant::now());
        setup.reused = taken.is_some();
        match taken {
            Some(sender) => Ok((sender, Checkout::new(self))),
            None => Box::pin(self.new_connection(setup)).await,
        }
    }

    async fn new_connection(self: Arc<Self>, setup: &mut Setup) -> Result<(Sender, Checkout), ConnectError> {
        let warmed = self.warmed.notified();
        // Only the first request claims a connection that is being opened ahead of need.
        let was_warming = std::mem::take(&mut self.state.lock().warming);
        if was_warming {
            let _timing = Timing::of(&mut setup.connect);
            warmed.await;
            if let Some(sender) = self.state.lock().take(Instant::now()) {
                return Ok((sender, Checkout::new(self.clone())));
            }
        }
        self.state.lock().busy += 1;
        let checkout = Checkout::new(self.clone());
        let sender = self.open(setup).await?;
        if let Some(shared) = sender.share() {
            self.keep(shared);
        }
        Ok((sender, checkout))
    }

    async fn open(&self, setup: &mut Setup) -> Result<Sender, ConnectError> {
        let Destination { origin, tls } = &self.destination;
        let opening = async {
            let stream = dial::open(&self.egress, &self.policy, origin, setup).await?;
            let (stream, protocol) = if origin.https {
                let config = self.tls.get_or_init(|| tls::pool_config(tls.as_deref(), &self.egress.roots)).clone()?;
                dial::secure(stream, config, origin, setup).await?
            } else {
                (stream, Protocol::Http1)
            };
            Ok(Sender::handshake(stream, protocol).await?)
        };
        timeout(CONNECT_TIMEOUT, opening).await.unwrap_or(Err(ConnectError::TimedOut))
    }

    /// Ends a checkout. An HTTP/2 connection that left a request `unanswered` may be dead, so it gets no more.
    fn release(&self, unanswered: Option<Weak<Streams>>) {
        let mut state = self.state.lock();
        state.busy -= 1;
        if let Some(suspect) = unanswered {
            state.idle.retain(|idle| !idle.sender.is_counted_by(&suspect));
        }
    }

    /// Takes a connection back. `kept_for` is how long the server says that it keeps an idle one.
    pub fn give_back(&self, sender: Sender, kept_for: Option<Duration>) {
        if let Some(kept_for) = kept_for {
            let learnt = LearntLimit { limit: kept_for.saturating_sub(TICK), learnt_at: Instant::now() };
            self.state.lock().learnt = Some(learnt);
        }
        if matches!(sender, Sender::Http1(_)) && !sender.is_closed() {
            self.keep(sender);
        }
    }

    fn keep(&self, sender: Sender) {
        let mut state = self.state.lock();
        if state.idle.len() == MOST_IDLE {
            state.idle.remove(0);
        }
        state.idle.push(IdleConnection { sender, since: Instant::now() });
    }

    /// Counts a call that wants the pool warm, and has a connection opened if there is none.
    pub fn add_call(&self) {
        let mut state = self.state.lock();
        state.calls += 1;
        if state.idle.len() + state.busy == 0 && state.back_off.is_none() {
            state.warming = true;
            self.wanted.notify_one();
        }
    }

    pub fn remove_call(&self) {
        self.state.lock().calls -= 1;
    }

    /// Whether any call wants it kept warm.
    pub fn is_wanted(&self) -> bool {
        self.state.lock().calls > 0
    }

    /// Whether it has no connection, and no call wants one.
    pub fn is_unused(&self) -> bool {
        let state = self.state.lock();
        state.calls + state.busy + state.idle.len() == 0
    }

    /// Drops connections that are closed or old, and opens one if live calls would otherwise find too few.
    pub async fn maintain(&self) {
        let needs_another = {
            let mut state = self.state.lock();
            let now = Instant::now();
            state.drop_expired(now);
            self.needs_another(&state, now)
        };
        if needs_another {
            self.open_ahead().await;
        }
        self.state.lock().warming = false;
        self.warmed.notify_waiters();
    }

    fn needs_another(&self, state: &State, now: Instant) -> bool {
        let is_all_http1 = state.idle.iter().all(|idle| matches!(idle.sender, Sender::Http1(_)));
        let most_warm = if self.destination.origin.https && is_all_http1 { MOST_WARM_HTTPS } else { 1 };
        let limit = state.idle_limit(now);
        let lasting = state.idle.iter().filter(|idle| !idle.is_retiring(now, limit)).count();
        let has_too_few = lasting + state.busy < state.calls.min(most_warm);
        let is_backing_off = state.back_off.is_some_and(|back_off| now < back_off.until);
        has_too_few && !is_backing_off
    }

    async fn open_ahead(&self) {
        let opened = self.open(&mut Setup::default()).await;
        let mut state = self.state.lock();
        let now = Instant::now();
        let Ok(sender) = opened else {
            let wait = state.back_off.map_or(TICK, |earlier| (earlier.wait * 2).min(LONGEST_BACK_OFF));
            state.back_off = Some(BackOff { wait, until: now + wait });
            return;
        };
        state.back_off = None;
        // Its predecessor goes now, or a server that takes one connection at a time would never reach it.
        let limit = state.idle_limit(now);
        if let Some(old) = state.idle.iter().position(|idle| idle.is_retiring(now, limit)) {
            state.idle.remove(old);
        }
        state.idle.push(IdleConnection { sender, since: now });
    }
}
