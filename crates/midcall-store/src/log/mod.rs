//! The log of invocations, and its statistics.

pub mod journal;
mod packing;
pub mod rows;
mod search;

pub use self::search::{LogFilter, shown_entry};
