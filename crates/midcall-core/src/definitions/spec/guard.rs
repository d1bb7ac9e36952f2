//! The fields of a tool that say when it may be used.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

fields! {
    /// What must hold before a request is sent, checked in this order.
    pub struct Guard {
        /// Tools whose latest invocation in the call must have ended `ok`.
        pub after: Option<Vec<String>>,
        /// How many invocations a call may send, counting those that `from` or `rules` refused.
        #[schemars(range(min = 1, max = 1000))]
        pub at_most: Option<u32>,
        /// For an argument, or a JSONPath into the arguments: where its value must have been offered.
        pub from: Option<BTreeMap<String, Sources>>,
        /// Conditions that must all be true.
        pub rules: Option<Vec<Rule>>,
        /// A question that the caller must have had a turn to answer. It may hold `{argument}` and `{{variable}}`.
        pub confirm: Option<String>,
    }

    /// A place in another tool's answers.
    pub struct Source {
        pub tool: String,
        /// `a.b.0.c` or JSONPath.
        pub path: String,
    }

    /// A condition, and what to say if it fails.
    pub struct Rule {
        /// CEL over `args`, `vars`, `now` and `results`.
        pub check: String,
        /// What the model is told if the check is not true. It may hold `{argument}` and `{{variable}}`.
        pub message: Option<String>,
    }
}

/// One source, or several of which any will do.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Sources {
    One(Source),
    Several(Vec<Source>),
}
