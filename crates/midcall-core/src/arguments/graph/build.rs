//! Reads a schema into a graph, within limits on its size.

use std::collections::{BTreeMap, HashMap};
use std::ops::{BitAnd, BitOr};

use serde_json::{Value, json};

use super::{Graph, MAX_STEPS, Node, NodeId, ROOT};
use crate::arguments::Format;
use crate::arguments::convert::Types;
use crate::arguments::pattern::{self, PatternError};
use crate::arguments::text::TextRules;
use crate::budget::{Budget, Exhausted};

const MAX_NODES: usize = 50_000;
const MAX_CHAIN: usize = 64;
const MAX_PATTERNS: usize = 200;
/// How many subschemas may apply to one value, counting each way of reaching them.
const MAX_FAN_OUT: usize = 10_000;
/// What a subschema takes of the tenant's budget, here and in the validator.
const NODE_COST: usize = 512;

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
        let mut work_left = MAX_STEPS;
        let resolved = (0..graph.nodes.len()).try_for_each(|id| graph.resolve(id, 0, &mut work_left));
        builder.budget.spend(size_of::<NodeId>() * (MAX_STEPS - work_left))?;
        resolved?;
        Ok(graph)
    }

    /// Folds into a node what its `allOf`, `anyOf`, `oneOf` and `$ref` say.
    fn resolve(&mut self, id: NodeId, depth: usize, work_left: &mut usize) -> Result<(), SchemaError> {
        if self.nodes[id].fan_out > 0 {
            return Ok(());
        }
        let others: Vec<_> = self.nodes[id].in_place().collect();
        for other in &others {
            if depth + self.nodes[*other].chain >= MAX_CHAIN {
                return Err(SchemaError::Cycle);
            }
            self.resolve(*other, depth + 1, work_left)?;
        }
        let (node, at) = (&self.nodes[id], |id: &NodeId| &self.nodes[*id]);
        let fan_out = 1 + others.iter().map(|other| at(other).fan_out).sum::<usize>();
        *work_left = work_left.checked_sub(fan_out).filter(|_| fan_out <= MAX_FAN_OUT).ok_or(SchemaError::TooLarge)?;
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
}
