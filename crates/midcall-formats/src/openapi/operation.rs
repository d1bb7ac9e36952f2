//! The operations of a description, and their names as tools.

use std::fmt;

use serde_json::Value;

use super::{Note, Skip};
use crate::import::text::{Names, identifier};
use crate::schema::resolve;

const METHODS: [&str; 9] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE", "QUERY"];
const MAX_REFERENCE_HOPS: usize = 16;

/// One method of one path, with the description around it.
pub struct Operation<'a> {
    pub root: &'a Value,
    pub path: &'a str,
    pub path_item: &'a Value,
    pub method: &'static str,
    pub fields: &'a Value,
    /// Its name as a tool.
    pub name: String,
}

/// Every operation of the description, named. A path that cannot be read gets a note.
pub fn list<'a>(root: &'a Value, notes: &mut Vec<Note>) -> Vec<Operation<'a>> {
    let mut operations = Vec::new();
    for (path, item) in root["paths"].as_object().into_iter().flatten().filter(|(path, _)| !path.starts_with("x-")) {
        let path_item = match follow(root, item) {
            Ok(path_item) => path_item,
            Err(reason) => {
                notes.push(Note::skipped(path, reason));
                continue;
            }
        };
        for (key, fields) in path_item.as_object().into_iter().flatten() {
            if let Some(method) = method_named(key) {
                operations.push(Operation { root, path, path_item, method, fields, name: String::new() });
            }
        }
    }
    name(&mut operations);
    operations
}

/// The method that a key of a path item stands for.
pub fn method_named(key: &str) -> Option<&'static str> {
    METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(key))
}

/// Gives each its name. Ids that are valid as they stand go first, so that none loses its name to a rewritten one.
fn name(operations: &mut [Operation]) {
    let mut names = Names::default();
    for operation in operations.iter_mut() {
        if let Some(id) = operation.id().filter(|id| identifier(id, "-") == *id && !names.is_taken(id)) {
            operation.name = names.claim(id);
        }
    }
    for operation in operations.iter_mut().filter(|operation| operation.name.is_empty()) {
        let from_path = format!("{} {}", operation.method.to_ascii_lowercase(), operation.path);
        let id = operation.id().filter(|id| id.contains(|c: char| c.is_ascii_alphabetic()));
        operation.name = names.claim(&identifier(id.unwrap_or(&from_path), "-"));
    }
}

/// The object that `value` is, or refers to.
pub fn follow<'a>(root: &'a Value, mut value: &'a Value) -> Result<&'a Value, Skip> {
    for _ in 0..MAX_REFERENCE_HOPS {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        value = target(root, reference)?;
    }
    Err(format!("`$ref` {} leads in a circle", value["$ref"]))
}

/// What a `$ref` points to.
pub fn target<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, Skip> {
    resolve(root, reference).ok_or_else(|| {
        if reference.starts_with('#') {
            format!("`$ref` {reference:?} points to nothing")
        } else {
            format!("`$ref` {reference:?} is in another file; bundle the description into one")
        }
    })
}

impl<'a> Operation<'a> {
    fn id(&self) -> Option<&'a str> {
        self.fields["operationId"].as_str()
    }

    /// Whether this is its id, or its name as a tool.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.id() == Some(name)
    }

    pub fn tags(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.fields["tags"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags().any(|own| own.eq_ignore_ascii_case(tag))
    }

    pub fn is_deprecated(&self) -> bool {
        self.fields["deprecated"] == true
    }
}

impl fmt::Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}
