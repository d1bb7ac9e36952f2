"""The default tenant's file, beside what the API defines."""

import json

from rig import refusal, wait_until


def names(server):
    return {tool["name"]: tool["source"] for tool in server.get("/v1/tools")["data"]}


def test_an_edit_is_loaded_and_a_bad_one_is_not(serve):
    server = serve([{"name": "first"}])
    server.send("POST", "/v1/tools", {"name": "added"})
    server.tools_file.write_text('[{"name": "second",\n "efect": "read"}]')
    wait_until(lambda: "tools.json:2" in server.printed())
    server.tools_file.unlink()
    wait_until(lambda: "No such file" in server.printed())
    assert names(server) == {"first": "file", "added": "api"}

    server.tools_file.write_text(json.dumps([{"name": "second"}]))
    wait_until(lambda: names(server) == {"second": "file", "added": "api"})


def test_what_the_file_defines_is_read_only(serve, endpoint):
    tenant_id = "5f1f0a52-7d39-4a0e-8c57-0d6f2b9e4c11"
    notices = {"url": f"{endpoint.url}/notices", "profile": "thunderphone"}
    file = {"tools": [{"name": "fixed", "secret": "${SIGNS}"}], "webhooks": [notices]}
    server = serve({**file, "retention_days": 9, "tenant_id": tenant_id}, env={"SIGNS": "from-the-environment"})
    [webhook] = server.get("/v1/webhooks")["data"]
    assert server.get("/v1/tools/fixed")["secret"] == "${SIGNS}"
    for method, path, body in [
        ("PUT", "/v1/tools/fixed", {}),
        ("DELETE", "/v1/tools/fixed", None),
        ("PUT", "/v1/tools", {"tools": [{"name": "fixed"}]}),
        ("PUT", f"/v1/webhooks/{webhook['id']}", notices),
        ("DELETE", f"/v1/webhooks/{webhook['id']}", None),
        ("PATCH", "/v1/settings", {"retention_days": 10}),
    ]:
        assert refusal(server.http.request(method, path, json=body)) == (409, "read_only")
    assert refusal(server.operator.http.delete(f"/v1/tenants/{tenant_id}")) == (409, "read_only")
    clash = server.http.patch("/v1/settings", json={"webhook_url": notices["url"]})
    assert refusal(clash) == (400, "invalid_definition")

    server.define({"name": "added"})
    settings = server.send("PATCH", "/v1/settings", {"log_content": False})
    assert (settings["tenant_id"], settings["retention_days"]) == (tenant_id, 9)
    server.restart()
    assert (names(server), server.get("/v1/settings")) == ({"fixed": "file", "added": "api"}, settings)
    assert names(server.new_tenant()) == {}


def test_a_stored_tool_outlives_the_file_s_tool_that_it_names(serve, endpoint):
    server = serve([{"name": "cancel"}])
    server.send("POST", "/v1/tools", {"name": "book", "url": endpoint.url, "undone_by": ["cancel"]})
    server.tools_file.write_text("[]")
    server.restart()
    assert server.use("book")["status"] == "ok"
    server.send("POST", "/v1/tools", {"name": "other"})


def test_a_file_s_agents_are_used_and_read_only(serve):
    server = serve({"tools": [{"name": "a"}, {"name": "b"}], "agents": {"desk": {"tools": ["b"]}}})
    offered = server.get(f"/v1/calls/{server.start_call(agent='desk')}/tools")["tools"]
    assert [tool["function"]["name"] for tool in offered] == ["b"]
    assert [(agent["name"], agent["source"]) for agent in server.get("/v1/agents")["data"]] == [("desk", "file")]
    assert refusal(server.http.put("/v1/agents/desk", json={"tools": []})) == (409, "read_only")
