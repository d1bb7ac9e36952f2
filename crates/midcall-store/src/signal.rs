//! News of a commit, for whoever holds something in memory that it outdates.

use midcall_core::id::Id;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Signal {
    /// Its profile, keys or definitions changed, or it is gone.
    Tenant(Id),
    Cancelled {
        tenant: Id,
        call: String,
        tool_call_id: String,
    },
    /// The call ended, or was erased.
    Ended {
        tenant: Id,
        call: String,
    },
    /// An invocation has its result. Other nodes hear only of those in the background.
    Finished {
        tenant: Id,
        call: String,
        background: bool,
    },
    /// A notice is due. Other nodes find it by looking.
    Queued {
        tenant: Id,
        webhook: String,
    },
    /// Signals may have been missed, so nothing in memory can be trusted.
    Missed,
}

impl Signal {
    pub(crate) fn concerns_other_nodes(&self) -> bool {
        !matches!(self, Self::Finished { background: false, .. } | Self::Queued { .. } | Self::Missed)
    }
}
