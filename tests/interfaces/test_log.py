"""Finding calls and invocations again."""

import json
from concurrent.futures import ThreadPoolExecutor

from rig import refusal, wait_until
from stores import stored_bytes

NOTE = {"type": "object", "properties": {"note": {"type": "string"}}}


def listed(client, path, field="id", **query):
    return [item[field] for page in client.pages(path, limit=2, **query) for item in page]


def test_calls_are_found_by_number_and_agent(tenant):
    tenant.send("PUT", "/v1/agents/night", {"tools": []})
    for number in range(5):
        agent = "night" if number > 2 else None
        tenant.start_call(id=f"c{number}", from_number=f"+31{number % 2}", to_number="+3188", agent=agent)
    assert listed(tenant, "/v1/calls", to_number="+3188") == ["c4", "c3", "c2", "c1", "c0"]
    assert listed(tenant, "/v1/calls", from_number="+310") == ["c4", "c2", "c0"]
    assert listed(tenant, "/v1/calls", from_number="+311", agent="night") == ["c3"]
    assert listed(tenant, "/v1/calls", from_number="\0") == []
    assert len(tenant.get("/v1/calls?from_number=+311")["data"]) == 2


def test_the_log_is_filtered_paged_and_summed(tenant, endpoint):
    endpoint.answers["/write"] = (500, {})
    tenant.define(
        {"name": "read", "method": "GET", "url": endpoint.url}, {"name": "write", "url": f"{endpoint.url}/write"}
    )
    uses = [("a", "read"), ("a", "write"), ("b", "read"), ("b", "no\0tool"), ("a", "read")]
    tenant.start_call(id="a")
    tenant.start_call(id="b")
    ids = [tenant.invoke(call, name)["id"] for call, name in uses]

    def found(**query):
        return [ids.index(found) for found in listed(tenant, "/v1/invocations", **query)]

    assert found() == [4, 3, 2, 1, 0]
    assert found(call_id="a") == [4, 1, 0]
    assert found(name="read", status="ok") == [4, 2, 0]
    assert found(status="error") == [3]
    assert found(status="unknown", name="write", call_id="a") == [1]
    assert found(call_id="nobody") == []
    for hours in (1, 7, 48):
        stats = tenant.get("/v1/stats", hours=hours)
        assert [(tool["name"], tool["count"], tool["errors"]) for tool in stats["tools"]] == [
            ("read", 3, 0),
            ("write", 1, 1),
        ]
        assert sum(step["count"] for step in stats["tools"][0]["series"]) == 3
    assert refusal(tenant.http.get("/v1/invocations?cursor=nonsense")) == (400, "invalid_request")


def test_an_entry_shows_what_was_given_sent_and_answered(tenant, endpoint):
    answers = iter([(429, {}), {"saved": True}])
    endpoint.answers["/"] = lambda _: next(answers)
    tenant.define({"name": "save", "url": endpoint.url, "args_only": True, "parameters": NOTE})
    entry = tenant.get(f"/v1/invocations/{tenant.use('save', {'note': 5})['id']}")
    assert (entry["given_arguments"], entry["arguments"]) == ({"note": 5}, {"note": "5"})
    assert entry["request"]["body"].encode() == endpoint.requests[0].body
    assert json.loads(entry["response"]) == {"saved": True}
    assert [attempt["http_status"] for attempt in entry["attempt_log"]] == [429, 200]


def test_without_log_content_only_the_model_sees_what_was_said(tenant, endpoint):
    tenant.send("PATCH", "/v1/settings", {"log_content": False})
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/events"})
    endpoint.answers |= {"/200": {"told": "private"}, "/400": (400, "private"), "/500": (500, "private")}
    common = {"parameters": NOTE, "response_vars": [{"name": "told", "json_path": "told"}]}
    common |= {"effect": "once", "identity": [], "undone_by": [], "execution": {"retry": "never"}}
    tenant.define(*({"name": f"t{code}", "url": f"{endpoint.url}/{code}", **common} for code in (200, 400, 500)))
    call = tenant.start_call()
    results = [tenant.invoke(call, name, {"note": "private"}) for name in ("t200", "t200", "t400", "t500")]
    assert all("private" in result["output"] for result in results)
    tenant.invoke(call, "t200", {"private": 1})
    tenant.send("POST", f"/v1/invocations/{results[-1]['id']}/settle", {"status": "ok", "output": "private"})

    wait_until(lambda: len(endpoint.to("/events")) == 5)
    log = tenant.get("/v1/invocations")["data"]
    assert [entry["status"] for entry in log] == ["error", "ok", "error", "ok", "ok"]
    assert "private" not in json.dumps([log, [notice.json() for notice in endpoint.to("/events")]])


def test_a_burst_of_reads_is_logged_and_erased_like_any_other(serve, endpoint):
    server = serve()
    endpoint.answers["/"] = lambda request: {"saw": request.json()["note"]}
    server.define({"name": "look", "url": endpoint.url, "effect": "read", "args_only": True, "parameters": NOTE})
    notes = {call: [f"{call}-{number}" for number in range(60)] for call in ("kept", "xqzvjkwpf")}

    def burst(call):
        items = [{"id": note, "function": {"name": "look", "arguments": {"note": note}}} for note in notes[call]]
        server.send("POST", f"/v1/calls/{server.start_call(id=call)}/invoke", items, format="openai-chat")

    with ThreadPoolExecutor() as pool:
        list(pool.map(burst, notes))
    assert listed(server, "/v1/invocations", "tool_call_id", call_id="xqzvjkwpf") == notes["xqzvjkwpf"][::-1]
    server.send("DELETE", "/v1/calls/xqzvjkwpf")
    entries = server.get("/v1/invocations", limit=200)["data"][::-1]
    assert [json.loads(entry["output"])["saw"] for entry in entries] == notes["kept"]
    assert [json.loads(entry["request"]["body"])["note"] for entry in entries] == notes["kept"]
    settling = server.http.post(f"/v1/invocations/{entries[30]['id']}/settle", json={"status": "error"})
    assert settling.status_code == 409
    assert b"xqzvjkwpf" not in stored_bytes(server.database)
