//! A URL whose origin is fixed and whose path and query are templates.

use std::collections::BTreeSet;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::query::{self, Pairs};
use super::{Rendering, credential};
use crate::address::{Origin, OriginError};
use crate::credential::Secrecy;
use crate::outcome::{Code, Failure};
use crate::template::{Part, Template, Values};

/// What may not stand in a request line, though people type it into URLs.
const TYPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'{')
    .add(b'}')
    .add(b'\\')
    .add(b'^')
    .add(b'|')
    .add(b'#');

/// A tool's or an event endpoint's URL, compiled.
#[derive(Clone, Debug)]
pub struct UrlTemplate {
    pub origin: Arc<Origin>,
    real: Target,
    /// Its path begins with the origin as it was written.
    shown: Target,
    keys: BTreeSet<String>,
    /// The values of its secret query keys and `${NAME}`s, and the variables in those keys.
    pub secrets: Vec<String>,
    pub secret_variables: Vec<String>,
    /// What may as well be an id, so that only a failure's text loses it.
    pub possible_secrets: Vec<String>,
}

#[derive(Clone, Debug)]
struct Target {
    path: Template,
    query: Vec<Pair>,
}

#[derive(Clone, Debug)]
struct Pair {
    /// Encoded.
    key: String,
    /// Its text is encoded; its other parts are encoded as they are filled.
    value: Option<Template>,
}

/// Why a URL cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UrlError {
    #[error(transparent)]
    Origin(#[from] OriginError),
    #[error("the scheme, host and port must be written out or come from `${{NAME}}`")]
    VariableOrigin,
    #[error("a query key must be written out")]
    VariableKey,
    #[error("the URL holds a line break or another control character")]
    Control,
}

/// Undoes percent-encoding.
pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Escapes stay as they are. Any other `%` is text, or it would make an escape of the value that follows it.
fn as_typed(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut encoded = utf8_percent_encode(pieces.next().unwrap_or_default(), TYPED).to_string();
    for piece in pieces {
        let is_escape = piece.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
        encoded.push_str(if is_escape { "%" } else { "%25" });
        encoded.extend(utf8_percent_encode(piece, TYPED));
    }
    encoded
}

impl UrlTemplate {
    /// Fixes the origin, and encodes the rest as it was typed.
    pub fn new(written: &Template) -> Result<Self, UrlError> {
        if written.0.iter().any(|part| matches!(part, Part::Text(text) if text.contains(char::is_control))) {
            return Err(UrlError::Control);
        }
        let (origin, rest) = split_origin(written)?;
        let mut real = Target::new(&rest)?;
        for template in real.query.iter_mut().filter_map(|pair| pair.value.as_mut()).chain([&mut real.path]) {
            for part in &mut template.0 {
                if let Part::Text(text) = part {
                    *text = as_typed(text);
                }
            }
        }
        let mut secrets: Vec<_> = credential::secrets_from_environment(written).collect();
        let mut secret_variables = Vec::new();
        let secret_pairs = real.query.iter().filter(|pair| pair.secrecy() == Secrecy::Secret);
        for value in secret_pairs.filter_map(|pair| pair.value.as_ref()) {
            secrets.extend(credential::secrets_in(value).into_iter().flat_map(|secret| [decode(&secret), secret]));
            secret_variables.extend(credential::variables_in(value));
        }
        let mut shown = Target::new(written)?;
        shown.path = shown.path.unexpanded();
        for pair in &mut shown.query {
            pair.value = pair.value.as_ref().map(|value| credential::shown(value, pair.secrecy()));
        }
        let keys = real.query.iter().map(|pair| decode(&pair.key)).collect();
        let possible_secrets = credential::possible_secrets_in(written);
        Ok(Self { origin: Arc::new(origin), real, shown, keys, secrets, secret_variables, possible_secrets })
    }

    /// Adds a parameter whose key and text are not encoded yet.
    pub fn add(&mut self, key: &str, value: &Template, secrecy: Secrecy) {
        let mut encoded = value.clone();
        for part in &mut encoded.0 {
            if let Part::Text(text) = part {
                *text = query::encode(text);
            }
        }
        self.secrets.extend(credential::secrets_from_environment(value));
        self.possible_secrets.extend(credential::possible_secrets_in(value));
        if secrecy == Secrecy::Secret {
            self.secrets.extend(credential::secrets_in(value));
            self.secret_variables.extend(credential::variables_in(value));
        }
        self.shown.query.push(Pair { key: query::encode(key), value: Some(credential::shown(&encoded, secrecy)) });
        self.real.query.push(Pair { key: query::encode(key), value: Some(encoded) });
        self.keys.insert(key.to_owned());
    }

    /// Those of its path and its query.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.real.query.iter().filter_map(|pair| pair.value.as_ref()).chain([&self.real.path])
    }

    /// The path and query, or for [`View::Shown`] the whole URL. `more` adds the arguments' pairs.
    pub fn fill(
        &self,
        values: Values,
        rendering: Rendering,
        more: impl FnOnce(&mut Pairs) -> Result<(), Failure>,
    ) -> Result<String, Failure> {
        let target = if rendering == Rendering::Real { &self.real } else { &self.shown };
        let mut text = fill(&target.path, values, Section::Path)?;
        if rendering == Rendering::Real && !text.starts_with('/') {
            text.insert(0, '/');
        }
        let mut pairs = Pairs::default();
        for Pair { key, value } in &target.query {
            match value.as_ref().map(|template| (template, template.0.as_slice())) {
                Some((_, [Part::Argument(name)])) => {
                    values.arguments.get(name).map(|value| pairs.add(&decode(key), value, None)).transpose()?;
                }
                Some((template, _)) => pairs.push(key, Some(&fill(template, values, Section::Query)?)),
                None => pairs.push(key, None),
            }
        }
        pairs.reserved = Some(&self.keys);
        more(&mut pairs)?;
        if !pairs.text.is_empty() {
            text.extend(["?", &pairs.text]);
        }
        Ok(text)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Path,
    Query,
}

fn fill(template: &Template, values: Values, section: Section) -> Result<String, Failure> {
    let in_path = section == Section::Path;
    let mut text = String::new();
    for part in &template.0 {
        match part {
            Part::Text(literal) => text.push_str(literal),
            // A base path from the environment keeps its slashes.
            Part::Environment { value, .. } if in_path => text.push_str(&as_typed(value).replace('?', "%3F")),
            Part::Environment { value, .. } | Part::Secret { value, .. } => text.push_str(&query::encode(value)),
            Part::Argument(name) | Part::Variable { name, .. } => {
                let value = part.value(values)?.filter(|value| !value.is_null());
                let encoded = value.map(|value| query::component(name, &value)).transpose()?;
                let usable = encoded.filter(|encoded| !in_path || !matches!(encoded.as_str(), "" | "." | ".."));
                let problem = || format!("`{name}` goes into the address, so it cannot be absent, empty, `.` or `..`.");
                text.push_str(&usable.ok_or_else(|| Failure::new(Code::InvalidArguments, problem()))?);
            }
        }
    }
    Ok(text)
}

/// The origin, and the rest of the template. An environment value that begins within the origin is URL text.
fn split_origin(written: &Template) -> Result<(Origin, Template), UrlError> {
    let end_of_origin =
        |text: &str| text.find("://").and_then(|at| text[at + 3..].find(['/', '?', '#', '\\']).map(|end| at + 3 + end));
    let (mut head, mut parts) = (String::new(), written.0.iter());
    while end_of_origin(&head).is_none() {
        match parts.next() {
            Some(Part::Text(text)) => head.push_str(text),
            Some(Part::Environment { value, .. }) => {
                let before_slash = matches!(parts.as_slice(), [Part::Text(next), ..] if next.starts_with('/'));
                head.push_str(if before_slash { value.trim().trim_end_matches('/') } else { value.trim() });
            }
            Some(_) => return Err(UrlError::VariableOrigin),
            None => break,
        }
    }
    if !head.contains("://") {
        return Err(OriginError::Scheme.into());
    }
    let (origin, start) = head.split_at(end_of_origin(&head).unwrap_or(head.len()));
    let mut rest = Template::text(start);
    rest.0.extend(parts.cloned());
    Ok((Origin::of(&origin.parse().map_err(OriginError::from)?)?, rest))
}

impl Pair {
    fn secrecy(&self) -> Secrecy {
        self.value.as_ref().map_or(Secrecy::Plain, |value| Secrecy::of_parameter(&decode(&self.key), value))
    }
}

impl Target {
    fn new(template: &Template) -> Result<Self, UrlError> {
        let (before_fragment, _) = template.split_once('#');
        let (path, query) = before_fragment.split_once('?');
        let pair = |pair: Template| {
            let (key, value) = pair.split_once('=');
            let written = |part: &Part| matches!(part, Part::Text(_));
            let key = key.fixed().filter(|_| key.0.iter().all(written)).ok_or(UrlError::VariableKey)?;
            Ok(Pair { key: as_typed(&key), value })
        };
        let pairs = query.into_iter().flat_map(|query| query.split('&', usize::MAX)).filter(|pair| !pair.0.is_empty());
        Ok(Self { path, query: pairs.map(pair).collect::<Result<_, UrlError>>()? })
    }
}
