use midcall_formats::{PROVIDERS, ToolCall, ToolResult, provider};
use serde_json::{Value, json};

fn read(format: &str, body: &Value) -> Vec<ToolCall> {
    provider(format).unwrap().read_calls(body.clone()).unwrap()
}

fn item(format: &str) -> Value {
    match format {
        "openai-chat" => json!({"id": "c1", "type": "function", "function": {"name": "book", "arguments": "{}"}}),
        "anthropic" => json!({"type": "tool_use", "id": "c1", "name": "book", "input": {}}),
        "gemini" => json!({"functionCall": {"id": "c1", "name": "book", "args": {}}}),
        "mcp" => json!({"jsonrpc": "2.0", "id": "c1", "method": "tools/call", "params": {"name": "book"}}),
        _ => json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "book", "arguments": "{}"}),
    }
}

#[test]
fn a_call_is_found_in_whatever_encloses_it() {
    let message = json!({"role": "assistant", "content": null, "tool_calls": [item("openai-chat")]});
    let output =
        json!([{"type": "reasoning"}, {"type": "mcp_call", "name": "x", "output": "y"}, item("openai-responses")]);
    let content = json!({"role": "model", "parts": [{"text": "One moment", "function_call": null}, item("gemini")]});
    let cases = [
        ("openai-chat", json!({"choices": [{"message": message}, {"message": message}]})),
        ("openai-responses", json!({"object": "response", "output": output})),
        ("openai-responses", json!({"type": "response.output_item.done", "item": output[2]})),
        ("openai-realtime", json!({"type": "response.done", "response": {"output": output}})),
        ("openai-realtime", json!({"type": "response.function_call_arguments.done", "call_id": "c1", "name": "book"})),
        (
            "anthropic",
            json!({"type": "message", "content": [{"type": "server_tool_use", "name": "x"}, item("anthropic")]}),
        ),
        ("gemini", json!({"candidates": [{"content": content}, {"content": content}]})),
        ("gemini", json!({"tool_call": {"function_calls": [item("gemini")["functionCall"]]}})),
    ];
    for (format, body) in cases {
        let calls = read(format, &body);
        assert_eq!(
            calls.iter().map(|call| (call.id.as_deref(), &*call.name)).collect::<Vec<_>>(),
            [(Some("c1"), "book")],
            "{body}"
        );
    }
}

#[test]
fn unfinished_calls_and_plain_replies_run_nothing() {
    let mut begun = item("openai-realtime");
    begun["status"] = "in_progress".into();
    assert_eq!(read("openai-realtime", &json!({"type": "response.output_item.added", "item": begun})), []);
    assert_eq!(read("openai-chat", &json!({"role": "assistant", "content": "Hello", "tool_calls": null})), []);
    assert_eq!(read("anthropic", &json!({"role": "assistant", "content": "Hello"})), []);
    assert_eq!(read("gemini", &json!({"serverContent": {"turnComplete": true}})), []);
}

#[test]
fn a_json_rpc_id_is_not_a_tool_call_id() {
    assert_eq!(read("mcp", &item("mcp")), [ToolCall { id: None, name: "book".into(), arguments: Value::Null }]);
}

#[test]
fn another_providers_call_is_an_error() {
    for reader in PROVIDERS {
        for other in ["openai-chat", "openai-responses", "anthropic", "gemini"].map(item) {
            let calls = reader.read_calls(json!([other]));
            assert_eq!(calls.is_ok(), other == item(reader.name()), "{} read {other}", reader.name());
        }
        assert!(reader.read_calls(json!([7])).is_err());
    }
}

#[test]
fn gemini_results_say_whether_they_failed() {
    let result = |output, is_error| ToolResult { id: None, name: "book", output, is_error };
    let parts = provider("gemini")
        .unwrap()
        .results(&[result("[1.50]", false), result(r#"{"error":{"code":"timeout"}}"#, true)]);
    assert_eq!(parts[0].to_string(), r#"{"functionResponse":{"name":"book","response":{"output":[1.50]}}}"#);
    assert_eq!(parts[1]["functionResponse"]["response"], json!({"error": {"code": "timeout"}}));
}
