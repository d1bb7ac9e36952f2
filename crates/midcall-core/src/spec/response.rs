//! The fields of a tool that say how its answer is read.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

fields! {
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
    }

    pub struct FailWhen {
        pub path: String,
        /// Absent: any value but null, false, 0 or an empty one.
        #[serde(default, deserialize_with = "even_null")]
        pub equals: Option<Value>,
    }
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
