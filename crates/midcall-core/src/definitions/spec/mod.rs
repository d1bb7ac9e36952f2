//! Tools files as they are written. The doc comments become the JSON Schema that editors show.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::call::Vars;
use crate::outcome::Status;

macro_rules! fields {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

macro_rules! choices {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        $item
    )*};
}

mod guard;
mod related;
mod request;
mod response;

pub use self::guard::*;
pub use self::related::*;
pub use self::request::*;
pub use self::response::*;

fields! {
    /// A tools file: the tenant's settings, its tools and its event endpoints.
    pub struct File {
        pub tools: Option<Vec<Tool>>,
        /// Named sets of tools, and the variables that their calls start with.
        pub agents: Option<BTreeMap<String, Agent>>,
        /// Endpoints that get a notice after each invocation.
        pub webhooks: Option<Vec<Webhook>>,
        /// Receives the tools that have no URL.
        pub webhook_url: Option<String>,
        /// The tenant-wide signing secret.
        pub webhook_secret: Option<Secret>,
        /// The default tenant's UUID. Generated if absent.
        pub tenant_id: Option<String>,
        /// Values for `{{secrets.NAME}}` in URLs, headers and credentials.
        pub secrets: Option<BTreeMap<String, String>>,
        /// Any tool fields, merged key by key. The tool wins.
        pub defaults: Option<Tool>,
        /// The zone of calls that name none, as an IANA name such as America/Chicago. UTC by default.
        pub timezone: Option<String>,
        /// The language of calls that name none, as a BCP 47 tag such as en-GB. English by default.
        pub language: Option<String>,
        /// How long the log and ended calls are kept. 30 by default.
        #[schemars(range(min = 1, max = 3650))]
        pub retention_days: Option<u32>,
        /// False keeps arguments, requests and responses out of the log and out of events.
        pub log_content: Option<bool>,
        /// How long a signing secret replaced through the API keeps signing. 72 by default.
        #[schemars(range(min = 0, max = 8760))]
        pub secret_overlap_hours: Option<u32>,
        /// For editors.
        #[serde(rename = "$schema")]
        pub schema: Option<String>,
    }

    /// A tool, in the flat shape or with `function` and `endpoint`.
    pub struct Tool {
        /// Letters, digits, `_` and `-`; at most 64.
        pub name: Option<String>,
        /// Tells the model when to use the tool.
        pub description: Option<String>,
        /// A JSON Schema for the arguments. A top-level property with `const` is hidden from the model and always sent.
        pub parameters: Option<Map<String, Value>>,
        /// Path and query may hold `{argument}` and `{{variable}}`. Absent: the tool goes to `webhook_url`.
        pub url: Option<String>,
        pub method: Option<Method>,
        pub headers: Option<Headers>,
        #[serde(rename = "type")]
        pub kind: Option<Kind>,
        pub function: Option<Function>,
        pub endpoint: Option<Endpoint>,
        pub query_params: Option<Vec<QueryParam>>,
        /// The wire format.
        pub profile: Option<ProfileName>,
        /// The tool's name on an MCP server, if it differs.
        pub remote_name: Option<String>,
        /// Send the arguments with no wrapper.
        pub args_only: Option<bool>,
        /// The signing secret.
        pub secret: Option<Secret>,
        /// What a repeat would do: nothing (`read`), the same again (`idempotent`), more (`write`), or harm (`once`).
        pub effect: Option<Effect>,
        /// The arguments and `{{variables}}` that make two actions the same.
        pub identity: Option<Vec<String>>,
        /// The tools that reverse this one.
        pub undone_by: Option<Vec<Undo>>,
        pub guard: Option<Guard>,
        /// Other tools to run in order, in place of a URL.
        pub steps: Option<Vec<Step>>,
        pub reconcile: Option<Reconcile>,
        pub across_calls: Option<AcrossCalls>,
        pub prefetch: Option<Vec<Prefetch>>,
        /// Hide the tool from the model. Triggers, steps and `reconcile` can still use it.
        pub internal: Option<bool>,
        /// How the endpoint writes times. The model then works in the call's zone.
        pub times: Option<Times>,
        /// Arguments and response paths that are never stored or shown in the clear.
        pub sensitive: Option<Vec<String>>,
        pub execution: Option<Execution>,
        /// The deadline in seconds, as ThunderPhone writes it. The tool's own `execution.timeout_ms` wins.
        #[schemars(range(min = 0, max = 300))]
        pub timeout: Option<f64>,
        /// Values of the response to keep as the call's variables.
        pub response_vars: Option<Vec<ResponseVar>>,
        pub request: Option<Request>,
        pub response: Option<Response>,
        pub auth: Option<Auth>,
        pub tls: Option<Tls>,
        /// Ignored.
        pub tool_id: Option<Value>,
        /// Ignored.
        pub tenant_id: Option<Value>,
        /// Ignored.
        pub created_at: Option<Value>,
        /// Ignored.
        pub updated_at: Option<Value>,
    }

    /// What the model sees, in the nested shape.
    pub struct Function {
        pub name: Option<String>,
        pub description: Option<String>,
        pub parameters: Option<Map<String, Value>>,
        /// Ignored.
        pub strict: Option<Value>,
    }

    /// How and when a tool runs.
    pub struct Execution {
        /// One deadline for all attempts. 0 means the profile's default.
        #[schemars(range(min = 0, max = 300_000))]
        pub timeout_ms: Option<u64>,
        pub retry: Option<Retry>,
        pub speak_during: Option<SpeakDuring>,
        /// Answer `pending` at once, and put the result on the call's event stream.
        pub background: Option<bool>,
        /// Run this read as the call begins, or this internal tool when it ends.
        pub trigger: Option<Trigger>,
        /// Follow redirects to other origins, which get no body, credential or signature.
        pub follow_redirects: Option<bool>,
        /// Ignored.
        pub model_override: Option<Value>,
    }

    /// Lines for the runtime to say while the tool runs.
    pub struct SpeakDuring {
        pub enabled: Option<bool>,
        pub text: Option<String>,
        pub later: Option<Vec<LaterLine>>,
    }

    /// A line to say if the tool is still running.
    pub struct LaterLine {
        /// From the start of the invocation.
        #[schemars(range(min = 1, max = 300_000))]
        pub after_ms: u64,
        pub text: String,
    }

    /// An endpoint that gets a notice after each invocation.
    pub struct Webhook {
        pub url: String,
        pub secret: Option<Secret>,
        pub profile: Option<EventProfile>,
        /// Only these tools.
        pub tools: Option<Vec<String>>,
        /// Only these outcomes.
        pub statuses: Option<Vec<Status>>,
        /// Which events it gets. `tool.completed` and `tool.settled` by default.
        pub events: Option<Vec<EventType>>,
    }
}

choices! {
    /// A wire format.
    #[serde(rename_all = "lowercase")]
    pub enum ProfileName { Audact, Thunderphone, Plain, Retell, Vapi, Mcp }

    /// The `type` of a tool in the nested shape.
    #[serde(rename_all = "lowercase")]
    pub enum Kind { Function }

    /// What sending a request again would do.
    #[serde(rename_all = "lowercase")]
    pub enum Effect { Read, Idempotent, Write, Once }

    /// Which failures are tried again.
    #[serde(rename_all = "lowercase")]
    pub enum Retry { Safe, Transient, Always, Never }

    /// When a tool runs without the model asking.
    #[serde(rename_all = "snake_case")]
    pub enum Trigger { CallStart, CallEnd }

    /// How an endpoint writes times.
    #[serde(rename_all = "snake_case")]
    pub enum Times { Utc, Local, Unix, UnixMs }

    /// What an event endpoint can ask to hear of.
    pub enum EventType {
        #[serde(rename = "tool.completed")]
        ToolCompleted,
        #[serde(rename = "tool.settled")]
        ToolSettled,
        #[serde(rename = "call.ended")]
        CallEnded,
    }

    /// The format and signature of an event endpoint's notices.
    #[serde(rename_all = "lowercase")]
    pub enum EventProfile { Standard, Audact, Thunderphone }
}

/// A set of tools, and the variables that its calls start with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub tools: Vec<String>,
    #[serde(default)]
    pub vars: Vars,
}

/// One secret, or several during rotation, newest first.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Secret {
    One(String),
    Rotating(Vec<String>),
}

impl Secret {
    /// Newest first.
    pub fn into_list(self) -> Vec<String> {
        match self {
            Self::One(secret) => vec![secret],
            Self::Rotating(secrets) => secrets,
        }
    }
}

impl Effect {
    /// Whether it may change something.
    pub fn is_action(self) -> bool {
        self != Self::Read
    }
}

/// The JSON Schema of a tools file in any of its three forms, for editors.
pub fn file_schema() -> Value {
    let mut generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let (file, tool) = (generator.subschema_for::<File>(), generator.subschema_for::<Tool>());
    serde_json::json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "midcall tools file",
        "anyOf": [file, {"type": "array", "items": tool}, tool],
        "definitions": generator.take_definitions(true),
    })
}
