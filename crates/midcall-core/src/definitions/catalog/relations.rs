//! What a tenant's tools are to one another, worked out once for each catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Catalog;
use crate::call::CallState;
use crate::spec::Effect;
use crate::tool::Tool;

/// How many tools one invocation may run through its steps and theirs.
pub const MAX_NESTED_STEPS: usize = 50;

const ASK_AFTER: &str = "Call this before you ask the caller to confirm: it gives you the question to ask. If they \
    agree, call it again with the same arguments.";

#[derive(Clone, Default)]
pub(super) struct Relations {
    watched: BTreeSet<String>,
    sources: BTreeSet<String>,
    undos: BTreeSet<String>,
    /// For each undo, the `across_calls` tools that it reverses.
    shared_undone: BTreeMap<String, Vec<Arc<Tool>>>,
    /// For each tool with steps, its own name and those of all that it runs.
    runs: BTreeMap<String, Vec<String>>,
}

impl Relations {
    fn of(catalog: &Catalog) -> Self {
        let mut relations = Self::default();
        for tool in catalog.tools() {
            if let Some(guard) = &tool.guard {
                relations.watched.extend(guard.named_tools().iter().cloned());
                relations.sources.extend(guard.sources().map(Into::into));
            }
            for undo in tool.undos.iter().map(|undo| &undo.tool).collect::<BTreeSet<_>>() {
                relations.undos.insert(undo.clone());
                if tool.across_calls.is_some() {
                    relations.shared_undone.entry(undo.clone()).or_default().push(tool.clone());
                }
            }
            if !tool.steps.is_empty() {
                relations.runs.insert(tool.name.clone(), reached_by_steps(tool, catalog));
            }
        }
        relations
    }
}

fn reached_by_steps(tool: &Tool, catalog: &Catalog) -> Vec<String> {
    let (mut names, mut next) = (vec![tool.name.clone()], 0);
    while let Some(name) = names.get(next).filter(|_| names.len() <= MAX_NESTED_STEPS) {
        for step in catalog.tool(name).into_iter().flat_map(|tool| &tool.steps) {
            if !names.contains(&step.tool) {
                names.push(step.tool.clone());
            }
        }
        next += 1;
    }
    names
}

impl Catalog {
    /// Whether some guard names this tool.
    pub fn is_watched(&self, name: &str) -> bool {
        self.relations().watched.contains(name)
    }

    /// Whether some guard's `from` or `results` reads this tool's answers.
    pub fn is_source(&self, name: &str) -> bool {
        self.relations().sources.contains(name)
    }

    /// Whether some tool names this one in `undone_by`.
    pub fn is_undo(&self, name: &str) -> bool {
        self.relations().undos.contains(name)
    }

    /// The `across_calls` tools that this one undoes.
    pub fn shared_undone_by(&self, name: &str) -> impl Iterator<Item = &Arc<Tool>> + use<'_> {
        self.relations().shared_undone.get(name).into_iter().flatten()
    }

    /// The tool's own name, and then those of its steps' tools and theirs, each once.
    pub fn runs<'a>(&'a self, tool: &'a Tool) -> &'a [String] {
        let with_steps = if tool.steps.is_empty() { None } else { self.relations().runs.get(&tool.name) };
        with_steps.map_or(std::slice::from_ref(&tool.name), Vec::as_slice)
    }

    /// A tool with steps is an action exactly if one of them is.
    pub fn effect_of(&self, tool: &Tool) -> Effect {
        if tool.steps.is_empty() {
            return tool.effect();
        }
        let acts = self.steps_of(tool).any(|step| step.steps.is_empty() && step.effect().is_action());
        match (acts, tool.effect()) {
            (false, _) => Effect::Read,
            (true, Effect::Read) => Effect::Write,
            (true, declared) => declared,
        }
    }

    /// Whether the tool, or one of its steps, asks the caller first.
    pub fn confirms(&self, tool: &Tool) -> bool {
        let asks = |tool: &Tool| tool.guard.as_ref().is_some_and(|guard| guard.confirms());
        asks(tool) || self.steps_of(tool).any(|step| asks(step))
    }

    /// The description for the model, which says how to use a tool that confirms.
    pub fn describe(&self, tool: &Tool, call: &CallState) -> String {
        let description = tool.description.say(call);
        match (self.confirms(tool), description.trim_end()) {
            (false, _) => description,
            (true, "") => ASK_AFTER.into(),
            (true, own) => format!("{own}\n{ASK_AFTER}"),
        }
    }

    fn steps_of<'a>(&'a self, tool: &'a Tool) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.runs(tool).iter().skip(1).filter_map(|name| self.tool(name))
    }

    fn relations(&self) -> &Relations {
        self.relations.get_or_init(|| Relations::of(self))
    }
}
