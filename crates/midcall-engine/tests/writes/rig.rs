//! An engine on a store of its own, a clinic's tools, and a clock that can be put forward.

use std::process::Command;
use std::time::{Duration, Instant};

use midcall_core::log::LogEntry;
use midcall_engine::{
    Call, CallPatch, EgressOptions, EncryptionKey, Engine, Invocation, Location, NewCall, Options, Status, ToolResult,
    load_tools, random_uuid,
};
use midcall_store::{LogFilter, Paging};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::endpoint::{Endpoint, Request};

pub const TIMEOUT: Duration = Duration::from_secs(300);
pub const LATE_WINDOW: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

const TOOLS: &str = r#"
defaults:
  args_only: true
  execution: {timeout_ms: 300000, retry: transient}
  parameters: {type: object, properties: {slot: {type: integer}, note: {type: integer}}}
tools:
  - {name: look, url: "BASE/look", effect: read}
  - {name: find, url: "BASE/find", effect: read, response_vars: [{name: customer, json_path: number}]}
  - {name: move, url: "BASE/move", method: PUT}
  - {name: text, url: "BASE/text/{{customer|nobody}}"}
  - {name: push, url: "BASE/push", execution: {retry: always}}
  - {name: pay, url: "BASE/pay", execution: {retry: safe}, undone_by: [unbook]}
  - {name: unbook, url: "BASE/unbook", execution: {retry: never}}
  - {name: enrol, url: "BASE/enrol/{{customer|new}}", effect: once, identity: ["{{customer}}"], undone_by: [],
     response_vars: [{name: customer, json_path: number}]}
  - {name: mail, url: "BASE/mail", execution: {background: true}, response_vars: [{name: letter, json_path: number}]}
  - {name: charge, url: "BASE/charge", sensitive: [card],
     parameters: {type: object, properties: {slot: {type: integer}, card: {const: "{{card}}"}}}}
  - {name: book, url: "BASE/book", effect: once, identity: [slot], undone_by: [unbook],
     response_vars: [{name: booking, json_path: number}]}
"#;

pub enum Database {
    Sqlite(TempDir),
    Postgres { server: String, name: String },
}

pub fn psql(url: &str, statement: &str) -> String {
    let done = Command::new("psql").args(["-XAtc", statement, url]).output().expect("psql is installed");
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap().trim().to_owned()
}

impl Database {
    pub fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub fn postgres() -> Self {
        let server = std::env::var("MIDCALL_TEST_POSTGRES")
            .expect("set MIDCALL_TEST_POSTGRES to the URL of a PostgreSQL user that may create databases");
        let name = format!("midcall_test_{}", random_uuid().simple());
        psql(&server, &format!("CREATE DATABASE {name}"));
        Self::Postgres { server, name }
    }

    pub fn address(&self) -> String {
        match self {
            Self::Sqlite(folder) => folder.path().join("midcall.db").display().to_string(),
            Self::Postgres { server, name } => {
                format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' })
            }
        }
    }

    /// How many rows there are in a table, which a condition may follow.
    pub fn count(&self, rows: &str) -> u32 {
        let statement = format!("SELECT count(*) FROM {rows}");
        match self {
            Self::Sqlite(_) => {
                rusqlite::Connection::open(self.address()).unwrap().query_row(&statement, [], |row| row.get(0)).unwrap()
            }
            Self::Postgres { .. } => psql(&self.address(), &statement).parse().unwrap(),
        }
    }

    pub fn location(&self) -> Location {
        self.address().parse().unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Self::Postgres { server, name } = self {
            psql(server, &format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

pub fn key() -> Option<EncryptionKey> {
    Some("AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=".parse().unwrap())
}

pub struct Rig {
    pub engine: Engine,
    pub endpoint: Endpoint,
    pub database: Database,
    tools: String,
}

pub type Running = JoinHandle<ToolResult>;

impl Rig {
    pub async fn start(database: Database) -> Self {
        let endpoint = Endpoint::start().await;
        let tools = at(&endpoint, TOOLS);
        Self { engine: engine(&database, &tools).await, endpoint, database, tools }
    }

    /// Replaces the clinic's tools. `BASE` stands for the endpoint's address.
    pub async fn define(&mut self, tools: &str) {
        self.tools = at(&self.endpoint, tools);
        self.engine.set_tools(load_tools(&self.tools).unwrap()).await.unwrap();
    }

    pub async fn restart(&mut self) {
        self.engine.stop(Duration::ZERO).await.unwrap();
        self.engine = engine(&self.database, &self.tools).await;
    }

    /// A second node, if the database can have one.
    pub async fn another_node(&self) -> Option<Engine> {
        match self.database {
            Database::Sqlite(_) => None,
            Database::Postgres { .. } => Some(engine(&self.database, &self.tools).await),
        }
    }

    pub async fn call(&self) -> Call {
        self.engine.default_tenant().start_call(NewCall::default()).await.unwrap().call
    }

    /// Begins an invocation that must send a request.
    pub async fn sent(&self, call: &Call, invocation: Invocation) -> (Running, Request) {
        let mut running = begin(call, invocation);
        tokio::select! {
            request = self.endpoint.next() => (running, request),
            result = &mut running => panic!("nothing was sent: {result:#?}"),
        }
    }

    /// Runs an invocation that must send a request, which gets this `number` as its answer.
    pub async fn done(&self, call: &Call, invocation: Invocation, number: u32) -> ToolResult {
        let (running, request) = self.sent(call, invocation).await;
        request.answer(200, json!({"number": number}));
        self.result(running).await
    }

    /// Runs an invocation that must send nothing.
    pub async fn unsent(&self, call: &Call, invocation: Invocation) -> ToolResult {
        self.result(begin(call, invocation)).await
    }

    /// Nothing more may be sent meanwhile.
    pub async fn result(&self, running: Running) -> ToolResult {
        tokio::select! {
            biased;
            request = self.endpoint.next() => panic!("a request too many: {} {}", request.path, request.body),
            result = running => result.unwrap(),
        }
    }

    /// Begins an invocation that must wait for an identical one.
    pub async fn joined(&self, call: &Call, invocation: Invocation) -> Running {
        let joiners =
            async || self.log(call, Some(Status::Pending)).await.iter().filter(|entry| entry.replayed).count();
        let (before, running) = (joiners().await, begin(call, invocation));
        until(async || joiners().await > before).await;
        running
    }

    /// Waits until all is recorded. Nothing more may have been sent.
    pub async fn rest(&self) {
        until(async || self.engine.in_flight() == 0 || !self.endpoint.is_idle().await).await;
        assert!(self.endpoint.is_idle().await, "a request too many");
    }

    pub async fn log(&self, call: &Call, status: Option<Status>) -> Vec<LogEntry> {
        let filter = LogFilter { call_id: Some(call.id().into()), status, ..LogFilter::default() };
        self.engine.default_tenant().invocations(filter, Paging { limit: Some(200), cursor: None }).await.unwrap().data
    }

    pub async fn entry(&self, result: &ToolResult) -> LogEntry {
        self.engine.default_tenant().invocation(result.id).await.unwrap()
    }
}

fn at(endpoint: &Endpoint, tools: &str) -> String {
    tools.replace("BASE", &format!("http://{}", endpoint.address))
}

async fn engine(database: &Database, tools: &str) -> Engine {
    let tools = load_tools(tools).unwrap();
    let egress = EgressOptions { allow: vec!["127.0.0.1".parse().unwrap()], ..EgressOptions::default() };
    let options = Options { tools, database: database.location(), encryption_key: key(), egress, ..Options::default() };
    Engine::start(options).await.unwrap()
}

pub fn ask(tool: &str, id: &str) -> Invocation {
    Invocation { tool_call_id: Some(id.into()), ..Invocation::new(tool, json!({"slot": 1})) }
}

pub fn begin(call: &Call, invocation: Invocation) -> Running {
    let call = call.clone();
    tokio::spawn(async move { call.invoke(invocation).await.unwrap() })
}

pub async fn hang_up(running: Running) {
    running.abort();
    assert!(running.await.unwrap_err().is_cancelled());
}

pub fn output(result: &ToolResult) -> Value {
    serde_json::from_str(&result.output).unwrap()
}

pub async fn vars(call: &Call) -> Value {
    json!(call.record().await.unwrap().vars)
}

pub async fn set(call: &Call, vars: Value) {
    call.patch(CallPatch { vars: serde_json::from_value(vars).unwrap(), ..CallPatch::default() }).await.unwrap();
}

/// Puts the engine's clock forward. It is never left paused, since it would then skip ahead while the store works.
pub async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

pub async fn until(condition: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < LONGEST_WAIT, "the condition never held");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
