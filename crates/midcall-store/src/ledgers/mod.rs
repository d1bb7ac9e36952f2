//! Calls' ledgers. The store keeps what a ledger hands it, and refuses a change that was made on an outdated copy.

mod change;
mod commit;
mod load;
mod statement;
mod upkeep;

pub use self::change::{Committed, LedgerChange, Urgency};
pub use self::load::Loaded;
pub use self::statement::prepare;
pub use self::upkeep::{DueCall, Orphan};
