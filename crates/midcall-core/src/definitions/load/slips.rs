//! Variables that are one slip from a known one.
//!
//! A runtime may give a call any variable, so an unknown name is no fault by itself, and only `midcall check` looks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::variables::each_variable;
use crate::catalog::Catalog;
use crate::fault::{Faults, Place};
use crate::time::CLOCK_VARIABLES;
use crate::tool::Tool;

/// Shorter names are too often one letter from another word.
const SHORTEST: usize = 5;
/// Each unknown name is compared with at most this many.
const MOST_KNOWN: usize = 2000;

/// `place_of` says where a tool was written.
pub(super) fn check(catalog: &Catalog, place_of: impl Fn(&Tool) -> Place, faults: &mut Faults) {
    let defaults = Value::Object(catalog.settings.defaults.clone());
    let definitions = catalog.tools().iter().map(|tool| &tool.definition).chain([&defaults]);
    let set_by_tools = definitions.filter_map(|tool| tool["response_vars"].as_array()).flatten();
    let known: BTreeSet<_> = (set_by_tools.filter_map(|variable| variable["name"].as_str()).map(str::trim))
        .chain(catalog.agents.values().flat_map(|agent| agent.vars.keys()).map(String::as_str))
        .chain(["call_id", "from_number", "to_number"])
        .chain(CLOCK_VARIABLES)
        .collect();
    let mut check_name = |name: &str, place: &Place| {
        if !known.contains(name)
            && let Some(meant) = known.iter().take(MOST_KNOWN).find(|other| is_slip(name, other))
        {
            faults.add(place.clone(), format!("nothing here sets the variable `{name}`; did you mean `{meant}`?"));
        }
    };
    each_variable(&defaults, &Place::default().at("defaults"), &mut check_name);
    for tool in catalog.tools() {
        let place = place_of(tool);
        each_variable(&tool.definition, &place, &mut check_name);
        for rule in tool.guard.iter().flat_map(|guard| &guard.rules) {
            let place = place.at("guard").at("rules").at(rule.position).at("check");
            rule.check.names.variables.iter().for_each(|name| check_name(name, &place));
        }
    }
}

/// Names that differ by a digit or a plural's `s`, as `phone2` and `slots` do, are meant to differ.
fn is_slip(name: &str, known: &str) -> bool {
    if name.len().abs_diff(known.len()) > 1 || name.len() > 64 {
        return false;
    }
    let stem = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "").trim_end_matches('s').to_owned();
    let is_one_edit_away =
        || known.len() >= SHORTEST && strsim::osa_distance(&name.to_lowercase(), &known.to_lowercase()) == 1;
    name.eq_ignore_ascii_case(known) || (is_one_edit_away() && stem(name) != stem(known))
}
