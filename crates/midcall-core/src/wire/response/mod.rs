//! From an endpoint's answer to the model's output, the call's variables and the log's entry.
//!
//! No tree is built of an answer. It is checked and indexed in one pass, as a [`Document`]; paths mark parts of it; and
//! what each reader may see is written straight from its text.

mod body;
pub mod cut;
mod ending;
mod failure_sign;
mod hiding;
mod html;
mod reader;
mod secrets;
mod sensitive;
mod times;
mod unparsed;
mod unwrap;
mod verdict;
mod view;
mod wrapped;
mod xml;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde_json::Value;

use self::body::Body;
pub(crate) use self::body::looks_structured;
pub use self::ending::{Attempt, Ending};
pub use self::failure_sign::{FailureSign, FailureTest};
use self::reader::Reader;
pub use self::unwrap::{Content, Unframe, Unwrap, Unwrapped};
use crate::call::Found;
use crate::json::{Document, Node, Shape};
use crate::mask::Masker;
use crate::path::{Marks, Path};
use crate::spec::Times;
use crate::time::Locale;

/// The most that is read of an answer.
pub const MAX_BODY_BYTES: usize = 8 << 20;
/// The largest answer that is kept whole, for guards to read.
pub const MAX_KEPT_BODY: usize = 256 << 10;

/// An answer with its compression undone.
#[derive(Clone, Debug, Default)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Reading stopped at [`MAX_BODY_BYTES`].
    pub overflowed: bool,
    /// It came at the end of a redirect that changed more than a last slash.
    pub redirected: bool,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn content_type(&self) -> Option<&str> {
        self.headers.get(CONTENT_TYPE)?.to_str().ok()
    }
}

/// How a tool reads its responses.
#[derive(Default)]
pub struct Reading {
    pub variables: Vec<(String, Path)>,
    pub select: Vec<Path>,
    pub hide: Vec<Path>,
    pub fail_when: Vec<FailureSign>,
    pub sensitive: Vec<Path>,
    /// The names of the headers that the model gets beside the body.
    pub headers: Vec<String>,
    /// How the endpoint writes times.
    pub times: Option<Times>,
    pub unframe: Option<Unframe>,
    pub unwrap: Option<Unwrap>,
}

/// What reading an answer needs to know of the invocation.
#[derive(Clone, Copy, Default)]
pub struct ReadingContext<'a> {
    /// What nobody may see.
    pub secrets: &'a [&'a Masker],
    /// The call's secrets, if they have changed since the request left. As with a secret that the answer is the first to
    /// show, variables and guards still read them.
    pub newer_secrets: Option<&'a Masker>,
    /// Variables that are secrets themselves. They are read before secrets are masked, since a tool that signs in may
    /// be given the same token again.
    pub secret_variables: Option<&'a BTreeSet<String>>,
    /// The [secrets](Ending::secrets) of the answer that this one is a part of.
    pub secrets_of_whole: &'a [Value],
    /// How the action that this answer is asked about reads its own. Its sensitive and secret paths count in every record.
    pub asked_about: Option<&'a Reading>,
    /// What the model may see and the log may not.
    pub sensitive: Option<&'a Masker>,
    pub tool_call_id: &'a str,
    pub is_action: bool,
    /// Whether the action may have taken effect even if this answer is a refusal.
    pub in_doubt: bool,
    /// In whose zone the model is shown times. None leaves them as they are.
    pub locale: Option<&'a Locale>,
    /// Whether to fill in [`Ending::body`].
    pub keep_body: bool,
    /// Set when nobody waits for the result any more. Reading then stops early, and its result must be dropped.
    pub abandoned: Option<&'a AtomicBool>,
}

impl ReadingContext<'_> {
    fn is_secret_variable(&self, name: &str) -> bool {
        self.secret_variables.is_some_and(|names| names.contains(name))
    }
}

impl Reading {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let of_variables = self.variables.iter().map(|(_, path)| path);
        let of_failures = self.fail_when.iter().map(|sign| &sign.path);
        of_variables.chain(of_failures).chain(&self.select).chain(&self.hide).chain(&self.sensitive)
    }

    /// Whether it sets this variable.
    pub fn sets(&self, variable: &str) -> bool {
        self.variables.iter().any(|(name, _)| name == variable)
    }

    /// The paths of its variables that are secrets.
    fn secret_paths(&self, context: &ReadingContext) -> impl Iterator<Item = &Path> {
        self.variables.iter().filter(|(name, _)| context.is_secret_variable(name)).map(|(_, path)| path)
    }

    /// What a request that was sent and got no usable answer yields.
    pub fn nothing_found(&self) -> Vec<Found> {
        self.variables.iter().map(|(name, _)| Found { name: name.clone(), value: None, sensitive: false }).collect()
    }

    /// Whether the model may get less than the whole answer.
    pub fn filters(&self) -> bool {
        !self.select.is_empty() || !self.hide.is_empty()
    }

    /// Whether only the body tells a success from a failure, so that a 2xx without it proves nothing.
    pub fn judges_by_body(&self) -> bool {
        self.unwrap.is_some() || !self.fail_when.is_empty()
    }

    /// Roughly how long [`read`](Self::read) will take, counted in bytes of plain JSON that take as long.
    pub fn effort(&self, response: &Response, context: &ReadingContext) -> usize {
        /// Markup is converted, and text is folded, a character at a time.
        const BY_CHARACTER: usize = 8;
        const WALKS_IN_A_PASS: usize = 4;
        const TO_PREPARE_A_MASKED_BYTE: usize = 64;
        let is_json = matches!(response.body.trim_ascii_start().first(), Some(b'{' | b'['));
        let readings = || std::iter::once(self).chain(context.asked_about);
        let masks = |reading: &Self| !reading.sensitive.is_empty() || reading.secret_paths(context).next().is_some();
        let is_masked = context.sensitive.is_some() || readings().any(masks);
        let may_hide_in_strings = !self.hide.is_empty() && memchr::memchr2(b'\\', b'<', &response.body).is_some();
        let is_rewritten = is_masked || may_hide_in_strings || context.locale.is_some();
        let passes = if is_json && !is_rewritten { 1 } else { BY_CHARACTER };
        let walks: usize = readings().flat_map(Self::paths).map(Path::walks).sum();
        let maskers = context.secrets.iter().copied().chain(context.newer_secrets).chain(context.sensitive);
        let unprepared: usize = maskers.map(Masker::unprepared_bytes).sum();
        response.body.len() * (passes + walks.div_ceil(WALKS_IN_A_PASS)) + unprepared * TO_PREPARE_A_MASKED_BYTE
    }

    /// Reads an endpoint's answer. The ending's attempts are left for the caller to fill in.
    pub fn read(&self, response: &Response, context: &ReadingContext) -> Ending {
        let unframed = self.unframe.and_then(|unframe| unframe(response.content_type(), &response.body));
        let unframed = unframed.map(|body| Response { body, ..response.clone() });
        let response = unframed.as_ref().unwrap_or(response);
        let mut ending = Reader::new(self, response, context).read();
        for outcome in std::iter::once(&mut ending.outcome).chain(&mut ending.shown) {
            outcome.http_status = Some(response.status);
            outcome.truncated |= response.overflowed && outcome.error.is_none();
        }
        ending
    }

    /// Reads a value that is known to be this tool's successful answer, so no envelope or `fail_when` applies.
    /// A string is read as JSON if it is JSON.
    pub fn read_value(&self, value: &Value, context: &ReadingContext) -> Ending {
        let document = Document::of(value);
        Reader::new(self, &Response::default(), context).known_success(document.root().into())
    }

    /// The strings and numbers at the paths of those of its variables that are secrets.
    pub fn secrets_in(&self, value: &Value, shape: Shape, context: &ReadingContext) -> Vec<Value> {
        let paths: Vec<_> = self.secret_paths(context).collect();
        if paths.is_empty() {
            return Vec::new();
        }
        sensitive::find(&Document::of(value).with_shape(shape), &|root| Marks::of(paths.iter().copied(), root)).0
    }

    /// The values at the sensitive paths of text that may be a form, be it the body or a string in an envelope.
    fn sensitive_in_forms(&self, body: &Body) -> Vec<Value> {
        let in_form = |text: &str| self.sensitive_values(&sensitive::form_fields(text));
        match body {
            _ if self.sensitive.is_empty() => Vec::new(),
            Body::Text(text) => in_form(text),
            Body::Structured(envelope) if self.unwrap.is_some() => {
                let texts = envelope.root().with_descendants().filter_map(Node::as_str);
                texts.filter(|text| text.contains('=')).flat_map(|text| in_form(&text)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether `sensitive` has this header's name.
    fn is_sensitive_header(&self, header: &str) -> bool {
        self.sensitive.iter().filter_map(Path::name_at_any_depth).any(|name| name.eq_ignore_ascii_case(header))
    }

    /// The strings and numbers at the sensitive paths of, for example, the arguments, or of JSON or XML in a string.
    pub fn sensitive_values(&self, value: &Value) -> Vec<Value> {
        if self.sensitive.is_empty() {
            return Vec::new();
        }
        sensitive::find(&Document::of(value), &|root| Marks::of(&self.sensitive, root)).0
    }
}
