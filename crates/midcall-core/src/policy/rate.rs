//! A tenant's limits on one node.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// None lifts a limit, and lets that tenant take all of a node's time or memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Invocations a second. A call's other requests have a separate limit of the same size, and so have those that
    /// need a `manage` key.
    #[schemars(range(min = 1))]
    pub per_second: Option<u32>,
    /// Invocations at once, each of which may hold two sockets and a response.
    #[schemars(range(min = 1))]
    pub in_flight: Option<u32>,
}

impl Limits {
    /// What a tenant has until an operator changes it.
    pub const FOR_NEW_TENANTS: Self = Self { per_second: Some(500), in_flight: Some(500) };
}

/// Admits a steady rate, and a burst of one second's worth.
#[derive(Debug, Default)]
pub struct RateLimiter {
    paid_until: Option<Instant>,
}

impl RateLimiter {
    /// Whether more than half of the burst is left.
    pub fn is_half_unused(&self, now: Instant) -> bool {
        self.paid_until.is_none_or(|paid_until| paid_until < now + Duration::from_millis(450))
    }

    /// Whether one more is admitted at `now`.
    pub fn take(&mut self, per_second: u32, now: Instant) -> bool {
        const SECOND: Duration = Duration::from_secs(1);
        let paid_until = self.paid_until.map_or(now, |paid| paid.max(now)) + SECOND / per_second.max(1);
        let admitted = paid_until <= now + SECOND;
        if admitted {
            self.paid_until = Some(paid_until);
        }
        admitted
    }
}
