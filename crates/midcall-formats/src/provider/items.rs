//! Finds the tool calls among a provider's items, however they are wrapped.

use serde_json::{Map, Value};

use super::{FormatError, ToolCall};

/// What a provider makes of one object.
pub enum ItemContent {
    Call(ToolCall),
    /// An item, or a list of items, that the object wraps.
    Inside(Value),
    /// One of the provider's own objects that calls no tool.
    Nothing,
}

/// How far the model got with an object.
#[derive(Clone, Copy, PartialEq)]
pub enum Generation {
    Finished,
    /// The rest is still to come, so nothing is run and no result is due yet.
    Streaming,
    /// The rest will never come. A message's whole calls count too: `[cancel, book]` must not run by half.
    CutOff,
}

/// One object of a body. A null field counts as absent, since SDKs write unset fields that way.
pub struct Item(Map<String, Value>);

/// The calls in `body`. `generation` reads a provider's mark on one object, which holds for all that is inside it,
/// unless something there has a mark of its own.
pub fn read(
    body: Value,
    generation: fn(&Item) -> Option<Generation>,
    look: fn(Item) -> Result<ItemContent, FormatError>,
) -> Result<Vec<ToolCall>, FormatError> {
    let mut calls = Vec::new();
    let mut unread = vec![(body, Generation::Finished)];
    while let Some((value, outer)) = unread.pop() {
        if let Value::Array(items) = value {
            unread.extend(items.into_iter().rev().map(|item| (item, outer)));
            continue;
        }
        let item = Item::new(value)?;
        let state = match (outer, generation(&item)) {
            (Generation::CutOff, Some(Generation::Streaming)) => Generation::CutOff,
            (_, own) => own.unwrap_or(outer),
        };
        match look(item)? {
            ItemContent::Call(_) if state == Generation::Streaming => {}
            ItemContent::Call(call) => calls.push(ToolCall { cut_off: state == Generation::CutOff, ..call }),
            ItemContent::Inside(inner) => unread.push((inner, state)),
            ItemContent::Nothing => {}
        }
    }
    Ok(calls)
}

/// The first of a response's choices. The others are alternatives, and running them would repeat an action.
pub fn first_choice(choices: Value) -> ItemContent {
    match choices {
        Value::Array(choices) => choices.into_iter().next().map_or(ItemContent::Nothing, ItemContent::Inside),
        other => ItemContent::Inside(other),
    }
}

impl Item {
    /// Refuses anything but an object.
    pub fn new(value: Value) -> Result<Self, FormatError> {
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err(FormatError("expected a tool call, a message or a list of them, as JSON objects".into())),
        }
    }

    /// Whether the field is present, and not null.
    pub fn has(&self, key: &str) -> bool {
        self.get(&[key]).is_some()
    }

    /// The first of `keys` that is present.
    pub fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().find_map(|key| self.0.get(*key).filter(|value| !value.is_null()))
    }

    /// The field, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    /// Removes the first of `keys` that is present.
    pub fn take(&mut self, keys: &[&str]) -> Option<Value> {
        keys.iter().find_map(|key| self.0.swap_remove(*key).filter(|value| !value.is_null()))
    }

    /// Removes text that a tool call must have.
    pub fn require(&mut self, key: &str) -> Result<String, FormatError> {
        match self.take(&[key]) {
            Some(Value::String(text)) => Ok(text),
            _ => Err(FormatError(format!("a tool call needs `{key}`, as a string"))),
        }
    }

    /// Reads this object's `name` and arguments as a call.
    pub fn into_call(mut self, id: Option<String>, arguments_key: &str) -> Result<ItemContent, FormatError> {
        Ok(ItemContent::Call(ToolCall {
            // Some OpenAI-compatible servers give every call the id "".
            id: id.filter(|id| !id.is_empty()),
            name: self.require("name")?,
            arguments: self.take(&[arguments_key]).unwrap_or_default(),
            cut_off: false,
        }))
    }

    /// Passes over an object that calls no tool, unless it looks like a call in another format:
    /// a wrong `format` should be an error, and not an agent whose tools silently never run.
    pub fn skip(self, expected: &str) -> Result<ItemContent, FormatError> {
        let is_foreign_call = match self.text("type") {
            Some(kind) => ["function", "function_call", "tool_use"].contains(&kind),
            None => ["name", "function", "functionCall", "toolCall", "candidates"].iter().any(|key| self.has(key)),
        };
        let is_foreign_message = ["tool_calls", "choices", "parts"].iter().any(|key| self.has(key));
        if is_foreign_call || is_foreign_message {
            return Err(FormatError(format!("this is in another format: expected {expected}")));
        }
        Ok(ItemContent::Nothing)
    }
}
