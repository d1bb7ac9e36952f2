//! A copy's changes on their way to the store: at rest, queued with the committer, and committing.

use std::sync::Arc;

use midcall_core::stats::Tally;
use midcall_store::{Committed, LedgerChange, Loaded, StoreError, Urgency};
use tokio::sync::oneshot;

use super::{Haste, Phase, Replica, State, Waiter};

/// A change on its way to the store.
pub(in crate::live) struct Taken {
    pub change: LedgerChange,
    pub urgency: Urgency,
    pub receipt: Receipt,
}

pub(in crate::live) struct Receipt {
    generation: u64,
    waiters: Vec<Waiter>,
    /// Whether it gives the call's streams something to say.
    has_news: bool,
    tallies: Vec<Tally>,
}

impl Replica {
    pub(super) fn wait_for_commit(
        self: &Arc<Self>,
        state: &mut State,
        haste: Haste,
    ) -> oneshot::Receiver<Result<bool, StoreError>> {
        let (waiter, confirmation) = oneshot::channel();
        state.waiters.push(waiter);
        self.call_for_commit(state, haste);
        confirmation
    }

    pub(super) fn call_for_commit(self: &Arc<Self>, state: &mut State, haste: Haste) {
        let haste_before = state.haste;
        state.haste = state.haste.max(Some(haste));
        match state.phase {
            Phase::AtRest => {
                state.phase = Phase::Queued;
                self.committer.queue(Some(self.clone()), haste);
            }
            Phase::Queued if haste_before == Some(Haste::Lazy) && haste != Haste::Lazy => {
                self.committer.queue(None, haste)
            }
            Phase::Queued | Phase::Committing => {}
        }
    }

    /// None if the copy has been thrown away since it was queued.
    pub(in crate::live) fn take_change(&self) -> Option<Taken> {
        let mut state = self.state.lock();
        let (haste, signals) = (state.haste.take(), std::mem::take(&mut state.signals));
        let Some(Loaded { ledger, version }) = &mut state.loaded else {
            state.phase = Phase::AtRest;
            return None;
        };
        let (stream_length, has_ended) = (ledger.head().stream_length, ledger.call().record.ended_at.is_some());
        let has_ended_now = has_ended && ledger.has_changes();
        let tallies = ledger.take_tallies();
        let change = self.scope.take_change(ledger, *version, signals);
        let has_news = std::mem::replace(&mut state.stream_length, stream_length) != stream_length || has_ended_now;
        state.phase = Phase::Committing;
        let receipt =
            Receipt { generation: state.generation, waiters: std::mem::take(&mut state.waiters), has_news, tallies };
        let urgency = if let Some(Haste::Now(urgency)) = haste { urgency } else { Urgency::Soon };
        Some(Taken { change, urgency, receipt })
    }

    pub(in crate::live) fn finish_commit(self: &Arc<Self>, receipt: Receipt, committed: Result<Committed, StoreError>) {
        let mut state = self.state.lock();
        let is_recalling = state.recalling > 0;
        match (&committed, state.generation == receipt.generation) {
            (Ok(Committed::Yes { version }), true) => {
                if let Some(loaded) = &mut state.loaded {
                    loaded.version = *version;
                    loaded.ledger.stored();
                    if !is_recalling {
                        loaded.ledger.archive();
                    }
                }
                self.take_stock(&mut state);
            }
            // What was decided since rests on changes that the store does not have, or may not.
            _ => self.discard(&mut state),
        }
        state.phase = Phase::AtRest;
        if let Some(haste) = state.haste {
            self.call_for_commit(&mut state, haste);
        }
        drop(state);
        let was_current = committed.map(|committed| committed != Committed::Conflict);
        if matches!(was_current, Ok(true)) {
            receipt.tallies.into_iter().for_each(|tally| self.scope.count(tally));
        }
        receipt.waiters.into_iter().for_each(|waiter| drop(waiter.send(was_current.clone())));
        if receipt.has_news {
            self.published.notify_waiters();
        }
    }
}
