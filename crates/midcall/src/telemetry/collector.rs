//! Carries traces to the collector over midcall's own client, so `--ca-file` holds and proxy variables do not.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use midcall_core::address::Origin;
use midcall_egress::{Client, Destination, Egress, Options, Outgoing};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::options::Fatal;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The HTTP client of OpenTelemetry's exporter.
pub struct Collector {
    client: Client,
    destination: Destination,
    /// The exporter calls from a thread of its own.
    runtime: Handle,
    failing: AtomicBool,
}

impl Collector {
    /// The operator named the address, so it may be a private one.
    pub fn new(url: &str, extra_roots: Option<String>) -> Result<Self, Fatal> {
        let origin = url::Url::parse(url).ok().and_then(|url| Origin::of(&url).ok()).ok_or(
            "the collector is written http://host:port or https://host:port; credentials go in \
                OTEL_EXPORTER_OTLP_HEADERS",
        )?;
        let egress = Egress::new(Options { extra_roots, ..Options::default() })?;
        Ok(Self {
            client: egress.client(vec![origin.host.to_string().parse()?]),
            destination: Destination { origin: Arc::new(origin), tls: None },
            runtime: Handle::current(),
            failing: false.into(),
        })
    }

    async fn post(&self, request: http::Request<Bytes>) -> Result<u16, HttpError> {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str()).to_owned();
        let outgoing = Outgoing { method: head.method, target, headers: head.headers, body };
        let client = self.client.clone();
        let destination = self.destination.clone();
        let exchange = async move { Ok(client.fetch(&destination, outgoing).await?.read().await?.status) };
        self.runtime.spawn(async { timeout(TIMEOUT, exchange).await? }).await?
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Collector")
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let answered = self.post(request).await;
        let failure = match &answered {
            Ok(200..300) => None,
            Ok(status) => Some(format!("it answered {status}")),
            Err(cause) => Some(cause.to_string()),
        };
        let was_failing = self.failing.swap(failure.is_some(), Ordering::Relaxed);
        if !was_failing && let Some(cause) = failure {
            tracing::warn!(cause, "traces are not reaching the collector");
        }
        Ok(http::Response::builder().status(answered?).body(Bytes::new())?)
    }
}
