//! The requests that a tool with `steps` makes, in their order, and which variables each rests on.

use std::collections::BTreeMap;

use crate::catalog::{Catalog, MAX_NESTED_STEPS};
use crate::tool::Tool;

/// Definitions are checked for cycles, but one can change in the middle of a call.
pub const DEEPEST: usize = 8;

/// A step, at any depth, that has no steps of its own.
pub struct Planned<'c> {
    pub tool: &'c Tool,
    /// The variables that the sequence passes it.
    passed: Vec<&'c str>,
}

pub struct Plan<'c>(pub Vec<Planned<'c>>);

impl<'c> Plan<'c> {
    pub fn of(tool: &'c Tool, catalog: &'c Catalog) -> Self {
        let mut plan = Self(Vec::new());
        plan.add_steps(tool, &[], 0, catalog);
        plan
    }

    fn add_steps(&mut self, sequence: &'c Tool, passed: &[&'c str], depth: usize, catalog: &'c Catalog) {
        for step in &sequence.steps {
            let has_room = depth < DEEPEST && self.0.len() < MAX_NESTED_STEPS;
            let Some(tool) = catalog.tool(&step.tool).filter(|_| has_room) else { continue };
            let passed: Vec<_> = passed.iter().copied().chain(step.defining_variables(tool)).collect();
            if tool.steps.is_empty() {
                self.0.push(Planned { tool, passed });
            } else {
                self.add_steps(tool, &passed, depth + 1, catalog);
            }
        }
    }

    /// For each step, the variables from outside the sequence that it rests on. `named` gives a tool's own.
    ///
    /// One that an earlier step sets stands for those that that step rests on. One that a later step sets counts for
    /// nothing: in `[cancel {{booking}}, book]`, it is whichever booking is the latest.
    pub fn outside_variables(&self, named: impl Fn(&'c Tool) -> Vec<&'c str>) -> Vec<Vec<&'c str>> {
        let mut set_from: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        let mut of_steps = Vec::new();
        for (index, step) in self.0.iter().enumerate() {
            let mut outside = Vec::new();
            for name in named(step.tool).into_iter().chain(step.passed.iter().copied()) {
                match set_from.get(name) {
                    Some(sources) => outside.extend(sources),
                    None if self.is_set_after(index, name) => {}
                    None => outside.push(name),
                }
            }
            outside.sort_unstable();
            outside.dedup();
            set_from.extend(step.tool.reading.variables.iter().map(|(name, _)| (name.as_str(), outside.clone())));
            of_steps.push(outside);
        }
        of_steps
    }

    /// Whether a step uses the variable before a later one sets it.
    pub fn replaces(&self, variable: &str) -> bool {
        let uses =
            |step: &Planned| step.passed.contains(&variable) || step.tool.needs.iter().any(|name| name == variable);
        self.0.iter().position(uses).is_some_and(|index| self.is_set_after(index, variable))
    }

    fn is_set_after(&self, index: usize, variable: &str) -> bool {
        self.0.iter().skip(index + 1).any(|later| later.tool.reading.variables.iter().any(|(name, _)| name == variable))
    }
}
