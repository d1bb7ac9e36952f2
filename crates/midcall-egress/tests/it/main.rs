#![allow(clippy::unwrap_used)]

mod bodies;
mod connections;
mod dialling;
mod http2;
mod proxy;
mod rig;
mod stub;
mod tls;
mod warming;
