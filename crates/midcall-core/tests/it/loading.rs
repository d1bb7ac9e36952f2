use std::time::Duration;

use midcall_core::address::Policy;
use midcall_core::advice;
use midcall_core::budget::Budget;
use midcall_core::catalog::Settings;
use midcall_core::document::Syntax;
use midcall_core::load::{self, Fallbacks};
use midcall_core::spec::{Effect, Retry};
use proptest::prelude::*;
use serde_json::json;

use crate::rig::{self, URL, faults, file, header, load_with, request, tool, yaml};

#[test]
fn a_file_is_an_object_a_list_or_one_tool() {
    let flat = json!({"name": "t", "url": URL});
    let nested = json!({"type": "function", "function": {"name": "t"}, "endpoint": {"url": URL}});
    for (one, profile) in [(flat, "audact"), (nested, "thunderphone")] {
        for form in [json!({"tools": [one]}), json!([one]), one] {
            assert_eq!(file(form).unwrap().tool("t").unwrap().endpoint.as_ref().unwrap().profile.name, profile);
        }
    }
}

#[test]
fn every_fault_is_listed_with_its_line() {
    let text = "\
webhook_secrt: x
tools:
  - name: 1st
    url: ftp://a.example
    execution:
      timeout_ms: 300001
  - function:
      name: b
      parameters:
        properties:
          a: {type: text}
    endpoint:
      url: https://a.example/${UNSET}
      headers: {Host: x}
    undone_by: [cancl]
  - name: cancel
  - name: cancel
";
    let expected = [
        (1, "webhook_secrt", "did you mean `webhook_secret`?"),
        (3, "tools[0].name", "not beginning with a digit"),
        (4, "tools[0].url", "http:// or https://"),
        (6, "tools[0].execution.timeout_ms", "from 0 to 300000"),
        (11, "tools[1].function.parameters.properties.a.type", "not valid JSON Schema"),
        (13, "tools[1].endpoint.url", "UNSET is not set"),
        (14, "tools[1].endpoint.headers.Host", "sets this header itself"),
        (15, "tools[1].undone_by", "did you mean `cancel`?"),
        (17, "tools[3].name", "another tool is named"),
    ];
    let found = yaml(text).err().unwrap();
    assert_eq!(found.0.len(), expected.len(), "{found}");
    for (fault, (line, place, words)) in found.0.iter().zip(expected) {
        assert_eq!((fault.line, fault.place.to_string()), (Some(line), place.into()));
        assert!(fault.message.contains(words), "{fault}");
    }
}

#[test]
fn each_fault_names_its_cause() {
    let property = |schema| json!({"parameters": {"properties": {"a": schema}}});
    for (fields, words) in [
        (json!({"metod": "GET"}), "metod: unknown field; did you mean `method`?"),
        (json!({"URL": URL}), "did you mean `url`?"),
        (json!({"execution": {"timeout": 5}}), "did you mean `timeout_ms`?"),
        (json!({"timeout_ms": 5}), "did you mean `execution.timeout_ms`?"),
        (json!({"confirm": "Sure?"}), "did you mean `guard.confirm`?"),
        (json!({"execution": {"effect": "read"}}), "it belongs to a tool, as `effect`"),
        (json!({"timezone": "UTC"}), "at the top of the file"),
        (json!({"timeout": 8000}), "a number from 0 to 300"),
        (json!({"parameters": {"properties": {"date": {}}, "required": ["dat"]}}), "did you mean `date`?"),
        (property(json!({"items": {"properties": {"b": {}}, "required": ["c"]}})), "a.items.required: `c` is required"),
        (property(json!({"const": "${KEY}"})), "`${KEY}` would stay as text"),
        (property(json!({"enum": ["{{branch}}"]})), "`{{branch}}` would stay as text"),
        (json!({"description": "Call ${CLINIC}"}), "`${CLINIC}` would stay as text"),
        (json!({"query_params": [{"key": "{{k}}", "value": "v"}]}), "would stay as text"),
        (
            json!({"profile": "plain", "parameters": {"type": "object"}, "request": {"body": {"key": "${KEY}"}}}),
            "request.body.key: `${KEY}` would stay as text",
        ),
        (json!({"profile": "plain", "request": {"body": {"{{k}}": 1}}}), "`{{k}}` would stay as text"),
        (json!({"method": "HEAD"}), "one of GET, POST, PUT, PATCH, DELETE, not \"HEAD\""),
        (json!({"name": "n".repeat(65)}), "1 to 64"),
        (json!({"url": "https://{{host}}/a"}), "must be written out"),
        (json!({"url": "https://a.example{{rest}}"}), "must be written out"),
        (json!({"url": "https://u:p@a.example/"}), "user name or password"),
        (json!({"url": "https://a.example/{id}"}), "a variable is written `{{id}}`"),
        (json!({"url": "https://a.example/?{{k}}=1"}), "query key"),
        (json!({"headers": {"content-length": "1"}}), "sets this header itself"),
        (json!({"headers": {"X-Signature": "1"}}), "sets this header itself"),
        (json!({"headers": {"a b": "1"}}), "not a valid header name"),
        (json!({"headers": {"A": "{{secrets.x}}"}}), "`secrets` has no `x`"),
        (json!({"description": "{{secrets.x}}"}), "works only in URLs"),
        (json!({"secret": "${EMPTY}"}), "the secret is empty"),
        (json!({"secret": "${KEY:-fallback}"}), "with no default"),
        (json!({"secret": "{{v}}"}), "cannot hold a call's"),
        (json!({"effect": "once", "identity": []}), "needs `undone_by`"),
        (json!({"effect": "once", "undone_by": []}), "needs `identity`"),
        (json!({"effect": "once", "identity": [], "undone_by": [], "execution": {"retry": "always"}}), "could repeat"),
        (json!({"identity": ["slot"]}), "`slot` is neither"),
        (json!({"execution": {"trigger": "call_start"}}), "only a tool with `effect: read`"),
        (json!({"request": {}}), "needs `profile: plain`"),
        (json!({"profile": "plain", "method": "GET", "request": {"body": {}}}), "a GET has no body"),
        (json!({"profile": "vapi", "method": "GET"}), "always a POST"),
        (json!({"function": {"name": "t"}}), "keep one"),
        (json!({"auth": {"type": "bearer"}}), "`token` is missing"),
        (json!({"auth": {"type": "bearer", "token": "a", "scope": "b"}}), "belongs to another `type`"),
        (
            json!({"auth": {"type": "bearer", "token": "a"}, "headers": {"Authorization": "b"}}),
            "sets `authorization` too",
        ),
        (json!({"tls": {"ca": "ca.pem"}}), "not a file's name"),
        (json!({"response_vars": [{"name": "a"}]}), "`json_path` is missing"),
        (json!({"parameters": {"type": "array"}}), "must be of type `object`"),
        (property(json!({"$ref": "https://a.example/s"})), "must point into this schema"),
        (property(json!({"pattern": r"(a)\1"})), "back-references"),
        (property(json!({"type": "string", "const": 3120})), "put it in quotes"),
        (property(json!({"type": "string", "enum": [1, "many"]})), "put it in quotes"),
        (property(json!({"type": "integer", "const": "abc"})), "the property's type, integer"),
    ] {
        let found = faults(fields.clone());
        assert!(found.contains(words), "{fields}: {found}");
    }
}

#[test]
fn only_a_near_miss_is_suggested() {
    assert_eq!(faults(json!({"colour": 1})), "colour: unknown field");
    let names = ["book_appointment", "set_order", "unlock_card", "find_patient", "find_slots"];
    let mut tools: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    tools.push(json!({"name": "refund", "internal": true}));
    let catalog = file(tools.into()).unwrap();
    for (name, meant) in [
        ("bookAppointment", Some("book_appointment")),
        ("functions.book_apointment", Some("book_appointment")),
        ("book", Some("book_appointment")),
        ("cancel_appointment", None),
        ("get_order", None),
        ("lock_card", None),
        ("find", None),
        ("refunds", None),
    ] {
        let message = catalog.unknown_tool(&rig::call(json!({})), name).message;
        assert_eq!(message.split('`').nth(3), meant, "{message}");
    }
}

#[test]
fn a_required_name_may_be_declared_by_any_part_of_its_object() {
    let schema = json!({
        "allOf": [{"$ref": "#/$defs/base"}, {"properties": {"b": {}}, "required": ["a"]}],
        "anyOf": [{"required": ["b"]}],
        "$defs": {"base": {"properties": {"a": {"type": "object", "required": ["anything"]}}}},
    });
    tool(json!({"parameters": schema}));
}

#[test]
fn a_stored_definition_loads_although_it_could_not_be_saved_today() {
    let schema = json!({"properties": {"a": {"const": "${KEY}"}}, "required": ["b"]});
    let stored = rig::definition(json!({"parameters": schema}));
    let loaded = load::tool(stored, &[], &Settings::default(), &mut Budget::default()).unwrap();
    assert_eq!(loaded.objections.0.len(), 2, "{}", loaded.objections);
    assert_eq!(loaded.parameters.accept(json!({"b": 1})).unwrap()["b"], 1);
}

#[test]
fn a_path_or_a_value_in_curly_quotes_is_a_fault_at_its_line() {
    for field in [
        "response: {hide: [“ssn”]}",
        "response: {hide: ‘ssn’}",
        "response: {select: [patient.“name”]}",
        "response: {fail_when: [{path: “status”}]}",
        "response: {fail_when: [{path: status, equals: “error”}]}",
        "response_vars: [{name: id, json_path: “a.b”}]",
        "response_vars: [{name: “id”, json_path: a.b}]",
        "sensitive: [„ssn“]",
        "secret: “hush”",
        "headers: {X-Api-Key: “hush”}",
        "auth: {type: bearer, token: “hush”}",
        "query_params: [{key: site, value: “north”}]",
        "request: {body: {from: “phone”}}",
        "request: {body: {“from”: phone}}",
        "parameters: {properties: {city: {enum: [“Paris, Texas”]}}}",
        "parameters: {properties: {from: {const: “phone”}}}",
        "parameters: {properties: {“from”: {type: string}}}",
        "identity: [“slot”]",
        "undone_by: [“cancel”]",
    ] {
        let found = yaml(&format!("name: t\nprofile: plain\nurl: {URL}\n{field}")).err().expect(field);
        let is_named = found.0.iter().any(|fault| fault.line == Some(4) && fault.message.contains("curly quotes"));
        assert!(is_named && !found.to_string().contains("hush"), "{field}: {found}");
    }
    for setting in [
        "secrets: {crm: “hush”}",
        "webhook_secret: “hush”",
        "defaults: {response: {hide: [a.“ssn”]}}",
        "agents: {desk: {tools: [], vars: {site: “north”}}}",
        "webhooks: [{url: 'https://a.example', secret: “hush”}]",
    ] {
        let found = yaml(&format!("tools: []\n{setting}")).err().expect(setting).to_string();
        assert!(found.starts_with("line 2") && found.contains("curly quotes"), "{found}");
    }
}

#[test]
fn words_may_be_in_curly_quotes_and_values_may_hold_them() {
    let said = "“One moment”";
    let towns = ["’s-Hertogenbosch", "‘Ewa", "O’Fallon", "“Old” or “New”", "the “Loop”"];
    tool(json!({
        "description": said,
        "parameters": {"properties": {"town": {"description": said, "examples": [said], "enum": towns}}},
        "query_params": [{"key": "note", "mode": "description", "value": said}],
        "execution": {"speak_during": {"text": said}},
        "guard": {"confirm": said, "rules": [{"check": "true", "message": said}]},
        "response": {"hide": ["owner’s_name", "$['“odd”']"], "fail_when": [{"path": "error", "message": said}]},
    }));
}

#[test]
fn a_placeholder_in_a_graphql_document_is_a_fault_wherever_that_is_sent_from() {
    let document = "query { patient(name: \"{{name}}\") { id } }";
    for mut fields in [
        json!({"parameters": {"properties": {"query": {"const": document}}}}),
        json!({"parameters": {"properties": {"batch": {"const": [{"query": document}]}}}}),
        json!({"request": {"body": [{"query": document}]}}),
        json!({"query_params": [{"key": "query", "value": document}]}),
        json!({"url": format!("{URL}?query=%7Bpatient(name:%22{{{{name}}}}%22)%7Bid%7D%7D")}),
    ] {
        fields["profile"] = "plain".into();
        assert!(faults(fields).contains("could rewrite this GraphQL document"));
    }
    tool(json!({"parameters": {"properties": {"query": {"const": "query about {{name}}"}}}}));
}

#[test]
fn a_stored_tool_loads_with_curly_quotes_or_a_variable_in_its_graphql() {
    let schema = json!({"properties": {"query": {"const": "{ a(b: {{c}}) }"}}});
    let stored = rig::definition(json!({"parameters": schema, "response": {"hide": ["“ssn”"]}}));
    let loaded = load::tool(stored, &[], &Settings::default(), &mut Budget::default()).unwrap();
    assert_eq!(loaded.objections.0.len(), 2, "{}", loaded.objections);
}

#[test]
fn a_variable_one_slip_from_a_known_one_is_found_only_by_check() {
    let text = "\
- {name: find, response_vars: [{name: patient_id, json_path: id}, {name: phone1, json_path: p}]}
- name: book
  url: https://a.example/{{patinet_id}}/{{phone2}}/{{patient_ids}}/{{branch}}
  headers: {X-From: '{{From_Number}}'}
  guard:
    rules:
      - check: vars.patient_ic != ''
";
    assert!(yaml(text).is_ok());
    let strict = Fallbacks { policy: Some(Policy::default()), ..Fallbacks::default() };
    let found = load_with(text.as_bytes(), Syntax::Yaml, &strict).err().unwrap().0;
    let found: Vec<_> =
        found.iter().map(|fault| (fault.line.unwrap(), fault.message.split('`').nth(3).unwrap())).collect();
    assert_eq!(found, [(3, "patient_id"), (4, "from_number"), (7, "patient_id")]);
}

#[test]
fn advice_is_given_once_for_all_that_it_applies_to() {
    let sound = json!({"url": URL, "secret": "s", "effect": "read", "description": "A tool", "timeout": 5});
    let mut tools: Vec<_> = (0..129).map(|n| json!({"name": format!("t{n}")})).collect();
    (tools[0]["description"], tools[1]["description"]) = ("".into(), "".into());
    tools[2]["parameters"] = json!({"properties": {"filter[name]": {}}});
    tools[3] = json!({"name": "t3", "effect": "once", "identity": [], "undone_by": [], "across_calls": {"by": "{{from_number}}"}});
    let advice =
        |agents| advice::for_catalog(&file(json!({"defaults": sound, "tools": tools, "agents": agents})).unwrap());
    let given = advice(json!(null));
    let expected =
        [("t0 t1", "no `description`"), ("t2", "`filter[name]`"), ("t3", "share and forge"), ("", "129 tools")];
    assert_eq!(given.len(), expected.len(), "{given:?}");
    for (advice, (subjects, words)) in given.iter().zip(expected) {
        assert!(advice.subjects.join(" ") == subjects && advice.text.contains(words), "{advice:?}");
    }
    assert_eq!(advice(json!({"desk": {"tools": ["t5"]}})).len(), 3);
}

#[test]
fn unreadable_files_name_the_cause_and_never_a_secret() {
    for (syntax, bytes, words) in [
        (Syntax::Yaml, &b" \n"[..], "the file is empty"),
        (Syntax::Yaml, b"name: t\ndescription: caf\xe9", "line 2: the file is not UTF-8"),
        (Syntax::Yaml, b"tools:\n\t- secret: hunter22", "line 2: not valid YAML: tabs"),
        (Syntax::Yaml, b"secret: hunter22\nsecret: b", "line 2: not valid YAML"),
        (Syntax::Yaml, b"name: t\nheaders: {A: {{v}}}", "line 2"),
        (Syntax::Yaml, b"```yaml\nname: t\n```", "Markdown fence"),
        (Syntax::Yaml, b"secret:\xc2\xa0hunter22\nname: t", "no-break space"),
        (Syntax::Json, b"// tools\n[]", "a comment needs a YAML file"),
        (Syntax::Json, "{“name”: 1}".as_bytes(), "curly quote"),
        (Syntax::Yaml, b"just text", "a tools file is"),
        (Syntax::Json, b"{\"secret\": \"hunter22\",\n}", "line 2: not valid JSON: trailing comma"),
        (Syntax::Json, b"{\"name\": \"a\",\n\"name\": \"b\"}", "line 2: name: this key is written twice"),
    ] {
        let found = load_with(bytes, syntax, &Fallbacks::default()).err().unwrap().to_string();
        assert!(found.contains(words) && !found.contains("hunter22"), "{found}");
    }
}

#[test]
fn files_as_people_save_them_load_alike() {
    let in_yaml = "name: t\nurl: https://a.example/\nmethod: GET\ndescription: Café\nexecution:\n  timeout_ms: 8000\n";
    let in_json = serde_json::to_string_pretty(&yaml(in_yaml).unwrap().tools()[0].definition).unwrap();
    for (text, syntax) in [(in_yaml, Syntax::Yaml), (&in_json, Syntax::Json), (&in_json, Syntax::Yaml)] {
        for saved in [
            format!("\u{feff}{text}").into_bytes(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace(": ", ":\t").into_bytes(),
            text.replace("GET", "get").into_bytes(),
            text.replace("8000", "\"8000\"").into_bytes(),
            text.replace("8000", "8000.0").into_bytes(),
        ] {
            let loaded = load_with(&saved, syntax, &Fallbacks::default()).unwrap();
            assert_eq!(loaded.tools()[0].definition, rig::parse(&in_json));
        }
    }
}

#[test]
fn yaml_keeps_what_was_typed_also_through_aliases() {
    let text = "
- &a
  name: a
  url: https://a.example/
  args_only: yes
  headers: &h {Version: 1.10, Phone: +3120, Zip: 007, Country: NO}
  parameters: {properties: {id: {const: 123456789012345678901234567890}, price: {const: 1.50}}}
- &b {<<: *a, name: b}
- {<<: [*b], name: c, headers: *h}
";
    for tool in yaml(text).unwrap().tools() {
        let sent = request(tool, json!({}), json!({})).unwrap();
        let values = ["version", "phone", "zip", "country"].map(|name| header(&sent, name).unwrap());
        assert_eq!(values, ["1.10", "+3120", "007", "NO"], "{}", tool.name);
        assert_eq!(sent.body, r#"{"id":123456789012345678901234567890,"price":1.50}"#);
    }
}

#[test]
fn what_is_left_out_follows_the_profile_and_the_method() {
    for (fields, effect, retry, seconds) in [
        (json!({}), Effect::Write, Retry::Safe, 120),
        (json!({"method": "get", "execution": {"timeout_ms": 0}}), Effect::Read, Retry::Safe, 120),
        (json!({"method": "PUT", "profile": "thunderphone"}), Effect::Idempotent, Retry::Transient, 20),
        (json!({"method": "DELETE", "profile": "plain"}), Effect::Idempotent, Retry::Transient, 20),
        (json!({"method": "PATCH", "profile": "retell"}), Effect::Write, Retry::Transient, 120),
        (json!({"timeout": 7}), Effect::Write, Retry::Safe, 7),
        (json!({"timeout": 7, "execution": {"timeout_ms": 9000}}), Effect::Write, Retry::Safe, 9),
        (json!({"url": null}), Effect::Write, Retry::Transient, 20),
        (json!({"tool_id": 1, "tenant_id": 1, "created_at": 1, "updated_at": 1}), Effect::Write, Retry::Safe, 120),
    ] {
        let tool = tool(fields);
        assert_eq!((tool.effect(), tool.rules.retry, tool.timeout), (effect, retry, Duration::from_secs(seconds)));
    }
}

#[test]
fn defaults_merge_key_by_key_and_the_tool_wins() {
    let defaults = json!({
        "execution": {"timeout_ms": 8000, "retry": "never"},
        "headers": {"X-A": "default", "X-B": "default"},
        "auth": {"type": "bearer", "token": "a"},
    });
    let own = rig::definition(json!({
        "execution": {"retry": "always"},
        "headers": [{"key": "x-a", "value": "own"}],
        "auth": {"type": "basic", "username": "u", "password": "p"},
    }));
    let tool = file(json!({"defaults": defaults, "tools": [own]})).unwrap().tools()[0].clone();
    assert_eq!((tool.timeout, tool.rules.retry), (Duration::from_secs(8), Retry::Always));
    let sent = request(&tool, json!({}), json!({})).unwrap();
    assert_eq!(
        ["x-a", "x-b", "authorization"].map(|name| header(&sent, name).unwrap()),
        ["own", "default", "Basic dTpw"]
    );
}

#[test]
fn the_command_line_fills_only_gaps_and_can_report_blocked_addresses() {
    let fallbacks = Fallbacks {
        webhook_url: Some("https://flag.example/".into()),
        webhook_secret: Some("from-the-flag".into()),
        retry: Some(Retry::Never),
        policy: Some(Policy::default()),
    };
    let load = |text: &str| load_with(text.as_bytes(), Syntax::Yaml, &fallbacks);
    let catalog = load("{webhook_secret: own, tools: [{name: a}, {name: b, execution: {retry: safe}}]}").unwrap();
    let endpoint = catalog.tools()[0].endpoint.as_ref().unwrap();
    assert_eq!(endpoint.url.origin.to_string(), "https://flag.example");
    assert_eq!(endpoint.keys.secrets().collect::<Vec<_>>(), ["own"]);
    assert_eq!(catalog.tools().iter().map(|tool| tool.rules.retry).collect::<Vec<_>>(), [Retry::Never, Retry::Safe]);
    let blocked = load("{name: a, url: 'http://0x7f.1:81/'}").err().unwrap().to_string();
    assert!(blocked.contains("loopback") && blocked.contains("--allow 127.0.0.1:81"), "{blocked}");
}

#[test]
fn the_api_never_reads_the_environment() {
    for fields in [json!({"url": "${URL}/a"}), json!({"secret": "${HOME}"}), json!({"headers": {"A": "${HOME}"}})] {
        let loaded = load::tool(rig::definition(fields), &[], &Settings::default(), &mut Budget::default());
        assert!(loaded.err().unwrap().to_string().contains("only a tools file may"));
    }
}

#[test]
fn the_tools_files_in_the_docs_load() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut loaded = 0;
    for page in pages.chain([root.join("README.md")]).filter(|page| page.extension().is_some_and(|end| end == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        // Scenarios and deployment files are YAML too, and begin otherwise.
        let starts = ["name:", "tools:", "- name:", "webhook", "defaults:"];
        let is_tools_file = |block: &&str| {
            !block.contains("expect")
                && !block.contains("\nsteps:")
                && starts.iter().any(|start| block.lines().any(|line| line.starts_with(start)))
        };
        for block in blocks.filter(is_tools_file) {
            yaml(block).unwrap_or_else(|faults| panic!("{}: {faults}\n{block}", page.display()));
            loaded += 1;
        }
    }
    assert!(loaded >= 3);
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn any_value_in_any_field_loads_or_is_blamed_on_that_field(
        field in prop::sample::select(&["url", "headers", "query_params", "secret", "execution", "auth", "tls", "response", "response_vars", "sensitive", "parameters", "identity", "guard", "steps", "reconcile", "prefetch"]),
        value in rig::json_of(rig::awkward_text()),
    ) {
        for fault in file(rig::definition(json!({field: value}))).err().unwrap_or_default().0 {
            prop_assert_eq!(fault.place.0.first().map(String::as_str), Some(field), "{}", fault);
        }
    }
}
