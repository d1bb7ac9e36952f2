//! Reading, filling in and masking text and JSON.

pub mod json;
pub mod mask;
pub mod path;
pub mod template;
