//! The values of `format` that are checked, and where in the arguments they apply.

use serde_json::Value;

use super::graph::{Graph, NodeId};
use crate::json;

/// A format that midcall checks. Any other is only a note to the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Date,
    Time,
    DateTime,
    Email,
    Uuid,
    Uri,
}

impl Format {
    /// The format that a subschema names.
    pub fn of(schema: &Value) -> Option<Self> {
        Some(match schema["format"].as_str()? {
            "date" => Self::Date,
            "time" => Self::Time,
            "date-time" => Self::DateTime,
            "email" => Self::Email,
            "uuid" => Self::Uuid,
            "uri" => Self::Uri,
            _ => return None,
        })
    }
}

impl Graph {
    /// Whether a value that these nodes describe may be of `format`.
    pub fn has_format(&self, ids: &[NodeId], format: Format) -> bool {
        self.family(ids).any(|node| node.format == Some(format))
    }

    /// Calls `visit` on each string within `value` that may be of `format`. `ids` describe `value`.
    pub fn each_of_format(
        &self,
        format: Format,
        value: &mut Value,
        ids: &[NodeId],
        depth: usize,
        visit: &mut dyn FnMut(&mut Value),
    ) {
        match value {
            _ if ids.is_empty() || depth > json::MAX_DEPTH => {}
            Value::String(_) if self.has_format(ids, format) => visit(value),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.each_of_format(format, item, &self.of_item(ids, index), depth + 1, visit);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.each_of_format(format, field, &self.of_field(ids, key), depth + 1, visit);
                }
            }
            _ => {}
        }
    }
}
