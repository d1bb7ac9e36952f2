//! What a ledger has for the store.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Context, Entry, Ledger};
use crate::id::{InvocationId, Time};
use crate::notice::{self, Notice};
use crate::outcome::ToolResult;
use crate::stats::Tally;

/// All that has changed since the last were taken. It must be stored whole or not at all.
#[derive(Default)]
pub struct Changes {
    /// Whether the call's facts or variables have.
    pub call: bool,
    pub(super) head: bool,
    /// New and changed entries, each of which is also a row of the log.
    pub entries: BTreeSet<InvocationId>,
    pub removed: Vec<InvocationId>,
    /// New events for the call's stream.
    pub published: Vec<Published>,
    pub notices: Vec<Notice>,
    pub claims: Vec<Claim>,
    /// For the statistics, once the rest is stored.
    pub(super) tallies: Vec<Tally>,
    /// The entries of the changes that were taken last, until those are stored.
    pub(super) being_stored: BTreeSet<InvocationId>,
}

/// An event of a call's stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    pub sequence: i64,
    /// The invocation whose result this is.
    pub invocation: InvocationId,
    /// With its `arguments` if it reports an outcome that the model missed, and without for a background tool's result.
    pub result: ToolResult,
}

/// A place in the order of one caller's shared actions. The changes conflict if another call has taken it.
#[derive(Clone, Debug)]
pub struct Claim {
    pub key: String,
    pub ticket: i64,
    pub invocation: InvocationId,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        !self.call && !self.head && self.entries.is_empty() && self.removed.is_empty() && self.notices.is_empty()
    }
}

impl Ledger {
    /// Whether there is anything to store.
    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// What the changes that are about to be taken add to the statistics.
    pub fn take_tallies(&mut self) -> Vec<Tally> {
        std::mem::take(&mut self.changes.tallies)
    }

    /// Hands the changes over. If they cannot be stored, this ledger must be thrown away and loaded again.
    pub fn take_changes(&mut self) -> Changes {
        let changes = std::mem::take(&mut self.changes);
        self.changes.being_stored = changes.entries.clone();
        changes
    }

    /// Notes that the changes which were taken last are in the store.
    pub fn stored(&mut self) {
        self.changes.being_stored.clear();
    }

    pub(super) fn publish(&mut self, invocation: InvocationId, result: ToolResult) {
        if !self.head.dropped {
            self.head_mut().stream_length += 1;
            self.changes.published.push(Published { sequence: self.head.stream_length, invocation, result });
        }
    }

    /// Queues a notice for each event endpoint that wants to hear this of the entry.
    pub(super) fn notify(&mut self, event: notice::Event, entry: &Entry, context: &Context) {
        let notices = notice::about(context.catalog, event, &self.call.record, &entry.record, context.new_notice_id);
        self.changes.notices.extend(notices);
    }

    /// When the ledger must next be woken, with [`Event::Woken`](super::Event::Woken).
    pub fn due_at(&self) -> Time {
        super::schedule::due_at(self)
    }
}
