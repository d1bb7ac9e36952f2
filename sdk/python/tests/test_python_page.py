"""The code of docs/python.md."""

import json
import os

from fastapi.testclient import TestClient


def test_a_call(documented, endpoint):
    names = documented("python.md", 0)
    assert (names["result"].status, names["result"].vars, len(names["tools"])) == ("ok", {"confirmation": "A17"}, 3)
    assert endpoint.to("/appointments/book")[0].json()["args"]["phone"] == "+15550100"


async def test_a_running_server(documented, server, monkeypatch):
    monkeypatch.setenv("MIDCALL_URL", server.url)
    monkeypatch.setenv("MIDCALL_API_KEY", server.key)
    use = {"id": "a", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    [answer] = await documented("python.md", 1)["use_tools"]({"role": "assistant", "tool_calls": [use]})
    assert (answer["role"], answer["tool_call_id"], json.loads(answer["content"])) == ("tool", "a", {"ok": True})


def test_verifying_requests(documented, serve, endpoint):
    url = f"{endpoint.url}/appointments/book?note=a%20b"
    server = serve([{"name": "book", "description": "Book", "url": url, "secret": os.environ["CLINIC_SECRET"]}])
    server.invoke(server.start_call(), "book")
    [request] = endpoint.requests
    receiver = TestClient(documented("python.md", 2)["app"])
    for target, status in ((request.target, 200), (request.path, 401)):
        assert receiver.post(target, headers=dict(request.headers), content=request.body).status_code == status
