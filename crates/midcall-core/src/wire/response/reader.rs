//! What the model, the log and the call's variables each get of an answer, once it is [judged](super::verdict).
//!
//! Secrets are masked first, for everyone, and short ones only in a failure. Sensitive values are masked for the log alone.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use serde_json::Value;

use super::body::Body;
use super::cut::{self, MAX_OUTPUT};
use super::times::Retiming;
use super::view::{View, masked};
use super::wrapped::Rewritten;
use super::{Ending, FailureSign, MAX_KEPT_BODY, Reading, ReadingContext, Response, sensitive};
use crate::call::{Found, MAX_VARS_BYTES};
use crate::json::{self, Document, Kind, Node};
use crate::mask::{MASK, Masker};
use crate::outcome::{Code, Failure, Outcome};
use crate::path::{Marks, Path};

/// The most characters of a failure's body that the model gets.
const MAX_ERROR_BODY: usize = 2000;
const UNSEARCHABLE: &str = "[an answer that is not well-formed JSON or XML, and so could not be filtered]";
const NOTHING_SELECTED: &str = "`response.select` matched nothing, so the model got an empty answer. Compare its paths \
    with the response.";

/// What is selected of a partial success, whatever the tool selects.
static ERROR_MESSAGES: LazyLock<Option<Path>> = LazyLock::new(|| Path::parse("errors.*.message").ok());

/// The reading of one answer.
pub struct Reader<'a> {
    pub reading: &'a Reading,
    pub response: &'a Response,
    pub context: &'a ReadingContext<'a>,
    /// The answer is a [partial](super::Unwrapped::Partial) success.
    pub has_errors: bool,
}

/// Who wrote a successful answer's document.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Endpoint,
    /// midcall did, from the `Location` of an empty answer. `select` does not apply to it.
    Location,
    /// midcall did, for a body that is empty or is not JSON. Nor do variables or guards read this one.
    StandIn,
}

/// A failure's text loses more, since nothing is read from it.
#[derive(Clone, Copy, PartialEq)]
pub enum Judged {
    Success,
    Failure,
}

/// Why an answer is not a success.
#[derive(Clone, Copy)]
pub enum Complaint<'a> {
    /// Its status says so.
    Refused,
    /// Its envelope says so.
    Reported,
    /// Its envelope says so, but an action may have taken effect first.
    Doubtful,
    /// It has no envelope that could say.
    Unclear,
    Sign(&'a FailureSign),
}

/// One document, as each of its readers may see it.
struct Views<'a> {
    for_model: View<'a>,
    /// The model's, as the log may show it. None where that is the same.
    for_log: Option<View<'a>>,
    /// All of it, as the log may show it.
    redacted: View<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(reading: &'a Reading, response: &'a Response, context: &'a ReadingContext<'a>) -> Self {
        Self { reading, response, context, has_errors: false }
    }

    pub fn success(&self, document: Document, author: Author) -> Ending {
        let secret_values = self.secret_variables(&document);
        let select = if author == Author::Endpoint { &self.reading.select[..] } else { &[] };
        self.with_views(document, select, Judged::Success, |document, Views { for_model, for_log, redacted }| {
            let mut ending = self.without_values(self.output(document, &for_model));
            ending.shown = for_log.map(|view| self.output(document, &view));
            let output_is_the_body = for_model.changes_nothing() && self.reading.headers.is_empty();
            ending.response = (!output_is_the_body).then(|| redacted.fit(document).text);
            let mut hints = Vec::new();
            if for_model.selected.is_some_and(Marks::is_empty) {
                hints.push(NOTHING_SELECTED.to_owned());
            }
            if author != Author::StandIn {
                self.find_variables(&mut ending.found, document.root(), &redacted, &mut hints);
                for (found, unmasked) in ending.found.iter_mut().zip(secret_values) {
                    if self.context.is_secret_variable(&found.name) {
                        *found = unmasked;
                    }
                }
                ending.body = self.context.keep_body.then(|| self.whole_if_small(document)).flatten();
                ending.shape = document.shape;
            }
            Ending { hint: (!hints.is_empty()).then(|| hints.join(" ")), ..ending }
        })
    }

    /// The success of a `body` that is not JSON, for which `stand_in` speaks.
    pub fn text_success(&self, stand_in: Document, body: &Body) -> Ending {
        let unsearchable = serde_json::json!({"data": UNSEARCHABLE});
        let stand_in = if self.may_hold_unread_secret(body) { Document::of(&unsearchable) } else { stand_in };
        let mut ending = self.success(stand_in, Author::StandIn);
        if self.must_keep_from_log(body) {
            ending.shown = Some(Outcome::ok_with(&unsearchable));
        }
        Ending { response: Some(self.text_for_log(body, &[])), ..ending }
    }

    /// For a `body` that is not JSON, and of which the model gets nothing.
    pub fn withheld(&self, body: &Body, outcome: Outcome, hint: &str) -> Ending {
        let short_secrets = if outcome.error.is_some() { self.short_secrets() } else { Vec::new() };
        Ending {
            response: Some(self.text_for_log(body, &short_secrets)),
            hint: Some(hint.to_owned()),
            ..self.without_values(outcome)
        }
    }

    pub fn failure(&self, body: Body, complaint: Complaint) -> Ending {
        let Body::Structured(document) = body else { return self.text_failure(&body, complaint) };
        let select = if self.selects_from(complaint) { &self.reading.select[..] } else { &[] };
        self.with_views(document, select, Judged::Failure, |document, Views { for_model, for_log, redacted }| {
            let outcome = |view: View| self.refusal(&view.fit(document).text, complaint);
            Ending {
                shown: for_log.map(outcome),
                response: Some(redacted.fit(document).text),
                ..self.without_values(outcome(for_model))
            }
        })
    }

    /// Masks the document's secrets, marks its paths, and has `tell` make an ending of that.
    fn with_views(
        &self,
        document: Document,
        select: &[Path],
        judged: Judged,
        tell: impl FnOnce(&Document, Views) -> Ending,
    ) -> Ending {
        let document = self.without_secrets(document);
        // Only the views lose these, since other variables, guards and undos may need the same value.
        let (mut secrets, _) = self.find(&document, |reading| reading.secret_paths(self.context).collect());
        if secrets.is_empty() {
            secrets = self.secrets_in_strings(&document, judged);
        }
        let (of_secrets, of_headers) = (self.masker_for(&secrets), self.masker_for_headers());
        let shows_headers = !self.reading.headers.is_empty();
        let has_work = |masker: &&Masker| !masker.hides_nothing() && (shows_headers || masker.finds(document.text()));
        let newly_known = [&of_secrets, &of_headers].into_iter().chain(self.context.newer_secrets);
        let short_secrets = if judged == Judged::Failure { self.short_secrets() } else { Vec::new() };
        let for_all: Vec<_> = newly_known.chain(short_secrets).filter(has_work).collect();

        let selected = (!select.is_empty()).then(|| {
            let of_errors = self.has_errors.then(|| ERROR_MESSAGES.as_ref()).flatten();
            Marks::of(self.while_wanted(select).chain(of_errors), document.root())
        });
        let hidden = self.mark(&self.reading.hide, &document);
        let rewritten = Rewritten::of(&document, self.while_wanted(&self.reading.hide));
        let (times, has_errors) = (self.times_for_model(), self.has_errors);
        let (selected, maskers) = (selected.as_ref(), for_all.as_slice());
        let (hidden, rewritten) = (Some(&hidden), rewritten.as_ref());
        let for_model = View { selected, hidden, rewritten, concealed: None, maskers, times, has_errors };

        let (mut sensitive, concealed) = self.find(&document, |reading| reading.sensitive.iter().collect());
        let in_body = sensitive.len();
        let sensitive_headers = self.headers().filter(|(name, _)| self.reading.is_sensitive_header(name));
        sensitive.extend(sensitive_headers.map(|(_, value)| Value::from(value)));
        let conceals_headers = sensitive.len() > in_body;
        let of_this_answer = Masker::for_sensitive(&sensitive);
        let for_log_alone = self.context.sensitive.into_iter().chain([&of_this_answer]).filter(has_work);
        let maskers: Vec<_> = for_all.iter().copied().chain(for_log_alone).collect();
        let redacted = View { concealed: Some(&concealed), maskers: &maskers, ..View::default() };
        let for_log = View { concealed: Some(&concealed), maskers: &maskers, ..for_model };

        let views = Views {
            for_model,
            for_log: (conceals_headers || !redacted.changes_nothing()).then_some(for_log),
            redacted,
        };
        Ending { sensitive, secrets, ..tell(&document, views) }
    }

    /// The tool's, and that of the action that is asked about.
    pub fn readings(&self) -> impl Iterator<Item = &'a Reading> {
        std::iter::once(self.reading).chain(self.context.asked_about)
    }

    fn short_secrets(&self) -> Vec<&'a Masker> {
        self.context
            .secrets
            .iter()
            .copied()
            .chain(self.context.newer_secrets)
            .filter_map(Masker::short_secrets)
            .collect()
    }

    /// The values at some of the tool's paths, and at the same paths of the action that is asked about.
    fn find(&self, document: &Document, paths_of: impl Fn(&'a Reading) -> Vec<&'a Path>) -> (Vec<Value>, Marks) {
        let (own, of_action) = (paths_of(self.reading), self.context.asked_about.map(paths_of).unwrap_or_default());
        if own.is_empty() && of_action.is_empty() {
            return Default::default();
        }
        sensitive::find(document, &|root| {
            Marks::with_floating(self.while_wanted(&own).copied(), self.while_wanted(&of_action).copied(), root)
        })
    }

    /// Ends early once nobody waits for the result.
    pub fn while_wanted<'i, T>(&self, items: &'i [T]) -> impl Iterator<Item = &'i T> + Clone {
        items.iter().take_while(|_| self.context.abandoned.is_none_or(|abandoned| !abandoned.load(Ordering::Relaxed)))
    }

    /// `select` would drop a failure's explanation. But these answers have none, and may be whole records.
    fn selects_from(&self, complaint: Complaint) -> bool {
        let is_unexplained = match complaint {
            Complaint::Unclear => true,
            Complaint::Sign(sign) => sign.is_absence(),
            Complaint::Refused | Complaint::Reported | Complaint::Doubtful => false,
        };
        is_unexplained && !self.reading.select.is_empty()
    }

    fn text_failure(&self, body: &Body, complaint: Complaint) -> Ending {
        // An envelope's failure is a message. Any other text may be a record in which `hide` could not find its paths.
        let is_a_message = matches!(complaint, Complaint::Reported | Complaint::Doubtful);
        let may_hold_hidden = !self.reading.hide.is_empty() && (!is_a_message || body.may_hold_unread_fields());
        let is_withheld = may_hold_hidden || self.may_hold_unread_secret(body) || self.selects_from(complaint);
        let outcome = |text: &str| {
            let text = if is_withheld { "" } else { json::prefix(text, MAX_OUTPUT) };
            let local = self.times_for_model().text(text);
            self.refusal(local.as_deref().unwrap_or(text), complaint)
        };
        let short_secrets = self.short_secrets();
        let for_log = self.text_for_log(body, &short_secrets);
        let (outcome, shown) = (outcome(&self.masked_text(body, &short_secrets)), outcome(&for_log));
        Ending { shown: (shown != outcome).then_some(shown), response: Some(for_log), ..self.without_values(outcome) }
    }

    fn refusal(&self, body: &str, complaint: Complaint) -> Outcome {
        let status = self.response.status;
        let with_body = |lead: &str| match json::prefix(body.trim(), MAX_ERROR_BODY) {
            "" => Failure::new(Code::HttpError, format!("{lead}.")),
            body => Failure::new(Code::HttpError, format!("{lead}: {body}")),
        };
        let failure = match complaint {
            // A redirect's body repeats the address.
            Complaint::Refused if (300..400).contains(&status) => Failure::new(
                Code::Redirected,
                format!("The endpoint answered {status}, a redirect that was not followed."),
            ),
            Complaint::Refused => with_body(&format!("The endpoint answered {status}")),
            Complaint::Unclear => with_body("The endpoint's answer does not say what happened"),
            Complaint::Sign(FailureSign { message: Some(message), .. }) => Failure::new(Code::HttpError, message),
            Complaint::Sign(sign) if sign.is_absence() => with_body("The endpoint's answer lacks what was asked for"),
            Complaint::Sign(_) | Complaint::Reported | Complaint::Doubtful => {
                with_body("The endpoint reported a failure")
            }
        };
        let leaves_doubt = self.context.is_action && matches!(complaint, Complaint::Doubtful | Complaint::Unclear);
        Outcome::failed(failure, self.context.in_doubt || leaves_doubt)
    }

    fn output(&self, document: &Document, view: &View) -> Outcome {
        let cut::Fitted { text: output, truncated } = if self.reading.headers.is_empty() {
            view.fit(document)
        } else {
            let conceals = |name| view.concealed.is_some() && self.reading.is_sensitive_header(name);
            let shown = self.headers().map(|(name, value)| {
                (name, if conceals(name) { MASK.to_owned() } else { self.masked_header(name, &value) })
            });
            let mut headers: Value = shown.collect();
            self.context.secrets.iter().chain(view.maskers).for_each(|masker| masker.value(&mut headers));
            cut::fit_text(format!("{{\"headers\":{headers},\"body\":{}}}", view.text(document)))
        };
        Outcome { truncated, ..Outcome::ok(output) }
    }

    /// Those that the tool asks for and the answer has, by the tool's spelling of their names.
    pub fn headers(&self) -> impl Iterator<Item = (&str, String)> {
        self.reading.headers.iter().filter_map(|name| {
            let values = self.response.headers.get_all(name);
            let values: Vec<_> = values.iter().map(|value| json::utf8(value.as_bytes())).collect();
            (!values.is_empty()).then(|| (name.as_str(), values.join(", ")))
        })
    }

    /// Fills in `found`, which has one entry for each of the tool's variables.
    fn find_variables(&self, found: &mut [Found], root: Node, redacted: &View, hints: &mut Vec<String>) {
        let mut room = MAX_VARS_BYTES;
        for ((name, path), found) in self.while_wanted(&self.reading.variables).zip(found) {
            let (mut first, mut is_ambiguous) = (None, false);
            path.each(root, |node| {
                match first {
                    Some(first) => is_ambiguous = is_ambiguous || !node.equals(first),
                    None => first = Some(node),
                }
                found.sensitive |= redacted.concealed.is_some_and(|marks| marks.covers(node));
            });
            if is_ambiguous {
                hints.push(format!(
                    "The variable `{name}` was left unset, because its path matched several different values. Narrow \
                        the path with an index or a filter."
                ));
            }
            let is_usable = |node: &Node| !is_ambiguous && !node.is_container() && node.kind() != Kind::Null;
            let Some(node) = first.filter(is_usable) else { continue };
            let text = node.as_text().unwrap_or(Cow::Borrowed(node.literal()));
            if let Some(left) = room.checked_sub(text.len()) {
                room = left;
                found.value = Some(self.times_to_keep().text(&text).map_or_else(|| node.to_value(), Value::from));
                found.sensitive |= redacted.maskers.iter().any(|masker| masker.finds(&text));
            }
        }
    }

    /// All of the variables as the unmasked document has them, if any of them is a secret.
    fn secret_variables(&self, document: &Document) -> Vec<Found> {
        if self.reading.secret_paths(self.context).next().is_none() {
            return Vec::new();
        }
        let mut found = self.reading.nothing_found();
        self.find_variables(&mut found, document.root(), &View::default(), &mut Vec::new());
        found
    }

    fn times_for_model(&self) -> Retiming<'_> {
        Retiming { written: self.reading.times, locale: self.context.locale }
    }

    /// For variables and guards, which would take a time with no offset for one in the call's zone.
    fn times_to_keep(&self) -> Retiming<'_> {
        Retiming { written: self.reading.times, locale: None }
    }

    fn whole_if_small(&self, document: &Document) -> Option<String> {
        if document.is_compact() && document.text().len() > MAX_KEPT_BODY {
            return None;
        }
        let view = View { times: self.times_to_keep(), ..View::default() };
        let text = if view.changes_nothing() { document.root().to_text() } else { view.text(document) };
        (text.len() <= MAX_KEPT_BODY).then_some(text)
    }

    fn without_values(&self, outcome: Outcome) -> Ending {
        Ending { found: self.reading.nothing_found(), ..Ending::unsent(outcome) }
    }

    fn mark(&self, paths: &[Path], document: &Document) -> Marks {
        if paths.is_empty() { Marks::default() } else { Marks::of(self.while_wanted(paths), document.root()) }
    }

    fn without_secrets<'t>(&self, document: Document<'t>) -> Document<'t> {
        if !self.context.secrets.iter().any(|masker| masker.finds(document.text())) {
            return document;
        }
        let (text, shape) = (View { maskers: self.context.secrets, ..View::default() }.text(&document), document.shape);
        drop(document);
        Document::written(text).with_shape(shape)
    }

    pub fn must_keep_from_log(&self, body: &Body) -> bool {
        let has_sensitive_paths = self.readings().any(|reading| !reading.sensitive.is_empty());
        (has_sensitive_paths && body.may_hold_unread_fields()) || self.may_hold_unread_secret(body)
    }

    fn text_for_log(&self, body: &Body, also_masked: &[&Masker]) -> String {
        if self.must_keep_from_log(body) {
            return UNSEARCHABLE.to_owned();
        }
        self.masked_text(body, &[also_masked, self.context.sensitive.as_slice()].concat())
    }

    /// The start of a body that is not JSON, without any long secret, and without what `also_masked` finds.
    fn masked_text(&self, body: &Body, also_masked: &[&Masker]) -> String {
        let text = body.as_text();
        let (of_text, of_headers) = (self.masker_for(&self.secrets_in_text(&text)), self.masker_for_headers());
        let maskers =
            [self.context.secrets, self.context.newer_secrets.as_slice(), &[&of_text, &of_headers], also_masked]
                .concat();
        json::prefix(&masked(&text, &maskers), MAX_OUTPUT).to_owned()
    }
}
