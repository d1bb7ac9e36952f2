//! Checking an edit against all of a tenant's definitions, and storing it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use midcall_core::catalog::{MAX_AGENTS, MAX_TOOLS, MAX_WEBHOOKS};
use midcall_core::fault::{Fault, Faults, Place};
use midcall_core::load::{self, Links, Retired};
use midcall_core::{json, write_only};
use midcall_store::{Definition, DefinitionKind, Edit, now};
use serde_json::Value;

use super::{Fields, invalid};
use crate::snapshot::{Compiled, Definitions, Snapshot, named};
use crate::{Result, Tenant};

const MOST_BYTES: usize = 32 << 20;
/// How many replaced secrets go on signing at once.
const MOST_RETIRED: usize = 3;

impl Tenant {
    /// The definition that replaces `old`, with the secrets that `fields` masks or leaves out.
    pub(super) fn next_version(
        &self,
        kind: DefinitionKind,
        name: &str,
        mut fields: Fields,
        old: Option<&Definition>,
        snapshot: &Snapshot,
    ) -> Result<Definition> {
        let old_fields = old.map(|old| &old.fields);
        let settings = &snapshot.catalog.settings;
        let (label, unmasked) = match kind {
            DefinitionKind::Agent => (name, Ok(())),
            DefinitionKind::Settings => ("settings", write_only::unmask_only(&mut fields, old_fields, settings)),
            DefinitionKind::Tool | DefinitionKind::Webhook => {
                (name, write_only::carry_over(&mut fields, old_fields, settings))
            }
        };
        unmasked.map_err(|faults| Faults(named(label, faults).collect()))?;
        Ok(self.replacement(kind, name, fields, old, snapshot))
    }

    /// The definition that replaces `old`, with exactly these fields. A signing secret that it replaces goes on signing
    /// for the overlap period.
    pub(super) fn replacement(
        &self,
        kind: DefinitionKind,
        name: &str,
        fields: Fields,
        old: Option<&Definition>,
        snapshot: &Snapshot,
    ) -> Definition {
        let field = if kind == DefinitionKind::Settings { "webhook_secret" } else { "secret" };
        let same_origin = match kind {
            DefinitionKind::Agent => false,
            DefinitionKind::Settings => true,
            DefinitionKind::Tool | DefinitionKind::Webhook => {
                old.is_some_and(|old| write_only::have_same_origin(&old.fields, &fields, &snapshot.catalog.settings))
            }
        };
        let overlap = Duration::from_secs(u64::from(snapshot.catalog.settings.secret_overlap_hours()) * 3600);
        let mut retired = Vec::new();
        // A list is a rotation that the tenant runs by hand.
        if same_origin && let (Some(old), Some(Value::String(secret))) = (old, fields.get(field)) {
            let replaced = old.fields.get(field).map(|old| old.get(0).unwrap_or(old)).and_then(Value::as_str);
            retired.extend(replaced.map(|secret| Retired { secret: secret.to_owned(), until: now() + overlap }));
            retired.extend(old.retired.iter().cloned());
            retired.retain(|earlier| earlier.until > now() && earlier.secret != *secret && !earlier.secret.is_empty());
            retired.truncate(MOST_RETIRED);
        }
        let position = old.map_or_else(|| self.store().new_id(), |old| old.position);
        Definition { kind, name: name.to_owned(), position, fields, retired }
    }

    /// Stores the edit that `change` makes of the latest definitions, making it again if another node got there first.
    pub(super) async fn edit(
        &self,
        change: impl Fn(&Self, &Snapshot) -> Result<Edit> + Send + Sync + 'static,
    ) -> Result<()> {
        let _editing = self.lock_for_editing().await;
        let change = Arc::new(change);
        loop {
            let snapshot = self.snapshot().await?;
            let revision = snapshot.revision;
            let tenant = self.clone();
            let change = change.clone();
            let prepare = move || -> Result<_> {
                let edit = change(&tenant, &snapshot)?;
                Ok((compile_edit(&snapshot.compiled, &edit)?, tenant.scope().seal(edit)))
            };
            let (draft, edit) = self.heavy(prepare).await?;
            self.outbound().heavy.pace(edit.bytes()).await;
            let retention_days = draft.catalog.settings.retention_days();
            self.keep_compilation(draft);
            if self.scope().edit(revision, edit, retention_days).await? {
                return Ok(());
            }
        }
    }

    /// What [`edit`](Self::edit) would make of these definitions, or refuse, with nothing stored.
    pub(super) async fn try_edit(&self, snapshot: &Snapshot, edit: &Edit) -> Result<Arc<Compiled>> {
        let current = snapshot.compiled.clone();
        let edit = Edit { put: edit.put.clone(), remove: edit.remove.clone() };
        self.heavy(move || compile_edit(&current, &edit)).await
    }
}

/// Compiles the definitions as `edit` would leave them, with every check that a tools file gets, and stores nothing.
///
/// A fault that another definition had already does not stand in the way.
pub(super) fn compile_edit(current: &Compiled, edit: &Edit) -> Result<Arc<Compiled>> {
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
    for new in edit.put.iter().filter(|new| new.kind == DefinitionKind::Agent) {
        if let Some(agent) = draft.catalog.agents.get(&new.name) {
            links.check_agent(&new.name, agent, &Place::default().at(&new.name));
        }
    }
    faults.extend(links.faults);
    Ok(faults.or(draft)?)
}

/// Refuses settings that would send stored secrets to another origin, as a new `defaults.url` can.
pub(super) fn check_secrets_stay(patch: &Fields, settings: &Definition, current: &Compiled) -> Result<()> {
    // Compiling the edit reports the faults of settings that do not load.
    let Ok(after) = load::settings(settings.fields.clone(), &[], &current.file.settings) else { return Ok(()) };
    let mut faults = Faults::default();
    if write_only::moves_default_secrets(patch, &settings.fields, &current.catalog.settings, &after) {
        let problem = "this change takes requests to another origin, and the secrets here cannot follow; give each in \
            full, or remove it with null";
        faults.add(Place::default().at("settings").at("defaults"), problem);
    }
    for tool in current.definitions.values().filter(|stored| stored.kind == DefinitionKind::Tool) {
        if write_only::moves_secrets(&tool.fields, &current.catalog.settings, &after) {
            let problem = "this change takes the tool to another origin, and its own secrets cannot follow; first \
                remove them or give it a `url`, or apply a tools file";
            faults.add(Place::default().at(&tool.name), problem);
        }
    }
    Ok(faults.or(())?)
}

fn check_limits(definitions: &Definitions, current: &Compiled) -> Result<()> {
    let count = |kind| definitions.keys().filter(|(other, _)| *other == kind).count();
    let bytes: usize = definitions.values().map(|definition| json::bytes(&definition.fields).len()).sum();
    let is_within = count(DefinitionKind::Tool) + current.file.tools().len() <= MAX_TOOLS
        && count(DefinitionKind::Agent) + current.file.agents.len() <= MAX_AGENTS
        && count(DefinitionKind::Webhook) + current.file.webhooks.len() <= MAX_WEBHOOKS
        && bytes <= MOST_BYTES;
    let most = format!("{MAX_TOOLS} tools, {MAX_AGENTS} agents, {MAX_WEBHOOKS} webhooks and {} MiB", MOST_BYTES >> 20);
    if is_within { Ok(()) } else { Err(invalid(format!("a tenant has at most {most} of definitions"))) }
}
