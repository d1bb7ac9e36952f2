//! Making a tenant's definitions match a tools file, all at once or not at all.
//!
//! Unlike a change to one definition, nothing is carried over: a secret that the file lacks is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use midcall_core::catalog::{MAX_AGENTS, MAX_TOOLS, MAX_WEBHOOKS};
use midcall_core::write_only;
use midcall_store::{Definition, DefinitionKind, Edit};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::edit::compile_edit;
use super::{Collection, Fields, invalid};
use crate::snapshot::Snapshot;
use crate::{Error, Result, Tenant};

/// What happens to one definition. It holds no value, so it is safe to print.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// `settings`, `tool`, `agent` or `webhook`.
    #[schemars(with = "String")]
    pub kind: DefinitionKind,
    /// Empty for the settings.
    pub name: String,
    /// What becomes of it.
    pub change: ChangeKind,
    /// Of one that changed, the top-level fields that differ.
    pub fields: Vec<String>,
}

/// What applying a file does to one definition.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// It differs.
    Changed,
    /// A tool that is the same, at another place in the list.
    Moved,
    /// The file does not have it.
    Removed,
}

/// A tools file, split into the definitions that it is stored as.
struct FileDefinitions {
    settings: Fields,
    tools: Vec<(String, Fields)>,
    agents: Vec<(String, Fields)>,
    /// None leaves the tenant's event endpoints alone.
    webhooks: Option<Vec<Fields>>,
}

#[derive(Default)]
struct Plan {
    edit: Edit,
    changes: Vec<Change>,
}

impl FileDefinitions {
    fn read(mut file: Fields) -> Result<Self> {
        fn take<T: serde::de::DeserializeOwned>(file: &mut Fields, key: &str) -> Result<Option<T>> {
            let written = file.shift_remove(key).unwrap_or_default();
            serde_json::from_value(written).map_err(|error| invalid(format!("`{key}`: {error}")))
        }
        // A body that forgot its tools would otherwise delete them all.
        let tools: Vec<Fields> = take(&mut file, "tools")?.ok_or_else(|| invalid("`tools` is missing"))?;
        let agents: BTreeMap<String, Fields> = take(&mut file, "agents")?.unwrap_or_default();
        let webhooks: Option<Vec<Fields>> = take(&mut file, "webhooks")?;
        let webhook_count = webhooks.as_ref().map_or(0, Vec::len);
        if tools.len() > MAX_TOOLS || agents.len() > MAX_AGENTS || webhook_count > MAX_WEBHOOKS {
            let limits = format!("{MAX_TOOLS} tools, {MAX_AGENTS} agents and {MAX_WEBHOOKS} webhooks");
            return Err(invalid(format!("a tenant has at most {limits}")));
        }
        if tools.iter().chain(webhooks.iter().flatten()).chain([&file]).any(write_only::has_mask) {
            return Err(invalid("a secret reads `***`: give each one in full"));
        }
        file.shift_remove("$schema");
        let named = |mut fields| {
            (Collection::Tools.strip_shown_fields(&mut fields).unwrap_or_default().trim().to_owned(), fields)
        };
        Ok(Self {
            settings: file,
            tools: tools.into_iter().map(named).collect(),
            agents: Vec::from_iter(agents),
            webhooks,
        })
    }
}

impl Tenant {
    /// Makes the tools, agents and settings match `file`, and the event endpoints too if it has `webhooks`.
    pub async fn apply(&self, file: Fields) -> Result<Vec<Change>> {
        let wanted = self.heavy(|| FileDefinitions::read(file)).await?;
        let changes = Arc::new(Mutex::new(Vec::new()));
        let latest = changes.clone();
        self.edit(move |tenant, snapshot| {
            let plan = tenant.plan(&wanted, snapshot)?;
            *latest.lock() = plan.changes;
            Ok(plan.edit)
        })
        .await?;
        Ok(std::mem::take(&mut changes.lock()))
    }

    /// What [`apply`](Self::apply) would change or refuse.
    pub async fn preview(&self, file: Fields) -> Result<Vec<Change>> {
        let tenant = self.clone();
        let snapshot = self.snapshot().await?;
        self.heavy(move || {
            let plan = tenant.plan(&FileDefinitions::read(file)?, &snapshot)?;
            compile_edit(&snapshot.compiled, &plan.edit).map(|_| plan.changes)
        })
        .await
    }

    fn plan(&self, wanted: &FileDefinitions, snapshot: &Snapshot) -> Result<Plan> {
        let mut plan = Plan::default();
        self.plan_settings(wanted.settings.clone(), snapshot, &mut plan)?;
        self.plan_collection(Collection::Tools, &wanted.tools, snapshot, &mut plan)?;
        self.plan_collection(Collection::Agents, &wanted.agents, snapshot, &mut plan)?;
        if let Some(webhooks) = &wanted.webhooks {
            self.plan_collection(Collection::Webhooks, &self.with_ids(webhooks, snapshot), snapshot, &mut plan)?;
        }
        Ok(plan)
    }

    fn plan_settings(&self, mut wanted: Fields, snapshot: &Snapshot, plan: &mut Plan) -> Result<()> {
        if wanted.shift_remove("tenant_id").is_some_and(|id| id != snapshot.record.id) {
            return Err(Error::ReadOnly("`tenant_id` names another tenant".into()));
        }
        let in_own_file = &snapshot.compiled.file.settings.definition;
        if let Some(fixed) = wanted.keys().find(|key| in_own_file.contains_key(*key)) {
            return Err(Error::ReadOnly(format!("`{fixed}` comes from the server's tools file; change it there")));
        }
        let old = snapshot.compiled.stored_settings();
        let fields = differing_keys(old.map_or(&Fields::new(), |old| &old.fields), &wanted);
        if !fields.is_empty() {
            plan.changes.push(Change {
                kind: DefinitionKind::Settings,
                name: String::new(),
                change: ChangeKind::Changed,
                fields,
            });
            plan.edit.put.push(self.replacement(DefinitionKind::Settings, "", wanted, old, snapshot));
        }
        Ok(())
    }

    fn plan_collection(
        &self,
        collection: Collection,
        wanted: &[(String, Fields)],
        snapshot: &Snapshot,
        plan: &mut Plan,
    ) -> Result<()> {
        let kind = collection.kind();
        let mut names = BTreeSet::new();
        for (name, _) in wanted {
            collection.check_writable(snapshot, name)?;
            if !names.insert(name) {
                return Err(invalid(format!(
                    "each {} needs a name of its own, and `{name}` has two",
                    collection.noun()
                )));
            }
        }
        let stored = snapshot.compiled.definitions.values().filter(|old| old.kind == kind);
        let (mut kept, gone): (Vec<_>, Vec<_>) = stored.partition(|old| names.contains(&old.name));
        kept.sort_by_key(|old| old.position);
        let mut in_old_order = kept.iter().map(|old| &old.name);

        for (name, fields) in wanted {
            let old = collection.stored(snapshot, name);
            let name_at_old_place = old.and_then(|_| in_old_order.next());
            let has_moved = kind == DefinitionKind::Tool && old.is_some() && name_at_old_place != Some(name);
            let fields_changed = old.map(|old| differing_keys(&old.fields, fields)).unwrap_or_default();
            let change = match old {
                None => Some(ChangeKind::Added),
                Some(_) if !fields_changed.is_empty() => Some(ChangeKind::Changed),
                Some(_) => has_moved.then_some(ChangeKind::Moved),
            };
            plan.changes.extend(change.map(|change| Change {
                kind,
                name: name.clone(),
                change,
                fields: fields_changed,
            }));
            // Each gets a new position, since the model is shown its tools in the file's order.
            let position = self.store().new_id();
            plan.edit.put.push(Definition { position, ..self.replacement(kind, name, fields.clone(), old, snapshot) });
        }
        for Definition { name, .. } in gone.into_iter().map(|old| &**old) {
            plan.changes.push(Change { kind, name: name.clone(), change: ChangeKind::Removed, fields: Vec::new() });
            plan.edit.remove.push((kind, name.clone()));
        }
        Ok(())
    }

    /// Gives each event endpoint an id. Waiting notices name that id, so an endpoint keeps the id of a stored one with
    /// the same URL. If as many URLs are new as are gone, each new one is taken as a correction, and keeps an id too.
    fn with_ids(&self, webhooks: &[Fields], snapshot: &Snapshot) -> Vec<(String, Fields)> {
        let stored = snapshot.compiled.definitions.values();
        let mut gone: Vec<_> = stored.filter(|old| old.kind == DefinitionKind::Webhook).collect();
        gone.sort_by_key(|old| old.position);
        let mut same_url = |fields: &Fields| {
            let index = gone.iter().position(|old| old.fields.get("url") == fields.get("url"))?;
            Some(gone.remove(index))
        };
        let mut earlier: Vec<_> = webhooks.iter().map(&mut same_url).collect();
        let new: Vec<_> = earlier.iter_mut().zip(webhooks).filter(|(earlier, _)| earlier.is_none()).collect();
        if new.len() == gone.len() {
            for ((earlier, fields), old) in new.into_iter().zip(gone) {
                *earlier = Some(old).filter(|old| old.fields.get("profile") == fields.get("profile"));
            }
        }
        let new_id = || self.new_webhook_id();
        let ids = earlier.into_iter().map(|old| old.map_or_else(new_id, |old| old.name.clone()));
        ids.zip(webhooks.iter().cloned()).collect()
    }
}

fn differing_keys(old: &Fields, new: &Fields) -> Vec<String> {
    let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let differs = |key: &&String| old.get(*key).unwrap_or(&Value::Null) != new.get(*key).unwrap_or(&Value::Null);
    keys.into_iter().filter(differs).cloned().collect()
}
