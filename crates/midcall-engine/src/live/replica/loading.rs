//! Getting a copy from the store, fetching what it lacks, and throwing it away.

use std::sync::atomic::Ordering;

use midcall_core::call;
use midcall_core::id::Id;
use midcall_core::ledger::{Ledger, Missing, Shared};
use midcall_store::Loaded;

use super::{Replica, State, gone};
use crate::{Error, Result};

/// What has been fetched for one event, for one copy of the ledger.
#[derive(Default)]
pub(super) struct Fetched {
    pub generation: u64,
    pub asked_for: Vec<Missing>,
    pub shared: Vec<Shared>,
}

/// Holds off archiving.
pub(super) struct Recall<'r>(&'r Replica);

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        self.0.state.lock().recalling -= 1;
    }
}

impl Replica {
    /// Says whether it was this that loaded it, in which case the copy is no older than its caller's request.
    pub(super) async fn load(&self) -> Result<bool> {
        let _loading = self.loading.lock().await;
        let generation = {
            let state = self.state.lock();
            if state.loaded.is_some() {
                return Ok(false);
            }
            state.generation
        };
        let loaded = if call::is_call_id(&self.call_id) { self.scope.load_ledger(&self.call_id).await? } else { None };
        let (loaded, mut state) = (loaded.ok_or_else(gone)?, self.state.lock());
        let is_first = state.loaded.is_none() && state.generation == generation;
        if is_first {
            self.replace(&mut state, Some(loaded));
        }
        Ok(is_first)
    }

    /// Takes the ledger of a call that has just been stored, which spares loading it.
    pub fn start(&self, ledger: Ledger) {
        let mut state = self.state.lock();
        if state.loaded.as_ref().is_none_or(|loaded| loaded.ledger.call().key != ledger.call().key) {
            self.discard(&mut state);
            self.replace(&mut state, Some(Loaded { ledger, version: 0 }));
        }
    }

    /// Throws the copy away, as after the call has been erased.
    pub fn unload(&self) {
        self.discard(&mut self.state.lock());
    }

    pub(super) fn discard(&self, state: &mut State) {
        self.replace(state, None);
        state.generation += 1;
        state.signals.clear();
        state.waiters.drain(..).for_each(|waiter| drop(waiter.send(Ok(false))));
        self.events.fetch_add(1, Ordering::AcqRel);
        self.changed.notify_waiters();
    }

    fn replace(&self, state: &mut State, loaded: Option<Loaded>) {
        state.loaded = loaded;
        self.take_stock(state);
    }

    pub(super) fn take_stock(&self, state: &mut State) {
        let ledger = state.loaded.as_ref().map(|loaded| &loaded.ledger);
        let is_open = ledger.is_some_and(|ledger| ledger.call().record.ended_at.is_none());
        self.is_of_an_open_call.store(is_open, Ordering::Relaxed);
        let weight = ledger.map_or(0, Ledger::weight);
        self.committer.reweigh(std::mem::replace(&mut state.weight, weight), weight);
    }

    pub(super) fn begin_recall(&self) -> Recall<'_> {
        self.state.lock().recalling += 1;
        Recall(self)
    }

    pub(super) async fn fetch(&self, key: Id, missing: Vec<Missing>, fetched: &mut Fetched) -> Result<()> {
        let fetch = async |missing: &Missing| match missing {
            Missing::Labelled(label) => Ok((self.scope.entries_labelled(key, *label).await?, None)),
            Missing::Named(tool) => Ok((self.scope.entries_named(key, tool.clone()).await?, None)),
            Missing::Entry(id) => Ok((self.scope.entries_around(key, *id).await?, None)),
            Missing::Shared(caller) => {
                Ok::<_, Error>((Vec::new(), Some(self.scope.shared(caller.clone(), key).await?)))
            }
        };
        let found = futures_util::future::try_join_all(missing.iter().map(fetch)).await?;
        let mut state = self.state.lock();
        let is_same_copy = state.generation == fetched.generation;
        if let Some(Loaded { ledger, .. }) = state.loaded.as_mut().filter(|_| is_same_copy) {
            for (entries, shared) in found {
                ledger.recall(entries);
                fetched.shared.extend(shared);
            }
            fetched.asked_for.extend(missing);
        }
        Ok(())
    }
}
