use midcall_core::outcome::{Code, Status};
use midcall_core::path::{self, Path, PathError};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::rig::{self, answer, parse, read, read_as};

#[test]
fn a_variable_is_the_first_scalar_that_its_path_names() {
    let body = json!({"a": {"b": [{"c": 1}, {"c": "x", "on": true}]}, "0": {"first-name": "Ann", "$id": 7, "$ref": 8}, "d.e": 2, "nil": null});
    for (path, value) in [
        ("a.b.0.c", Some(json!(1))),
        ("$.a.b[0].c", Some(json!(1))),
        ("a.b[-1].on", Some(json!(true))),
        ("$.0.first-name", Some(json!("Ann"))),
        ("$.0.$id", Some(json!(7))),
        ("$..['$ref']", Some(json!(8))),
        ("$['d.e']", Some(json!(2))),
        ("$.a.b[?@.on == true].c", Some(json!("x"))),
        ("a.b.*.c", Some(json!(1))),
        ("a.b", None),
        ("nil", None),
        ("a.b.2.c", None),
    ] {
        assert_eq!(
            read(json!({"response_vars": [{"name": "v", "json_path": path}]}), &body).found[0].value,
            value,
            "{path}"
        );
    }
}

#[test]
fn variables_read_the_whole_body_of_a_success_and_set_no_built_in() {
    let variables = json!([{"name": "v", "json_path": "rows.9999"}, {"name": " call_id", "json_path": "id"}]);
    let fields = json!({"response_vars": variables, "response": {"select": "id"}});
    let body = json!({"id": 1, "rows": (0..10_000).collect::<Vec<_>>()});
    let values = |status| {
        read_as(fields.clone(), &answer(status, &body), false)
            .found
            .into_iter()
            .map(|found| found.value)
            .collect::<Vec<_>>()
    };
    assert_eq!((values(200), values(404)), (vec![Some(json!(9999))], vec![None]));
}

#[test]
fn paths_that_are_wrong_or_could_explode_are_refused() {
    for text in ["", "a.", "$[", "$['\\u", "a[b]", "$[?match(@, 'a')]", "$[?search(@, 'a')]"] {
        assert!(matches!(Path::parse(text), Err(PathError::Syntax | PathError::Costly)), "{text}");
    }
    let parentheses = format!("$[?{}@{}]", "(".repeat(9), ")".repeat(9));
    for text in ["$..*..*", "$[?$..a]", "$[*,*]", "$[0,0][0,0]", "$['\\'',0]..a..b", &parentheses, &"a".repeat(257)] {
        assert!(matches!(Path::parse(text), Err(PathError::Costly)), "{text}");
    }
}

#[test]
fn select_and_hide_keep_things_where_they_stood() {
    let body = r#"{"rows":[{"z":1,"a":2,"pin":3},{"pin":4},{"z":5}],"total":3,"empty":[]}"#;
    for (response, output) in [
        (json!({"select": ["total", "$.rows[*]['a','z']"]}), r#"{"rows":[{"z":1,"a":2},{"z":5}],"total":3}"#),
        (json!({"hide": ["$..pin", "total"]}), r#"{"rows":[{"z":1,"a":2},{},{"z":5}],"empty":[]}"#),
        (json!({"select": ["rows.0", "empty"], "hide": ["$..pin"]}), r#"{"rows":[{"z":1,"a":2}],"empty":[]}"#),
        (json!({"select": ["absent"]}), "{}"),
    ] {
        assert_eq!(read(json!({"response": response}), body).outcome.output, output);
    }
}

#[test]
fn what_is_hidden_stays_hidden_in_failures_and_broken_json() {
    let fields = json!({"response": {"select": ["id"], "hide": ["pin"]}});
    let refusal = read_as(fields.clone(), &answer(409, r#"{"why":"taken","pin":1234}"#), false).outcome.output;
    assert!(refusal.contains("taken") && !refusal.contains("1234"), "{refusal}");
    assert!(!read(fields, r#"{"pin":1234,"#).outcome.output.contains("1234"));
}

#[test]
fn fail_when_marks_a_success_as_failed() {
    for (rule, failures, successes) in [
        (json!({"path": "a"}), &["[1]", "true", "1", r#""no""#][..], &["[]", "{}", "false", "null", "0", r#""""#][..]),
        (json!({"path": "a", "equals": false}), &["false"], &["true", "null", "0"]),
        (json!({"path": "a", "equals": null}), &["null"], &["1", "{}"]),
        (json!({"path": "a", "equals": 0}), &["0", "0.0"], &["1", r#""0""#]),
    ] {
        let outcome =
            |value: &str| read(json!({"response": {"fail_when": [rule]}}), json!({"a": parse(value)})).outcome;
        failures.iter().for_each(|value| assert_eq!(outcome(value).code(), Some(Code::HttpError), "{rule} {value}"));
        successes.iter().for_each(|value| assert_eq!(outcome(value).status, Status::Ok, "{rule} {value}"));
    }
}

fn scalars(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(scalars).sum(),
        Value::Object(fields) => fields.values().map(scalars).sum(),
        _ => 1,
    }
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn select_and_hide_are_the_halves_of_the_whole(body in rig::json_of("x"), text in r"(\$\.\.)?[a-d*](\.[a-d*01]){0,2}") {
        let Ok(parsed) = Path::parse(&text) else { return Ok(()) };
        let paths = [parsed];
        let selected = scalars(&path::filter(&body, &paths, &[]));
        prop_assert_eq!(selected, path::outermost(&body, &paths).into_iter().map(scalars).sum::<usize>());
        prop_assert_eq!(selected + scalars(&path::filter(&body, &[], &paths)), scalars(&body));
    }
}
