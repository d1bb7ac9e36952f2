//! GraphQL answers 200 whatever happened, and says the rest in `data` and `errors`.

use crate::json::{Kind, Node};
use crate::response::{Content, Unwrapped};

/// A success keeps its envelope, so that the model sees the errors of a partial answer.
pub fn unwrap<'a>(body: Node<'a>, _tool_call_id: &str) -> Unwrapped<'a> {
    let is_null = |node: Node| node.kind() == Kind::Null;
    match (body.get("errors").filter(|errors| !errors.is_empty()), body.get("data")) {
        (None, None) => Unwrapped::Unrecognized,
        // A server leaves out `data` only if it refused the request before running any of it.
        (Some(errors), None) => Unwrapped::Failure(errors.into()),
        (Some(errors), Some(data)) if data.children().all(is_null) => Unwrapped::Doubtful(errors.into()),
        (_, Some(_)) => Unwrapped::Success(Content::Json(body)),
    }
}
