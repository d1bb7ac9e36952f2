//! A tool that is still being written: checking it, and trying it, with nothing stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::document::{ParsedFile, Syntax};
use midcall_core::fault::{Fault, Faults, Place};
use midcall_core::spec::Effect;
use midcall_core::{time, tool};
use midcall_store::{DefinitionKind, Edit};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Collection, Fields, invalid};
use crate::snapshot::Snapshot;
use crate::{Call, Error, ModelTool, Result, Tenant};

/// What a person fills in to try a tool.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ToolForm {
    /// The tool's name.
    pub name: String,
    /// The schema that the model sees.
    pub parameters: Value,
    /// The arguments that the definition fills in itself.
    pub hidden: Vec<String>,
    /// The call's variables that the tool or its steps use.
    pub variables: BTreeSet<String>,
    /// What a repeat would do.
    pub effect: Effect,
}

/// What became of a definition's text.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct CheckedDraft {
    /// Empty if it could be saved.
    pub faults: Vec<DraftFault>,
    /// The text as JSON, to save or to try. Null if there are faults.
    pub definition: Option<Fields>,
    /// Null if there are faults.
    pub form: Option<ToolForm>,
}

/// Something wrong with a definition's text.
#[derive(Debug, Serialize, JsonSchema)]
pub struct DraftFault {
    /// Counted from 1. Null for a fault that the draft would cause in another definition.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl ToolForm {
    fn of(catalog: &Catalog, name: &str) -> Result<Self> {
        let tool = catalog.tool(name).ok_or(Error::NotFound("tool"))?;
        let ModelTool { name, parameters, effect, .. } = ModelTool::of(catalog, tool, &CallState::default());
        let steps = catalog.runs(tool).iter().filter_map(|step| catalog.tool(step));
        let is_made_by_midcall = |name: &String| name == "call_id" || time::is_clock_variable(name);
        let needed = steps.chain([tool]).flat_map(|tool| &tool.needs);
        let variables = needed.filter(|name| !is_made_by_midcall(name)).cloned().collect();
        let hidden = tool.parameters.names().filter(|name| tool.parameters.constant_variables(name).is_some());
        Ok(Self { name, parameters, hidden: hidden.map(str::to_owned).collect(), variables, effect })
    }
}

impl From<Faults> for CheckedDraft {
    fn from(faults: Faults) -> Self {
        let shown = |fault: Fault| DraftFault { line: fault.line, message: fault.to_string() };
        Self { faults: faults.0.into_iter().map(shown).collect(), ..Self::default() }
    }
}

impl Tenant {
    /// What to fill in to try one of its tools.
    pub async fn tool_form(&self, name: &str) -> Result<ToolForm> {
        let catalog = self.catalog().await?;
        let name = name.to_owned();
        self.heavy(move || ToolForm::of(&catalog, &name)).await
    }

    /// Checks a tool's definition, in YAML or JSON, as saving it would. It is a new tool unless it `replaces` one.
    pub async fn check_draft(&self, text: String, replaces: Option<&str>) -> Result<CheckedDraft> {
        let (document, definition) = match self.heavy(move || read(&text)).await {
            Ok(read) => read,
            Err(faults) => return Ok(faults.into()),
        };
        let name = Collection::Tools.strip_shown_fields(&mut definition.clone()).unwrap_or_default();
        let is_taken = self.definition(Collection::Tools, &name).await.is_ok();
        let misnamed = match replaces {
            Some(old) if old != name => Some(format!("this must stay `{old}`; for another name, add a new tool")),
            None if is_taken => Some(format!("the tool `{name}` exists already")),
            _ if !tool::is_name(&name) => Some(tool::NAME_RULE.to_owned()),
            _ => None,
        };
        if let Some(message) = misnamed {
            let fault = Fault { line: None, place: Place::default().at("name"), message };
            return Ok(document.with_lines(Faults(vec![fault])).into());
        }
        match self.snapshot_with(definition.clone()).await {
            Ok((snapshot, _)) => {
                let form = Some(ToolForm::of(&snapshot.catalog, &name)?);
                Ok(CheckedDraft { faults: Vec::new(), definition: Some(definition), form })
            }
            Err(Error::Definition(faults)) => Ok(at_their_lines(faults, &name, &document).into()),
            Err(error) => Err(error),
        }
    }

    /// A call whose invocations find this tool as if it had been saved, and the tool's name. Nothing else sees it.
    pub async fn call_with_draft(&self, call_id: &str, definition: Fields) -> Result<(Call, String)> {
        let (snapshot, name) = self.snapshot_with(definition).await?;
        Ok((self.call(call_id).with_draft(Arc::new(snapshot)), name))
    }

    /// The tenant as saving this tool would leave it, with the secrets that it would keep.
    async fn snapshot_with(&self, mut fields: Fields) -> Result<(Snapshot, String)> {
        let name = Collection::Tools.strip_shown_fields(&mut fields).filter(|name| tool::is_name(name));
        let name = name.ok_or_else(|| invalid(tool::NAME_RULE))?;
        // Drafts take turns with edits, so that a tenant compiles one thing at a time.
        let _editing = self.lock_for_editing().await;
        let current = self.snapshot().await?;
        Collection::Tools.check_writable(&current, &name)?;
        let draft = self.next_version(
            DefinitionKind::Tool,
            &name,
            fields,
            Collection::Tools.stored(&current, &name),
            &current,
        )?;
        let compiled = self.try_edit(&current, &Edit { put: vec![draft], ..Edit::default() }).await?;
        let snapshot = Snapshot {
            record: current.record.clone(),
            revision: current.revision,
            keys: Vec::new(),
            client: current.client.clone(),
            catalog: compiled.catalog.clone(),
            compiled,
        };
        Ok((snapshot, name))
    }
}

fn read(text: &str) -> Result<(ParsedFile, Fields), Faults> {
    let syntax = if text.trim_start().starts_with('{') { Syntax::Json } else { Syntax::Yaml };
    let document = ParsedFile::parse(text.as_bytes(), syntax)?;
    let mut faults = Faults::default();
    document.repeated_keys().iter().for_each(|place| faults.add(place.clone(), "this is written twice"));
    let mut value = document.with_lines(faults).or(document.value.clone())?;
    document.restore_digits(&mut value, &Place::default());
    match value {
        Value::Object(fields) => Ok((document, fields)),
        _ => Err(Faults::one(Some(1), "write one tool, as fields such as `name` and `url`")),
    }
}

/// A fault's place begins with its definition's name, which the draft's own text does not have around it.
fn at_their_lines(mut faults: Faults, name: &str, document: &ParsedFile) -> Faults {
    for fault in faults.0.iter_mut().filter(|fault| fault.place.0.first().is_some_and(|first| first == name)) {
        fault.place.0.remove(0);
        fault.line = document.line(&fault.place).or(Some(1));
    }
    faults.0.sort_by_key(|fault| fault.line);
    faults
}
