use midcall_core::json::{Document, Shape};
use midcall_core::outcome::{Code, Status};
use midcall_core::path::{self, Path, PathError};
use midcall_core::response::ReadingContext;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::output::{answer, read, read_as, read_with};
use crate::rig::{self, parse};

#[test]
fn a_variable_is_the_one_scalar_that_its_path_names() {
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
        ("a.b.*.on", Some(json!(true))),
        ("a.b.*.c", None),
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
        read_as(fields.clone(), &answer(status, &body)).found.into_iter().map(|found| found.value).collect::<Vec<_>>()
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
    let refusal = read_as(fields.clone(), &answer(409, r#"{"why":"taken","pin":1234}"#)).outcome.output;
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

#[test]
fn an_empty_search_can_fail_in_the_tools_own_words() {
    let fields = json!({"response": {"fail_when": [{"path": "0.id", "absent": true, "message": "No such patient."}]}});
    assert_eq!(read(fields.clone(), r#"[{"id":0}]"#).outcome.status, Status::Ok);
    for body in ["[]", r#"[{"id":null,"born":1980}]"#, ""] {
        assert_eq!(read(fields.clone(), body).outcome.error.unwrap().message, "No such patient.");
    }
    let unreadable = |is_action| {
        read_with(fields.clone(), &answer(200, "OK"), ReadingContext { is_action, ..ReadingContext::default() })
    };
    assert_eq!([false, true].map(|is_action| unreadable(is_action).outcome.status), [Status::Error, Status::Unknown]);
    let both = json!({"response": {"fail_when": [{"path": "a", "absent": true, "equals": 1}]}});
    assert!(rig::faults(both).contains("not both"));
}

#[test]
fn a_path_that_matches_different_values_sets_nothing_and_the_hint_says_why() {
    let fields = json!({"response_vars": [{"name": "patient", "json_path": "$[*].id"}]});
    let same = read(fields.clone(), r#"[{"id":7},{"id":7.0}]"#);
    assert_eq!((&same.found[0].value, same.hint), (&Some(json!(7)), None));
    for body in [
        r#"[{"id":7},{"id":8}]"#,
        r#"[{"id":null},{"id":8}]"#,
        r#"[{"id":1e30},{"id":1000000000000000000000000000001}]"#,
    ] {
        let different = read(fields.clone(), body);
        assert_eq!(different.found[0].value, None);
        assert!(different.hint.unwrap().contains("`patient` was left unset"));
    }
}

#[test]
fn a_select_that_matches_nothing_gets_a_hint() {
    let hint = |body| read(json!({"response": {"select": ["slots"]}}), body).hint;
    assert!(hint(r#"{"data":{"slots":[1]}}"#).unwrap().contains("matched nothing"));
    assert_eq!(hint(r#"{"slots":[]}"#), None);
}

#[test]
fn a_path_into_xml_works_on_one_element_as_on_many() {
    let booking = "<b><n>A17</n><pin>1234</pin></b>";
    for path in ["r.b.pin", "r.b.*.pin", "$.r.b[0:].pin", "$.r.b[?@.n == 'A17'].pin", "$..pin"] {
        for count in [1, 2] {
            let output =
                read(json!({"response": {"hide": [path]}}), format!("<r>{}</r>", booking.repeat(count))).outcome.output;
            assert_eq!((output.matches("A17").count(), output.contains("1234")), (count, false), "{path}");
        }
    }
    let signs = json!({"response": {"fail_when": [{"path": "r.error"}, {"path": "r.ok", "equals": false}]}});
    let status = |body| read(signs.clone(), body).outcome.status;
    let bodies = ["<r><error>0</error><ok>true</ok></r>", "<r><error>1</error></r>", "<r><ok>false</ok></r>"];
    assert_eq!(bodies.map(status), [Status::Ok, Status::Error, Status::Error]);
}

#[test]
fn a_repeated_key_is_hidden_each_time_however_it_is_spelt() {
    let body = r#"{"pin":1,"a":2,"p\u0069n":3}"#;
    for path in ["pin", "$..pin"] {
        assert_eq!(read(json!({"response": {"hide": [path]}}), body).outcome.output, r#"{"a":2}"#);
    }
}

#[test]
fn a_value_can_stand_for_an_answer() {
    let tool = rig::tool(json!({
        "profile": "vapi",
        "sensitive": ["name"],
        "response": {"hide": ["pin"], "fail_when": [{"path": "n"}]},
        "response_vars": [{"name": "v", "json_path": "n"}],
    }));
    let value = json!({"n": 7, "pin": 1, "name": "Ann"});
    for given in [json!(value.to_string()), value] {
        let ending = tool.reading.read_value(&given, &ReadingContext::default());
        assert_eq!(
            (ending.outcome.output.as_str(), &ending.found[0].value),
            (r#"{"n":7,"name":"Ann"}"#, &Some(json!(7)))
        );
        assert_eq!(ending.shown.unwrap().output, r#"{"n":7,"name":"***"}"#);
    }
}

#[test]
fn what_a_tool_hides_stays_hidden_in_a_part_of_its_answer() {
    let tool = rig::tool(json!({"response": {"hide": ["rows.*.pin", "secret"]}}));
    let body = json!({"rows": [{"n": 1, "pin": 1}, {"n": 2, "pin": 4321}], "secret": {"a": "x"}});
    for (found, shown) in [
        (json!({"pin": 1.0, "n": 1}), json!({"n": 1})),
        (body["rows"].clone(), json!([{"n": 1}, {"n": 2}])),
        (json!({"number": 2, "code": "4321"}), json!({"number": 2})),
        (json!({"a": "x"}), json!({})),
        (json!(4321), json!({"ok": true})),
    ] {
        assert_eq!(tool.reading.hide_within(&body, Shape::Json, &found), shown);
    }
}

/// Paths with every kind of selector, over the keys that [`rig::json_of`] makes.
fn any_path() -> impl Strategy<Value = String> {
    let operand = r#"(@|@\.[ab]|@\[0\]|length\(@\)|count\(@\.\*\)|value\(@\.\*\)|0|2|-1e3|'x'|"y"|null)"#;
    let test = format!(r"(!?@\.[a-d*]|{operand} ?(==|!=|<|>) ?{operand})");
    let filter = format!(r"\? ?({test}|!\({test}\)|{test} (&&|\|\|) {test})");
    let selector = format!(r#"(\*|-?[1-3]|'a', 0|"\\u0062"|(-?[1-4]|0)?:(-?[1-4]|0)?(:(-?[12]|0))?|{filter})"#);
    prop::string::string_regex(&format!(r"\$(\.\.?[a-d*]|(\.\.)?\[{selector}\]){{1,2}}")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..rig::config() })]

    #[test]
    fn a_path_names_the_same_in_a_document_as_in_a_tree(body in rig::json_of("[xy]"), text in any_path()) {
        let path = match Path::parse(&text) {
            Err(PathError::Costly) => return Ok(()),
            parsed => parsed.unwrap(),
        };
        let mut in_tree: Vec<_> = path.all(&body).iter().map(|value| value.to_string()).collect();
        let (document, mut in_document) = (Document::of(&body), Vec::new());
        path.each(document.root(), |node| in_document.push(node.to_text()));
        in_tree.sort();
        in_document.sort();
        prop_assert_eq!(in_document, in_tree);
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
        let shown = |field: &str| scalars(&parse(&read(json!({"response": {field: [&text]}}), &body).outcome.output));
        prop_assert_eq!(shown("select"), path::outermost(&body, &paths).into_iter().map(scalars).sum::<usize>());
        prop_assert_eq!(shown("select") + shown("hide"), scalars(&body));
    }
}
