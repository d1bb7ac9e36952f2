//! The requests that a tool with `steps` makes, in their order, and which variables each rests on.

use std::collections::BTreeMap;

use crate::catalog::{Catalog, MAX_NESTED_STEPS};
use crate::template::Template;
use crate::tool::Tool;

/// Definitions are checked for cycles, but one can change in the middle of a call.
pub const DEEPEST: usize = 8;

/// For each argument, the variables that it is made from.
type Sources<'c> = BTreeMap<&'c str, Vec<&'c str>>;

/// A step, at any depth, that has no steps of its own.
pub struct Planned<'c> {
    pub tool: &'c Tool,
    /// The variables in those of its arguments that are part of its identity.
    pub in_identity: Vec<&'c str>,
    /// All that are passed to it, or to a sequence around it.
    pub passed: Vec<&'c str>,
}

pub struct Plan<'c>(pub Vec<Planned<'c>>);

impl<'c> Plan<'c> {
    pub fn of(tool: &'c Tool, catalog: &'c Catalog) -> Self {
        let mut plan = Self(Vec::new());
        plan.add_steps(tool, &Sources::new(), 0, catalog);
        plan
    }

    fn add_steps(&mut self, sequence: &'c Tool, given: &Sources<'c>, depth: usize, catalog: &'c Catalog) {
        let sources_of = |template: &'c Template| {
            let in_arguments = template.arguments().filter_map(|name| given.get(name)).flatten().copied();
            template.variables().chain(in_arguments)
        };
        for step in &sequence.steps {
            let has_room = depth < DEEPEST && self.0.len() < MAX_NESTED_STEPS;
            let Some(tool) = catalog.tool(&step.tool).filter(|_| has_room) else { continue };
            let of_argument = |templates: Vec<_>| distinct(templates.into_iter().flat_map(sources_of).collect());
            let sources: Sources = step.templates().map(|(name, templates)| (name, of_argument(templates))).collect();
            let first = self.0.len();
            if tool.steps.is_empty() {
                let counts =
                    |name: &str| tool.rules.arguments.as_ref().is_none_or(|own| own.iter().any(|own| own == name));
                let in_identity = sources.iter().filter(|(name, _)| counts(name)).flat_map(|(_, names)| names.clone());
                self.0.push(Planned { tool, in_identity: in_identity.collect(), passed: Vec::new() });
            } else {
                self.add_steps(tool, &sources, depth + 1, catalog);
            }
            self.0.iter_mut().skip(first).for_each(|planned| planned.passed.extend(sources.values().flatten()));
        }
    }

    /// For each step, the variables from outside the sequence that it rests on. `named` gives those that it uses.
    ///
    /// One that an earlier step sets stands for those that that step rests on. One that a later action sets counts
    /// for nothing: in `[cancel {{booking}}, book]`, it is whichever booking is the latest.
    pub fn outside_variables(&self, named: impl Fn(&Planned<'c>) -> Vec<&'c str>) -> Vec<Vec<&'c str>> {
        let mut set_from: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        let mut of_steps = Vec::new();
        for (index, step) in self.0.iter().enumerate() {
            let mut outside = Vec::new();
            for name in named(step) {
                match set_from.get(name) {
                    Some(sources) => outside.extend(sources),
                    None if self.later_setters(index, name).next().is_some() => {}
                    None => outside.push(name),
                }
            }
            let outside = distinct(outside);
            set_from.extend(step.tool.reading.variables.iter().map(|(name, _)| (name.as_str(), outside.clone())));
            of_steps.push(outside);
        }
        of_steps
    }

    /// The actions that set the variable after a step has used it.
    pub fn replacers(&self, variable: &str) -> Vec<&'c Tool> {
        let uses =
            |step: &Planned| step.passed.contains(&variable) || step.tool.needs.iter().any(|name| name == variable);
        self.0.iter().position(uses).into_iter().flat_map(|index| self.later_setters(index, variable)).collect()
    }

    fn later_setters(&self, index: usize, variable: &str) -> impl Iterator<Item = &'c Tool> {
        let setters = self.0.iter().skip(index + 1).filter(move |later| later.tool.reading.sets(variable));
        setters.map(|setter| setter.tool).filter(|tool| tool.effect().is_action())
    }
}

fn distinct(mut names: Vec<&str>) -> Vec<&str> {
    names.sort_unstable();
    names.dedup();
    names
}
