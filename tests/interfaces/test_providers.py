"""Both directions of each provider's format, against that provider's own SDK types."""

import json
import threading

import pytest
from anthropic import types as anthropic
from google.genai import types as gemini
from manual import run_example
from mcp import types as mcp
from openai.types import chat, realtime, responses
from pydantic import TypeAdapter
from rig import TIMEOUT, midcall

PARAMETERS = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "x-widget": "line"},
        "type": {"enum": ["visit", "call"]},
        "default": {"type": ["integer", "null"], "exclusiveMinimum": 0},
        "patient": {"$ref": "#/$defs/person"},
        "notes": {"type": "object"},
        "phone": {"type": "string", "const": "{{from_number}}"},
    },
    "required": ["title", "phone"],
    "$defs": {"person": {"properties": {"name": {"type": "string"}, "guardian": {"$ref": "#/$defs/person"}}}},
}
VISIBLE = ["title", "type", "default", "patient", "notes"]
CALLS = [("c1", "book", {"title": "Check-up"}), ("c2", "opening_hours", {"day": 7, "colour": "red"})]


@pytest.fixture
def server(serve, endpoint):
    endpoint.answers["/book"] = {"number": "A17"}
    day = {"type": "object", "properties": {"day": {"type": "string"}}}
    tools = [
        {"name": "book", "description": "Book", "url": f"{endpoint.url}/book", "parameters": PARAMETERS},
        {"name": "opening_hours", "description": "Hours", "url": f"{endpoint.url}/hours", "parameters": day},
    ]
    return serve(tools)


class Call:
    def __init__(self, server, format):
        self.server, self.format = server, format
        self.path = f"/v1/calls/{server.start_call(from_number='+15550100')}"
        self.tools = server.get(f"{self.path}/tools", format=format)["tools"]

    def invoke(self, body):
        answer = self.server.http.post(f"{self.path}/invoke", params={"format": self.format}, json=body)
        return answer.raise_for_status().json()["results"]


def assert_typed(kind, values):
    """Validating a TypedDict drops the keys that it does not know, so equality shows that there are none."""
    assert TypeAdapter(list[kind]).validate_python(values) == values


def assert_outputs(booked, refused):
    assert json.loads(booked) == {"number": "A17"}
    assert json.loads(refused)["error"]["code"] == "invalid_arguments"


def test_openai_chat(server):
    call = Call(server, "openai-chat")
    assert_typed(chat.ChatCompletionFunctionToolParam, call.tools)
    assert list(call.tools[0]["function"]["parameters"]["properties"]) == VISIBLE
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in CALLS
    ]
    results = call.invoke(chat.ChatCompletionMessage(role="assistant", tool_calls=tool_calls).model_dump())
    assert_typed(chat.ChatCompletionToolMessageParam, results)
    assert [result["tool_call_id"] for result in results] == ["c1", "c2"]
    assert_outputs(*(result["content"] for result in results))


def function_calls(kind):
    return [
        kind(type="function_call", id=f"item-{id}", call_id=id, name=name, arguments=json.dumps(arguments))
        for id, name, arguments in CALLS
    ]


def test_openai_responses(server):
    call = Call(server, "openai-responses")
    assert_typed(responses.FunctionToolParam, call.tools)
    reasoning = responses.ResponseReasoningItem(id="r", type="reasoning", summary=[])
    output = [reasoning, *function_calls(responses.ResponseFunctionToolCall)]
    results = call.invoke([item.model_dump() for item in output])
    assert_typed(responses.response_input_param.FunctionCallOutput, results)
    assert [result["call_id"] for result in results] == ["c1", "c2"]
    assert_outputs(*(result["output"] for result in results))


def test_the_null_that_strict_mode_forces_never_reaches_the_endpoint(server, endpoint):
    call = Call(server, "openai-responses")
    assert call.tools[1]["strict"] is True
    assert call.tools[1]["parameters"]["properties"]["day"]["type"] == ["string", "null"]
    call.invoke({"type": "function_call", "call_id": "c", "name": "opening_hours", "arguments": '{"day":null}'})
    assert endpoint.to("/hours")[0].json()["args"] == {}


def test_openai_realtime(server):
    call = Call(server, "openai-realtime")
    assert_typed(realtime.RealtimeFunctionToolParam, call.tools)
    response = realtime.RealtimeResponse(output=function_calls(realtime.RealtimeConversationItemFunctionCall))
    event = realtime.ResponseDoneEvent(type="response.done", event_id="e", response=response)
    results = call.invoke(event.model_dump())
    assert_typed(realtime.RealtimeConversationItemFunctionCallOutputParam, results)
    assert [result["call_id"] for result in results] == ["c1", "c2"]
    assert_outputs(*(result["output"] for result in results))


def test_anthropic(server):
    call = Call(server, "anthropic")
    assert_typed(anthropic.ToolParam, call.tools)
    blocks = [anthropic.ToolUseBlock(type="tool_use", id=id, name=name, input=input) for id, name, input in CALLS]
    message = anthropic.Message(
        id="m",
        type="message",
        role="assistant",
        model="a-model",
        content=[anthropic.TextBlock(type="text", text="One moment"), *blocks],
        usage=anthropic.Usage(input_tokens=1, output_tokens=1),
    )
    results = call.invoke(message.model_dump())
    assert_typed(anthropic.ToolResultBlockParam, results)
    assert [(result["tool_use_id"], result["is_error"]) for result in results] == [("c1", False), ("c2", True)]
    assert_outputs(*(result["content"] for result in results))


@pytest.mark.filterwarnings("error")  # The SDK only warns of a type that it does not know.
@pytest.mark.parametrize("camel_case", [True, False])
@pytest.mark.parametrize("live", [True, False])
def test_gemini(server, live, camel_case):
    call = Call(server, "gemini")
    [tool] = map(gemini.Tool.model_validate, call.tools)
    assert list(tool.function_declarations[0].parameters.properties) == VISIBLE
    calls = [gemini.FunctionCall(id=id, name=name, args=arguments) for id, name, arguments in CALLS]
    if live:
        message = gemini.LiveServerMessage(tool_call=gemini.LiveServerToolCall(function_calls=calls))
    else:
        parts = [gemini.Part(text="One moment"), *(gemini.Part(function_call=one) for one in calls)]
        message = gemini.GenerateContentResponse(candidates=[gemini.Candidate(content=gemini.Content(parts=parts))])
    results = call.invoke(message.model_dump(mode="json", by_alias=camel_case))
    booked, refused = (gemini.Part.model_validate(result).function_response for result in results)
    assert booked == gemini.FunctionResponse(id="c1", name="book", response={"output": {"number": "A17"}})
    assert refused.response["error"]["code"] == "invalid_arguments"


def test_what_gemini_is_asked_for_as_text_arrives_as_an_object(server, endpoint):
    call = Call(server, "gemini")
    assert call.tools[0]["functionDeclarations"][0]["parameters"]["properties"]["notes"]["type"] == "STRING"
    call.invoke({"name": "book", "args": {"title": "Check-up", "notes": '{"floor": 2}'}})
    assert endpoint.to("/book")[0].json()["args"]["notes"] == {"floor": 2}


def test_mcp(server):
    call = Call(server, "mcp")
    assert [mcp.Tool.model_validate(tool).name for tool in call.tools] == ["book", "opening_hours"]
    requests = [mcp.CallToolRequestParams(name=name, arguments=arguments) for _, name, arguments in CALLS]
    results = call.invoke([request.model_dump(by_alias=True) for request in requests])
    results = [mcp.CallToolResult.model_validate(result) for result in results]
    assert [result.is_error for result in results] == [False, True]
    assert_outputs(*(result.content[0].text for result in results))


def test_several_calls_run_in_parallel(server, endpoint):
    both = threading.Barrier(2, timeout=TIMEOUT / 2)
    endpoint.answers["/hours"] = lambda _: {"arrived": both.wait()}
    blocks = [{"type": "tool_use", "id": day, "name": "opening_hours", "input": {"day": day}} for day in "ab"]
    assert [result["is_error"] for result in Call(server, "anthropic").invoke(blocks)] == [False, False]


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "openai-realtime", "anthropic", "gemini", "mcp"])
def test_export_prints_what_a_call_is_given(server, tmp_path, format):
    exported = midcall("export", next(tmp_path.glob("*/tools.json")), "--format", format)
    assert json.loads(exported.stdout) == {"tools": Call(server, format).tools}
    assert "from_number" not in exported.stdout
    assert "x-widget" not in exported.stdout


def test_the_manuals_example(server, endpoint):
    def model(request):
        last = request.json()["messages"][-1]
        function = {"name": request.json()["tools"][1]["function"]["name"], "arguments": "{}"}
        asks = {"tool_calls": [{"id": "c", "type": "function", "function": function}]}
        reply = {"content": last["content"]} if last["role"] == "tool" else asks
        return {"choices": [{"message": {"role": "assistant", **reply}}]}

    endpoint.answers.update({"/chat/completions": model, "/hours": {"open": "9-17"}})
    env = {"MIDCALL_URL": server.url, "MIDCALL_API_KEY": server.key, "OPENAI_BASE_URL": endpoint.url}
    assert run_example("providers.md", "python", env={**env, "OPENAI_API_KEY": "unused"}) == '{"open":"9-17"}\n'
