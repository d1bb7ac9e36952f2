//! The log of invocations, and its statistics.

mod batch;
pub mod bundle;
pub mod bundles;
pub mod journal;
mod packing;
pub mod rows;
mod search;

pub use self::search::{LogFilter, shown_entry};
