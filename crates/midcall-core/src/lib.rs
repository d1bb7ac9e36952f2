//! The rules of midcall. Nothing here does I/O or reads a clock: time and the environment are arguments.

pub mod arguments;
pub mod call;
mod definitions;
pub mod guard;
pub mod id;
pub mod ledger;
pub mod outcome;
mod policy;
mod records;
mod text;
pub mod time;
mod wire;

pub use self::definitions::{advice, budget, catalog, document, fault, load, spec, tool, write_only};
pub use self::policy::{address, breaker, hook, rate, retry};
pub use self::records::{log, notice, stats};
pub use self::text::{json, mask, path, template};
pub use self::wire::{credential, profile, redirect, request, response, signature, verify};
