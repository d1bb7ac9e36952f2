//! `steps`, `reconcile` and `across_calls`, and what the catalog works out from them.

use midcall_core::catalog::Catalog;
use midcall_core::json::Shape;
use midcall_core::outcome::Code;
use midcall_core::spec::{Effect, Trigger};
use midcall_core::time::Locale;
use serde_json::{Value, json};

use crate::rig::{self, call, object, parse};

fn clinic() -> Catalog {
    let text = r#"
defaults: {url: "https://a.example/", sensitive: [born]}
tools:
  - {name: verify, method: GET, internal: true, execution: {trigger: call_start}}
  - {name: slots, method: GET}
  - name: book
    url: "https://a.example/{{patient}}?on={{today}}"
    headers: {X-Api-Key: "{{token}}", X-Key-Id: "{{idempotency_key}}"}
    parameters: {properties: {start: {}, seats: {}, pin: {const: "{{keyed}}"}}}
    sensitive: [pin]
    effect: once
    identity: [start]
    undone_by: [{tool: cancel, by: number}]
    across_calls: {by: "{{branch}}/{{from_number}}", minutes: 5}
    guard:
      after: verify
      rules: [{check: "size(results.slots) < vars.tries"}]
      confirm: "For {{name}}?"
  - {name: cancel, parameters: {properties: {number: {}}}}
  - name: move
    description: Move a visit.
    parameters: {properties: {start: {}, seats: {}}}
    steps:
      - {tool: book, arguments: {start: "{start}", seats: "{seats}"}}
      - {tool: cancel, arguments: {number: "{{old}}"}}
  - {name: outer, steps: [{tool: move}, {tool: cancel}]}
  - {name: browse, steps: [{tool: slots}]}
"#;
    rig::yaml(text).unwrap()
}

#[test]
fn each_variable_is_listed_for_what_it_does() {
    let catalog = clinic();
    let book = catalog.tool("book").unwrap();
    assert_eq!(book.needs, ["branch", "from_number", "keyed", "name", "patient", "today", "token", "tries"]);
    assert_eq!(book.target_variables, ["keyed", "patient"]);
    assert_eq!(book.rules.variables, ["branch", "from_number"]);
    assert_eq!(book.sensitive_variables, ["keyed"]);
    assert!(catalog.secret_variables().iter().eq(["token"]));
    assert!(book.uses_clock && !catalog.tool("move").unwrap().uses_clock);
}

#[test]
fn the_catalog_knows_what_tools_are_to_one_another() {
    let (catalog, call) = (clinic(), call(json!({})));
    let tool = |name| &**catalog.tool(name).unwrap();
    assert!(catalog.is_watched("verify") && !catalog.is_source("verify") && catalog.is_source("slots"));
    assert!(catalog.is_undo("cancel") && catalog.shared_undone_by("cancel").map(|tool| &tool.name).eq(["book"]));
    assert_eq!(catalog.runs(tool("outer")), ["outer", "move", "cancel", "book"]);
    assert_eq!([tool("outer"), tool("browse")].map(|tool| catalog.effect_of(tool)), [Effect::Write, Effect::Read]);
    assert!(tool("move").endpoint.is_none());
    assert!(catalog.describe(tool("move"), &call).starts_with("Move a visit.\nCall this before you ask"));
    assert_eq!(catalog.describe(tool("cancel"), &call), "");
    assert_eq!(catalog.named("functions.book").unwrap().name, "book");
    assert_eq!(catalog.tools_at(Trigger::CallStart, &call)[0].name, "verify");
    assert!(catalog.model_tools(&call).iter().all(|tool| tool.name != "verify"));
}

#[test]
fn a_steps_arguments_keep_their_types_and_need_their_variables() {
    let catalog = clinic();
    let ([book, cancel], given) =
        ([0, 1].map(|at| &catalog.tool("move").unwrap().steps[at]), object(json!({"seats": 2})));
    assert_eq!(book.arguments(&given, &call(json!({}))), Ok(given.clone()));
    assert_eq!(cancel.arguments(&given, &call(json!({"old": 17}))), Ok(object(json!({"number": 17}))));
    assert_eq!(cancel.arguments(&given, &call(json!({}))).unwrap_err().code, Code::MissingVariable);
    assert!(cancel.known_arguments(&given, &call(json!({}))).is_empty());
}

#[test]
fn a_call_with_no_telling_number_stands_alone() {
    let catalog = clinic();
    let sharing = catalog.tool("book").unwrap().across_calls.as_ref().unwrap();
    let key = |number: Value, vars: Value| sharing.key(&rig::call_with(json!({"from_number": number, "vars": vars})));
    assert_eq!(key(json!("+15550100"), json!({"branch": 3})).unwrap(), "3/+15550100");
    assert_eq!(key(json!("+15550100"), json!({"branch": " "})), None);
    assert_eq!(key(json!("+15550100"), json!({})), None);
    assert_eq!(key(json!(null), json!({"branch": 3})), None);
    for withheld in
        ["", "Anonymous", "+266696687", "+17378742833", "+86282452253", "0000000000", "sip:anonymous@10.0.0.1"]
    {
        assert_eq!(key(withheld.into(), json!({"branch": 3})), None, "{withheld}");
    }
}

#[test]
fn reconciling_gives_the_records_as_the_endpoint_wrote_them() {
    let (old, new) =
        (r#"{"slot":"Tue","made":"2027-01-04T10:00"}"#, r#"{"slot":"Tue","made":"2027-01-05T06:01","fee":10.50}"#);
    let body = parse(&format!(r#"{{"all":[{{"slot":"Mon"}},{old},{new}],"next":null}}"#));
    let found = |expression: &str| {
        let book =
            json!({"name": "t", "parameters": {"type": "object"}, "reconcile": {"tool": "list", "found": expression}});
        let catalog = rig::file(json!([book, {"name": "list", "effect": "read"}])).unwrap();
        let (sent_at, locale) =
            ("2027-01-05T12:00:00Z".parse().unwrap(), Locale::of(&rig::call_in_chicago(None).record));
        let records = catalog.tools()[0].reconcile.as_ref().unwrap().found(
            &body,
            Shape::Json,
            &object(json!({"slot": "Tue"})),
            sent_at,
            &locale,
        );
        records.map(|records| Value::from(records).to_string())
    };
    assert_eq!(found("body.all.filter(b, b.slot == args.slot)"), Ok(format!("[{old},{new}]")));
    assert_eq!(found("body.all.filter(b, has(b.made) && timestamp(b.made) > sent_at)"), Ok(format!("[{new}]")));
    assert_eq!(found("{'slot': body.all[0].slot, 'ok': true}").unwrap(), r#"[{"ok":true,"slot":"Mon"}]"#);
    assert_eq!(found("size(body.all) > 0").unwrap(), "[true]");
    for nothing in ["false", "body.next", "body.all.filter(b, false)"] {
        assert_eq!(found(nothing).unwrap(), "[]");
    }
    assert!(found("body.bookings").unwrap_err().contains("there is no `bookings`"));
}
