//! A tool while it is translated from a platform's.

use serde_json::{Value, json};

use super::environment::SecretVariables;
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
    pub environment: &'e mut SecretVariables,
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
    pub fn new(platform: &'static Platform, environment: &'e mut SecretVariables) -> Self {
        let tool = FIELD_ORDER.iter().map(|field| (*field, Value::Null)).collect();
        Self { platform, environment, tool, default_variables: Object::new(), losses: Vec::new() }
    }

    /// The tool, still without its name, and what it cannot do that the platform's could.
    pub fn finish(mut self) -> (Value, Vec<String>) {
        if let Some(fields) = self.tool.as_object_mut() {
            fields.retain(|field, value| field == "name" || !value.is_null());
        }
        (self.tool, self.losses)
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
        let mut value = written.clone();
        let is_literal = filled(written).is_some_and(|text| !text.contains("{{"));
        if is_literal && (self.environment.is_secret_name)(name) {
            let variable = identifier(name, "");
            self.lose(format!("`{name}` looks like a secret, so its value is left out: set the variable `{variable}`"));
            value = format!("{{{{{variable}}}}}").into();
            self.append(&["sensitive"], variable.into());
        } else {
            parameters::translate_all(&mut value, &mut |text| self.text(text));
        }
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
        self.tool["headers"][name] = self.named_value(name, &as_text(value), without_environment).into();
    }

    /// A header whose value the platform keeps to itself, under `id`.
    pub fn add_stored_header(&mut self, name: &str, id: &str) {
        let placeholder = self.environment.placeholder(name, id);
        self.lose(format!("the export lacks its credential: {placeholder} is the whole of the header {name}"));
        self.tool["headers"][name.trim()] = placeholder.into();
    }

    /// Adds a query parameter that is always sent. A secret that is written out moves to the environment.
    pub fn add_query_parameter(&mut self, key: &str, value: &Value) {
        let value = self.named_value(key, &as_text(value), without_environment);
        self.append(&["query_params"], json!({"key": key, "mode": "const", "value": value}));
    }

    /// Sets the URL. An origin that is missing, or is a variable or a blank to fill in, comes from the environment.
    pub fn set_url(&mut self, written: &str, arguments: &[UrlArgument]) {
        let written = written.trim();
        let after_scheme = written.find("://").map_or(0, |at| at + 3);
        let end_of_origin = written[after_scheme..].find(['/', '?']).map_or(written.len(), |at| after_scheme + at);
        let (origin, rest) = written.split_at(end_of_origin);
        let mut address = match url::absolute(origin) {
            Some(origin) => origin.trim_end_matches('/').to_owned(),
            None => {
                let placeholder = self.environment.placeholder("url", origin);
                self.lose(format!("the export has no fixed address for it, so its URL begins with {placeholder}"));
                placeholder
            }
        };
        let literal = |text: &str| with_arguments(text, arguments);
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        address += &self.request_text(path, arguments, &literal);
        for (index, pair) in query.split('&').filter(|pair| !pair.is_empty()).enumerate() {
            address.push(if index == 0 { '?' } else { '&' });
            address += &match pair.split_once('=') {
                Some((key, value)) if value.contains('{') => {
                    format!("{}={}", url::literal(key), self.request_text(value, arguments, &literal))
                }
                Some((key, value)) => format!("{}={}", url::literal(key), self.named_value(key, value, url::literal)),
                None => url::literal(pair),
            };
        }
        self.tool["url"] = address.into();
    }

    /// A header's or a query key's value. A secret that is written out moves to the environment.
    fn named_value(&mut self, name: &str, written: &str, literal: fn(&str) -> String) -> String {
        let (scheme, credential) = match written.split_once(' ') {
            Some((scheme @ ("Bearer" | "Basic"), credential)) => (format!("{scheme} "), credential),
            _ => (String::new(), written),
        };
        let is_secret = (self.environment.is_secret_name)(name) || !scheme.is_empty();
        if is_secret && !written.contains("{{") {
            return scheme + &self.environment.placeholder(name, credential);
        }
        self.request_text(written, &[], &literal)
    }

    /// Text for a place where a tools file reads `${NAME}` too.
    fn request_text(&mut self, written: &str, arguments: &[UrlArgument], literal: &dyn Fn(&str) -> String) -> String {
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

/// URL text in which only `arguments` are placeholders.
fn with_arguments(text: &str, arguments: &[UrlArgument]) -> String {
    let fill =
        |text: String, argument: &UrlArgument| text.replace(&url::literal(&argument.written), &argument.replacement);
    // A dollar before an argument would make it a `${NAME}`.
    arguments.iter().fold(url::literal(text).replace("$%7B", "%24%7B"), fill)
}

/// `a.b[0].c` as `a.b.0.c`. JSONPath stays as it is.
pub fn answer_path(written: &str) -> String {
    let written = written.trim();
    if written.starts_with('$') {
        return written.into();
    }
    written.replace('[', ".").replace(']', "").trim_start_matches('.').into()
}
