//! Prometheus metrics. Every label has a fixed set of values: none names a tenant, a tool or a call.

use std::fmt::Write;

use midcall_core::log::Record;
use midcall_core::outcome::{Code, Status};
use prometheus_client::encoding::{EncodeLabel, EncodeLabelSet, LabelSetEncoder, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct InvocationLabels {
    status: Status,
    code: Option<Code>,
    replayed: bool,
}

impl EncodeLabelSet for InvocationLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> std::fmt::Result {
        let code = self.code.map(|code| code.to_string()).unwrap_or_default();
        let labels = [
            ("status", self.status.as_str()),
            ("code", &code),
            ("replayed", if self.replayed { "true" } else { "false" }),
        ];
        labels.iter().try_for_each(|label| label.encode(encoder.encode_label()))
    }
}

/// A label's name and its value.
type OneLabel = [(&'static str, &'static str); 1];

/// What is read from the engine when the metrics are asked for.
pub struct NodeGauges {
    pub in_flight: usize,
    pub is_ready: bool,
}

/// A node's metrics.
pub struct Metrics {
    registry: Registry,
    invocations: Family<InvocationLabels, Counter>,
    attempts: Counter,
    guard_refusals: Family<OneLabel, Counter>,
    duration: Histogram,
    refusals: Family<OneLabel, Counter>,
    notices: Family<OneLabel, Counter>,
    in_flight: Gauge,
    ready: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("midcall"),
            invocations: Family::default(),
            attempts: Counter::default(),
            guard_refusals: Family::default(),
            duration: Histogram::new(exponential_buckets(0.001, 2.0, 18)),
            refusals: Family::default(),
            notices: Family::default(),
            in_flight: Gauge::default(),
            ready: Gauge::default(),
        };
        let Self { registry, invocations, attempts, guard_refusals, duration, refusals, notices, in_flight, ready } =
            &mut metrics;
        registry.register("invocations", "Invocations, by how they ended", invocations.clone());
        registry.register("attempts", "Attempts at requests to endpoints", attempts.clone());
        registry.register("guard_refusals", "Invocations that a guard stopped, by its field", guard_refusals.clone());
        registry.register("invocation_duration_seconds", "From an invocation to its result", duration.clone());
        registry.register("api_errors", "Requests to the API that were refused, by code", refusals.clone());
        registry.register("notice_attempts", "Attempts at delivering a notice to an event endpoint", notices.clone());
        registry.register("in_flight", "Invocations and event deliveries under way", in_flight.clone());
        registry.register("ready", "1 while the store can be written and the node is not stopping", ready.clone());
        metrics
    }
}

impl Metrics {
    /// Counts an invocation that has its result.
    pub fn count_invocation(&self, Record { status, detail, .. }: &Record) {
        let labels = InvocationLabels {
            status: *status,
            code: detail.error.as_ref().map(|failure| failure.code),
            replayed: detail.replay_of.is_some(),
        };
        self.invocations.get_or_create(&labels).inc();
        if let Some(guard) = detail.guard.filter(|_| detail.replay_of.is_none()) {
            self.guard_refusals.get_or_create(&[("guard", guard.as_str())]).inc();
        }
        self.attempts.inc_by(detail.attempts.len() as u64);
        self.duration.observe(detail.micros as f64 / 1e6);
    }

    /// Counts a request that the API refused.
    pub fn count_refusal(&self, code: &'static str) {
        self.refusals.get_or_create(&[("code", code)]).inc();
    }

    /// Counts an attempt at delivering a notice.
    pub fn count_notice(&self, delivered: bool) {
        self.notices.get_or_create(&[("delivered", if delivered { "true" } else { "false" })]).inc();
    }

    /// Writes them all in the OpenMetrics text format.
    pub fn write(&self, out: &mut impl Write, gauges: NodeGauges) -> std::fmt::Result {
        self.in_flight.set(gauges.in_flight as i64);
        self.ready.set(gauges.is_ready.into());
        text::encode(out, &self.registry)
    }
}
