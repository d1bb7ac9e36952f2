#![allow(clippy::unwrap_used)]

mod address;
mod arguments;
mod expressions;
mod guards;
mod limits;
mod links;
mod loading;
mod masking;
mod notices;
mod output;
mod paths;
mod related;
mod requests;
mod retries;
mod rig;
mod signatures;
mod templates;
mod times;
mod withdrawals;
mod write_only;
