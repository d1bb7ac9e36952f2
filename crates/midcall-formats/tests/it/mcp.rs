use midcall_formats::mcp::{Headers, Message, RpcResponse, batch, read};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::random;

/// The status and the answer, from a server whose tools echo their arguments.
fn ask(message: &str, headers: Option<Headers>) -> Option<(u16, Value)> {
    let answer = match read(message.as_bytes(), headers) {
        Message::CallTool { responder, arguments, .. } => responder.tool_result(&arguments.to_string(), false),
        Message::ListTools(responder) => responder.tools(&[]),
        Message::Answered(answer) => answer,
        Message::Cancelled(_) | Message::Accepted => return None,
    };
    assert!(!answer.body.contains(&b'\n'));
    Some((answer.status, serde_json::from_slice(&answer.body).unwrap()))
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": "a\"1", "method": method, "params": params}).to_string()
}

fn modern(method: &str, revision: &str) -> String {
    let meta =
        json!({"io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {}});
    request(method, json!({"name": "book", "_meta": meta}))
}

fn headers(revision: &'static str, method: &'static str, name: &'static str) -> Option<Headers<'static>> {
    let given = |text: &'static str| (!text.is_empty()).then_some(text.as_bytes());
    Some(Headers { revision: given(revision), method: given(method), name: given(name) })
}

#[test]
fn a_call_needs_no_handshake() {
    let answer = ask(&request("tools/call", json!({"name": "book", "arguments": {"a": "\n"}})), headers("", "", ""));
    let result = json!({"content": [{"type": "text", "text": r#"{"a":"\n"}"#}], "isError": false});
    assert_eq!(answer, Some((200, json!({"jsonrpc": "2.0", "id": "a\"1", "result": result}))));
}

#[test]
fn the_handshake_settles_on_a_revision_that_has_one() {
    for (wanted, settled) in [("2025-06-18", "2025-06-18"), ("2026-07-28", "2025-11-25"), ("1999", "2025-11-25")] {
        let (_, answer) = ask(&request("initialize", json!({"protocolVersion": wanted})), None).unwrap();
        assert_eq!(answer["result"]["protocolVersion"], settled);
    }
}

#[test]
fn the_newest_revision_marks_its_results() {
    let (_, answer) = ask(&modern("tools/list", "2026-07-28"), None).unwrap();
    assert_eq!([&answer["result"]["resultType"], &answer["result"]["cacheScope"]], ["complete", "private"]);
    let (_, answer) =
        ask(&modern("tools/call", "2026-07-28"), headers("2026-07-28", "tools/call", "=?base64?Ym9vaw==?=")).unwrap();
    assert_eq!(answer["result"]["resultType"], "complete");
}

#[test]
fn refusals_have_the_specified_status_and_code() {
    let new = "2026-07-28";
    let cases = [
        ("{".to_owned(), None, 400, -32700),
        ("[]".to_owned(), None, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.to_owned(), None, 400, -32600),
        (request("tools/call", json!({"name": 1})), None, 400, -32600),
        (request("tools/call", json!({})), None, 200, -32602),
        (request("prompts/list", json!({})), None, 200, -32601),
        (request("tools/list", json!({})), headers(new, "tools/list", ""), 400, -32602),
        (request("tools/list", json!({})), headers("1999", "", ""), 400, -32022),
        (modern("tools/list", "2099-01-01"), None, 400, -32022),
        (modern("ping", new), headers(new, "ping", ""), 404, -32601),
        (modern("tools/call", new), headers("2025-11-25", "tools/call", "book"), 400, -32020),
        (modern("tools/call", new), headers(new, "", "book"), 400, -32020),
        (modern("tools/call", new), headers(new, "tools/call", "cancel"), 400, -32020),
    ];
    for (message, headers, status, code) in cases {
        let answer = ask(&message, headers).unwrap();
        assert_eq!((answer.0, &answer.1["error"]["code"]), (status, &json!(code)), "{message}");
        assert_eq!(answer.1["id"].is_string(), message.contains("a\\\"1"), "{message}");
    }
}

#[test]
fn a_batch_is_taken_in_the_revision_that_has_them() {
    let ping = request("ping", json!({}));
    let list = format!(r#"[{ping}, {{"jsonrpc":"2.0","method":"notifications/initialized"}}, [{ping}]]"#);
    for revision in ["2025-03-26", ""] {
        let messages = batch(list.as_bytes(), headers(revision, "", "")).unwrap();
        let answers = messages.into_iter().filter_map(|message| match read(message, None) {
            Message::Answered(answer) => Some(answer),
            _ => None,
        });
        let answers: Value = serde_json::from_slice(&RpcResponse::batch(answers).unwrap().body).unwrap();
        assert_eq!([&answers[0]["result"], &answers[1]["error"]["code"]], [&json!({}), &json!(-32600)]);
    }
    assert_eq!(batch(list.as_bytes(), headers("2025-06-18", "", "")), None);
    assert_eq!(batch(b"[]", None), None);
    assert!(RpcResponse::batch([]).is_none());
}

#[test]
fn notifications_get_no_answer_and_run_nothing() {
    assert_eq!(ask(r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"book"}}"#, None), None);
    let cancel = br#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}"#;
    assert!(matches!(read(cancel, None), Message::Cancelled("7")));
}

proptest! {
    #![proptest_config(random::config())]

    #[test]
    fn every_request_gets_one_answer_with_its_id(
        method in proptest::sample::select(&["tools/call", "tools/list", "initialize", "ping", "server/discover"][..]),
        params in random::json_of(&["name", "arguments", "_meta", "cursor", "io.modelcontextprotocol/protocolVersion", "2026-07-28"]),
    ) {
        let (_, answer) = ask(&request(method, params), None).unwrap();
        prop_assert_eq!(&answer["id"], "a\"1");
        prop_assert!(answer.get("result").is_some() != answer.get("error").is_some());
    }
}
