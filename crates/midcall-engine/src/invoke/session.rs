//! A call as one piece of work uses it: with one snapshot of its tenant, and within one term of the node's lease.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::ledger::{Ask, Context, Dispatch, Event, Ledger};
use midcall_core::log::Record;
use midcall_core::notice;
use midcall_core::stats::Tally;
use midcall_egress::Destination;
use midcall_store::{LeaseTerm, Scope, Store, StoreError, Urgency};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::RECORDING_GRACE;
use crate::engine::Node;
use crate::exchange::{self, Exchange, Outbound};
use crate::live::{Applied, Haste, Held, Setting};
use crate::snapshot::Snapshot;
use crate::store_timeout::{STORE_TIMEOUT, with_store_deadline};
use crate::tenant::Admission;
use crate::{Call, Error, Result};

const STORE_RETRY_INTERVAL: Duration = Duration::from_millis(200);
const MOST_WARM_DESTINATIONS: usize = 8;

/// A call, held on this node, with the definitions and the lease term that one piece of work began with.
#[derive(Clone)]
pub struct CallSession {
    call: Call,
    live: Held,
    snapshot: Arc<Snapshot>,
    term: LeaseTerm,
}

/// When, and with what, one request is sent.
pub struct SendOptions<'a> {
    pub started: Instant,
    pub deadline: Instant,
    pub stop: &'a CancellationToken,
    pub tool_call_id: Option<&'a str>,
    pub traceparent: Option<&'a str>,
    pub tracestate: Option<&'a str>,
    /// From [`CallSession::may_send`].
    pub may_send: &'a (dyn Fn() -> bool + Sync),
}

impl CallSession {
    /// Fails if this node's lease has lapsed.
    pub async fn open(call: Call, live: Held) -> Result<Self> {
        let lapsed = || StoreError::Unavailable("this node's lease has lapsed".into());
        let term = call.tenant().store().lease_term().ok_or_else(lapsed)?;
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

    pub fn node(&self) -> &Node {
        self.call.tenant().node()
    }

    pub fn store(&self) -> &Store {
        self.call.tenant().store()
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

    /// The same, for a prefetch. It leaves half of each limit to what the model asks for.
    pub fn admit_spare(&self) -> Option<Admission> {
        self.call.tenant().limiter().admit_spare(self.snapshot.record.profile.limits)
    }

    fn setting(&self, started: Option<Instant>) -> Setting<'_> {
        Setting { started, ..self.call.setting(self.catalog()) }
    }

    /// Applies an event for an invocation that is waiting, which a silent store must not hold past its deadline.
    pub async fn apply_by(&self, event: Event<'_>, started: Instant, deadline: Instant) -> Result<Applied> {
        let now = Instant::now();
        let until = (deadline + RECORDING_GRACE).min(now + STORE_TIMEOUT).max(now + RECORDING_GRACE);
        let applying = self.live.ledger.apply(event, self.setting(Some(started)), Haste::Now(Urgency::Awaited), None);
        with_store_deadline(until, applying).await
    }

    /// Applies an event that is known nowhere else, and so keeps trying for as long as the store is away.
    pub async fn apply_until_stored(
        &self,
        event: Event<'_>,
        started: Option<Instant>,
        haste: Haste,
    ) -> Result<Applied> {
        loop {
            match self.live.ledger.apply(event, self.setting(started), haste, None).await {
                Err(Error::Store(StoreError::Unavailable(_))) => sleep(STORE_RETRY_INTERVAL).await,
                applied => return applied,
            }
        }
    }

    /// Takes back invocations that were refused for this error, since the store may have committed them all the same.
    pub async fn withdraw(&self, asks: &[Ask], error: &Error) {
        if matches!(error, Error::Store(StoreError::Unavailable(_))) {
            let ids: Vec<_> = asks.iter().map(|ask| ask.id).collect();
            let _ = self.apply_until_stored(Event::Withdrawn(&ids), None, Haste::Now(Urgency::Awaited)).await;
        }
    }

    /// Reads this node's copy of the ledger as it is.
    pub fn peek<T>(&self, read: impl FnOnce(&Ledger, &Context) -> T) -> Option<T> {
        self.live.ledger.peek(self.setting(None), read)
    }

    /// Whether this request may still leave. Once the lease has lapsed, another node may have sent an action again.
    pub fn may_send(&self, dispatch: &Dispatch) -> bool {
        !dispatch.tool.effect().is_action() || self.store().lease_term() == Some(self.term)
    }

    /// The exchange that sends this request.
    pub fn exchange<'a>(&'a self, dispatch: &'a Dispatch, options: SendOptions<'a>) -> Exchange<'a> {
        Exchange {
            outbound: self.outbound(),
            client: &self.snapshot.client,
            catalog: self.catalog(),
            tool: &dispatch.tool,
            asked_about: None,
            request: &dispatch.request,
            call: &dispatch.call,
            sensitive: dispatch.call.masker(),
            ledger: Some(&self.live.ledger),
            tool_call_id: options.tool_call_id,
            traceparent: options.traceparent,
            tracestate: options.tracestate,
            started: options.started,
            deadline: options.deadline,
            stop: options.stop,
            may_send: options.may_send,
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
        let new_id = || self.store().new_id();
        let notices = notice::about(self.catalog(), notice::Event::Completed, &call.record, &record, &new_id);
        self.scope().log(call.key, record, notices);
    }

    /// The same for one that was over the tenant's limits. In a flood of those, most are only counted.
    pub fn log_refusal(&self, call: &CallState, record: Record) {
        if self.call.tenant().limiter().may_log_refusal() {
            self.log(call, record);
        } else if let Some(tally) = Tally::of(&record) {
            self.scope().count(tally);
        }
    }

    /// Keeps the call's endpoints connected, if it began on another node or before a restart.
    pub fn warm_if_cold(&self, call: &CallState) {
        let is_open = call.record.ended_at.is_none();
        if is_open && self.store().is_clustered() && !self.live.activity.is_warm() {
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
