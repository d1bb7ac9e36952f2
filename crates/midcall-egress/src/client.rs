//! One tenant's connections.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use midcall_core::address::{Allow, Policy};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::answer::Answer;
use crate::connection::{Connection, Outgoing, SendError};
use crate::dial::{ConnectError, Setup};
use crate::egress::{Destination, Egress};
use crate::pool::{Pool, TICK};

/// The most destinations that one tenant's calls keep warm on a node.
const MOST_WARM: usize = 64;

impl Egress {
    /// A client that may also reach these addresses. Its policy never changes, so every connection in its pools has
    /// passed the one in force.
    pub fn client(self: &Arc<Self>, also_allow: Vec<Allow>) -> Client {
        Client {
            egress: self.clone(),
            policy: Arc::new(Policy([self.allow.clone(), also_allow].concat())),
            pools: Arc::default(),
        }
    }
}

type Pools = Mutex<HashMap<Destination, Arc<Pool>>>;

/// One tenant's connections. No other tenant shares them, or waits for them.
#[derive(Clone)]
pub struct Client {
    egress: Arc<Egress>,
    policy: Arc<Policy>,
    pools: Arc<Pools>,
}

/// Keeps a connection ready until it is dropped.
pub struct WarmGuard(Arc<Pool>);

impl Drop for WarmGuard {
    fn drop(&mut self) {
        self.0.remove_call();
    }
}

impl Client {
    /// Takes a connection from the pool, or opens one. It sends nothing, so it may be abandoned at any point.
    pub async fn connect(&self, destination: &Destination, setup: &mut Setup) -> Result<Connection, ConnectError> {
        let pool = self.pool(&mut self.pools.lock(), destination);
        let (sender, checkout) = pool.connection(setup).await?;
        Ok(Connection { sender, checkout })
    }

    /// Connects and sends, for requests whose failures need no telling apart. The error is the cause, for a log.
    pub async fn fetch(&self, destination: &Destination, outgoing: Outgoing) -> Result<Answer, String> {
        let send = async || {
            let connection =
                self.connect(destination, &mut Setup::default()).await.map_err(|error| error.to_string())?;
            Ok::<_, String>(connection.send(outgoing.clone()).await)
        };
        let sent = match send().await? {
            Err(SendError::Unsent) => send().await?,
            sent => sent,
        };
        sent.map_err(|error| error.to_string())
    }

    /// Resolves and connects in the background, and sends no request.
    pub fn warm(&self, destination: &Destination) -> Option<WarmGuard> {
        let mut pools = self.pools.lock();
        let is_warm = pools.get(destination).is_some_and(|pool| pool.is_wanted());
        if !is_warm && pools.values().filter(|pool| pool.is_wanted()).count() >= MOST_WARM {
            return None;
        }
        let pool = self.pool(&mut pools, destination);
        pool.add_call();
        Some(WarmGuard(pool))
    }

    fn pool(&self, pools: &mut HashMap<Destination, Arc<Pool>>, destination: &Destination) -> Arc<Pool> {
        pools.get(destination).cloned().unwrap_or_else(|| {
            let pool = Arc::new(Pool::new(self.egress.clone(), self.policy.clone(), destination.clone()));
            pools.insert(destination.clone(), pool.clone());
            tokio::spawn(maintain(pool.clone(), Arc::downgrade(&self.pools)));
            pool
        })
    }
}

/// Maintains a pool until nothing uses it or its client is gone.
async fn maintain(pool: Arc<Pool>, pools: Weak<Pools>) {
    loop {
        let _ = timeout(TICK, pool.wanted.notified()).await;
        pool.maintain().await;
        let Some(pools) = pools.upgrade() else { return };
        let mut pools = pools.lock();
        if pool.is_unused() {
            pools.remove(&pool.destination);
            return;
        }
    }
}
