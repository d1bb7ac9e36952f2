//! Connections to the two databases, the threads that own them, and a node's place among others.

pub mod cluster;
mod connection;
pub mod pooler;
pub mod postgres;
mod postgres_tls;
pub mod postgres_url;
pub mod sqlite;
mod table;
mod transaction;
mod workers;

pub(crate) use self::connection::params;
pub use self::connection::{Cell, Connection, Mode, Param, Row, ToParam, word};
pub use self::table::{Column, Rows, Table, borrowed};
pub use self::transaction::{Process, Transaction};
pub use self::workers::{Grouping, Workers};
