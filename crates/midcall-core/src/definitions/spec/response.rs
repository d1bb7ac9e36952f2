//! The fields of a tool that say how its answer is read.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

fields! {
    /// A value of the answer to keep as a variable.
    pub struct ResponseVar {
        pub name: String,
        /// `a.b.0.c` or JSONPath.
        pub json_path: String,
    }

    /// What the model gets of the response.
    pub struct Response {
        /// Paths to keep.
        pub select: Option<Vec<String>>,
        /// Paths to drop.
        pub hide: Option<Vec<String>>,
        /// Signs that a 2xx answer is a failure.
        pub fail_when: Option<Vec<FailWhen>>,
        /// Headers that the model gets too. The output is then `{"headers":{…},"body":…}`.
        pub headers: Option<Vec<String>>,
    }

    /// A sign that a 2xx answer is a failure.
    pub struct FailWhen {
        pub path: String,
        /// The value that marks a failure. By default, any value but null, false, 0 or an empty one.
        #[serde(default, deserialize_with = "even_null")]
        pub equals: Option<Value>,
        /// True: the answer is a failure if the path yields nothing, or only null.
        pub absent: Option<bool>,
        /// What the model is told, in place of the answer.
        pub message: Option<String>,
    }
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
