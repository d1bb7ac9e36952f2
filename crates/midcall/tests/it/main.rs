//! The binary, run as its users run it.
#![cfg(test)]

mod demo;
mod desk;
mod listen;
mod logs;
mod scenarios;
mod setup;
