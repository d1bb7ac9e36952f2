//! The requests that a tool with `steps` makes, in their order: the arguments of each, and the variables that it rests on.

use std::collections::BTreeMap;

use crate::call::CallState;
use crate::catalog::{Catalog, MAX_NESTED_STEPS};
use crate::spec::Effect;
use crate::template::{Arguments, Template};
use crate::tool::{Step, Tool};

/// Definitions are checked for cycles, but one can change in the middle of a call.
pub const DEEPEST: usize = 8;
/// Stands for a value that is not known yet, to see what it would change.
pub const UNKNOWN_VALUE: &str = "\0";

/// A sequence's steps at every depth and in their order, but for the first so many that are `done`. Each comes with
/// what `hand_down` makes for it of what its own sequence was `given`.
fn walk<'c, T>(
    sequence: &'c Tool,
    done: usize,
    given: &T,
    catalog: &'c Catalog,
    hand_down: &impl Fn(&'c Tool, &'c Step, &T) -> T,
) -> Vec<(&'c Tool, T)> {
    let steps_of = |sequence: &'c Tool, done: usize, given: &T, depth: usize| -> Vec<_> {
        let found = |step: &'c Step| Some((&**catalog.tool(&step.tool)?, hand_down(sequence, step, given), depth));
        sequence.steps.iter().skip(done).rev().filter(|_| depth <= DEEPEST).filter_map(found).collect()
    };
    let (mut walked, mut unread) = (Vec::new(), steps_of(sequence, done, given, 1));
    while let Some((tool, given, depth)) = unread.pop().filter(|_| walked.len() < MAX_NESTED_STEPS) {
        unread.extend(steps_of(tool, 0, &given, depth + 1));
        walked.push((tool, given));
    }
    walked
}

/// A tool and its steps in their order, each with its arguments as far as they are known before any has run.
pub fn foreseen<'c>(
    tool: &'c Tool,
    arguments: &Arguments,
    call: &CallState,
    catalog: &'c Catalog,
) -> Vec<(&'c Tool, Arguments)> {
    [(tool, arguments.clone())].into_iter().chain(steps_left(tool, 0, arguments, call, catalog)).collect()
}

/// The same for the steps of a sequence that come after the first so many.
pub fn steps_left<'c>(
    sequence: &'c Tool,
    done: usize,
    arguments: &Arguments,
    call: &CallState,
    catalog: &'c Catalog,
) -> Vec<(&'c Tool, Arguments)> {
    walk(sequence, done, arguments, catalog, &|sequence, step, arguments| {
        step.known_arguments(&sequence.with_hidden(arguments, call), call)
    })
}

/// The variables that reach a step.
#[derive(Default)]
struct Inputs<'c> {
    /// For each argument, those that it is made from.
    sources: BTreeMap<&'c str, Vec<&'c str>>,
    /// All that are passed to it, or to a sequence around it.
    passed: Vec<&'c str>,
}

impl<'c> Inputs<'c> {
    /// From a sequence's, those of one of its steps.
    fn for_step(&self, step: &'c Step) -> Self {
        let sources_of = |template: &'c Template| {
            let in_arguments = template.arguments().filter_map(|name| self.sources.get(name)).flatten().copied();
            template.variables().chain(in_arguments)
        };
        let of_argument = |templates: Vec<_>| distinct(templates.into_iter().flat_map(sources_of).collect());
        let sources: BTreeMap<_, _> =
            step.templates().map(|(name, templates)| (name, of_argument(templates))).collect();
        let passed = distinct(self.passed.iter().chain(sources.values().flatten()).copied().collect());
        Self { sources, passed }
    }
}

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
        let steps = walk(tool, 0, &Inputs::default(), catalog, &|_, step, inputs| inputs.for_step(step));
        let planned = |(tool, Inputs { sources, passed }): (&'c Tool, Inputs<'c>)| {
            let in_identity = sources.into_iter().filter(|(name, _)| tool.is_in_identity(name));
            Planned { tool, in_identity: in_identity.flat_map(|(_, variables)| variables).collect(), passed }
        };
        Self(steps.into_iter().filter(|(tool, _)| tool.steps.is_empty()).map(planned).collect())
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

    pub fn has_once(&self) -> bool {
        self.0.iter().any(|step| step.tool.effect() == Effect::Once)
    }

    /// Whether the variable is part of the identity of a `once` step.
    pub fn identifies_a_once(&self, variable: &str) -> bool {
        let mut onces = self.0.iter().filter(|step| step.tool.effect() == Effect::Once);
        onces.any(|step| {
            step.in_identity.contains(&variable) || step.tool.rules.variables.iter().any(|name| name == variable)
        })
    }

    /// As in `[cancel, book]`, which may free the very booking that it then makes.
    pub fn undoes_a_later_step(&self) -> bool {
        let follows_its_undo = |(index, step): (usize, &Planned)| {
            self.0[..index].iter().any(|earlier| step.tool.undos.iter().any(|undo| undo.tool == earlier.tool.name))
        };
        self.0.iter().enumerate().any(follows_its_undo)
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
