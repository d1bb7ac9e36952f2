//! The bounds on a tenant's CEL.

use midcall_core::guard::expression::Expression;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::guards::Scene;
use crate::rig;

fn scene(check: &str) -> Scene {
    Scene::new(json!({"guard": {"rules": [{"check": check}]}}))
}

fn compile(source: &str) -> Result<(), String> {
    Expression::compile(source, &["args", "vars", "now", "results"]).map(drop).map_err(|error| error.to_string())
}

#[test]
fn what_cannot_work_does_not_compile() {
    for (source, words) in [
        ("args.a <", "not valid CEL"),
        ("args.a = 1", "not valid CEL at character 8"),
        ("", "not valid CEL"),
        ("arg.a == 1", "did you mean `args`?"),
        ("[1].all(x, y)", "`y` is not known"),
        ("[1].all(x, true) && x", "`x` is not known"),
        ("args.a.startswith('x')", "did you mean `startsWith`?"),
        ("args.a.size(1) > 0", "no function `size` that takes these arguments"),
        ("'%s'.format([1]) == ''", "no function `format`"),
        ("results[args.a].size() > 0", "must be followed by a name"),
        ("vars.exists(v, true)", "must be followed by a name"),
        ("args.a.matches(args.b)", "written out in quotes"),
        ("args.a.matches('(')", "a valid pattern"),
        ("args.a.matches('(a{1000}){1000}')", "modest size"),
        ("Thing{a: 1} == 1", "write a map"),
        (&format!("'{}' == ''", "a".repeat(2000)), "2000 characters"),
        (&format!("{}1{}", "[".repeat(900), "]".repeat(900)), "32"),
        (&format!("1{}", "+1".repeat(900)), "32"),
        (&format!("args{}", ".a".repeat(900)), "32"),
        (&format!("{}true", "!-".repeat(900)), ""),
    ] {
        let error = compile(source).expect_err(source);
        assert!(error.contains(words), "{source}: {error}");
    }
}

#[test]
fn the_deepest_expressions_fit_a_threads_stack() {
    for (start, link) in [("args.a", ".trim()"), ("args.a", " + args.a"), ("[args.a]", ".map(x, x)")] {
        let chain = |links| format!("size({start}{}) > 0", link.repeat(links));
        let deepest = (1..100).map(chain).take_while(|source| compile(source).is_ok()).last().unwrap();
        assert!(scene(&deepest).send(json!({"a": "x"})).is_ok(), "{deepest}");
    }
    for link in [".?a", ".?a[?0]", ".a[0]"] {
        let chain = |links| format!("type(results.look[0].body{}) != int", link.repeat(links));
        let nested = format!("{}\"x\"{}", "{\"a\":".repeat(31), "}".repeat(31));
        let compiled = (1..100).map(chain).take_while(|source| compile(source).is_ok());
        let hints: Vec<_> =
            compiled.map(|source| scene(&source).after_xml(&nested).send(json!({})).err()?.hint).collect();
        assert!(hints[..4].iter().all(Option::is_none), "{hints:?}");
        assert!(hints.iter().flatten().all(|hint| hint.contains("nests too deep")), "{hints:?}");
    }
    assert!(compile(&vec!["args.a == 1"; 100].join(" || ")).is_ok());
}

#[test]
fn small_expressions_that_would_multiply_run_out_of_steps() {
    let (text, list): (_, Value) = ("ab".repeat(50_000), (0..1000).collect());
    for check in [
        format!("size([args.text]{}) > 0", ".map(x, x + x + x + x)".repeat(12)),
        format!("size([[1]]{}) > 0", ".map(x, [x, x, x, x, x, x, x, x])".repeat(12)),
        format!("size('ab'{}) > 0", ".replace('', 'abcdefghijklmnopqrstuvwxyz')".repeat(8)),
        "args.list.all(a, args.list.all(b, args.list.all(c, true)))".into(),
        "args.list.all(a, args.text == args.text)".into(),
        "args.list.all(a, args.?list.hasValue())".into(),
        "args.text.indexOf(args.text + 'c') < 0".into(),
        "!args.text.matches('a[ab]{3000}c')".into(),
        "size(args.text.split('')) < 0 || true".into(),
    ] {
        let refusal = scene(&check).send(json!({"text": text, "list": list})).expect_err(&check);
        assert_eq!(refusal.hint.unwrap(), "`guard.rules[0]` takes too many steps", "{check}");
    }
}

#[test]
fn a_large_answer_can_still_be_searched() {
    let slots: Value = (0..5000).map(|id| json!({"id": id, "start": "2027-01-07T20:00:00Z", "free": true})).collect();
    let scene = scene("results.look.exists(r, r.body.slots.exists(s, s.free && s.id == args.id))");
    assert_eq!(scene.after_look(json!({"slots": slots})).send(json!({"id": 4999})).err(), None);
}

/// Expressions that are valid in form, over values at the edge of each type.
fn awkward_expression() -> impl Strategy<Value = String> {
    let leaves = &[
        "args.a",
        "now",
        "-1",
        "9223372036854775807",
        "(-9223372036854775807 - 1)",
        "18446744073709551615u",
        "1e308",
        "(0.0 / 0.0)",
        "'é😀'",
        "'+99:99'",
        "b'\\xff'",
        "null",
        "duration('2562047h')",
        "duration('-2562047h')",
        "timestamp('9999-12-31T23:59:59Z')",
        "timestamp('0001-01-01')",
    ];
    let forms = &[
        "($ + #)",
        "($ - #)",
        "($ * #)",
        "($ / #)",
        "($ % #)",
        "($ < #)",
        "($ in [#])",
        "(-$)",
        "[$][#]",
        "{$: #}",
        "int($)",
        "string($)",
        "duration($)",
        "timestamp($)",
        "($).getHours(#)",
        "($).getDayOfYear()",
        "($).substring(#)",
        "($).charAt(#)",
        "($).split('', #)",
        "($).lastIndexOf('', #)",
        "($).map(x, #)",
    ];
    prop::sample::select(leaves).prop_map(String::from).prop_recursive(2, 8, 2, move |inner| {
        let fill = |(form, a, b): (&str, String, String)| form.replace('$', &a).replace('#', &b);
        (prop::sample::select(forms), inner.clone(), inner).prop_map(fill)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..rig::config() })]

    #[test]
    fn no_value_panics_and_what_is_not_true_refuses(source in awkward_expression(), a in rig::json_of(rig::awkward_text())) {
        let contradiction = format!("[{source}].size() == 0");
        let refusal = scene(&contradiction).send(json!({"a": a}));
        prop_assert!(refusal.is_err());
    }
}
