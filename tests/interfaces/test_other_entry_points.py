"""What a tool hides or limits holds for a call's token and at `/mcp` too."""

import json

from conversation import Conversation, clinic_fixture, setting

__all__ = ["clinic_fixture"]

BORN = "1980-03-04"


def test_a_token_gets_no_variable_that_the_model_could_not_read(platform, tenant, clinic):
    hiding = {"response": {"hide": ["born"]}, "response_vars": setting(born="born")}
    tenant.define(
        *clinic.tools(),
        clinic.tool("recognise", effect="read", execution={"trigger": "call_start"}, **hiding),
        clinic.tool("register", **hiding),
        {"name": "both", "steps": [{"tool": "register"}]},
    )
    clinic.endpoint.answers["/recognise"] = clinic.endpoint.answers["/register"] = {"born": BORN}
    started = tenant.send("POST", "/v1/calls", {})
    holder = platform.client(started["token"])
    call = Conversation(holder, started["id"])

    [opening] = holder.get(f"{call.path}/opening")["results"]
    sequence, missed = call.ask("both"), call.miss("register")
    booked = call.ask("book", slot="9:00")
    spoken = holder.http.post(
        f"{call.path}/invoke", json={"name": "recognise"}, headers={"Accept": "text/event-stream"}
    )
    assert (booked["vars"], booked["meanwhile"][0]["name"]) == ({"booking": 17}, "register")
    assert '"status":"ok"' in spoken.text
    assert Conversation(tenant, call.id).ask("recognise")["vars"] == {"born": BORN}
    tenant.send("POST", f"{call.path}/end")
    events = holder.http.get(f"{call.path}/events").text
    assert "event: outcome" in events
    assert BORN not in json.dumps([opening, sequence, missed, booked, spoken.text, events])


def test_a_tool_with_at_most_is_not_offered_where_each_use_is_a_new_call(tenant, clinic):
    tenant.define(
        clinic.tool("verify", "born", effect="read", guard={"at_most": 3}),
        {"name": "wrapped", "steps": [{"tool": "verify"}]},
        clinic.tool("hours", effect="read"),
    )

    def ask(method, **params):
        return tenant.send("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})["result"]

    assert [tool["name"] for tool in ask("tools/list")["tools"]] == ["hours"]
    assert [ask("tools/call", name=name)["isError"] for name in ("verify", "wrapped", "hours")] == [True, True, False]
    assert [request.path for request in clinic.endpoint.requests] == ["/hours"]
