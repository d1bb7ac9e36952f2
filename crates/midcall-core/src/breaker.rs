//! Spares callers the wait for a server that is down.
//!
//! There is one breaker for each tenant and origin, so no tenant can trip a shared host for another. It counts whole
//! invocations, and only those in which the server could not be reached, did not answer or answered 5xx. Any other
//! answer, a 4xx included, shows that the server is alive and closes the breaker. While it is open, one invocation
//! every [`REST`] goes through as a probe.

use std::time::{Duration, Instant};

use crate::outcome::{Code, Outcome};

pub const TRIP_AFTER: u32 = 10;
pub const REST: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Breaker {
    failures: u32,
    open_until: Option<Instant>,
}

impl Breaker {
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

    pub fn record(&mut self, outcome: &Outcome, now: Instant) {
        match (outcome.code(), outcome.http_status) {
            (Some(Code::ConnectFailed | Code::ConnectionLost | Code::Timeout), _)
            | (Some(Code::HttpError), Some(500..)) => {
                self.failures = self.failures.saturating_add(1);
                if self.failures >= TRIP_AFTER {
                    self.open_until = Some(now + REST);
                }
            }
            (None | Some(Code::HttpError | Code::Redirected), _) => *self = Self::default(),
            _ => {}
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.failures == 0
    }
}
