//! What exchanges share: a node's budgets, and each tenant's tokens, sessions and breakers.

use std::sync::Arc;

use midcall_egress::Room;
use midcall_store::Scope;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::breakers::Breakers;
use crate::mcp::Sessions;
use crate::oauth::Tokens;

/// What all of a node's tenants draw on.
pub struct Budgets {
    room: Room,
    /// Turns at heavy work: one for each core, and at least two, so that no tenant has them all.
    turns: Arc<Semaphore>,
    turns_for_each_tenant: usize,
}

impl Budgets {
    /// The default for `answer_bytes`.
    pub const ANSWER_BYTES: usize = 256 << 20;

    /// `answer_bytes` is the most that the answers being read may take at once. One tenant can have half.
    pub fn new(answer_bytes: usize) -> Arc<Self> {
        let turns = std::thread::available_parallelism().map_or(1, usize::from).max(2);
        Arc::new(Self {
            room: Room::new(answer_bytes),
            turns: Arc::new(Semaphore::new(turns)),
            turns_for_each_tenant: turns / 2,
        })
    }
}

/// One tenant's part in all of its exchanges.
pub struct Outbound {
    pub(crate) tokens: Tokens,
    pub(super) sessions: Sessions,
    pub(crate) scope: Scope,
    /// Work that a stop waits for.
    pub(crate) work: TaskTracker,
    budgets: Arc<Budgets>,
    turns: Arc<Semaphore>,
    pub(super) room: Room,
    pub(super) breakers: Breakers,
}

impl Outbound {
    pub fn new(budgets: Arc<Budgets>, scope: Scope, work: TaskTracker) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(budgets.turns_for_each_tenant));
        let room = budgets.room.share();
        Arc::new(Self {
            tokens: Tokens::default(),
            sessions: Sessions::default(),
            scope,
            work,
            budgets,
            turns,
            room,
            breakers: Breakers::default(),
        })
    }

    /// Runs work that takes more than a millisecond or so off the async threads, in turns among tenants.
    ///
    /// Dropping the future gives up its place in the queue. Work that has begun runs to its end, and keeps its turn.
    pub async fn heavy<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let own_turn = self.turns.clone().acquire_owned().await;
        let turn = self.budgets.turns.clone().acquire_owned().await;
        let working = tokio::task::spawn_blocking(move || {
            let _turns = (own_turn, turn);
            work()
        });
        match working.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and will drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Lets go of what is no longer used.
    pub fn tidy(&self) {
        self.breakers.drop_stale(Instant::now().into_std());
    }
}
