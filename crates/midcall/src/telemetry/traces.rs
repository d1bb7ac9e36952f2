//! OpenTelemetry: one span for each invocation, between the runtime's and the endpoint's.

use std::collections::HashMap;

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

#[derive(Clone)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

struct Span(Context);

impl Traces {
    pub fn start(collector: &str, extra_roots: Option<String>) -> Result<Self, Fatal> {
        let address = format!("{}/v1/traces", collector.trim_end_matches('/').trim_end_matches("/v1/traces"));
        let client = Collector::new(&address, extra_roots)?;
        let exporter = SpanExporter::builder().with_http().with_http_client(client).with_endpoint(address).build()?;
        let resource =
            Resource::builder().with_service_name(variable("OTEL_SERVICE_NAME").unwrap_or("midcall".into())).build();
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build();
        Ok(Self { tracer: provider.tracer("midcall"), provider })
    }

    pub fn begin(&self, traceparent: Option<&str>) -> Box<dyn Trace> {
        let headers: HashMap<_, _> =
            traceparent.map(|value| (HEADER.to_owned(), value.to_owned())).into_iter().collect();
        let parent = TraceContextPropagator::new().extract(&headers);
        Box::new(Span(
            parent.with_span(
                self.tracer
                    .span_builder("execute_tool")
                    .with_kind(SpanKind::Client)
                    .start_with_context(&self.tracer, &parent),
            ),
        ))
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
        let (span, record) = (self.0.span(), report.record);
        span.set_attributes([
            KeyValue::new("gen_ai.operation.name", "execute_tool"),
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
