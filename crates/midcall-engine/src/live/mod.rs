//! What a node holds for the calls in use on it: a copy of each one's ledger, and what is running in it.
//!
//! A node has at most one [`LiveCall`] for a call, so that all its changes to that call are made on one copy.

mod activity;
mod committer;
mod replica;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use midcall_store::Scope;
use parking_lot::Mutex;

pub use self::activity::{Activity, Running};
pub use self::committer::Committer;
pub use self::replica::{Applied, Haste, Replica, Setting};

/// A call that was never ended is let go of after this long without use.
const KEPT_FOR: Duration = Duration::from_secs(3600);
/// When memory is short, so is the ledger of one that has not been used for this long.
const KEPT_WHEN_SHORT: Duration = Duration::from_secs(5);

/// One call, on this node.
pub struct LiveCall {
    pub ledger: Arc<Replica>,
    pub activity: Activity,
}

/// One tenant's calls, by their ids.
pub struct LiveCalls {
    scope: Scope,
    committer: Arc<Committer>,
    calls: Mutex<HashMap<Arc<str>, Arc<LiveCall>>>,
}

/// Keeps a call on this node while it is being used.
#[derive(Clone)]
pub struct Held {
    call: Arc<LiveCall>,
    calls: Arc<LiveCalls>,
}

impl LiveCalls {
    pub fn new(scope: Scope, committer: Arc<Committer>) -> Arc<Self> {
        Arc::new(Self { scope, committer, calls: Mutex::default() })
    }

    /// The call with this id, which need not exist. Nothing is read from the store yet.
    pub fn hold(self: &Arc<Self>, id: &Arc<str>) -> Held {
        let new = || {
            let ledger = Replica::new(id.clone(), self.scope.clone(), self.committer.clone());
            Arc::new(LiveCall { ledger, activity: Activity::default() })
        };
        let call = self.calls.lock().entry(id.clone()).or_insert_with(new).clone();
        Held { call, calls: self.clone() }
    }

    /// The call with this id, if it is on this node.
    pub fn find(self: &Arc<Self>, id: &str) -> Option<Held> {
        let call = self.calls.lock().get(id)?.clone();
        Some(Held { call, calls: self.clone() })
    }

    /// Lets go of what has not been used for long.
    pub fn tidy(&self) {
        let is_short = self.committer.is_short_of_memory();
        let mut calls = self.calls.lock();
        calls.retain(|_, call| {
            if Arc::strong_count(call) > 1 || !call.ledger.is_at_rest() {
                return true;
            }
            let unused_for = call.activity.unused_for();
            if is_short && unused_for > KEPT_WHEN_SHORT {
                call.ledger.unload();
            }
            unused_for < KEPT_FOR && call.is_worth_keeping()
        });
        calls.shrink_to_fit();
    }
}

impl LiveCall {
    fn is_worth_keeping(&self) -> bool {
        self.ledger.is_of_an_open_call() || self.activity.is_warm()
    }
}

impl Deref for Held {
    type Target = LiveCall;

    fn deref(&self) -> &LiveCall {
        &self.call
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let is_out_of_memory = self.calls.committer.is_out_of_memory();
        if self.call.ledger.is_of_an_open_call() && !is_out_of_memory {
            return;
        }
        // Under this lock, nobody can come to hold the call.
        let mut calls = self.calls.calls.lock();
        let is_last_holder = Arc::strong_count(&self.call) == 2;
        if is_last_holder && self.call.ledger.is_at_rest() {
            self.call.ledger.unload();
            if !self.call.is_worth_keeping() {
                calls.remove(self.call.ledger.call_id());
            }
        }
    }
}
