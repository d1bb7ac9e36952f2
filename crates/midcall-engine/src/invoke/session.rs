//! A call as one piece of work uses it: with one snapshot of its tenant, and within one term of the node's lease.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::ledger::{Ask, Context, Dispatch, Event, Ledger};
use midcall_core::log::Record;
use midcall_core::notice;
use midcall_egress::Destination;
use midcall_store::{LeaseTerm, Scope, StoreError, Urgency};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::TIME_TO_SAY_SO;
use crate::exchange::{self, Exchange, Outbound};
use crate::live::{Applied, Haste, Held, Setting};
use crate::snapshot::Snapshot;
use crate::tenant::Admission;
use crate::{Call, Error, Result};

/// How long anyone waits for a store that says nothing, before being told that nothing was sent.
pub const STORE_TIMEOUT: Duration = Duration::from_millis(1700);
const RETRY: Duration = Duration::from_millis(200);
const MOST_WARM_DESTINATIONS: usize = 8;

#[derive(Clone)]
pub struct Session {
    call: Call,
    live: Held,
    snapshot: Arc<Snapshot>,
    term: LeaseTerm,
}

/// When, and with what, one request is sent.
pub struct Terms<'a> {
    pub started: Instant,
    pub deadline: Instant,
    pub stop: &'a CancellationToken,
    pub tool_call_id: Option<&'a str>,
    pub traceparent: Option<&'a str>,
    pub tracestate: Option<&'a str>,
    /// From [`Session::may_send`].
    pub may_send: &'a (dyn Fn() -> bool + Sync),
}

/// Fails as a silent store does if the work is not done by then.
pub async fn within<T>(until: Instant, work: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Err(StoreError::Unavailable("it did not answer in time".into()).into());
    timeout_at(until, work).await.unwrap_or_else(silent)
}

impl Session {
    pub async fn open(call: Call, live: Held) -> Result<Self> {
        let lapsed = || StoreError::Unavailable("this node's lease has lapsed".into());
        let term = call.tenant().node().store.lease_term().ok_or_else(lapsed)?;
        let snapshot = call.snapshot().await?;
        Ok(Self { call, live, snapshot, term })
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn live(&self) -> &Held {
        &self.live
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.snapshot.catalog
    }

    pub fn tenant_id(&self) -> &str {
        &self.snapshot.record.id
    }

    pub fn outbound(&self) -> &Arc<Outbound> {
        self.call.tenant().outbound()
    }

    pub fn scope(&self) -> &Scope {
        self.call.tenant().scope()
    }

    /// A place among the tenant's invocations, if its limits leave one.
    pub fn admit(&self) -> Option<Admission> {
        self.call.tenant().limiter().admit(self.snapshot.record.profile.limits)
    }

    /// The same, for work that nobody has asked for yet. It leaves half of each limit to what somebody has.
    pub fn admit_spare(&self) -> Option<Admission> {
        self.call.tenant().limiter().admit_spare(self.snapshot.record.profile.limits)
    }

    fn setting(&self, started: Option<Instant>) -> Setting<'_> {
        Setting { started, ..self.call.setting(self.catalog()) }
    }

    /// Applies an event for an invocation that is waiting, which a silent store must not hold past its deadline.
    pub async fn apply_by(&self, event: Event<'_>, started: Instant, deadline: Instant) -> Result<Applied> {
        let until =
            (deadline + TIME_TO_SAY_SO).min(Instant::now() + STORE_TIMEOUT).max(Instant::now() + TIME_TO_SAY_SO);
        within(until, self.live.ledger.apply(event, self.setting(Some(started)), Haste::Now(Urgency::Awaited), None))
            .await
    }

    /// Applies an event that is known nowhere else, and so keeps trying for as long as the store is away.
    pub async fn insist(&self, event: Event<'_>, started: Option<Instant>, haste: Haste) -> Result<Applied> {
        loop {
            match self.live.ledger.apply(event, self.setting(started), haste, None).await {
                Err(Error::Store(StoreError::Unavailable(_))) => sleep(RETRY).await,
                applied => return applied,
            }
        }
    }

    /// Takes back invocations that were refused for this error, since their commit may have gone through unheard.
    pub async fn withdraw(&self, asks: &[Ask], error: &Error) {
        if matches!(error, Error::Store(StoreError::Unavailable(_))) {
            let ids: Vec<_> = asks.iter().map(|ask| ask.id).collect();
            let _ = self.insist(Event::Withdrawn(&ids), None, Haste::Now(Urgency::Awaited)).await;
        }
    }

    /// Reads this node's copy of the ledger as it is.
    pub fn peek<T>(&self, read: impl FnOnce(&Ledger, &Context) -> T) -> Option<T> {
        self.live.ledger.peek(self.setting(None), read)
    }

    /// Whether this request may still leave. Once the lease has lapsed, another node may have sent an action again.
    pub fn may_send(&self, dispatch: &Dispatch) -> bool {
        !dispatch.tool.effect().is_action() || self.call.tenant().node().store.lease_term() == Some(self.term)
    }

    pub fn exchange<'a>(&'a self, dispatch: &'a Dispatch, terms: Terms<'a>) -> Exchange<'a> {
        Exchange {
            outbound: self.outbound(),
            client: &self.snapshot.client,
            catalog: self.catalog(),
            tool: &dispatch.tool,
            request: &dispatch.request,
            call: &dispatch.call,
            sensitive: dispatch.call.masker(),
            tool_call_id: terms.tool_call_id,
            traceparent: terms.traceparent,
            tracestate: terms.tracestate,
            started: terms.started,
            deadline: terms.deadline,
            stop: terms.stop,
            may_send: terms.may_send,
            in_doubt: dispatch.in_doubt,
            keep_body: dispatch.keep_body,
        }
    }

    /// Logs an invocation that has no entry in the ledger, with its notices.
    pub fn log(&self, call: &CallState, mut record: Record) {
        // The call may have met a sensitive value since the request left.
        if let Some(masker) = self.live.ledger.masker() {
            record.mask(&masker);
        }
        let new_id = || self.scope().store().new_id();
        let notices = notice::about(self.catalog(), notice::Event::Completed, &call.record, &record, &new_id);
        self.scope().log(call.key, record, notices);
    }

    /// Keeps the call's endpoints connected, if it began on another node or before a restart.
    pub fn warm_up(&self, call: &CallState) {
        if call.record.ended_at.is_none() && self.scope().store().is_clustered() && !self.live.activity.is_warm() {
            self.warm(call);
        }
    }

    /// Connects to the call's endpoints ahead of need.
    pub fn warm(&self, call: &CallState) {
        let mut destinations = Vec::<Destination>::new();
        for endpoint in self.catalog().tools_of(call).into_iter().filter_map(|tool| tool.endpoint.as_deref()) {
            let destination = exchange::destination(endpoint);
            if destinations.len() < MOST_WARM_DESTINATIONS && !destinations.contains(&destination) {
                destinations.push(destination);
            }
        }
        let warmth = destinations.iter().filter_map(|destination| self.snapshot.client.warm(destination));
        self.live.activity.keep_warm(warmth.collect());
    }
}
