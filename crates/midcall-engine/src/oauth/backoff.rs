//! Spaces out something that keeps happening.

use std::time::Duration;

use tokio::time::Instant;

/// The wait after each time in a row. It allows seven in ten minutes, and Zoho locks a client out after ten.
const WAITS: [Duration; 6] = [
    Duration::ZERO,
    Duration::from_secs(10),
    Duration::from_secs(30),
    Duration::from_secs(60),
    Duration::from_secs(120),
    LONGEST_WAIT,
];
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// After this long without one, the next is a first again.
const MEMORY: Duration = Duration::from_secs(600);

/// Remembers how often something has happened in a row, and when it last did.
#[derive(Default)]
pub struct Backoff {
    latest: Option<Instant>,
    /// How many came before the latest, in a row.
    earlier: usize,
}

impl Backoff {
    /// Whether the wait since the latest time is over.
    pub fn allows(&self, now: Instant) -> bool {
        let wait = WAITS.get(self.earlier).copied().unwrap_or(LONGEST_WAIT);
        self.latest.is_none_or(|latest| now >= latest + wait)
    }

    /// Whether the latest time is recent enough to count towards the next wait.
    pub fn is_remembered(&self, now: Instant) -> bool {
        self.latest.is_some_and(|latest| now < latest + MEMORY)
    }

    /// Notes that it has happened again.
    pub fn record(&mut self, now: Instant) {
        self.earlier = if self.is_remembered(now) { self.earlier + 1 } else { 0 };
        self.latest = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_fault_stays_under_ten_in_ten_minutes_and_is_then_forgotten() {
        let mut backoff = Backoff::default();
        let start = Instant::now();
        let mut allowed = Vec::new();
        for second in (0..1000).chain(2000..2005) {
            let now = start + Duration::from_secs(second);
            if backoff.allows(now) {
                backoff.record(now);
                allowed.push(second);
            }
        }
        assert_eq!(allowed, [0, 1, 11, 41, 101, 221, 521, 821, 2000, 2001]);
    }
}
