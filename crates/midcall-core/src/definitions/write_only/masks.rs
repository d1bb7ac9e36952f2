//! Finding masks that were given in place of a secret, which must never be stored or sent.

use serde_json::Value;

use super::Fields;
use super::slots::secrets;
use crate::fault::{Faults, Place};
use crate::load::{ENVIRONMENT, Role, each_text};
use crate::mask::{MASK, is_secret_field};
use crate::path::items_or_itself;

/// Whether a secret reads as it does when it is shown, and so was not really given.
pub fn has_mask(definition: &Fields) -> bool {
    secrets(definition).values().flatten().flat_map(items_or_itself).filter_map(Value::as_str).any(has_mask_as_word)
}

/// Refuses the masks that `new` still has once its secrets are back. Text that `old` has at the same place is no mask.
pub(super) fn refuse_masks(new: &Fields, old: Option<&Fields>) -> Result<(), Faults> {
    let old = Value::from(old.cloned());
    let mut faults = Faults::default();
    each_text(&new.clone().into(), &mut |text, path, role| {
        if !matches!(role, Role::Key) && is_mask_at(path, text) && *at(&old, path) != text {
            let place = Place::default().along(path);
            faults.add(place, "`***` keeps a secret only as a whole value, where it was; give this one in full");
        }
    });
    faults.or(())
}

fn at<'v>(root: &'v Value, path: &[&str]) -> &'v Value {
    path.iter().fold(root, |value, step| match step.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[step],
    })
}

fn is_mask_at(path: &[&str], text: &str) -> bool {
    match path {
        ["defaults" | "endpoint" | "function", rest @ ..] => is_mask_at(rest, text),
        ["secret" | "webhook_secret" | "secrets" | "auth" | "tls" | ENVIRONMENT, ..]
        | ["url" | "webhook_url" | "headers" | "query_params", ..] => has_mask_as_word(text),
        ["request", "body", .., field] if is_secret_field(field) => has_mask_as_word(text),
        // These may hold prose, with stars for emphasis.
        ["request", "body", ..] | ["parameters", "properties", _, "const", ..] => {
            let without_scheme = text.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            without_scheme.map_or(text, |(_, rest)| rest) == MASK || text.contains(&format!(">{MASK}<"))
        }
        _ => false,
    }
}

/// As in `Bearer ***` or `key=***&page=1`.
fn has_mask_as_word(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '*').any(|word| word == MASK)
}
