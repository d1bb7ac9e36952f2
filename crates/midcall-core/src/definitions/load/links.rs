//! Faults that show only when a tenant's tools are seen together.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::{Agent, Catalog, MAX_NESTED_STEPS, MAX_TOOLS};
use crate::fault::{Faults, Place, suggestion};
use crate::spec::Effect;
use crate::tool::{Mapping, Tool};
use crate::{call, json};

/// Checks what each tool says of the others.
pub struct Links<'a> {
    catalog: &'a Catalog,
    /// Tools that did not load. Naming one is no further fault.
    faulty: BTreeSet<&'a str>,
    pub faults: Faults,
}

/// One tool's mention of another.
struct Mention<'a> {
    tool: &'a str,
    /// Within the tool that makes it.
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Open,
    Done,
}

impl<'a> Links<'a> {
    /// `faulty` are the names of tools that are defined, but are not in the catalog.
    pub fn new(catalog: &'a Catalog, faulty: BTreeSet<&'a str>) -> Self {
        Self { catalog, faulty, faults: Faults::default() }
    }

    /// `place_of` says where a tool was written.
    pub fn check_tools(&mut self, place_of: impl Fn(&Tool) -> Place) {
        let before = self.faults.0.len();
        self.check_cycles(runs_of, "these tools run one another in a circle", &place_of);
        let has_no_cycle = self.faults.0.len() == before;
        self.check_cycles(awaits_of, "each of these tools must come after the next", &place_of);
        for tool in self.catalog.tools() {
            let place = place_of(tool);
            self.check_undos(tool, &place.at("undone_by"));
            self.check_guard(tool, &place.at("guard"));
            self.check_steps(tool, &place);
            self.check_reads(tool, &place);
            if has_no_cycle && self.count_steps(tool, &mut { MAX_NESTED_STEPS }).is_none() {
                let problem = format!("a tool may run at most {MAX_NESTED_STEPS} steps, counting its steps' own");
                self.faults.add(place.at("steps"), problem);
            }
        }
    }

    /// Checks an agent's name, variables and tools. `place` is where it was written.
    pub fn check_agent(&mut self, name: &str, agent: &Agent, place: &Place) {
        if !call::is_call_id(name) {
            self.faults.add(place.clone(), "an agent's name is 1 to 128 of the characters A-Z a-z 0-9 . _ : -");
        }
        let patch = call::CallPatch { vars: Some(agent.vars.clone()), ..Default::default() };
        self.faults.note(place.at("vars"), call::CallState::default().patch(patch));
        let mut listed = BTreeSet::new();
        for (index, tool) in agent.tools.iter().enumerate().take(MAX_TOOLS + 1) {
            let place = place.at("tools").at(index);
            if self.find(tool, &place).is_some() && !listed.insert(tool) {
                self.faults.add(place, format!("`{tool}` is listed twice"));
            }
        }
    }

    /// A misspelt `undone_by` would tell a caller that a cancelled booking still stands.
    fn check_undos(&mut self, tool: &Tool, place: &Place) {
        for (index, undo) in tool.undos.iter().enumerate() {
            let Some(other) = self.find(&undo.tool, place) else { continue };
            for name in undo.by.iter().flatten() {
                self.check_argument(other, name, &place.at(index).at("by"));
            }
        }
    }

    fn check_guard(&mut self, tool: &Tool, place: &Place) {
        let Some(guard) = &tool.guard else { return };
        for (index, name) in guard.after.iter().enumerate() {
            self.find(name, &place.at("after").at(index));
        }
        for offered in &guard.from {
            for source in &offered.sources {
                self.find(&source.tool, &place.at("from").at(&offered.key));
            }
        }
        for rule in &guard.rules {
            for name in &rule.check.names.results {
                self.find(name, &place.at("rules").at(rule.position).at("check"));
            }
        }
    }

    fn check_steps(&mut self, tool: &Tool, place: &Place) {
        for (index, step) in tool.steps.iter().enumerate() {
            let place = place.at("steps").at(index);
            if let Some(other) = self.find(&step.tool, &place.at("tool")) {
                self.check_mapping(other, &step.mapping, &place.at("arguments"));
            }
        }
        if tool.declares_effect && tool.effect() == Effect::Read && self.catalog.effect_of(tool).is_action() {
            self.faults.add(place.at("effect"), "one of its `steps` is an action, so this tool is not a read");
        }
        if tool.trigger.is_some() && self.catalog.confirms(tool) {
            self.faults.add(place.at("execution").at("trigger"), "nobody can answer a `confirm` when a trigger runs");
        }
    }

    /// The reads of `reconcile` and `prefetch`.
    fn check_reads(&mut self, tool: &Tool, place: &Place) {
        if let Some(reconcile) = &tool.reconcile
            && let Some(read) = self.find_read(&reconcile.tool, &place.at("reconcile").at("tool"))
        {
            self.check_mapping(read, &reconcile.mapping, &place.at("reconcile").at("arguments"));
        }
        for (index, prefetch) in tool.prefetch.iter().enumerate() {
            let place = place.at("prefetch").at(index);
            if let Some(read) = self.find_read(&prefetch.tool, &place.at("tool")) {
                self.check_argument(read, &prefetch.argument, &place.at("argument"));
                self.check_required(read, &[&prefetch.argument], &place);
            }
        }
    }

    fn check_mapping(&mut self, tool: &Tool, mapping: &Mapping, place: &Place) {
        let given: Vec<_> = mapping.fields().iter().map(|(name, _)| name.as_str()).collect();
        for name in &given {
            self.check_argument(tool, name, &place.at(name));
            if tool.parameters.is_hidden(name) {
                self.faults.add(place.at(name), format!("`{name}` is a `const`, which `{}` sets itself", tool.name));
            }
        }
        self.check_required(tool, &given, place);
    }

    fn check_required(&mut self, tool: &Tool, given: &[&str], place: &Place) {
        for name in tool.parameters.required().filter(|name| !given.contains(name)).take(self.faults.room()) {
            self.faults.add(place.clone(), format!("`{}` requires the argument `{name}`", tool.name));
        }
    }

    fn check_argument(&mut self, tool: &Tool, name: &str, place: &Place) {
        if !tool.parameters.admits(name) && self.faults.room() > 0 {
            let (nearest, name) = (suggestion(name, tool.parameters.names()), json::prefix(name, 64));
            self.faults.add(place.clone(), format!("`{}` has no argument `{name}`{nearest}", tool.name));
        }
    }

    fn find(&mut self, name: &str, place: &Place) -> Option<&'a Tool> {
        let found = self.catalog.tool(name);
        if found.is_none() && !self.faulty.contains(name) && self.faults.room() > 0 {
            let known = self.catalog.tools().iter().map(|tool| tool.name.as_str()).chain(self.faulty.iter().copied());
            let (nearest, name) = (suggestion(name, known), json::prefix(name, 64));
            self.faults.add(place.clone(), format!("there is no tool `{name}`{nearest}"));
        }
        found.map(|tool| &**tool)
    }

    fn find_read(&mut self, name: &str, place: &Place) -> Option<&'a Tool> {
        let tool = self.find(name, place)?;
        let is_plain_read = !tool.effect().is_action() && tool.steps.is_empty() && !self.catalog.confirms(tool);
        if !is_plain_read {
            let problem = format!("`{name}` must be a read (a GET, or `effect: read`) with no `steps` or `confirm`");
            self.faults.add(place.clone(), problem);
        }
        Some(tool)
    }

    /// None once `left` is used up.
    fn count_steps(&self, tool: &Tool, left: &mut usize) -> Option<()> {
        tool.steps.iter().try_for_each(|step| {
            *left = left.checked_sub(1)?;
            self.catalog.tool(&step.tool).map_or(Some(()), |inner| self.count_steps(inner, left))
        })
    }

    /// Searches depth first, and blames the mention that closes each circle.
    fn check_cycles(
        &mut self,
        mentions_of: fn(&Tool) -> Vec<Mention>,
        problem: &str,
        place_of: &impl Fn(&Tool) -> Place,
    ) {
        let mut visits = BTreeMap::new();
        for first in self.catalog.tools() {
            let mut path = Vec::new();
            if !visits.contains_key(first.name.as_str()) {
                visits.insert(first.name.as_str(), Visit::Open);
                path.push((first, mentions_of(first)));
            }
            while let Some((tool, mentions)) = path.last_mut() {
                let tool = *tool;
                let Some(mention) = mentions.pop() else {
                    visits.insert(&tool.name, Visit::Done);
                    path.pop();
                    continue;
                };
                match (self.catalog.tool(mention.tool), visits.get(mention.tool)) {
                    (Some(next), None) => {
                        visits.insert(&next.name, Visit::Open);
                        path.push((next, mentions_of(next)));
                    }
                    (_, Some(Visit::Open)) => {
                        let names = path.iter().map(|(tool, _)| tool.name.as_str());
                        let circle: Vec<_> = names.skip_while(|name| *name != mention.tool).take(20).collect();
                        let message = format!("{problem}: {}, {}", circle.join(", "), mention.tool);
                        self.faults.add(place_of(tool).join(&mention.place), message);
                    }
                    _ => {}
                }
            }
        }
    }
}

fn runs_of(tool: &Tool) -> Vec<Mention<'_>> {
    let at = |field| Place::default().at(field);
    let steps = tool.steps.iter().enumerate().map(|(index, step)| (&step.tool, at("steps").at(index)));
    let prefetch = tool.prefetch.iter().enumerate().map(|(index, read)| (&read.tool, at("prefetch").at(index)));
    let reconcile = tool.reconcile.iter().map(|reconcile| (&reconcile.tool, at("reconcile")));
    steps.chain(prefetch).chain(reconcile).map(|(tool, place)| Mention { tool, place }).collect()
}

fn awaits_of(tool: &Tool) -> Vec<Mention<'_>> {
    let after = tool.guard.iter().flat_map(|guard| &guard.after);
    after.map(|tool| Mention { tool, place: Place::default().at("guard").at("after") }).collect()
}
