//! What a tenant writes, and what it is compiled into.

pub mod advice;
pub mod budget;
pub mod catalog;
pub mod document;
pub mod fault;
pub mod load;
pub mod spec;
pub mod tool;
pub mod write_only;
