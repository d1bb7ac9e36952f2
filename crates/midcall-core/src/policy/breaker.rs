//! Spares callers the wait for an endpoint that is down.
//!
//! Each of a tenant's tools has a breaker, so a broken tool does not shut out the others on its host, and no tenant can
//! trip a shared host for another. Each origin has one too, which counts only failures to connect.
//!
//! A breaker counts whole invocations in a row. It opens only when they come from several calls, since one caller's odd
//! input can fail any number of times. While it is open, one invocation every [`REST`] goes through as a probe.

use std::time::{Duration, Instant};

use crate::id::Id;

/// How many failures in a row open a breaker.
pub const TRIP_AFTER: u32 = 10;
/// How many different calls those failures must come from.
pub const FEWEST_CALLS: usize = 3;
/// How long an open breaker admits nothing.
pub const REST: Duration = Duration::from_secs(5);
/// Failures with nothing after them for this long say nothing about the present.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// A run of failures. A success ends it, and the breaker is then dropped.
#[derive(Debug, Default)]
pub struct Breaker {
    failures: u32,
    /// Up to [`FEWEST_CALLS`] of those in which they happened.
    calls: Vec<Id>,
    last_failure: Option<Instant>,
    open_until: Option<Instant>,
}

impl Breaker {
    /// Whether an invocation may be sent. One that is admitted as a probe begins the next rest.
    pub fn admits(&mut self, now: Instant) -> bool {
        match self.open_until {
            Some(until) if now < until => false,
            Some(_) => {
                self.open_until = Some(now + REST);
                true
            }
            None => true,
        }
    }

    /// Counts an invocation of `call` that failed.
    pub fn record_failure(&mut self, call: Id, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        self.last_failure = Some(now);
        if self.calls.len() < FEWEST_CALLS && !self.calls.contains(&call) {
            self.calls.push(call);
        }
        if self.failures >= TRIP_AFTER && self.calls.len() == FEWEST_CALLS {
            self.open_until = Some(now + REST);
        }
    }

    /// Whether it can be dropped, as that of a tool which was removed.
    pub fn is_stale(&self, now: Instant) -> bool {
        self.last_failure.is_none_or(|last| now >= last + FORGOTTEN_AFTER)
    }
}
