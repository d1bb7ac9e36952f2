//! A scenario as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use midcall_core::call::Vars;
use midcall_core::document::ParsedFile;
use midcall_core::fault::{Faults, Place};
use midcall_core::guard::GuardKind;
use midcall_core::id::Time;
use midcall_core::outcome::Code;
use midcall_engine::{NewCall, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A conversation, and what is expected of each of its steps.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Relative to the scenario's own file.
    pub tools: PathBuf,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// What guards and templates take the time to be, throughout.
    pub now: Option<Time>,
    #[serde(default)]
    pub call: NewCall,
    /// By tool, for when a step has no `answer`.
    #[serde(default)]
    pub answers: BTreeMap<String, Answer>,
    pub steps: Vec<Step>,
}

/// One invocation.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub about: Option<String>,
    /// Ends the call so far, and goes on in this one.
    pub call: Option<NewCall>,
    pub invoke: String,
    #[serde(default)]
    pub arguments: Value,
    pub tool_call_id: Option<String>,
    pub turn: Option<u32>,
    pub answer: Option<Answer>,
    /// Replace the scenario's, from this step on.
    #[serde(default)]
    pub answers: BTreeMap<String, Answer>,
    /// One for each of the first attempts.
    #[serde(default)]
    pub faults: Vec<Fault>,
    /// Cancel it once its request has arrived.
    #[serde(default)]
    pub interrupt: bool,
    #[serde(default)]
    pub expect: Expect,
}

/// What the stand-in answers a tool's request with.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    #[serde(default)]
    pub status: HttpStatus,
    /// Text is sent as it is, and anything else as JSON.
    pub body: Option<Value>,
}

/// A status that an endpoint could answer with.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "u16")]
pub struct HttpStatus(pub http::StatusCode);

impl TryFrom<u16> for HttpStatus {
    type Error = &'static str;

    fn try_from(number: u16) -> Result<Self, Self::Error> {
        let status = http::StatusCode::from_u16(number).ok().filter(|_| (200..600).contains(&number));
        status.map(Self).ok_or("a status is from 200 to 599")
    }
}

/// What goes wrong with one attempt.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The endpoint gets the request, and its answer is held back this long.
    SlowMs(u32),
    /// This is the answer, and the endpoint gets nothing.
    Status(HttpStatus),
    /// The endpoint gets the request, and its answer is lost.
    Dropped,
}

/// What is left out is not compared, but for `status`.
#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    pub status: Option<Status>,
    pub error: Option<Code>,
    /// The part of the guard that refused.
    pub guard: Option<GuardKind>,
    pub http_status: Option<u16>,
    pub replayed: Option<bool>,
    pub requests: Option<Vec<Request>>,
    pub output: Option<Value>,
    pub vars: Option<Vars>,
}

/// What is expected of one request.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Value>,
}

impl Scenario {
    /// Reads a scenario, and gives each fault its line.
    pub fn read(document: &ParsedFile) -> Result<Self, Faults> {
        let mut faults = Faults::default();
        match serde_path_to_error::deserialize::<_, Self>(&document.value) {
            Ok(scenario) if !scenario.steps.is_empty() => return Ok(scenario),
            Ok(_) => faults.add(Place::default().at("steps"), "a scenario needs at least one step"),
            Err(error) => {
                let steps = error.path().iter().map(|step| step.to_string().trim_matches(['[', ']']).to_owned());
                faults.add(Place(steps.collect()), error.inner().to_string());
            }
        }
        Err(document.with_lines(faults))
    }
}

impl Expect {
    /// In the shape of what is observed.
    pub fn pattern(mut self) -> Value {
        // Naming an error says that it failed, without saying whether in doubt.
        let names_failure = self.error.is_some() || self.guard.is_some();
        self.status = self.status.or((!names_failure).then_some(Status::Ok));
        for headers in self.requests.iter_mut().flatten().filter_map(|request| request.headers.as_mut()) {
            *headers = std::mem::take(headers).into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        }
        let mut pattern = midcall_core::json::value(&self);
        if let Some(fields) = pattern.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        pattern
    }
}
