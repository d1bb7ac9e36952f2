//! What the log keeps of an invocation.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::call::{Vars, weight_of};
use crate::guard::GuardKind;
use crate::id::{InvocationId, Time};
use crate::json::is_default;
use crate::mask::Masker;
use crate::outcome::{Code, Failure, Outcome, Status, ToolResult};
use crate::request::ShownRequest;
use crate::response::{Attempt, Ending};
use crate::spec::Effect;

/// What turned an `unknown` into `ok` or `error`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SettledBy {
    LateAnswer,
    Person,
    Reconcile,
    Resend,
}

/// What the model was given as an invocation's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Told {
    pub status: Status,
    pub output: Option<String>,
}

/// What a person said became of an action. It is kept even if a late answer overrules it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub status: Status,
    pub at: Time,
}

/// The part of an entry that is never searched. This is a stored format: fields may be added, with defaults.
/// The skipped ones are long text, which is stored beside it so that it need not be escaped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    pub turn: u32,
    pub effect: Option<Effect>,
    /// Absent where they are the same as `arguments`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given: Option<Box<RawValue>>,
    #[serde(skip)]
    pub arguments: Option<Box<RawValue>>,
    /// As [`ShownRequest::parse`] reads it.
    #[serde(skip)]
    pub request: Option<String>,
    /// Absent where it is the same as `output`, or where there was none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<String>,
    #[serde(skip)]
    pub output: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    pub http_status: Option<u16>,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub vars: Vars,
    #[serde(skip_serializing_if = "is_default")]
    pub used_vars: Vars,
    pub micros: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<InvocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resend_of: Option<InvocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settled_by: Option<SettledBy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Absent where the model was told what the record now says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub told: Option<Told>,
    /// The runtime hung up or cancelled.
    #[serde(skip_serializing_if = "is_default")]
    pub unseen: bool,
    /// A late answer is being listened for.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guard: Option<GuardKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirms: Option<InvocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<InvocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_call: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub prefetched: bool,
}

/// An invocation as it is stored, with secrets and sensitive values masked.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub id: InvocationId,
    pub tool_call_id: Option<String>,
    pub name: String,
    pub status: Status,
    pub detail: Detail,
}

impl Record {
    /// Notes how the invocation ended, this long after it began.
    pub fn end(&mut self, ending: &Ending, elapsed: Duration, content: bool) {
        self.conclude(ending.shown.as_ref().unwrap_or(&ending.outcome), content);
        let detail = &mut self.detail;
        detail.attempts = ending.attempts.clone();
        detail.response = ending.response.clone();
        detail.hint = ending.hint.clone();
        detail.micros = elapsed.as_micros() as u64;
    }

    /// The arguments, masked. Null where the log has none.
    pub fn shown_arguments(&self) -> Value {
        self.detail.arguments.as_ref().and_then(|raw| crate::json::parse(raw.get())).unwrap_or_default()
    }

    /// `outcome` must be fit to show. Without `content`, nothing that a caller or an endpoint said is kept.
    pub fn conclude(&mut self, outcome: &Outcome, content: bool) {
        self.status = outcome.status;
        let detail = &mut self.detail;
        detail.http_status = outcome.http_status;
        detail.truncated = outcome.truncated;
        detail.output = content.then(|| outcome.output.clone());
        detail.error = if content { outcome.error.clone() } else { outcome.code().map(Failure::from) };
    }

    /// Masks what it has of the result, and of arguments that were refused.
    pub fn mask(&mut self, masker: &Masker) {
        let Detail { given, output, response, error, hint, vars, .. } = &mut self.detail;
        let worded = error.iter_mut().flat_map(|failure| [Some(&mut failure.message), failure.say.as_mut()]);
        for text in [output.as_mut(), response.as_mut(), hint.as_mut()].into_iter().chain(worded).flatten() {
            *text = masker.json_or_text(text);
        }
        *given = given.take().and_then(|given| RawValue::from_string(masker.json_or_text(given.get())).ok());
        vars.values_mut().for_each(|value| masker.value(value));
    }

    /// Roughly the bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        let Detail { given, arguments, request, response, output, vars, used_vars, .. } = &self.detail;
        let raw = [given, arguments].into_iter().flatten().map(|raw| raw.get().len());
        let texts = [request, response, output].into_iter().flatten().map(String::capacity);
        let values = vars.values().chain(used_vars.values()).map(weight_of);
        size_of::<Self>() + raw.chain(texts).chain(values).sum::<usize>()
    }

    /// Whether [`outcome`](Self::outcome) would give this one, of which nothing was then withheld.
    pub fn shows(&self, outcome: &Outcome) -> bool {
        let detail = &self.detail;
        (self.status, detail.output.as_ref(), &detail.error) == (outcome.status, Some(&outcome.output), &outcome.error)
            && (detail.http_status, detail.attempts.len(), detail.truncated)
                == (outcome.http_status, outcome.attempts.into(), outcome.truncated)
    }

    /// The outcome as the log shows it.
    pub fn outcome(&self) -> Outcome {
        let Detail { output, error, http_status, attempts, truncated, .. } = self.detail.clone();
        let (output, attempts) = (output.unwrap_or_default(), attempts.len() as u8);
        Outcome { status: self.status, output, error, http_status, attempts, truncated }
    }

    /// What the runtime gets, given the true outcome.
    pub fn result(&self, call_id: &str, outcome: Outcome, vars: Vars) -> ToolResult {
        let (Outcome { status, output, error, http_status, attempts, truncated }, detail) = (outcome, &self.detail);
        ToolResult {
            id: detail.replay_of.unwrap_or(self.id),
            call_id: call_id.to_owned(),
            tool_call_id: self.tool_call_id.clone(),
            name: self.name.clone(),
            status,
            output,
            error,
            http_status,
            attempts,
            replayed: detail.replay_of.is_some(),
            truncated,
            vars,
            duration_ms: milliseconds(detail.micros),
            prefetched: detail.prefetched,
            arguments: None,
            meanwhile: Vec::new(),
        }
    }

    pub fn entry(self, call_id: String) -> LogEntry {
        let Self { id, tool_call_id, name, status, detail } = self;
        let answered = status == Status::Ok
            && detail.http_status.is_some()
            && detail.replay_of.is_none()
            && detail.settled_by.is_none_or(|by| by == SettledBy::LateAnswer);
        let was_told = !detail.unseen && status != Status::Pending;
        let told = was_told.then(|| detail.told.clone().unwrap_or(Told { status, output: detail.output.clone() }));
        LogEntry {
            id,
            call_id,
            tool_call_id,
            name,
            status,
            hint: detail.hint.clone().or_else(|| hint(status, &detail).map(Into::into)),
            response: detail.response.or_else(|| detail.output.clone().filter(|_| answered)),
            output: detail.output,
            error: detail.error,
            http_status: detail.http_status,
            attempts: detail.attempts.len(),
            replayed: detail.replay_of.is_some(),
            truncated: detail.truncated,
            vars: detail.vars,
            used_vars: detail.used_vars,
            duration_ms: milliseconds(detail.micros),
            created_at: id.time(),
            turn: detail.turn,
            effect: detail.effect,
            given_arguments: detail.given.or_else(|| detail.arguments.clone()),
            arguments: detail.arguments,
            request: detail.request.as_deref().map(ShownRequest::parse),
            attempt_log: detail.attempts.into_iter().map(AttemptEntry::from).collect(),
            replay_of: detail.replay_of,
            resend_of: detail.resend_of,
            settled_by: detail.settled_by,
            told,
            awaiting_answer: detail.awaited,
            verdict: detail.verdict,
            guard: detail.guard,
            confirms: detail.confirms,
            parent_id: detail.parent,
            earlier_call_id: detail.earlier_call,
            prefetched: detail.prefetched,
        }
    }
}

pub fn milliseconds(micros: impl Into<u64>) -> f64 {
    micros.into() as f64 / 1000.0
}

/// An entry of the log, as the API gives it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Entry")]
pub struct LogEntry {
    pub id: InvocationId,
    pub call_id: String,
    pub tool_call_id: Option<String>,
    pub name: String,
    pub status: Status,
    pub output: Option<String>,
    pub error: Option<Failure>,
    pub http_status: Option<u16>,
    pub attempts: usize,
    pub replayed: bool,
    pub truncated: bool,
    pub vars: Vars,
    /// The variables that its tool names, as they were then.
    #[serde(default)]
    pub used_vars: Vars,
    pub duration_ms: f64,
    pub created_at: Time,
    pub turn: u32,
    pub effect: Option<Effect>,
    pub given_arguments: Option<Box<RawValue>>,
    pub arguments: Option<Box<RawValue>>,
    pub request: Option<ShownRequest>,
    pub response: Option<String>,
    pub attempt_log: Vec<AttemptEntry>,
    pub replay_of: Option<InvocationId>,
    pub resend_of: Option<InvocationId>,
    pub settled_by: Option<SettledBy>,
    /// What the model was given at the time. Null if it was given nothing, as after a cancel.
    pub told: Option<Told>,
    /// It timed out, and a late answer may still settle it.
    pub awaiting_answer: bool,
    pub verdict: Option<Verdict>,
    /// The part of its tool's guard that refused it.
    pub guard: Option<GuardKind>,
    /// The invocation that asked the caller to confirm this one.
    pub confirms: Option<InvocationId>,
    /// The invocation that it is a step of, or the action that it asked about for `reconcile`.
    pub parent_id: Option<InvocationId>,
    /// The call that made the action whose result it gave.
    pub earlier_call_id: Option<String>,
    /// The read was begun before the model asked for it.
    pub prefetched: bool,
    /// What to do about a failure or a cut.
    pub hint: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttemptEntry {
    /// From the start of the invocation.
    pub start_ms: f64,
    pub dns_ms: f64,
    pub connect_ms: f64,
    pub tls_ms: f64,
    pub wait_ms: f64,
    pub body_ms: f64,
    /// It went over a connection that was already open.
    pub reused: bool,
    pub http_status: Option<u16>,
    pub error: Option<String>,
}

impl From<Attempt> for AttemptEntry {
    fn from(Attempt { start, dns, connect, tls, wait, body, reused, http_status, error }: Attempt) -> Self {
        let [dns_ms, connect_ms, tls_ms, wait_ms, body_ms] = [dns, connect, tls, wait, body].map(milliseconds);
        Self { start_ms: milliseconds(start), dns_ms, connect_ms, tls_ms, wait_ms, body_ms, reused, http_status, error }
    }
}

pub const HELD_BACK: &str = "A retry was held back, because it could have doubled a write. Declare `effect: read` or \
    `idempotent` if that is true; `execution.retry: always` (or `--retry always`) restores Audact's rule. Meanwhile, \
    ask the business's own system whether the action took effect, and settle it.";

fn hint(status: Status, detail: &Detail) -> Option<&'static str> {
    let Some(failure) = &detail.error else {
        return detail
            .truncated
            .then_some("The output was cut. Keep only what the model needs with `response.select`.");
    };
    Some(match (failure.code, detail.http_status) {
        (Code::PartlyDone, _) => "Some steps were done. Look at each, finish or undo the rest, then settle this.",
        _ if status == Status::Unknown => {
            "Ask the business's own system whether the action took effect, then settle it."
        }
        (Code::UnknownTool, _) => "Check the name against the tools that this call's agent has.",
        (Code::InvalidArguments, _) => {
            "If the model keeps making this slip, describe the argument more exactly in `parameters`."
        }
        (Code::MissingVariable, _) => {
            "Set the variable when the call starts, run the tool that stores it first, or write `{{name|fallback}}`."
        }
        (Code::NoEndpoint, _) => "Give the tool a `url`, or set `webhook_url`.",
        (Code::BlockedAddress, _) => "Use a public address, or have the operator permit this one with `--allow`.",
        (Code::ConnectFailed, _) => {
            "Check the host, the port and the certificate, and that the server is running. The attempts give the cause."
        }
        (Code::ConnectionLost, _) => "Look in the endpoint's own log for a crash or a restart.",
        (Code::Timeout, _) => "Make the endpoint faster, or raise `execution.timeout_ms` and add `speak_during`.",
        (Code::HttpError, Some(401 | 403)) => {
            "The endpoint refused the request's proof. Check that the tool's `secret` or credential is the endpoint's."
        }
        (Code::HttpError, Some(404 | 405)) => "Check the tool's `url` and `method` against the endpoint's routes.",
        (Code::HttpError, Some(400 | 415 | 422)) => {
            "Compare the request with what the endpoint expects. The `profile` or `args_only` may be wrong."
        }
        (Code::HttpError, _) => "Read the response, and the endpoint's own log.",
        (Code::Redirected, _) => "Give the tool the final URL, or set `execution.follow_redirects`.",
        (Code::Cancelled, _) => "The caller interrupted or the call ended. Nothing needs doing.",
        (Code::Interrupted, _) => "midcall stopped while this ran. Use the tool again.",
        (Code::AuthFailed, _) => "Check `token_url` and the client's credentials. The attempts give the cause.",
        (Code::CircuitOpen, _) => {
            "Earlier invocations of this server kept failing. Mend the cause that they show; service then resumes by \
                itself."
        }
        (Code::RateLimited, _) => "Invoke less often, or have the operator raise this tenant's limits.",
        (Code::MaybeDone, _) => {
            "Say which arguments name the action, as in `undone_by: [{tool: cancel, by: [number]}]`."
        }
        (Code::NotAllowed, _) => "The tool's `guard` refused this. The model was told what to do next.",
        (Code::NeedsConfirmation, _) => "The caller is being asked. Nothing needs doing.",
        (Code::AlreadyDone, _) => "A step repeated an action from earlier in the call. Nothing was changed.",
    })
}
