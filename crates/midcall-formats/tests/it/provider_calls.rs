use midcall_formats::{PROVIDERS, ToolCall, ToolOutput, provider};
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

fn cut_off(format: &str, body: &Value) -> Vec<bool> {
    read(format, body).iter().map(|call| call.cut_off).collect()
}

#[test]
fn a_message_that_ended_early_has_all_its_calls_cut_off() {
    let two = |format| json!([item(format), item(format)]);
    let message = |format, reason: &Value| match format {
        "anthropic" => json!({"type": "message", "stop_reason": reason, "content": two(format)}),
        "openai-chat" => json!({"choices": [{"finish_reason": reason, "message": {"tool_calls": two(format)}}]}),
        "gemini" => json!({"candidates": [{"finishReason": reason, "content": {"parts": two(format)}}]}),
        _ => json!({"object": "response", "status": reason, "output": two(format)}),
    };
    let cases = [
        (
            "anthropic",
            json!(["tool_use", "pause_turn", null]),
            json!(["max_tokens", "refusal", "schema_enforcement_failed"]),
        ),
        ("openai-chat", json!(["tool_calls", "stop", "eos", null]), json!(["length", "content_filter"])),
        ("gemini", json!(["STOP", "stop", 1, null]), json!(["MAX_TOKENS", "SAFETY", "MALFORMED_FUNCTION_CALL", 2])),
        ("openai-responses", json!(["completed", null]), json!(["incomplete", "cancelled", "failed"])),
    ];
    for (format, normal, early) in cases {
        for (reasons, expected) in [(normal, false), (early, true)] {
            for reason in reasons.as_array().unwrap() {
                assert_eq!(cut_off(format, &message(format, reason)), [expected; 2], "{format} {reason}");
            }
        }
    }
}

#[test]
fn an_openai_item_is_judged_by_its_own_status() {
    let output = ["completed", "incomplete", "in_progress"].map(|status| {
        let mut call = item("openai-responses");
        call["status"] = status.into();
        call
    });
    let event = json!({"type": "response.done", "response": {"status": "cancelled", "output": output}});
    assert_eq!(cut_off("openai-responses", &event), [false, true, true]);
    assert_eq!(cut_off("openai-realtime", &event), [false]);
}

#[test]
fn realtime_arguments_that_stop_short_run_nothing() {
    for (arguments, expected) in [(r#"{"day":"Mon"}"#, 1), (r#"{"day":"Mo"#, 0), ("", 0)] {
        let event = json!({"type": "response.function_call_arguments.done", "call_id": "c1", "name": "book", "arguments": arguments});
        assert_eq!(read("openai-realtime", &event).len(), expected, "{arguments}");
    }
}

#[test]
fn a_piece_of_a_streamed_gemini_call_runs_nothing() {
    let pieces = json!([{"jsonPath": "$.day", "stringValue": "Mon"}]);
    assert_eq!(read("gemini", &json!({"functionCall": {"name": "book", "willContinue": true}})), []);
    assert_eq!(read("gemini", &json!({"function_call": {"partial_args": pieces, "will_continue": true}})), []);
    assert_eq!(cut_off("gemini", &json!({"functionCall": {"name": "book", "partialArgs": pieces}})), [true]);
}

#[test]
fn gemini_live_withdraws_calls_by_id() {
    let gemini = provider("gemini").unwrap();
    for key in ["toolCallCancellation", "tool_call_cancellation"] {
        let message = json!({key: {"ids": ["c1", "c2"]}, "tool_call": null});
        assert_eq!(gemini.read_cancels(&message), ["c1", "c2"]);
        assert_eq!(gemini.read_cancels(&json!([message])), ["c1", "c2"]);
        assert_eq!(read("gemini", &message), []);
    }
    assert!(gemini.read_cancels(&item("gemini")).is_empty());
}

#[test]
fn a_json_rpc_id_is_not_a_tool_call_id() {
    assert_eq!(
        read("mcp", &item("mcp")),
        [ToolCall { id: None, name: "book".into(), arguments: Value::Null, cut_off: false }]
    );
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
    let result = |output, is_error| ToolOutput { id: None, name: "book", output, is_error };
    let parts = provider("gemini")
        .unwrap()
        .results(&[result("[1.50]", false), result(r#"{"error":{"code":"timeout"}}"#, true)]);
    assert_eq!(parts[0].to_string(), r#"{"functionResponse":{"name":"book","response":{"output":[1.50]}}}"#);
    assert_eq!(parts[1]["functionResponse"]["response"], json!({"error": {"code": "timeout"}}));
}
