//! What a tool's result holds, in a form that paths can search.

use std::borrow::Cow;

use crate::json::{self, Document, Kind, Node};
use crate::response::{Content, looks_structured};

/// The result's `structuredContent`.
pub fn structured(result: Node<'_>) -> Option<Content<'_>> {
    let value = result.get("structuredContent").filter(|value| value.kind() != Kind::Null)?;
    let texts = wrapped_texts(value).filter(|texts| texts.iter().any(|text| looks_structured(text)));
    Some(texts.map_or_else(|| value.into(), of_texts))
}

/// The result's content blocks.
pub fn of_blocks(result: Node<'_>) -> Option<Content<'_>> {
    let texts: Vec<_> = result.get("content")?.items().map(block_text).collect();
    (!texts.is_empty()).then(|| of_texts(texts))
}

/// The Python SDK gives a tool's string, or its list of strings, as `{"result": …}`.
fn wrapped_texts(value: Node<'_>) -> Option<Vec<Cow<'_, str>>> {
    let inner = value.get("result").filter(|_| value.fields().count() == 1)?;
    if inner.kind() == Kind::Array { inner.items().map(Node::as_str).collect() } else { Some(vec![inner.as_str()?]) }
}

/// Sentences get a line each. Where there is JSON among them, each text is an item.
fn of_texts(texts: Vec<Cow<'_, str>>) -> Content<'_> {
    let has_json = texts.iter().any(|text| container_in(text).is_some());
    let items = has_json.then(|| texts.iter().map(|text| as_item(text)).collect::<Option<Vec<_>>>()).flatten();
    match items {
        Some(items) if items.len() == 1 => Content::Blocks(items.concat()),
        Some(items) => Content::Blocks(format!("[{}]", items.join(","))),
        None => Content::Text(texts.join("\n").into()),
    }
}

/// None for text with fields that cannot be parsed, which a string would carry past every path.
fn as_item(text: &str) -> Option<String> {
    match container_in(text) {
        Some(document) => Some(document.root().to_text()),
        None => (!looks_structured(text)).then(|| json::text(text)),
    }
}

fn container_in(text: &str) -> Option<Document<'_>> {
    Document::parse(text).filter(|document| document.root().is_container())
}

/// A block that has neither text nor an address, such as an image, is only named.
fn block_text(block: Node<'_>) -> Cow<'_, str> {
    let holder = block.get("resource").unwrap_or(block);
    let text = ["text", "uri"].into_iter().find_map(|key| holder.get(key)?.as_str());
    text.unwrap_or_else(|| format!("[{}]", block.get("type").and_then(Node::as_str).unwrap_or_default()).into())
}
