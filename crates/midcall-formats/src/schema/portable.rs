//! The schema as written, less what OpenAI or Anthropic would refuse.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{Holds, Merged, Object, add_note, holds, modernise_bounds, resolve, type_names, weight};

/// Providers take a plain object at the top level: no `anyOf`, `enum`, `not` or the like.
const TOP_LEVEL: &[&str] = &["title", "description", "additionalProperties", "patternProperties"];

/// Escapes and groups that the validators of some providers call invalid.
const UNPORTABLE_PATTERNS: &[&str] = &[r"\p", r"\P", r"\z", r"\u{", r"\x{", r"\c", "(?<"];

/// JSON Schema 2020-12 with a plain object at the top, known keywords only, and every `$ref` pointing into `$defs`.
/// References are not inlined, so the result is about as large as the input.
pub fn portable(root: &Value) -> Value {
    let mut rewriter = Rewriter { root, names: HashMap::new(), taken: HashSet::new(), unwritten: Vec::new() };
    let mut top = rewriter.top_level();
    let mut definitions = Object::new();
    // Targets may lie inside one another, and each is a copy.
    let mut budget = 4 * weight(root);
    while let Some((name, target)) = rewriter.unwritten.pop() {
        budget = budget.saturating_sub(weight(target));
        definitions.insert(name, if budget > 0 { rewriter.rewrite(target) } else { json!({}) });
    }
    if !definitions.is_empty() {
        top.insert("$defs".into(), definitions.into());
    }
    top.into()
}

struct Rewriter<'a> {
    root: &'a Value,
    /// The name in `$defs` of each target met so far.
    names: HashMap<*const Value, String>,
    taken: HashSet<String>,
    unwritten: Vec<(String, &'a Value)>,
}

impl<'a> Rewriter<'a> {
    fn top_level(&mut self) -> Object {
        let merged = Merged::new(self.root, &[self.root]);
        let mut properties = Object::new();
        for (name, schemas) in merged.properties() {
            properties.insert(name.into(), self.combine("allOf", &schemas));
        }
        for (name, schemas) in merged.branch_properties(self.root) {
            if !properties.contains_key(name) {
                properties.insert(name.into(), self.combine("anyOf", &schemas));
            }
        }
        let mut listed = HashSet::new();
        let required: Vec<&str> = (merged.all("required").filter_map(Value::as_array).flatten())
            .filter_map(Value::as_str)
            .filter(|name| properties.contains_key(*name))
            .filter(|name| listed.insert(*name))
            .collect();

        let mut top = Object::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        if !required.is_empty() || merged.get("required").is_some() {
            top.insert("required".into(), required.into());
        }
        for keyword in TOP_LEVEL {
            if let Some(value) = merged.get(keyword).and_then(|value| self.keyword(keyword, value)) {
                top.insert((*keyword).into(), value);
            }
        }
        top
    }

    fn combine(&mut self, keyword: &str, schemas: &[&'a Value]) -> Value {
        let mut distinct: Vec<Value> = Vec::new();
        for schema in schemas {
            let schema = self.rewrite(schema);
            if !distinct.contains(&schema) {
                distinct.push(schema);
            }
        }
        if distinct.len() == 1 { distinct.swap_remove(0) } else { json!({keyword: distinct}) }
    }

    fn rewrite(&mut self, schema: &'a Value) -> Value {
        let Value::Object(written) = schema else {
            return if schema == false { json!({"not": {}}) } else { json!({}) };
        };
        let mut result = Object::new();
        for (keyword, value) in written {
            // Before 2020-12, a tuple was a list under `items`.
            let keyword = if keyword == "items" && value.is_array() { "prefixItems" } else { keyword };
            if let Some(value) = self.keyword(keyword, value) {
                result.insert(keyword.into(), value);
            }
        }
        modernise_bounds(&mut result);
        if type_names(written).contains(&"array") {
            // OpenAI refuses an array without `items`.
            result.entry("items").or_insert_with(|| json!({}));
        }
        if let Some(pattern) = written.get("pattern").and_then(Value::as_str)
            && UNPORTABLE_PATTERNS.iter().any(|syntax| pattern.contains(syntax))
        {
            result.shift_remove("pattern");
            add_note(&mut result, &format!("Pattern: {pattern}"));
        }
        result.into()
    }

    fn keyword(&mut self, keyword: &str, value: &'a Value) -> Option<Value> {
        if keyword == "$ref" {
            return self.reference(value.as_str()?).map(Value::from);
        }
        Some(match holds(keyword)? {
            Holds::Schema if value.is_boolean() && keyword != "items" => value.clone(),
            Holds::Schema => self.rewrite(value),
            Holds::SchemaList => value.as_array()?.iter().map(|schema| self.rewrite(schema)).collect(),
            Holds::SchemaMap => value.as_object()?.iter().map(|(name, schema)| (name, self.rewrite(schema))).collect(),
            Holds::Data => value.clone(),
        })
    }

    fn reference(&mut self, reference: &str) -> Option<String> {
        let target = resolve(self.root, reference)?;
        if std::ptr::eq(target, self.root) {
            return Some("#".into());
        }
        let name = self.names.entry(target).or_insert_with(|| {
            let last = reference.rsplit('/').next().unwrap_or_default();
            let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
            name.truncate(64);
            while name.is_empty() || self.taken.contains(&name) {
                name = format!("{name}_{}", self.taken.len());
            }
            self.taken.insert(name.clone());
            self.unwritten.push((name.clone(), target));
            name
        });
        Some(format!("#/$defs/{name}"))
    }
}
