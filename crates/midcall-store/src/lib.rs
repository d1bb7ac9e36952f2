//! What midcall keeps: tenants, calls' ledgers, the log and the outbox, in SQLite or PostgreSQL.
//!
//! The store holds no rule. Each operation is one function over a transaction, written once for both databases. A
//! tenant's data is reached only through its [`Scope`]; the few operations that span tenants are on [`Store`] itself.

#![warn(missing_docs)]

mod calls;
mod clock;
mod database;
mod error;
mod ledgers;
mod location;
mod log;
mod open;
mod outbox;
mod page;
mod retention;
mod schema;
mod sealing;
mod signal;
mod tenants;

use std::sync::Arc;

use midcall_core::id::Id;

pub use self::calls::{AmbiguousNumber, Brief, CallActivity, CallFilter, Unsettled};
pub use self::clock::now;
pub use self::database::cluster::LeaseTerm;
pub use self::error::StoreError;
pub use self::ledgers::{Committed, DueCall, LedgerChange, Loaded, Orphan, Urgency};
pub use self::location::Location;
pub use self::log::LogFilter;
pub use self::open::Access;
pub use self::outbox::{Attempted, DeliveryFilter, DueNotice};
pub use self::page::{Page, Paging};
pub use self::schema::copy::{back_up, migrate};
pub use self::sealing::EncryptionKey;
pub use self::sealing::data_key::{DataKey, rotate_key};
pub use self::signal::Signal;
pub use self::tenants::definitions::{Definition, DefinitionKind, Edit, SealedDefinitions, SealedEdit, StoredTenant};
pub use self::tenants::keys::{ApiKey, KeyScope, OPERATOR, OldKeys};
pub use self::tenants::tokens::TokenTurn;
pub use self::tenants::{DefaultTenantId, TenantProfile, TenantRecord};

/// The result of an operation on the store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// An open database. Its clones share the same connections.
#[derive(Clone)]
pub struct Store(Arc<open::Opened>);

/// One tenant's part of the store.
#[derive(Clone)]
pub struct Scope {
    store: Store,
    tenant: Id,
}

impl Store {
    /// This tenant's part.
    pub fn scope(&self, tenant: Id) -> Scope {
        Scope { store: self.clone(), tenant }
    }

    /// A key that no node has made before, and that is higher than any that this one has.
    pub fn new_id<const KIND: u8>(&self) -> Id<KIND> {
        self.0.shared.ids.next()
    }

    /// This process's mark on the invocations that it runs.
    pub fn node(&self) -> i64 {
        self.0.shared.node
    }

    /// A keyed hash that is the same on every node, and outlives a rotation of the encryption key.
    pub fn digest(&self, parts: &[&[u8]]) -> [u8; 32] {
        self.0.shared.sealer.digest(parts)
    }

    /// The same for one call. Whoever has only the keys from before a rotation cannot make it for a call after that.
    pub fn digest_for_call(&self, call: Id, parts: &[&[u8]]) -> [u8; 32] {
        self.0.shared.sealer.digest_for_call(call, parts)
    }
}

impl Scope {
    /// The store that it is a part of.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The tenant's key.
    pub fn tenant(&self) -> Id {
        self.tenant
    }
}
