//! Changing a tenant's tools, agents, event endpoints and settings through the API.
//!
//! Every change is tried on a copy of the whole, so that none can be stored that breaks another definition.

mod apply;
mod collection;
mod draft;
mod edit;

use std::collections::BTreeSet;

use midcall_core::catalog::MAX_TOOLS;
use midcall_core::fault::{Faults, Place};
use midcall_core::{json, tool, write_only};
use midcall_store::{Definition, DefinitionKind, Edit, Page, Paging};
use serde_json::{Map, Value};

pub use self::apply::{Change, ChangeKind};
pub use self::collection::Collection;
pub use self::draft::{CheckedDraft, DraftFault, ToolForm};
use crate::snapshot::Snapshot;
use crate::{Error, Result, Tenant};

type Fields = Map<String, Value>;

/// What a write expects to find under its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Put {
    /// There must be none.
    New,
    /// There must be one.
    Existing,
    /// It is added or replaced.
    Either,
}

fn invalid(message: impl Into<String>) -> Error {
    Faults::one(None, message).into()
}

impl Tenant {
    /// A page of its definitions, newest first, with their secrets masked.
    pub async fn definitions(&self, collection: Collection, paging: Paging) -> Result<Page<Value>> {
        let snapshot = self.snapshot().await?;
        let list = move || {
            let Page { data, next_cursor } = paging.of(collection.newest_first(&snapshot));
            Page { data: data.into_iter().filter_map(|name| collection.show(&snapshot, name)).collect(), next_cursor }
        };
        Ok(self.heavy(list).await)
    }

    /// One definition, with its secrets masked.
    pub async fn definition(&self, collection: Collection, name: &str) -> Result<Value> {
        let snapshot = self.snapshot().await?;
        let name = name.to_owned();
        self.heavy(move || collection.show(&snapshot, &name)).await.ok_or(Error::NotFound(collection.noun()))
    }

    /// Adds or replaces one definition. Without a `name`, a tool's is in its fields and an event endpoint is given one.
    pub async fn put(
        &self,
        collection: Collection,
        name: Option<&str>,
        mut fields: Fields,
        expects: Put,
    ) -> Result<Value> {
        let written = collection.strip_shown_fields(&mut fields);
        let name = match (name.map(str::to_owned), written) {
            (Some(name), Some(written)) if name != written => {
                return Err(invalid("the name in the body differs from the one in the path"));
            }
            (None, _) if collection == Collection::Webhooks => self.new_webhook_id(),
            (Some(name), None) if collection == Collection::Tools => {
                fields.insert("name".into(), name.as_str().into());
                name
            }
            (name, written) => name.or(written).unwrap_or_default(),
        };
        let written_name = name.clone();
        let change = move |tenant: &Self, snapshot: &Snapshot| {
            let old = collection.stored(snapshot, &name);
            let exists = old.is_some() || collection.in_file(snapshot, &name).is_some();
            match (expects, exists) {
                (Put::New, true) => return Err(Error::Exists(format!("the {} `{name}`", collection.noun()))),
                (Put::Existing, false) => return Err(Error::NotFound(collection.noun())),
                _ => collection.check_writable(snapshot, &name)?,
            }
            if collection == Collection::Tools && !tool::is_name(&name) {
                return Err(invalid(tool::NAME_RULE));
            }
            Ok(Edit {
                put: vec![tenant.next_version(collection.kind(), &name, fields.clone(), old, snapshot)?],
                ..Edit::default()
            })
        };
        self.edit(change).await?;
        self.definition(collection, &written_name).await
    }

    /// Deletes one definition. That is refused if another names it, or if it comes from the file.
    pub async fn remove(&self, collection: Collection, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.edit(move |_, snapshot| {
            collection.check_writable(snapshot, &name)?;
            collection.stored(snapshot, &name).ok_or(Error::NotFound(collection.noun()))?;
            Ok(Edit { remove: vec![(collection.kind(), name.clone())], ..Edit::default() })
        })
        .await
    }

    /// Replaces all the tools that the API has stored with these, in this order. The tools of a file stay.
    pub async fn replace_tools(&self, tools: Vec<Fields>) -> Result<Vec<Value>> {
        let tools: Vec<_> = tools
            .into_iter()
            .map(|mut fields| (Collection::Tools.strip_shown_fields(&mut fields).unwrap_or_default(), fields))
            .collect();
        if tools.len() > MAX_TOOLS {
            return Err(invalid(format!("a tenant has at most {MAX_TOOLS} tools")));
        }
        let in_order: Vec<_> = tools.iter().map(|(name, _)| name.clone()).collect();
        self.edit(move |tenant, snapshot| {
            let mut edit = Edit::default();
            let mut faults = Faults::default();
            let mut names = BTreeSet::new();
            for (index, (name, fields)) in tools.iter().enumerate() {
                Collection::Tools.check_writable(snapshot, name)?;
                let place = Place::default().at("tools").at(index);
                let is_first_use = names.insert(name);
                if !is_first_use || !tool::is_name(name) {
                    faults.add(place.at("name"), "each tool needs a valid name of its own");
                }
                let old = Collection::Tools.stored(snapshot, name);
                let next = tenant.next_version(DefinitionKind::Tool, name, fields.clone(), old, snapshot)?;
                edit.put.push(Definition { position: tenant.store().new_id(), ..next });
            }
            let gone = |(kind, name): &&(DefinitionKind, String)| {
                *kind == DefinitionKind::Tool && tools.iter().all(|(kept, _)| kept != name)
            };
            edit.remove = snapshot.compiled.definitions.keys().filter(gone).cloned().collect();
            Ok(faults.or(edit)?)
        })
        .await?;
        let snapshot = self.snapshot().await?;
        Ok(self
            .heavy(move || in_order.iter().filter_map(|name| Collection::Tools.show(&snapshot, name)).collect())
            .await)
    }

    /// Its settings, with their secrets masked and their defaults filled in.
    pub async fn settings(&self) -> Result<Fields> {
        let snapshot = self.snapshot().await?;
        let settings = &snapshot.catalog.settings;
        let mut shown = write_only::masked(&settings.definition);
        shown.shift_remove("$schema");
        shown.insert("tenant_id".into(), snapshot.record.id.as_str().into());
        shown.insert("retention_days".into(), settings.retention_days().into());
        shown.insert("log_content".into(), settings.log_content().into());
        shown.insert("secret_overlap_hours".into(), settings.secret_overlap_hours().into());
        Ok(shown)
    }

    /// Changes its settings key by key. Null removes one.
    pub async fn patch_settings(&self, mut patch: Fields) -> Result<Fields> {
        let shown = self.settings().await?;
        patch.retain(|key, value| shown.get(key) != Some(value));
        self.edit(move |tenant, snapshot| {
            let in_file = &snapshot.compiled.file.settings.definition;
            if let Some(fixed) = patch.keys().find(|key| *key == "tenant_id" || in_file.contains_key(*key)) {
                return Err(Error::ReadOnly(format!("`{fixed}` cannot be changed through the API")));
            }
            let old = snapshot.compiled.stored_settings();
            let mut fields = old.map(|old| old.fields.clone()).unwrap_or_default();
            json::merge(&mut fields, patch.clone());
            let settings = tenant.next_version(DefinitionKind::Settings, "", fields, old, snapshot)?;
            edit::check_secrets_stay(&patch, &settings, &snapshot.compiled)?;
            Ok(Edit { put: vec![settings], ..Edit::default() })
        })
        .await?;
        self.settings().await
    }

    fn new_webhook_id(&self) -> String {
        format!("wh_{}", self.store().new_id::<0>())
    }
}
