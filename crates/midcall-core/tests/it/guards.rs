//! `from`, `rules` and the words of `confirm`.

use std::collections::BTreeSet;

use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::guard::{Evidence, Facts, GuardKind, Refusal, Remembered};
use midcall_core::json::Shape;
use midcall_core::time::Locale;
use serde_json::{Value, json};

use crate::rig::{self, object, parse};

/// A call at noon UTC on 5 January 2027, with a tool `t` whose guard may name `look` and `other`.
pub struct Scene {
    catalog: Catalog,
    pub call: CallState,
    answers: Vec<(&'static str, Remembered, bool)>,
    forgotten: BTreeSet<String>,
}

impl Scene {
    pub fn new(mut fields: Value) -> Self {
        fields.as_object_mut().unwrap().entry("parameters").or_insert(json!({"type": "object"}));
        let tools = json!([rig::definition(fields), {"name": "look"}, {"name": "other"}]);
        let catalog = rig::file(json!({"timezone": "America/Chicago", "tools": tools})).unwrap();
        Self { catalog, call: rig::call_in_chicago(None), answers: Vec::new(), forgotten: BTreeSet::new() }
    }

    /// An answer of `look` that the model has seen whole.
    pub fn after_look(self, body: Value) -> Self {
        self.after("look", &body, &body, true)
    }

    /// An answer of `look` that was made from XML.
    pub fn after_xml(mut self, body: &str) -> Self {
        self.answers.push(("look", Remembered::new(&object(json!({})), Some(body), Shape::Xml, body), true));
        self
    }

    fn after(mut self, tool: &'static str, body: &Value, output: &Value, seen: bool) -> Self {
        let answer =
            Remembered::new(&object(json!({"day": "Tue"})), Some(&body.to_string()), Shape::Json, &output.to_string());
        let stored = serde_json::from_str(&serde_json::to_string(&answer).unwrap()).unwrap();
        self.answers.push((tool, stored, seen));
        self
    }

    /// What the endpoint would get.
    pub fn send(&self, given: Value) -> Result<Value, Refusal> {
        let (tool, locale) = (self.catalog.tool("t").unwrap(), Locale::of(&self.call.record));
        let mut arguments = tool.parameters.accept(given).unwrap();
        tool.localize(&mut arguments, &locale).unwrap();
        let mut outgoing = arguments.clone();
        tool.for_endpoint(&mut outgoing, &locale);
        let evidence: Vec<_> =
            self.answers.iter().map(|(tool, answer, seen)| Evidence { tool, answer, seen: *seen }).collect();
        let now = "2027-01-05T12:00:00Z".parse().unwrap();
        let facts = Facts { call: &self.call, now, evidence: &evidence, forgotten: &self.forgotten };
        tool.guard.as_ref().unwrap().check_values(tool, &arguments, &mut outgoing, &facts).map(|()| outgoing.into())
    }
}

fn from_look(key: &str, path: &str) -> Value {
    json!({"guard": {"from": {key: {"tool": "look", "path": path}}}})
}

fn rule(check: &str) -> Value {
    json!({"guard": {"rules": [{"check": check, "message": "Not so."}]}})
}

#[test]
fn values_agree_by_meaning_and_the_sources_spelling_is_sent() {
    for (offered, given, sent) in [
        ("10.50", "10.5", Some("10.50")),
        ("17", r#""17""#, Some(r#""17""#)),
        (r#""17""#, "17.0", Some("17")),
        ("12345678901234567891", "12345678901234567892", None),
        (r#""007""#, "7", None),
        (r#""1.0""#, r#""1""#, None),
        (r#""Ann""#, r#""ann""#, None),
        (r#""14:00:00""#, r#""14:00""#, Some(r#""14:00:00""#)),
        (r#""2027-01-07T20:00:00.000Z""#, r#""2027-01-07T15:00-05:00""#, Some(r#""2027-01-07T20:00:00.000Z""#)),
        (r#""2027-01-07T20:00:00Z""#, r#""2027-01-07T14:00""#, Some(r#""2027-01-07T20:00:00Z""#)),
        (r#""2027-01-07T20:00:00Z""#, r#""2027-01-07T20:00""#, None),
        (r#"{"b":1.0,"a":2}"#, r#"{"a":2,"b":1}"#, Some(r#"{"a":2,"b":1.0}"#)),
        ("true", r#""true""#, None),
    ] {
        let scene = Scene::new(from_look("a", "$.all[*]")).after_look(json!({"all": ["x", parse(offered)]}));
        let outgoing = scene.send(json!({"a": parse(given)})).ok().map(|sent| sent["a"].to_string());
        assert_eq!(outgoing.as_deref(), sent, "{given} for {offered}");
    }
}

#[test]
fn a_source_that_writes_times_another_way_does_not_change_the_endpoints() {
    for (times, offered, sent) in [
        ("unix", json!("2027-01-07T20:00:00Z"), json!(1_799_352_000)),
        ("unix_ms", json!(1_799_352_000_000_i64), json!(1_799_352_000_000_i64)),
        ("utc", json!(1_799_352_000), json!("2027-01-07T20:00:00Z")),
        ("utc", json!("2027-01-07T14:00:00"), json!("2027-01-07T20:00:00Z")),
        ("local", json!("2027-01-07T20:00:00Z"), json!("2027-01-07T14:00:00")),
        ("local", json!("2027-01-07 14:00"), json!("2027-01-07 14:00")),
    ] {
        let mut fields = from_look("a", "start");
        fields["times"] = times.into();
        fields["parameters"] = json!({"properties": {"a": {"type": "string", "format": "date-time"}}});
        let scene = Scene::new(fields).after_look(json!({"start": offered}));
        assert_eq!(scene.send(json!({"a": "2027-01-07T14:00"})).unwrap()["a"], sent, "{times}");
        assert!(scene.send(json!({"a": "2027-01-07T15:00"})).is_err());
    }
}

#[test]
fn every_value_at_the_key_must_come_from_some_source() {
    let sources = json!([{"tool": "look", "path": "ids"}, {"tool": "other", "path": "id"}]);
    let special = json!({"id": "3"});
    let scene = Scene::new(json!({"guard": {"from": {"$.items[*].id": sources}}}))
        .after_look(json!({"ids": [1], "id": 4}))
        .after_look(parse(r#"{"ids": [2.0]}"#))
        .after("other", &special, &special, true);
    let order = |ids: &[u8]| json!({"items": ids.iter().map(|id| json!({"id": id})).collect::<Value>()});
    assert_eq!(scene.send(order(&[1, 2, 3])).unwrap().to_string(), r#"{"items":[{"id":1},{"id":2.0},{"id":3}]}"#);
    assert_eq!(scene.send(order(&[1, 4])).unwrap_err().kind, GuardKind::From);
    assert!(scene.send(json!({})).is_ok());
}

#[test]
fn seeking_many_values_in_a_large_answer_runs_out_of_steps() {
    let scene = Scene::new(from_look("a", "$[*]")).after_look((0..100_000).collect());
    assert!(scene.send(json!({"a": [99_998, 99_999]})).is_ok());
    let refusal = scene.send(json!({"a": (0..100).collect::<Value>()})).unwrap_err();
    assert!(refusal.hint.unwrap().contains("too many steps"));
}

#[test]
fn a_refusal_gives_the_next_step_and_at_most_ten_choices() {
    let scene = Scene::new(from_look("a", "$[*]"));
    assert!(scene.send(json!({"a": 0})).unwrap_err().message.ends_with("Use `look` first."));
    let refusal = scene.after_look((1..30).collect()).send(json!({"a": 0})).unwrap_err();
    assert!(refusal.message.contains("one of 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, or use `look` again"), "{refusal:?}");
}

#[test]
fn a_refusal_lists_only_what_the_model_was_shown_there() {
    let body = json!({"options": ["Rex", "Tom"], "pet": "Rex"});
    let mut sensitive = from_look("a", "pet");
    sensitive["sensitive"] = json!(["a"]);
    for scene in [
        Scene::new(from_look("a", "pet")).after("look", &body, &json!({"options": ["Rex", "Tom"]}), true),
        Scene::new(from_look("a", "pet")).after("look", &body, &json!({"pet": "***"}), true),
        Scene::new(from_look("a", "pet")).after("look", &body, &body, false),
        Scene::new(sensitive).after_look(body.clone()),
    ] {
        let refusal = format!("{:?}", scene.send(json!({"a": "Tom"})).unwrap_err());
        assert!(!refusal.contains("Rex") && !refusal.contains("***"), "{refusal}");
        assert!(scene.send(json!({"a": "Rex"})).is_ok());
    }
    let (utc, local) = (json!(["2027-01-07T20:00:00Z"]), json!(["2027-01-07T14:00:00-06:00"]));
    let refusal = Scene::new(from_look("a", "$[*]")).after("look", &utc, &local, true).send(json!({"a": "noon"}));
    assert!(refusal.unwrap_err().message.contains("\"2027-01-07T14:00:00-06:00\""));
}

#[test]
fn a_rule_sees_arguments_variables_the_clock_and_whole_answers() {
    let parameters = json!({"properties": {"a": {}, "branch": {"const": "north"}}});
    for (check, passes, fails) in [
        ("args.a < 5000", json!(4999.5), json!(5000)),
        ("args.a == vars.limit && vars.from_number.startsWith('+1') && !has(vars.unset)", json!(3), json!(4)),
        ("args.a == args.branch", json!("north"), json!("south")),
        ("timestamp(args.a) > now + duration('2h')", json!("2027-01-05T08:01"), json!("2027-01-05T14:00:00Z")),
        ("timestamp(args.a).getDayOfWeek('America/Chicago') != 0", json!("2027-01-09"), json!("2027-01-10")),
        ("results.look.exists(r, r.args.day == 'Tue' && r.body.born == args.a)", json!("1980"), json!("1981")),
        ("results['look'][0].body.born == args.a && size(results.other) == 0", json!("1970"), json!("1980")),
        ("args.a.replace('-', '').trim().lowerAscii().matches('^[a-z]\\\\d{2}$')", json!(" A-12"), json!("A-123")),
        ("args.?b.orValue(0) == 0 && args.a in [1, 2]", json!(2), json!(3)),
    ] {
        let mut fields = rule(check);
        fields["parameters"] = parameters.clone();
        fields["parameters"]["properties"]["b"] = json!({});
        let mut scene = Scene::new(fields).after("look", &json!({"born": "1970"}), &json!({}), true).after(
            "look",
            &json!({"born": "1980"}),
            &json!({}),
            false,
        );
        scene.call.record.vars.insert("limit".into(), 3.into());
        assert_eq!(scene.send(json!({"a": passes})).err(), None, "{check}");
        let refusal = scene.send(json!({"a": fails})).unwrap_err();
        assert_eq!((refusal.kind, refusal.message.as_str()), (GuardKind::Rules, "Nothing was sent. Not so."));
        assert_eq!(refusal.hint.unwrap(), "`guard.rules[0]` is false", "{check}");
    }
}

#[test]
fn a_rule_that_cannot_be_evaluated_refuses_and_quotes_no_value() {
    for (check, words) in [
        ("args.cents < 5000", "there is no `cents`"),
        ("args.pin", "other than true or false"),
        ("{'a': true}[args.pin]", "a key is missing"),
        ("args.pin > 5", "(string, int)"),
        ("args.pin + 1 == 2", "wrong type"),
        ("int(results.look[0].body.code) == 1", "`int`"),
        ("timestamp(args.pin) < now", "`timestamp`"),
        ("results.look[1].body == 1", "too short"),
    ] {
        let scene = Scene::new(rule(check)).after_look(json!({"code": "hunter22"}));
        let refusal = scene.send(json!({"pin": "hunter22"})).unwrap_err();
        assert!(refusal.hint.as_ref().unwrap().contains(words), "{check}: {refusal:?}");
        assert!(!format!("{refusal:?}").contains("hunter22"));
    }
}

#[test]
fn a_time_without_an_offset_is_not_guessed_in_a_call_without_a_zone() {
    let mut scene = Scene::new(rule("timestamp(args.a) > now"));
    scene.call.record.timezone = None;
    assert!(scene.send(json!({"a": "2030-01-01T10:00"})).is_err());
    assert!(scene.send(json!({"a": "2030-01-01T10:00Z"})).is_ok());
}

#[test]
fn a_rule_that_needs_a_dropped_answer_refuses() {
    let mut scene = Scene::new(rule("results.look.all(r, !r.body.blocked)"));
    assert!(scene.send(json!({})).is_ok());
    scene.forgotten.insert("look".into());
    assert!(scene.send(json!({})).unwrap_err().hint.unwrap().contains("too large to keep"));
}

#[test]
fn a_question_is_filled_in_but_holds_no_sensitive_variable() {
    let properties = json!({"seats": {}, "extras": {}, "note": {}, "cents": {}});
    let line = "Book {seats} with {extras}{note} for {{name}} at ${cents}, on card {{card}}?";
    let tool = rig::tool(json!({"guard": {"confirm": line}, "parameters": {"properties": properties}}));
    let mut call = rig::call(json!({"name": "{seats}", "card": "4242"}));
    call.remember_sensitive(call.own_variable("card"));
    let arguments = object(json!({"seats": 2, "extras": ["cot", "{{name}}"], "cents": 5}));
    let question = tool.guard.as_ref().unwrap().question(&tool, &arguments, &call);
    assert_eq!(question.unwrap(), "Book 2 with cot, {{name}} for {seats} at $5, on card ***?");
}
