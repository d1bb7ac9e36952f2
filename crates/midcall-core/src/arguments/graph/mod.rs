//! A schema as a graph with its `$ref`s resolved: which types and keys are allowed where.

mod build;
mod cost;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::BitOr;

use jsonschema::Validator;

use super::Format;
use super::convert::Types;
use super::pattern::{self, Engine};
use super::text::TextRules;

/// Enough for every value of a 1 MiB request to meet a few subschemas.
const MAX_STEPS: usize = 2_000_000;

pub type NodeId = usize;
pub const ROOT: NodeId = 0;

#[derive(Default)]
pub struct Node {
    pub properties: BTreeMap<String, NodeId>,
    pub required: BTreeSet<String>,
    pub patterns: Vec<(Validator, NodeId)>,
    pub additional: Option<NodeId>,
    pub items: Option<NodeId>,
    pub prefix_items: Vec<NodeId>,
    /// This node and every one that describes the same value with it.
    pub family: Vec<NodeId>,
    /// It declares properties, itself or through its family.
    pub declares: bool,
    /// `additionalProperties` is written as true or a schema.
    pub open: bool,
    pub format: Option<Format>,
    pub text: TextRules,
    types: Option<Types>,
    all_of: Vec<NodeId>,
    choices: Vec<Vec<NodeId>>,
    conditional: Vec<NodeId>,
    /// `not` and `if`: they cost time, but describe nothing.
    tests: Vec<NodeId>,
    /// What else may be applied to each of a value's children.
    child_tests: Vec<NodeId>,
    /// The steps that its lists, such as `enum` and `required`, take for each value.
    weight: usize,
    pattern_cost: pattern::Cost,
    fan_out: usize,
    chain: usize,
}

pub struct Graph {
    pub nodes: Vec<Node>,
}

impl Node {
    pub fn types(&self) -> Types {
        self.types.unwrap_or(Types::ANY)
    }

    fn describing(&self) -> impl Iterator<Item = NodeId> {
        self.all_of.iter().chain(self.choices.iter().flatten()).chain(&self.conditional).copied()
    }

    fn in_place(&self) -> impl Iterator<Item = NodeId> {
        self.describing().chain(self.tests.iter().copied())
    }

    /// The subschemas that declare `key`.
    pub fn declaring(&self, key: &str) -> impl Iterator<Item = NodeId> {
        let matching = self.patterns.iter().filter(move |(pattern, _)| pattern.is_valid(&key.into()));
        self.properties.get(key).copied().into_iter().chain(matching.map(|(_, id)| *id))
    }

    pub fn item(&self, index: usize) -> Option<NodeId> {
        self.prefix_items.get(index).copied().or(self.items)
    }
}

impl Graph {
    pub fn family(&self, ids: &[NodeId]) -> impl Iterator<Item = &Node> + Clone {
        ids.iter().flat_map(|id| &self.nodes[*id].family).map(|id| &self.nodes[*id])
    }

    /// The nodes that describe an item of a list that `ids` describe.
    pub fn of_item(&self, ids: &[NodeId], index: usize) -> Vec<NodeId> {
        distinct(self.family(ids).filter_map(|node| node.item(index)))
    }

    /// The nodes that describe a field of an object that `ids` describe.
    pub fn of_field(&self, ids: &[NodeId], key: &str) -> Vec<NodeId> {
        let declared = distinct(self.family(ids).flat_map(|node| node.declaring(key)));
        if declared.is_empty() { distinct(self.family(ids).filter_map(|node| node.additional)) } else { declared }
    }

    /// The types that a value which these nodes describe may have.
    pub fn types(&self, ids: &[NodeId]) -> Types {
        let stated = ids.iter().map(|id| self.nodes[*id].types()).filter(|types| *types != Types::ANY);
        stated.reduce(BitOr::bitor).unwrap_or(Types::ANY)
    }

    /// Whether a value that these nodes describe must meet a subschema that passes `test`, whichever branch it takes.
    pub fn holds(&self, ids: &[NodeId], test: &dyn Fn(&Node) -> bool) -> bool {
        let holds_for = |node: &Node| {
            test(node)
                || node.all_of.iter().any(|id| self.holds(&[*id], test))
                || node.choices.iter().any(|branches| self.holds(branches, test))
        };
        !ids.is_empty() && ids.iter().all(|id| holds_for(&self.nodes[*id]))
    }

    /// Whether an object that these nodes describe declares `key`, or takes any.
    pub fn declares_key(&self, ids: &[NodeId], key: &str) -> bool {
        let is_closed = ids.iter().any(|id| self.nodes[*id].declares);
        !is_closed || self.family(ids).any(|node| node.open || node.declaring(key).next().is_some())
    }

    /// Whether an object that these nodes describe may have `key`. A stored schema may require what it does not declare.
    pub fn allows_key(&self, ids: &[NodeId], key: &str) -> bool {
        self.declares_key(ids, key) || self.family(ids).any(|node| node.required.contains(key))
    }

    /// The engine that all of its patterns can run on.
    pub fn engine(&self) -> Engine {
        self.nodes.iter().map(|node| node.pattern_cost.engine).max().unwrap_or_default()
    }

    pub fn admits(&self, argument: &str) -> bool {
        self.allows_key(&[ROOT], argument)
    }
}

fn distinct(ids: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}
