//! A tenant's limits on this node.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use midcall_core::rate::{Limits, RateLimiter};
use parking_lot::Mutex;
use tokio::time::Instant;

/// Were there no such bound, a tenant's limits would put none on what it writes to the store.
const REFUSALS_LOGGED_A_SECOND: u32 = 100;

/// Counts a tenant's invocations and other requests against its limits.
#[derive(Default)]
pub struct Limiter {
    in_flight: Arc<AtomicU32>,
    invocations: Mutex<RateLimiter>,
    logged_refusals: Mutex<RateLimiter>,
    runtime_requests: Mutex<RateLimiter>,
    management_requests: Mutex<RateLimiter>,
}

/// What a request that is not an invocation is for. Each kind has its own limit, so that a console or a script
/// cannot keep calls from starting.
#[derive(Clone, Copy, Debug)]
pub enum RequestKind {
    /// Running a call.
    Runtime,
    /// The log, definitions, events and keys.
    Management,
}

/// One of a tenant's places in flight.
pub struct Admission(Arc<AtomicU32>);

impl Drop for Admission {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Limiter {
    /// None if the tenant has too many invocations in flight, or has begun too many this second.
    pub fn admit(&self, limits: Limits) -> Option<Admission> {
        let before = self.in_flight.fetch_add(1, Ordering::Relaxed);
        let admission = Admission(self.in_flight.clone());
        let has_room = limits.in_flight.is_none_or(|most| before < most);
        if !has_room {
            return None;
        }
        let take = |rate| self.invocations.lock().take(rate, Instant::now().into_std());
        let is_within_rate = limits.per_second.is_none_or(take);
        is_within_rate.then_some(admission)
    }

    /// The same, while the tenant uses less than half of each limit.
    pub fn admit_spare(&self, limits: Limits) -> Option<Admission> {
        let is_rate_spare = self.invocations.lock().is_half_unused(Instant::now().into_std());
        let limits = Limits { in_flight: limits.in_flight.map(|most| most / 2), ..limits };
        if is_rate_spare { self.admit(limits) } else { None }
    }

    /// Counts an invocation that was not admitted. False if it is part of a flood, and is to be left out of the log.
    pub fn may_log_refusal(&self) -> bool {
        self.logged_refusals.lock().take(REFUSALS_LOGGED_A_SECOND, Instant::now().into_std())
    }

    /// Counts a request that is not an invocation. False if it is over the rate.
    pub fn admit_request(&self, kind: RequestKind, limits: Limits) -> bool {
        let limiter = match kind {
            RequestKind::Runtime => &self.runtime_requests,
            RequestKind::Management => &self.management_requests,
        };
        limits.per_second.is_none_or(|rate| limiter.lock().take(rate, Instant::now().into_std()))
    }
}

/// Holds back a refusal for a limit, so that a client that floods cannot take the node's time. The wait varies, or
/// all of that client's connections would come back at the same instant.
pub async fn delay_refusal() {
    tokio::time::sleep(Duration::from_millis(rand::random_range(150..450))).await;
}
