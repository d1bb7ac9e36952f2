//! Changing a tenant's tools, agents, event endpoints and settings through the API.
//!
//! Every change is tried on a copy of the whole, so that none can be stored that breaks another definition.

mod apply;
mod draft;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use midcall_core::catalog::{MAX_AGENTS, MAX_TOOLS, MAX_WEBHOOKS};
use midcall_core::fault::{Fault, Faults, Place};
use midcall_core::id::Id;
use midcall_core::load::{Links, Retired};
use midcall_core::{json, tool, write_only};
use midcall_store::{Definition, Edit, Kind, Page, Paging, now};
use serde_json::{Map, Value};

pub use self::apply::{Change, ChangeKind};
pub use self::draft::{CheckedDraft, DraftFault, ToolForm};
use crate::snapshot::{Compiled, Definitions, Snapshot};
use crate::{Error, Result, Tenant};

type Fields = Map<String, Value>;

const MOST_BYTES: usize = 32 << 20;
const MOST_RETIRED: usize = 3;

/// A kind of definition that a tenant has many of.
#[derive(Clone, Copy, PartialEq)]
pub enum Collection {
    /// Tools, by name.
    Tools,
    /// Agents, by name.
    Agents,
    /// Event endpoints, by id.
    Webhooks,
}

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

impl Collection {
    fn kind(self) -> Kind {
        match self {
            Self::Tools => Kind::Tool,
            Self::Agents => Kind::Agent,
            Self::Webhooks => Kind::Webhook,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Tools => "tool",
            Self::Agents => "agent",
            Self::Webhooks => "webhook",
        }
    }

    fn in_file(self, snapshot: &Snapshot, name: &str) -> Option<Fields> {
        let file = &snapshot.compiled.file;
        match self {
            Self::Tools => file.tool(name)?.definition.as_object().cloned(),
            Self::Webhooks => file.webhook(name)?.definition.as_object().cloned(),
            Self::Agents => json::value(file.agents.get(name)?).as_object().cloned(),
        }
    }

    fn stored<'s>(self, snapshot: &'s Snapshot, name: &str) -> Option<&'s Definition> {
        snapshot.compiled.definitions.get(&(self.kind(), name.to_owned())).map(|definition| &**definition)
    }

    fn writable(self, snapshot: &Snapshot, name: &str) -> Result<()> {
        let refusal =
            || Error::ReadOnly(format!("the {} `{name}` comes from the tools file; change it there", self.noun()));
        self.in_file(snapshot, name).map_or(Ok(()), |_| Err(refusal()))
    }

    /// Each name with its position. A file's come after all that the API has added.
    fn newest_first(self, snapshot: &Snapshot) -> Vec<(Id, &String)> {
        let file = &snapshot.compiled.file;
        let in_file: Vec<_> = match self {
            Self::Tools => file.tools().iter().map(|tool| &tool.name).collect(),
            Self::Webhooks => file.webhooks.iter().map(|webhook| &webhook.id).collect(),
            Self::Agents => file.agents.keys().collect(),
        };
        let stored = snapshot.compiled.definitions.values().filter(|stored| stored.kind == self.kind());
        let mut names: Vec<_> = stored.map(|stored| (stored.position, &stored.name)).collect();
        names.retain(|(_, name)| !in_file.contains(name));
        names.extend((1..).map(Id).zip(in_file));
        names.sort_by(|a, b| b.cmp(a));
        names
    }

    /// With its secrets masked, and the fields that are for reading only.
    fn show(self, snapshot: &Snapshot, name: &str) -> Option<Value> {
        let from_api = || self.stored(snapshot, name).map(|stored| (stored.fields.clone(), "api"));
        let (fields, source) = self.in_file(snapshot, name).map(|fields| (fields, "file")).or_else(from_api)?;
        let mut shown = write_only::masked(&fields);
        shown.shift_insert(0, if self == Self::Webhooks { "id" } else { "name" }.into(), name.into());
        shown.insert("source".into(), source.into());
        if let Some(tool) = snapshot.catalog.tool(name).filter(|_| self == Self::Tools) {
            shown.insert("effective_effect".into(), json::value(&snapshot.catalog.effect_of(tool)));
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
    /// A page of them, newest first, with their secrets masked.
    pub async fn definitions(&self, collection: Collection, paging: Paging) -> Result<Page<Value>> {
        let snapshot = self.snapshot().await?;
        let list = move || {
            let Page { data, next_cursor } = paging.of(collection.newest_first(&snapshot));
            Page { data: data.into_iter().filter_map(|name| collection.show(&snapshot, name)).collect(), next_cursor }
        };
        Ok(self.heavy(list).await)
    }

    /// One of them, with its secrets masked.
    pub async fn definition(&self, collection: Collection, name: &str) -> Result<Value> {
        let (snapshot, name) = (self.snapshot().await?, name.to_owned());
        self.heavy(move || collection.show(&snapshot, &name)).await.ok_or(Error::NotFound(collection.noun()))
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
        let written_name = name.clone();
        let change = move |tenant: &Self, snapshot: &Snapshot| {
            let old = collection.stored(snapshot, &name);
            let exists = old.is_some() || collection.in_file(snapshot, &name).is_some();
            match (expects, exists) {
                (Put::New, true) => return Err(Error::Exists(format!("the {} `{name}`", collection.noun()))),
                (Put::Existing, false) => return Err(Error::NotFound(collection.noun())),
                _ => collection.writable(snapshot, &name)?,
            }
            if collection == Collection::Tools && !tool::is_name(&name) {
                return Err(invalid(tool::NAME_RULE));
            }
            Ok(Edit {
                put: vec![tenant.succeed(collection.kind(), &name, fields.clone(), old, snapshot)],
                ..Edit::default()
            })
        };
        self.edit(change).await?;
        self.definition(collection, &written_name).await
    }

    /// Refused if another definition names it, or if it comes from the file.
    pub async fn remove(&self, collection: Collection, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.edit(move |_, snapshot| {
            collection.writable(snapshot, &name)?;
            collection.stored(snapshot, &name).ok_or(Error::NotFound(collection.noun()))?;
            Ok(Edit { remove: vec![(collection.kind(), name.clone())], ..Edit::default() })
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
        let in_order: Vec<_> = tools.iter().map(|(name, _)| name.clone()).collect();
        self.edit(move |tenant, snapshot| {
            let (mut edit, mut faults) = (Edit::default(), Faults::default());
            let mut names = BTreeSet::new();
            for (index, (name, fields)) in tools.iter().enumerate() {
                Collection::Tools.writable(snapshot, name)?;
                let place = Place::default().at("tools").at(index);
                if !names.insert(name) || !tool::is_name(name) {
                    faults.add(place.at("name"), "each tool needs a valid name of its own");
                }
                let old = Collection::Tools.stored(snapshot, name);
                let next = tenant.succeed(Kind::Tool, name, fields.clone(), old, snapshot);
                edit.put.push(Definition { position: tenant.0.node.store.new_id(), ..next });
            }
            let gone =
                |(kind, name): &&(Kind, String)| *kind == Kind::Tool && tools.iter().all(|(kept, _)| kept != name);
            edit.remove = snapshot.compiled.definitions.keys().filter(gone).cloned().collect();
            Ok(faults.or(edit)?)
        })
        .await?;
        let snapshot = self.snapshot().await?;
        Ok(self
            .heavy(move || in_order.iter().filter_map(|name| Collection::Tools.show(&snapshot, name)).collect())
            .await)
    }

    /// With their secrets masked, and their defaults filled in.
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
        self.edit(move |tenant, snapshot| {
            if let Some(fixed) = patch
                .keys()
                .find(|key| *key == "tenant_id" || snapshot.compiled.file.settings.definition.contains_key(*key))
            {
                return Err(Error::ReadOnly(format!("`{fixed}` cannot be changed through the API")));
            }
            let old = snapshot.compiled.definitions.get(&(Kind::Settings, String::new())).map(|old| &**old);
            let mut fields = old.map(|old| old.fields.clone()).unwrap_or_default();
            json::merge(&mut fields, patch.clone());
            Ok(Edit { put: vec![tenant.succeed(Kind::Settings, "", fields, old, snapshot)], ..Edit::default() })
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

    /// Stores the edit that `change` makes of the latest definitions, making it again if another node got there first.
    async fn edit(&self, change: impl Fn(&Self, &Snapshot) -> Result<Edit> + Send + Sync + 'static) -> Result<()> {
        let _editing = self.0.editing.lock().await;
        let change = Arc::new(change);
        loop {
            let snapshot = self.snapshot().await?;
            let (revision, tenant, change) = (snapshot.revision, self.clone(), change.clone());
            let prepare = move || -> Result<_> {
                let edit = change(&tenant, &snapshot)?;
                Ok((draft_of(&snapshot.compiled, &edit)?, edit))
            };
            let (draft, edit) = self.heavy(prepare).await?;
            let retention_days = draft.catalog.settings.retention_days();
            *self.0.compiled.lock() = draft;
            if self.scope().edit(revision, edit, retention_days).await? {
                return Ok(());
            }
        }
    }

    /// What [`edit`](Self::edit) would make of these definitions, or refuse, with nothing stored.
    async fn rehearse(&self, snapshot: &Snapshot, edit: &Edit) -> Result<Arc<Compiled>> {
        let (current, edit) = (snapshot.compiled.clone(), Edit { put: edit.put.clone(), remove: edit.remove.clone() });
        self.heavy(move || draft_of(&current, &edit)).await
    }
}

/// Compiles the definitions as `edit` would leave them, with every check that a tools file gets, and stores nothing.
///
/// A fault that another definition had already does not stand in the way.
fn draft_of(current: &Compiled, edit: &Edit) -> Result<Arc<Compiled>> {
    let mut definitions = current.definitions.clone();
    definitions.retain(|key, _| !edit.remove.contains(key));
    definitions.extend(edit.put.iter().map(|new| ((new.kind, new.name.clone()), Arc::new(new.clone()))));
    if !edit.put.is_empty() {
        check_limits(&definitions, current)?;
    }
    let draft = Arc::new(Compiled::compile(current.file.clone(), definitions, current));

    let is_put = |fault: &Fault| edit.put.iter().any(|new| fault.place.0.first() == Some(&new.name));
    let is_old = |fault: &Fault| current.faults.contains(fault) || current.objections.contains(fault);
    let mut faults = Faults::default();
    for fault in draft.faults.iter().chain(&draft.objections).filter(|fault| is_put(fault) || !is_old(fault)) {
        faults.add(fault.place.clone(), fault.message.clone());
    }
    // Only as an agent is written: a tool that it lists may be deleted later without harm.
    let mut links = Links::new(&draft.catalog, BTreeSet::new());
    for new in edit.put.iter().filter(|new| new.kind == Kind::Agent) {
        if let Some(agent) = draft.catalog.agents.get(&new.name) {
            links.check_agent(&new.name, agent, &Place::default().at(&new.name));
        }
    }
    faults.extend(links.faults);
    Ok(faults.or(draft)?)
}

fn check_limits(definitions: &Definitions, current: &Compiled) -> Result<()> {
    let count = |kind| definitions.keys().filter(|(other, _)| *other == kind).count();
    let bytes: usize = definitions.values().map(|definition| json::bytes(&definition.fields).len()).sum();
    let is_within = count(Kind::Tool) + current.file.tools().len() <= MAX_TOOLS
        && count(Kind::Agent) + current.file.agents.len() <= MAX_AGENTS
        && count(Kind::Webhook) + current.file.webhooks.len() <= MAX_WEBHOOKS
        && bytes <= MOST_BYTES;
    let most = format!("{MAX_TOOLS} tools, {MAX_AGENTS} agents, {MAX_WEBHOOKS} webhooks and {} MiB", MOST_BYTES >> 20);
    if is_within { Ok(()) } else { Err(invalid(format!("a tenant has at most {most} of definitions"))) }
}
