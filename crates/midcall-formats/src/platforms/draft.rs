//! A tool while it is translated from a platform's.

use std::collections::BTreeSet;

use midcall_core::hook;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::environment::SecretVariables;
use super::secrets::SecretRules;
use super::variables::{self, Piece, without_environment};
use super::{Platform, entries, filled, parameters};
use crate::import::arguments::Arguments;
use crate::import::text::{as_text, identifier, is_token};
use crate::import::{is_reserved_header, url};
use crate::schema::Object;

/// A tool's fields, in the order that a person reads them.
const FIELD_ORDER: &[&str] = &["name", "description", "profile", "method", "url", "headers", "parameters"];
const LONGEST_TIMEOUT_MS: f64 = 300_000.0;

/// A tool's fields so far, and what has been lost of the platform's.
pub struct Draft<'e> {
    pub platform: &'static Platform,
    pub secrets: SecretRules,
    pub environment: &'e mut SecretVariables,
    /// The call's variables that stand in for secrets.
    pub secret_variables: BTreeSet<String>,
    pub tool: Value,
    /// What a variable is when the call does not set it.
    pub default_variables: Object,
    losses: Vec<String>,
}

/// How a platform writes an argument into a URL, and what takes its place.
pub struct UrlArgument {
    pub written: String,
    pub replacement: String,
}

impl<'e> Draft<'e> {
    /// A tool with no fields yet.
    pub fn new(platform: &'static Platform, secrets: SecretRules, environment: &'e mut SecretVariables) -> Self {
        let tool = FIELD_ORDER.iter().map(|field| (*field, Value::Null)).collect();
        let (secret_variables, default_variables, losses) = Default::default();
        Self { platform, secrets, environment, secret_variables, tool, default_variables, losses }
    }

    /// The tool, still without its name, and what it cannot do that the platform's could.
    pub fn finish(mut self) -> (Value, Vec<String>) {
        self.follow_content_type();
        self.protect_parameters();
        if let Some(fields) = self.tool.as_object_mut() {
            fields.retain(|field, value| field == "name" || !value.is_null());
        }
        (self.tool, self.losses)
    }

    /// A header would only label the body, so the body must be written to match.
    fn follow_content_type(&mut self) {
        let header = entries(&self.tool["headers"]).find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if let Some(media_type) = header.map(|(_, value)| as_text(value)) {
            self.set_encoding(&media_type);
        }
    }

    /// Writes the body as this media type, or notes that it cannot.
    pub fn set_encoding(&mut self, written: &str) {
        let media_type = written.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        if media_type.ends_with("json") || self.tool["method"] == "GET" {
            return;
        }
        if media_type == "application/x-www-form-urlencoded" && self.tool["profile"] == "plain" {
            self.tool["request"]["encoding"] = "form".into();
        } else {
            self.lose(format!("its body is sent as JSON, although its content type is `{media_type}`"));
        }
    }

    /// Notes, once, something that the tool cannot do as the platform's did.
    pub fn lose(&mut self, loss: impl Into<String>) {
        let loss = loss.into();
        if !self.losses.contains(&loss) {
            self.losses.push(loss);
        }
    }

    /// Sets the description, with its variables translated.
    pub fn set_description(&mut self, written: &Value) {
        self.tool["description"] = filled(written).map(|text| self.text(text)).into();
    }

    /// Sets the method and gives it. It is POST unless one is written.
    pub fn set_method(&mut self, written: &Value) -> String {
        let method = filled(written).unwrap_or("POST").to_ascii_uppercase();
        if method != "POST" {
            self.tool["method"] = method.as_str().into();
        }
        method
    }

    /// Sets the timeout, of at most five minutes.
    pub fn set_timeout(&mut self, milliseconds: Option<f64>) {
        let Some(milliseconds) = milliseconds.filter(|milliseconds| *milliseconds >= 1.0) else { return };
        if milliseconds > LONGEST_TIMEOUT_MS {
            self.lose("its timeout is shortened to five minutes");
        }
        self.tool["execution"]["timeout_ms"] = (milliseconds.min(LONGEST_TIMEOUT_MS) as u64).into();
    }

    /// A schema with its variables translated.
    pub fn schema(&mut self, written: &Value) -> Object {
        let mut schema = written.as_object().cloned().unwrap_or_default();
        parameters::tidy(&mut schema, &mut |text| self.text(text));
        for (name, property) in entries(&written["properties"]) {
            if let Some(value) = property.get("const") {
                schema["properties"][name] = self.constant(name, &property["type"], value).into();
            }
        }
        schema
    }

    /// The schema of an argument that is always sent and that the model never sees.
    pub fn constant(&mut self, name: &str, kind: &Value, written: &Value) -> Object {
        // An argument may be sent in the query.
        let is_secret = (self.secrets.parameter)(name, &as_text(written));
        self.constant_known_as(name, is_secret, kind, written)
    }

    /// The same, where the caller can tell whether the value is a secret.
    pub fn constant_known_as(&mut self, name: &str, is_secret: bool, kind: &Value, written: &Value) -> Object {
        let value = self.fixed_argument(name, is_secret, written);
        let kind = kind.is_string().then(|| ("type".to_owned(), kind.clone()));
        kind.into_iter().chain([("const".to_owned(), value)]).collect()
    }

    /// Sets `parameters` and `request.arguments`.
    pub fn set_arguments(&mut self, mut arguments: Arguments) {
        let placements = std::mem::take(&mut arguments.placements);
        self.tool["parameters"] = arguments.into_schema(Object::new());
        if !placements.is_empty() {
            self.tool["request"]["arguments"] = placements.into();
        }
    }

    /// Adds to the list at this path of fields.
    pub fn append(&mut self, path: &[&str], item: Value) {
        match path.iter().fold(&mut self.tool, |holder, field| &mut holder[*field]) {
            Value::Array(list) => list.push(item),
            unset => *unset = json!([item]),
        }
    }

    /// Keeps the value at a path such as `slots[0].id` as a variable.
    pub fn keep_variable(&mut self, name: &str, path: &str) {
        self.append(&["response_vars"], json!({"name": identifier(name, "-."), "json_path": answer_path(path)}));
    }

    /// Adds a header. A secret that is written out moves to the environment.
    pub fn add_header(&mut self, name: &str, value: &Value) {
        let name = name.trim();
        if is_reserved_header(name) || !is_token(name) {
            return self.lose(format!("the header {name:?} cannot be set"));
        }
        let is_secret = (self.secrets.header)(name);
        self.tool["headers"][name] = self.named_value(name, is_secret, &as_text(value), &without_environment).into();
    }

    /// A header whose value the platform keeps to itself, under `id`.
    pub fn add_stored_header(&mut self, name: &str, id: &str) {
        let placeholder = self.environment.placeholder(name, id);
        self.lose(format!("the export lacks its credential: {placeholder} is the whole of the header {name}"));
        self.tool["headers"][name.trim()] = placeholder.into();
    }

    /// Adds a query parameter that is always sent. A secret that is written out moves to the environment.
    pub fn add_query_parameter(&mut self, key: &str, value: &Value) {
        let value = as_text(value);
        let value = self.named_value(key, (self.secrets.parameter)(key, &value), &value, &without_environment);
        self.append(&["query_params"], json!({"key": key, "mode": "const", "value": value}));
    }

    /// Sets the URL. An origin that is missing, or is a variable or a blank to fill in, comes from the environment, and
    /// so does a hook's URL.
    pub fn set_url(&mut self, written: &str, arguments: &[UrlArgument]) {
        let written = written.trim();
        let after_scheme = written.find("://").map_or(0, |at| at + 3);
        let end_of_origin = written[after_scheme..].find(['/', '?']).map_or(written.len(), |at| after_scheme + at);
        let (origin, rest) = written.split_at(end_of_origin);
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut address = if hook::is_hook(written) {
            self.hook_address(origin, path, arguments)
        } else {
            self.origin(origin) + &self.url_text(path, arguments)
        };
        for (index, pair) in query.split('&').filter(|pair| !pair.is_empty()).enumerate() {
            address.push(if index == 0 { '?' } else { '&' });
            address += &match pair.split_once('=') {
                Some((key, value)) => format!("{}={}", url::literal(key), self.query_value(key, value, arguments)),
                None => url::literal(pair),
            };
        }
        self.tool["url"] = address.into();
    }

    fn origin(&mut self, written: &str) -> String {
        match fixed_origin(written) {
            Some(origin) => origin.trim_end_matches('/').to_owned(),
            None => {
                let placeholder = self.environment.placeholder("url", written);
                self.lose(format!("the export has no fixed address for it, so its URL begins with {placeholder}"));
                placeholder
            }
        }
    }

    fn url_text(&mut self, written: &str, arguments: &[UrlArgument]) -> String {
        self.request_text(written, arguments, &|text| with_arguments(text, arguments))
    }

    /// One variable stands for all of a hook's URL that comes before any placeholder, and another for each key after.
    fn hook_address(&mut self, origin: &str, path: &str, arguments: &[UrlArgument]) -> String {
        let (mut address, mut rest) = if fixed_origin(origin).is_some() {
            let end_of_fixed = path.find('{').map_or(path.len(), |at| path[..at].rfind('/').unwrap_or(0));
            let (fixed, rest) = path.split_at(end_of_fixed);
            let address = self.environment.placeholder("hook_url", &format!("{origin}{fixed}"));
            self.lose(format!(
                "its URL is a secret, so it is left out: {address} is that URL, up to any query or variable"
            ));
            (address, rest)
        } else {
            (self.origin(origin), path)
        };
        while let Some(key) = rest.split('/').find(|segment| hook::is_key(segment))
            && let Some((before, after)) = rest.split_once(key)
        {
            let placeholder = self.environment.placeholder("hook_key", key);
            self.lose(format!("{placeholder} is the key that comes after a variable in its URL"));
            address += &(self.url_text(before, arguments) + &placeholder);
            rest = after;
        }
        address + &self.url_text(rest, arguments)
    }

    /// The value of a key in a URL, where both are still encoded.
    fn query_value(&mut self, key: &str, value: &str, arguments: &[UrlArgument]) -> String {
        if arguments.iter().any(|argument| value.replace(' ', "").contains(&argument.written)) {
            return self.url_text(value, arguments);
        }
        let key = percent_decode_str(key).decode_utf8_lossy();
        self.named_value(&key, (self.secrets.parameter)(&key, value), value, &|text| with_arguments(text, &[]))
    }

    /// Text for a place where a tools file reads `${NAME}` too.
    pub fn request_text(
        &mut self,
        written: &str,
        arguments: &[UrlArgument],
        literal: &dyn Fn(&str) -> String,
    ) -> String {
        let mut text = String::new();
        for piece in variables::pieces(written) {
            text += &match piece {
                Piece::Text(piece) => literal(piece),
                Piece::Expression(expression) => {
                    let as_written = format!("{{{{{expression}}}}}");
                    match arguments.iter().find(|argument| argument.written == as_written) {
                        Some(argument) => argument.replacement.clone(),
                        None => self.variable(expression),
                    }
                }
            };
        }
        text
    }
}

/// Whether the host is a template's, such as `YOUR-APP.vercel.app`. Anyone could register that, and get callers' data.
fn is_blank_to_fill(origin: &str) -> bool {
    origin.split(['/', '.']).any(|label| label.starts_with("your-") || label.starts_with("your_"))
}

/// URL text in which only `arguments` are placeholders.
fn with_arguments(text: &str, arguments: &[UrlArgument]) -> String {
    let fill =
        |text: String, argument: &UrlArgument| text.replace(&url::literal(&argument.written), &argument.replacement);
    // A dollar before an argument would make it a `${NAME}`.
    arguments.iter().fold(url::literal(text).replace("$%7B", "%24%7B"), fill)
}

/// None if it is missing, or is a variable or a blank to fill in.
fn fixed_origin(written: &str) -> Option<String> {
    url::absolute(written).filter(|origin| !is_blank_to_fill(origin))
}

/// `a.b[0].c` as `a.b.0.c`. JSONPath stays as it is.
pub fn answer_path(written: &str) -> String {
    let written = written.trim();
    if written.starts_with('$') {
        return written.into();
    }
    written.replace('[', ".").replace(']', "").trim_start_matches('.').into()
}
