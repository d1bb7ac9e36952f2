//! Faults in guards, and in what tools say of one another.

use serde_json::{Value, json};

use crate::rig::{self, yaml};

#[test]
fn a_guards_faults_have_their_lines() {
    let text = "\
- {name: verify, method: GET, url: 'https://a.example/'}
- name: book
  parameters: {properties: {start: {}}}
  guard:
    after:
      - verfy
    from:
      strat: {tool: verify, path: slots}
      start: {tool: slots, path: slots}
    rules:
      - check: args.start >
      - check: args.end > 1
      - check: size(results.verifi) > 0
    confirm: Book {slot}?
";
    let expected = [
        (6, "there is no tool `verfy`; did you mean `verify`?"),
        (8, "did you mean `start`?"),
        (9, "there is no tool `slots`"),
        (11, "not valid CEL"),
        (12, "`end` is not one of the tool's `parameters`"),
        (13, "there is no tool `verifi`"),
        (14, "`slot` is not one of"),
    ];
    let found = yaml(text).err().unwrap();
    assert_eq!(found.0.len(), expected.len(), "{found}");
    for (fault, (line, words)) in found.0.iter().zip(expected) {
        assert!(fault.line == Some(line) && fault.message.contains(words), "{found}");
    }
}

#[test]
fn each_fault_names_its_cause() {
    let step = |tool: &str| json!({"tool": tool});
    let once = |more: Value| {
        let mut fields = rig::object(json!({"effect": "once", "identity": [], "undone_by": []}));
        fields.extend(rig::object(more));
        Value::from(fields)
    };
    let prefetch = |tool: &str, argument: &str| json!({"effect": "read", "prefetch": [{"tool": tool, "argument": argument, "each": "ids"}]});
    for (mut fields, words) in [
        (json!({"guard": {"after": "t"}}), "must come after the next: t, t"),
        (json!({"guard": {"at_most": 0}}), "from 1 to 1000"),
        (json!({"guard": {"rules": vec![json!({"check": "true"}); 21]}}), "at most 20"),
        (json!({"guard": {"from": {"a": []}}, "parameters": {"type": "object"}}), "at least one source"),
        (
            json!({"guard": {"from": {"a": {"tool": "get", "path": "x"}}}, "parameters": {"properties": {"a": {"const": 1}}}}),
            "cannot choose",
        ),
        (json!({"guard": {"rules": [{"check": "'{{a}}' == ''"}]}}), "would stay as text"),
        (json!({"guard": {"confirm": true}}), "the question to ask"),
        (
            json!({
                "guard": {"from": {"$.items[*].skuu": {"tool": "get", "path": "x"}}},
                "parameters": {"properties": {"items": {"items": {"properties": {"sku": {}}}}}},
            }),
            "`items` has no `skuu` there",
        ),
        (json!({"steps": []}), "at least one step"),
        (json!({"steps": [step("wrap")]}), "in a circle: t, wrap, t"),
        (json!({"steps": vec![step("many"); 3]}), "at most 50 steps"),
        (json!({"steps": [step("get")]}), "`get` requires the argument `id`"),
        (json!({"steps": [{"tool": "act", "arguments": {"a": 1}}]}), "`act` has no argument `a`"),
        (json!({"steps": [{"tool": "get", "arguments": {"id": "{id}"}}]}), "`id` is not one of the tool's"),
        (json!({"steps": [step("act")], "effect": "read"}), "not a read"),
        (json!({"steps": [step("act")], "url": rig::URL}), "makes no request itself"),
        (json!({"reconcile": {"tool": "act", "found": "true"}}), "`act` must be a read"),
        (json!({"reconcile": {"tool": "get", "found": "now"}}), "sees `body`, `args`, `sent_at`"),
        (json!({"effect": "read", "reconcile": {"tool": "get", "found": "true"}}), "is for an action"),
        (prefetch("get", "ids"), "`get` has no argument `ids`"),
        (prefetch("t", "id"), "in a circle: t, t"),
        (json!({"across_calls": {"by": "{{patient}}"}}), "`effect: once`"),
        (once(json!({"across_calls": {"by": "patient"}})), "say who the caller is"),
        (once(json!({"across_calls": {"by": "{{patient|none}}"}})), "no fallback"),
        (once(json!({"undone_by": [{"tool": "get", "by": ["number"]}]})), "`get` has no argument `number`"),
        (json!({"execution": {"trigger": "call_end"}}), "`internal: true`"),
        (
            json!({"internal": true, "execution": {"trigger": "call_end"}, "guard": {"confirm": "Sure?"}}),
            "nobody can answer",
        ),
    ] {
        fields["name"] = "t".into();
        let others = json!([
            {"name": "act"},
            {"name": "get", "effect": "read", "parameters": {"properties": {"id": {}}, "required": ["id"]}},
            {"name": "wrap", "steps": [step("t")]},
            {"name": "many", "steps": vec![step("act"); 20]},
        ]);
        let tools: Value = [&fields].into_iter().chain(others.as_array().unwrap()).cloned().collect();
        let found = rig::file(tools).err().map(|faults| faults.to_string()).unwrap_or_default();
        assert!(found.contains(words), "{fields}: {found}");
    }
}

#[test]
fn a_files_agents_list_its_tools() {
    let catalog = yaml("tools: [{name: a}, {name: b}]\nagents: {desk: {tools: b, vars: {branch: 3}}}").unwrap();
    assert_eq!(json!(catalog.agents), json!({"desk": {"tools": ["b"], "vars": {"branch": 3}}}));
    let found = yaml("tools: [{name: a}]\nagents:\n  desk:\n    tools: [a, c, a]\n    vars: {x: []}").err().unwrap().0;
    assert_eq!(found.iter().map(|fault| fault.line.unwrap()).collect::<Vec<_>>(), [4, 4, 5]);
}
