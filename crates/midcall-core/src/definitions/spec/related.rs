//! The fields of a tool that tie it to other tools, or to other calls.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

fields! {
    /// An undo that is matched to an action by some of its arguments.
    pub struct UndoBy {
        pub tool: String,
        /// The undo's arguments that say which action it reverses.
        pub by: Option<Vec<String>>,
    }

    /// One tool of a sequence.
    pub struct Step {
        pub tool: String,
        /// Strings may hold this tool's `{argument}`s and `{{variable}}`s.
        pub arguments: Option<Map<String, Value>>,
    }

    /// How to ask the business's own system whether an action took effect.
    pub struct Reconcile {
        /// A read.
        pub tool: String,
        /// Strings may hold the action's `{argument}`s and `{{variable}}`s.
        pub arguments: Option<Map<String, Value>>,
        /// CEL over the read's `body`, and the action's `args` and `sent_at`. It gives the records that match.
        pub found: String,
    }

    /// Lets a caller who rings back find the action already done.
    pub struct AcrossCalls {
        /// Text with a `{{variable}}` that says who the caller is.
        pub by: String,
        /// How long an action is shared. 60 by default.
        #[schemars(range(min = 1, max = 43_200))]
        pub minutes: Option<u32>,
    }

    /// A read to start for each value that this read finds.
    pub struct Prefetch {
        pub tool: String,
        /// The argument of `tool` that takes the value.
        pub argument: String,
        /// The path of the values in this tool's answer.
        pub each: String,
        /// 5 by default.
        #[schemars(range(min = 1, max = 20))]
        pub max: Option<u32>,
    }
}

/// A tool that reverses another.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Undo {
    Name(String),
    By(UndoBy),
}
