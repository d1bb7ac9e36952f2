//! A tenant as it stood at one moment: its record, its keys, and its file's and API's definitions compiled together.

pub(crate) mod webhook_ids;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use midcall_core::budget::Budget;
use midcall_core::catalog::{Catalog, Settings};
use midcall_core::fault::{Fault, Faults, Place};
use midcall_core::load::{self, Links};
use midcall_core::tool::Tool;
use midcall_egress::Client;
use midcall_store::{ApiKey, Definition, DefinitionKind, SealedDefinitions, StoreError, TenantRecord};

use crate::exchange::Outbound;

/// What the API has stored, by kind and name.
pub type Definitions = BTreeMap<(DefinitionKind, String), Arc<Definition>>;

/// All that an invocation needs to know of its tenant.
pub struct Snapshot {
    pub record: TenantRecord,
    pub revision: i64,
    pub keys: Vec<ApiKey>,
    pub client: Client,
    pub catalog: Arc<Catalog>,
    pub compiled: Arc<Compiled>,
}

/// A file and stored definitions, and the catalog that they make together.
#[derive(Default)]
pub struct Compiled {
    pub file: Arc<Catalog>,
    pub definitions: Definitions,
    pub catalog: Arc<Catalog>,
    /// Of definitions that were left out, as when the file has lost a secret that one of them names.
    pub faults: Vec<Fault>,
    /// Faults of definitions that loaded all the same. They keep a change from being saved, but never stop a stored one.
    pub objections: Vec<Fault>,
}

fn certificate_faults(tool: &Tool, place: Place, faults: &mut Faults) {
    if let Some(tls) = tool.endpoint.as_ref().and_then(|endpoint| endpoint.tls.as_ref()) {
        faults.note(place.at("tls"), midcall_egress::check_tls(tls));
    }
}

/// Checks each tool's `tls`, which loading a file cannot do.
pub fn check_certificates(catalog: &Catalog) -> Result<(), Faults> {
    let mut faults = Faults::default();
    catalog.tools().iter().for_each(|tool| certificate_faults(tool, Place::default().at(&tool.name), &mut faults));
    faults.or(())
}

impl Compiled {
    /// Compiles in the tenant's turn for heavy work, since one tenant's schemas can take long.
    pub async fn build(
        file: Arc<Catalog>,
        stored: SealedDefinitions,
        previous: Arc<Self>,
        outbound: &Outbound,
    ) -> Result<Arc<Self>, StoreError> {
        if stored.is_empty() {
            return Ok(Arc::new(Self { catalog: file.clone(), file, ..Self::default() }));
        }
        let keyed = |definition: Definition| ((definition.kind, definition.name.clone()), Arc::new(definition));
        let compile = move || {
            let definitions = stored.open()?.into_iter().map(keyed).collect();
            Ok(Arc::new(Self::compile(file, definitions, &previous)))
        };
        outbound.heavy.run(compile).await
    }

    /// The settings that the API has stored.
    pub fn stored_settings(&self) -> Option<&Definition> {
        self.definitions.get(&(DefinitionKind::Settings, String::new())).map(|settings| &**settings)
    }

    /// Compiles only what differs from `previous`. It may take seconds.
    pub fn compile(file: Arc<Catalog>, definitions: Definitions, previous: &Self) -> Self {
        let mut faults = Vec::new();
        let settings_key = (DefinitionKind::Settings, String::new());
        let stored_settings = definitions.get(&settings_key);
        let settings = compile_settings(stored_settings.map(|stored| &**stored), &file, &mut faults);
        let has_same_settings =
            Arc::ptr_eq(&file, &previous.file) && stored_settings == previous.definitions.get(&settings_key);

        let mut catalog = Catalog::clone(&file);
        catalog.webhooks.retain(|webhook| {
            let checked = webhook.check_against(&settings);
            faults.extend(checked.err().into_iter().flat_map(|problem| named(&webhook.id, Faults::one(None, problem))));
            checked.is_ok()
        });
        catalog.set_settings(settings);

        let mut in_order: Vec<_> = definitions.iter().collect();
        in_order.sort_by_key(|(_, definition)| definition.position);
        let mut budget = Budget::default();
        for (key, definition) in in_order {
            let is_same = |old: &Arc<Definition>| old.fields == definition.fields && old.retired == definition.retired;
            let is_unchanged = has_same_settings && previous.definitions.get(key).is_some_and(is_same);
            let reusable = previous.catalog.tool(&definition.name).filter(|_| is_unchanged);
            if let Err(found) = add(definition, reusable, &mut catalog, &mut budget) {
                faults.extend(named(&definition.name, found));
            }
        }
        let objections = objections_to(&catalog, &definitions);
        Self { file, definitions, catalog: Arc::new(catalog), faults, objections }
    }
}

fn compile_settings(stored: Option<&Definition>, file: &Catalog, faults: &mut Vec<Fault>) -> Settings {
    match stored.map(|stored| load::settings(stored.fields.clone(), &stored.retired, &file.settings)) {
        Some(Ok(settings)) => return settings,
        Some(Err(found)) => faults.extend(named("settings", found)),
        None => {}
    }
    // A file's defaults may read the environment, so they are for its own tools alone.
    Settings { defaults: Default::default(), ..file.settings.clone() }
}

/// A name that the file uses stays the file's. `reusable` is the tool as it was last compiled, if nothing has changed.
fn add(
    definition: &Definition,
    reusable: Option<&Arc<Tool>>,
    catalog: &mut Catalog,
    budget: &mut Budget,
) -> Result<(), Faults> {
    let Definition { kind, name, fields, retired, .. } = definition;
    match (kind, reusable) {
        (DefinitionKind::Settings, _) => {}
        (DefinitionKind::Tool, _) if catalog.tool(name).is_some() => {}
        (DefinitionKind::Tool, Some(tool)) => {
            budget.spend(tool.cost).map_err(|error| Faults::one(None, error.to_string()))?;
            catalog.add(tool.clone());
        }
        (DefinitionKind::Tool, None) => {
            let tool = load::tool(fields.clone().into(), retired, &catalog.settings, budget)?;
            let mut faults = Faults::default();
            certificate_faults(&tool, Place::default(), &mut faults);
            catalog.add(Arc::new(faults.or(tool)?));
        }
        (DefinitionKind::Agent, _) => {
            let agent = serde_json::from_value(fields.clone().into());
            catalog.agents.entry(name.clone()).or_insert(agent.map_err(|error| Faults::one(None, error.to_string()))?);
        }
        (DefinitionKind::Webhook, _) => {
            let webhook = load::webhook(name.clone(), fields.clone().into(), retired, &catalog.settings)?;
            catalog.webhooks.push(Arc::new(webhook));
        }
    }
    Ok(())
}

/// What a tools file with these definitions would be refused for.
fn objections_to(catalog: &Catalog, definitions: &Definitions) -> Vec<Fault> {
    let stored = definitions.keys().filter(|(kind, _)| *kind == DefinitionKind::Tool).map(|(_, name)| name.as_str());
    let left_out: BTreeSet<_> = stored.filter(|name| catalog.tool(name).is_none()).collect();
    let mut links = Links::new(catalog, left_out);
    links.check_tools(|tool| Place::default().at(&tool.name));
    let own = catalog.tools().iter().flat_map(|tool| named(&tool.name, tool.objections.clone()));
    let beside_tools = definitions.values().filter(|other| other.kind != DefinitionKind::Tool).flat_map(|other| {
        let name = if other.kind == DefinitionKind::Settings { "settings" } else { &other.name };
        named(name, load::objections(other.fields.clone()))
    });
    own.chain(beside_tools).chain(links.faults.0).collect()
}

/// Puts the definition's name before each fault's place.
pub fn named(name: &str, faults: Faults) -> impl Iterator<Item = Fault> {
    let start = Place::default().at(name);
    faults.0.into_iter().map(move |fault| Fault { place: start.join(&fault.place), ..fault })
}
