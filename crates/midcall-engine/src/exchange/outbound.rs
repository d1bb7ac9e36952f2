//! What exchanges share: a node's budgets, and each tenant's tokens, sessions and breakers.

use std::sync::Arc;

use midcall_egress::Room;
use midcall_store::Scope;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::breakers::Breakers;
use super::heavy;
use crate::mcp::Sessions;
use crate::oauth::Tokens;

/// What all of a node's tenants draw on.
pub struct Budgets {
    room: Room,
    threads: Arc<heavy::Threads>,
}

impl Budgets {
    /// The default for `answer_bytes`.
    pub const ANSWER_BYTES: usize = 256 << 20;

    /// `answer_bytes` is the most that the answers being read may take at once. One tenant can have half.
    pub fn new(answer_bytes: usize) -> Arc<Self> {
        Arc::new(Self { room: Room::new(answer_bytes), threads: heavy::Threads::new() })
    }
}

/// One tenant's part in all of its exchanges.
pub struct Outbound {
    pub(crate) tokens: Tokens,
    pub(super) sessions: Sessions,
    pub(crate) scope: Scope,
    /// Work that a stop waits for.
    pub(crate) work: TaskTracker,
    pub(crate) heavy: heavy::Share,
    pub(super) room: Room,
    pub(super) breakers: Breakers,
}

impl Outbound {
    pub fn new(budgets: Arc<Budgets>, scope: Scope, work: TaskTracker) -> Arc<Self> {
        Arc::new(Self {
            tokens: Tokens::default(),
            sessions: Sessions::default(),
            heavy: budgets.threads.share(scope.tenant()),
            scope,
            work,
            room: budgets.room.share(),
            breakers: Breakers::default(),
        })
    }

    /// Lets go of what is no longer used.
    pub fn tidy(&self) {
        self.breakers.drop_stale(Instant::now().into_std());
    }
}
