//! For wire formats that put a tool's answer inside an envelope of their own.

use std::borrow::Cow;

use bytes::Bytes;

use crate::json::{Kind, Node};

/// Takes the JSON out of a body that frames it, as an event stream does. None leaves the body as it is.
pub type Unframe = fn(content_type: Option<&str>, body: &Bytes) -> Option<Bytes>;

/// Takes the tool's own answer, or its own failure, out of a 2xx JSON body.
pub type Unwrap = for<'a> fn(body: Node<'a>, tool_call_id: &str) -> Unwrapped<'a>;

/// What an envelope says.
pub enum Unwrapped<'a> {
    Success(Content<'a>),
    /// A success that has a list of `errors` too, which the model must hear of.
    Partial(Content<'a>),
    /// Nothing was changed.
    Failure(Content<'a>),
    /// It failed, perhaps after taking effect: an `error` for a read, and `unknown` for an action.
    Doubtful(Content<'a>),
    /// A failure in which the tool's paths mean what they do in a success, so that its `fail_when` applies.
    Errors {
        body: Node<'a>,
        may_have_run: bool,
    },
    /// This is no such envelope. A read gets the body as it is, and an action is `unknown`.
    Unrecognized,
}

/// What an envelope holds.
pub enum Content<'a> {
    Json(Node<'a>),
    /// Read as JSON if it is JSON.
    Text(Cow<'a, str>),
    /// JSON that came as a block of text for each item: the one item, or the list of several.
    Blocks(String),
    Empty,
}

impl<'a> From<Node<'a>> for Content<'a> {
    /// A string is text, and null is empty.
    fn from(node: Node<'a>) -> Self {
        match node.as_str() {
            Some(text) => Self::Text(text),
            None if node.kind() == Kind::Null => Self::Empty,
            None => Self::Json(node),
        }
    }
}
