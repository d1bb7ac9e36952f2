//! An XML body. Values land only in text and in attributes, escaped, so none can add an element.

use quick_xml::Reader;
use quick_xml::events::Event;
use serde_json::Value;

use crate::outcome::{Code, Failure};
use crate::template::{Part, Template, Values};
use crate::{json, path};

/// Stands for each placeholder while the template is checked. XML itself cannot hold it.
const MARK: char = '\0';

/// XML text with placeholders.
#[derive(Debug)]
pub struct XmlTemplate {
    pub written: Template,
    pieces: Vec<Piece>,
}

#[derive(Debug)]
enum Piece {
    Markup(String),
    Value(Part),
    /// An element that holds one argument and nothing else: left out with it, and repeated for a list.
    Element {
        start_tag: String,
        argument: String,
        end_tag: String,
    },
}

/// Why text cannot be an XML body.
#[derive(Debug, thiserror::Error)]
pub enum XmlError {
    #[error("this is not well-formed XML: {0}")]
    Malformed(String),
    #[error("a placeholder may stand only in an element's text or an attribute's value, and not in CDATA")]
    MisplacedValue,
    #[error("the body is sent as UTF-8, so it cannot declare another encoding")]
    OtherEncoding,
}

impl XmlTemplate {
    /// Refuses a placeholder that stands where escaping could not keep it text.
    pub fn new(written: Template) -> Result<Self, XmlError> {
        check(&written)?;
        Ok(Self::split(written))
    }

    /// The same document with its secrets left unexpanded.
    pub fn unexpanded(&self) -> Self {
        Self::split(self.written.unexpanded())
    }

    fn split(written: Template) -> Self {
        let mut pieces = Vec::new();
        for part in &written.0 {
            let Some(mut markup) = markup_of(part) else {
                pieces.push(Piece::Value(part.clone()));
                continue;
            };
            if let [.., Piece::Markup(before), Piece::Value(Part::Argument(argument))] = pieces.as_mut_slice()
                && let Some(start) = final_start_tag(before)
                && let Some(end) = markup.find('>').filter(|_| markup.starts_with("</"))
            {
                let (end_tag, rest) = markup.split_at(end + 1);
                let element = Piece::Element {
                    start_tag: before.split_off(start),
                    argument: std::mem::take(argument),
                    end_tag: end_tag.into(),
                };
                pieces.pop();
                pieces.push(element);
                markup = rest;
            }
            pieces.push(Piece::Markup(markup.into()));
        }
        Self { written, pieces }
    }

    /// The document, with each value escaped.
    pub fn fill(&self, values: Values) -> Result<String, Failure> {
        let mut body = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Markup(markup) => body.push_str(markup),
                Piece::Value(part) => {
                    if let Some(value) = part.value(values)?.filter(|value| !value.is_null()) {
                        push_escaped(&mut body, &value)?;
                    }
                }
                Piece::Element { start_tag, argument, end_tag } => {
                    let value = values.arguments.get(argument).unwrap_or(&Value::Null);
                    for item in path::items_or_itself(value).iter().filter(|item| !item.is_null()) {
                        body.push_str(start_tag);
                        push_escaped(&mut body, item)?;
                        body.push_str(end_tag);
                    }
                }
            }
        }
        Ok(body)
    }
}

/// None for a value. A secret is one too, since it may hold a `&` or a `<`.
fn markup_of(part: &Part) -> Option<&str> {
    if let Part::Text(markup) = part { Some(markup) } else { None }
}

/// Where the start tag begins that `markup` ends with.
fn final_start_tag(markup: &str) -> Option<usize> {
    let start = markup.rfind('<')?;
    let inner = markup[start + 1..].strip_suffix('>')?;
    let is_start_tag = !inner.starts_with(['/', '!', '?']) && !inner.ends_with('/') && !inner.contains('>');
    is_start_tag.then_some(start)
}

fn push_escaped(body: &mut String, value: &Value) -> Result<(), Failure> {
    for character in json::as_text(value).chars() {
        match character {
            '&' => body.push_str("&amp;"),
            '<' => body.push_str("&lt;"),
            '>' => body.push_str("&gt;"),
            '"' => body.push_str("&quot;"),
            '\'' => body.push_str("&apos;"),
            // A parser would turn these into spaces in an attribute.
            '\t' | '\n' | '\r' => body.push_str(&format!("&#{};", u32::from(character))),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => {
                return Err(Failure::new(Code::InvalidArguments, "A value holds a control character. Leave it out."));
            }
            _ => body.push(character),
        }
    }
    // A list repeats its tags, so the body can be far longer than the arguments.
    if body.len() > super::MAX_EXPANDED_BYTES { Err(Failure::too_long()) } else { Ok(()) }
}

/// Parses the template with a mark for each placeholder, and finds every mark in a place where escaping holds.
fn check(template: &Template) -> Result<(), XmlError> {
    let malformed = |error: &dyn ToString| XmlError::Malformed(error.to_string().replace(MARK, "{…}"));
    let marks_in = |bytes: &[u8]| bytes.iter().filter(|byte| char::from(**byte) == MARK).count();
    let mut marked = String::new();
    for part in &template.0 {
        match markup_of(part) {
            Some(markup) => marked.push_str(markup),
            None => marked.push(MARK),
        }
    }
    let mut reader = Reader::from_str(&marked);
    let (mut open_elements, mut well_placed) = (0_usize, 0);
    loop {
        let event = reader.read_event().map_err(|error| malformed(&error))?;
        match &event {
            Event::Start(tag) | Event::Empty(tag) => {
                open_elements += usize::from(matches!(event, Event::Start(_)));
                for attribute in tag.attributes() {
                    well_placed += marks_in(&attribute.map_err(|error| malformed(&error))?.value);
                }
            }
            Event::End(_) => open_elements = open_elements.saturating_sub(1),
            Event::Text(text) if open_elements > 0 => well_placed += marks_in(text),
            Event::Decl(declaration) => {
                let encoding = declaration.encoding().and_then(Result::ok);
                if encoding.is_some_and(|encoding| !encoding.eq_ignore_ascii_case(b"utf-8")) {
                    return Err(XmlError::OtherEncoding);
                }
            }
            Event::Eof if open_elements > 0 => return Err(malformed(&"an element is not closed")),
            Event::Eof if well_placed < marks_in(marked.as_bytes()) => return Err(XmlError::MisplacedValue),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}
