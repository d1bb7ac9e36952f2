//! Where a request may go, how often, and whether to try it again.

pub mod address;
pub mod breaker;
pub mod hook;
pub mod rate;
pub mod retry;
