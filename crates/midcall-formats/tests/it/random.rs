//! Seeded random input.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub fn config() -> Config {
    Config { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// JSON built from the given words, so that it often looks like the real thing.
pub fn json_of(words: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let word = move || proptest::sample::select(words);
    let leaf = prop_oneof![4 => word().prop_map(Value::from), 1 => any::<bool>().prop_map(Value::from), 1 => (-1..3).prop_map(Value::from), 1 => Just(Value::Null)];
    leaf.prop_recursive(5, 60, 5, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((word(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// Well-formed schemas that refer to `a` and `b` under `prefix`.
pub fn schema(prefix: &'static str) -> impl Strategy<Value = Value> {
    let leaves = vec![
        json!({}),
        json!({"type": "string", "format": "date", "x-note": 1}),
        json!({"type": ["integer", "null"], "exclusiveMinimum": 0}),
        json!({"type": "array"}),
        json!({"type": "object"}),
        json!({"enum": ["", 1, null]}),
        json!({"const": "{{secrets.key}}", "description": "{{{from_number}}} ${HOME}"}),
        json!({"$ref": format!("{prefix}a")}),
        json!({"$ref": format!("{prefix}b")}),
    ];
    proptest::sample::select(leaves).prop_recursive(4, 30, 3, |inner| {
        let combiner = proptest::sample::select(&["allOf", "anyOf", "oneOf"][..]);
        prop_oneof![
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
            (combiner, prop::collection::vec(inner.clone(), 1..3)).prop_map(|(word, all)| json!({word: all})),
            (inner.clone(), inner).prop_map(|(one, two)| {
                json!({"type": "object", "properties": {"type": one, "title": two}, "required": ["type"]})
            }),
        ]
    })
}
