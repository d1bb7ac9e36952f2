//! OpenAPI's schemas as the JSON Schema of one tool.
//!
//! The result may accept more than the description does, since the API checks for itself, but should never accept
//! less. So `allOf` is merged, `oneOf` becomes `anyOf`, and `not` and conditions are dropped.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Value, json};

use super::keywords::{self, Patterns};
use super::operation::target;
use super::{Skip, examples, secrets};
use crate::import::text::{Names, identifier, prose};
use crate::schema::{Merged, Object, weight};

/// Past these, an inner value keeps only its type. Some descriptions reach every schema they have from each body.
const BUDGET_BYTES: usize = 128 * 1024;
const MAX_DEPTH: usize = 12;
const BYTES_PER_SCHEMA: usize = 16;

const MAX_DESCRIPTION: usize = 500;

/// Writes one tool's schemas, within one budget.
pub struct Schemas<'p, 'a> {
    root: &'a Value,
    patterns: &'p mut Patterns,
    budget: usize,
    /// The schemas being written, outermost first.
    path: Vec<&'a Value>,
    names: Names,
    /// The name in `$defs` of each object that was referred to.
    defined: HashMap<*const Value, String>,
    unwritten: VecDeque<(String, &'a Value)>,
}

/// A property that a request may have.
pub struct Member<'a> {
    pub name: &'a str,
    pub required: bool,
    /// It fits one of these, and every schema within that one.
    variants: Vec<Vec<&'a Value>>,
}

impl<'p, 'a> Schemas<'p, 'a> {
    /// For the next tool of the description `root`.
    pub fn new(root: &'a Value, patterns: &'p mut Patterns) -> Self {
        patterns.begin_tool();
        let (names, defined, unwritten) = Default::default();
        Self { root, patterns, budget: BUDGET_BYTES, path: Vec::new(), names, defined, unwritten }
    }

    /// The tool's `$defs`, nearest first.
    pub fn finish(mut self, losses: &mut Vec<String>) -> Result<Object, Skip> {
        let mut definitions = Object::new();
        while let Some((name, schema)) = self.unwritten.pop_front() {
            let mut schema = self.inline(&[schema])?;
            secrets::remove_from_fields(&mut schema);
            definitions.insert(name, schema.into());
        }
        if self.budget == 0 {
            losses.push(format!("its schema is over {} KiB, so the rest has types only", BUDGET_BYTES / 1024));
        }
        Ok(definitions)
    }

    /// The schemas with all that they include. Fails if a `$ref` among them leads nowhere.
    pub fn merge(&mut self, schemas: &[&'a Value]) -> Result<Merged<'a>, Skip> {
        let merged = Merged::new(self.root, schemas);
        self.spend(BYTES_PER_SCHEMA * merged.parts.len());
        for reference in merged.all("$ref").filter_map(Value::as_str) {
            target(self.root, reference)?;
        }
        Ok(merged)
    }

    fn spend(&mut self, bytes: usize) {
        self.budget = self.budget.saturating_sub(bytes);
    }

    /// An object's properties, with those of a union of objects. A property is required if every branch requires it.
    pub fn members(&mut self, merged: &Merged<'a>) -> Result<Vec<Member<'a>>, Skip> {
        let is_object = |merged: &Merged| {
            let types = merged.implied_types();
            types.is_empty() || types.contains(&"object")
        };
        let own = merged.properties();
        let mut shared: Option<HashSet<&str>> = None;
        for branch in merged.alternatives() {
            let branch = self.merge(&[branch])?;
            if is_object(&branch) {
                let required = branch.required();
                shared = Some(shared.map_or_else(|| required.clone(), |shared| &shared & &required));
            } else if own.is_empty() && branch.types() != ["null"] {
                return Ok(Vec::new());
            }
        }
        let required = &merged.required() | &shared.unwrap_or_default();
        let own = own.into_iter().map(|(name, schemas)| (name, vec![schemas]));
        let in_branches = merged.branch_properties(self.root).into_iter();
        let in_branches = in_branches.map(|(name, schemas)| (name, schemas.into_iter().map(|one| vec![one]).collect()));
        let mut seen = HashSet::new();
        let is_read_only = |variants: &[Vec<&'a Value>]| {
            variants
                .iter()
                .all(|schemas| Merged::new(self.root, schemas).get("readOnly").is_some_and(|only| only == true))
        };
        let mut members = Vec::new();
        if is_object(merged) {
            for (name, variants) in own.chain(in_branches) {
                let is_first = seen.insert(name);
                if is_first && !is_read_only(&variants) {
                    members.push(Member { name, required: required.contains(name), variants });
                }
            }
        }
        Ok(members)
    }

    /// The schema of one property.
    pub fn member(&mut self, member: &Member<'a>) -> Result<Object, Skip> {
        self.spend(member.name.len());
        let variants = member.variants.iter().map(|schemas| self.nested(schemas));
        Ok(any_of(variants.collect::<Result<_, _>>()?))
    }

    /// A value inside another. A named object goes to `$defs`, which is how cycles survive.
    fn nested(&mut self, schemas: &[&'a Value]) -> Result<Object, Skip> {
        let merged = self.merge(schemas)?;
        let Some((reference, object)) = self.named_object(&merged) else { return self.inline(schemas) };
        let name = self.defined.entry(object).or_insert_with(|| {
            let name = self.names.claim(&identifier(reference.rsplit('/').next().unwrap_or_default(), "-"));
            self.unwritten.push_back((name.clone(), object));
            name
        });
        let mut schema = Object::from_iter([("$ref".into(), format!("#/$defs/{name}").into())]);
        if is_nullable(&merged) {
            allow_null(&mut schema);
        }
        describe(&mut schema, schemas[0]["description"].as_str());
        self.spend(schema.values().map(weight).sum());
        Ok(schema)
    }

    /// The object that a schema refers to, if the schema adds nothing to its shape.
    fn named_object(&self, merged: &Merged<'a>) -> Option<(&'a str, &'a Value)> {
        let reference = merged.get("$ref")?.as_str().filter(|_| self.budget > 0)?;
        let object = target(self.root, reference).ok()?;
        let own = Merged::new(self.root, &[object]);
        let shape = |merged: &Merged| ["properties", "required", "anyOf", "oneOf"].map(|key| merged.all(key).count());
        let has_properties = own.all("properties").any(|properties| *properties != json!({}));
        (has_properties && shape(&own) == shape(merged)).then_some((reference, object))
    }

    /// One value, to which all of `schemas` apply, written out in place.
    pub fn inline(&mut self, schemas: &[&'a Value]) -> Result<Object, Skip> {
        let merged = self.merge(schemas)?;
        let types = merged.implied_types();
        let mut schema = Object::new();
        if !types.is_empty() {
            schema.insert("type".into(), if let [only] = types[..] { only.into() } else { types.clone().into() });
        }
        let first = schemas.first().copied().unwrap_or(&Value::Null);
        let is_cycle = self.path.iter().any(|outer| std::ptr::eq(*outer, first));
        if self.budget > 0 && self.path.len() < MAX_DEPTH && !is_cycle {
            describe(&mut schema, merged.get("description").and_then(Value::as_str));
            keywords::add(&mut schema, &merged, &types, self.patterns);
            self.spend(schema.values().map(weight).sum());
            self.path.push(first);
            self.add_contents(&mut schema, &merged, &types)?;
            self.path.pop();
            examples::add(&mut schema, example(&merged));
        }
        if is_nullable(&merged) {
            allow_null(&mut schema);
        }
        Ok(schema)
    }

    fn add_contents(&mut self, schema: &mut Object, merged: &Merged<'a>, types: &[&str]) -> Result<(), Skip> {
        let has_own_properties = merged.all("properties").any(|properties| *properties != json!({}));
        let is_union = !merged.alternatives().is_empty() && !has_own_properties && merged.get("items").is_none();
        if is_union {
            let branches = merged.alternatives().iter().map(|branch| self.nested(&[branch]));
            let union = any_of(branches.collect::<Result<_, _>>()?);
            if !union.is_empty() {
                // The branches say which types there are, and descriptions often contradict them here.
                schema.retain(|keyword, _| keyword == "description" || keyword == "default");
                let own = std::mem::replace(schema, union);
                schema.extend(own);
            }
            return Ok(());
        }
        if types.contains(&"array") {
            let items: Vec<&Value> = merged.all("items").collect();
            let items = match merged.get("prefixItems").or(items.first().copied()).and_then(Value::as_array) {
                Some(tuple) => any_of(tuple.iter().map(|item| self.nested(&[item])).collect::<Result<_, _>>()?),
                None => self.nested(&items)?,
            };
            schema.insert("items".into(), items.into());
        }
        if types.contains(&"object") {
            self.add_properties(schema, merged)?;
        }
        Ok(())
    }

    fn add_properties(&mut self, schema: &mut Object, merged: &Merged<'a>) -> Result<(), Skip> {
        let members = self.members(merged)?;
        let required: Vec<&str> = members.iter().filter(|member| member.required).map(|member| member.name).collect();
        let mut properties = Object::new();
        for member in &members {
            properties.insert(member.name.into(), self.member(member)?.into());
        }
        if !properties.is_empty() {
            schema.insert("properties".into(), properties.into());
        }
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        // midcall closes an object that declares properties. Subtypes and patterns add names that it cannot know.
        let has_unlisted = merged.get("discriminator").is_some() && merged.alternatives().is_empty();
        let more = match merged.get("additionalProperties") {
            _ if has_unlisted || merged.get("patternProperties").is_some() => true.into(),
            Some(more @ Value::Object(_)) => self.nested(&[more])?.into(),
            Some(Value::Bool(true)) => true.into(),
            _ => return Ok(()),
        };
        schema.insert("additionalProperties".into(), more);
        Ok(())
    }
}

fn is_nullable(merged: &Merged) -> bool {
    ["nullable", "x-nullable"].iter().any(|keyword| merged.get(keyword).is_some_and(|nullable| nullable == true))
}

/// A schema's first example, or null.
pub fn example<'a>(merged: &Merged<'a>) -> &'a Value {
    merged.get("example").or_else(|| merged.get("examples")?.get(0)).unwrap_or(&Value::Null)
}

/// Sets a schema's description, if there is one to set.
pub fn describe(schema: &mut Object, description: Option<&str>) {
    if let Some(text) = description.filter(|text| !text.trim().is_empty()) {
        schema.insert("description".into(), prose(text, MAX_DESCRIPTION).into());
    }
}

/// The simplest schema that takes what any of `branches` takes.
fn any_of(mut branches: Vec<Object>) -> Object {
    let is_null = |branch: &Object| branch.get("type").is_some_and(|kind| kind == "null");
    if branches.iter().any(|branch| branch.keys().all(|keyword| keyword == "description" || keyword == "default")) {
        return if branches.len() == 1 { branches.swap_remove(0) } else { Object::new() };
    }
    let takes_null = branches.iter().any(is_null) && !branches.iter().all(is_null);
    let mut seen = HashSet::new();
    if takes_null {
        branches.retain(|branch| !is_null(branch));
    }
    branches.retain(|branch| seen.insert(json!(branch).to_string()));
    let mut schema = match branches.len() {
        0 => Object::new(),
        1 => branches.swap_remove(0),
        _ => Object::from_iter([("anyOf".into(), branches.into())]),
    };
    if takes_null {
        allow_null(&mut schema);
    }
    schema
}

fn allow_null(schema: &mut Object) {
    let push = |list: &mut Vec<Value>, null: Value| {
        if !list.contains(&null) {
            list.push(null);
        }
    };
    if let Some(reference) = schema.shift_remove("$ref") {
        schema.insert("anyOf".into(), json!([{"$ref": reference}]));
    }
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("type", Value::Array(types)) => push(types, "null".into()),
            ("type", kind) if kind != "null" => *kind = json!([kind, "null"]),
            ("enum", Value::Array(values)) => push(values, Value::Null),
            ("anyOf", Value::Array(branches)) => push(branches, json!({"type": "null"})),
            _ => {}
        }
    }
}

/// Takes null out of the schema's `type`, `enum` and `anyOf`.
pub fn forbid_null(schema: &mut Object) {
    for (keyword, value) in schema {
        if let ("type" | "enum" | "anyOf", Value::Array(list)) = (keyword.as_str(), &mut *value) {
            let null = match keyword.as_str() {
                "type" => json!("null"),
                "enum" => Value::Null,
                _ => json!({"type": "null"}),
            };
            list.retain(|entry| *entry != null);
            if keyword == "type" && list.len() == 1 {
                *value = list.swap_remove(0);
            }
        }
    }
}
