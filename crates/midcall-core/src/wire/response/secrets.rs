//! Credentials that an answer is the first to show, where no path can find them: in text and in headers.

use std::ops::Range;

use memchr::memmem;
use serde_json::Value;

use super::body::Body;
use super::reader::Reader;
use crate::json::Document;
use crate::mask::{self, MASK, MOST_SENSITIVE_BYTES, Masker, SHORTEST_SENSITIVE, is_secret_field};
use crate::path::Path;

const CREDENTIAL_ENDINGS: [&str; 5] = ["auth", "authorization", "cookie", "sig", "signature"];
/// After a colon, fewer letters than this are prose, as in `invalid token: expired`.
const SHORTEST_TOKEN_OF_LETTERS: usize = 16;
/// A shorter value of a header, such as `Required`, is in the body by chance, or is what the caller must be told.
const SHORTEST_ECHO_OF_A_HEADER: usize = 16;

impl Reader<'_> {
    /// Finds these secrets that the answer is the first to show, wherever else they stand.
    pub fn masker_for(&self, secrets: &[Value]) -> Masker {
        Masker::for_sensitive(secrets.iter().chain(self.context.secrets_of_whole))
    }

    /// Finds the long credentials of the headers that are passed on, wherever else they stand.
    pub fn masker_for_headers(&self) -> Masker {
        let headers: Vec<_> = self.headers().collect();
        let secrets = headers
            .iter()
            .flat_map(|(name, value)| self.secrets_in_header(name, value).into_iter().map(|span| &value[span]));
        Masker::for_secrets(secrets.filter(|secret| secret.chars().count() >= SHORTEST_ECHO_OF_A_HEADER))
    }

    /// A header's value with a mask for each credential in it.
    pub fn masked_header(&self, name: &str, value: &str) -> String {
        let mut spans = self.secrets_in_header(name, value);
        spans.sort_by_key(|span| span.start);
        let (mut masked, mut written_to) = (String::new(), 0);
        for span in spans {
            if let Some(between) = value.get(written_to..span.start) {
                masked.extend([between, MASK]);
            }
            written_to = span.end.max(written_to);
        }
        masked + &value[written_to..]
    }

    /// All of the value if its name is a credential's, and otherwise the credentials that it names, as a URL's query does.
    fn secrets_in_header(&self, name: &str, value: &str) -> Vec<Range<usize>> {
        let is_secret = is_credential(name) || self.secret_names().any(|secret| secret.eq_ignore_ascii_case(name));
        let named = self.secret_names().flat_map(|name| named_in_text(value, name));
        let secrets = if is_secret { vec![value] } else { in_queries(value).chain(named).collect() };
        let span_of = |secret: &str| {
            let start = secret.as_ptr().addr() - value.as_ptr().addr();
            start..start + secret.len()
        };
        secrets.into_iter().filter(|secret| !secret.is_empty()).map(span_of).collect()
    }

    /// Text is read as `{"data":"<text>"}`.
    pub fn secrets_in_stand_in(&self, document: &Document) -> Vec<Value> {
        let is_lone_field = document.root().positions().len() == 3;
        let text = is_lone_field.then(|| document.root().get("data")?.as_str()).flatten();
        text.map(|text| self.secrets_in_text(&text)).unwrap_or_default()
    }

    /// No path applies to text, but it may name a secret as the path does, as `token=abc` does.
    pub fn secrets_in_text(&self, text: &str) -> Vec<Value> {
        self.secret_names().flat_map(|name| named_in_text(text, name)).map(Value::from).collect()
    }

    /// Whether a page, or broken JSON or XML, has a key or an element that is named as a secret is.
    pub fn may_hold_unread_secret(&self, body: &Body) -> bool {
        let mut endings = self.secret_names().flat_map(|name| ["\"", "\\\"", ">"].map(|end| format!("{name}{end}")));
        // A page's words have lost its elements, and an envelope may have escaped its text.
        let is_in_answer = |ending: String| {
            memmem::find(&self.response.body, ending.as_bytes()).is_some() || body.as_text().contains(&ending)
        };
        endings.any(is_in_answer) && body.may_hold_unread_fields()
    }

    fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.readings().flat_map(|reading| reading.secret_paths(self.context)).filter_map(Path::last_name)
    }
}

/// What stands after `name=` or `name:` in text.
fn named_in_text<'t>(text: &'t str, name: &str) -> Vec<&'t str> {
    let (lower_case, name) = (text.to_ascii_lowercase(), name.to_ascii_lowercase());
    let begins_word = |start: &usize| !text[..*start].ends_with(char::is_alphanumeric);
    let starts = lower_case.match_indices(&name).map(|(start, _)| start).filter(begins_word);
    let (mut values, mut bytes) = (Vec::new(), 0);
    for (sign, value) in starts.filter_map(|start| assigned(&text[start + name.len()..])) {
        let is_prose = sign == ':' && value.len() < SHORTEST_TOKEN_OF_LETTERS && value.chars().all(char::is_alphabetic);
        if is_prose || value.chars().count() < SHORTEST_SENSITIVE {
            continue;
        }
        values.push(value);
        bytes += value.len();
        // With more than this, a masker hides everything.
        if bytes > MOST_SENSITIVE_BYTES {
            break;
        }
    }
    values
}

/// The sign and the value in text such as `="abc"` or `: Bearer abc`.
fn assigned(text: &str) -> Option<(char, &str)> {
    let is_padding = |character: char| character.is_whitespace() || "\"'\\".contains(character);
    let mut rest = text.trim_start_matches(is_padding).chars();
    let sign = rest.next().filter(|sign| matches!(sign, '=' | ':'))?;
    let rest = rest.as_str().trim_start_matches(is_padding);
    let rest = rest.strip_prefix("Bearer ").unwrap_or(rest);
    let value = rest.split(|character| is_padding(character) || "&,;<>()".contains(character)).next()?;
    Some((sign, value.trim_end_matches('.')))
}

/// The credentials in the queries of a header's URLs.
fn in_queries(value: &str) -> impl Iterator<Item = &str> {
    let parameters = value.split(['?', '&', '#']).skip(1).filter_map(|pair| pair.split_once('='));
    let secrets = parameters.filter(|(name, _)| is_credential(name));
    secrets.filter_map(|(_, rest)| rest.split(['>', ';', ',', ' ', '"']).next())
}

/// Only the name's end counts, since `X-Token-Expires` and `X-Auth-Status` hold no secret.
fn is_credential(name: &str) -> bool {
    let lower_case = name.to_ascii_lowercase();
    let is_secret = is_secret_field(name) || CREDENTIAL_ENDINGS.iter().any(|ending| lower_case.ends_with(ending));
    is_secret && !mask::is_paging_name(name)
}
