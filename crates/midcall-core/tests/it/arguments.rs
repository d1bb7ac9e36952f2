use midcall_core::outcome::Code;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::rig::{self, parse, tool};

/// The accepted arguments as text, or the message for the model.
fn accept(schema: &Value, given: Value) -> Result<String, String> {
    let accepted = tool(json!({"parameters": schema})).parameters.accept(given);
    accepted.map(|arguments| json!(arguments).to_string()).map_err(|failure| {
        assert_eq!(failure.code, Code::InvalidArguments);
        failure.message
    })
}

#[test]
fn wrappings_with_one_meaning_are_removed() {
    let any = json!({"type": "object"});
    for blank in [json!(null), json!(""), json!(" \n"), json!("null"), json!("{}{}")] {
        assert_eq!(accept(&any, blank).unwrap(), "{}");
    }
    for text in [r#"{"a":1}"#, r#""{\"a\":1}""#, "```json\n{\"a\":1}\n```", "```{\"a\":1}```", r#"{}{"a":1} {"a":1}{}"#]
    {
        assert_eq!(accept(&any, json!(text)).unwrap(), r#"{"a":1}"#, "{text}");
    }
    for (given, words) in [
        (json!(r#"{"a":"x"#), "cut off"),
        (json!(r#"{"a":1}{"a":1"#), "cut off"),
        (json!(r#"{"a":1}{"a":2}"#), "several different"),
        (json!("{'a':1}"), "not valid JSON"),
        (json!([{}]), "must be a JSON object"),
        (json!(format!(r#"{{"a":{}{}}}"#, "[".repeat(64), "]".repeat(64))), "64 deep"),
    ] {
        assert!(accept(&any, given).unwrap_err().contains(words), "{words}");
    }
}

#[test]
fn a_value_converts_only_where_nothing_is_lost() {
    let of = |kind: &str| json!({"type": kind});
    for (schema, given, sent) in [
        (of("integer"), r#""5""#, Some("5")),
        (of("integer"), "5.0", Some("5")),
        (of("integer"), "5e2", Some("500")),
        (of("integer"), r#""12345678901234567890123""#, Some("12345678901234567890123")),
        (of("integer"), r#""007""#, None),
        (of("integer"), "5.5", None),
        (of("integer"), "true", None),
        (of("number"), r#""1.50""#, Some("1.50")),
        (of("number"), r#""1,5""#, None),
        (of("number"), "1e999999999", None),
        (of("boolean"), r#""false""#, Some("false")),
        (of("boolean"), "0", None),
        (of("string"), "1.50", Some(r#""1.50""#)),
        (of("string"), "[1]", None),
        (of("array"), r#""x""#, Some(r#"["x"]"#)),
        (of("array"), r#""[\"x\"""#, None),
        (json!({"type": "array", "items": of("integer")}), r#""5""#, Some("[5]")),
        (json!({"type": "array", "items": of("integer")}), r#""5, 6""#, None),
        (json!({"type": "array", "items": of("object")}), r#"{"b":1}"#, Some(r#"[{"b":1}]"#)),
        (json!({"type": "array", "items": {"$ref": "#/properties/a"}}), "5", None),
        (json!({"enum": ["Single", "école"]}), r#""ÉCOLE""#, Some(r#""école""#)),
        (json!({"enum": ["mb", "Mb"]}), r#""MB""#, None),
        (json!({"type": "array", "items": {"enum": ["a"]}}), r#""A""#, Some(r#"["a"]"#)),
        (json!({"anyOf": [{"enum": ["a"]}, of("null")]}), r#""A""#, Some(r#""a""#)),
        (json!({"type": "array", "items": of("integer")}), r#""[\"1\"]""#, Some("[1]")),
        (json!({"type": ["string", "integer"]}), r#""5""#, Some(r#""5""#)),
        (json!({"type": ["integer", "null"]}), r#""null""#, None),
        (json!({"type": ["integer", "null"]}), "null", Some("null")),
        (json!({"anyOf": [of("integer"), of("null")]}), r#""5""#, Some("5")),
        (json!({"enum": [1, 2]}), r#""2""#, Some("2")),
        (parse(r#"{"enum": [5.0, "a"]}"#), "5", Some("5")),
    ] {
        let accepted = accept(&json!({"properties": {"a": schema}}), json!({"a": parse(given)}));
        assert_eq!(accepted.ok(), sent.map(|sent| format!(r#"{{"a":{sent}}}"#)), "{given} for {schema}");
    }
}

#[test]
fn valid_arguments_are_never_reinterpreted() {
    let schema = json!({"anyOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"a": {}}}]});
    assert_eq!(accept(&schema, json!({"a": 5})).unwrap(), r#"{"a":5}"#);
}

#[test]
fn null_is_dropped_only_where_it_is_optional_and_not_allowed() {
    for property in [json!({"type": "string"}), json!({"type": ["string", "null"], "enum": ["x"]})] {
        assert_eq!(accept(&json!({"properties": {"a": property}}), json!({"a": null})).unwrap(), "{}");
        assert!(accept(&json!({"properties": {"a": property}, "required": ["a"]}), json!({"a": null})).is_err());
    }
}

#[test]
fn a_blank_is_dropped_only_where_it_is_optional_and_not_allowed() {
    for property in [
        json!({"type": "integer"}),
        json!({"type": "array"}),
        json!({"enum": ["x"]}),
        json!({"type": "string", "minLength": 1}),
        json!({"type": "string", "pattern": "^\\d+$"}),
        json!({"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]}),
    ] {
        assert_eq!(accept(&json!({"properties": {"a": property}}), json!({"a": ""})).unwrap(), "{}", "{property}");
        assert!(accept(&json!({"properties": {"a": property}, "required": ["a"]}), json!({"a": ""})).is_err());
    }
}

#[test]
fn mending_one_argument_leaves_valid_ones_alone() {
    let properties = json!({
        "count": {"type": "integer"},
        "note": {"type": "string", "pattern": "^.*$"},
        "room": {"anyOf": [{"enum": ["single"]}, {"type": "string"}]},
    });
    let accepted = accept(&json!({"properties": properties}), json!({"count": "1", "note": "", "room": "Single"}));
    assert_eq!(accepted.unwrap(), r#"{"count":1,"note":"","room":"Single"}"#);
}

#[test]
fn six_formats_are_checked_in_every_draft() {
    let cases: [(&str, &[&str], &[&str]); 7] = [
        ("date", &["2028-02-29"], &["next Tuesday", "2027-02-29", "2027-1-5", "20270105", "2027-01-05T10:00"]),
        ("time", &["14:00", "14:00:30.5", "14:00Z", "14:00:00-05:00"], &["2pm", "14", "9:00", "24:00", "14:60"]),
        (
            "date-time",
            &["2027-01-05T14:00", "2027-01-05 14:00:00", "2027-01-05t14:00:00.123z", "2027-01-05T14:00+05:30"],
            &["2027-01-05", "2027-01-05T14", "2027-02-30T14:00", "2027-01-05T14:00[UTC]", "2027-01-05T14:00 PM"],
        ),
        ("email", &["sam+1@mail.test"], &["sam at mail dot test", "sam@", "Sam <sam@mail.test>"]),
        ("uuid", &[rig::UUID], &["00000000000000000000000000000007"]),
        ("uri", &["https://a.example/b?c"], &["a.example", "https://a.example/b c"]),
        ("ipv4", &["not checked"], &[]),
    ];
    for draft in [json!(null), json!("http://json-schema.org/draft-07/schema#")] {
        for (format, good, bad) in cases {
            let schema =
                json!({"$schema": draft, "properties": {"a": {"items": {"type": "string", "format": format}}}});
            for text in good {
                assert_eq!(accept(&schema, json!({"a": [text]})), Ok(json!({"a": [text]}).to_string()));
            }
            for text in bad {
                let message = accept(&schema, json!({"a": [text]})).expect_err(text);
                assert!(message.contains("`a[0]` must be a"), "{message}");
            }
        }
    }
}

#[test]
fn nullable_allows_null_and_it_is_sent() {
    let named = json!({"$ref": "#/$defs/name"});
    for mut property in [
        json!({"type": "string"}),
        json!({"type": "string", "enum": ["x"]}),
        json!({"oneOf": [{"type": "string"}]}),
        json!({"allOf": [named]}),
        named,
    ] {
        property["nullable"] = true.into();
        let schema = json!({"properties": {"a": property}, "required": ["a"], "$defs": {"name": {"type": "string"}}});
        assert_eq!(accept(&schema, json!({"a": null})).unwrap(), r#"{"a":null}"#);
        assert_eq!(accept(&schema, json!({"a": "x"})).unwrap(), r#"{"a":"x"}"#);
        assert!(accept(&schema, json!({"a": {}})).is_err());
    }
}

#[test]
fn look_around_holds_and_is_bounded() {
    let with = |pattern: &str| json!({"properties": {"a": {"type": "string", "pattern": pattern}}});
    for (pattern, good, bad) in [(r"^(?!-)[a-z-]+$", "a-b", "-ab"), (r"(?<!\.)@\p{L}+", "a@b", "a.@b")] {
        assert!(accept(&with(pattern), json!({"a": good})).is_ok());
        assert!(accept(&with(pattern), json!({"a": bad})).unwrap_err().contains("does not match"));
    }
    let explosive = with("^(?:(?=a)a|a)*(?!x)b");
    for length in [60, 100_000] {
        assert!(accept(&explosive, json!({"a": "a".repeat(length)})).unwrap_err().contains("too long"));
    }
    for unbounded in ["(?=(?:(?=.*$).)*)", "(?:(?!a).)*+", r"(?!b)(a)\1", "(?:(?:(?=)){1000}){1000}", "(?>(?!a))"] {
        assert!(rig::faults(json!({"parameters": with(unbounded)})).contains("look-around"), "{unbounded}");
    }
}

#[test]
fn an_object_that_declares_properties_refuses_others() {
    let declared = json!({"properties": {"a": {}}});
    for (inner, takes_others) in [
        (declared.clone(), false),
        (json!({"allOf": [declared]}), false),
        (json!({"$ref": "#/$defs/d"}), false),
        (json!({"anyOf": [declared, {"type": "null"}]}), false),
        (json!({"additionalProperties": false}), false),
        (json!({"type": "object"}), true),
        (json!({"properties": {"a": {}}, "additionalProperties": true}), true),
        (json!({"properties": {"a": {}}, "additionalProperties": {"type": "integer"}}), true),
        (json!({"properties": {"a": {}}, "patternProperties": {"^x": {}}}), true),
    ] {
        let schema = json!({"properties": {"list": {"items": inner}}, "$defs": {"d": declared}});
        match accept(&schema, json!({"list": [{}, {"x": 1}]})) {
            Ok(_) => assert!(takes_others, "{inner}"),
            Err(message) => assert!(!takes_others && message.contains("`list[1].x` is not an argument"), "{message}"),
        }
    }
}

#[test]
fn a_tool_without_properties_ignores_what_it_is_given() {
    for schema in [json!(null), json!({}), json!({"type": "object", "properties": {}, "required": []})] {
        assert_eq!(accept(&schema, json!("{cut off")).unwrap(), "{}");
    }
    assert_eq!(accept(&json!({"properties": {"a": {"default": 1}}}), json!({})).unwrap(), "{}");
}

#[test]
fn the_message_names_each_wrong_argument_and_repeats_no_value() {
    let properties = json!({
        "date": {"type": "string"},
        "size": {"enum": ["s", "m"]},
        "count": {"type": "integer", "maximum": 9},
        "card": {"type": "string", "pattern": "^\\d+$"},
    });
    let given = json!({"size": "hunter22", "count": 4242, "card": "hunter22", "colour": "hunter22"});
    let message = accept(&json!({"properties": properties, "required": ["date"]}), given).unwrap_err();
    for words in [
        "`colour` is not an argument (allowed here: card, count, date, size)",
        "`date` is required (string)",
        r#"`size` must be one of "s", "m""#,
        "`count` is greater than the maximum of 9",
        "`card` does not match",
    ] {
        assert!(message.contains(words), "{message}");
    }
    assert!(!message.contains("hunter22") && !message.contains("4242"), "{message}");
}

/// The narrowest schema of types that the value fits.
fn schema_of(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let properties: Value = fields.iter().map(|(key, field)| (key, schema_of(field))).collect();
            json!({"type": "object", "properties": properties})
        }
        Value::Array(items) => {
            json!({"type": "array", "prefixItems": items.iter().map(schema_of).chain([json!({})]).collect::<Value>()})
        }
        Value::Number(_) => json!({"type": "integer"}),
        Value::String(_) => json!({"type": "string"}),
        _ => json!({}),
    }
}

fn stringified(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            json!(fields.iter().map(|(key, field)| (key, stringified(field))).collect::<Value>().to_string())
        }
        Value::Array(items) => items.iter().map(stringified).collect(),
        Value::Number(number) => json!(number.to_string()),
        other => other.clone(),
    }
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn stringified_arguments_mend_to_the_originals(value in rig::json_of(rig::awkward_text())) {
        let original = json!({"a": value});
        let expected = Ok(midcall_core::json::canonical(original.clone()));
        prop_assert_eq!(&accept(&schema_of(&original), stringified(&original)), &expected);
        prop_assert_eq!(&accept(&schema_of(&original), original), &expected);
    }
}
