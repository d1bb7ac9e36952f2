#![allow(clippy::unwrap_used)]

mod address;
mod arguments;
mod limits;
mod loading;
mod masking;
mod notices;
mod output;
mod paths;
mod repeats;
mod requests;
mod retries;
mod rig;
mod signatures;
mod templates;
mod write_only;
