//! A call's ledger: all that midcall knows of one conversation, and every rule that decides on it.
//!
//! The ledger changes only through [`Ledger::apply`]. Nothing that an [`Effect`] asks for may be done until the
//! [`Changes`] made so far are stored, unless [`Effect::needs_commit`] says otherwise. Start reading in `life.rs`.

mod admit;
mod ask;
mod changes;
mod confirm;
mod decide;
mod delivery;
mod entry;
mod event;
mod finish;
mod guards;
mod identity;
mod job;
mod leftover;
mod life;
mod order;
mod plan;
mod precheck;
mod prepare;
mod reconcile;
mod renewal;
mod repeat;
mod rerun;
mod retell;
mod retry;
mod schedule;
mod sharing;
mod steps;
mod undo;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::ask::{Ask, Label, Origin};
pub use self::changes::{Changes, Claim, Published};
pub use self::decide::Reconciled;
pub use self::entry::{Delivery, Entry, SentRequest, Sighting, State};
pub use self::event::{Dispatch, Effect, Event, FinalResult, Missing, Rejection};
pub use self::prepare::Lookup;
pub use self::reconcile::{Candidate, Inquiry};
pub use self::schedule::IDLE_ENDS_AFTER;
pub use self::sharing::{Shared, SharedEntry};
use crate::call::CallState;
use crate::catalog::Catalog;
use crate::id::{DeliveryId, InvocationId, Time};
use crate::json::is_default;

/// The state of one call.
#[derive(Default)]
pub struct Ledger {
    call: Arc<CallState>,
    head: Head,
    /// The invocations that a rule may still need. The others are archived: they stay in the store alone.
    entries: BTreeMap<InvocationId, Box<Entry>>,
    /// The labels of archived entries. Asking the store for one goes through all of the call's rows.
    archived: HashSet<Label>,
    changes: Changes,
}

/// What a ledger keeps beside its entries. This is a stored format: fields may be added, with defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// The latest place given out in the order of arrival.
    pub position: u64,
    /// How many actions have ended `ok` or `unknown`.
    pub finished: u64,
    /// For each tool, the place in that count of its latest success.
    #[serde(skip_serializing_if = "is_default")]
    pub successes: BTreeMap<String, u64>,
    /// The position of the latest action to be sent.
    pub latest_action: u64,
    /// For each variable, the position of its latest setter.
    #[serde(skip_serializing_if = "is_default")]
    pub set_at: BTreeMap<String, u64>,
    /// Whether the runtime has ever given a `turn`.
    pub has_turns: bool,
    /// The turn from which delayed requests have taken the call back, until it moves on again. Otherwise 0.
    #[serde(skip_serializing_if = "is_default")]
    pub turn_reached: u32,
    /// How many events the call's stream has.
    pub stream_length: i64,
    /// Cancels that came before their invocations, each with the time at which it lapses.
    #[serde(skip_serializing_if = "is_default")]
    pub held_cancels: Vec<(Label, Time)>,
    /// For each tool that a guard names, how its latest invocation ended.
    #[serde(skip_serializing_if = "is_default")]
    pub latest: BTreeMap<String, guards::Latest>,
    /// For each tool with `at_most`, the uses that count.
    #[serde(skip_serializing_if = "is_default")]
    pub uses: BTreeMap<String, u32>,
    /// The tools of which guards have had to drop an answer.
    #[serde(skip_serializing_if = "is_default")]
    pub forgotten: BTreeSet<String>,
    /// The `call_end` tools that have yet to begin.
    #[serde(skip_serializing_if = "is_default")]
    pub end_tools: Vec<String>,
    /// When to begin those, unless the node that ended the call has. Times are in milliseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub end_tools_at: i64,
    /// Until when other calls may need its actions.
    #[serde(skip_serializing_if = "is_default")]
    pub shared_until: i64,
    /// When to look whether the call has gone idle or, once it has ended, to drop its ledger.
    pub review_at: i64,
    /// The call is over and its ledger has been dropped. Only the log is left.
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: bool,
}

/// What a ledger is told of the world with each event.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The tenant's definitions.
    pub catalog: &'a Catalog,
    pub now: Time,
    /// The time that guards and templates see. A scenario can fix it.
    pub calendar: Time,
    /// Since the start of the invocation that the event is about.
    pub elapsed: Duration,
    /// The node that applies the event.
    pub node: i64,
    pub new_notice_id: &'a (dyn Fn() -> DeliveryId + Sync),
    /// What the store has given in answer to [`Missing::Shared`].
    pub shared: &'a [Shared],
}

impl Ledger {
    /// A ledger as the store has it. `archived` are the labels of the entries that were left there.
    pub fn new(call: CallState, head: Head, entries: Vec<Entry>, archived: impl IntoIterator<Item = Label>) -> Self {
        Self {
            call: Arc::new(call),
            head,
            entries: entries.into_iter().map(|entry| (entry.id(), Box::new(entry))).collect(),
            archived: archived.into_iter().collect(),
            changes: Changes::default(),
        }
    }

    /// The ledger of a call that begins now.
    pub fn start(call: CallState) -> Self {
        let review_at = (call.record.created_at + IDLE_ENDS_AFTER).0;
        Self::new(call, Head { review_at, ..Head::default() }, Vec::new(), [])
    }

    /// The call's facts and its variables.
    pub fn call(&self) -> &Arc<CallState> {
        &self.call
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    /// An entry that is not archived.
    pub fn entry(&self, id: InvocationId) -> Option<&Entry> {
        self.entries.get(&id).map(|entry| &**entry)
    }

    /// The entries that are not archived, oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> + Clone {
        self.entries.values().map(|entry| &**entry)
    }

    /// Whether an invocation that the ledger recorded may have borne this label.
    pub fn knows(&self, label: Label) -> bool {
        self.archived.contains(&label) || self.entries().any(|entry| entry.label == Some(label))
    }

    /// Takes back archived entries, as the store gave them for a [`Missing`].
    pub fn recall(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            self.entries.entry(entry.id()).or_insert_with(|| Box::new(entry));
        }
    }

    /// Lets go of the entries that are stored and that no rule needs.
    pub fn archive(&mut self) {
        let Self { entries, archived, changes, .. } = self;
        entries.retain(|id, entry| {
            let stays = entry.is_needed() || changes.entries.contains(id) || changes.being_stored.contains(id);
            if !stays {
                archived.extend(entry.label);
            }
            stays
        });
    }

    /// Roughly the bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        let entries: usize = self.entries().map(Entry::weight).sum();
        self.call.weight() + entries + self.archived.capacity() * (size_of::<Label>() + 1)
    }

    fn call_mut(&mut self) -> &mut CallState {
        self.changes.call = true;
        Arc::make_mut(&mut self.call)
    }

    fn head_mut(&mut self) -> &mut Head {
        self.changes.head = true;
        &mut self.head
    }

    fn entry_mut(&mut self, id: InvocationId) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(&id)?;
        self.changes.entries.insert(id);
        Some(entry)
    }

    /// Changes each entry that is `chosen`.
    fn change_each(&mut self, chosen: impl Fn(&Entry) -> bool, mut change: impl FnMut(&mut Entry)) {
        for (id, entry) in self.entries.iter_mut().filter(|(_, entry)| chosen(entry)) {
            change(entry);
            self.changes.entries.insert(*id);
        }
    }

    /// Takes an entry out, so that it and the rest of the ledger can be changed together.
    fn take(&mut self, id: InvocationId) -> Option<Box<Entry>> {
        self.entries.remove(&id)
    }

    /// Adds an entry, or puts back one that was changed.
    fn put(&mut self, entry: Box<Entry>) {
        self.changes.entries.insert(entry.id());
        self.changes.head = true;
        self.entries.insert(entry.id(), entry);
    }

    /// Puts back an entry that was not changed.
    fn put_back(&mut self, entry: Box<Entry>) {
        self.entries.insert(entry.id(), entry);
    }
}
