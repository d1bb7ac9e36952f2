//! OpenTelemetry: one span for each invocation, between the runtime's and the endpoint's.

use std::collections::HashMap;

use midcall_core::outcome::Code;
use midcall_core::request::url::decode;
use midcall_engine::{Report, Trace};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use super::collector::Collector;
use crate::options::{Fatal, variable};

const HEADER: &str = "traceparent";
const OPERATION: &str = "execute_tool";

/// Makes spans, and exports them in batches.
#[derive(Clone)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

struct Span(Context);

/// Where spans are posted, by the flag or else by OpenTelemetry's variables. None turns tracing off.
pub fn address(flag: Option<&str>) -> Option<String> {
    let is = |name, value: &str| variable(name).is_some_and(|set| set.trim().eq_ignore_ascii_case(value));
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return None;
    }
    let below = |base: &str| format!("{}/v1/traces", base.trim_end_matches('/').trim_end_matches("/v1/traces"));
    (flag.map(below))
        .or_else(|| variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
        .or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT").as_deref().map(below))
}

/// The service's name is `OTEL_SERVICE_NAME`, else the one in `OTEL_RESOURCE_ATTRIBUTES`, else `midcall`.
fn resource() -> Resource {
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    // The library's own reading leaves the values percent-encoded.
    let attributes = attributes.split(',').filter_map(|pair| pair.split_once('='));
    Resource::builder()
        .with_service_name("midcall")
        .with_attributes(attributes.map(|(key, value)| KeyValue::new(key.trim().to_owned(), decode(value.trim()))))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

impl Traces {
    /// Begins exporting to this address.
    pub fn start(address: String, extra_roots: Option<String>) -> Result<Self, Fatal> {
        let client = Collector::new(&address, extra_roots)?;
        let exporter = SpanExporter::builder().with_http().with_http_client(client).with_endpoint(address).build()?;
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource()).build();
        Ok(Self { tracer: provider.tracer("midcall"), provider })
    }

    /// Begins an invocation's span, below the runtime's if it gave one.
    pub fn begin(&self, traceparent: Option<&str>, tracestate: Option<&str>) -> Box<dyn Trace> {
        let given = [(HEADER, traceparent), ("tracestate", tracestate)];
        let headers: HashMap<_, _> =
            given.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))).collect();
        let parent = TraceContextPropagator::new().extract(&headers);
        let span = self.tracer.span_builder(OPERATION).with_kind(SpanKind::Client);
        Box::new(Span(parent.with_span(span.start_with_context(&self.tracer, &parent))))
    }

    /// Blocks until the last spans are sent.
    pub fn finish(self) {
        let _ = self.provider.shutdown();
    }
}

impl Trace for Span {
    fn traceparent(&self) -> String {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.0, &mut headers);
        headers.remove(HEADER).unwrap_or_default()
    }

    fn end(self: Box<Self>, report: &Report) {
        let span = self.0.span();
        let record = report.record;
        // Backends group by a span's name, so a name that the model made up stays out of it.
        if record.detail.error.as_ref().is_none_or(|failure| failure.code != Code::UnknownTool) {
            span.update_name(format!("{OPERATION} {}", record.name));
        }
        span.set_attributes([
            KeyValue::new("gen_ai.operation.name", OPERATION),
            KeyValue::new("gen_ai.tool.name", record.name.clone()),
            KeyValue::new("midcall.tenant.id", report.tenant_id.to_owned()),
            KeyValue::new("midcall.call.id", report.call_id.to_owned()),
            KeyValue::new("midcall.invocation.id", record.id.to_string()),
            KeyValue::new("midcall.status", record.status.as_str()),
            KeyValue::new("midcall.attempts", record.detail.attempts.len() as i64),
            KeyValue::new("midcall.replayed", record.detail.replay_of.is_some()),
        ]);
        span.set_attributes(
            record.detail.http_status.map(|status| KeyValue::new("http.response.status_code", i64::from(status))),
        );
        if let Some(failure) = &record.detail.error {
            span.set_attribute(KeyValue::new("error.type", failure.code.to_string()));
            span.set_status(Status::error(failure.code.to_string()));
        }
        span.end();
    }
}
