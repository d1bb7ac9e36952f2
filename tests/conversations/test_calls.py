"""A call's life, as a runtime drives it."""

import json
import time

import pytest
from rig import refusal, wait_until


def events(response):
    """Each server-sent event, as a dictionary of its fields."""
    event = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if value:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def test_an_id_is_given_again_only_to_a_retry(tenant):
    first = tenant.http.post("/v1/calls", json={"id": "room:1", "vars": {"a": 1, "b": 2}})
    again = tenant.http.post("/v1/calls", json={"vars": {"b": 2, "a": 1}, "id": "room:1"})
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    assert refusal(tenant.http.post("/v1/calls", json={"id": "room:1"})) == (409, "call_exists")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"id": "a b"}', "id"),
        ('{"number": 0}', "number"),
        ('{"channel": "fax"}', "channel"),
        ('{"vars": {"list": []}}', "list"),
        ('{"from_number": "\\u0000"}', "from_number"),
        ('{"form_number": "1"}', "form_number"),
        ("[]", "object"),
        ('{"id": ', "EOF"),
    ],
)
def test_a_faulty_call_is_refused_by_name(tenant, body, named):
    response = tenant.http.post("/v1/calls", content=body)
    assert refusal(response) == (400, "invalid_request")
    assert named in response.json()["error"]["message"]


def test_a_patch_merges_and_render_uses_it(tenant):
    call = tenant.start_call(id="c", to_number="+3188", vars={"name": "Ada", "age": 36, "tier": "gold"})
    changes = {"vars": {"tier": None, "name": "{{age}}"}, "metadata": {"desk": 2}, "turn": 5}
    patched = tenant.send("PATCH", "/v1/calls/c", changes)
    assert (patched["vars"], patched["metadata"], patched["turn"]) == ({"name": "{{age}}", "age": 36}, {"desk": 2}, 5)

    too_much = {"vars": {"age": 1, "essay": "x" * (256 << 10)}}
    assert refusal(tenant.http.patch("/v1/calls/c", json=too_much)) == (400, "invalid_request")
    text = "{{name}} {{age}} {{tier|basic}} [{{tier}}] {{to_number}} {{call_id}}"
    assert tenant.send("POST", f"/v1/calls/{call}/render", {"text": text}) == {"text": "{{age}} 36 basic [] +3188 c"}


def test_an_ended_call_can_be_read_but_not_used(tenant):
    path = f"/v1/calls/{tenant.start_call()}"
    ended = tenant.send("POST", f"{path}/end")
    assert ended["ended_at"]
    assert tenant.send("POST", f"{path}/end") == tenant.get(path) == ended
    assert refusal(tenant.http.post(f"{path}/invoke", json={"name": "any"})) == (409, "call_ended")
    assert refusal(tenant.http.patch(path, json={"turn": 2})) == (409, "call_ended")


def test_a_token_opens_its_own_call_and_no_later_one_of_that_id(platform, tenant):
    runtime = platform.client(tenant.send("POST", "/v1/calls", {"id": "mine"})["token"])
    tenant.start_call(id="other")
    assert runtime.get("/v1/calls/mine/tools") == {"tools": []}
    assert refusal(runtime.http.get("/v1/calls/other/tools")) == (404, "not_found")
    tenant.send("DELETE", "/v1/calls/mine")
    tenant.start_call(id="mine")
    assert refusal(runtime.http.get("/v1/calls/mine/tools")) == (404, "not_found")


def test_an_agent_narrows_the_tools_and_gives_the_first_variables(tenant, endpoint):
    tenant.define(*({"name": name, "description": "For {{desk}}", "url": endpoint.url} for name in ("sell", "refund")))
    tenant.send("PUT", "/v1/agents/sales", {"tools": ["sell"], "vars": {"desk": "sales", "lang": "nl"}})
    call = tenant.send("POST", "/v1/calls", {"agent": "sales", "vars": {"lang": "en"}})
    assert call["vars"] == {"desk": "sales", "lang": "en"}
    [offered] = tenant.get(f"/v1/calls/{call['id']}/tools")["tools"]
    assert (offered["function"]["name"], offered["function"]["description"]) == ("sell", "For sales")
    assert tenant.invoke(call["id"], "refund")["error"]["code"] == "unknown_tool"
    assert tenant.invoke(call["id"], "sell")["status"] == "ok"

    tenant.send("DELETE", "/v1/agents/sales")
    assert tenant.invoke(call["id"], "sell")["error"]["code"] == "unknown_tool"
    assert refusal(tenant.http.post("/v1/calls", json={"agent": "sales"})) == (404, "not_found")


def test_starting_a_call_connects_ahead_and_sends_nothing(tenant, endpoint):
    tenant.define({"name": "book", "url": endpoint.url})
    call = tenant.start_call()
    wait_until(lambda: endpoint.connections)
    time.sleep(0.1)
    assert endpoint.requests == []
    [attempt] = tenant.get(f"/v1/invocations/{tenant.invoke(call, 'book')['id']}")["attempt_log"]
    assert (attempt["reused"], endpoint.connections) == (True, 1)


def test_a_call_start_tool_runs_at_once_and_those_that_need_it_wait(tenant, endpoint):
    found = [{"name": "member", "json_path": "id"}]
    lookup = {"url": endpoint.url + "/who?n={{from_number}}", "execution": {"trigger": "call_start"}}
    tenant.define(
        {"name": "who", "method": "GET", "response_vars": found, **lookup},
        {"name": "points", "method": "GET", "url": endpoint.url + "/points/{{member}}"},
    )
    endpoint.answers["/who"] = lambda _: time.sleep(0.3) or {"id": 7}
    assert tenant.use("points", from_number="+31")["status"] == "ok"
    assert [request.target for request in endpoint.requests] == ["/who?n=%2B31", "/points/7"]


def test_a_stream_speaks_while_the_tool_runs(tenant, endpoint):
    lines = {"enabled": True, "text": "One moment, {{name}}", "later": [{"after_ms": 200, "text": "Nearly there"}]}
    tenant.define({"name": "book", "url": endpoint.url, "execution": {"speak_during": lines}})
    release = endpoint.hold("/", {"booked": True})
    path, headers = f"/v1/calls/{tenant.start_call(vars={'name': 'Ada'})}/invoke", {"Accept": "text/event-stream"}
    with tenant.http.stream("POST", path, json={"name": "book", "tool_call_id": "t"}, headers=headers) as response:
        stream = events(response)
        assert next(stream) == {"event": "speak", "data": {"text": "One moment, Ada", "tool_call_id": "t"}}
        assert next(stream)["data"]["text"] == "Nearly there"
        release.set()
        [last] = stream
    assert (last["event"], json.loads(last["data"]["output"])) == ("result", {"booked": True})
    assert refusal(tenant.http.post("/v1/calls/none/invoke", json={"name": "book"}, headers=headers))[0] == 404


def test_background_results_come_on_a_stream_that_can_be_resumed(tenant, endpoint):
    tenant.define(
        *({"name": name, "url": f"{endpoint.url}/{name}", "execution": {"background": True}} for name in "ab")
    )
    releases = {name: endpoint.hold(f"/{name}", {"done": name}) for name in "ab"}
    call = tenant.start_call()
    assert [tenant.invoke(call, name)["status"] for name in "ab"] == ["pending", "pending"]

    with tenant.http.stream("GET", f"/v1/calls/{call}/events") as response:
        releases["b"].set()
        first = next(events(response))
    assert (first["data"]["name"], first["data"]["status"]) == ("b", "ok")
    releases["a"].set()
    with tenant.http.stream("GET", f"/v1/calls/{call}/events", headers={"Last-Event-ID": first["id"]}) as response:
        stream = events(response)
        assert json.loads(next(stream)["data"]["output"]) == {"done": "a"}
        tenant.send("POST", f"/v1/calls/{call}/end")
        assert [event["event"] for event in stream] == ["end"]
