"""Each vendor's own library judges the requests that imitate it."""

import json

import pytest
import standardwebhooks
from retell.lib import verify as retell_verify
from rig import wait_until
from thunderphone import webhooks as thunderphone
from thunderphone.generated.models import FunctionSpecRequest, ToolDefinitionRequest, ToolEndpointRequest
from vapi.types import ServerMessageResponseToolCalls, ServerMessageToolCalls, ToolCallResult

NEW, OLD = "whsec_bmV3LXNlY3JldC1vZi1lbm91Z2gtYnl0ZXM=", "whsec_b2xkLXNlY3JldC1vZi1lbm91Z2gtYnl0ZXM="
ARGUMENTS = {"note": 'Zoë + "9/10" & 🙂', "guests": 2}


@pytest.fixture
def tool(endpoint):
    parameters = {"type": "object", "properties": {"note": {"type": "string"}, "guests": {"type": "integer"}}}
    return {"name": "book", "description": "Book", "url": f"{endpoint.url}/book?v=1", "parameters": parameters}


@pytest.fixture
def book(serve):
    def book(tools, **call):
        server = serve(tools)
        return server.invoke(server.start_call(**call), "book", ARGUMENTS, tool_call_id="use_1")

    return book


def thunderphone_accepts(request):
    """Under the new secret, the old one and another."""
    header = request.headers[thunderphone.SIGNATURE_HEADER]
    fields = {"method": request.method, "path": request.target, "body": request.body}
    return [thunderphone.verify_signature(header, secret=secret, **fields) for secret in (NEW, OLD, "another")]


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE"])
def test_thunderphone_accepts_tool_requests(book, tool, endpoint, method):
    book([tool | {"profile": "thunderphone", "method": method, "secret": [NEW, OLD]}])
    assert thunderphone_accepts(endpoint.requests[0]) == [True, True, False]


@pytest.mark.parametrize(("channel", "kind"), [("phone", "telephony.tool"), ("web", "web.tool")])
def test_thunderphone_accepts_webhook_mode(book, tool, endpoint, channel, kind):
    book({"webhook_url": tool.pop("url"), "webhook_secret": [NEW, OLD], "tools": [tool]}, channel=channel)
    [request] = endpoint.requests
    assert (request.json()["type"], thunderphone_accepts(request)) == (kind, [True, True, False])


def test_thunderphone_accepts_event_notices(book, tool, endpoint):
    webhook = {"url": f"{endpoint.url}/events", "secret": [NEW, OLD], "profile": "thunderphone"}
    book({"tools": [tool], "webhooks": [webhook]})
    [notice] = wait_until(lambda: endpoint.to("/events"))
    assert thunderphone_accepts(notice) == [True, True, False]


def test_standard_webhooks_accepts_event_notices(book, tool, endpoint):
    result = book({"tools": [tool], "webhooks": [{"url": f"{endpoint.url}/events", "secret": [NEW, OLD]}]})
    [notice] = wait_until(lambda: endpoint.to("/events"))
    for secret in (NEW, OLD):
        event = standardwebhooks.Webhook(secret).verify(notice.body, dict(notice.headers))
        assert (event["type"], event["data"]["invocation_id"]) == ("tool.completed", result["id"])
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(b"another").verify(notice.body, dict(notice.headers))


@pytest.mark.parametrize("args_only", [False, True])
def test_retell_accepts_tool_requests(book, tool, endpoint, args_only):
    book([tool | {"profile": "retell", "secret": [NEW, OLD], "args_only": args_only}])
    [request] = endpoint.requests
    assert (request.json() if args_only else request.json()["args"]) == ARGUMENTS
    signature = request.headers["X-Retell-Signature"]
    assert retell_verify(request.body.decode(), NEW, signature)
    assert not retell_verify(request.body.decode(), "another", signature)
    # Retell's guide has endpoints parse the body and write it out again before they verify it.
    assert retell_verify(json.dumps(request.json(), separators=(",", ":"), ensure_ascii=False), NEW, signature)


def vapi_message(request):
    """The request, checked against Vapi's types in all but one field.

    They call `function.arguments` a string, but Vapi's guide shows arguments as an object, and midcall sends one.
    """

    def with_text_arguments(node):
        if node.keys() == {"name", "arguments"}:
            assert isinstance(node["arguments"], dict)
            node["arguments"] = json.dumps(node["arguments"])
        return node

    return ServerMessageToolCalls.model_validate(json.loads(request.body, object_hook=with_text_arguments)["message"])


def vapi_server(**outcome):
    """An endpoint that reads and answers through Vapi's types, with another use's result before ours."""

    def answer(request):
        [use] = vapi_message(request).tool_call_list
        results = [
            ToolCallResult(name="other", tool_call_id="other", result="not ours"),
            ToolCallResult(name=use.function.name, tool_call_id=use.id, **outcome),
        ]
        return ServerMessageResponseToolCalls(results=results).model_dump(by_alias=True, exclude_none=True)

    return answer


@pytest.mark.parametrize("call", [{"from_number": "+15550100", "to_number": "+15550199"}, {"channel": "web"}])
def test_vapi_s_types_read_our_request(book, tool, endpoint, call):
    book([tool | {"profile": "vapi", "secret": NEW}], **call)
    message = vapi_message(endpoint.requests[0])
    [use] = message.tool_call_list
    assert (message.type, use.type, use.function.name) == ("tool-calls", "function", "book")
    assert json.loads(use.function.arguments) == ARGUMENTS
    assert message.tool_with_tool_call_list[0].tool_call == use
    assert message.call.type == ("webCall" if "channel" in call else "inboundPhoneCall")
    assert (message.customer and message.customer.number) == call.get("from_number")


def test_a_vapi_handler_finds_its_business_and_each_guide_s_spelling(tenant, tool, endpoint):
    tenant.define(tool | {"profile": "vapi"})
    tenant.send("PUT", "/v1/agents/assistant-7", {"tools": ["book"]})
    tenant.use("book", ARGUMENTS, agent="assistant-7", metadata={"site": "north"})
    call, message = vapi_message(endpoint.requests[0]).call, endpoint.requests[0].json()["message"]
    assert (call.assistant_id, call.started_at) == ("assistant-7", call.created_at)
    assert message["call"]["metadata"] == {"site": "north"}
    assert (message["toolCallList"][0]["parameters"], message["toolWithToolCallList"][0]["name"]) == (ARGUMENTS, "book")


@pytest.mark.parametrize(("request_format", "key"), [("standard", "note"), ("vapi", "message"), ("retell", "args")])
def test_a_definition_from_thunderphone_s_types_loads(book, tool, endpoint, request_format, key):
    where = ToolEndpointRequest(url=tool.pop("url"), request_format=request_format)
    function = FunctionSpecRequest.from_dict(tool)
    book([ToolDefinitionRequest(type_="function", function=function, endpoint=where, timeout=5).to_dict()])
    assert key in endpoint.requests[0].json()


@pytest.mark.parametrize(("text", "expected"), [('{"number":"A17"}', {"number": "A17"}), ("Done", {"data": "Done"})])
def test_a_vapi_result_is_the_output(book, tool, endpoint, text, expected):
    endpoint.answers["/book"] = vapi_server(result=text)
    result = book([tool | {"profile": "vapi"}])
    assert (result["status"], json.loads(result["output"])) == ("ok", expected)


def test_a_vapi_error_is_an_error(book, tool, endpoint):
    endpoint.answers["/book"] = vapi_server(error="that slot is not free")
    result = book([tool | {"profile": "vapi"}])
    assert (result["status"], result["attempts"]) == ("error", 1)
    assert "that slot is not free" in result["output"]
