//! All that a node does by the clock: closing what dead nodes left open, waking ledgers, delivering notices, retention.
//!
//! What is due is found in the store, and is leased there before it is begun. So any node can do any of it, and what a
//! dead one had begun falls due again.

use std::time::Duration;

use futures_util::future::join_all;
use midcall_core::id::Time;
use midcall_core::ledger::Event;
use midcall_store::{DueCall, Orphan, Urgency, now};
use tokio::time::sleep;

use crate::live::{Haste, Setting};
use crate::{Call, Engine, Error, Result};

const SECOND: Duration = Duration::from_secs(1);
const CALLS_AT_ONCE: u32 = 500;

impl Engine {
    /// Starts the periodic tasks, which run until the engine stops or is dropped.
    pub(crate) fn start_scheduler(&self) {
        if self.store().is_clustered() {
            self.every(SECOND, "recovering a dead node's invocations", |engine| async move { engine.recover().await });
        }
        self.every(SECOND, "looking for notices", |engine| async move {
            for (tenant, webhook) in engine.store().webhooks_with_due_notices().await? {
                if let Some(tenant) = engine.tenant_by_key(tenant).await? {
                    tenant.deliver(&webhook);
                }
            }
            Ok(())
        });
        self.every(SECOND, "waking calls", |engine| async move { engine.wake_calls(None).await });
        self.every(5 * SECOND, "freeing memory", |engine| async move {
            engine.tidy();
            Ok(())
        });
        self.every(600 * SECOND, "applying retention", |engine| async move {
            Ok(engine.store().apply_retention(now()).await?)
        });
    }

    /// Does at once what will be due at this time: ends idle calls, drops old ledgers and applies retention.
    ///
    /// The engine does all this by itself. This is for testing what takes hours or days.
    pub async fn run_maintenance_at(&self, time: Time) -> Result<()> {
        self.wake_calls(Some(time)).await?;
        Ok(self.store().apply_retention(time).await?)
    }

    /// Closes what dead nodes left open. An action without a result may have been sent, and so becomes `unknown`.
    pub(crate) async fn recover(&self) -> Result<()> {
        let mut recovered = Vec::new();
        loop {
            let mut orphans = self.store().orphans().await?;
            // One that comes back would otherwise keep this from ever ending.
            orphans.retain(|orphan| !recovered.contains(&orphan.id));
            if orphans.is_empty() {
                return Ok(());
            }
            recovered = orphans.iter().map(|orphan| orphan.id).collect();
            let recover = async |Orphan { tenant, call_id, id, node }: Orphan| {
                let Some(tenant) = self.tenant_by_key(tenant).await? else { return Ok(()) };
                apply_in_background(&tenant.call(&call_id), Event::NodeLost { id, node }, None).await
            };
            join_all(orphans.into_iter().map(recover)).await.into_iter().collect::<Result<()>>()?;
        }
    }

    /// Wakes the calls that have something due. `time` stands in for the clock's.
    async fn wake_calls(&self, time: Option<Time>) -> Result<()> {
        loop {
            let due = self.store().due_calls(time.unwrap_or_else(now), CALLS_AT_ONCE).await?;
            let has_more = due.len() == CALLS_AT_ONCE as usize;
            let wake = async |DueCall { tenant, call_id, last_used }: DueCall| {
                let Some(tenant) = self.tenant_by_key(tenant).await? else { return Ok(()) };
                let is_suspended = match tenant.snapshot().await {
                    Err(Error::NotFound(_)) => return Ok(()),
                    snapshot => snapshot?.record.profile.suspended,
                };
                apply_in_background(&tenant.call(&call_id), Event::Woken { last_used, is_suspended }, time).await
            };
            join_all(due.into_iter().map(wake)).await.into_iter().collect::<Result<()>>()?;
            if !has_more {
                return Ok(());
            }
        }
    }

    /// Runs `work` periodically. The first run is soon after the start, for a process that is often restarted.
    fn every<F: Future<Output = Result<()>> + Send>(
        &self,
        period: Duration,
        what: &'static str,
        work: impl Fn(Self) -> F + Send + 'static,
    ) {
        let engine = self.downgrade();
        let stopping = self.node().stopping.clone();
        tokio::spawn(stopping.run_until_cancelled_owned(async move {
            sleep(SECOND / 2).await;
            let mut was_failing = false;
            while let Some(working) = engine.upgrade().map(&work) {
                let worked = working.await;
                if !was_failing && let Err(error) = &worked {
                    tracing::warn!(%error, "{what} failed, and will be tried again");
                }
                was_failing = worked.is_err();
                sleep(period).await;
            }
        }));
    }
}

async fn apply_in_background(call: &Call, event: Event<'_>, now: Option<Time>) -> Result<()> {
    let catalog = call.tenant().catalog().await?;
    let live = call.hold();
    let setting = Setting { now, ..call.setting(&catalog) };
    match live.ledger.apply(event, setting, Haste::Now(Urgency::Awaited), None).await {
        Ok(applied) => {
            if applied.call.record.ended_at.is_some() {
                live.activity.end();
            }
            call.carry_out(applied.effects, applied.call.key).await
        }
        // It has been erased since it was found.
        Err(Error::NotFound(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
