//! News of a commit, for whoever holds something in memory that it outdates.

use midcall_core::id::{Id, InvocationId};
use midcall_core::ledger::Label;
use serde::{Deserialize, Serialize};

/// What has changed in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields only name the tenant and what of its has changed")]
pub enum Signal {
    /// Its profile, keys or definitions changed, or it is gone.
    Tenant(Id),
    /// Invocations with this label are to stop, unless they began after the cancel, whose time `before` gives.
    Cancelled { tenant: Id, call: String, label: Label, before: InvocationId },
    /// The call ended.
    Ended { tenant: Id, call: String },
    /// The call's stream has a new event.
    Published { tenant: Id, call: String },
    /// A notice is due. Other nodes find it by looking.
    Queued { tenant: Id, webhook: String },
    /// Signals may have been missed, so nothing in memory can be trusted.
    Missed,
}

impl Signal {
    pub(crate) fn concerns_other_nodes(&self) -> bool {
        !matches!(self, Self::Queued { .. } | Self::Missed)
    }
}
