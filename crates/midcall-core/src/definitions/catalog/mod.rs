//! Everything that a tenant has defined, as one immutable snapshot.

mod relations;
mod sensitive;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

pub use self::relations::MAX_NESTED_STEPS;
use self::relations::Relations;
use crate::call::CallState;
use crate::fault::suggestion;
use crate::mask::Masker;
use crate::notice::Webhook;
use crate::outcome::{Code, Failure};
use crate::request::url::UrlTemplate;
use crate::signature::Keys;
pub use crate::spec::Agent;
use crate::spec::Trigger;
use crate::template::Template;
use crate::tool::Tool;

/// The most tools that a tenant can have.
pub const MAX_TOOLS: usize = 1000;
/// The most event endpoints that a tenant can have.
pub const MAX_WEBHOOKS: usize = 20;
/// The most agents that a tenant can have.
pub const MAX_AGENTS: usize = 1000;

/// A tenant's settings, compiled.
#[derive(Clone, Default)]
pub struct Settings {
    pub tenant_id: Option<String>,
    pub webhook_url: Option<Template>,
    pub webhook_keys: Keys,
    pub secrets: BTreeMap<String, String>,
    /// For settings from the API, the values of the `${NAME}`s in them and in their `defaults`.
    pub environment: BTreeMap<String, String>,
    pub defaults: Map<String, Value>,
    pub timezone: Option<String>,
    pub language: Option<String>,
    pub retention_days: Option<u32>,
    pub log_content: Option<bool>,
    pub secret_overlap_hours: Option<u32>,
    /// As they were written, with their secrets.
    pub definition: Map<String, Value>,
}

impl Settings {
    /// How long the log and ended calls are kept.
    pub fn retention_days(&self) -> u32 {
        self.retention_days.unwrap_or(30)
    }

    /// Whether the log and events hold arguments, requests and responses.
    pub fn log_content(&self) -> bool {
        self.log_content.unwrap_or(true)
    }

    /// How long a replaced signing secret keeps signing.
    pub fn secret_overlap_hours(&self) -> u32 {
        self.secret_overlap_hours.unwrap_or(72)
    }

    /// The size of what a tool may copy from these settings.
    pub fn shared_bytes(&self) -> usize {
        crate::json::bytes(&self.defaults).len()
            + self.webhook_url.as_ref().map_or(0, Template::fixed_bytes)
            + self.webhook_keys.secrets().map(str::len).sum::<usize>()
    }

    /// Where the tools that have no URL are sent.
    pub fn webhook_address(&self) -> Option<UrlTemplate> {
        UrlTemplate::new(self.webhook_url.as_ref()?).ok()
    }
}

/// A tenant's settings, tools, agents and event endpoints.
#[derive(Clone, Default)]
pub struct Catalog {
    pub settings: Settings,
    pub webhooks: Vec<Arc<Webhook>>,
    pub agents: BTreeMap<String, Agent>,
    tools: Vec<Arc<Tool>>,
    by_name: BTreeMap<String, usize>,
    sensitive_variables: OnceLock<BTreeSet<String>>,
    secret_variables: BTreeSet<String>,
    relations: OnceLock<Relations>,
    masker: OnceLock<Masker>,
}

impl Catalog {
    /// With no tools yet.
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Tools that were added keep what they took from the earlier settings.
    pub fn set_settings(&mut self, settings: Settings) {
        (self.settings, self.masker) = (settings, OnceLock::new());
    }

    /// False, and no change, if the name is taken.
    pub fn add(&mut self, tool: Arc<Tool>) -> bool {
        if self.by_name.contains_key(&tool.name) {
            return false;
        }
        self.by_name.insert(tool.name.clone(), self.tools.len());
        self.sensitive_variables = OnceLock::new();
        self.secret_variables.extend(tool.secret_variables.iter().cloned());
        (self.relations, self.masker) = (OnceLock::new(), OnceLock::new());
        self.tools.push(tool);
        true
    }

    /// In the order of their definition.
    pub fn tools(&self) -> &[Arc<Tool>] {
        &self.tools
    }

    /// By its exact name.
    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.get(*self.by_name.get(name)?)
    }

    /// A call whose agent has been deleted has no tools.
    pub fn offers(&self, call: &CallState, tool: &str) -> bool {
        let has = |agent: &Agent| agent.tools.iter().any(|name| name == tool);
        call.record.agent.as_ref().is_none_or(|agent| self.agents.get(agent).is_some_and(has))
    }

    /// The tool that a model means by `name`. Some models put `functions.` before it.
    pub fn named(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tool(name.strip_prefix("functions.").unwrap_or(name))
    }

    /// The call's tools that have this trigger.
    pub fn tools_at(&self, trigger: Trigger, call: &CallState) -> Vec<&Arc<Tool>> {
        self.tools_of(call).into_iter().filter(|tool| tool.trigger == Some(trigger)).collect()
    }

    /// The tools that the model is told of.
    pub fn model_tools(&self, call: &CallState) -> Vec<&Arc<Tool>> {
        self.tools_of(call).into_iter().filter(|tool| !tool.internal).collect()
    }

    /// The call's tools, internal ones included.
    pub fn tools_of(&self, call: &CallState) -> Vec<&Arc<Tool>> {
        let Some(agent) = &call.record.agent else { return self.tools.iter().collect() };
        self.agents.get(agent).into_iter().flat_map(|agent| &agent.tools).filter_map(|name| self.tool(name)).collect()
    }

    /// What the model is told of a name that is none of its tools.
    pub fn unknown_tool(&self, call: &CallState, name: &str) -> Failure {
        let name = name.strip_prefix("functions.").unwrap_or(name);
        // `get` and `set`, or `lock` and `unlock`, are a slip apart too, but never begin alike.
        let first_letter = |name: &str| name.chars().next().map(|letter| letter.to_ascii_lowercase());
        let known = self.model_tools(call).into_iter().map(|tool| tool.name.as_str());
        let nearest = suggestion(name, known.filter(|known| first_letter(known) == first_letter(name)));
        Failure::new(Code::UnknownTool, format!("There is no tool `{}`{nearest}", crate::json::prefix(name, 64)))
    }

    /// An event endpoint, by its id.
    pub fn webhook(&self, id: &str) -> Option<&Arc<Webhook>> {
        self.webhooks.iter().find(|webhook| webhook.id == id)
    }

    /// The variables that some tool sends as a `sensitive` argument.
    pub fn sensitive_variables(&self) -> &BTreeSet<String> {
        self.sensitive_variables.get_or_init(|| sensitive::variables(self))
    }

    /// Whether every tool that sets this variable shows the model the whole answer that it comes from.
    pub fn shows_variable(&self, name: &str) -> bool {
        let sets_it = |tool: &&Arc<Tool>| tool.reading.sets(name);
        let mut setters = self.tools.iter().filter(sets_it).peekable();
        // An action that `reconcile` settles takes its variables from the look-up's answer.
        let look_up_filters = |tool: &Tool| {
            let look_up = tool.reconcile.as_ref().and_then(|reconcile| self.tool(&reconcile.tool));
            look_up.is_some_and(|look_up| look_up.reading.filters())
        };
        setters.peek().is_some()
            && setters.all(|tool| !tool.internal && !tool.reading.filters() && !look_up_filters(tool))
    }

    /// The variables that some tool's credential uses.
    pub fn secret_variables(&self) -> &BTreeSet<String> {
        &self.secret_variables
    }

    /// The secrets of its tools, its event endpoints and its settings.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let endpoints = self.tools.iter().filter_map(|tool| tool.endpoint.as_deref());
        let of_tools = endpoints
            .flat_map(|endpoint| endpoint.keys.secrets().chain(endpoint.credentials.iter().map(String::as_str)));
        let of_webhooks = self
            .webhooks
            .iter()
            .flat_map(|hook| hook.keys.secrets().chain(hook.url.secrets.iter().map(String::as_str)));
        let of_tenant = self.settings.webhook_keys.secrets().chain(self.settings.secrets.values().map(String::as_str));
        let constants = self.tools.iter().flat_map(|tool| &tool.secret_constants).map(String::as_str);
        of_tools.chain(constants).chain(of_webhooks).chain(of_tenant)
    }

    /// Finds any of the tenant's secrets, since one server often stands behind several tools.
    pub fn masker(&self) -> &Masker {
        self.masker.get_or_init(|| Masker::for_secrets_and_possible(self.secrets(), self.possible_secrets()))
    }

    fn possible_secrets(&self) -> impl Iterator<Item = &str> {
        let endpoints = self.tools.iter().filter_map(|tool| tool.endpoint.as_deref());
        let of_webhooks = self.webhooks.iter().flat_map(|hook| &hook.url.possible_secrets);
        endpoints.flat_map(|endpoint| &endpoint.possible_secrets).chain(of_webhooks).map(String::as_str)
    }
}
