//! A ledger's changes, as rows.

use midcall_core::id::{Id, InvocationId, Time};
use midcall_core::json;
use midcall_core::ledger::{Claim, Ledger, Published};

use crate::database::Column::{Bytes, Int};
use crate::database::{Cell, Rows, Table};
use crate::log::rows::entry_cells;
use crate::outbox::notice_cells;
use crate::{Scope, Signal};

pub const STREAMS: Table = Table {
    name: "midcall_streams",
    columns: &[Int("call"), Int("sequence"), Int("invocation"), Bytes("sealed")],
    on_conflict: "DO NOTHING",
};

pub const SHARES: Table = Table {
    name: "midcall_shares",
    columns: &[Bytes("caller"), Int("ticket"), Int("call"), Int("invocation")],
    on_conflict: "DO NOTHING",
};

/// Whether someone is waiting for a commit to be on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Losing it with the machine would be safe.
    Soon,
    /// It must be on disk before anything follows from it.
    Awaited,
}

/// What became of one call's change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Committed {
    /// It is stored.
    Yes {
        /// What the ledger's next change must expect.
        version: i64,
    },
    /// The ledger is not as the change expected, or is gone. Nothing of it was stored.
    Conflict,
}

/// What to store for one call, if its ledger still has this version. With nothing to store, it only checks that.
pub struct LedgerChange {
    pub(super) tenant: Id,
    pub(super) call: Id,
    pub(super) version: i64,
    pub(super) update: Option<Update>,
}

pub(super) struct Update {
    pub due_at: Time,
    pub ended_at: Option<Time>,
    pub head: Vec<u8>,
    /// None if the call's facts and variables are as they were.
    pub sealed: Option<Vec<u8>>,
    pub invocations: Rows,
    pub removed: Vec<InvocationId>,
    pub stream: Rows,
    pub shares: Rows,
    pub notices: Rows,
    /// The event endpoints that those are for.
    pub webhooks: Vec<String>,
    /// For the other nodes.
    pub signals: Vec<String>,
}

impl LedgerChange {
    pub(super) fn committed(&self) -> Committed {
        Committed::Yes { version: self.version + i64::from(self.update.is_some()) }
    }

    /// Roughly the bytes that it writes.
    pub fn bytes(&self) -> usize {
        let of_update = |update: &Update| {
            let cells = update.invocations.iter().chain(&update.stream).chain(&update.notices);
            cells.map(Cell::bytes).sum::<usize>() + update.head.len() + update.sealed.as_ref().map_or(0, Vec::len)
        };
        self.update.as_ref().map_or(0, of_update)
    }
}

/// Those that have something to store.
pub(super) fn updates(changes: &[LedgerChange]) -> impl Iterator<Item = (&LedgerChange, &Update)> + Clone {
    changes.iter().filter_map(|change| Some((change, change.update.as_ref()?)))
}

impl Scope {
    /// Takes a ledger's changes. Other nodes hear the `signals` once those are stored.
    pub fn take_change(&self, ledger: &mut Ledger, version: i64, mut signals: Vec<Signal>) -> LedgerChange {
        let (tenant, call, shared) = (self.tenant, ledger.call().key, &self.store.0.shared);
        if !ledger.has_changes() && signals.is_empty() {
            return LedgerChange { tenant, call, version, update: None };
        }
        let (changes, sealer) = (ledger.take_changes(), &shared.sealer);
        if !changes.published.is_empty() {
            signals.push(Signal::Published { tenant, call: ledger.call().record.id.clone() });
        }
        let entries = changes.entries.iter().filter_map(|id| ledger.entry(*id));
        let kept_with = (!ledger.head().dropped).then_some(sealer);
        let event = |Published { sequence, invocation, result }: &Published| {
            [call.into(), (*sequence).into(), (*invocation).into(), sealer.seal(call.0, result).into()]
        };
        let share = |Claim { key, ticket, invocation }: &Claim| {
            [self.caller(key).into(), (*ticket).into(), call.into(), (*invocation).into()]
        };
        let update = Update {
            due_at: ledger.due_at(),
            ended_at: ledger.call().record.ended_at,
            head: sealer.seal(call.0, ledger.head()),
            sealed: changes.call.then(|| sealer.seal(call.0, ledger.call())),
            invocations: entries.flat_map(|entry| entry_cells(tenant, call, entry, kept_with)).collect(),
            removed: changes.removed,
            stream: changes.published.iter().flat_map(event).collect(),
            shares: changes.claims.iter().flat_map(share).collect(),
            webhooks: changes.notices.iter().map(|notice| notice.webhook_id.clone()).collect(),
            notices: changes.notices.into_iter().flat_map(|notice| notice_cells(tenant, Some(call), notice)).collect(),
            signals: signals
                .iter()
                .filter(|_| shared.is_clustered)
                .map(|signal| json::text(&(shared.node, signal)))
                .collect(),
        };
        LedgerChange { tenant, call, version, update: Some(update) }
    }

    /// What a caller's shared actions are found by. It tells nothing of the caller, and differs between tenants.
    pub(super) fn caller(&self, key: &str) -> Vec<u8> {
        self.store.digest(&[b"caller", self.tenant.to_string().as_bytes(), key.as_bytes()]).to_vec()
    }
}
