//! Hooks of services such as Make, Zapier and Slack. Whoever knows such a URL can use it, so the URL is a secret, and
//! its host does not say whose hook it is.

use url::Url;

use crate::mask::{SHORTEST_TOKEN, spaced};

const WORDS: [&str; 5] = ["hook", "hooks", "webhook", "webhooks", "mcp"];

/// Their hooks need not look like keys: Zapier's are short, n8n's may be words, and Pipedream's are in the host.
const SERVICES: [&str; 9] = [
    "make.com",
    "integromat.com",
    "hooks.zapier.com",
    "mcp.zapier.com",
    "n8n.cloud",
    "hooks.slack.com",
    "m.pipedream.net",
    "maker.ifttt.com",
    "script.google.com",
];

/// Whether a URL is at a known service, or has a key after a word such as `hook` or `mcp`, as in `/webhook/<uuid>`.
pub fn is_hook(url: &str) -> bool {
    let url = url.split('?').next().unwrap_or_default();
    let parts = url.split_once("://").map_or(url, |(_, rest)| rest).split('/');
    let host = parts.clone().next().and_then(|host| host.split(':').next()).unwrap_or_default().to_ascii_lowercase();
    let is_at = |service| host.strip_suffix(service).is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('.'));
    let mut after_word = parts.skip_while(|part| !has_word(part)).skip(1);
    SERVICES.into_iter().any(is_at) || after_word.any(is_key)
}

/// Whether a segment of a path is a UUID or has a long run of letters and digits, as `check-availability-v2` has not.
/// One with a placeholder is no key.
pub fn is_key(segment: &str) -> bool {
    let is_mixed = |run: &str| run.contains(char::is_alphabetic) && run.contains(char::is_numeric);
    let mut runs = segment.split(|c: char| !c.is_ascii_alphanumeric());
    segment.parse::<uuid::fmt::Hyphenated>().is_ok()
        || (!segment.contains('{') && runs.any(|run| run.len() >= SHORTEST_TOKEN && is_mixed(run)))
}

/// Those in a URL's host and path.
pub fn keys_in(url: &Url) -> impl Iterator<Item = &str> {
    url.host_str().unwrap_or_default().split('.').chain(url.path().split('/')).filter(|piece| is_key(piece))
}

/// A hook's path, which may be all that is secret of it. One of a single segment could be any text's words.
pub fn path_of(url: &Url) -> Option<&str> {
    let path = url.path().trim_matches('/');
    (path.contains('/') && (is_hook(url.as_str()) || path.split('/').any(has_word))).then_some(path)
}

fn has_word(part: &str) -> bool {
    spaced(part).split(' ').any(|word| WORDS.contains(&word))
}
