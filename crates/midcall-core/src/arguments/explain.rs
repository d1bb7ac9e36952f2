//! Tells the model what is wrong, so that it can try again. No message repeats a value, which may be sensitive.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;

use super::graph::{Graph, ROOT};
use crate::fault::Place;
use crate::json;

pub const MOST: usize = 30;

pub fn message(problems: &[String]) -> String {
    format!("Nothing was sent. Correct the arguments and try again: {}.", problems.join("; "))
}

pub fn list(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    items.take(100).map(|item| json::prefix(item.as_ref(), 100).to_owned()).collect::<Vec<_>>().join(", ")
}

pub fn undeclared(place: &Place, allowed: &str) -> String {
    format!("`{place}` is not an argument (allowed here: {})", if allowed.is_empty() { "none" } else { allowed })
}

/// None for an undeclared key, which the mending walk reports with the allowed ones.
pub fn describe(error: &ValidationError, graph: &Graph) -> Option<String> {
    let place = Place::default().below(error.instance_path().as_str());
    let subject = if place.0.is_empty() {
        "the arguments".to_owned()
    } else {
        format!("`{}`", json::prefix(&place.to_string(), 200))
    };
    Some(match error.kind() {
        Kind::AdditionalProperties { .. } => return None,
        Kind::Required { property } => {
            let name = json::as_text(property);
            let declared = graph.nodes[ROOT].properties.get(&*name).filter(|_| place.0.is_empty());
            let types = declared.map(|id| graph.nodes[*id].types()).filter(|types| *types != super::Types::ANY);
            let expected = types.map_or_else(String::new, |types| format!(" ({})", types.describe()));
            format!("`{}` is required{expected}", place.at(&name))
        }
        Kind::Enum { options } => {
            format!("{subject} must be one of {}", list(options.as_array()?.iter().map(json::text)))
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let reasons = context.iter().take(6).filter_map(|errors| describe(errors.first()?, graph));
            format!(
                "{subject} fits none of its forms ({})",
                json::prefix(&reasons.collect::<Vec<_>>().join(", or "), 600)
            )
        }
        Kind::Format { format } => {
            format!("{subject} must be {}", super::Format::named(&format.as_str().into())?.expected())
        }
        Kind::BacktrackLimitExceeded { .. } => format!("{subject} is too long to check against its pattern"),
        Kind::PropertyNames { .. } => format!("{subject} has a key that is not allowed"),
        Kind::UnevaluatedItems { .. } | Kind::AdditionalItems { .. } => format!("{subject} has too many items"),
        _ => json::prefix(&error.masked_with(subject).to_string(), 400).to_owned(),
    })
}
