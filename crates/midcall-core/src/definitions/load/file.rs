//! A whole tools file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{Fallbacks, Links, Loader, quotes, slips};
use crate::budget::Budget;
use crate::catalog::{Catalog, MAX_AGENTS, MAX_TOOLS, MAX_WEBHOOKS, Settings};
use crate::document::ParsedFile;
use crate::fault::{Faults, Place};
use crate::template::{Dollars, Environment};
use crate::tool::Tool;

/// A file's top level, taken apart.
#[derive(Default)]
struct Parts {
    tools: Vec<(Value, Place)>,
    webhooks: Vec<Value>,
    agents: Map<String, Value>,
    settings: Map<String, Value>,
}

/// Compiles a tools file: an object with `tools`, a bare list of tools, or one tool.
pub fn file(document: &ParsedFile, environment: Environment, fallbacks: &Fallbacks) -> Result<Catalog, Faults> {
    let mut budget = Budget::default();
    let mut loader = Loader::new(document, &[], &mut budget);
    loader.dollars = Dollars::Read(environment);
    loader.policy = fallbacks.policy.as_ref();
    for place in document.repeated_keys() {
        loader.faults.add(place.clone(), "this key is written twice");
    }
    let Parts { tools, webhooks, agents, settings } = loader.parts()?;
    // A tool is checked as it is loaded, since it may come from the API too.
    let mut beside_tools = Value::Object(settings.clone());
    (beside_tools["agents"], beside_tools["webhooks"]) = (agents.clone().into(), webhooks.clone().into());
    quotes::check(&beside_tools, &Place::default(), &mut loader.faults);
    let mut catalog = Catalog::new(loader.settings(settings, &Settings::default()));
    loader.apply_fallbacks(&mut catalog.settings, fallbacks);
    let places = loader.add_tools(&tools, &mut catalog);
    loader.add_agents(agents, &mut catalog);
    loader.add_webhooks(webhooks, &mut catalog);

    let place_of = |tool: &Tool| places.get(&tool.name).cloned().unwrap_or_default();
    let names = tools.iter().filter_map(|(tool, _)| tool["name"].as_str().or(tool["function"]["name"].as_str()));
    let faulty: BTreeSet<_> = names.filter(|name| catalog.tool(name).is_none()).collect();
    let mut links = Links::new(&catalog, faulty);
    links.check_tools(place_of);
    for (name, agent) in &catalog.agents {
        links.check_agent(name, agent, &Place::default().at("agents").at(name));
    }
    loader.faults.extend(links.faults);
    if fallbacks.policy.is_some() {
        slips::check(&catalog, place_of, &mut loader.faults);
    }
    loader.finish(Some(catalog))
}

impl Loader<'_> {
    fn parts(&mut self) -> Result<Parts, Faults> {
        let root = Place::default();
        let listed = |tools: Vec<Value>, place: Place| tools.into_iter().zip((0..).map(|at| place.at(at))).collect();
        let is_one_tool = |fields: &Map<String, Value>| {
            !fields.contains_key("tools") && ["name", "function", "url"].iter().any(|key| fields.contains_key(*key))
        };
        let parts = match self.document.value.clone() {
            Value::Array(tools) => Parts { tools: listed(tools, root), ..Parts::default() },
            Value::Object(tool) if is_one_tool(&tool) => Parts { tools: vec![(tool.into(), root)], ..Parts::default() },
            Value::Object(mut top) => Parts {
                tools: listed(self.take_list(&mut top, "tools").unwrap_or_default(), root.at("tools")),
                webhooks: self.take_list(&mut top, "webhooks").unwrap_or_default(),
                agents: self.take_map(&mut top, "agents").unwrap_or_default(),
                settings: top,
            },
            _ => {
                return Err(Faults::one(
                    Some(1),
                    "a tools file is an object with `tools`, a list of tools, or one tool",
                ));
            }
        };
        if parts.tools.len() > MAX_TOOLS || parts.webhooks.len() > MAX_WEBHOOKS || parts.agents.len() > MAX_AGENTS {
            let most = format!("{MAX_TOOLS} tools, {MAX_AGENTS} agents and {MAX_WEBHOOKS} webhooks");
            return Err(Faults::one(None, format!("a tenant has at most {most}")));
        }
        Ok(parts)
    }

    /// Gives the place of each tool that was added.
    fn add_tools(&mut self, tools: &[(Value, Place)], catalog: &mut Catalog) -> BTreeMap<String, Place> {
        let mut places = BTreeMap::new();
        for (definition, place) in tools {
            let Some(tool) = self.tool(definition.clone(), place, &catalog.settings) else { continue };
            self.faults.extend(tool.objections.clone());
            let name = tool.name.clone();
            if catalog.add(Arc::new(tool)) {
                places.insert(name, place.clone());
            } else {
                self.faults.add(place.at("name"), format!("another tool is named `{name}`"));
            }
        }
        places
    }

    fn add_agents(&mut self, agents: Map<String, Value>, catalog: &mut Catalog) {
        for (name, mut agent) in agents {
            let place = Place::default().at("agents").at(&name);
            if self.conform(&mut agent, "Agent", &place) {
                catalog.agents.extend(self.read(agent, &place).map(|agent| (name, agent)));
            }
        }
    }

    /// An endpoint's id is a hash of its address, so that it outlives edits to the rest of the file. The engine carries
    /// an id over when the address itself changes.
    fn add_webhooks(&mut self, webhooks: Vec<Value>, catalog: &mut Catalog) {
        let address_of = |definition: &Value| format!("{}{}", definition["url"], definition["profile"]);
        for (index, definition) in webhooks.into_iter().enumerate() {
            let address = address_of(&definition);
            let earlier = catalog.webhooks.iter().filter(|other| address_of(&other.definition) == address).count();
            let id = format!("wh_{}", hex::encode(&Sha256::digest(format!("{address}{earlier}"))[..8]));
            let place = Place::default().at("webhooks").at(index);
            catalog.webhooks.extend(self.webhook(id, definition, &place, &catalog.settings).map(Arc::new));
        }
    }
}
