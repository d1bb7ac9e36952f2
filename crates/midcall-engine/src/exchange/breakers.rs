//! One tenant's [breakers](midcall_core::breaker): one for each failing tool, and one for each unreachable origin.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use midcall_core::address::Origin;
use midcall_core::breaker::Breaker;
use midcall_core::id::Id;
use midcall_egress::Destination;
use parking_lot::Mutex;

/// What an invocation showed of its endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    /// Nothing, as when it was cancelled or never sent.
    #[default]
    Unknown,
    /// Any answer but a 5xx.
    Alive,
    /// A 5xx, a lost connection or no answer.
    Failing,
    /// No connection could be made.
    Unreachable,
}

/// A tenant's breakers. A healthy tool or origin has none.
#[derive(Default)]
pub struct Breakers(Mutex<Failing>);

#[derive(Default)]
struct Failing {
    tools: HashMap<ToolKey, Breaker>,
    /// With their TLS settings, since one tool's bad certificate says nothing of another's.
    destinations: HashMap<Destination, Breaker>,
}

/// A tool that is moved to another origin starts afresh.
#[derive(PartialEq, Eq, Hash)]
struct ToolKey {
    name: String,
    origin: Arc<Origin>,
}

impl ToolKey {
    fn new(name: &str, destination: &Destination) -> Self {
        Self { name: name.to_owned(), origin: destination.origin.clone() }
    }
}

impl Failing {
    fn is_empty(&self) -> bool {
        self.tools.is_empty() && self.destinations.is_empty()
    }
}

impl Breakers {
    /// Whether a request may go out. An open breaker lets one through now and then, as a probe.
    pub fn admit(&self, tool: &str, destination: &Destination) -> bool {
        let mut failing = self.0.lock();
        if failing.is_empty() {
            return true;
        }
        // The tool's own comes first, so that a broken tool does not use up its origin's probes.
        admits(&mut failing.tools, &ToolKey::new(tool, destination)) && admits(&mut failing.destinations, destination)
    }

    /// Counts a failure, or closes the breakers that a success clears.
    pub fn record(&self, tool: &str, destination: &Destination, call: Id, health: Health) {
        let mut failing = self.0.lock();
        match health {
            Health::Unknown => {}
            Health::Alive if failing.is_empty() => {}
            Health::Alive => {
                failing.tools.remove(&ToolKey::new(tool, destination));
                failing.destinations.remove(destination);
            }
            Health::Failing => {
                failing.tools.entry(ToolKey::new(tool, destination)).or_default().record_failure(call, now());
                failing.destinations.remove(destination);
            }
            Health::Unreachable => {
                failing.destinations.entry(destination.clone()).or_default().record_failure(call, now())
            }
        }
    }

    /// Forgets the breakers that have seen no failure for long.
    pub fn drop_stale(&self, now: Instant) {
        let mut failing = self.0.lock();
        failing.tools.retain(|_, breaker| !breaker.is_stale(now));
        failing.destinations.retain(|_, breaker| !breaker.is_stale(now));
    }
}

fn admits<K: Eq + Hash>(breakers: &mut HashMap<K, Breaker>, key: &K) -> bool {
    breakers.get_mut(key).is_none_or(|breaker| breaker.admits(now()))
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}
