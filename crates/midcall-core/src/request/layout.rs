//! Where each argument goes when there is no wrapper around them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::query::{Pairs, Styling};
use crate::json;
use crate::outcome::{Code, Failure};
use crate::spec::{Encoding, Location, Style};
use crate::template::{Structure, Values};

#[derive(Debug)]
pub struct Placement {
    pub location: Location,
    pub name: String,
    pub styling: Option<Styling>,
}

#[derive(Debug)]
pub struct Layout {
    pub placed: BTreeMap<String, Placement>,
    /// Arguments that a template already puts somewhere.
    pub taken: BTreeSet<String>,
    /// Where the others go.
    pub rest: Location,
    pub template: Option<Structure>,
    pub encoding: Encoding,
}

impl Layout {
    /// The arguments bound for `location`, under the names that the API knows.
    pub fn going_to<'a>(
        &'a self,
        location: Location,
        values: Values<'a>,
    ) -> impl Iterator<Item = (&'a str, &'a Value, Option<Styling>)> {
        values.arguments.iter().filter_map(move |(argument, value)| match self.placed.get(argument) {
            Some(placement) => {
                (placement.location == location).then_some((placement.name.as_str(), value, placement.styling))
            }
            None => {
                // An undeclared argument must not pose as a renamed one.
                let claimed =
                    || self.placed.values().any(|other| other.location == location && other.name == *argument);
                (self.rest == location && !self.taken.contains(argument) && !claimed()).then_some((
                    argument.as_str(),
                    value,
                    None,
                ))
            }
        })
    }

    pub fn has_body(&self) -> bool {
        self.rest == Location::Body
            || self.template.is_some()
            || self.placed.values().any(|placed| placed.location == Location::Body)
    }

    pub fn body(&self, values: Values) -> Result<String, Failure> {
        let mut body = self.template.as_ref().map(|template| template.fill(values)).transpose()?.flatten();
        let body = body.get_or_insert_with(|| Value::Object(Map::new()));
        for (name, value, _) in self.going_to(Location::Body, values) {
            let misfit = || {
                Failure::new(
                    Code::InvalidArguments,
                    format!("`{}` has no place in this tool's request.", json::prefix(name, 64)),
                )
            };
            body.as_object_mut().ok_or_else(misfit)?.entry(name).or_insert_with(|| value.clone());
        }
        body.sort_all_objects();
        if self.encoding == Encoding::Json {
            return Ok(json::text(body));
        }
        let mut form = Pairs::default();
        for (name, value) in body.as_object().into_iter().flatten() {
            let placed = self.placed.values().find(|placed| placed.location == Location::Body && placed.name == *name);
            match placed.and_then(|placed| placed.styling) {
                Some(styling) if styling.style != Style::Form || !styling.explode => {
                    form.add(name, value, Some(styling))?
                }
                _ => form.add_nested(name, value, false)?,
            }
        }
        Ok(form.text)
    }
}
