//! GraphQL documents with a placeholder, through which a caller's words would become GraphQL.

use serde_json::Value;

use super::Loader;
use super::texts::{Role, each_text};
use super::tool::Places;
use crate::request::url::decode;
use crate::template::{Part, Scope, Template};

const PROBLEM: &str = "a caller's words could rewrite this GraphQL document: move it to `request.graphql`, and write \
    each placeholder as a `$variable`";

impl Loader<'_> {
    /// `fields` are the tool's, over the defaults.
    pub(super) fn check_graphql(&mut self, fields: &Value, places: &Places) {
        each_text(fields, &mut |text, path, role| {
            if role == Role::Value
                && query_at(path, text, fields).is_some_and(|query| is_graphql_with_placeholder(&query))
            {
                self.objections.add(places.of_path(path), PROBLEM);
            }
        });
    }
}

/// The template that this text sends as a `query`, if it sends one.
fn query_at(path: &[&str], text: &str, fields: &Value) -> Option<Template> {
    let scan = |text, scope| Some(Template::scan(text, scope).0);
    match path {
        ["request", "body", .., "query"] => scan(text, Scope::WITH_ARGUMENTS),
        ["parameters", "properties", _, "const", .., "query"] => scan(text, Scope::default()),
        // An argument such as `search_query` may be sent under a shorter name.
        ["parameters", "properties", name, "const"] if name.ends_with("query") => scan(text, Scope::default()),
        ["query_params", index, "value"] => {
            let parameter = &fields["query_params"][index.parse::<usize>().ok()?];
            scan(text, Scope::default()).filter(|_| parameter["key"] == "query" && parameter["mode"] != "description")
        }
        ["url"] => {
            let written = text.split(['?', '&']).find_map(|pair| pair.strip_prefix("query="))?;
            let decoded = |part| if let Part::Text(text) = part { Part::Text(decode(&text)) } else { part };
            Some(Template(scan(written, Scope::WITH_ARGUMENTS)?.0.into_iter().map(decoded).collect()))
        }
        _ => None,
    }
}

/// Search APIs have a `query` too, so the text must open as an operation does, and have braces of its own.
fn is_graphql_with_placeholder(Template(parts): &Template) -> bool {
    let Some(Part::Text(start)) = parts.first() else { return false };
    let first_line = start.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    let opens_an_operation = first_line.is_some_and(|line| match line.strip_prefix('{') {
        Some(selection) => !selection.trim_start().starts_with('"'),
        None => ["query", "mutation", "subscription", "fragment"].iter().any(|keyword| line.starts_with(keyword)),
    });
    let has_braces = parts.iter().filter_map(Part::fixed).any(|literal| literal.contains('{'));
    let has_placeholder = parts.iter().any(|part| part.fixed().is_none());
    opens_an_operation && has_braces && has_placeholder
}
