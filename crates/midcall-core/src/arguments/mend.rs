//! One walk over the arguments that mends slips with one meaning and finds undeclared keys.

use std::ops::BitOr;

use serde_json::Value;

use super::convert::{self, Types};
use super::explain;
use super::graph::{Graph, NodeId, ROOT};
use crate::fault::Place;
use crate::json;

struct Walk<'g> {
    graph: &'g Graph,
    /// Arguments that are valid as they stand are never reinterpreted.
    convert: bool,
    /// Each with its place, innermost step first.
    undeclared: Vec<(Vec<String>, String)>,
}

/// Gives a problem for each undeclared key.
pub fn mend(graph: &Graph, arguments: &mut Value, convert: bool) -> Vec<String> {
    let mut walk = Walk { graph, convert, undeclared: Vec::new() };
    walk.visit(arguments, &[ROOT], 0);
    let problem = |(steps, allowed): (Vec<String>, String)| {
        explain::undeclared(&Place(steps.into_iter().rev().collect()), &allowed)
    };
    walk.undeclared.into_iter().map(problem).collect()
}

impl Walk<'_> {
    fn types(&self, ids: &[NodeId]) -> Types {
        let stated = ids.iter().map(|id| self.graph.nodes[*id].types()).filter(|types| *types != Types::ANY);
        stated.reduce(BitOr::bitor).unwrap_or(Types::ANY)
    }

    fn visit(&mut self, value: &mut Value, ids: &[NodeId], depth: usize) {
        if ids.is_empty() || depth > json::MAX_DEPTH {
            return;
        }
        let types = self.types(ids);
        if self.convert {
            convert::fit(value, types);
        } else if value.is_number() && !types.admits(value) {
            // JSON Schema counts 5.0 as an integer, but many endpoints do not.
            convert::fit(value, types & Types::INTEGER);
        }
        let (graph, family) = (self.graph, self.graph.family(ids));
        let mut children = Vec::new();
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    children.clear();
                    children.extend(family.clone().filter_map(|node| node.item(index)));
                    self.descend(item, &mut children, depth, &index);
                }
            }
            Value::Object(fields) => fields.retain(|key, field| {
                children.clear();
                children.extend(family.clone().flat_map(|node| node.declaring(key)));
                if children.is_empty() && !graph.allows_key(ids, key) {
                    if self.undeclared.len() < explain::MOST {
                        let allowed = explain::list(family.clone().flat_map(|node| node.properties.keys()));
                        self.undeclared.push((vec![json::prefix(key, 64).to_owned()], allowed));
                    }
                    return true;
                }
                if children.is_empty() {
                    children.extend(family.clone().filter_map(|node| node.additional));
                }
                let stray_null = self.convert && field.is_null() && !self.allows_null(&children);
                if stray_null && !ids.iter().any(|id| graph.nodes[*id].required.contains(key)) {
                    return false;
                }
                self.descend(field, &mut children, depth, key);
                true
            }),
            _ => {}
        }
    }

    fn allows_null(&self, ids: &[NodeId]) -> bool {
        self.types(ids).has(Types::NULL)
    }

    fn descend(&mut self, value: &mut Value, ids: &mut Vec<NodeId>, depth: usize, step: &dyn ToString) {
        ids.sort_unstable();
        ids.dedup();
        let known = self.undeclared.len();
        self.visit(value, ids, depth + 1);
        for (steps, _) in &mut self.undeclared[known..] {
            steps.push(step.to_string());
        }
    }
}
