//! What kind of thing an endpoint sent.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use mime::Mime;
use regex::Regex;

use super::{Response, html, xml};
use crate::json::{self, Document, Shape};

const NEVER_TEXT: [&str; 5] = ["image/", "audio/", "video/", "font/", "application/pdf"];

/// A bracket at the start, but for a label such as `[image]`, or anywhere an object's first key or an end tag.
static SIGN_OF_FIELDS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\A\s*([{<]|\[[a-z_]*(\z|[^a-z_\]]))|\{\s*\\*["']|</[A-Za-z0-9_:.-]+>"#).ok());

/// Whether text is, or has within it, something like JSON or XML.
pub fn looks_structured(text: &str) -> bool {
    SIGN_OF_FIELDS.as_ref().is_none_or(|sign| sign.is_match(text))
}

pub enum Body<'a> {
    Empty,
    /// JSON, or XML that was turned into it.
    Structured(Document<'a>),
    /// The words of an HTML page.
    Page(String),
    Text(&'a str),
    Binary {
        media_type: String,
        size: usize,
    },
}

impl Body<'_> {
    /// Whether it may hold what paths would have found: JSON or XML that is broken, or stands among other things.
    pub fn may_hold_unread_fields(&self) -> bool {
        match self {
            Self::Empty | Self::Structured(_) => false,
            // A warning that PHP prints before an answer makes a page of it.
            Self::Page(_) => true,
            Self::Text(text) => looks_structured(text),
            Self::Binary { media_type, .. } => media_type.starts_with("multipart/"),
        }
    }

    /// For a person or a model to read.
    pub fn as_text(&self) -> Cow<'_, str> {
        match self {
            Self::Empty => Cow::Borrowed(""),
            Self::Structured(document) => Cow::Borrowed(document.text()),
            Self::Page(words) => Cow::Borrowed(words),
            Self::Text(text) => Cow::Borrowed(text),
            Self::Binary { media_type, size } => Cow::Owned(format!("[{size} bytes of {media_type}]")),
        }
    }
}

/// A response's bytes as text.
pub struct Decoded<'a> {
    response: &'a Response,
    text: Cow<'a, str>,
    is_malformed: bool,
}

impl<'a> Decoded<'a> {
    /// By its byte order mark, its `charset` or its XML declaration, and otherwise as UTF-8.
    pub fn new(response: &'a Response) -> Self {
        let labelled = charset(response).map(|label| corrected(label, &response.body));
        let encoding = labelled.or_else(|| xml::declared_encoding(&response.body)).unwrap_or(UTF_8);
        let (text, _, has_errors) = encoding.decode(&response.body);
        // Bytes that were cut off may end within a character.
        let is_only_cut_off = || response.overflowed && !text.trim_end_matches('\u{FFFD}').contains('\u{FFFD}');
        let is_malformed = has_errors && !is_only_cut_off();
        Self { response, text, is_malformed }
    }

    /// JSON is known by its text alone, since endpoints label it as anything.
    pub fn body(&self) -> Body<'_> {
        let text = self.text.trim();
        if text.is_empty() {
            return Body::Empty;
        }
        if let Some(document) = Document::parse(text) {
            return Body::Structured(document);
        }
        let media_type = media_type(self.response).unwrap_or(mime::APPLICATION_OCTET_STREAM);
        let media_type = media_type.essence_str();
        if self.is_binary(media_type) {
            return Body::Binary {
                media_type: json::prefix(media_type, 100).to_owned(),
                size: self.response.body.len(),
            };
        }
        let may_be_page = may_be_page(text, media_type);
        match text.starts_with('<').then(|| xml::to_json(text)).flatten().map(Document::written) {
            Some(document) if !(may_be_page && has_html_root(&document)) => {
                Body::Structured(document.with_shape(Shape::Xml))
            }
            _ if may_be_page => Body::Page(html::words(text)),
            _ => Body::Text(&self.text),
        }
    }

    /// For a page: whether it has a password field, as one does that stands in front of the endpoint.
    pub fn asks_for_password(&self) -> bool {
        html::has_password_field(&self.text)
    }

    fn is_binary(&self, media_type: &str) -> bool {
        let has_nul = self.text.contains('\0');
        let is_labelled_as_text =
            media_type.starts_with("text/") || media_type.ends_with("json") || media_type.ends_with("xml");
        if is_labelled_as_text {
            return has_nul && self.is_malformed;
        }
        has_nul || self.is_malformed || NEVER_TEXT.iter().any(|start| media_type.starts_with(start))
    }
}

fn media_type(response: &Response) -> Option<Mime> {
    response.content_type()?.parse().ok()
}

fn charset(response: &Response) -> Option<&'static Encoding> {
    let (_, parameters) = response.content_type()?.split_once(';')?;
    if parameters.trim().eq_ignore_ascii_case("charset=utf-8") {
        return Some(UTF_8);
    }
    Encoding::for_label(media_type(response)?.get_param(mime::CHARSET)?.as_str().as_bytes())
}

/// .NET often labels UTF-8 as UTF-16, in which every bracket, digit and space would have a zero byte.
fn corrected(label: &'static Encoding, body: &[u8]) -> &'static Encoding {
    let is_utf_16 = label == UTF_16LE || label == UTF_16BE;
    // Bytes that were cut off may end within a character.
    let is_utf_8 = || str::from_utf8(body).err().is_none_or(|error| error.error_len().is_none());
    if is_utf_16 && !body.contains(&0) && is_utf_8() { UTF_8 } else { label }
}

fn has_html_root(xml: &Document) -> bool {
    xml.root().fields().filter_map(|root| root.key.as_str()).any(|name| html::may_begin_page(&name))
}

/// PHP labels everything as HTML unless it is told not to, so the label alone is not enough.
fn may_be_page(text: &str, media_type: &str) -> bool {
    let start = json::prefix(text, 1024).to_ascii_lowercase();
    let is_labelled = matches!(media_type, "text/html" | "application/xhtml+xml");
    if start.starts_with("<?xml") {
        return is_labelled && start.contains("<html");
    }
    let says_so = start.starts_with("<!doctype html") || start.starts_with("<html");
    let has_markup = text.starts_with('<') || (text.contains("</") && !text.starts_with(['{', '[']));
    says_so || (is_labelled && has_markup)
}
