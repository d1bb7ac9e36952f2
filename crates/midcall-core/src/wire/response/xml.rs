//! XML as JSON text.
//!
//! An element with only text is a string. Any other is an object of its attributes and children, by their names
//! without prefixes, with its own text under `#text`. A name that occurs twice holds a list. No entity that the
//! document declares is expanded, and nothing is fetched.

use indexmap::IndexMap;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::name::{Namespace, NamespaceResolver, ResolveResult};
use quick_xml::{NsReader, Reader, XmlVersion};

use crate::json;

/// Each level may take two of JSON's, and the root takes one.
const DEEPEST: usize = json::MAX_DEPTH / 2 - 1;
/// The different names that one element may hold, each of which costs memory until the element ends.
const MOST_NAMES: usize = 2000;
/// The prefixes that may be declared at once, all of which each attribute's is sought among.
const MOST_PREFIXES: usize = 256;
/// Its attributes, such as `xsi:type`, describe a value and are no part of it.
const SCHEMA_INSTANCE: Namespace = Namespace(b"http://www.w3.org/2001/XMLSchema-instance");

/// None unless it is well formed and within the limits.
pub fn to_json(xml: &str) -> Option<String> {
    let mut reader = NsReader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    // The first stands for the document.
    let mut open = vec![Element::default()];
    loop {
        let event = reader.read_event().ok()?;
        let depth = open.len() - 1;
        let current = open.last_mut()?;
        match event {
            Event::Start(tag) if depth < DEEPEST => {
                let element = Element::new(&tag, current, reader.resolver())?;
                open.push(element);
            }
            Event::Start(_) => return None,
            Event::End(tag) => {
                let value = open.pop()?.into_json();
                open.last_mut()?.add(tag.local_name().as_ref(), &value)?;
            }
            Event::Text(text) => current.text.push_str(&text.xml10_content().ok()?),
            Event::CData(text) => current.text.push_str(&text.xml10_content().ok()?),
            Event::GeneralRef(reference) => current.text.push_str(&resolve(&reference)?),
            Event::Eof => {
                let has_one_root = current.members.values().map(|values| values.count).sum::<usize>() == 1;
                let is_whole = depth == 0 && has_one_root && current.text.trim().is_empty();
                return open.pop().filter(|_| is_whole).map(Element::into_json);
            }
            _ => {}
        }
    }
}

/// The encoding that an XML declaration names.
pub fn declared_encoding(bytes: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    if !bytes.starts_with(b"<?xml") {
        return None;
    }
    let mut buffer = Vec::new();
    let Event::Decl(declaration) = Reader::from_reader(bytes).read_event_into(&mut buffer).ok()? else { return None };
    // The declaration was readable as ASCII, so one that says UTF-16 is wrong, as .NET's often are.
    encoding_rs::Encoding::for_label(&declaration.encoding()?.ok()?).filter(|encoding| encoding.is_ascii_compatible())
}

fn resolve(reference: &BytesRef) -> Option<String> {
    if let Some(character) = reference.resolve_char_ref().ok()? {
        return Some(character.into());
    }
    let name = reference.decode().ok()?;
    Some(resolve_xml_entity(&name).map_or_else(|| format!("&{name};"), str::to_owned))
}

#[derive(Default)]
struct Element {
    members: IndexMap<Vec<u8>, Values>,
    text: String,
    is_nil: bool,
    /// How many it and the elements around it declare.
    prefixes: usize,
}

/// The values of one name.
#[derive(Default)]
struct Values {
    /// With commas between them.
    json: String,
    count: usize,
}

impl Element {
    fn new(tag: &BytesStart, parent: &Self, namespaces: &NamespaceResolver) -> Option<Self> {
        let mut element = Self { prefixes: parent.prefixes, ..Self::default() };
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.ok()?;
            if attribute.key.as_namespace_binding().is_some() {
                element.prefixes += 1;
                continue;
            }
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
            let (name, prefix) = attribute.key.decompose();
            let is_of_schema = prefix.is_some_and(|prefix| prefix.as_ref() == b"xsi")
                || namespaces.resolve_attribute(attribute.key).0 == ResolveResult::Bound(SCHEMA_INSTANCE);
            element.is_nil |= prefix.is_some() && name.as_ref() == b"nil" && matches!(&*value, "true" | "1");
            if !is_of_schema {
                element.add(name.as_ref(), &json::text(&value))?;
            }
        }
        (element.prefixes <= MOST_PREFIXES).then_some(element)
    }

    fn add(&mut self, name: &[u8], value: &str) -> Option<()> {
        let values = self.members.entry(name.to_vec()).or_default();
        if values.count > 0 {
            values.json.push(',');
        }
        values.json.push_str(value);
        values.count += 1;
        (self.members.len() <= MOST_NAMES && !name.starts_with(b"$")).then_some(())
    }

    fn into_json(self) -> String {
        let text = self.text.trim();
        if self.is_nil {
            return "null".to_owned();
        }
        if self.members.is_empty() {
            return json::text(text);
        }
        let mut object = String::new();
        for (name, values) in self.members {
            let (open, close) = if values.count > 1 { ("[", "]") } else { ("", "") };
            let before = if object.is_empty() { "{" } else { "," };
            object.extend([before, &json::text(&json::utf8(&name)), ":", open, &values.json, close]);
        }
        if !text.is_empty() {
            object.extend([",\"#text\":", &json::text(text)]);
        }
        object + "}"
    }
}
