//! Requests to endpoints, and their answers.

pub mod credential;
pub mod profile;
pub mod redirect;
pub mod request;
pub mod response;
pub mod signature;
pub mod verify;
