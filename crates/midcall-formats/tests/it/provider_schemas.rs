use midcall_formats::{Declaration, PROVIDERS, provider};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::random;

fn declare(format: &str, parameters: &Value) -> Value {
    let tool = Declaration { name: "t", description: "d".into(), parameters, read_only: false, idempotent: false };
    provider(format).unwrap().tools(&[tool]).remove(0)
}

fn schema(format: &str, parameters: &Value) -> Value {
    let places =
        ["/function/parameters", "/parameters", "/input_schema", "/inputSchema", "/functionDeclarations/0/parameters"];
    let tool = declare(format, parameters);
    places.iter().find_map(|place| tool.pointer(place)).cloned().unwrap_or_default()
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[test]
fn a_plain_schema_passes_unchanged() {
    let written =
        json!({"type": "object", "properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]});
    for format in ["openai-chat", "openai-realtime", "anthropic", "mcp"] {
        assert_eq!(schema(format, &written), written, "{format}");
    }
}

#[test]
fn properties_named_like_keywords_survive_and_extensions_do_not() {
    let names = ["title", "type", "default", "x-id", "$ref", "properties"];
    let inner = object(names.into_iter().map(|name| (name, json!({"type": "string", "x-secret": 1}))).collect());
    for format in PROVIDERS.iter().map(|provider| provider.name()) {
        let result = schema(format, &object(json!({"default": inner})));
        let kept: Vec<_> = result["properties"]["default"]["properties"].as_object().unwrap().keys().collect();
        assert_eq!(kept, names, "{format}");
        assert!(!result.to_string().contains("x-secret"), "{format}");
    }
}

#[test]
fn the_top_level_becomes_a_plain_object() {
    let written = json!({
        "allOf": [{"$ref": "#/definitions/base"}],
        "oneOf": [{"properties": {"phone": {"type": "string"}}, "required": ["phone"]}, {"properties": {"id": {"$ref": "#/definitions/an%20id"}}}],
        "definitions": {"base": {"properties": {"tags": {"type": "array"}}, "required": ["tags"]}, "an id": {"type": "integer"}},
    });
    let expected = json!({
        "type": "object",
        "properties": {"tags": {"type": "array", "items": {}}, "phone": {"type": "string"}, "id": {"$ref": "#/$defs/an_20id"}},
        "required": ["tags"],
        "$defs": {"an_20id": {"type": "integer"}},
    });
    assert_eq!(schema("anthropic", &written), expected);
}

#[test]
fn strict_mode_makes_optional_arguments_nullable() {
    let mut written = object(json!({"day": {"type": "string"}, "room": {"type": "string", "enum": ["a"]}}));
    written["required"] = json!(["day"]);
    let tool = declare("openai-responses", &written);
    assert_eq!(tool["strict"], true);
    let expected = json!({
        "type": "object",
        "properties": {"day": {"type": "string"}, "room": {"type": ["string", "null"], "enum": ["a", null]}},
        "required": ["day", "room"],
        "additionalProperties": false,
    });
    assert_eq!(tool["parameters"], expected);
}

#[test]
fn strict_mode_is_off_where_it_would_change_the_meaning() {
    let cleared_by_null = json!({"type": ["string", "null"]});
    for property in [cleared_by_null, json!({"type": "object"}), json!({}), json!({"type": "string", "format": "uri"})]
    {
        let written = object(json!({"p": property}));
        let tool = declare("openai-responses", &written);
        assert_eq!((&tool["strict"], &tool["parameters"]), (&json!(false), &written));
    }
}

#[test]
fn gemini_gets_one_type_to_a_value() {
    let cases = [
        (json!({"type": ["string", "null"]}), json!({"type": "STRING", "nullable": true})),
        (
            json!({"anyOf": [{"type": "integer"}, {"type": "null"}], "description": "Age"}),
            json!({"type": "INTEGER", "description": "Age", "nullable": true}),
        ),
        (json!({"type": ["string", "number"]}), json!({"anyOf": [{"type": "STRING"}, {"type": "NUMBER"}]})),
        (json!({"enum": [15, 30]}), json!({"type": "INTEGER", "description": "One of: 15, 30."})),
        (json!({"type": "integer", "exclusiveMinimum": 0}), json!({"type": "INTEGER", "description": "More than: 0."})),
        (json!({"const": "a"}), json!({"type": "STRING", "enum": ["a"]})),
        (json!({"type": "string", "format": "email"}), json!({"type": "STRING", "description": "Format: email."})),
        (json!({"type": "object"}), json!({"type": "STRING", "description": "A JSON object, as text."})),
        (json!({"type": "array"}), json!({"type": "ARRAY", "items": {"type": "STRING"}})),
    ];
    for (written, expected) in cases {
        assert_eq!(schema("gemini", &object(json!({"p": written})))["properties"]["p"], expected);
    }
    assert_eq!(
        declare("gemini", &object(json!({}))),
        json!({"functionDeclarations": [{"name": "t", "description": "d"}]})
    );
    assert!(provider("gemini").unwrap().tools(&[]).is_empty());
}

#[test]
fn references_that_multiply_stay_small() {
    let level = |next: usize| {
        object((0..8).map(|index| (format!("p{index}"), json!({"$ref": format!("#/$defs/{next}")}))).collect())
    };
    let union = |next: usize| json!({"anyOf": vec![json!({"$ref": format!("#/$defs/{next}")}); 8]});
    for build in [&level as &dyn Fn(usize) -> Value, &union] {
        let mut written = level(0);
        written["$defs"] = (0..40).map(|index| (index.to_string(), build((index + 1) % 40))).collect();
        for format in PROVIDERS.iter().map(|provider| provider.name()) {
            let result = schema(format, &written);
            assert_eq!(result["properties"].as_object().unwrap().len(), 8, "{format}");
            assert!(result.to_string().len() < 400_000, "{format}");
        }
    }
}

fn assert_gemini_takes(schema: &Value) {
    let fields = schema.as_object().unwrap();
    if let Some(choices) = schema["anyOf"].as_array() {
        assert_eq!(fields.len(), 1);
        return choices.iter().for_each(assert_gemini_takes);
    }
    let own: &[&str] = match schema["type"].as_str().unwrap() {
        "OBJECT" => {
            let properties = schema["properties"].as_object().filter(|properties| !properties.is_empty()).unwrap();
            properties.values().for_each(assert_gemini_takes);
            &["properties", "required"]
        }
        "ARRAY" => {
            assert_gemini_takes(&schema["items"]);
            &["items"]
        }
        "STRING" => &["enum"],
        "INTEGER" | "NUMBER" | "BOOLEAN" => &[],
        other => panic!("type {other}"),
    };
    assert!(
        fields.keys().all(|key| [own, &["type", "description", "nullable"]].concat().contains(&key.as_str())),
        "{schema}"
    );
}

const WORDS: &[&str] = &[
    "type",
    "object",
    "array",
    "null",
    "properties",
    "items",
    "anyOf",
    "allOf",
    "$ref",
    "#",
    "#/properties",
    "enum",
    "required",
];

proptest! {
    #![proptest_config(random::config())]

    #[test]
    fn every_schema_becomes_one_that_providers_take(
        top in random::schema("#/$defs/"), a in random::schema("#/$defs/"), b in random::schema("#/$defs/")
    ) {
        let written = json!({"type": "object", "properties": {"p": top}, "allOf": [a], "$defs": {"a": a, "b": b}});
        assert_gemini_takes(&schema("gemini", &written));
        for format in ["openai-chat", "openai-responses"] {
            let result = schema(format, &written);
            prop_assert!(result.get("allOf").is_none() && result["properties"].get("p").is_some());
            prop_assert!(jsonschema::draft202012::new(&result).is_ok(), "{result}");
        }
    }

    #[test]
    fn malformed_schemas_still_give_an_object(property in random::json_of(WORDS), included in random::json_of(WORDS)) {
        let written = json!({"properties": {"p": {"items": property}}, "allOf": [included]});
        for format in PROVIDERS.iter().map(|provider| provider.name()) {
            prop_assert!(schema(format, &written)["type"].as_str().unwrap().eq_ignore_ascii_case("object"));
        }
    }
}
