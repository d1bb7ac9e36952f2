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
use crate::sender::{Sender, Streams};
use crate::tls::{self, TlsError};

pub const TICK: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Just under the 60 s of common load balancers.
const LONGEST_IDLE: Duration = Duration::from_secs(55);
/// A server's restart looks like a short idle limit, so what was learnt is forgotten in time.
const LESSON_LASTS: Duration = Duration::from_secs(600);
const MOST_IDLE: usize = 256;
/// Plain HTTP gets one, since a small server that takes one connection at a time would hang on a second.
const MOST_WARM_HTTPS: usize = 4;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

pub(crate) struct Pool {
    pub destination: Destination,
    pub host: HeaderValue,
    /// Tells the keeper that a call wants the pool warm.
    pub wanted: Notify,
    egress: Arc<Egress>,
    policy: Arc<Policy>,
    tls: OnceLock<Result<Arc<ClientConfig>, TlsError>>,
    state: Mutex<State>,
    warmed: Notify,
}

#[derive(Default)]
struct State {
    /// The most recently used last. HTTP/2 connections stay here while in use.
    idle: Vec<(Sender, Instant)>,
    busy: usize,
    calls: usize,
    /// A connection is being opened ahead of need, and no request has claimed it.
    warming: bool,
    learnt: Option<(Duration, Instant)>,
    back_off: Option<(Duration, Instant)>,
}

impl State {
    fn idle_limit(&self, now: Instant) -> Duration {
        self.learnt
            .filter(|(_, at)| now < *at + LESSON_LASTS)
            .map_or(LONGEST_IDLE, |(limit, _)| limit.clamp(TICK, LONGEST_IDLE))
    }

    fn take(&mut self, now: Instant) -> Option<Sender> {
        let limit = self.idle_limit(now);
        let usable = |(sender, since): &(Sender, Instant)| now - *since < limit && sender.is_free();
        let index = self.idle.iter().rposition(usable)?;
        self.busy += 1;
        if let (Sender::Shared(sender, streams), since) = &mut self.idle[index] {
            *since = now;
            return Some(Sender::Shared(sender.clone(), streams.clone()));
        }
        Some(self.idle.remove(index).0)
    }
}

/// Counts a connection as busy.
pub(crate) struct Lease {
    pub pool: Arc<Pool>,
    /// The counter of a shared connection, while it owes this request an answer.
    pub unanswered: Option<Weak<Streams>>,
    /// Once this is cancelled, the want of an answer is no sign of a dead connection.
    pub interruption: Option<CancellationToken>,
}

impl Lease {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, unanswered: None, interruption: None }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let was_interrupted = self.interruption.as_ref().is_some_and(CancellationToken::is_cancelled);
        self.pool.release(self.unanswered.take().filter(|_| !was_interrupted));
    }
}

impl Pool {
    pub fn new(egress: Arc<Egress>, policy: Arc<Policy>, destination: Destination) -> Self {
        let host = midcall_core::request::header_value(destination.origin.authority.as_str());
        let (wanted, warmed) = (Notify::new(), Notify::new());
        Self { destination, host, wanted, egress, policy, tls: OnceLock::new(), state: Mutex::default(), warmed }
    }

    pub async fn connection(self: Arc<Self>, setup: &mut Setup) -> Result<(Sender, Lease), ConnectError> {
        let taken = self.state.lock().take(Instant::now());
        setup.reused = taken.is_some();
        match taken {
            Some(sender) => Ok((sender, Lease::new(self))),
            None => Box::pin(self.new_connection(setup)).await,
        }
    }

    async fn new_connection(self: Arc<Self>, setup: &mut Setup) -> Result<(Sender, Lease), ConnectError> {
        let warmed = self.warmed.notified();
        if std::mem::take(&mut self.state.lock().warming) {
            let _timing = Timing::of(&mut setup.connect);
            warmed.await;
            if let Some(sender) = self.state.lock().take(Instant::now()) {
                return Ok((sender, Lease::new(self.clone())));
            }
        }
        self.state.lock().busy += 1;
        let lease = Lease::new(self.clone());
        let sender = self.open(setup).await?;
        if let Sender::Shared(sender, streams) = &sender {
            self.keep(Sender::Shared(sender.clone(), streams.clone()));
        }
        Ok((sender, lease))
    }

    async fn open(&self, setup: &mut Setup) -> Result<Sender, ConnectError> {
        let Destination { origin, tls } = &self.destination;
        let opening = async {
            let stream = dial::open(&self.egress, &self.policy, origin, setup).await?;
            let (stream, is_multiplexed) = if origin.https {
                let config = self.tls.get_or_init(|| tls::config_with(tls.as_deref(), &self.egress.roots)).clone()?;
                dial::secure(stream, config, origin, setup).await?
            } else {
                (stream, false)
            };
            Ok(Sender::handshake(stream, is_multiplexed).await?)
        };
        timeout(CONNECT_TIMEOUT, opening).await.unwrap_or(Err(ConnectError::TimedOut))
    }

    /// A shared connection that left a request `unanswered` may be closing, or dead without a word, so it gets no more.
    pub fn release(&self, unanswered: Option<Weak<Streams>>) {
        let mut state = self.state.lock();
        state.busy -= 1;
        if let Some(suspect) = unanswered {
            let is_suspect = |sender: &Sender| matches!(sender, Sender::Shared(_, streams) if Arc::as_ptr(streams) == suspect.as_ptr());
            state.idle.retain(|(sender, _)| !is_suspect(sender));
        }
    }

    /// `kept_for` is how long the server says that it keeps an idle connection.
    pub fn give_back(&self, sender: Sender, kept_for: Option<Duration>) {
        if let Some(kept_for) = kept_for {
            self.state.lock().learnt = Some((kept_for.saturating_sub(TICK), Instant::now()));
        }
        if matches!(sender, Sender::Single(_)) && !sender.is_closed() {
            self.keep(sender);
        }
    }

    fn keep(&self, sender: Sender) {
        let mut state = self.state.lock();
        if state.idle.len() == MOST_IDLE {
            state.idle.remove(0);
        }
        state.idle.push((sender, Instant::now()));
    }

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

    pub fn is_wanted(&self) -> bool {
        self.state.lock().calls > 0
    }

    pub fn is_unused(&self) -> bool {
        let state = self.state.lock();
        state.calls + state.busy + state.idle.len() == 0
    }

    /// Drops connections that are closed or old, and opens one if live calls would otherwise find too few.
    pub async fn tend(&self) {
        if self.needs_another() {
            let opened = self.open(&mut Setup::default()).await;
            let mut state = self.state.lock();
            let wait = state.back_off.map_or(TICK, |(wait, _)| (wait * 2).min(LONGEST_BACK_OFF));
            state.back_off = opened.is_err().then(|| (wait, Instant::now() + wait));
            if let Ok(sender) = opened {
                // Its predecessor goes now, or a server that takes one connection at a time would never reach it.
                let (now, limit) = (Instant::now(), state.idle_limit(Instant::now()));
                if let Some(old) = state.idle.iter().position(|(_, since)| is_retiring(now - *since, limit)) {
                    state.idle.remove(old);
                }
                state.idle.push((sender, now));
            }
        }
        self.state.lock().warming = false;
        self.warmed.notify_waiters();
    }

    fn needs_another(&self) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let closed_after =
            state.idle.iter().filter(|(sender, _)| sender.is_closed()).map(|(_, since)| now - *since).max();
        if let Some(age) = closed_after.filter(|age| *age >= 2 * TICK) {
            state.learnt = Some((age - TICK * 3 / 2, now));
        }
        let limit = state.idle_limit(now);
        state.idle.retain(|(sender, since)| !sender.is_closed() && now - *since < limit);
        let single =
            self.destination.origin.https && state.idle.iter().all(|(sender, _)| matches!(sender, Sender::Single(_)));
        let wanted = state.calls.min(if single { MOST_WARM_HTTPS } else { 1 });
        let lasting = state.idle.iter().filter(|(_, since)| !is_retiring(now - *since, limit)).count();
        lasting + state.busy < wanted && state.back_off.is_none_or(|(_, until)| now >= until)
    }
}

/// Whether it will pass the limit before the next tick could replace it.
fn is_retiring(age: Duration, limit: Duration) -> bool {
    age + TICK * 3 / 2 >= limit
}
