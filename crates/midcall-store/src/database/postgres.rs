//! PostgreSQL. Statements with no answer travel with the next one that has one, which saves their round trips.

use std::collections::HashMap;
use std::error::Error;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::runtime::Runtime;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};

use super::connection::uncomment;
use super::postgres_url::Address;
use super::{Cell, Connection, Mode, Param, Row};
use crate::{Result, StoreError};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_HELD_BACK: usize = 1000;
/// A node that freezes in a transaction must not hold its locks for longer than its lease.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '5s'; SET synchronous_commit = on; \
    SET default_transaction_isolation = 'read committed'; SET jit = off";

pub struct Postgres {
    address: Address,
    /// Its own, so that the thread that owns the connection also drives it.
    runtime: Runtime,
    session: Option<Session>,
    held_back: Vec<(Statement, Vec<Value>)>,
    in_transaction: bool,
    on_connect: Option<OnConnect>,
}

/// What to do first with each new session.
pub type OnConnect = fn(&mut dyn Connection) -> Result<()>;

/// A parameter that outlives the call that gave it.
#[derive(Debug)]
enum Value {
    One(Cell),
    List(Vec<Value>),
}

struct Session {
    client: Client,
    prepared: HashMap<String, Statement>,
    /// The count of outages when it was opened.
    outages: u64,
}

pub async fn with_timeout<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    Ok(tokio::time::timeout(TIMEOUT, work)
        .await
        .map_err(|_| StoreError::Unavailable("PostgreSQL did not answer in time".into()))??)
}

pub fn for_postgres(sql: &str) -> String {
    uncomment(sql, "pg").replace('?', "$").replace("{int}", "BIGINT").replace("{bytes}", "BYTEA")
}

fn closed() -> StoreError {
    StoreError::Unavailable("the connection to PostgreSQL is closed".into())
}

impl Postgres {
    /// Connects on first use, and again whenever the connection has been lost.
    pub fn new(address: Address, on_connect: Option<OnConnect>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { address, runtime, session: None, held_back: Vec::new(), in_transaction: false, on_connect })
    }

    fn statement(&mut self, sql: &str) -> Result<Statement> {
        let session = self.session.as_mut().ok_or_else(closed)?;
        if let Some(statement) = session.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.runtime.block_on(with_timeout(session.client.prepare(&for_postgres(sql))))?;
        session.prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Sends what was held back, all before any answer is awaited.
    fn flush(&mut self) -> Result<()> {
        let held_back = std::mem::take(&mut self.held_back);
        let client = &self.session.as_ref().ok_or_else(closed)?.client;
        self.runtime.block_on(with_timeout(send_all(client, &held_back)))
    }
}

async fn send_all(client: &Client, statements: &[(Statement, Vec<Value>)]) -> Result<(), tokio_postgres::Error> {
    let sent: FuturesOrdered<_> =
        statements.iter().map(|(statement, cells)| client.execute_raw(statement, cells)).collect();
    sent.try_for_each(|_| async { Ok(()) }).await
}

impl Connection for Postgres {
    fn begin(&mut self, mode: Mode) -> Result<()> {
        // Lets the connection notice that the server closed it while it was idle.
        self.runtime.block_on(async {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        });
        let outages = self.address.outages.load(Ordering::Relaxed);
        if self.session.as_ref().is_none_or(|session| session.client.is_closed() || session.outages != outages) {
            let client = self.runtime.block_on(with_timeout(async {
                let (client, connection) = self.address.config.connect(self.address.tls.clone()).await?;
                tokio::spawn(connection);
                client.batch_execute(SESSION).await.map(|()| client)
            }))?;
            self.session = Some(Session { client, prepared: HashMap::new(), outages });
            if let Some(on_connect) = self.on_connect {
                on_connect(self)?;
            }
        }
        self.in_transaction = !matches!(mode, Mode::Read | Mode::Statement);
        match mode {
            Mode::Read | Mode::Statement => Ok(()),
            Mode::Snapshot => self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[]),
            Mode::Write | Mode::Durable => self.execute("BEGIN", &[]),
        }
    }

    fn commit(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.in_transaction) {
            return Ok(());
        }
        self.execute("COMMIT", &[])?;
        self.flush()
    }

    /// Closing the connection ends the transaction whatever state it was left in.
    fn roll_back(&mut self) {
        self.held_back.clear();
        self.session = None;
        if let Ok(fresh) = Self::new(self.address.clone(), self.on_connect) {
            *self = fresh;
        }
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<()> {
        let statement = self.statement(sql)?;
        self.held_back.push((statement, params.iter().map(owned).collect()));
        if self.held_back.len() < MOST_HELD_BACK { Ok(()) } else { self.flush() }
    }

    fn each(&mut self, sql: &str, params: &[Param], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let statement = self.statement(sql)?;
        let held_back = std::mem::take(&mut self.held_back);
        let client = &self.session.as_ref().ok_or_else(closed)?.client;
        let both = async {
            // Polled in this order, and so sent in it.
            let (before, rows) = futures_util::join!(
                send_all(client, &held_back),
                client.query_raw(&statement, params.iter().map(owned))
            );
            before.and(rows)
        };
        let mut rows = pin!(self.runtime.block_on(with_timeout(both))?);
        while let Some(row) = self.runtime.block_on(with_timeout(rows.try_next()))? {
            let cell = |(index, column): (usize, &tokio_postgres::Column)| {
                let cell = match *column.type_() {
                    Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(Cell::Int),
                    Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(index)?.map(Cell::Bytes),
                    _ => row.try_get::<_, Option<String>>(index)?.map(Cell::Text),
                };
                Ok(cell.unwrap_or(Cell::Null))
            };
            visit(Row(row.columns().iter().enumerate().map(cell).collect::<Result<Vec<_>>>()?.into_iter()))?;
        }
        Ok(())
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.flush()?;
        Ok(self.runtime.block_on(self.session.as_ref().ok_or_else(closed)?.client.batch_execute(&for_postgres(sql)))?)
    }

    fn prepare(&mut self, sql: &str) -> Result<()> {
        self.statement(sql).map(drop)
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        Ok(self.one("SELECT WHERE to_regclass(?1) IS NOT NULL", &[Param::Text(name)])?.is_some())
    }

    fn changes(&self) -> Option<u64> {
        None
    }
}

fn owned(param: &Param) -> Value {
    Value::One(match *param {
        Param::Null => Cell::Null,
        Param::Int(number) => Cell::Int(number),
        // PostgreSQL's text cannot hold NUL, so no stored text has one and none is found by one.
        Param::Text(text) => Cell::Text(text.replace('\0', "\u{FFFD}")),
        Param::Bytes(bytes) => Cell::Bytes(bytes.to_vec()),
        Param::List(items) => return Value::List(items.iter().map(owned).collect()),
    })
}

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::One(Cell::Null) => Ok(IsNull::Yes),
            Self::One(Cell::Int(number)) => number.to_sql_checked(kind, out),
            Self::One(Cell::Text(text)) => text.to_sql_checked(kind, out),
            Self::One(Cell::Bytes(bytes)) => bytes.to_sql_checked(kind, out),
            Self::List(items) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
