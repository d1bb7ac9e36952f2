//! Small input that would multiply. tests/test_limits.py drives the like through the binary, under a cap on memory.

use midcall_core::budget::Budget;
use midcall_core::catalog::Settings;
use midcall_core::mask::Masker;
use midcall_core::outcome::Failure;
use midcall_core::template::MAX_SAID_CHARACTERS;
use midcall_core::{json, load};
use serde_json::{Value, json};

use crate::rig::{self, call, faults, file, parse, read, request, tool};

#[test]
fn serde_jsons_private_keys_are_never_read_as_json() {
    for text in [r#"{"$serde_json::private::RawValue":"[1]"}"#, r#"{"a":1, "\u0024serde_json::private::Number" :"1"}"#]
    {
        assert_eq!(json::parse(text), None);
        assert_eq!(parse(&read(json!({}), text).outcome.output), json!({"data": text}));
    }
    assert!(json::parse(r#"{"$ref":"$serde_json::private::Number"}"#).is_some());
}

#[test]
fn a_request_that_multiplies_its_values_is_not_built() {
    let (long, often) = ("x".repeat(100_000), "{{v}}".repeat(30));
    let open = json!({"type": "object"});
    for (fields, arguments) in [
        (json!({"headers": {"A": often}}), json!({})),
        (json!({"parameters": {"properties": {"a": {"const": often}}}}), json!({})),
        (json!({"profile": "plain", "parameters": open, "request": {"body": vec!["{a}"; 30]}}), json!({"a": long})),
        (
            json!({"profile": "plain", "parameters": open, "request": {"encoding": "form"}}),
            json!({&long[..999]: vec![1; 5000]}),
        ),
        (json!({"method": "GET", "parameters": open}), json!({"a": long})),
    ] {
        assert_eq!(request(&tool(fields), arguments, json!({"v": long})).err(), Some(Failure::too_long()));
    }
}

#[test]
fn variables_add_only_so_much_to_descriptions() {
    let described = json!({"description": "{{v}}{{v}}"});
    let tool =
        tool(json!({"description": "{{v}}{{v}}.", "parameters": {"properties": {"a": described, "b": described}}}));
    let call = call(json!({"v": "§".repeat(20_000)}));
    assert_eq!(tool.description.say(&call), "§".repeat(MAX_SAID_CHARACTERS) + ".");
    assert_eq!(tool.parameters.for_model(&call).to_string().matches('§').count(), MAX_SAID_CHARACTERS);
}

#[test]
fn secrets_that_multiply_are_refused() {
    let tenfold = |level: u8| (format!("s{}", level + 1), format!("{{{{secrets.s{level}}}}}").repeat(10));
    let secrets: Value = [("s0".to_owned(), "ten bytes.".to_owned())].into_iter().chain((0..8).map(tenfold)).collect();
    assert!(file(json!({"secrets": secrets})).err().unwrap().to_string().contains("with its secrets filled in"));
}

#[test]
fn lists_and_searches_are_bounded() {
    let names = |count| (0..count).map(|n| format!("n{n}")).collect::<Vec<_>>();
    assert!(faults(json!({"response": {"hide": names(1001)}})).contains("1000 entries"));
    assert!(faults(json!({"sensitive": names(101)})).contains("at most 100"));
    assert!(faults(json!({"secret": names(11)})).contains("at most 10 secrets"));
    let listed = faults(names(500).into_iter().map(|name| (name, 1)).collect());
    assert!(listed.lines().count() == 200 && listed.ends_with("faults are listed)"));
}

#[test]
fn schemas_that_explode_are_refused() {
    let doubled =
        |level: u8| (level.to_string(), json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", level + 1)}); 2]}));
    let definitions: Value = (0..20).map(doubled).chain([("20".into(), json!({}))]).collect();
    for (schema, words) in [
        (json!({"$ref": "#/$defs/0", "$defs": definitions}), "too large"),
        (json!({"allOf": [{"$ref": "#"}]}), "refers to itself"),
        (json!({"properties": {"a": {"pattern": "((a{100}){100}){100}b"}}}), "too large"),
        (json!({"properties": {"a": {"pattern": "a".repeat(2001)}}}), "2000 characters"),
        (parse(r#"{"properties": {"a": {"multipleOf": 1e-999999999}}}"#), "digits"),
    ] {
        assert!(faults(json!({"parameters": schema})).contains(words), "{schema}");
    }
}

#[test]
fn arguments_that_would_take_long_to_check_are_refused() {
    let recursive = json!({"properties": {"a": {"$ref": "#"}}});
    let names: Vec<_> = (0..2000).map(|n| n.to_string()).collect();
    for (schema, arguments) in [
        (json!({"anyOf": [recursive, recursive]}), (0..40).fold(json!(1), |inner, _| json!({"a": inner}))),
        (json!({"properties": {"a": {"pattern": "a[ab]{3000}c"}}}), json!({"a": "a".repeat(100_000)})),
        (json!({"propertyNames": {"pattern": "a[ab]{3000}c"}}), json!({"a".repeat(100_000): 1})),
        (json!({"properties": {"a": {"items": {"required": names}}}}), json!({"a": vec![json!({}); 2000]})),
    ] {
        let failure = tool(json!({"parameters": schema})).parameters.accept(arguments).unwrap_err();
        assert!(failure.message.contains("too long or intricate"), "{}", failure.message);
    }
}

#[test]
fn patterns_and_defaults_draw_on_one_budget() {
    let load = |fields: Value, settings: &Settings, budget: &mut Budget| {
        load::tool(rig::definition(fields), &[], settings, budget)
    };
    let patterned = |pattern: &str| json!({"parameters": {"properties": {"a": {"pattern": pattern}}}});
    let (plain, mut budget) = (Settings::default(), Budget::default());
    let usual = load(patterned(r"^\d{4}-\d{2}-\d{2}$"), &plain, &mut budget).unwrap().cost;
    assert!(usual < 20_000, "{usual}");
    assert!(load(patterned(r"^\p{L}{20}!"), &plain, &mut budget).unwrap().cost > 50 * usual);
    let defaults = json!({"description": "x".repeat(100_000)}).as_object().unwrap().clone();
    assert!(load(json!({}), &Settings { defaults, ..Settings::default() }, &mut budget).unwrap().cost > 100_000);
    assert!(budget.spend(256 << 20).is_err());
    assert!(load(json!({}), &plain, &mut budget).err().unwrap().to_string().contains("too large once compiled"));
}

#[test]
fn too_much_to_look_for_hides_everything() {
    assert_eq!(Masker::for_sensitive([&json!("x".repeat(300_000))]).text("anything"), "***");
    let runs: Value = (3..60).map(|length| "x".repeat(length)).collect();
    assert_eq!(Masker::for_sensitive([&runs]).text(&format!("<{}>", "x".repeat(10_000))), "***");
}
