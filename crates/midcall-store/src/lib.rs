//! What midcall keeps: tenants, calls, the log and the outbox, in SQLite or PostgreSQL.
//!
//! Each operation is one function over a transaction, written once for both databases. A tenant's data is reached only
//! through its [`Scope`]; the few operations that span tenants are on [`Store`] itself.

mod backend;
mod background;
mod call_cache;
mod calls;
mod claim;
mod clock;
mod cluster;
mod conclude;
mod copy;
mod data_key;
mod definitions;
mod error;
mod journal;
mod ledger;
mod log;
mod open;
mod outbox;
mod page;
mod schema;
mod seal;
mod signal;
mod sweep;
mod tenants;
mod tokens;
mod transaction;
mod workers;

use std::sync::Arc;

use midcall_core::id::Id;

pub use self::calls::{CallFilter, Started};
pub use self::claim::{Claim, Claimed};
pub use self::clock::now;
pub use self::conclude::{Concluded, Conclusion, Orphan, Settling};
pub use self::copy::{back_up, migrate};
pub use self::data_key::rotate_key;
pub use self::definitions::{Definition, Edit, Kind, StoredTenant};
pub use self::error::StoreError;
pub use self::ledger::{Action, Memo, Sent};
pub use self::log::LogFilter;
pub use self::open::{Access, Location};
pub use self::outbox::{DeliveryFilter, Due};
pub use self::page::{Page, Paging};
pub use self::seal::EncryptionKey;
pub use self::signal::Signal;
pub use self::tenants::{ApiKey, KeyScope, OPERATOR, Profile, TenantRecord};
pub use self::tokens::TokenTurn;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Store(Arc<open::Opened>);

/// One tenant's part of the store.
#[derive(Clone)]
pub struct Scope {
    store: Store,
    tenant: Id,
}

impl Store {
    pub fn scope(&self, tenant: Id) -> Scope {
        Scope { store: self.clone(), tenant }
    }

    pub fn new_id<const KIND: u8>(&self) -> Id<KIND> {
        self.0.shared.ids.next()
    }

    /// A keyed hash that is the same on every node, and outlives a rotation of the encryption key.
    pub fn digest(&self, parts: &[&[u8]]) -> [u8; 32] {
        self.0.shared.sealer.digest(parts)
    }
}
