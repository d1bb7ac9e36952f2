//! A schema as a graph with its `$ref`s resolved: which types and keys are allowed where, and what a check would cost.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{BitAnd, BitOr};

use jsonschema::Validator;
use serde_json::{Value, json};

use super::Format;
use super::convert::Types;
use super::pattern::{self, Engine, PatternError};
use super::text::TextRules;
use crate::budget::{Budget, Exhausted};

const MAX_NODES: usize = 50_000;
const MAX_CHAIN: usize = 64;
const MAX_PATTERNS: usize = 200;
/// How many subschemas may apply to one value, counting each way of reaching them.
const MAX_FAN_OUT: usize = 10_000;
/// Enough for every value of a 1 MiB request to meet a few subschemas.
const MAX_STEPS: usize = 2_000_000;
/// What a subschema takes of the tenant's budget, here and in the validator.
const NODE_COST: usize = 512;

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

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SchemaError {
    #[error("`$ref` must point into this schema, as `#/$defs/name` does; `{0}` does not")]
    Reference(String),
    #[error("`{0}` is not supported; use `$ref` with a pointer such as `#/$defs/name`")]
    Unsupported(&'static str),
    #[error("the schema refers to itself without describing a deeper value, or through more than {MAX_CHAIN} steps")]
    Cycle,
    #[error(
        "the schema is too large: at most {MAX_NODES} subschemas, {MAX_FAN_OUT} for one value, and {MAX_PATTERNS} \
            patterns"
    )]
    TooLarge,
    #[error(transparent)]
    Pattern(#[from] PatternError),
    #[error("an `enum` of type `string` holds {0}, which is not text; put it in quotes")]
    Unquoted(Value),
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
}

struct Builder<'s> {
    root: &'s Value,
    schemas: Vec<&'s Value>,
    ids: HashMap<*const Value, NodeId>,
    patterns: usize,
    budget: &'s mut Budget,
}

impl<'s> Builder<'s> {
    fn id(&mut self, schema: &'s Value) -> NodeId {
        *self.ids.entry(std::ptr::from_ref(schema)).or_insert_with(|| {
            self.schemas.push(schema);
            self.schemas.len() - 1
        })
    }

    /// The subschemas under these keywords, each of which holds one or a list.
    fn under(&mut self, schema: &'s Value, keywords: &[&str]) -> Vec<NodeId> {
        let held = keywords.iter().filter_map(|keyword| schema.get(keyword));
        held.flat_map(|held| held.as_array().map_or(std::slice::from_ref(held), Vec::as_slice))
            .map(|one| self.id(one))
            .collect()
    }

    fn named(&mut self, schema: &'s Value, keyword: &str) -> Vec<(String, NodeId)> {
        schema[keyword].as_object().into_iter().flatten().map(|(name, one)| (name.clone(), self.id(one))).collect()
    }

    /// Pays for a pattern before the validator compiles it.
    fn pattern(&mut self, text: &str) -> Result<pattern::Cost, SchemaError> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(SchemaError::TooLarge);
        }
        let cost = pattern::Cost::of(text)?;
        // Its translation parses it again for each escape.
        self.budget.spend(4096 + 8 * cost.compiled_bytes + text.len() * text.matches('\\').count())?;
        Ok(cost)
    }

    fn node(&mut self, schema: &'s Value) -> Result<Node, SchemaError> {
        self.budget.spend(NODE_COST)?;
        let rebased =
            !std::ptr::eq(schema, self.root) && schema["$id"].is_string() && schema.to_string().contains("\"$ref\"");
        let dynamic = ["$dynamicRef", "$recursiveRef"].into_iter().find(|keyword| schema.get(keyword).is_some());
        if let Some(keyword) = dynamic.or(rebased.then_some("$id")) {
            return Err(SchemaError::Unsupported(keyword));
        }
        let mut all_of = self.under(schema, &["allOf"]);
        if let Some(reference) = schema["$ref"].as_str() {
            let pointer = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
            let target = pointer.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
            all_of.push(self.id(target.ok_or_else(|| SchemaError::Reference(reference.into()))?));
        }
        let patterns = self.named(schema, "patternProperties");
        let mut texts = patterns.iter().map(|(text, _)| text.as_str()).chain(schema["pattern"].as_str());
        let pattern_cost =
            texts.try_fold(pattern::Cost::default(), |sum, text| self.pattern(text).map(|cost| sum.plus(cost)))?;
        let listed = schema["enum"].as_array().map(Vec::as_slice).or(schema.get("const").map(std::slice::from_ref));
        let unquoted = listed.into_iter().flatten().find(|value| value.is_number() || value.is_boolean());
        if let Some(value) = unquoted.filter(|_| schema["type"] == "string" && schema.get("enum").is_some()) {
            return Err(SchemaError::Unquoted(value.clone()));
        }
        let length = |keyword| schema[keyword].as_array().map_or(0, Vec::len);
        let dependents = ["dependentRequired", "dependencies"].iter().filter_map(|keyword| schema[keyword].as_object());
        let dependents =
            dependents.flat_map(|named| named.values()).map(|names| 1 + names.as_array().map_or(0, Vec::len));
        let weight = length("required") + dependents.sum::<usize>() + length("enum") / 16;
        let tuple = if schema["items"].is_array() { ["items", "additionalItems"] } else { ["prefixItems", "items"] };
        let properties: BTreeMap<_, _> = self.named(schema, "properties").into_iter().collect();
        let dependent = [self.named(schema, "dependentSchemas"), self.named(schema, "dependencies")].concat();
        let written = |keyword| schema.get(keyword).is_some_and(|extra| *extra != false);
        Ok(Node {
            declares: !properties.is_empty() || schema["additionalProperties"] == false,
            format: Format::named(&schema["format"]),
            text: TextRules::of(schema, listed),
            weight: weight + properties.len() / 16,
            pattern_cost,
            open: written("additionalProperties") || written("unevaluatedProperties"),
            properties,
            required: schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .map(Into::into)
                .collect(),
            patterns: (patterns.into_iter())
                .filter_map(|(pattern, id)| {
                    Some((pattern::validator(&json!({"pattern": pattern}), pattern_cost.engine).ok()?, id))
                })
                .collect(),
            additional: self.under(schema, &["additionalProperties"]).pop(),
            prefix_items: self.under(schema, &tuple[..1]),
            items: self.under(schema, &tuple[1..]).pop(),
            types: Some(Types::named(&schema["type"]) & listed.map_or(Types::ANY, Types::listed)),
            all_of,
            choices: ["anyOf", "oneOf"]
                .map(|keyword| self.under(schema, &[keyword]))
                .into_iter()
                .filter(|c| !c.is_empty())
                .collect(),
            conditional: self
                .under(schema, &["then", "else"])
                .into_iter()
                .chain(dependent.into_iter().map(|(_, id)| id))
                .collect(),
            tests: self.under(schema, &["not", "if"]),
            child_tests: self
                .under(schema, &["contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems"]),
            ..Node::default()
        })
    }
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
    /// `declares` says that the root had properties before the hidden ones were taken out.
    pub fn new(schema: &Value, declares: bool, budget: &mut Budget) -> Result<Self, SchemaError> {
        let mut builder = Builder { root: schema, schemas: Vec::new(), ids: HashMap::new(), patterns: 0, budget };
        builder.id(schema);
        let mut nodes = Vec::new();
        while let Some(schema) = builder.schemas.get(nodes.len()) {
            nodes.push(builder.node(schema)?);
            if builder.schemas.len() > MAX_NODES {
                return Err(SchemaError::TooLarge);
            }
        }
        nodes[ROOT].declares |= declares;
        let mut graph = Self { nodes };
        let mut allowance = MAX_STEPS;
        let resolved = (0..graph.nodes.len()).try_for_each(|id| graph.resolve(id, 0, &mut allowance));
        builder.budget.spend(size_of::<NodeId>() * (MAX_STEPS - allowance))?;
        resolved?;
        Ok(graph)
    }

    /// Folds into a node what its `allOf`, `anyOf`, `oneOf` and `$ref` say.
    fn resolve(&mut self, id: NodeId, depth: usize, allowance: &mut usize) -> Result<(), SchemaError> {
        if self.nodes[id].fan_out > 0 {
            return Ok(());
        }
        let others: Vec<_> = self.nodes[id].in_place().collect();
        for other in &others {
            if depth + self.nodes[*other].chain >= MAX_CHAIN {
                return Err(SchemaError::Cycle);
            }
            self.resolve(*other, depth + 1, allowance)?;
        }
        let (node, at) = (&self.nodes[id], |id: &NodeId| &self.nodes[*id]);
        let fan_out = 1 + others.iter().map(|other| at(other).fan_out).sum::<usize>();
        *allowance = allowance.checked_sub(fan_out).filter(|_| fan_out <= MAX_FAN_OUT).ok_or(SchemaError::TooLarge)?;
        let chain = others.iter().map(|other| at(other).chain + 1).max().unwrap_or(0);
        let either = |choice: &Vec<NodeId>| choice.iter().map(|id| at(id).types()).fold(Types::NONE, BitOr::bitor);
        let types = node
            .all_of
            .iter()
            .map(|id| at(id).types())
            .chain(node.choices.iter().map(either))
            .fold(node.types(), BitAnd::bitand);
        let all_declare = |choice: &Vec<NodeId>| {
            choice.iter().map(at).all(|branch| branch.declares || !branch.types().has(Types::OBJECT))
        };
        let declares =
            node.declares || node.all_of.iter().any(|id| at(id).declares) || node.choices.iter().any(all_declare);
        let mut family: Vec<_> = node.describing().flat_map(|other| at(&other).family.clone()).chain([id]).collect();
        family.sort_unstable();
        family.dedup();
        let node = &mut self.nodes[id];
        (node.fan_out, node.chain, node.types, node.declares, node.family) =
            (fan_out, chain, Some(types), declares, family);
        Ok(())
    }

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

    /// The steps of the validator's worst case on this value, if within bounds. Choices within choices multiply them.
    pub fn cost(&self, value: &Value) -> Option<usize> {
        let mut steps = MAX_STEPS;
        self.spend(ROOT, value, &mut steps).map(|()| MAX_STEPS - steps)
    }

    fn spend(&self, id: NodeId, value: &Value, steps: &mut usize) -> Option<()> {
        let node = &self.nodes[id];
        let matching = match value {
            Value::String(text) => node.pattern_cost.steps(text.len()),
            Value::Object(fields) if !node.patterns.is_empty() => {
                fields.keys().map(|key| node.pattern_cost.steps(key.len())).fold(0, usize::saturating_add)
            }
            _ => 0,
        };
        *steps = steps.checked_sub(matching.saturating_add(1 + node.weight))?;
        node.in_place().try_for_each(|other| self.spend(other, value, steps))?;
        for key in
            value.as_object().into_iter().flat_map(|fields| fields.keys()).filter(|_| !node.child_tests.is_empty())
        {
            // One of them may be `propertyNames`.
            node.child_tests.iter().try_for_each(|id| self.spend(*id, &key.as_str().into(), steps))?;
        }
        let mut child = |ids: &mut dyn Iterator<Item = NodeId>, child: &Value| {
            *steps = steps.checked_sub(1 + node.patterns.len())?;
            ids.chain(node.child_tests.iter().copied()).try_for_each(|id| self.spend(id, child, steps))
        };
        match value {
            Value::Array(items) => {
                items.iter().enumerate().try_for_each(|(index, item)| child(&mut node.item(index).into_iter(), item))
            }
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                child(
                    &mut node.declaring(key).chain(node.additional.filter(|_| !node.properties.contains_key(key))),
                    field,
                )
            }),
            _ => Some(()),
        }
    }
}

fn distinct(ids: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}
