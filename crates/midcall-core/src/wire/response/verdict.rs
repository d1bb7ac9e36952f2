//! Whether an answer is a success, a failure or neither.
//!
//! `ok` must mean that the thing was done and `error` that it was not, so an action whose answer shows neither is
//! `unknown`. And what `select` or `hide` cannot be applied to never reaches the model.

use http::StatusCode;
use http::header::LOCATION;
use serde_json::json;
use url::Url;

use super::body::{Body, Decoded};
use super::reader::{Author, Complaint, Reader};
use super::{Content, Ending, FailureSign, FailureTest, Unwrapped};
use crate::json::{Document, Kind, Node, Shape};
use crate::outcome::{Code, Failure, Outcome};

const UNFILTERED: &str = "The answer is not JSON or XML, or is over 8 MiB, so `response.select` and `response.hide` \
    could not be applied, and the model got none of it.";
const UNCHECKED: &str =
    "The answer is not JSON or XML, or is over 8 MiB, so `response.fail_when` could not be checked.";
const UNRECOGNIZED: &str = "The answer is not in the format of the tool's `profile`, so it does not show what happened. \
    An endpoint that answers plain JSON wants `profile: plain`. Meanwhile, ask the business's own system whether the \
    action took effect, and settle it.";
const SIGN_IN_PAGE: &str = "A redirect led to a web page, which is often a sign-in page. Check the tool's `url` and its \
    credential.";
const ASKED_FOR_PASSWORD: &str =
    "The answer is a web page that asks for a password. Check the tool's `url` and its credential.";
const NOT_FINISHED: &str = "The request was accepted, but it is not finished. Do not say that it is done.";

impl Reader<'_> {
    pub fn read(&self) -> Ending {
        let decoded = Decoded::new(self.response);
        let body = decoded.body();
        let in_form = self.reading.sensitive_in_forms(&body);
        let mut ending = self.judge(body, &decoded);
        ending.sensitive.extend(in_form);
        ending
    }

    fn judge(&self, body: Body, decoded: &Decoded) -> Ending {
        match body {
            body if !self.response.is_success() => self.failure(body, Complaint::Refused),
            body @ Body::Page(_) if self.response.redirected => {
                let failure =
                    Failure::new(Code::Redirected, "The endpoint redirected to a web page, and gave no answer.");
                self.withheld(&body, self.cannot_tell(failure), SIGN_IN_PAGE)
            }
            body @ Body::Page(_) if self.context.is_action && decoded.asks_for_password() => {
                let failure = Failure::new(Code::HttpError, "The endpoint showed a sign-in page, and gave no answer.");
                self.withheld(&body, self.cannot_tell(failure), ASKED_FOR_PASSWORD)
            }
            Body::Empty if self.response.status == StatusCode::ACCEPTED && !self.is_read_that_needs_a_value() => {
                self.success(Document::of(&json!({"accepted": true, "message": NOT_FINISHED})), Author::StandIn)
            }
            body if self.reading.unwrap.is_some() => self.open_envelope(body),
            body => self.apparent_success(body),
        }
    }

    /// For an answer that somebody has judged already.
    pub fn known_success(&self, content: Content) -> Ending {
        match body_of(&content) {
            Body::Structured(document) => self.success(document, Author::Endpoint),
            Body::Text(text) => self.success(as_data(text), Author::StandIn),
            _ => self.empty_success(),
        }
    }

    fn open_envelope(&self, body: Body) -> Ending {
        let unwrapped = match (&body, self.reading.unwrap) {
            (Body::Structured(envelope), Some(unwrap)) => unwrap(envelope.root(), self.context.tool_call_id),
            _ => Unwrapped::Unrecognized,
        };
        match unwrapped {
            Unwrapped::Success(content) => match body_of(&content) {
                inner @ Body::Text(text) if !self.needs_fields_of(&inner) => self.checked_success(as_data(text)),
                inner => self.apparent_success(inner),
            },
            Unwrapped::Partial(content) => Self { has_errors: true, ..*self }.apparent_success(body_of(&content)),
            Unwrapped::Failure(content) => self.failure(body_of(&content), Complaint::Reported),
            Unwrapped::Doubtful(content) => self.failure(body_of(&content), Complaint::Doubtful),
            Unwrapped::Errors { body, may_have_run } => {
                self.failure(body_of(&Content::Json(body)), self.complaint_about_errors(body, may_have_run))
            }
            Unwrapped::Unrecognized if self.context.is_action => {
                Ending { hint: Some(UNRECOGNIZED.to_owned()), ..self.failure(body, Complaint::Unclear) }
            }
            Unwrapped::Unrecognized => self.apparent_success(body),
        }
    }

    /// A crash lacks its data and has errors too. So only a sign that names a value shows a refusal, and only of the
    /// error that has that value.
    fn complaint_about_errors(&self, body: Node, may_have_run: bool) -> Complaint<'_> {
        let names_a_value =
            |sign: &&FailureSign| matches!(&sign.test, FailureTest::Equals(value) if value.root().kind() != Kind::Null);
        let sign_of = |error: Node| {
            let alone = Document::written(format!("{{\"errors\":[{}]}}", error.to_text()));
            self.while_wanted(&self.reading.fail_when).filter(names_a_value).find(|sign| sign.is_in(alone.root()))
        };
        let errors = body.get("errors").into_iter().flat_map(Node::items);
        match errors.map(sign_of).collect::<Option<Vec<_>>>().and_then(|signs| signs.first().copied()) {
            Some(sign) => Complaint::Sign(sign),
            None if may_have_run => Complaint::Doubtful,
            None => Complaint::Reported,
        }
    }

    /// Whether the tool has paths that an envelope's text would get past, if it were taken for a message.
    fn needs_fields_of(&self, text: &Body) -> bool {
        self.reading.filters() || self.may_hide_a_sign(text) || self.must_keep_from_log(text)
    }

    fn may_hide_a_sign(&self, body: &Body) -> bool {
        !self.reading.fail_when.is_empty() && body.may_hold_unread_fields()
    }

    /// A 2xx, which the tool's `fail_when`, `select` and `hide` may yet make something else.
    fn apparent_success(&self, body: Body) -> Ending {
        let absence = self.reading.fail_when.iter().find(|sign| sign.is_absence());
        let cannot_check = absence.is_some() || self.may_hide_a_sign(&body);
        let unreadable = || Failure::new(Code::HttpError, "The endpoint's answer could not be read.");
        match body {
            Body::Structured(document) => self.checked_success(document),
            Body::Empty => match absence {
                Some(sign) => self.failure(body, Complaint::Sign(sign)),
                None => self.empty_success(),
            },
            _ if cannot_check => self.withheld(&body, self.cannot_tell(unreadable()), UNCHECKED),
            _ if self.reading.filters() && self.context.is_action => {
                self.withheld(&body, Outcome::accepted(), UNFILTERED)
            }
            _ if self.reading.filters() => self.withheld(&body, Outcome::error(unreadable()), UNFILTERED),
            Body::Page(ref words) => self.text_success(as_data(words), &body),
            Body::Text(text) => self.text_success(as_data(text), &body),
            Body::Binary { ref media_type, size } => {
                let description = json!({"binary": true, "content_type": media_type, "bytes": size});
                self.text_success(Document::of(&description), &body)
            }
        }
    }

    fn checked_success(&self, document: Document) -> Ending {
        match self.while_wanted(&self.reading.fail_when).find(|sign| sign.is_in(document.root())) {
            Some(sign) => self.failure(Body::Structured(document), Complaint::Sign(sign)),
            None => self.success(document, Author::Endpoint),
        }
    }

    fn empty_success(&self) -> Ending {
        let location = self.response.headers.get(LOCATION).and_then(|value| value.to_str().ok());
        match location.filter(|_| self.response.status == StatusCode::CREATED).map(path_of) {
            Some(path) => self.success(Document::of(&json!({"ok": true, "location": path})), Author::Location),
            None => self.success(Document::of(&json!({"ok": true})), Author::StandIn),
        }
    }

    fn cannot_tell(&self, failure: Failure) -> Outcome {
        Outcome::failed(failure, self.context.is_action)
    }

    fn is_read_that_needs_a_value(&self) -> bool {
        !self.context.is_action && self.reading.fail_when.iter().any(|sign| sign.is_absence())
    }
}

fn body_of<'a>(content: &'a Content) -> Body<'a> {
    match content {
        Content::Json(node) => Body::Structured(Document::written(node.to_text())),
        Content::Blocks(json) => Body::Structured(Document::written(json.clone()).with_shape(Shape::Blocks)),
        Content::Text(text) if text.trim().is_empty() => Body::Empty,
        Content::Text(text) => Document::parse(text).map_or(Body::Text(text), Body::Structured),
        Content::Empty => Body::Empty,
    }
}

fn as_data(text: &str) -> Document<'static> {
    Document::written(format!("{{\"data\":{}}}", crate::json::text(text)))
}

/// The model is shown no host, and no query, which may hold a signature.
fn path_of(location: &str) -> String {
    let absolute = if location.starts_with("//") { Url::parse(&format!("https:{location}")) } else { location.parse() };
    match absolute {
        Ok(url) => url.path().to_owned(),
        Err(_) => location.split(['?', '#']).next().unwrap_or_default().to_owned(),
    }
}
