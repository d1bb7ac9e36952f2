//! Building and signing a tool's request.

pub mod graphql;
pub mod layout;
pub mod query;
mod shown;
pub mod url;
pub mod xml;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use self::layout::Layout;
pub use self::shown::ShownRequest;
use self::url::UrlTemplate;
use crate::call::{CallRecord, CallState};
use crate::credential::{self, OAuth, Secrecy, Tls};
use crate::json;
use crate::mask::{self, MASK};
use crate::outcome::Failure;
use crate::profile::{Envelope, Profile};
use crate::response::cut::MAX_OUTPUT;
use crate::signature::{self, Keys, Message};
use crate::spec::Location;
use crate::template::{self, Arguments, Template, Values};

/// What servers commonly accept is a quarter of this, and HTTP libraries take no more.
const MAX_TARGET_BYTES: usize = 65_000;
/// A form repeats a key for each value below it, and XML a tag, so either can be far longer than its arguments.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
/// The variable that holds a request's own key, unless the call has one of that name.
pub const IDEMPOTENCY_KEY: &str = "idempotency_key";

/// Whether a request is built to be sent, or to be read by a person.
#[derive(Clone, Copy, PartialEq)]
pub enum Rendering {
    Real,
    /// With secrets masked or left unexpanded.
    Shown,
}

/// All that makes a tool's request, compiled.
pub struct Endpoint {
    pub url: UrlTemplate,
    pub method: Method,
    pub headers: Vec<Header>,
    pub layout: Layout,
    pub profile: &'static Profile,
    pub wrapped: bool,
    pub keys: Keys,
    pub oauth: Option<Arc<OAuth>>,
    pub tls: Option<Arc<Tls>>,
    /// The secrets in its URL, headers, body and `auth`.
    pub credentials: Vec<String>,
    /// The call's variables that those are made from.
    pub secret_variables: Vec<String>,
    /// What in its URLs and headers may as well be an id, so that only a failure's text loses it.
    pub possible_secrets: Vec<String>,
    /// What a wrapper calls the tool, where that is not its own name.
    pub remote_name: Option<String>,
}

/// One of a tool's own headers.
pub struct Header {
    pub name: HeaderName,
    pub template: Template,
    fixed: Option<HeaderValue>,
    shown: Template,
}

/// What a request is built from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub name: &'a str,
    pub call: &'a CallState,
    /// With the hidden properties laid over them.
    pub arguments: &'a Arguments,
    pub turn: u32,
    pub tool_call_id: Option<&'a str>,
    pub idempotency_key: &'a str,
}

/// What stays the same in every attempt.
#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Bytes,
    pub idempotency_key: String,
}

impl Header {
    /// A secret's value is masked where the request is shown.
    pub fn new(name: HeaderName, template: Template, secrecy: Secrecy) -> Self {
        let fixed = template.fixed().map(|text| header_value(&text));
        Self { name, fixed, shown: credential::shown(&template, secrecy), template }
    }
}

/// Any text as a value for a header: a control character becomes a space.
pub fn header_value(text: &str) -> HeaderValue {
    HeaderValue::from_bytes(text.replace(char::is_control, " ").trim().as_bytes())
        .unwrap_or(HeaderValue::from_static(""))
}

/// What every request of midcall's says of its client, unless `headers` says otherwise.
pub fn introduce(headers: &mut HeaderMap) {
    headers
        .entry(USER_AGENT)
        .or_insert(const { HeaderValue::from_static(concat!("midcall/", env!("CARGO_PKG_VERSION"))) });
    headers.entry(ACCEPT).or_insert(const { HeaderValue::from_static("application/json, */*;q=0.8") });
    headers.entry(ACCEPT_ENCODING).or_insert(const { HeaderValue::from_static("gzip") });
}

impl Endpoint {
    /// Adds a header whose value is masked wherever it turns up.
    pub(crate) fn add_secret_header(&mut self, name: HeaderName, value: Template) {
        self.credentials.extend(credential::secrets_in(&value));
        self.secret_variables.extend(credential::variables_in(&value));
        self.headers.push(Header::new(name, value, Secrecy::Secret));
    }

    /// Those of its URL and its body.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.url.templates().chain(self.layout.body.templates())
    }

    fn all_templates(&self) -> impl Iterator<Item = &Template> {
        self.templates().chain(self.headers.iter().map(|header| &header.template))
    }

    /// The call, with `{{idempotency_key}}` set if a template needs it.
    fn call_with_key<'a>(&self, input: Input<'a>) -> Cow<'a, CallState> {
        let mut call = Cow::Borrowed(input.call);
        let is_used = self.all_templates().flat_map(Template::variables).any(|name| name == IDEMPOTENCY_KEY);
        if is_used && call.variable(IDEMPOTENCY_KEY).is_none() {
            call.to_mut().record.vars.insert(IDEMPOTENCY_KEY.into(), input.idempotency_key.into());
        }
        call
    }

    /// The request for these arguments, not yet signed.
    pub fn build(&self, input: Input) -> Result<Request, Failure> {
        let input = Input { call: &self.call_with_key(input), ..input };
        template::check_size(self.all_templates(), input.values())?;
        let target = self.target(input, Rendering::Real)?;
        if target.len() > MAX_TARGET_BYTES {
            return Err(Failure::too_long());
        }
        let (headers, body) = (self.header_list(input, Rendering::Real)?, self.body(input, Rendering::Real)?.into());
        Ok(Request { target, headers, body, idempotency_key: input.idempotency_key.to_owned() })
    }

    /// The request as text that [`ShownRequest::parse`] reads. `body` is the one built from this input, if there is one.
    pub fn show(&self, input: Input, body: Option<&[u8]>) -> Result<String, Failure> {
        let input = Input { call: &self.call_with_key(input), ..input };
        let body = match body.filter(|_| self.layout.shown_body.is_none()) {
            Some(as_sent) => json::utf8(as_sent),
            None => self.body(input, Rendering::Shown)?.into(),
        };
        let mut text = String::with_capacity(256 + body.len().min(MAX_OUTPUT));
        text.extend([self.method.as_str(), " ", &self.target(input, Rendering::Shown)?, "\n"]);
        for (name, value) in self.header_list(input, Rendering::Shown)? {
            text.extend([name.as_str(), ": ", &json::utf8(value.as_bytes()), "\n"]);
        }
        text.extend(self.oauth.iter().flat_map(|_| ["authorization: Bearer ", MASK, "\n"]));
        text.extend(["idempotency-key: ", input.idempotency_key, "\n\n", json::prefix(&body, MAX_OUTPUT)]);
        Ok(text)
    }

    /// The headers of one attempt, with signatures made now.
    pub fn sign(&self, request: &Request, call: &CallRecord, message: Message) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(request.headers.len() + 10);
        // A redirect can turn the request into a GET.
        let has_lost_body = message.body.len() < request.body.len();
        for (name, value) in request.headers.iter().filter(|(name, _)| !(has_lost_body && name == CONTENT_TYPE)) {
            headers.append(name, value.clone());
        }
        signature::set(&mut headers, signature::IDEMPOTENCY_KEY, Some(request.idempotency_key.clone()));
        signature::set(&mut headers, signature::CALL_ID, Some(call.id.clone()));
        signature::set(
            &mut headers,
            signature::SIGNATURE,
            signature::midcall(&self.keys, message, &request.idempotency_key, &call.id),
        );
        (self.profile.sign)(&mut headers, &self.keys, message, call);
        headers
    }

    fn target(&self, input: Input, rendering: Rendering) -> Result<String, Failure> {
        let values = input.values();
        self.url.fill(values, rendering, |pairs| {
            self.layout
                .going_to(Location::Query, values)
                .try_for_each(|(name, value, styling)| pairs.add(name, value, styling))
        })
    }

    fn header_list(&self, input: Input, rendering: Rendering) -> Result<Vec<(HeaderName, HeaderValue)>, Failure> {
        let values = input.values();
        let mut headers = Vec::with_capacity(self.headers.len() + 1);
        for Header { name, template, fixed, shown } in &self.headers {
            let fill = |template: &Template| {
                template.value(values).map(|value| value.map(|value| header_value(&json::as_text(&value))))
            };
            let value = match (rendering, fixed) {
                (Rendering::Real, Some(fixed)) => Some(fixed.clone()),
                (Rendering::Real, None) => fill(template)?,
                (Rendering::Shown, _) => fill(shown)?,
            };
            headers.extend(value.map(|value| (name.clone(), value)));
        }
        for (name, value, _) in self.layout.going_to(Location::Header, values).filter(|(_, value, _)| !value.is_null())
        {
            let pieces: Vec<_> = query::flat(value).iter().map(|piece| json::as_text(piece).into_owned()).collect();
            let text = if rendering == Rendering::Shown && mask::is_secret_name(name) {
                MASK.into()
            } else {
                pieces.join(",")
            };
            headers.extend(HeaderName::try_from(name).map(|name| (name, header_value(&text))));
        }
        if self.layout.has_body() && headers.iter().all(|(name, _)| name != CONTENT_TYPE) {
            headers.push((CONTENT_TYPE, self.layout.body.content_type()));
        }
        Ok(headers)
    }

    fn body(&self, input: Input, rendering: Rendering) -> Result<String, Failure> {
        let Input { call, arguments, turn, .. } = input;
        let name = self.remote_name.as_deref().unwrap_or(input.name);
        match self.profile.wrap.filter(|_| self.wrapped) {
            _ if !self.layout.has_body() => Ok(String::new()),
            Some(wrap) => {
                Ok(wrap(&Envelope { name, arguments, call: &call.record, turn, tool_call_id: input.wire_id() }))
            }
            None => self.layout.write_body(input.values(), rendering),
        }
    }
}

impl<'a> Input<'a> {
    fn values(self) -> Values<'a> {
        Values { call: self.call, arguments: self.arguments }
    }

    /// The tool-call id for formats that need one.
    pub fn wire_id(self) -> &'a str {
        self.tool_call_id.unwrap_or(self.idempotency_key)
    }
}
