//! The time, and keys made from it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use midcall_core::id::{self, Id, Time};

/// The system's time.
pub fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64))
}

/// Makes one node's keys.
pub struct Ids {
    slot: i64,
    tick: AtomicI64,
}

impl Ids {
    /// Starts past the `newest` stored key, in case the clock has been set back.
    pub fn new(slot: i64, newest: Id) -> Self {
        Self { slot, tick: AtomicI64::new(id::first_tick(Time(newest.time().0 + 1))) }
    }

    pub fn next<const KIND: u8>(&self) -> Id<KIND> {
        self.tick.fetch_max(id::first_tick(now()), Ordering::Relaxed);
        Id::new(self.tick.fetch_add(1, Ordering::Relaxed), self.slot)
    }
}
