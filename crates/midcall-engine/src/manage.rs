//! Changing a tenant's tools, agents, event endpoints and settings through the API.
//!
//! Every change is tried on a copy of the whole, so that none can be stored that breaks another definition.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::catalog::{Agent, MAX_AGENTS, MAX_TOOLS, MAX_WEBHOOKS};
use midcall_core::fault::{Faults, Place, suggestion};
use midcall_core::id::Id;
use midcall_core::load::{self, Retired};
use midcall_core::{call, json, tool, write_only};
use midcall_store::{Definition, Edit, Kind, Page, Paging, now};
use serde_json::{Map, Value};

use crate::snapshot::{Compiled, Snapshot};
use crate::{Error, Result, Tenant};

type Fields = Map<String, Value>;

const MOST_BYTES: usize = 32 << 20;
const MOST_RETIRED: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Collection {
    Tools,
    Agents,
    Webhooks,
}

/// What a write expects to find under its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Put {
    New,
    Existing,
    Either,
}

impl Collection {
    fn kind(self) -> Kind {
        [Kind::Tool, Kind::Agent, Kind::Webhook][self as usize]
    }

    fn noun(self) -> &'static str {
        ["tool", "agent", "webhook"][self as usize]
    }

    fn in_file(self, snapshot: &Snapshot, name: &str) -> Option<Fields> {
        let file = &snapshot.compiled.file;
        let definition = match self {
            Self::Tools => file.tool(name).map(|tool| &tool.definition),
            Self::Webhooks => file.webhook(name).map(|webhook| &webhook.definition),
            Self::Agents => None,
        };
        definition?.as_object().cloned()
    }

    fn stored<'s>(self, snapshot: &'s Snapshot, name: &str) -> Option<&'s Definition> {
        snapshot.compiled.definitions.get(&(self.kind(), name.to_owned())).map(|definition| &**definition)
    }

    fn writable(self, snapshot: &Snapshot, name: &str) -> Result<()> {
        let refusal =
            || Error::ReadOnly(format!("the {} `{name}` comes from the tools file; change it there", self.noun()));
        self.in_file(snapshot, name).map_or(Ok(()), |_| Err(refusal()))
    }

    /// With its secrets masked, and the fields that are for reading only.
    fn show(self, snapshot: &Snapshot, name: &str) -> Option<Value> {
        let from_api = || self.stored(snapshot, name).map(|stored| (stored.fields.clone(), "api"));
        let (fields, source) = self.in_file(snapshot, name).map(|fields| (fields, "file")).or_else(from_api)?;
        let mut shown = write_only::masked(&fields);
        shown.shift_insert(0, if self == Self::Webhooks { "id" } else { "name" }.into(), name.into());
        shown.insert("source".into(), source.into());
        if let Some(tool) = snapshot.catalog.tool(name).filter(|_| self == Self::Tools) {
            shown.insert("effective_effect".into(), json::value(&tool.effect()));
        }
        Some(shown.into())
    }

    /// Takes out what [`show`](Self::show) adds, so that what was read can be written back. Gives the name in it.
    fn strip(self, fields: &mut Fields) -> Option<String> {
        fields.shift_remove("source");
        fields.shift_remove("effective_effect");
        let name = match self {
            Self::Webhooks => fields.shift_remove("id"),
            Self::Agents => fields.shift_remove("name"),
            Self::Tools => {
                let nested = fields.get("function").and_then(|function| function.get("name")).cloned();
                if nested.is_some() && nested.as_ref() == fields.get("name") {
                    fields.shift_remove("name");
                }
                nested.or(fields.get("name").cloned())
            }
        };
        name.map(|name| json::as_text(&name).into_owned())
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Faults::one(None, message).into()
}

impl Tenant {
    pub async fn definitions(&self, collection: Collection, paging: Paging) -> Result<Page<Value>> {
        let snapshot = self.snapshot().await?;
        let file = &snapshot.compiled.file;
        let in_file: Vec<_> = match collection {
            Collection::Tools => file.tools().iter().map(|tool| &tool.name).collect(),
            Collection::Webhooks => file.webhooks.iter().map(|webhook| &webhook.id).collect(),
            Collection::Agents => Vec::new(),
        };
        let stored = snapshot
            .compiled
            .definitions
            .values()
            .filter(|stored| stored.kind == collection.kind() && !in_file.contains(&&stored.name));
        let mut names: Vec<_> = stored
            .map(|stored| (stored.position, &stored.name))
            .chain((1..).map(Id).zip(in_file.iter().copied()))
            .collect();
        names.sort_by(|a, b| b.cmp(a));
        let Page { data, next_cursor } = paging.of(names);
        Ok(Page { data: data.into_iter().filter_map(|name| collection.show(&snapshot, name)).collect(), next_cursor })
    }

    pub async fn definition(&self, collection: Collection, name: &str) -> Result<Value> {
        collection.show(&*self.snapshot().await?, name).ok_or(Error::NotFound(collection.noun()))
    }

    /// Without a `name`, a tool's is in its fields and an event endpoint is given one.
    pub async fn put(
        &self,
        collection: Collection,
        name: Option<&str>,
        mut fields: Fields,
        expects: Put,
    ) -> Result<Value> {
        let written = collection.strip(&mut fields);
        let name = match (name.map(str::to_owned), written) {
            (Some(name), Some(written)) if name != written => {
                return Err(invalid("the name in the body differs from the one in the path"));
            }
            (None, _) if collection == Collection::Webhooks => format!("wh_{}", self.0.node.store.new_id::<0>()),
            (Some(name), None) if collection == Collection::Tools => {
                fields.insert("name".into(), name.as_str().into());
                name
            }
            (name, written) => name.or(written).unwrap_or_default(),
        };
        let change = |snapshot: &Snapshot| {
            let old = collection.stored(snapshot, &name);
            match (expects, old.is_some() || collection.in_file(snapshot, &name).is_some()) {
                (Put::New, true) => return Err(Error::Exists(format!("the {} `{name}`", collection.noun()))),
                (Put::Existing, false) => return Err(Error::NotFound(collection.noun())),
                _ => collection.writable(snapshot, &name)?,
            }
            check(collection, &name, &fields, snapshot)?;
            Ok(Edit {
                put: vec![self.succeed(collection.kind(), &name, fields.clone(), old, snapshot)],
                ..Edit::default()
            })
        };
        self.edit(change).await?;
        self.definition(collection, &name).await
    }

    pub async fn remove(&self, collection: Collection, name: &str) -> Result<()> {
        self.edit(|snapshot| {
            collection.writable(snapshot, name)?;
            collection.stored(snapshot, name).ok_or(Error::NotFound(collection.noun()))?;
            Ok(Edit { remove: vec![(collection.kind(), name.to_owned())], ..Edit::default() })
        })
        .await
    }

    /// All or nothing, and in this order. The tools of a file stay.
    pub async fn replace_tools(&self, tools: Vec<Fields>) -> Result<Vec<Value>> {
        let tools: Vec<_> = tools
            .into_iter()
            .map(|mut fields| (Collection::Tools.strip(&mut fields).unwrap_or_default(), fields))
            .collect();
        if tools.len() > MAX_TOOLS {
            return Err(invalid(format!("a tenant has at most {MAX_TOOLS} tools")));
        }
        self.edit(|snapshot| {
            let (mut edit, mut faults) = (Edit::default(), Faults::default());
            let names: Vec<_> = tools
                .iter()
                .map(|(name, _)| name.as_str())
                .chain(snapshot.compiled.file.tools().iter().map(|tool| tool.name.as_str()))
                .collect();
            for (index, (name, fields)) in tools.iter().enumerate() {
                Collection::Tools.writable(snapshot, name)?;
                let place = Place::default().at("tools").at(index);
                if names[..index].contains(&name.as_str()) || !tool::is_name(name) {
                    faults.add(place.at("name"), "each tool needs a valid name of its own");
                }
                let undoers =
                    fields.get("undone_by").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
                load::check_undoers(undoers, &names, &place, &mut faults);
                let old = Collection::Tools.stored(snapshot, name);
                let next = self.succeed(Kind::Tool, name, fields.clone(), old, snapshot);
                edit.put.push(Definition { position: self.0.node.store.new_id(), ..next });
            }
            let gone =
                |(kind, name): &&(Kind, String)| *kind == Kind::Tool && tools.iter().all(|(kept, _)| kept != name);
            edit.remove = snapshot.compiled.definitions.keys().filter(gone).cloned().collect();
            Ok(faults.or(edit)?)
        })
        .await?;
        let snapshot = self.snapshot().await?;
        Ok(tools.iter().filter_map(|(name, _)| Collection::Tools.show(&snapshot, name)).collect())
    }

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

    /// Merges key by key, and null removes.
    pub async fn patch_settings(&self, mut patch: Fields) -> Result<Fields> {
        let shown = self.settings().await?;
        patch.retain(|key, value| shown.get(key) != Some(value));
        self.edit(|snapshot| {
            if let Some(fixed) = patch
                .keys()
                .find(|key| *key == "tenant_id" || snapshot.compiled.file.settings.definition.contains_key(*key))
            {
                return Err(Error::ReadOnly(format!("`{fixed}` cannot be changed through the API")));
            }
            let old = snapshot.compiled.definitions.get(&(Kind::Settings, String::new())).map(|old| &**old);
            let mut fields = old.map(|old| old.fields.clone()).unwrap_or_default();
            json::merge(&mut fields, patch.clone());
            Ok(Edit { put: vec![self.succeed(Kind::Settings, "", fields, old, snapshot)], ..Edit::default() })
        })
        .await?;
        self.settings().await
    }

    /// The definition that follows `old`: with the secrets that it keeps, and the one that it replaces still signing.
    fn succeed(
        &self,
        kind: Kind,
        name: &str,
        mut fields: Fields,
        old: Option<&Definition>,
        snapshot: &Snapshot,
    ) -> Definition {
        let field = if kind == Kind::Settings { "webhook_secret" } else { "secret" };
        let old_fields = old.map(|old| &old.fields);
        let same_origin = match kind {
            Kind::Agent => false,
            Kind::Settings => {
                write_only::unmask_only(&mut fields, old_fields);
                true
            }
            Kind::Tool | Kind::Webhook => write_only::carry_over(&mut fields, old_fields),
        };
        let overlap = Duration::from_secs(u64::from(snapshot.catalog.settings.secret_overlap_hours()) * 3600);
        let mut retired = Vec::new();
        // A list is a rotation that the tenant runs by hand.
        if let (Some(old), Some(Value::String(secret)), true) = (old, fields.get(field), same_origin) {
            let replaced = old.fields.get(field).map(|old| old.get(0).unwrap_or(old)).and_then(Value::as_str);
            retired.extend(replaced.map(|secret| Retired { secret: secret.to_owned(), until: now() + overlap }));
            retired.extend(old.retired.iter().cloned());
            retired.retain(|earlier| earlier.until > now() && earlier.secret != *secret && !earlier.secret.is_empty());
            retired.truncate(MOST_RETIRED);
        }
        let position = old.map_or_else(|| self.0.node.store.new_id(), |old| old.position);
        Definition { kind, name: name.to_owned(), position, fields, retired }
    }

    async fn edit(&self, change: impl Fn(&Snapshot) -> Result<Edit>) -> Result<()> {
        let _editing = self.0.editing.lock().await;
        loop {
            let snapshot = self.snapshot().await?;
            let (edit, current) = (change(&snapshot)?, &snapshot.compiled);
            let mut definitions = current.definitions.clone();
            edit.remove.iter().for_each(|key| drop(definitions.remove(key)));
            definitions.extend(edit.put.iter().map(|new| ((new.kind, new.name.clone()), Arc::new(new.clone()))));
            let count = |kind| definitions.keys().filter(|(other, _)| *other == kind).count();
            let (tools, webhooks) =
                (count(Kind::Tool) + current.file.tools().len(), count(Kind::Webhook) + current.file.webhooks.len());
            let bytes: usize = definitions.values().map(|definition| json::bytes(&definition.fields).len()).sum();
            if !edit.put.is_empty()
                && (tools > MAX_TOOLS
                    || webhooks > MAX_WEBHOOKS
                    || count(Kind::Agent) > MAX_AGENTS
                    || bytes > MOST_BYTES)
            {
                let limits = format!(
                    "{MAX_TOOLS} tools, {MAX_AGENTS} agents, {MAX_WEBHOOKS} webhooks and {} MiB of definitions",
                    MOST_BYTES >> 20
                );
                return Err(invalid(format!("a tenant has at most {limits}")));
            }
            let draft = Compiled::build(current.file.clone(), definitions, current.clone()).await?;
            let is_put = |name: Option<&String>| edit.put.iter().any(|new| Some(&new.name) == name);
            Faults(
                draft
                    .faults
                    .iter()
                    .filter(|fault| is_put(fault.place.0.first()) || !current.faults.contains(fault))
                    .cloned()
                    .collect(),
            )
            .or(())?;
            let retention_days = draft.catalog.settings.retention_days();
            *self.0.compiled.lock() = draft;
            if self.scope().edit(snapshot.revision, edit, retention_days).await? {
                return Ok(());
            }
        }
    }
}

/// What compiling does not check, since it may stop being true later without harm.
fn check(collection: Collection, name: &str, fields: &Fields, snapshot: &Snapshot) -> Result<()> {
    match collection {
        Collection::Tools if !tool::is_name(name) => Err(invalid(
            "a tool needs a `name` of 1 to 64 letters, digits, `_` and `-`, not beginning with a digit or `-`",
        )),
        Collection::Agents if !call::is_call_id(name) => {
            Err(invalid("an agent's name is 1 to 128 of the characters A-Z a-z 0-9 . _ : -"))
        }
        Collection::Agents => {
            let agent: Agent =
                serde_json::from_value(fields.clone().into()).map_err(|error| invalid(error.to_string()))?;
            call::Call::default().patch(call::CallPatch { vars: Some(agent.vars), ..Default::default() })?;
            let (catalog, mut faults) = (&snapshot.catalog, Faults::default());
            for (index, name) in agent.tools.iter().enumerate().take(MAX_TOOLS + 1) {
                if catalog.tool(name).is_none() || agent.tools[..index].contains(name) {
                    let nearest = suggestion(name, catalog.tools().iter().map(|tool| tool.name.as_str()).take(50));
                    faults.add(
                        Place::default().at("tools").at(index),
                        format!("this is not a tool, or is listed twice{nearest}"),
                    );
                }
            }
            Ok(faults.or(())?)
        }
        Collection::Tools | Collection::Webhooks => Ok(()),
    }
}
