//! One walk over the arguments that mends slips with one meaning and finds undeclared keys.

use serde_json::{Map, Value};

use super::convert::{self, Types};
use super::explain;
use super::graph::{Graph, NodeId, ROOT};
use crate::fault::Place;
use crate::json;

/// What the validator made of the arguments as they were given. Valid ones are never reinterpreted.
#[derive(Clone, Copy, PartialEq)]
pub enum Validity {
    Valid,
    Invalid,
}

struct Walk<'g> {
    graph: &'g Graph,
    validity: Validity,
    undeclared: Vec<Undeclared>,
}

struct Undeclared {
    /// Innermost first, since they are added on the way back up.
    steps: Vec<String>,
    allowed: String,
}

/// Mends the arguments in place, and gives a problem for each undeclared key.
pub fn mend(graph: &Graph, arguments: &mut Value, validity: Validity) -> Vec<String> {
    let mut walk = Walk { graph, validity, undeclared: Vec::new() };
    walk.visit(arguments, &[ROOT], 0);
    let problem =
        |Undeclared { steps, allowed }| explain::undeclared(&Place(steps.into_iter().rev().collect()), &allowed);
    walk.undeclared.into_iter().map(problem).collect()
}

impl Walk<'_> {
    /// `ids` describe `value`.
    fn visit(&mut self, value: &mut Value, ids: &[NodeId], depth: usize) {
        if ids.is_empty() || depth > json::MAX_DEPTH {
            return;
        }
        let types = self.graph.types(ids);
        if self.validity == Validity::Invalid {
            if !convert::fit(value, types) && types.has(Types::ARRAY) {
                self.put_in_list(value, ids);
            }
            self.mend_letter_case(value, ids);
        } else if value.is_number() && !types.admits(value) {
            // JSON Schema counts 5.0 as an integer, but many endpoints do not.
            convert::fit(value, types & Types::INTEGER);
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.descend(item, &self.graph.of_item(ids, index), depth, &index);
                }
            }
            Value::Object(fields) => self.visit_fields(fields, ids, depth),
            _ => {}
        }
    }

    fn visit_fields(&mut self, fields: &mut Map<String, Value>, ids: &[NodeId], depth: usize) {
        let graph = self.graph;
        fields.retain(|key, field| {
            if !graph.allows_key(ids, key) {
                self.note_undeclared(key, ids);
                return true;
            }
            let children = graph.of_field(ids, key);
            let is_optional = || !ids.iter().any(|id| graph.nodes[*id].required.contains(key));
            if self.validity == Validity::Invalid && self.stands_for_absence(field, &children) && is_optional() {
                return false;
            }
            self.descend(field, &children, depth, key);
            true
        });
    }

    fn descend(&mut self, value: &mut Value, ids: &[NodeId], depth: usize, step: &dyn ToString) {
        let known = self.undeclared.len();
        self.visit(value, ids, depth + 1);
        for Undeclared { steps, .. } in &mut self.undeclared[known..] {
            steps.push(step.to_string());
        }
    }

    fn note_undeclared(&mut self, key: &str, ids: &[NodeId]) {
        if self.undeclared.len() < explain::MOST {
            let allowed = explain::list(self.graph.family(ids).flat_map(|node| node.properties.keys()));
            self.undeclared.push(Undeclared { steps: vec![json::prefix(key, 64).to_owned()], allowed });
        }
    }

    /// Null, or blank text, where the schema does not allow it.
    fn stands_for_absence(&self, value: &Value, ids: &[NodeId]) -> bool {
        match value {
            Value::Null => !self.graph.types(ids).has(Types::NULL),
            Value::String(text) if text.is_empty() => self.graph.holds(ids, &|node| node.text.refuses_blank()),
            _ => false,
        }
    }

    /// One value for a list. Text that opens a list is a broken list, not an item.
    fn put_in_list(&self, value: &mut Value, ids: &[NodeId]) {
        let is_no_item = |text: &str| text.is_empty() || text.trim_start().starts_with('[');
        if value.is_null() || value.as_str().is_some_and(is_no_item) {
            return;
        }
        if convert::fit(value, self.graph.types(&self.graph.of_item(ids, 0))) {
            *value = Value::Array(vec![value.take()]);
        }
    }

    /// Takes the one listed value that differs only in letter case, where nothing but a listed value would do.
    fn mend_letter_case(&self, value: &mut Value, ids: &[NodeId]) {
        let Value::String(text) = value else { return };
        if !self.graph.holds(ids, &|node| node.text.is_listed()) {
            return;
        }
        let lower = text.to_lowercase();
        let mut alike = self.graph.family(ids).flat_map(|node| node.text.listed_like(&lower));
        if let Some(listed) = alike.next().filter(|first| alike.all(|other| other == *first)) {
            *text = listed.to_owned();
        }
    }
}
