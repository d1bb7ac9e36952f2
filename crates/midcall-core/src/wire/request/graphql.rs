//! GraphQL answers 200 whatever happened, and says the rest in `data` and `errors`.

use crate::json::{Kind, Node};
use crate::response::{Content, Unwrapped};

/// The envelope is always kept, so that a tool's paths mean the same in a failure as in a success.
pub fn unwrap<'a>(body: Node<'a>, _tool_call_id: &str) -> Unwrapped<'a> {
    let is_null = |node: Node| node.kind() == Kind::Null;
    match (body.get("errors").filter(|errors| !errors.is_empty()), body.get("data")) {
        (None, None) => Unwrapped::Unrecognized,
        // A server leaves out `data` only if it refused the request before running any of it.
        (Some(_), None) => Unwrapped::Errors { body, may_have_run: false },
        (Some(_), Some(data)) if data.children().all(is_null) => Unwrapped::Errors { body, may_have_run: true },
        (Some(_), Some(_)) => Unwrapped::Partial(Content::Json(body)),
        (None, Some(_)) => Unwrapped::Success(Content::Json(body)),
    }
}
