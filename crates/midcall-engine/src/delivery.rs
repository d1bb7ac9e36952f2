//! Delivers notices from the outbox. Each event endpoint has a worker of its own, so a dead one delays no other.

use std::time::Duration;

use foldhash::HashMap;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use midcall_core::id::DeliveryId;
use midcall_core::log::milliseconds;
use midcall_core::notice::{self, Delivery, DeliveryAttempt, Webhook};
use midcall_core::signature::Message;
use midcall_egress::{Client, Destination, Outgoing};
use midcall_store::{Attempted, DeliveryFilter, DueNotice, Page, Paging, now};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::{Error, Result, Tenant};

const BATCH_SIZE: u32 = 32;
const TIMEOUT: Duration = Duration::from_secs(10);
const LEASE: Duration = Duration::from_secs(12);

/// How many notices a worker found due.
#[derive(Clone, Copy, PartialEq)]
enum Batch {
    /// As many as it takes at once, so more may be due.
    Full,
    Last,
}

/// For each endpoint that has a worker, whether more has been queued since it last looked.
#[derive(Default)]
pub struct DeliveryWorkers(Mutex<HashMap<String, bool>>);

impl DeliveryWorkers {
    /// Notes that there is work, and says whether the endpoint needs a worker for it.
    fn wake(&self, webhook: &str) -> bool {
        let mut workers = self.0.lock();
        let is_running = workers.contains_key(webhook);
        workers.insert(webhook.to_owned(), is_running);
        !is_running
    }

    /// Whether the endpoint's worker should take another batch. If not, it is taken off the list.
    fn should_continue(&self, webhook: &str, batch: Batch) -> bool {
        let mut workers = self.0.lock();
        let was_woken = workers.remove(webhook) == Some(true);
        let should_continue = was_woken || batch == Batch::Full;
        if should_continue {
            workers.insert(webhook.to_owned(), false);
        }
        should_continue
    }
}

impl Tenant {
    /// Has the endpoint's due notices delivered, and starts a worker for it if it has none.
    pub(crate) fn deliver(&self, webhook: &str) {
        if !self.delivery_workers().wake(webhook) {
            return;
        }
        let tenant = self.clone();
        let webhook = webhook.to_owned();
        self.node().runtime.spawn(async move {
            loop {
                // After a failure of the store, the next look for due notices starts a new worker.
                let batch = tenant.deliver_batch(&webhook).await.unwrap_or(Batch::Last);
                if tenant.node().stopping.is_cancelled() {
                    return;
                }
                if !tenant.delivery_workers().should_continue(&webhook, batch) {
                    return;
                }
            }
        });
    }

    async fn deliver_batch(&self, id: &str) -> Result<Batch> {
        let _in_flight = self.node().work.token();
        if self.snapshot().await?.record.profile.suspended {
            return Ok(Batch::Last);
        }
        let due = self.scope().take_due(id.to_owned(), BATCH_SIZE, LEASE).await?;
        let snapshot = self.snapshot().await?;
        let count = due.len();
        let webhook = snapshot.catalog.webhook(id).map(|webhook| &**webhook);
        let attempts =
            futures_util::future::join_all(due.into_iter().map(|due| attempt(&snapshot.client, webhook, due))).await;
        if let Some(observer) = &self.node().observer {
            attempts.iter().for_each(|Attempted { attempt, .. }| observer.observe_notice(attempt.error.is_none()));
        }
        if count > 0 {
            self.scope().record_attempts(attempts).await?;
        }
        Ok(if count == BATCH_SIZE as usize { Batch::Full } else { Batch::Last })
    }

    /// Its notices, newest first.
    pub async fn deliveries(&self, filter: DeliveryFilter, paging: Paging) -> Result<Page<Delivery>> {
        Ok(self.scope().deliveries(filter, paging).await?)
    }

    /// One notice, with its latest attempts.
    pub async fn delivery(&self, id: DeliveryId) -> Result<Delivery> {
        self.scope().delivery(id).await?.ok_or(Error::NotFound("delivery"))
    }

    /// Queues a notice again, under the same id.
    pub async fn resend(&self, id: DeliveryId) -> Result<Delivery> {
        self.scope().resend(id).await?.ok_or(Error::NotFound("delivery"))
    }

    /// Queues a `webhook.test` notice for this event endpoint.
    pub async fn send_test_notice(&self, webhook: &str) -> Result<Delivery> {
        let catalog = self.catalog().await?;
        let webhook = catalog.webhook(webhook).ok_or(Error::NotFound("webhook"))?;
        let notice = webhook.test_notice(self.store().new_id());
        self.scope().queue(notice).await?.ok_or(Error::NotFound("delivery"))
    }
}

/// Sends one notice.
async fn attempt(client: &Client, webhook: Option<&Webhook>, due: DueNotice) -> Attempted {
    let at = now();
    let began = Instant::now();
    let answered = match webhook {
        Some(webhook) => {
            timeout(TIMEOUT, post(client, webhook, &due)).await.unwrap_or(Err("no answer came within 10 s".into()))
        }
        None => Err("the event endpoint has been removed".into()),
    };
    let (http_status, error) = match answered {
        Ok(status @ 200..300) => (Some(status), None),
        Ok(status) => (Some(status), Some(format!("the endpoint answered {status}"))),
        Err(cause) => (None, Some(cause)),
    };
    let may_retry = error.is_some() && webhook.is_some();
    let wait = notice::retry_in(due.failures + 1, rand::random()).filter(|_| may_retry);
    let duration_ms = milliseconds(began.elapsed().as_micros() as u64);
    let attempt = DeliveryAttempt { at, http_status, error, duration_ms };
    Attempted { notice: due, attempt, next_at: wait.map(|wait| now() + wait) }
}

async fn post(client: &Client, webhook: &Webhook, due: &DueNotice) -> Result<u16, String> {
    let message = Message { now: now(), method: "POST", target: &webhook.target, body: due.body.as_bytes() };
    let mut headers = notice::sign(webhook.profile, &webhook.keys, &due.id.to_string(), message);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let outgoing =
        Outgoing { method: Method::POST, target: webhook.target.clone(), headers, body: due.body.clone().into() };
    let answer = client.fetch(&Destination { origin: webhook.url.origin.clone(), tls: None }, outgoing).await?;
    let status = answer.status;
    // The status is the receipt. A short body is read only so that the connection can be used again.
    let _ = timeout(Duration::from_millis(100), answer.read_short()).await;
    Ok(status)
}
