//! From an endpoint's answer to the model's output and the call's variables.

mod body;
pub mod cut;
mod ending;
mod skim;

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::{Value, json};

use self::body::Body;
use self::cut::MAX_OUTPUT;
pub use self::ending::{Attempt, Ending};
use crate::call::{Found, MAX_VARS_BYTES};
use crate::json;
use crate::mask::Masker;
use crate::outcome::{Code, Failure, Outcome};
use crate::path::{self, Path};
use crate::profile::Unwrap;

pub const MAX_BODY_BYTES: usize = 8 << 20;
/// The largest answer that is kept whole, for guards to read.
pub const MAX_KEPT_BODY: usize = 256 << 10;
const MAX_ERROR_BODY: usize = 2000;

/// An answer with its compression undone.
#[derive(Clone, Debug, Default)]
pub struct Response {
    pub status: u16,
    pub content_type: Option<http::HeaderValue>,
    pub body: Bytes,
    /// Reading stopped at [`MAX_BODY_BYTES`].
    pub overflowed: bool,
}

/// How a tool reads its responses.
#[derive(Default)]
pub struct Reading {
    pub variables: Vec<(String, Path)>,
    pub select: Vec<Path>,
    pub hide: Vec<Path>,
    pub fail_when: Vec<(Path, Option<Value>)>,
    pub sensitive: Vec<Path>,
    pub unwrap: Option<Unwrap>,
}

pub struct Context<'a> {
    pub maskers: &'a [&'a Masker],
    pub tool_call_id: &'a str,
    /// Whether a failure leaves an action in doubt.
    pub in_doubt: bool,
    /// Whether this reading is for the log, which gets no sensitive value.
    pub conceal: bool,
}

pub struct Read {
    pub outcome: Outcome,
    pub found: Vec<Found>,
    /// The values at the sensitive paths.
    pub sensitive: Vec<Value>,
    /// The body, masked and shortened. None where it is the output.
    pub shown: Option<String>,
}

impl Reading {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let of_variables = self.variables.iter().map(|(_, path)| path);
        let of_failures = self.fail_when.iter().map(|(path, _)| path);
        of_variables.chain(of_failures).chain(&self.select).chain(&self.hide).chain(&self.sensitive)
    }

    /// What a request that was sent and got no usable answer yields.
    pub fn nothing_found(&self) -> Vec<Found> {
        self.variables.iter().map(|(name, _)| Found { name: name.clone(), value: None, sensitive: false }).collect()
    }

    pub fn read(&self, response: &Response, context: &Context) -> Read {
        let succeeded = (200..300).contains(&response.status);
        let content_type = response.content_type.as_ref().and_then(|kind| kind.to_str().ok());
        let mut read = match Body::decode(&response.body, content_type, response.overflowed) {
            Body::Json { text, compact } => {
                let untouched = self.leaves_untouched(&text, context);
                if untouched && compact && succeeded && json::prefix(&text, MAX_OUTPUT).len() == text.len() {
                    Read {
                        outcome: Outcome::ok(text.into_owned()),
                        found: Vec::new(),
                        sensitive: Vec::new(),
                        shown: None,
                    }
                } else if let Some(value) = if untouched { skim::skim(&text) } else { body::parse(&text) } {
                    self.read_json(value, response.status, context)
                } else {
                    self.read_text(&text, response.status, context)
                }
            }
            Body::Text(text) => self.read_text(&text, response.status, context),
            Body::Empty => self.without_values(&json!({"ok": true}), String::new(), response.status, context),
            Body::Binary { kind, size } => {
                let kind = masked(&kind, context);
                let note = format!("[{size} bytes of {kind}]");
                self.without_values(
                    &json!({"binary": true, "content_type": kind, "bytes": size}),
                    note,
                    response.status,
                    context,
                )
            }
        };
        read.outcome.http_status = Some(response.status);
        read.outcome.truncated |= succeeded && response.overflowed;
        read
    }

    /// The whole of a JSON answer, with secrets masked, if it is small enough to keep.
    pub fn whole_body(&self, response: &Response, context: &Context) -> Option<String> {
        let content_type = response.content_type.as_ref().and_then(|kind| kind.to_str().ok());
        let Body::Json { text, .. } = Body::decode(&response.body, content_type, response.overflowed) else {
            return None;
        };
        let mut body = body::parse(&text)?;
        context.maskers.iter().for_each(|masker| masker.value(&mut body));
        if let Some(Ok(answer)) = self.unwrap.and_then(|unwrap| unwrap(&body, context.tool_call_id)) {
            body = answer.as_str().and_then(json::parse).unwrap_or(answer);
        }
        Some(json::text(&body)).filter(|text| text.len() <= MAX_KEPT_BODY)
    }

    /// Most answers hold no secret and have no paths into them, and so need no tree beyond what a cut does.
    fn leaves_untouched(&self, text: &str, context: &Context) -> bool {
        self.paths().next().is_none()
            && self.unwrap.is_none()
            && !context.maskers.iter().any(|masker| masker.finds(text))
    }

    fn read_text(&self, text: &str, status: u16, context: &Context) -> Read {
        // Paths cannot be found in JSON that is cut off or too deep, and they guard what must not be shown.
        let guarded =
            !self.hide.is_empty() || !self.select.is_empty() || (context.conceal && !self.sensitive.is_empty());
        let text = if guarded && text.trim_start().starts_with(['{', '[']) {
            Cow::Borrowed("[JSON that is cut off, malformed or too deep, and so could not be filtered]")
        } else {
            masked(text, context)
        };
        self.without_values(&json!({"data": text}), json::prefix(&text, MAX_OUTPUT).into(), status, context)
    }

    fn without_values(&self, output: &Value, shown: String, status: u16, context: &Context) -> Read {
        let outcome =
            if (200..300).contains(&status) { Outcome::ok_with(output) } else { refusal(status, &shown, context) };
        Read { outcome, found: self.nothing_found(), sensitive: Vec::new(), shown: Some(shown) }
    }

    fn read_json(&self, mut body: Value, status: u16, context: &Context) -> Read {
        context.maskers.iter().for_each(|masker| masker.value(&mut body));
        let mut failed = !(200..300).contains(&status);
        if let Some(answer) = self.unwrap.filter(|_| !failed).and_then(|unwrap| unwrap(&body, context.tool_call_id)) {
            failed = answer.is_err();
            body = match answer.unwrap_or_else(|error| error) {
                Value::String(text) => json::parse(&text).unwrap_or_else(|| json!({"data": text})),
                Value::Null => json!({"ok": true}),
                other => other,
            };
        }
        failed |= (self.fail_when.iter())
            .any(|(path, equals)| path.all(&body).into_iter().any(|value| signals_failure(value, equals.as_ref())));
        let sensitive: Vec<Value> = path::outermost(&body, &self.sensitive).into_iter().cloned().collect();
        let concealed = (!sensitive.is_empty()).then(|| path::conceal(&body, &self.sensitive));
        let found = if failed { self.nothing_found() } else { self.find(&body, concealed.as_ref()) };
        let body = concealed.filter(|_| context.conceal).unwrap_or(body);
        let mut output = Cow::Borrowed(&body);
        if !self.hide.is_empty() || (!failed && !self.select.is_empty()) {
            output = Cow::Owned(path::filter(&body, if failed { &[] } else { &self.select }, &self.hide));
        }
        let outcome = if failed { refusal(status, &cut::fit(&output).0, context) } else { Outcome::ok_with(&output) };
        let shown = (failed || matches!(output, Cow::Owned(_))).then(|| cut::fit(&body).0);
        Read { outcome, found, sensitive, shown }
    }

    fn find(&self, body: &Value, concealed: Option<&Value>) -> Vec<Found> {
        let mut room = MAX_VARS_BYTES;
        let mut fits = |value: &Value| room.checked_sub(json::as_text(value).len()).map(|left| room = left).is_some();
        let found = |(name, path): &(String, Path)| {
            let value = path.all(body).first().copied().filter(|value| json::is_scalar(value) && fits(value));
            let sensitive = concealed.is_some_and(|concealed| path.all(concealed).first().copied() != value);
            Found { name: name.clone(), value: value.cloned(), sensitive }
        };
        self.variables.iter().map(found).collect()
    }
}

fn signals_failure(value: &Value, equals: Option<&Value>) -> bool {
    match equals {
        Some(equals) if equals.is_number() && value.is_number() => json::by_meaning(value) == json::by_meaning(equals),
        Some(equals) => value == equals,
        None => !path::is_empty(value) && *value != false && value.as_f64() != Some(0.0),
    }
}

fn masked<'t>(text: &'t str, context: &Context) -> Cow<'t, str> {
    context.maskers.iter().fold(Cow::Borrowed(text), |text, masker| {
        if masker.finds(&text) { masker.text(&text).into_owned().into() } else { text }
    })
}

fn refusal(status: u16, body: &str, context: &Context) -> Outcome {
    let body = json::prefix(body.trim(), MAX_ERROR_BODY);
    let failure = match status {
        // A redirect's body repeats the address.
        300..400 => {
            Failure::new(Code::Redirected, format!("The endpoint answered {status}, a redirect that was not followed."))
        }
        200..300 => Failure::new(Code::HttpError, format!("The endpoint reported a failure: {body}")),
        _ if body.is_empty() => Failure::new(Code::HttpError, format!("The endpoint answered {status}.")),
        _ => Failure::new(Code::HttpError, format!("The endpoint answered {status}: {body}")),
    };
    Outcome::failed(failure, context.in_doubt)
}
