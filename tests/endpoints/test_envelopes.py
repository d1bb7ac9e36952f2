"""A tool's paths, and its promise to act once, hold inside the envelopes of GraphQL and MCP."""

import json

import pytest
from diary import Diary, output, used_and_logged

SSN = "078-05-1120"
ANN, BOB = {"name": "Ann", "ssn": SSN}, {"name": "Bob", "ssn": SSN}
ERRORS = [{"message": "Slot taken", "extensions": {"trace": "SELECT 1", "ssn": SSN}}]
MUTATION = {"graphql": "mutation { book { number } }"}
ONCE = {"effect": "once", "identity": [], "undone_by": []}


@pytest.fixture
def tool(endpoint):
    return Diary(endpoint).tool


@pytest.mark.parametrize("data", [{}, {"data": None}])
def test_a_graphql_failure_is_filtered_by_the_same_paths(tenant, endpoint, tool, data):
    endpoint.answers["/book"] = {"errors": ERRORS, **data}
    paths = {"response": {"hide": ["errors.*.extensions.trace"]}, "sensitive": ["errors.0.extensions.ssn"]}
    tenant.define(tool("book", request=MUTATION, **paths))
    result, entry = used_and_logged(tenant, "book")
    assert "Slot taken" in result["output"]
    assert "SELECT" not in result["output"]
    assert SSN not in entry


@pytest.mark.parametrize(
    ("response", "told"),
    [
        ({"select": ["data.book"]}, {"errors": [{"message": "Slot taken"}]}),
        ({"select": ["data.book"], "hide": ["errors.*.message"]}, {"has_errors": True}),
        ({"hide": ["errors"]}, {"has_errors": True}),
    ],
)
def test_the_model_always_hears_that_a_mutation_partly_failed(tenant, endpoint, tool, response, told):
    data = {"data": {"book": {"number": None}}}
    endpoint.answers["/book"] = {"errors": ERRORS, **data}
    tenant.define(tool("book", request=MUTATION, response=response))
    assert output(tenant.use("book")) == told | data


@pytest.fixture
def remote(tenant, endpoint, tool):
    """Defines `remote`, whose MCP server gives these answers in turn. Gives the list of the tool's calls."""

    def define(*answers, frame=lambda message: (200, message, {}), **fields):
        calls = []

        def answer(request):
            message = request.json()
            if message["method"] == "initialize":
                status, body, headers = frame({"id": 1, "result": {"protocolVersion": "2025-06-18"}})
                return status, body, headers | {"Mcp-Session-Id": "s1"}
            if "id" not in message:
                return 202, b""
            calls.append(message)
            given = answers[min(len(calls), len(answers)) - 1]
            return given if isinstance(given, tuple) else frame({"id": message["id"], "result": given})

        endpoint.answers["/remote"] = answer
        tenant.define(tool("remote", profile="mcp", **fields))
        return calls

    return define


def blocks(*items):
    return {"content": [{"type": "text", "text": i if isinstance(i, str) else json.dumps(i)} for i in items]}


@pytest.mark.parametrize(
    "result",
    [
        blocks(ANN, BOB),
        blocks("Found:", ANN),
        blocks(f"Found: {json.dumps(ANN)}"),
        blocks("Found:", f"name=Ann&ssn={SSN}"),
        blocks(f"<p><ssn>{SSN}</ssn></p>"),
        blocks("Duplicate", ANN) | {"isError": True},
    ],
)
def test_a_sensitive_value_in_any_block_is_not_logged(tenant, remote, result):
    remote(result, sensitive=["ssn"])
    told, entry = used_and_logged(tenant, "remote")
    assert SSN in told["output"]
    assert SSN not in entry


@pytest.mark.parametrize("path", ["ssn", "$[*].ssn"])
@pytest.mark.parametrize("result", [blocks(ANN), blocks(ANN, BOB), blocks("Duplicate", ANN) | {"isError": True}])
def test_hide_works_on_one_block_as_on_many(tenant, remote, result, path):
    remote(result, response={"hide": [path]})
    told = tenant.use("remote")["output"]
    assert "Ann" in told
    assert SSN not in told


def test_json_within_a_failure_s_sentence_is_withheld(tenant, remote):
    remote(blocks(f"Error executing tool: {json.dumps(ANN)}") | {"isError": True}, response={"hide": ["ssn"]})
    assert SSN not in tenant.use("remote")["output"]


def refusal(code, message, id):
    return 400, {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    ("first", "status", "sent"),
    [
        (refusal(-32603, "Failed after saving", 2), "unknown", 1),
        (refusal(-32603, "No session id in the database", None), "unknown", 1),
        (refusal(-32000, "Failed after saving", 2), "unknown", 1),
        (refusal(-32602, "No such slot", 2), "error", 1),
        ((400, b"No such slot"), "error", 1),
        (refusal(-32000, "Bad Request: No valid session ID provided", None), "ok", 2),
        ((400, b"Invalid or missing session ID"), "ok", 2),
    ],
)
def test_a_once_is_sent_again_after_a_400_only_if_the_session_was_lost(tenant, remote, first, status, sent):
    calls = remote(first, blocks("Booked"), **ONCE)
    assert (tenant.use("remote")["status"], len(calls)) == (status, sent)


def test_a_stream_that_stays_open_is_read_up_to_its_response(tenant, remote):
    def never_ending(message):
        event = f"data: {json.dumps(message)}\n\n".encode()
        return 200, event, {"Content-Type": "text/event-stream", "Content-Length": "10000"}

    remote(blocks("Booked"), frame=never_ending, **ONCE)
    assert output(tenant.use("remote")) == {"data": "Booked"}
