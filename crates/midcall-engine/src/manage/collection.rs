//! Finding and showing tools, agents and event endpoints, whether they come from the tools file or from the API.

use midcall_core::id::Id;
use midcall_core::{json, write_only};
use midcall_store::{Definition, DefinitionKind};
use serde_json::Value;

use super::Fields;
use crate::snapshot::Snapshot;
use crate::{Error, Result};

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

impl Collection {
    pub(super) fn kind(self) -> DefinitionKind {
        match self {
            Self::Tools => DefinitionKind::Tool,
            Self::Agents => DefinitionKind::Agent,
            Self::Webhooks => DefinitionKind::Webhook,
        }
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Tools => "tool",
            Self::Agents => "agent",
            Self::Webhooks => "webhook",
        }
    }

    /// The definition of this name in the tools file.
    pub(super) fn in_file(self, snapshot: &Snapshot, name: &str) -> Option<Fields> {
        let file = &snapshot.compiled.file;
        match self {
            Self::Tools => file.tool(name)?.definition.as_object().cloned(),
            Self::Webhooks => file.webhook(name)?.definition.as_object().cloned(),
            Self::Agents => json::value(file.agents.get(name)?).as_object().cloned(),
        }
    }

    /// The definition of this name that the API has stored.
    pub(super) fn stored<'s>(self, snapshot: &'s Snapshot, name: &str) -> Option<&'s Definition> {
        snapshot.compiled.definitions.get(&(self.kind(), name.to_owned())).map(|definition| &**definition)
    }

    /// Refuses a name that the tools file defines.
    pub(super) fn check_writable(self, snapshot: &Snapshot, name: &str) -> Result<()> {
        if self.in_file(snapshot, name).is_none() {
            return Ok(());
        }
        Err(Error::ReadOnly(format!("the {} `{name}` comes from the tools file; change it there", self.noun())))
    }

    /// Each name with its position. A file's come after all that the API has added.
    pub(super) fn newest_first(self, snapshot: &Snapshot) -> Vec<(Id, &String)> {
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

    /// The definition as the API shows it: with its secrets masked, and with the fields that are for reading only.
    pub(super) fn show(self, snapshot: &Snapshot, name: &str) -> Option<Value> {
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
    pub(super) fn strip_shown_fields(self, fields: &mut Fields) -> Option<String> {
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
