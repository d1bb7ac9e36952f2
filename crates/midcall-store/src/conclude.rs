//! Recording how an invocation ended: its result, its variables and its notices, in one transaction.
//!
//! An answer, a late answer, a person's word and the death of a node all end in [`write`].

use std::sync::Arc;

use midcall_core::call::{Call, Found, Vars};
use midcall_core::catalog::Catalog;
use midcall_core::id::{Id, InvocationId};
use midcall_core::json;
use midcall_core::log::{Record, SettledBy};
use midcall_core::mask::MASK;
use midcall_core::notice::Event;
use midcall_core::outcome::{Code, Outcome, Status};
use midcall_core::repeat;

use crate::backend::{Mode, params};
use crate::calls::Locked;
use crate::cluster::NOW_MS;
use crate::ledger::{Action, Marks, Memo, NewRow};
use crate::transaction::Transaction;
use crate::{Result, Scope, Signal, Store, outbox};

#[derive(Clone)]
pub struct Conclusion {
    pub call: Arc<Call>,
    pub catalog: Arc<Catalog>,
    /// As the log is to show it.
    pub record: Record,
    /// With the true outcome.
    pub memo: Memo,
    pub found: Vec<Found>,
    /// Variables that this read was expected to set, and that others need wait for no longer.
    pub releases: Vec<String>,
}

pub struct Concluded {
    pub vars: Vars,
    pub turn: u32,
}

pub enum Settling {
    Settled,
    NotUnknown,
    NotFound,
}

/// An invocation left open by a node that is gone.
pub struct Orphan {
    pub tenant: Id,
    pub id: InvocationId,
}

/// `before` is the status of its row, if it has one.
fn write(
    tx: &mut Transaction,
    tenant: Id,
    locked: &mut Locked,
    before: Option<Status>,
    conclusion: Conclusion,
) -> Result<Vars> {
    let Conclusion { catalog, mut record, mut memo, found, releases, .. } = conclusion;
    let Locked { call, history } = locked;
    let (first, ran) = (before != Some(Status::Unknown), record.detail.replay_of.is_none());
    if !found.is_empty() || !releases.is_empty() {
        memo.vars = tx.change_call(tenant, call, |call| {
            call.awaited.retain(|name, _| !releases.contains(name));
            call.absorb(&record.name, &found)
        })?;
    }
    if catalog.settings.log_content() {
        let shown = |Found { name, sensitive, .. }: &Found| {
            Some((name.clone(), memo.vars.get(name).map(|value| if *sensitive { MASK.into() } else { value.clone() })?))
        };
        record.detail.vars = found.iter().filter_map(shown).collect();
    }
    let is_action = record.detail.effect.is_some_and(|effect| effect.is_action());
    if ran && record.status != Status::Error && (is_action || catalog.undoes(&record.name)) {
        // A person settles what happened back then, so it keeps its place.
        if record.detail.settled_by != Some(SettledBy::Person) {
            memo.order = history.finish();
            memo.left =
                repeat::bindings(memo.used.keys().filter(|name| found.iter().any(|found| found.name == **name)), call);
        }
        if record.status == Status::Ok {
            history.succeeded(&record.name, memo.order);
        }
        tx.execute("UPDATE calls SET history = ?2 WHERE key = ?1", params![call.key, json::text(history)])?;
    }
    memo.sent.take_if(|_| record.status != Status::Unknown);
    let changed = first || record.status != Status::Unknown;
    if before.is_some() {
        tx.update_invocation(&record, &mut memo)?;
        if memo.awaited {
            // Another node may have taken this one for dead. Unowned, the wait would outlast a real death for ever.
            let node = tx.shared.node;
            tx.execute("UPDATE invocations SET node = ?2 WHERE id = ?1", params![record.id, node])?;
        }
    } else {
        tx.insert_invocations(&[NewRow { tenant, call: call.key, record: &record, marks: Marks::default() }])?;
    }
    if ran && changed {
        let event = if first { Event::Completed } else { Event::Settled };
        let notices = outbox::notices(&catalog, event, &call.record, &record, &tx.shared.ids);
        notices.iter().try_for_each(|notice| tx.queue(tenant, Some(call.key), notice))?;
    }
    let background = memo.background && changed;
    if background {
        tx.publish(call, &record, &memo)?;
    }
    tx.signal(Signal::Finished { tenant, call: call.record.id.clone(), background })?;
    Ok(memo.vars)
}

/// Concludes a stored invocation from outside the task that ran it.
fn overrule(
    tx: &mut Transaction,
    tenant: Id,
    locked: &mut Locked,
    action: Action,
    catalog: &Arc<Catalog>,
    outcomes: [Outcome; 2],
) -> Result<()> {
    let (Action { mut record, mut memo, .. }, [real, shown]) = (action, outcomes);
    let before = record.status;
    record.conclude(&shown, catalog.settings.log_content());
    record.detail.hint = None;
    // Without arguments, the memo was dropped with the end of the call, and is not brought back.
    memo.outcome = memo.arguments.as_ref().map(|_| real);
    memo.awaited = false;
    let (call, catalog) = (locked.call.clone(), catalog.clone());
    write(
        tx,
        tenant,
        locked,
        Some(before),
        Conclusion { call, catalog, record, memo, found: Vec::new(), releases: Vec::new() },
    )
    .map(drop)
}

/// The invocation as it stands under its call's lock.
fn lock_action(tx: &mut Transaction, tenant: Id, id: InvocationId) -> Result<Option<(Locked, Action)>> {
    let Some(call) = tx.number("SELECT call FROM invocations WHERE id = ?1 AND tenant = ?2", params![id, tenant])?
    else {
        return Ok(None);
    };
    let locked = tx.lock_call(tenant, Id(call), None)?;
    Ok(locked.zip(tx.action(tenant, id)?))
}

impl Scope {
    /// Safe to repeat. `claimed` says that the invocation has a row, unless its claim never reached the store.
    pub async fn conclude(&self, conclusion: Conclusion, claimed: bool) -> Result<Concluded> {
        let Record { id, name, status, detail, .. } = &conclusion.record;
        let (id, counted) = (*id, detail.settled_by.is_none() && detail.replay_of.is_none());
        let count = crate::journal::Count::of(self.tenant, id, name, *status, detail.micros);
        let concluded = self.run(Mode::Durable, move |tx, tenant| {
            let call = conclusion.call.clone();
            let Some(mut locked) = tx.lock_call(tenant, call.key, Some(&call))? else {
                return Ok((Vars::new(), call.record.turn, false));
            };
            let before = tx
                .one("SELECT status FROM invocations WHERE id = ?1", params![id])?
                .map(|mut row| row.word())
                .transpose()?;
            // The endpoint's own word that it acted outweighs a person's, given meanwhile, that it did not.
            let corrects = before == Some(Status::Error) && conclusion.record.status == Status::Ok;
            let before = if corrects { Some(Status::Unknown) } else { before };
            let vars = match before {
                None if claimed => Vars::new(),
                Some(Status::Ok | Status::Error) => {
                    tx.action(tenant, id)?.map(|action| action.memo.vars).unwrap_or_default()
                }
                _ => write(tx, tenant, &mut locked, before, conclusion)?,
            };
            Ok((vars, locked.call.record.turn, before != Some(Status::Unknown)))
        });
        let (vars, turn, first) = concluded.await?;
        if counted && first {
            self.store.0.journal.count(count);
        }
        Ok(Concluded { vars, turn })
    }

    /// `outcomes` gives the true outcome and the one for the log.
    pub async fn settle(
        &self,
        id: InvocationId,
        catalog: Arc<Catalog>,
        outcomes: impl Fn(&Action) -> [Outcome; 2] + Send + 'static,
    ) -> Result<Settling> {
        self.run(Mode::Durable, move |tx, tenant| {
            let Some((mut locked, action)) = lock_action(tx, tenant, id)? else { return Ok(Settling::NotFound) };
            if action.record.status != Status::Unknown || action.record.detail.replay_of.is_some() {
                return Ok(Settling::NotUnknown);
            }
            let mut next = Some(action);
            while let Some(mut action) = next.take() {
                let (outcomes, id) = (outcomes(&action), action.record.id);
                // If it took effect, then so did the resend that is in doubt after it: they are one action.
                let later = "SELECT id FROM invocations WHERE call = ?1 AND identity = ?2 AND action > ?3 \
                    AND replay = 0 ORDER BY action LIMIT 1";
                if let (Status::Ok, Some(later)) =
                    (outcomes[0].status, tx.number(later, params![action.call, action.identity, action.action])?)
                {
                    next = tx.action(tenant, Id(later))?.filter(|later| {
                        later.record.detail.resend_of == Some(id) && later.record.status == Status::Unknown
                    });
                }
                action.record.detail.settled_by = Some(SettledBy::Person);
                overrule(tx, tenant, &mut locked, action, &catalog, outcomes)?;
            }
            Ok(Settling::Settled)
        })
        .await
    }

    /// Closes what a dead node left open. An action without a result may have been sent, and so becomes `unknown`.
    pub async fn recover(&self, id: InvocationId, catalog: Arc<Catalog>) -> Result<()> {
        self.run(Mode::Durable, move |tx, tenant| {
            if let Some((mut locked, action)) = lock_action(tx, tenant, id)?.filter(|(_, action)| action.is_running()) {
                let interrupted = Outcome::failed(Code::Interrupted.into(), action.identity.is_some());
                let real = action.memo.outcome.clone().unwrap_or(interrupted.clone());
                let shown = if action.memo.awaited { action.record.outcome() } else { interrupted };
                overrule(tx, tenant, &mut locked, action, &catalog, [real, shown])?;
            }
            tx.execute("UPDATE invocations SET node = NULL WHERE id = ?1 AND tenant = ?2", params![id, tenant])
        })
        .await
    }
}

impl Store {
    /// Spans all tenants. Alone on SQLite, every other node is a dead one.
    pub async fn orphans(&self) -> Result<Vec<Orphan>> {
        self.run(Mode::Read, |tx| {
            let sql = format!(
                "SELECT tenant, id FROM invocations WHERE node IS NOT NULL AND node <> ?1 \
                 /*pg AND node NOT IN (SELECT token FROM nodes WHERE expires_at > {NOW_MS})*/ LIMIT 1000"
            );
            let node = tx.shared.node;
            tx.query(&sql, params![node])?
                .into_iter()
                .map(|mut row| Ok(Orphan { tenant: row.id()?, id: row.id()? }))
                .collect()
        })
        .await
    }
}
