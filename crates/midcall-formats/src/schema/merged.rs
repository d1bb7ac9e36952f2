//! A schema together with everything that it includes through `$ref` and `allOf`.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Object, is_of_type, resolve, type_names};

/// Bounds the work for one value. Real schemas include a handful of others.
const MAX_INCLUDED: usize = 128;
const MAX_BRANCHES: usize = 64;

/// The schemas that all apply to one value, outermost first. Nothing is copied, and a cycle is followed once.
pub struct Merged<'a> {
    pub parts: Vec<&'a Object>,
}

/// Schemas by property name, in the order in which the names first came.
pub type Grouped<'a> = Vec<(&'a str, Vec<&'a Value>)>;

impl<'a> Merged<'a> {
    /// Gathers the schemas and what they include. References are looked up in `root`.
    pub fn new(root: &'a Value, schemas: &[&'a Value]) -> Self {
        let mut parts: Vec<&Object> = Vec::new();
        let mut unread: Vec<&Value> = schemas.iter().take(MAX_INCLUDED).rev().copied().collect();
        for _ in 0..MAX_INCLUDED {
            let Some(next) = unread.pop() else { break };
            let Some(part) = next.as_object().filter(|part| !parts.iter().any(|seen| std::ptr::eq(*seen, *part)))
            else {
                continue;
            };
            parts.push(part);
            if let Some(Value::Array(included)) = part.get("allOf") {
                unread.extend(included.iter().take(MAX_INCLUDED).rev());
            }
            unread.extend(part.get("$ref").and_then(Value::as_str).and_then(|reference| resolve(root, reference)));
        }
        Self { parts }
    }

    /// Every value that the parts give a keyword.
    pub fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    /// The outermost value of a keyword.
    pub fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.all(keyword).next()
    }

    /// The types that every part allows. Empty when none says.
    pub fn types(&self) -> Vec<&'a str> {
        let stated = self.parts.iter().map(|part| type_names(part)).filter(|names| !names.is_empty());
        let common = stated.reduce(|mut common, names| {
            if names.contains(&"integer") && !names.contains(&"number") {
                common.iter_mut().filter(|name| **name == "number").for_each(|name| *name = "integer");
            }
            common.retain(|name| names.contains(name) || (*name == "integer" && names.contains(&"number")));
            common
        });
        common.unwrap_or_default()
    }

    /// The JSON types that the parts state, or else imply by their other keywords.
    pub fn implied_types(&self) -> Vec<&'static str> {
        let stated = self.types();
        let listed = self.get("enum").and_then(Value::as_array).into_iter().flatten().take(64);
        let values: Vec<&Value> = self.get("const").into_iter().chain(listed).collect();
        let is_implied = |kind: &str| match kind {
            "object" if self.get("properties").is_some() => true,
            "array" if self.get("items").is_some() => true,
            "number" => values.iter().any(|value| value.is_number() && !is_of_type(value, "integer")),
            _ => values.iter().any(|value| is_of_type(value, kind)),
        };
        let known = ["string", "integer", "number", "boolean", "array", "object", "null"];
        known
            .into_iter()
            .filter(|kind| if stated.is_empty() { is_implied(kind) } else { stated.contains(kind) })
            .collect()
    }

    /// Each property, with all the schemas that apply to it.
    pub fn properties(&self) -> Grouped<'a> {
        let declared = self.all("properties").filter_map(Value::as_object).flatten();
        Self::group(declared.map(|(name, schema)| (name.as_str(), schema)))
    }

    /// The names that any part requires.
    pub fn required(&self) -> HashSet<&'a str> {
        self.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str).collect()
    }

    /// The branches of the outermost `anyOf` or `oneOf`.
    pub fn alternatives(&self) -> &'a [Value] {
        self.get("anyOf").or_else(|| self.get("oneOf")).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The properties that branches of a union or a condition declare, each with the schema that every branch gives it.
    pub fn branch_properties(&self, root: &'a Value) -> Grouped<'a> {
        let mut branches = self.branches();
        let mut seen: HashSet<_> = self.parts.iter().map(|part| std::ptr::from_ref(*part)).collect();
        let mut found = Vec::new();
        for index in 0..MAX_BRANCHES {
            let Some(&branch) = branches.get(index) else { break };
            let mut branch = Merged::new(root, &[branch]);
            branch.parts.retain(|part| seen.insert(std::ptr::from_ref(*part)));
            found.extend(branch.properties().into_iter().map(|(name, schemas)| (name, schemas[0])));
            branches.extend(branch.branches());
        }
        Self::group(found.into_iter())
    }

    fn branches(&self) -> Vec<&'a Value> {
        let unions = self.all("anyOf").chain(self.all("oneOf")).filter_map(Value::as_array).flatten();
        unions.chain(self.all("then")).chain(self.all("else")).take(MAX_BRANCHES).collect()
    }

    fn group(entries: impl Iterator<Item = (&'a str, &'a Value)>) -> Grouped<'a> {
        let mut groups: Grouped = Vec::new();
        let mut places = HashMap::new();
        for (name, value) in entries {
            let place = *places.entry(name).or_insert(groups.len());
            if place == groups.len() {
                groups.push((name, Vec::new()));
            }
            let (_, schemas) = &mut groups[place];
            schemas.push(value);
        }
        groups
    }
}
