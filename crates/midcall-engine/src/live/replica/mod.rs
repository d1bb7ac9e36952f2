//! A node's copy of one call's ledger.
//!
//! Events are applied to the copy at once, and their effects are handed out only when the store has confirmed that the
//! copy was current and has kept its changes. If it was not, the copy is thrown away and the event applied to a new one.

mod commits;
mod loading;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::id::{Id, Time};
use midcall_core::ledger::{Context, Effect, Event, Ledger, Missing, Shared};
use midcall_core::mask::Masker;
use midcall_store::{Loaded, Scope, Signal, StoreError, Urgency, now};
use parking_lot::Mutex;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep};

pub(super) use self::commits::Taken;
use self::loading::Fetched;
use super::Committer;
use crate::{Error, Result};

/// After this many conflicts in a row, a node gives the other some room.
const CONFLICTS_BEFORE_PAUSING: u32 = 2;

pub struct Replica {
    call_id: Arc<str>,
    scope: Scope,
    committer: Arc<Committer>,
    state: Mutex<State>,
    loading: tokio::sync::Mutex<()>,
    is_of_an_open_call: AtomicBool,
    /// Counts the events that may have given a waiting invocation something new to decide on.
    events: AtomicU64,
    changed: Notify,
    /// The call's stream has grown, or the call has ended.
    published: Notify,
}

#[derive(Default)]
struct State {
    /// None until it is loaded, and after it has been found outdated.
    loaded: Option<Loaded>,
    /// Counts the copies that have been thrown away.
    generation: u64,
    /// Those who wait for the next commit, and how pressing that is. None if nothing calls for one.
    waiters: Vec<Waiter>,
    haste: Option<Haste>,
    signals: Vec<Signal>,
    phase: Phase,
    /// How many events are waiting for archived entries. None is archived meanwhile, lest they get an outdated one.
    recalling: usize,
    weight: usize,
    stream_length: i64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    AtRest,
    Queued,
    Committing,
}

/// Is told whether the copy was current.
type Waiter = oneshot::Sender<Result<bool, StoreError>>;

/// How soon a change should be committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Haste {
    /// With the next commit of any call, or in a moment.
    Lazy,
    Now(Urgency),
}

/// What an event is applied with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub catalog: &'a Catalog,
    /// If set, a later call that has been given the same id is not found.
    pub only: Option<Id>,
    /// When the invocation that the event is about began.
    pub started: Option<Instant>,
    /// In place of the clock's time.
    pub now: Option<Time>,
    /// The time that guards and templates see, if that is fixed.
    pub calendar: Option<Time>,
}

/// An event whose changes are stored.
pub struct Applied {
    pub effects: Vec<Effect>,
    /// The call as the event left it.
    pub call: Arc<CallState>,
    /// For [`Replica::changed_since`].
    pub mark: u64,
}

enum Tried {
    NotLoaded,
    Lacks(Id, Vec<Missing>),
    Done(Result<Applied>, Option<oneshot::Receiver<Result<bool, StoreError>>>),
}

fn gone() -> Error {
    Error::NotFound("call")
}

impl Replica {
    pub(super) fn new(call_id: Arc<str>, scope: Scope, committer: Arc<Committer>) -> Arc<Self> {
        let (state, loading, is_of_an_open_call, events, changed, published) = Default::default();
        Arc::new(Self { call_id, scope, committer, state, loading, is_of_an_open_call, events, changed, published })
    }

    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// Applies an event, and waits until its effects may be carried out. Other nodes then hear the `signal`.
    ///
    /// If this fails or is dropped, the event may have been stored, or may yet be.
    pub async fn apply(
        self: &Arc<Self>,
        event: Event<'_>,
        setting: Setting<'_>,
        haste: Haste,
        signal: Option<&Signal>,
    ) -> Result<Applied> {
        let (mut fetched, mut recall, mut is_fresh, mut conflicts) = (Fetched::default(), None, false, 0);
        loop {
            match self.try_to_apply(event, setting, haste, signal, &mut fetched, is_fresh) {
                Tried::NotLoaded => is_fresh = Box::pin(self.load()).await?,
                Tried::Lacks(key, missing) => {
                    recall.get_or_insert_with(|| self.begin_recall());
                    Box::pin(self.fetch(key, missing, &mut fetched)).await?;
                }
                Tried::Done(applied, None) => return applied,
                Tried::Done(applied, Some(confirmation)) => {
                    recall = None;
                    if confirmation.await.map_err(|_| StoreError::Closed)?? {
                        return applied;
                    }
                    conflicts += 1;
                    if conflicts > CONFLICTS_BEFORE_PAUSING {
                        sleep(Duration::from_millis(rand::random_range(0..conflicts.min(20).into()))).await;
                    }
                    is_fresh = false;
                }
            }
        }
    }

    fn try_to_apply(
        self: &Arc<Self>,
        event: Event,
        setting: Setting,
        haste: Haste,
        signal: Option<&Signal>,
        fetched: &mut Fetched,
        is_fresh: bool,
    ) -> Tried {
        let mut state = self.state.lock();
        if fetched.generation != state.generation {
            *fetched = Fetched { generation: state.generation, ..Fetched::default() };
        }
        let is_at_rest = state.phase == Phase::AtRest;
        let Some(Loaded { ledger, .. }) = &mut state.loaded else { return Tried::NotLoaded };
        let applied = match check_owner(ledger, setting.only) {
            Ok(()) => {
                let lacking = self.with_context(setting, &fetched.shared, |context| {
                    let mut missing = ledger.missing(event, context);
                    missing.retain(|missing| !fetched.asked_for.contains(missing));
                    if missing.is_empty() { Ok(ledger.apply(event, context)) } else { Err(missing) }
                });
                match lacking {
                    Ok(applied) => applied.map_err(Error::from),
                    Err(missing) => return Tried::Lacks(ledger.call().key, missing),
                }
            }
            Err(error) => Err(error),
        };
        let effects = applied.as_deref().unwrap_or_default();
        let is_idle = |effect: &Effect| matches!(effect, Effect::Wait { .. }) || !effect.needs_commit();
        if effects.is_empty() || !effects.iter().all(is_idle) {
            self.events.fetch_add(1, Ordering::AcqRel);
            self.changed.notify_waiters();
        }
        let has_changes = ledger.has_changes() || signal.is_some();
        let rests_on_changes = effects.is_empty() || effects.iter().any(Effect::needs_commit);
        let is_harmless = !effects.is_empty() && effects.iter().all(Effect::is_harmless_to_lose);
        let haste = if is_harmless { haste.min(Haste::Now(Urgency::Soon)) } else { haste };
        let must_wait = (rests_on_changes && (has_changes || !is_at_rest)) || (self.may_be_outdated() && !is_fresh);
        let (call, mark) = (ledger.call().clone(), self.events.load(Ordering::Acquire));
        state.signals.extend(signal.cloned());
        let confirmation = must_wait.then(|| self.wait_for_commit(&mut state, haste));
        if has_changes && !must_wait {
            self.call_for_commit(&mut state, Haste::Lazy);
        }
        Tried::Done(applied.map(|effects| Applied { effects, call, mark }), confirmation)
    }

    /// Reads the ledger as of the latest commit on any node.
    pub async fn read<T>(self: &Arc<Self>, only: Option<Id>, read: impl Fn(&Ledger) -> T) -> Result<T> {
        let mut is_fresh = false;
        loop {
            let tried = {
                let mut state = self.state.lock();
                let value =
                    state.loaded.as_ref().map(|Loaded { ledger, .. }| check_owner(ledger, only).map(|()| read(ledger)));
                let must_check = value.is_some() && self.may_be_outdated() && !is_fresh;
                value.map(|value| {
                    (value, must_check.then(|| self.wait_for_commit(&mut state, Haste::Now(Urgency::Soon))))
                })
            };
            match tried {
                None => is_fresh = Box::pin(self.load()).await?,
                Some((value, None)) => return value,
                Some((value, Some(confirmation))) => {
                    if confirmation.await.map_err(|_| StoreError::Closed)?? {
                        return value;
                    }
                }
            }
        }
    }

    /// Reads the copy as it is, if it is loaded, for what does no harm when outdated.
    pub fn peek<T>(&self, setting: Setting, read: impl FnOnce(&Ledger, &Context) -> T) -> Option<T> {
        let state = self.state.lock();
        let ledger = &state.loaded.as_ref()?.ledger;
        Some(self.with_context(setting, &[], |context| read(ledger, context)))
    }

    /// Finds the call's sensitive values, as far as this copy knows them.
    pub fn masker(&self) -> Option<Arc<Masker>> {
        self.state.lock().loaded.as_ref()?.ledger.call().masker().cloned()
    }

    /// Finds the call's secrets, as far as this copy knows them.
    pub fn secret_masker(&self) -> Option<Arc<Masker>> {
        self.state.lock().loaded.as_ref()?.ledger.call().secret_masker().cloned()
    }

    fn with_context<T>(&self, setting: Setting, shared: &[Shared], apply: impl FnOnce(&Context) -> T) -> T {
        let (store, now) = (self.scope.store(), setting.now.unwrap_or_else(now));
        apply(&Context {
            catalog: setting.catalog,
            now,
            calendar: setting.calendar.unwrap_or(now),
            elapsed: setting.started.map_or(Duration::ZERO, |started| started.elapsed()),
            node: store.node(),
            new_notice_id: &|| store.new_id(),
            shared,
        })
    }

    /// Alone on its store, a node's copy is always current.
    fn may_be_outdated(&self) -> bool {
        self.scope.store().is_clustered()
    }

    /// Waits until an event has been applied since the one that gave this mark.
    pub async fn changed_since(&self, mark: u64) {
        let changed = pin!(self.changed.notified());
        if self.events.load(Ordering::Acquire) == mark {
            changed.await;
        }
    }

    /// For [`changed_since`](Self::changed_since).
    pub fn mark(&self) -> u64 {
        self.events.load(Ordering::Acquire)
    }

    /// Ends when the call's stream next grows or the call ends, counted from now.
    pub fn published(&self) -> Notified<'_> {
        self.published.notified()
    }

    /// Another node has added to the call's stream, or has ended the call.
    pub fn hear_of_news(&self) {
        self.published.notify_waiters();
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.state.lock().phase == Phase::AtRest
    }

    pub(super) fn is_of_an_open_call(&self) -> bool {
        self.is_of_an_open_call.load(Ordering::Relaxed)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.committer.reweigh(self.state.get_mut().weight, 0);
    }
}

fn check_owner(ledger: &Ledger, only: Option<Id>) -> Result<()> {
    if only.is_none_or(|key| key == ledger.call().key) { Ok(()) } else { Err(gone()) }
}
