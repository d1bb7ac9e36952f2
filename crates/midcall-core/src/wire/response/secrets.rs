//! Credentials that an answer is the first to show, where no path can find them: in text and in headers.

use std::ops::Range;

use memchr::memmem;
use serde_json::Value;

use super::body::Body;
use super::reader::{Judged, Reader};
use crate::json::{Document, Node};
use crate::mask::{self, MASK, MOST_SENSITIVE_BYTES, Masker, SHORTEST_SENSITIVE, SHORTEST_TOKEN, is_secret_field};
use crate::path::Path;

const CREDENTIAL_ENDINGS: [&str; 8] =
    ["auth", "authorization", "cookie", "sig", "signature", "subscriptionkey", "functionskey", "masterkey"];
/// Last names that say nothing by themselves, as the `id` of `session.id` does not.
const GENERAL_NAMES: [&str; 3] = ["id", "code", "value"];

/// Where text stands that may name a secret.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    /// It is a whole answer or a header, so there is nowhere else for the secret to be.
    Text,
    /// It is one string of a failure's document, and is most likely ordinary data.
    Field,
}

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
        // A shorter value, such as `Required`, is in the body by chance, or is what the caller must be told.
        Masker::for_secrets(secrets.filter(|secret| secret.chars().count() >= SHORTEST_TOKEN))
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
        let is_secret =
            is_credential(name, value) || self.secret_names().any(|secret| secret.eq_ignore_ascii_case(name));
        let named = self.named_in(value, Setting::Text);
        let secrets = if is_secret { vec![value] } else { in_queries(value).chain(named).collect() };
        let span_of = |secret: &str| {
            let start = secret.as_ptr().addr() - value.as_ptr().addr();
            start..start + secret.len()
        };
        secrets.into_iter().filter(|secret| !secret.is_empty()).map(span_of).collect()
    }

    /// For a document that has nothing at its secret paths.
    pub fn secrets_in_strings(&self, document: &Document, judged: Judged) -> Vec<Value> {
        if self.secret_paths().next().is_none() {
            return Vec::new();
        }
        // Text is read as `{"data":"<text>"}`.
        let is_stand_in = document.root().positions().len() == 3 && document.root().get("data").is_some();
        let setting = match judged {
            _ if is_stand_in => Setting::Text,
            Judged::Failure => Setting::Field,
            // Its links need their own `token=`.
            Judged::Success => return Vec::new(),
        };
        let (mut secrets, mut bytes) = (Vec::new(), 0);
        for text in document.root().with_descendants().filter_map(Node::as_str) {
            secrets.extend(self.named_in(&text, setting).inspect(|secret| bytes += secret.len()).map(Value::from));
            if bytes > MOST_SENSITIVE_BYTES {
                break;
            }
        }
        secrets
    }

    /// No path applies to text, but it may name a secret as the path does, as `token=abc` does.
    pub fn secrets_in_text(&self, text: &str) -> Vec<Value> {
        self.named_in(text, Setting::Text).map(Value::from).collect()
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
        self.secret_paths().filter_map(Path::last_name)
    }

    fn secret_paths(&self) -> impl Iterator<Item = &Path> {
        self.readings().flat_map(|reading| reading.secret_paths(self.context))
    }

    fn named_in<'t>(&self, text: &'t str, setting: Setting) -> impl Iterator<Item = &'t str> {
        self.secret_paths().flat_map(move |path| named_in_text(text, path, setting))
    }
}

/// What stands after `name=` or `name:` in text, where that is the path's last name.
fn named_in_text<'t>(text: &'t str, path: &Path, setting: Setting) -> Vec<&'t str> {
    let (mut values, mut bytes, mut is_in_link) = (Vec::new(), 0, false);
    for (at, sign) in text.match_indices(['=', ':', ' ', '\n']) {
        let is_space = sign.trim().is_empty();
        is_in_link = !is_space && (is_in_link || text[at..].starts_with("://"));
        if is_space {
            continue;
        }
        let Some(shortest) = shortest_secret_after(text[..at].trim_end_matches(is_padding), path, setting, is_in_link)
        else {
            continue;
        };
        let value = value_at_start(&text[at + sign.len()..]);
        // As in `invalid token: expired`.
        let is_prose = sign == ":" && value.len() < SHORTEST_TOKEN && value.chars().all(char::is_alphabetic);
        if is_prose || value.chars().count() < shortest {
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

/// How long a value must be to count as the path's secret, after text that ends so. None if the name there is another.
fn shortest_secret_after(before: &str, path: &Path, setting: Setting, is_in_link: bool) -> Option<usize> {
    let mut names = path.names().rev();
    let (name, holder) = (names.next()?, names.next());
    let lead = strip_name(before, name)?;
    let is_of_a_name = |character: char| character.is_alphanumeric() || "_-".contains(character);
    let written = &before[lead.trim_end_matches(is_of_a_name).len()..];
    let is_whole_name = !lead.ends_with(is_of_a_name);
    let begins_word = !lead.ends_with(char::is_alphanumeric);
    let is_telling = !GENERAL_NAMES.iter().any(|general| general.eq_ignore_ascii_case(name));
    // For `login.id`, that is `slot_id` but not `login_id`.
    let is_a_records_id = name.eq_ignore_ascii_case("id")
        && !is_whole_name
        && holder.and_then(|holder| strip_name(lead, holder)).is_none();
    match setting {
        _ if !is_whole_name && mask::is_paging_name(written) => None,
        Setting::Text if is_telling && begins_word => Some(SHORTEST_SENSITIVE),
        Setting::Text if begins_word && !is_a_records_id => Some(SHORTEST_TOKEN),
        // The caller needs the `payment_token` of a link.
        _ if is_in_link && !is_whole_name => None,
        Setting::Text | Setting::Field => mask::is_token_name(written).then_some(SHORTEST_TOKEN),
    }
}

/// The text before the name that it ends in, whatever that name's letter case and however its words are joined.
fn strip_name<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    let is_joiner = |character: char| "_-".contains(character);
    let mut letters = name.chars().rev().filter(|character| !is_joiner(*character)).peekable();
    letters.peek()?;
    letters.try_fold(text, |text, letter| {
        text.trim_end_matches(is_joiner).strip_suffix(|written: char| written.eq_ignore_ascii_case(&letter))
    })
}

/// The value in text such as `"abc"` or ` Bearer abc`.
fn value_at_start(text: &str) -> &str {
    let text = text.trim_start_matches(is_padding);
    let text = text.strip_prefix("Bearer ").unwrap_or(text);
    let end = text.find(|character| is_padding(character) || "&,;<>()".contains(character));
    text[..end.unwrap_or(text.len())].trim_end_matches('.')
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || "\"'\\".contains(character)
}

/// The credentials in the queries of a header's URLs.
fn in_queries(value: &str) -> impl Iterator<Item = &str> {
    let parameters = value.split(['?', '&', '#']).skip(1).filter_map(|pair| pair.split_once('='));
    let parameters = parameters.filter_map(|(name, rest)| Some((name, rest.split(['>', ';', ',', ' ', '"']).next()?)));
    parameters.filter(|(name, value)| is_credential(name, value)).map(|(_, value)| value)
}

/// Only the name's end counts, since `X-Token-Expires` and `X-Auth-Status` hold no secret.
fn is_credential(name: &str, value: &str) -> bool {
    let joined = name.to_ascii_lowercase().replace(['-', '_'], "");
    let is_secret = is_secret_field(name) || CREDENTIAL_ENDINGS.iter().any(|ending| joined.ends_with(ending));
    // Any other bare `key` is as often a record's or a cursor.
    let is_googles_key = name == "key" && value.starts_with("AIza");
    (is_secret && !mask::is_paging_name(name)) || is_googles_key
}
