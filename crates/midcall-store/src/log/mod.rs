//! The log of invocations, and its statistics.

pub mod journal;
pub mod rows;
mod search;

pub use self::search::LogFilter;
