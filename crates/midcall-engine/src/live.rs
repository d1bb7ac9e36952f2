//! What a node holds for calls that are in use on it: running invocations, waiters and warm connections.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use midcall_core::id::InvocationId;
use midcall_egress::Warmth;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A call that was never ended stops keeping connections warm after this long without an invocation.
const WARM_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct LiveCalls(Arc<Mutex<HashMap<Arc<str>, Live>>>);

#[derive(Default)]
struct Live {
    running: HashMap<InvocationId, (Option<String>, CancellationToken)>,
    present: usize,
    changed: Arc<Notify>,
    warmth: Option<(Vec<Warmth>, Instant)>,
}

/// Keeps a call's entry alive, and with it an invocation's place among the running.
pub struct Presence {
    calls: Arc<Mutex<HashMap<Arc<str>, Live>>>,
    call: Arc<str>,
    invocation: Option<InvocationId>,
    pub changed: Arc<Notify>,
    pub is_warm: bool,
}

impl Drop for Presence {
    fn drop(&mut self) {
        let mut calls = self.calls.lock();
        let Some(live) = calls.get_mut(&self.call) else { return };
        live.present -= 1;
        self.invocation.iter().for_each(|id| drop(live.running.remove(id)));
        match &mut live.warmth {
            Some((_, used)) => *used = Instant::now(),
            None if live.present == 0 => drop(calls.remove(&self.call)),
            None => {}
        }
    }
}

impl LiveCalls {
    /// Comes before the call is read, so that a cancel or an end either is in what is read or finds this.
    pub fn enter(
        &self,
        call: &Arc<str>,
        running: Option<(InvocationId, Option<String>, CancellationToken)>,
    ) -> Presence {
        let mut calls = self.0.lock();
        let live = calls.entry(call.clone()).or_default();
        live.present += 1;
        let invocation = running.map(|(id, tool_call_id, stop)| {
            live.running.insert(id, (tool_call_id, stop));
            id
        });
        Presence {
            calls: self.0.clone(),
            call: call.clone(),
            invocation,
            changed: live.changed.clone(),
            is_warm: live.warmth.is_some(),
        }
    }

    pub fn keep_warm(&self, call: &Arc<str>, warmth: Vec<Warmth>) {
        self.0.lock().entry(call.clone()).or_default().warmth = Some((warmth, Instant::now()));
    }

    /// Stops the invocations with this id, and gives the latest of them.
    pub fn cancel(&self, call: &str, tool_call_id: &str) -> Option<InvocationId> {
        let calls = self.0.lock();
        let bearers = calls.get(call)?.running.iter().filter(|(_, (id, _))| id.as_deref() == Some(tool_call_id));
        bearers.inspect(|(_, (_, stop))| stop.cancel()).map(|(id, _)| *id).max()
    }

    pub fn end(&self, call: &str) {
        let mut calls = self.0.lock();
        let Some(live) = calls.get_mut(call) else { return };
        live.running.values().for_each(|(_, stop)| stop.cancel());
        live.changed.notify_waiters();
        live.warmth = None;
        if live.present == 0 {
            calls.remove(call);
        }
    }

    pub fn wake(&self, call: &str) {
        self.0.lock().get(call).into_iter().for_each(|live| live.changed.notify_waiters());
    }

    pub fn cool_idle(&self) {
        let mut calls = self.0.lock();
        calls.retain(|_, live| {
            live.present > 0 || live.warmth.as_ref().is_some_and(|(_, used)| used.elapsed() < WARM_FOR)
        });
        calls.shrink_to_fit();
    }
}
