//! What people and other systems are told of invocations.

pub mod log;
pub mod notice;
pub mod stats;
