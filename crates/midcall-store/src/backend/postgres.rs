//! PostgreSQL. Statements with no answer travel with the next one that has one, which saves their round trips.

use std::collections::HashMap;
use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::runtime::Runtime;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Cell, Connection, Mode, Param, Row, uncomment};
use crate::{Result, StoreError};

const PATIENCE: Duration = Duration::from_secs(10);
const MOST_HELD_BACK: usize = 1000;
/// A node that freezes in a transaction must not hold a call's lock for longer than its lease.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '5s'; SET synchronous_commit = on; \
    SET default_transaction_isolation = 'read committed'; SET jit = off";

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    /// TLS is required and verified unless the server is on this machine or the URL says `sslmode=disable`.
    pub fn parse(url: &str) -> Result<Self> {
        let bad = |error: &dyn Error| StoreError::Setup(format!("the PostgreSQL URL is not usable: {error}"));
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let option = |name: &str| {
            url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
        };
        let others = query.split('&').filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="));
        let mut config: Config =
            format!("{start}?{}", others.collect::<Vec<_>>().join("&")).parse().map_err(|error| bad(&error))?;
        let is_remote = |host: &Host| matches!(host, Host::Tcp(name) if name != "localhost" && !name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()));
        let secure = match option("sslmode").as_deref() {
            Some("disable") => false,
            None | Some("prefer" | "allow") => config.get_hosts().iter().any(is_remote),
            Some(_) => true,
        };
        config.ssl_mode(if secure { SslMode::Require } else { SslMode::Disable }).application_name("midcall");
        let mut roots = rustls::RootCertStore::empty();
        if let Some(file) = option("sslrootcert").filter(|file| file != "system") {
            let certificates = CertificateDer::pem_file_iter(&*file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            roots.add_parsable_certificates(certificates.map_err(|error| bad(&error))?);
        } else if secure {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler"
        )]
        let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| bad(&error))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()) })
    }
}

pub struct Postgres {
    address: Address,
    /// Its own, so that the thread that owns the connection also drives it.
    runtime: Runtime,
    session: Option<Session>,
    held_back: Vec<(Statement, Vec<Cell>)>,
    in_transaction: bool,
}

struct Session {
    client: Client,
    prepared: HashMap<String, Statement>,
}

pub async fn patiently<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    Ok(tokio::time::timeout(PATIENCE, work)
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
    pub fn new(address: Address) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { address, runtime, session: None, held_back: Vec::new(), in_transaction: false })
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement> {
        let session = self.session.as_mut().ok_or_else(closed)?;
        if let Some(statement) = session.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.runtime.block_on(patiently(session.client.prepare(&for_postgres(sql))))?;
        session.prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Sends what was held back, all before any answer is awaited.
    fn flush(&mut self) -> Result<()> {
        let (held_back, client) =
            (std::mem::take(&mut self.held_back), &self.session.as_ref().ok_or_else(closed)?.client);
        self.runtime.block_on(patiently(send_all(client, &held_back)))
    }
}

async fn send_all(client: &Client, statements: &[(Statement, Vec<Cell>)]) -> Result<(), tokio_postgres::Error> {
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
        if self.session.as_ref().is_none_or(|session| session.client.is_closed()) {
            let client = self.runtime.block_on(patiently(async {
                let (client, connection) = self.address.config.connect(self.address.tls.clone()).await?;
                tokio::spawn(connection);
                client.batch_execute(SESSION).await.map(|()| client)
            }))?;
            self.session = Some(Session { client, prepared: HashMap::new() });
        }
        self.in_transaction = mode != Mode::Read;
        match mode {
            Mode::Read => Ok(()),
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
        if let Ok(fresh) = Self::new(self.address.clone()) {
            *self = fresh;
        }
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<()> {
        let statement = self.prepare(sql)?;
        self.held_back.push((statement, params.iter().map(owned).collect()));
        if self.held_back.len() < MOST_HELD_BACK { Ok(()) } else { self.flush() }
    }

    fn each(&mut self, sql: &str, params: &[Param], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let statement = self.prepare(sql)?;
        let (held_back, client) =
            (std::mem::take(&mut self.held_back), &self.session.as_ref().ok_or_else(closed)?.client);
        let both = async {
            // Polled in this order, and so sent in it.
            let (before, rows) = futures_util::join!(
                send_all(client, &held_back),
                client.query_raw(&statement, params.iter().map(owned))
            );
            before.and(rows)
        };
        let mut rows = pin!(self.runtime.block_on(patiently(both))?);
        while let Some(row) = self.runtime.block_on(patiently(rows.try_next()))? {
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

    fn has_table(&mut self, name: &str) -> Result<bool> {
        Ok(self.one("SELECT WHERE to_regclass(?1) IS NOT NULL", &[Param::Text(name)])?.is_some())
    }

    fn changes(&self) -> Option<u64> {
        None
    }
}

fn owned(param: &Param) -> Cell {
    match *param {
        Param::Null => Cell::Null,
        Param::Int(number) => Cell::Int(number),
        // PostgreSQL's text cannot hold NUL, so no stored text has one and none is found by one.
        Param::Text(text) => Cell::Text(text.replace('\0', "\u{FFFD}")),
        Param::Bytes(bytes) => Cell::Bytes(bytes.to_vec()),
    }
}

impl ToSql for Cell {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
