//! What an operator sees of a node: logs, metrics and traces. None holds arguments, responses or secrets.

mod collector;
mod metrics;
mod traces;

use std::sync::Arc;

use midcall_core::log::milliseconds;
use midcall_engine::{Observer, Report, Trace};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub use self::metrics::{Metrics, NodeGauges};
use self::traces::Traces;
use crate::options::Fatal;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct TelemetryFlags {
    #[arg(long, env = "MIDCALL_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// off, error, warn, info or debug
    #[arg(long, env = "MIDCALL_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// Log one line for each invocation
    #[arg(long, env = "MIDCALL_LOG_INVOCATIONS", value_parser = clap::builder::FalseyValueParser::new())]
    log_invocations: bool,
    /// Send traces to this OpenTelemetry collector, by OTLP over HTTP. Default: OpenTelemetry's own variables
    #[arg(long, env = "MIDCALL_OTLP_ENDPOINT", value_name = "URL", hide_env_values = true)]
    otlp_endpoint: Option<String>,
}

/// Turns what the engine reports into log lines, metrics and spans.
pub struct Telemetry {
    pub metrics: Arc<Metrics>,
    traces: Option<Traces>,
    log_invocations: bool,
}

impl Telemetry {
    /// Sets up the process's logging, and tracing if a collector is named.
    pub fn start(flags: &TelemetryFlags, extra_roots: Option<String>) -> Result<Self, Fatal> {
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .with_ansi(false)
            .log_internal_errors(false);
        let lines =
            if flags.log_format == LogFormat::Json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        // Libraries' own debugging lines can hold headers and addresses.
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("midcall", flags.log_level))
            .try_init()?;
        let address = traces::address(flags.otlp_endpoint.as_deref());
        let traces = address.map(|address| Traces::start(address, extra_roots)).transpose()?;
        Ok(Self { metrics: Arc::default(), traces, log_invocations: flags.log_invocations })
    }

    /// Sends the last spans.
    pub async fn finish(&self) {
        if let Some(traces) = self.traces.clone() {
            let _ = tokio::task::spawn_blocking(move || traces.finish()).await;
        }
    }
}

impl Observer for Telemetry {
    fn observe(&self, report: &Report) {
        self.metrics.count_invocation(report.record);
        if self.log_invocations {
            let record = report.record;
            let detail = &report.record.detail;
            tracing::info!(
                tenant = report.tenant_id,
                call_id = report.call_id,
                id = %record.id,
                tool = record.name,
                status = record.status.as_str(),
                code = detail.error.as_ref().map(|failure| tracing::field::display(failure.code)),
                guard = detail.guard.map(|guard| guard.as_str()),
                http_status = detail.http_status,
                attempts = detail.attempts.len(),
                replayed = detail.replay_of.is_some(),
                duration_ms = milliseconds(detail.micros),
                "invocation"
            );
        }
    }

    fn observe_notice(&self, delivered: bool) {
        self.metrics.count_notice(delivered);
    }

    fn trace(&self, traceparent: Option<&str>, tracestate: Option<&str>) -> Option<Box<dyn Trace>> {
        self.traces.as_ref().map(|traces| traces.begin(traceparent, tracestate))
    }
}
