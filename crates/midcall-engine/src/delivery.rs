//! Delivers notices from the outbox. Each event endpoint has a worker of its own, so a dead one delays no other.

use std::time::Duration;

use foldhash::HashMap;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use midcall_core::id::{DeliveryId, Time};
use midcall_core::log::milliseconds;
use midcall_core::notice::{self, Delivery, DeliveryAttempt, Webhook};
use midcall_core::signature::Message;
use midcall_egress::{Client, Destination, Outgoing};
use midcall_store::{DeliveryFilter, Due, Page, Paging, now};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::{Error, Result, Tenant};

const AT_ONCE: u32 = 32;
const TIMEOUT: Duration = Duration::from_secs(10);
const LEASE: Duration = Duration::from_secs(12);

/// For each endpoint that has a worker, whether more has been queued since it last looked.
#[derive(Default)]
pub struct DeliveryWorkers(Mutex<HashMap<String, bool>>);

impl DeliveryWorkers {
    /// Notes that there is work, and says whether the endpoint needs a worker for it.
    fn call_for(&self, webhook: &str) -> bool {
        let mut workers = self.0.lock();
        let is_running = workers.contains_key(webhook);
        workers.insert(webhook.to_owned(), is_running);
        !is_running
    }

    /// Whether the endpoint's worker is to look again. If not, it is gone.
    fn goes_on(&self, webhook: &str, may_be_more: bool) -> bool {
        let mut workers = self.0.lock();
        let was_called_for = workers.remove(webhook) == Some(true);
        let goes_on = was_called_for || may_be_more;
        if goes_on {
            workers.insert(webhook.to_owned(), false);
        }
        goes_on
    }
}

impl Tenant {
    pub(crate) fn deliver(&self, webhook: &str) {
        if !self.delivery_workers().call_for(webhook) {
            return;
        }
        let (tenant, webhook) = (self.clone(), webhook.to_owned());
        self.node().runtime.spawn(async move {
            loop {
                // After a failure of the store, the next look for due notices starts a new worker.
                let may_be_more = tenant.deliver_some(&webhook).await.unwrap_or(false);
                if tenant.node().stopping.is_cancelled() || !tenant.delivery_workers().goes_on(&webhook, may_be_more) {
                    return;
                }
            }
        });
    }

    /// Whether there may be more.
    async fn deliver_some(&self, id: &str) -> Result<bool> {
        let _in_flight = self.node().work.token();
        let due = self.scope().take_due(id.to_owned(), AT_ONCE, LEASE).await?;
        let (snapshot, count) = (self.snapshot().await?, due.len());
        let webhook = snapshot.catalog.webhook(id).map(|webhook| &**webhook);
        let attempts =
            futures_util::future::join_all(due.into_iter().map(|due| attempt(&snapshot.client, webhook, due))).await;
        if let Some(observer) = &self.node().observer {
            attempts.iter().for_each(|(_, attempt, _)| observer.observe_notice(attempt.error.is_none()));
        }
        if count > 0 {
            self.scope().record_attempts(attempts).await?;
        }
        Ok(count == AT_ONCE as usize)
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
        let notice = self
            .catalog()
            .await?
            .webhook(webhook)
            .ok_or(Error::NotFound("webhook"))?
            .test_notice(self.node().store.new_id());
        self.scope().queue(notice).await?.ok_or(Error::NotFound("delivery"))
    }
}

async fn attempt(client: &Client, webhook: Option<&Webhook>, due: Due) -> (Due, DeliveryAttempt, Option<Time>) {
    let (at, began) = (now(), Instant::now());
    let answered = match webhook {
        Some(webhook) => {
            timeout(TIMEOUT, post(client, webhook, &due)).await.unwrap_or(Err("no answer came within 10 s".into()))
        }
        None => Err("the event endpoint has been removed".into()),
    };
    let (http_status, error) = match answered {
        Ok(status) => {
            (Some(status), (!(200..300).contains(&status)).then(|| format!("the endpoint answered {status}")))
        }
        Err(cause) => (None, Some(cause)),
    };
    let wait = notice::retry_in(due.failures + 1, rand::random()).filter(|_| error.is_some() && webhook.is_some());
    let duration_ms = milliseconds(began.elapsed().as_micros() as u64);
    (due, DeliveryAttempt { at, http_status, error, duration_ms }, wait.map(|wait| now() + wait))
}

async fn post(client: &Client, webhook: &Webhook, due: &Due) -> Result<u16, String> {
    let message = Message { now: now(), method: "POST", target: &webhook.target, body: due.body.as_bytes() };
    let mut headers = notice::sign(webhook.profile, &webhook.keys, &due.id.to_string(), message);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let outgoing =
        Outgoing { method: Method::POST, target: webhook.target.clone(), headers, body: due.body.clone().into() };
    let answer = client.fetch(&Destination { origin: webhook.url.origin.clone(), tls: None }, outgoing).await?;
    let status = answer.status;
    // The status is the receipt. A short body is read only so that the connection can be used again.
    let _ = timeout(Duration::from_millis(100), answer.read()).await;
    Ok(status)
}
