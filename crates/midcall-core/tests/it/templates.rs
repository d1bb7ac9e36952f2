use midcall_core::outcome::Code;
use midcall_core::template::render_within;
use proptest::prelude::*;
use serde_json::json;

use crate::rig::{self, call, header, request, tool};

#[test]
fn spoken_text_takes_variables_and_fallbacks() {
    let call = call(json!({"name": "Ann", "n": 2, "yes": true, "empty": "", "call_id": "forged"}));
    for (text, said) in [
        ("{{name}} {{ name }} {{n}} {{yes}}", "Ann Ann 2 true"),
        ("{{call_id}} {{from_number}} {{to_number|none}}", "call-1 +15550100 none"),
        ("[{{unset}}] [{{unset| a|b }}] [{{empty|x}}]", "[] [a|b] []"),
        ("${{n}} {{{n}}} {name} ${HOME}", "$2 {2} {name} ${HOME}"),
        ("{{}} {{a b}} {{name", "{{}} {{a b}} {{name"),
        ("[{{secrets.key}}]", "[]"),
    ] {
        assert_eq!(render_within(text, &call, 100).unwrap(), said);
    }
    assert_eq!(render_within("{{name}}!", &call, 3), None);
}

#[test]
fn a_const_is_hidden_typed_and_always_sent() {
    let properties = json!({
        "count": {"type": "integer", "const": "{{n}}"},
        "label": {"type": "string", "const": "{{m}}"},
        "note": {"const": "No. {{m}}"},
        "slot": {"type": "string", "description": "For {{who}}{{unset}}"},
    });
    let tool =
        tool(json!({"args_only": true, "parameters": {"properties": properties, "required": ["count", "slot"]}}));
    let shown = json!({"type": "object", "properties": {"slot": {"type": "string", "description": "For Ann"}}, "required": ["slot"]});
    assert_eq!(tool.parameters.for_model(&call(json!({"who": "Ann"}))), shown);
    let send = |vars| request(&tool, json!({"slot": "a", "count": "forged"}), vars);
    assert_eq!(send(json!({"n": "5", "m": 6})).unwrap().body, r#"{"count":5,"label":"6","note":"No. 6","slot":"a"}"#);
    for vars in [json!({"m": 6}), json!({"n": "five", "m": 6})] {
        let failure = send(vars).unwrap_err();
        assert!(failure.code == Code::MissingVariable && failure.message.contains("`n`"), "{failure:?}");
    }
}

#[test]
fn in_a_header_a_control_character_is_a_space() {
    let sent = request(&tool(json!({"headers": {"X-Name": "{{v}}"}})), json!({}), json!({"v": "é\r\nX: 1"})).unwrap();
    assert_eq!(header(&sent, "x-name"), Some("é  X: 1"));
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn expansion_is_one_pass(value in rig::awkward_text()) {
        prop_assert_eq!(render_within("<{{v}}>", &call(json!({"v": value})), 100), Some(format!("<{value}>")));
    }
}
