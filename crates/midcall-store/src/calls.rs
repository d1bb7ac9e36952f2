//! Calls: starting, reading, changing, ending and erasing them.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::{Call, CallRecord};
use midcall_core::id::{Id, InvocationId};
use midcall_core::json;
use midcall_core::repeat::History;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::backend::{Mode, params};
use crate::page::{Page, Paging, Search};
use crate::transaction::Transaction;
use crate::{Result, Scope, Signal, now, sweep};

pub const IDLE_ENDS_AFTER: Duration = Duration::from_secs(4 * 3600);
/// Longer than any invocation can outlive its call.
const MEMOS_OUTLIVE_CALL: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct CallFilter {
    pub from_number: Option<String>,
    pub to_number: Option<String>,
    pub agent: Option<String>,
}

pub enum Started {
    New(Arc<Call>),
    /// The call that has this id already.
    Taken(Arc<Call>),
}

/// A call that no other transaction can change until this one ends.
pub(crate) struct Locked {
    pub call: Arc<Call>,
    pub history: History,
}

impl Transaction<'_> {
    /// A copy that is `known` and still current spares unsealing the stored one.
    pub fn lock_call(&mut self, tenant: Id, key: Id, known: Option<&Arc<Call>>) -> Result<Option<Locked>> {
        let sql = "SELECT history, CASE WHEN version <> ?3 THEN sealed END FROM calls WHERE key = ?1 \
            AND tenant = ?2 /*pg FOR NO KEY UPDATE*/";
        let Some(mut row) = self.one(sql, params![key, tenant, known.map_or(-1, |call| call.version)])? else {
            return Ok(None);
        };
        let history = row.json()?;
        let stored = row.maybe_bytes().map(|sealed| self.shared.sealer.open(key.0, sealed)).transpose()?;
        Ok(stored.or(known.cloned()).map(|call| Locked { call, history }))
    }

    pub fn save_call(&mut self, tenant: Id, mut call: Call) -> Result<Arc<Call>> {
        call.version += 1;
        let (sealed, ended_at) = (self.shared.sealer.seal(call.key.0, &call), call.record.ended_at);
        let due_at = now() + if ended_at.is_some() { MEMOS_OUTLIVE_CALL } else { IDLE_ENDS_AFTER };
        let sql = "UPDATE calls SET version = ?2, due_at = ?3, ended_at = ?4, sealed = ?5 WHERE key = ?1";
        self.execute(sql, params![call.key, call.version, due_at, ended_at, sealed])?;
        let call = Arc::new(call);
        self.cache(tenant, &call, weight(&sealed));
        Ok(call)
    }

    /// Saves the call if `change` made it different.
    pub fn change_call<T>(
        &mut self,
        tenant: Id,
        call: &mut Arc<Call>,
        change: impl FnOnce(&mut Call) -> T,
    ) -> Result<T> {
        let mut changed = Call::clone(call);
        let result = change(&mut changed);
        if changed != **call {
            *call = self.save_call(tenant, changed)?;
        }
        Ok(result)
    }

    pub fn end_call(&mut self, tenant: Id, call: &mut Arc<Call>) -> Result<()> {
        self.change_call(tenant, call, |call| *call.record.ended_at.get_or_insert_with(now))?;
        self.signal(Signal::Ended { tenant, call: call.record.id.clone() })
    }

    fn find_call(&mut self, tenant: Id, id: &str) -> Result<Option<Arc<Call>>> {
        let Some(mut row) =
            self.one("SELECT key, sealed FROM calls WHERE tenant = ?1 AND id = ?2", params![tenant, id])?
        else {
            return Ok(None);
        };
        let (key, sealed) = (row.int()?, row.bytes()?);
        let size = weight(&sealed);
        let call = self.shared.sealer.open(key, sealed)?;
        self.cache(tenant, &call, size);
        Ok(Some(call))
    }
}

/// Roughly what a call takes in memory.
fn weight(sealed: &[u8]) -> usize {
    sealed.len() * 3
}

impl Scope {
    pub async fn start_call(&self, call: Call) -> Result<Option<Started>> {
        self.run(Mode::Durable, move |tx, tenant| {
            let CallRecord { id, from_number, to_number, agent, created_at, .. } = &call.record;
            let (due_at, history) = (*created_at + IDLE_ENDS_AFTER, json::text(&History::default()));
            let sealed = tx.shared.sealer.seal(call.key.0, &call);
            let sql = "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, ?7, NULL, ?8, ?9) \
                ON CONFLICT DO NOTHING RETURNING key";
            let values = params![call.key, tenant, id, from_number, to_number, agent, due_at, history, sealed];
            if tx.one(sql, values)?.is_none() {
                return Ok(tx.find_call(tenant, id)?.map(Started::Taken));
            }
            let call = Arc::new(call);
            tx.cache(tenant, &call, weight(&sealed));
            Ok(Some(Started::New(call)))
        })
        .await
    }

    /// The call as of the latest commit on any node.
    pub async fn call(&self, id: &str) -> Result<Option<Arc<Call>>> {
        let opened = &self.store.0;
        if let Some(call) = opened.shared.cache.as_ref().and_then(|cache| cache.get(self.tenant, id)) {
            return Ok(Some(call));
        }
        // Only the writer fills the cache, so that an older copy can never replace a newer one.
        let workers = opened.readers.as_ref().filter(|_| opened.shared.cache.is_none()).unwrap_or(&opened.writers);
        let (tenant, id) = (self.tenant, id.to_owned());
        workers.run(Mode::Read, move |tx| tx.find_call(tenant, &id)).await
    }

    pub async fn calls(&self, filter: CallFilter, paging: Paging) -> Result<Page<CallRecord>> {
        self.run(Mode::Read, move |tx, tenant| {
            let sealer = &tx.shared.sealer;
            let search = Search::new("SELECT key, sealed FROM calls").and("tenant =", &tenant);
            let search = search
                .and("from_number =", &filter.from_number)
                .and("to_number =", &filter.to_number)
                .and("agent =", &filter.agent);
            search.page(&mut **tx, "key", &paging, |key, mut row| {
                Ok(sealer.open::<Call>(key.0, row.bytes()?)?.concealed().into_owned().record)
            })
        })
        .await
    }

    /// Applies `change` to the latest copy, and saves nothing if it fails. None if the call has been erased.
    pub async fn change_call<T: Send + 'static, E: Send + 'static>(
        &self,
        known: Arc<Call>,
        change: impl FnOnce(&mut Call) -> Result<T, E> + Send + 'static,
    ) -> Result<Option<Result<(Arc<Call>, T), E>>> {
        self.run(Mode::Durable, move |tx, tenant| {
            let Some(Locked { mut call, .. }) = tx.lock_call(tenant, known.key, Some(&known))? else { return Ok(None) };
            let mut draft = Call::clone(&call);
            let changed = change(&mut draft);
            if changed.is_ok() {
                tx.change_call(tenant, &mut call, |call| *call = draft)?;
            }
            Ok(Some(changed.map(|result| (call, result))))
        })
        .await
    }

    pub async fn end_call(&self, known: Arc<Call>) -> Result<Option<Arc<Call>>> {
        self.run(Mode::Durable, move |tx, tenant| {
            let Some(Locked { mut call, .. }) = tx.lock_call(tenant, known.key, Some(&known))? else { return Ok(None) };
            tx.end_call(tenant, &mut call).map(|()| Some(call))
        })
        .await
    }

    /// Records that the model will not see the result of the latest invocation with this id, which may be one that is
    /// `running` on this node. If there is none, the cancel is held for one to come.
    pub async fn cancel(&self, known: Arc<Call>, tool_call_id: String, running: Option<InvocationId>) -> Result<()> {
        self.store.flush_if_waiting(known.key, &tool_call_id).await?;
        self.run(Mode::Durable, move |tx, tenant| {
            let Some(Locked { mut call, .. }) = tx.lock_call(tenant, known.key, Some(&known))? else { return Ok(()) };
            let latest = "SELECT max(id) FROM (\
                SELECT id FROM (SELECT id, tool_call_id FROM invocations WHERE call = ?1 \
                ORDER BY id DESC LIMIT 1000) AS recent WHERE tool_call_id = ?2 \
                UNION ALL SELECT max(id) FROM invocations WHERE call = ?1 AND tool_call_id = ?2 \
                AND action IS NOT NULL) AS bearers";
            match running.map(|id| id.0).max(tx.number(latest, params![call.key, tool_call_id])?) {
                // A runtime that retried under one id has been given the same result more than once.
                Some(id) => tx.execute(
                    "UPDATE invocations SET cancelled = 1, seen_turn = NULL WHERE call = ?1 AND tool_call_id = ?2 \
                        AND action IS NOT NULL \
                     AND action = (SELECT action FROM invocations WHERE id = ?3)",
                    params![call.key, tool_call_id, id],
                )?,
                None => tx.change_call(tenant, &mut call, |call| call.hold_cancel(&tool_call_id, now()))?,
            }
            tx.signal(Signal::Cancelled { tenant, call: call.record.id.clone(), tool_call_id })
        })
        .await
    }

    pub async fn erase_call(&self, call: Arc<Call>) -> Result<()> {
        let key = call.key;
        // Ended first, so that nothing is sent twice for want of the rows that go next.
        self.end_call(call.clone()).await?;
        self.store.flush().await?;
        self.store.delete_in_steps("invocations", "id", "call = ?1", vec![key.0]).await?;
        self.run(Mode::Durable, move |tx, tenant| {
            tx.execute("DELETE FROM calls WHERE key = ?1 AND tenant = ?2", params![key, tenant])?;
            sweep::delete_leftovers(tx, key)?;
            tx.forget(tenant, &call.record.id);
            tx.scrub = true;
            Ok(())
        })
        .await
    }
}
