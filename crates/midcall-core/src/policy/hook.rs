//! Hooks of services such as Make, Zapier and Slack. Whoever knows such a URL can use it, so the URL is a secret, and
//! its host does not say whose hook it is.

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
    let has_word = |part: &str| spaced(part).split(' ').any(|word| WORDS.contains(&word));
    let mut after_word = parts.skip_while(|part| !has_word(part)).skip(1);
    SERVICES.into_iter().any(is_at) || after_word.any(is_key)
}

/// Whether a segment of a path is a UUID or has a long run of letters and digits, as `check-availability-v2` has not.
pub fn is_key(segment: &str) -> bool {
    let is_mixed = |run: &str| run.contains(char::is_alphabetic) && run.contains(char::is_numeric);
    let mut runs = segment.split(|c: char| !c.is_ascii_alphanumeric());
    segment.parse::<uuid::fmt::Hyphenated>().is_ok() || runs.any(|run| run.len() >= SHORTEST_TOKEN && is_mixed(run))
}

/// Whether a segment of a path may have been generated. It is for masking, where a wrong guess costs less.
pub fn looks_like_a_key(segment: &str) -> bool {
    let is_one_token = segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_=@%".contains(c));
    let is_long_with_a_digit = segment.len() >= 16 && segment.contains(|c: char| c.is_ascii_digit());
    is_one_token && (is_long_with_a_digit || segment.split(['-', '_']).any(|word| word.len() >= 24))
}
