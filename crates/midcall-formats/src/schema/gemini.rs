//! Gemini's `Schema`: a subset of OpenAPI 3.0 with one type to a value and no references.
//!
//! What it cannot express, such as a free-form object or the inner levels of a recursive one, is asked for as JSON in
//! a string, which is converted back on arrival.

use serde_json::{Value, json};

use super::{Merged, Object, add_note, is_of_type, weight};

/// Inlining can multiply a schema. One that outgrows this is written again with fewer levels.
const BUDGET_BYTES: usize = 128 * 1024;
const DEPTHS: [usize; 4] = [10, 5, 3, 1];
const BYTES_PER_SCHEMA: usize = 32;

/// Gemini's form of a [portable](super::portable) schema. A tool without arguments has none.
pub fn gemini(portable: &Value) -> Option<Value> {
    let mut schema = Object::new();
    for max_depth in DEPTHS {
        let mut inliner = Inliner { root: portable, max_depth, budget: BUDGET_BYTES, path: Vec::new() };
        schema = inliner.typed("object", &Merged::new(portable, &[portable]));
        if inliner.budget > 0 {
            break;
        }
    }
    schema.contains_key("properties").then(|| schema.into())
}

struct Inliner<'a> {
    root: &'a Value,
    max_depth: usize,
    budget: usize,
    /// The schemas being written, outermost first.
    path: Vec<&'a Value>,
}

impl<'a> Inliner<'a> {
    fn spend(&mut self, bytes: usize) {
        self.budget = self.budget.saturating_sub(bytes);
    }

    /// A copy of the value, unless the budget runs out.
    fn copy(&mut self, value: Option<&Value>) -> Option<Value> {
        let value = value.filter(|_| self.budget > 0)?;
        self.spend(weight(value));
        (self.budget > 0).then(|| value.clone())
    }

    /// Whether the value being written may show what it holds.
    fn may_descend(&self) -> bool {
        let Some((last, outer)) = self.path.split_last() else { return true };
        let is_cycle = outer.iter().any(|seen| std::ptr::eq(*seen, *last));
        self.budget > 0 && self.path.len() < self.max_depth && !is_cycle
    }

    /// One value, to which all of `schemas` apply.
    fn value(&mut self, schemas: &[&'a Value]) -> Value {
        let mut choices = self.choices(schemas);
        let nullable = choices.iter().any(|choice| choice["type"] == "NULL");
        choices.retain(|choice| choice["type"] != "NULL");
        if choices.is_empty() {
            choices.push(of_type("string"));
        }
        if nullable {
            for choice in &mut choices {
                choice.insert("nullable".into(), true.into());
            }
        }
        // Vertex AI takes nothing beside `anyOf`, so each choice carries its own description.
        if choices.len() == 1 { choices.swap_remove(0).into() } else { json!({"anyOf": choices}) }
    }

    /// The value's forms, each of one type.
    fn choices(&mut self, schemas: &[&'a Value]) -> Vec<Object> {
        let merged = Merged::new(self.root, schemas);
        self.spend(BYTES_PER_SCHEMA * merged.parts.len().max(1));
        self.path.push(schemas.first().copied().unwrap_or(&Value::Null));
        let mut choices = Vec::new();
        let branches = merged.alternatives();
        // A union inside a union is followed a few levels, even where objects are not.
        let is_open = self.budget > 0 && self.path.len() < self.max_depth + 3;
        if is_open && merged.get("properties").is_none() {
            for branch in branches {
                if self.budget > 0 {
                    choices.extend(self.branch(branch, &merged));
                }
            }
        }
        if choices.is_empty() {
            choices = types_of(&merged).into_iter().map(|kind| self.typed(kind, &merged)).collect();
        }
        self.path.pop();
        choices.dedup();
        choices
    }

    fn branch(&mut self, branch: &'a Value, union: &Merged<'a>) -> Vec<Object> {
        let own = Merged::new(self.root, &[branch]);
        // A branch that only narrows the union's own type, by a pattern say, is left to validation.
        if !union.types().is_empty() && own.types().is_empty() && own.get("properties").is_none() {
            self.spend(BYTES_PER_SCHEMA);
            return Vec::new();
        }
        let mut choices = self.choices(&[branch]);
        for choice in &mut choices {
            let Some(shared) = self.copy(union.get("description")) else { continue };
            let replaced = choice.insert("description".into(), shared);
            if let Some(Value::String(own)) = replaced {
                add_note(choice, &own);
            }
        }
        choices
    }

    fn typed(&mut self, kind: &str, merged: &Merged<'a>) -> Object {
        let mut schema = of_type(kind);
        self.keep(&mut schema, merged, &["description"]);
        match kind {
            "object" => self.add_properties(&mut schema, merged),
            "array" if self.may_descend() => {
                let mut items: Vec<&Value> = merged.all("items").filter(|items| **items != json!({})).collect();
                if items.is_empty() {
                    items.extend(merged.get("prefixItems").and_then(|tuple| tuple.get(0)));
                }
                schema.insert("items".into(), self.value(&items));
                self.keep(&mut schema, merged, &["minItems", "maxItems"]);
            }
            "array" => as_text(&mut schema, "A JSON array, as text."),
            "string" => self.keep(&mut schema, merged, &["minLength", "maxLength", "pattern"]),
            "integer" | "number" => self.keep(&mut schema, merged, &["minimum", "maximum"]),
            _ => {}
        }
        self.add_values(&mut schema, kind, merged);
        for (keyword, label) in [
            ("format", "Format"),
            ("exclusiveMinimum", "More than"),
            ("exclusiveMaximum", "Less than"),
            ("multipleOf", "A multiple of"),
            ("default", "Default"),
        ] {
            match self.copy(merged.get(keyword)) {
                None | Some(Value::Null) => {}
                Some(value) if keyword == "format" && kind == "string" && value == "date-time" => {
                    schema.insert("format".into(), value);
                }
                Some(Value::String(text)) if keyword == "format" => add_note(&mut schema, &format!("{label}: {text}.")),
                Some(value) => add_note(&mut schema, &format!("{label}: {value}.")),
            }
        }
        schema
    }

    fn keep(&mut self, schema: &mut Object, merged: &Merged, keywords: &[&str]) {
        for keyword in keywords {
            // Gemini reads a count as a 64-bit integer.
            let is_count = keyword.ends_with("Items") || keyword.ends_with("Length");
            if let Some(value) = self.copy(merged.get(keyword).filter(|value| !is_count || value.is_i64())) {
                schema.insert((*keyword).into(), value);
            }
        }
    }

    fn add_properties(&mut self, schema: &mut Object, merged: &Merged<'a>) {
        let mut declared = if self.may_descend() { merged.properties() } else { Vec::new() };
        if declared.is_empty() {
            return as_text(schema, "A JSON object, as text.");
        }
        // Branches beside an object's own properties add optional ones.
        declared
            .extend(merged.branch_properties(self.root).into_iter().map(|(name, schemas)| (name, vec![schemas[0]])));
        let mut properties = Object::new();
        for (name, schemas) in declared {
            if !properties.contains_key(name) {
                self.spend(name.len());
                properties.insert(name.into(), self.value(&schemas));
            }
        }
        let required = merged.required();
        self.spend(required.len());
        let required: Vec<String> =
            properties.keys().filter(|name| required.contains(name.as_str())).cloned().collect();
        schema.insert("properties".into(), properties.into());
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
    }

    /// Gemini's `enum` holds strings that are not empty. Other values go in the description.
    fn add_values(&mut self, schema: &mut Object, kind: &str, merged: &Merged) {
        let mut values = match (self.copy(merged.get("const")), self.copy(merged.get("enum"))) {
            (Some(only), _) => vec![only],
            (None, Some(Value::Array(values))) => values,
            _ => return,
        };
        values.retain(|value| is_of_type(value, kind));
        if values.is_empty() {
            return;
        }
        if kind == "string" && values.iter().all(|value| value != "") {
            schema.insert("enum".into(), values.into());
        } else {
            let listed: Vec<String> = values.iter().map(Value::to_string).collect();
            add_note(schema, &format!("One of: {}.", listed.join(", ")));
        }
    }
}

fn of_type(kind: &str) -> Object {
    Object::from_iter([("type".into(), kind.to_ascii_uppercase().into())])
}

fn as_text(schema: &mut Object, note: &str) {
    schema.insert("type".into(), "STRING".into());
    add_note(schema, note);
}

/// Gemini has no schema for "anything", and text can hold anything.
fn types_of(merged: &Merged) -> Vec<&'static str> {
    let types = merged.implied_types();
    if types.is_empty() { vec!["string"] } else { types }
}
