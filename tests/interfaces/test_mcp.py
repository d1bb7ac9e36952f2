"""MCP over HTTP and standard input, with the official Python and TypeScript clients."""

import json
import subprocess
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from manual import example, run_example
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from rig import BINARY, ROOT, TIMEOUT, midcall, wait_until

REVISIONS = [("auto", "2026-07-28"), ("legacy", "2025-11-25")]
HOURS = '{"open":"9-17"}'


@pytest.fixture
def tools_file(tmp_path, endpoint):
    endpoint.answers["/hours"] = {"open": "9-17"}
    text = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    once = {"effect": "once", "identity": [], "undone_by": []}
    tools = [
        {"name": "opening_hours", "description": "Hours", "url": f"{endpoint.url}/hours", "method": "GET"},
        {"name": "send_text", "description": "Text {{name}}", "url": f"{endpoint.url}/text", "parameters": text},
        {"name": "book", "description": "Book", "url": f"{endpoint.url}/book", **once},
    ]
    (tmp_path / "tools.yaml").write_text(json.dumps(tools))
    return tmp_path / "tools.yaml"


@pytest.fixture
def server(serve, tools_file):
    return serve(tools_file)


@asynccontextmanager
async def connect(url, key, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=TIMEOUT) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def request(name, id=1, **arguments):
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


async def assert_serves_one_call(client, endpoint):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert {name: tool.annotations.read_only_hint for name, tool in tools.items()} == {
        "opening_hours": True,
        "send_text": False,
        "book": False,
    }
    assert tools["send_text"].description == "Text Ada"
    hours = await client.call_tool("opening_hours")
    assert (hours.is_error, [block.text for block in hours.content]) == (False, [HOURS])
    assert (await client.call_tool("send_text", {})).is_error
    await client.call_tool("book")
    assert json.loads((await client.call_tool("book")).content[0].text)["already_done"]
    assert len(endpoint.to("/book")) == 1


@pytest.mark.parametrize(("mode", "revision"), REVISIONS)
async def test_python_client_in_a_call(server, endpoint, mode, revision):
    call = server.http.post("/v1/calls", json={"vars": {"name": "Ada"}}).json()
    async with connect(f"{server.url}/v1/calls/{call['id']}/mcp", call["token"], mode) as client:
        assert client.protocol_version == revision
        await assert_serves_one_call(client, endpoint)


@pytest.mark.parametrize(("mode", "revision"), REVISIONS)
async def test_python_client_on_standard_input(tools_file, endpoint, mode, revision):
    args = json.loads(example("mcp.md", "json"))["mcpServers"]["clinic"]["args"]
    args += ["--allow", "127.0.0.1", "--var", "name=Ada"]
    async with Client(StdioServerParameters(command=BINARY, args=args, cwd=tools_file.parent), mode=mode) as client:
        assert client.protocol_version == revision
        await assert_serves_one_call(client, endpoint)


@pytest.mark.parametrize(("mode", "revision"), REVISIONS)
@pytest.mark.parametrize("over_http", [True, False])
def test_typescript_client(server, tools_file, over_http, mode, revision):
    http = {"url": f"{server.url}/v1/calls/{server.start_call()}/mcp", "key": server.key}
    stdio = {"command": BINARY, "args": ["mcp", str(tools_file), "--allow", "127.0.0.1"]}
    options = json.dumps({"mode": mode, **(http if over_http else stdio)})
    seen = json.loads(subprocess.check_output(["node", ROOT / "tests/support/mcp_client.js", options], timeout=TIMEOUT))
    assert seen["revision"] == revision
    assert {tool["name"] for tool in seen["tools"]} == {"opening_hours", "send_text", "book"}
    assert seen["results"][0]["content"] == [{"type": "text", "text": HOURS}]
    assert [result["isError"] for result in seen["results"]] == [False, True]


async def test_without_a_call_each_use_has_its_own_and_once_tools_are_absent(server, endpoint):
    async with connect(f"{server.url}/mcp", server.key) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {"opening_hours", "send_text"}
        await client.call_tool("send_text", {"text": "Hello"})
        await client.call_tool("opening_hours")
        refused = await client.call_tool("book")
    assert refused.is_error
    assert endpoint.to("/book") == []
    call_ids = {sent.headers["Midcall-Call-Id"] for sent in endpoint.requests}
    assert len(call_ids) == 2
    wait_until(lambda: all(server.http.get(f"/v1/calls/{id}").json().get("ended_at") for id in call_ids))


def test_a_background_tool_outlives_its_answer_and_then_its_call_ends(serve, endpoint):
    release = endpoint.hold("/report", {"pages": 3})
    tool = {"name": "report", "description": "Report", "url": f"{endpoint.url}/report", "method": "GET"}
    server = serve([{**tool, "execution": {"background": True}}])
    assert server.http.post("/mcp", json=request("report")).json()["result"]["isError"] is False
    [sent] = wait_until(lambda: endpoint.requests)
    release.set()
    wait_until(lambda: server.get(f"/v1/calls/{sent.headers['Midcall-Call-Id']}")["ended_at"])
    assert [entry["status"] for entry in server.get("/v1/invocations")["data"]] == ["ok"]


def test_hanging_up_ends_the_call_of_a_single_use(server, endpoint):
    release = endpoint.hold("/hours", {})
    with pytest.raises(httpx.ReadTimeout):
        server.http.post("/mcp", json=request("opening_hours"), timeout=httpx.Timeout(TIMEOUT, read=1))
    wait_until(lambda: [call for call in server.get("/v1/calls")["data"] if call["ended_at"]])
    release.set()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_restart_breaks_no_client(server, mode):
    async with connect(f"{server.url}/v1/calls/{server.start_call()}/mcp", server.key, mode) as client:
        await client.call_tool("send_text", {"text": "Hello"})
        server.restart()
        # The kill may lose the note that the text's result was seen, and `meanwhile` then repeats it.
        hours = json.loads((await client.call_tool("opening_hours")).content[0].text)
        assert hours.items() >= json.loads(HOURS).items()


def test_requests_with_one_id_are_separate_invocations(server, endpoint):
    path = f"/v1/calls/{server.start_call()}/mcp"
    for accept in ["application/json", ""]:
        answer = server.http.post(path, json=request("send_text", text="Hello"), headers={"Accept": accept})
        assert answer.headers["Content-Type"] == "application/json"
        assert answer.json()["result"]["isError"] is False
    assert len(endpoint.to("/text")) == 2


def test_what_is_refused_sends_nothing(server, endpoint):
    call, other = (server.http.post("/v1/calls", json={}).json() for _ in range(2))
    token = {"Authorization": f"Bearer {call['token']}"}

    def status(path, **headers):
        return server.http.post(path, json=request("opening_hours"), headers=headers).status_code

    assert status("/mcp", Authorization="Bearer wrong") == 401
    assert status("/mcp", **token) == 403
    assert status(f"/v1/calls/{other['id']}/mcp", **token) in (403, 404)
    assert status("/v1/calls/no-such-call/mcp") == 404
    assert status("/mcp", Origin="http://page.example") == 403
    server.http.post(f"/v1/calls/{call['id']}/end")
    assert status(f"/v1/calls/{call['id']}/mcp") == 409
    assert server.http.get("/mcp").status_code == 405
    assert endpoint.requests == []
    assert status("/mcp", Origin=server.url) == 200


def test_standard_input_answers_all_that_came_before_its_end(tools_file):
    lines = [json.dumps(request("opening_hours", "a")), "", "not JSON", " " * (1 << 20) + "{}"]
    lines.append(json.dumps(request("send_text", "b", text="Hello")))
    printed = midcall("mcp", tools_file, "--allow", "127.0.0.1", input="\n".join(lines)).stdout
    answers = [json.loads(line) for line in printed.splitlines()]
    assert sorted(answer["id"] for answer in answers if "result" in answer) == ["a", "b"]
    assert [answer["error"]["code"] for answer in answers if "error" in answer] == [-32700, -32600]


@pytest.mark.parametrize("over_http", [True, False])
def test_a_batch_gets_one_answer_for_each_request(server, tools_file, endpoint, over_http):
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [request("opening_hours", "a"), notice, request("send_text", "b", text="Hello"), 7]
    if over_http:
        path = f"/v1/calls/{server.start_call()}/mcp"
        assert server.http.post(path, json=batch, headers={"MCP-Protocol-Version": "2025-06-18"}).status_code == 400
        assert server.http.post(path, json=[notice]).status_code == 202
        assert server.http.post("/v1/calls/no-such-call/mcp", json=batch).status_code == 404
        answers = server.http.post(path, json=batch, headers={"MCP-Protocol-Version": "2025-03-26"}).json()
    else:
        lines = f"{json.dumps([notice])}\n{json.dumps(batch)}"
        answers = json.loads(midcall("mcp", tools_file, "--allow", "127.0.0.1", input=lines).stdout)
    assert [(answer["id"], "result" in answer) for answer in answers] == [("a", True), ("b", True), (None, False)]
    assert len(endpoint.requests) == 2


def test_a_cancelled_request_gets_no_answer_and_holds_up_no_other(tools_file, endpoint):
    release = endpoint.hold("/hours", {})
    command = [BINARY, "mcp", tools_file, "--allow", "127.0.0.1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(json.dumps(request("opening_hours", 1)), file=process.stdin, flush=True)
        wait_until(lambda: endpoint.requests)
        print(json.dumps(request("send_text", 2, text="Hello")), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["id"] == 2
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        assert process.communicate(json.dumps(cancel), timeout=TIMEOUT / 2)[0] == ""
    release.set()


def test_the_manuals_example(server):
    assert (
        run_example("mcp.md", "python", env={"MIDCALL_URL": server.url, "MIDCALL_API_KEY": server.key}) == HOURS + "\n"
    )
