//! What one subschema asks of text, as far as mending needs to know.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::convert::Types;
use super::{Format, pattern};

#[derive(Default)]
pub struct TextRules {
    /// The subschema's own `type` leaves text out.
    is_refused: bool,
    /// The strings of its `enum` or `const`, by their lower case.
    listed: Option<BTreeMap<String, Vec<String>>>,
    needs_content: bool,
    pattern: Option<String>,
    /// Worked out when a blank first comes, since it means compiling the pattern again.
    pattern_refuses_blank: OnceLock<bool>,
}

impl TextRules {
    /// `values` are those of the subschema's `enum` or `const`.
    pub fn of(schema: &Value, values: Option<&[Value]>) -> Self {
        let by_lower_case = |values: &[Value]| {
            let mut listed = BTreeMap::<_, Vec<_>>::new();
            for text in values.iter().filter_map(Value::as_str) {
                listed.entry(text.to_lowercase()).or_default().push(text.to_owned());
            }
            listed
        };
        Self {
            is_refused: !Types::named(&schema["type"]).has(Types::STRING),
            listed: values.map(by_lower_case),
            needs_content: Format::named(&schema["format"]).is_some() || schema["minLength"].as_f64() > Some(0.0),
            pattern: schema["pattern"].as_str().map(Into::into),
            pattern_refuses_blank: OnceLock::new(),
        }
    }

    /// Whether no text will do but what it lists, if any.
    pub fn is_listed(&self) -> bool {
        self.is_refused || self.listed.is_some()
    }

    /// The listed strings whose lower case is `lower`.
    pub fn listed_like(&self, lower: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.listed.as_ref().and_then(|listed| listed.get(lower)).into_iter().flatten().map(String::as_str)
    }

    pub fn refuses_blank(&self) -> bool {
        let is_not_listed = self.is_listed() && self.listed_like("").next().is_none();
        self.needs_content || is_not_listed || self.pattern.as_deref().is_some_and(|text| self.misses_blank(text))
    }

    fn misses_blank(&self, text: &str) -> bool {
        *self.pattern_refuses_blank.get_or_init(|| {
            let engine = pattern::Cost::of(text).unwrap_or_default().engine;
            pattern::validator(&json!({"pattern": text}), engine).is_ok_and(|pattern| !pattern.is_valid(&"".into()))
        })
    }
}
