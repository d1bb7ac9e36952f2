//! A tool's `steps`, `reconcile`, `across_calls` and `prefetch`. The tools that they name are checked once all are loaded.

use std::time::Duration;

use serde_json::{Map, Value};

use super::Loader;
use crate::arguments::Parameters;
use crate::fault::Place;
use crate::path::Path;
use crate::spec;
use crate::template::{Part, Scope, Structure, Template};
use crate::time::is_clock_variable;
use crate::tool::{AcrossCalls, Mapping, Prefetch, Reconcile, Step};

const MOST_STEPS: usize = 20;
const MOST_PREFETCHES: usize = 5;
const FOUND_INPUTS: [&str; 3] = ["body", "args", "sent_at"];

impl Loader<'_> {
    pub(super) fn steps(&mut self, spec: &spec::Tool, parameters: &Parameters, place: &Place) -> Vec<Step> {
        let Some(written) = spec.steps.clone() else { return Vec::new() };
        if written.is_empty() {
            self.faults.add(place.clone(), "this needs at least one step");
        }
        let mut steps = Vec::new();
        for (index, step) in self.within_limit(written, MOST_STEPS, place.clone()).into_iter().enumerate() {
            let mapping = self.mapping(step.arguments, parameters, &place.at(index).at("arguments"));
            steps.extend(mapping.map(|mapping| Step { tool: step.tool.trim().into(), mapping }));
        }
        steps
    }

    pub(super) fn reconcile(&mut self, spec: &spec::Tool, parameters: &Parameters, place: &Place) -> Option<Reconcile> {
        let spec::Reconcile { tool, arguments, found } = spec.reconcile.clone()?;
        let mapping = self.mapping(arguments, parameters, &place.at("arguments"));
        let found = self.expression(&found, &FOUND_INPUTS, parameters, &place.at("found"));
        Some(Reconcile { tool: tool.trim().into(), mapping: mapping?, found: found? })
    }

    pub(super) fn across_calls(&mut self, spec: &spec::Tool, place: &Place) -> Option<AcrossCalls> {
        let spec::AcrossCalls { by, minutes } = spec.across_calls.as_ref()?;
        let by = self.faults.note(place.at("by"), Template::parse(by.trim(), Scope::WITH_ARGUMENTS))?;
        // Text that is the same for strangers would give one caller another's booking.
        let names_caller = by.variables().any(|name| !is_clock_variable(name) && name != "to_number");
        let has_fallback = by.0.iter().any(|part| matches!(part, Part::Variable { fallback: Some(_), .. }));
        if !names_caller || has_fallback || by.arguments().next().is_some() {
            let problem = "this must say who the caller is with a variable and no fallback, as in \"{{patient_id}}\"";
            self.faults.add(place.at("by"), problem);
        }
        Some(AcrossCalls { by, lasts: Duration::from_mins(minutes.unwrap_or(60).into()) })
    }

    pub(super) fn prefetch(&mut self, spec: &spec::Tool, place: &Place) -> Vec<Prefetch> {
        let written = self.within_limit(spec.prefetch.clone().unwrap_or_default(), MOST_PREFETCHES, place.clone());
        let compile = |(index, spec::Prefetch { tool, argument, each, max })| {
            let each = self.faults.note(place.at(index).at("each"), Path::parse(&each))?;
            let max = max.map_or(5, |max| max as usize);
            Some(Prefetch { tool: tool.trim().into(), argument: argument.trim().into(), each, max })
        };
        written.into_iter().enumerate().filter_map(compile).collect()
    }

    fn mapping(
        &mut self,
        written: Option<Map<String, Value>>,
        parameters: &Parameters,
        place: &Place,
    ) -> Option<Mapping> {
        let written = Value::Object(written.unwrap_or_default());
        let structure = self.faults.note(place.clone(), Structure::parse(&written, Scope::WITH_ARGUMENTS))?;
        for name in structure.templates().into_iter().flat_map(Template::arguments) {
            self.check_argument(name, parameters, place);
        }
        Some(Mapping(structure))
    }
}
