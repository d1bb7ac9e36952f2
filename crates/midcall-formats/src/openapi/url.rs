//! An operation's URL.

use url::Url;

use super::operation::Operation;
use super::{Options, Skip};
pub use crate::import::url::{absolute, literal};

/// A stretch of a path or of a server's URL.
pub enum Piece<'a> {
    Text(&'a str),
    Parameter(&'a str),
}

/// Whether this can be `--base-url`.
pub fn is_usable_base(base: &str) -> bool {
    base.contains("${") || absolute(base).is_some()
}

/// What the operation's path is appended to.
pub fn base(operation: &Operation, options: &Options) -> Option<String> {
    let levels = [operation.fields, operation.path_item, operation.root];
    let listed = levels.iter().find_map(|level| level["servers"].as_array().filter(|servers| !servers.is_empty()));
    let mut servers = listed.into_iter().flatten().filter_map(|server| {
        let fill = |piece| match piece {
            Piece::Text(text) => Some(text.to_owned()),
            Piece::Parameter(name) => {
                let default = &server["variables"][name]["default"];
                default.as_str().map(str::to_owned).or_else(|| default.as_number().map(ToString::to_string))
            }
        };
        pieces(server["url"].as_str()?).ok()?.into_iter().map(fill).collect::<Option<String>>()
    });
    let base = match &options.base_url {
        None => servers.find_map(|server| absolute(&server.strip_prefix("//").map_or(server.clone(), https)))?,
        Some(given) => {
            let is_origin = Url::parse(given).is_ok_and(|url| url.path() == "/");
            // A relative server is a path on whichever host serves the description.
            let prefix =
                servers.next().filter(|server| is_origin && server.starts_with('/') && !server.starts_with("//"));
            format!("{}{}", given.trim_end_matches('/'), literal(&prefix.unwrap_or_default()))
        }
    };
    Some(base.trim_end_matches('/').to_owned())
}

fn https(rest: &str) -> String {
    format!("https://{rest}")
}

/// Splits `/pets/{id}` at its parameters. A fragment only tells two operations on one path apart, and is dropped.
pub fn pieces(template: &str) -> Result<Vec<Piece<'_>>, Skip> {
    let mut rest = template.split('#').next().unwrap_or_default();
    let mut pieces = Vec::new();
    while let Some((text, after)) = rest.split_once('{') {
        let (name, after) = (after.split_once('}').filter(|(name, _)| !name.is_empty() && !name.contains('{')))
            .ok_or("the braces in its path do not pair up")?;
        pieces.extend([Piece::Text(text), Piece::Parameter(name)]);
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}
