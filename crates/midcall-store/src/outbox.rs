//! Notices that wait to be delivered, and the record of those that were.

use std::time::Duration;

use midcall_core::id::{DeliveryId, Id, Time};
use midcall_core::json;
use midcall_core::notice::{Delivery, DeliveryAttempt, DeliveryStatus, Notice};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::database::Column::{Int, Text};
use crate::database::{Cell, Mode, Row, Table, Transaction, borrowed, params, word};
use crate::page::{Page, Paging, Search};
use crate::{Result, Scope, Signal, Store, now};

pub(crate) const NOTICES: Table = Table {
    name: "midcall_notices",
    columns: &[
        Int("id"),
        Int("tenant"),
        Int("call"),
        Text("webhook"),
        Text("kind"),
        Text("status"),
        Int("next_at"),
        Int("attempts"),
        Int("failures"),
        Text("attempt_log"),
        Text("body"),
    ],
    on_conflict: "DO NOTHING",
};

const ATTEMPTS_KEPT: usize = 10;
const SELECT: &str = "SELECT id, webhook, kind, status, next_at, attempts, attempt_log, body FROM midcall_notices";

/// Which deliveries to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct DeliveryFilter {
    /// Only this event endpoint's.
    pub webhook_id: Option<String>,
    /// Only those with this status.
    pub status: Option<DeliveryStatus>,
    /// Only those that have been tried and are not delivered, whether or not they will be tried again.
    #[serde(default)]
    pub failing: bool,
}

/// A notice that this node has taken to deliver.
pub struct DueNotice {
    /// Its delivery's id.
    pub id: DeliveryId,
    /// How many attempts have failed since it was last queued.
    pub failures: u32,
    /// What to send.
    pub body: String,
    attempt_log: Vec<DeliveryAttempt>,
}

/// A notice that this node has tried to deliver.
pub struct Attempted {
    /// As it was taken.
    pub notice: DueNotice,
    /// How that went.
    pub attempt: DeliveryAttempt,
    /// When to try again. With none, a notice that failed is given up on, and kept.
    pub next_at: Option<Time>,
}

/// The row of a notice that is due now.
pub(crate) fn notice_cells(tenant: Id, call: Option<Id>, Notice { id, webhook_id, kind, body }: Notice) -> [Cell; 11] {
    let [kind, status, attempt_log] = [kind, "pending", "[]"].map(|text| Cell::Text(text.into()));
    let [next_at, attempts, failures] = [now().0, 0, 0].map(Cell::Int);
    [
        id.into(),
        tenant.into(),
        call.into(),
        webhook_id.into(),
        kind,
        status,
        next_at,
        attempts,
        failures,
        attempt_log,
        body.into(),
    ]
}

fn read_delivery(id: Id, mut row: Row) -> Result<Delivery> {
    Ok(Delivery {
        id: Id(id.0),
        webhook_id: row.text()?,
        kind: row.text()?,
        status: row.word()?,
        created_at: id.time(),
        next_attempt_at: row.maybe_int().map(Time),
        attempts: row.int()? as u32,
        attempt_log: row.json()?,
        body: row.text()?,
    })
}

impl Transaction<'_> {
    fn delivery(&mut self, tenant: Id, id: DeliveryId) -> Result<Option<Delivery>> {
        let row = self.one(&format!("{SELECT} WHERE id = ?1 AND tenant = ?2"), params![id, tenant])?;
        row.map(|mut row| read_delivery(row.id()?, row)).transpose()
    }
}

impl Scope {
    /// Queues a notice that is about no call.
    pub async fn queue(&self, notice: Notice) -> Result<Option<Delivery>> {
        self.run(Mode::Durable, move |tx, tenant| {
            let (id, webhook) = (notice.id, notice.webhook_id.clone());
            NOTICES.insert(&mut **tx, &borrowed(&notice_cells(tenant, None, notice)).collect::<Vec<_>>())?;
            tx.signal(Signal::Queued { tenant, webhook })?;
            tx.delivery(tenant, id)
        })
        .await
    }

    /// Queues a notice again. One that has not been tried since it was queued is left alone, so it goes once.
    pub async fn resend(&self, id: DeliveryId) -> Result<Option<Delivery>> {
        self.run(Mode::Durable, move |tx, tenant| {
            tx.execute(
                "UPDATE midcall_notices SET status = 'pending', next_at = ?3, failures = 0 \
                 WHERE id = ?1 AND tenant = ?2 AND failures > 0",
                params![id, tenant, now()],
            )?;
            let Some(delivery) = tx.delivery(tenant, id)? else { return Ok(None) };
            tx.signal(Signal::Queued { tenant, webhook: delivery.webhook_id.clone() }).map(|()| Some(delivery))
        })
        .await
    }

    /// One notice, with its attempts.
    pub async fn delivery(&self, id: DeliveryId) -> Result<Option<Delivery>> {
        self.run(Mode::Read, move |tx, tenant| tx.delivery(tenant, id)).await
    }

    /// The tenant's notices, newest first.
    pub async fn deliveries(&self, filter: DeliveryFilter, paging: Paging) -> Result<Page<Delivery>> {
        self.catch_up().await;
        self.search(move |tx, tenant| {
            let status = filter.status.as_ref().map(word);
            // This repeats the condition of a partial index, without which that index is not used.
            let is_undelivered =
                filter.failing || filter.status.is_some_and(|status| status != DeliveryStatus::Delivered);
            Search::new(SELECT)
                .and("tenant =", &tenant)
                .and("webhook =", &filter.webhook_id)
                .and("status =", &status)
                .and_only(is_undelivered.then_some("status <> 'delivered'"))
                .and_only(filter.failing.then_some("attempts > 0"))
                .page(&mut **tx, "id", &paging, read_delivery)
        })
        .await
    }

    /// Takes up to `most` due notices. If this node dies, they fall due again when the `lease` runs out.
    pub async fn take_due(&self, webhook: String, most: u32, lease: Duration) -> Result<Vec<DueNotice>> {
        self.run(Mode::Write, move |tx, tenant| {
            let sql = "UPDATE midcall_notices SET next_at = ?4 WHERE id IN (SELECT id FROM midcall_notices WHERE tenant = ?1 \
                AND webhook = ?2 AND next_at <= ?3 \
                ORDER BY next_at LIMIT ?5 /*pg FOR UPDATE SKIP LOCKED*/) RETURNING id, failures, body, attempt_log";
            let rows = tx.query(sql, params![tenant, webhook, now(), now() + lease, most])?.into_iter();
            rows.map(|mut row| {
                Ok(DueNotice { id: row.id()?, failures: row.int()? as u32, body: row.text()?, attempt_log: row.json()? })
            })
            .collect()
        })
        .await
    }

    /// Notes how each attempt went, and when the next is due.
    pub async fn record_attempts(&self, attempts: Vec<Attempted>) -> Result<()> {
        self.run(Mode::Write, move |tx, tenant| {
            attempts.into_iter().try_for_each(|Attempted { notice: mut due, attempt, next_at }| {
                let status = match (&attempt.error, next_at) {
                    (None, _) => DeliveryStatus::Delivered,
                    (Some(_), Some(_)) => DeliveryStatus::Pending,
                    (Some(_), None) => DeliveryStatus::Failed,
                };
                due.attempt_log.push(attempt);
                let kept = json::text(&due.attempt_log[due.attempt_log.len().saturating_sub(ATTEMPTS_KEPT)..]);
                let sql = "UPDATE midcall_notices SET status = ?3, next_at = ?4, attempts = attempts + 1, \
                    failures = failures + 1, attempt_log = ?5 \
                    WHERE id = ?1 AND tenant = ?2";
                tx.execute(sql, params![due.id, tenant, word(&status), next_at, kept])
            })
        })
        .await
    }
}

impl Store {
    /// Spans all tenants. It steps through the index one endpoint at a time, so a dead one's backlog costs nothing.
    pub async fn webhooks_with_due_notices(&self) -> Result<Vec<(Id, String)>> {
        self.run(Mode::Read, |tx| {
            let next = |after: &str| {
                format!(
                    "SELECT tenant, webhook, next_at FROM midcall_notices WHERE next_at IS NOT NULL \
                AND {after} ORDER BY tenant, webhook, next_at LIMIT 1"
                )
            };
            let (same_tenant, next_tenant) = (next("tenant = ?1 AND webhook > ?2"), next("tenant > ?1"));
            let mut due = Vec::new();
            let mut row = tx.one(&next_tenant, params![0i64])?;
            while let Some(mut found) = row {
                let (tenant, webhook, next_at): (Id, _, _) = (found.id()?, found.text()?, Time(found.int()?));
                row = match tx.one(&same_tenant, params![tenant, webhook])? {
                    None => tx.one(&next_tenant, params![tenant])?,
                    found => found,
                };
                due.extend((next_at <= now()).then_some((tenant, webhook)));
            }
            Ok(due)
        })
        .await
    }
}
