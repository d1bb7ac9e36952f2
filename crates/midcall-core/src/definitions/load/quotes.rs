//! Text in curly quotes. YAML keeps them as part of it, so a path never matches and a key is not the key.

use serde_json::Value;

use super::texts::{Role, each_text};
use crate::document::CURLY_QUOTES;
use crate::fault::{Faults, Place};

/// It does not repeat the text, which may be a secret.
const PROBLEM: &str = "this is in curly quotes, which would be read as part of it; use straight quotes";

/// Checks a tool, or the rest of a file, as written at `place`.
pub(super) fn check(definition: &Value, place: &Place, faults: &mut Faults) {
    each_text(definition, &mut |text, path, role| {
        let (tool, in_tool) = match path {
            ["defaults", rest @ ..] => (&definition["defaults"], rest),
            _ => (definition, path),
        };
        let is_slip = match role {
            Role::Value if is_path(in_tool) => text.split('.').any(has_quote_at_an_end),
            Role::Value => is_quoted(text) && !is_prose(in_tool, tool),
            Role::Key => is_quoted(text),
        };
        if is_slip {
            faults.add(place.along(path), PROBLEM);
        }
    });
}

fn is_path(path: &[&str]) -> bool {
    matches!(
        path,
        ["sensitive", ..]
            | ["response", "select" | "hide", ..]
            | ["response", "fail_when", _, "path"]
            | ["response_vars", _, "json_path"]
            | ["guard", "from", .., "path"]
            | ["prefetch", _, "each"]
    )
}

/// Whether the text is only for the model to read or the caller to hear.
fn is_prose(path: &[&str], tool: &Value) -> bool {
    match path {
        ["function", rest @ ..] => is_prose(rest, tool),
        ["description"]
        | ["execution", "speak_during", ..]
        | ["guard", "confirm"]
        | ["guard", "rules", _, "message"]
        | ["response", "fail_when", _, "message"] => true,
        ["parameters", .., "description" | "title" | "$comment" | "example"] | ["parameters", .., "examples", _] => {
            !path.contains(&"const")
        }
        ["query_params", index, "value"] => {
            let mode = tool.pointer(&format!("/query_params/{index}/mode")).and_then(Value::as_str);
            mode.is_some_and(|mode| mode.eq_ignore_ascii_case("description"))
        }
        _ => false,
    }
}

fn has_quote_at_an_end(name: &str) -> bool {
    name.trim().starts_with(CURLY_QUOTES) || name.trim().ends_with(CURLY_QUOTES)
}

/// Whether the whole text is one quotation. `“A” and “B”` is not, and neither is `’s-Hertogenbosch`.
fn is_quoted(text: &str) -> bool {
    let mut rest = text.trim().chars();
    let Some(opening) = rest.next().filter(|first| CURLY_QUOTES.contains(first)) else { return false };
    // In a list, YAML cuts `“Paris, Texas”` at its comma.
    let is_cut_short = opening == '“' && !rest.as_str().contains(CURLY_QUOTES);
    let is_closed = rest.next_back().is_some_and(|last| CURLY_QUOTES.contains(&last) || matches!(last, '"' | '\''));
    is_cut_short || (is_closed && !rest.as_str().contains(opening))
}
