//! A tenant as it stood at one moment: its record, its keys, and its file's and API's definitions compiled together.

use std::collections::BTreeMap;
use std::sync::Arc;

use midcall_core::budget::Budget;
use midcall_core::catalog::Catalog;
use midcall_core::fault::{Fault, Faults, Place};
use midcall_core::load;
use midcall_core::tool::Tool;
use midcall_egress::Client;
use midcall_store::{ApiKey, Definition, Kind, TenantRecord};

use crate::{Error, Result};

pub type Definitions = BTreeMap<(Kind, String), Arc<Definition>>;

pub struct Snapshot {
    pub record: TenantRecord,
    pub revision: i64,
    pub keys: Vec<ApiKey>,
    pub client: Client,
    pub catalog: Arc<Catalog>,
    pub compiled: Arc<Compiled>,
}

#[derive(Default)]
pub struct Compiled {
    pub file: Arc<Catalog>,
    pub definitions: Definitions,
    pub catalog: Arc<Catalog>,
    /// Of definitions that were left out, as when the file has lost a secret that one of them names.
    pub faults: Vec<Fault>,
}

fn certificate_faults(tool: &Tool, place: Place, faults: &mut Faults) {
    if let Some(tls) = tool.endpoint.as_ref().and_then(|endpoint| endpoint.tls.as_ref()) {
        faults.note(place.at("tls"), midcall_egress::check_tls(tls));
    }
}

pub fn check_certificates(catalog: &Catalog) -> Result<(), Faults> {
    let mut faults = Faults::default();
    catalog.tools().iter().for_each(|tool| certificate_faults(tool, Place::default().at(&tool.name), &mut faults));
    faults.or(())
}

impl Compiled {
    /// Compiles only what differs from `previous`, off the runtime's threads, since one tenant's schemas can take long.
    pub async fn build(file: Arc<Catalog>, definitions: Definitions, previous: Arc<Self>) -> Result<Arc<Self>> {
        if definitions.is_empty() {
            return Ok(Arc::new(Self { catalog: file.clone(), file, definitions, faults: Vec::new() }));
        }
        let building = tokio::task::spawn_blocking(move || Arc::new(Self::compile(file, definitions, &previous)));
        building.await.map_err(|_| Error::Invalid("the definitions could not be compiled".into()))
    }

    fn compile(file: Arc<Catalog>, definitions: Definitions, previous: &Self) -> Self {
        let mut faults = Vec::new();
        let mut note = |name: &str, found: Faults| {
            let named = |fault: Fault| Fault {
                place: Place([name.to_owned()].into_iter().chain(fault.place.0).collect()),
                ..fault
            };
            faults.extend(found.0.into_iter().map(named));
        };
        let settings_key = (Kind::Settings, String::new());
        let stored = definitions.get(&settings_key);
        let settings = stored.map(|stored| load::settings(stored.fields.clone(), &stored.retired, &file.settings));
        let settings = settings.and_then(|loaded| loaded.map_err(|found| note("settings", found)).ok());
        // A file's defaults may read the environment, so they are for its own tools alone.
        let settings = settings.unwrap_or_else(|| midcall_core::catalog::Settings {
            defaults: Default::default(),
            ..file.settings.clone()
        });
        let same_settings = Arc::ptr_eq(&file, &previous.file) && stored == previous.definitions.get(&settings_key);
        let mut catalog = Catalog::clone(&file);
        catalog.webhooks.retain(|webhook| {
            webhook.check_against(&settings).map_err(|problem| note(&webhook.id, Faults::one(None, problem))).is_ok()
        });
        catalog.set_settings(settings);
        let mut in_order: Vec<_> = definitions.iter().collect();
        in_order.sort_by_key(|(_, definition)| definition.position);
        let mut budget = Budget::default();
        for (key, definition) in in_order {
            let Definition { kind, name, fields, retired, .. } = &**definition;
            let is_same = |old: &Arc<Definition>| old.fields == *fields && old.retired == *retired;
            let unchanged = same_settings && previous.definitions.get(key).is_some_and(is_same);
            let added = match kind {
                Kind::Settings => Ok(()),
                Kind::Tool if file.tool(name).is_some() => Ok(()),
                Kind::Tool => match previous.catalog.tool(name).filter(|_| unchanged) {
                    Some(tool) => budget
                        .spend(tool.cost)
                        .map(|()| tool.clone())
                        .map_err(|error| Faults::one(None, error.to_string())),
                    None => {
                        load::tool(fields.clone().into(), retired, &catalog.settings, &mut budget).and_then(|tool| {
                            let mut faults = Faults::default();
                            certificate_faults(&tool, Place::default(), &mut faults);
                            faults.or(Arc::new(tool))
                        })
                    }
                }
                .map(|tool| _ = catalog.add(tool)),
                Kind::Agent => serde_json::from_value(fields.clone().into())
                    .map(|agent| drop(catalog.agents.insert(name.clone(), agent)))
                    .map_err(|error| Faults::one(None, error.to_string())),
                Kind::Webhook => load::webhook(name.clone(), fields.clone().into(), retired, &catalog.settings)
                    .map(|webhook| catalog.webhooks.push(Arc::new(webhook))),
            };
            added.unwrap_or_else(|found| note(name, found));
        }
        Self { file, definitions, catalog: Arc::new(catalog), faults }
    }
}
