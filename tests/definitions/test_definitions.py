"""Tools, agents and settings, changed through the API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import Endpoint, refusal, wait_until
from signatures import digest, signers


def names(client, path="/v1/tools"):
    return [item["name"] for page in client.pages(path, limit=2) for item in page]


def test_a_tool_is_added_read_replaced_and_deleted(tenant, endpoint):
    tool = {"type": "function", "function": {"name": "hours"}, "endpoint": {"url": f"{endpoint.url}/1"}}
    assert tenant.http.post("/v1/tools", json=tool).status_code == 201
    assert refusal(tenant.http.post("/v1/tools", json=tool)) == (409, "exists")
    read = tenant.get("/v1/tools/hours")
    assert read == {**tool, "name": "hours", "source": "api", "effective_effect": "write"}

    call = tenant.start_call()
    read["endpoint"]["url"] = f"{endpoint.url}/2"
    assert tenant.send("PUT", "/v1/tools/hours", read) == read
    assert refusal(tenant.http.put("/v1/tools/other", json=read)) == (400, "invalid_definition")
    tenant.invoke(call, "hours")
    assert [request.path for request in endpoint.requests] == ["/2"]

    tenant.send("DELETE", "/v1/tools/hours")
    assert tenant.invoke(call, "hours")["error"]["code"] == "unknown_tool"
    assert refusal(tenant.http.delete("/v1/tools/hours")) == (404, "not_found")


def test_changes_made_at_once_are_all_kept_and_listed_newest_first(tenant):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: tenant.send("PUT", f"/v1/tools/{name}", {}), "abcdefg"))
    assert sorted(names(tenant)) == list("abcdefg")
    for name in "xzy":
        tenant.send("PUT", f"/v1/agents/{name}", {"tools": ["a"]})
    assert names(tenant, "/v1/agents") == ["y", "z", "x"]


@pytest.mark.parametrize(
    ("faulty", "named"),
    [
        ({"name": "b", "methd": "GET"}, "method"),
        ({"name": "a"}, "name"),
        ({"name": "b", "undone_by": ["cancle"]}, "cancle"),
        ({"name": "b", "secret": "${HOME}"}, "${"),
        ({"name": "b", "secret": "{{secrets.absent}}"}, "absent"),
        ({"name": "b", "parameters": {"type": "object", "properties": {"x": {"type": "text"}}}}, "parameters"),
    ],
)
def test_a_set_of_tools_is_replaced_whole_or_not_at_all(tenant, faulty, named):
    tenant.define({"name": "old"})
    response = tenant.http.put("/v1/tools", json={"tools": [{"name": "a"}, faulty]})
    assert refusal(response) == (400, "invalid_definition")
    assert named in response.json()["error"]["message"]
    assert names(tenant) == ["old"]
    tenant.define({"name": "a"}, {"name": "b"})
    assert names(tenant) == ["b", "a"]


def test_a_replaced_set_is_offered_in_the_order_given(tenant):
    tenant.define({"name": "a"}, {"name": "b"})
    tenant.define({"name": "new"}, {"name": "b"}, {"name": "a"})
    offered = tenant.get(f"/v1/calls/{tenant.start_call()}/tools")["tools"]
    assert [tool["function"]["name"] for tool in offered] == ["new", "b", "a"]


def test_a_tenant_has_at_most_a_thousand_tools(tenant):
    tenant.define(*({"name": f"t{number}"} for number in range(1000)))
    assert refusal(tenant.http.post("/v1/tools", json={"name": "more"})) == (400, "invalid_definition")
    assert len(tenant.get("/v1/tools", limit=999)["data"]) == 200


def test_an_agent_names_only_tools_that_exist(tenant):
    tenant.define({"name": "book"})
    response = tenant.http.put("/v1/agents/desk", json={"tools": ["boook"]})
    assert refusal(response) == (400, "invalid_definition")
    assert "`book`" in response.json()["error"]["message"]
    agent = tenant.send("PUT", "/v1/agents/desk", {"tools": ["book"], "vars": {"a": 1}})
    assert tenant.send("PUT", "/v1/agents/desk", tenant.get("/v1/agents/desk")) == agent


def test_secrets_survive_a_round_trip_but_never_follow_a_tool_to_another_origin(tenant, endpoint):
    secrets = {"secret": "signs", "headers": {"X-Api-Key": "opens"}, "auth": {"type": "bearer", "token": "bears"}}
    [shown] = tenant.define({"name": "t", "url": f"{endpoint.url}/?token=quiet", **secrets})["tools"]
    assert [shown["secret"], shown["headers"]["X-Api-Key"], shown["auth"]["token"]] == ["***"] * 3
    assert shown["url"].endswith("?token=***")

    for replacement in (shown, {"url": shown["url"]}):
        tenant.send("PUT", "/v1/tools/t", replacement)
        tenant.use("t")
        request = endpoint.requests.pop()
        assert (request.headers["X-Api-Key"], request.headers["Authorization"]) == ("opens", "Bearer bears")
        assert (request.target, signers(request, "signs")) == ("/?token=quiet", ["signs"])

    with Endpoint() as other:
        assert refusal(tenant.http.put("/v1/tools/t", json={**shown, "url": other.url})) == (400, "invalid_definition")
        tenant.send("PUT", "/v1/tools/t", {"url": other.url})
        tenant.use("t")
        [request] = other.requests
        assert [request.headers[name] for name in ("X-Api-Key", "Authorization", "X-Signature")] == [None] * 3


def test_a_replaced_secret_keeps_signing_for_the_overlap(tenant, endpoint):
    def signing_after(secret):
        tenant.send("PUT", "/v1/tools/t", {"url": endpoint.url, "secret": secret})
        tenant.use("t")
        return signers(endpoint.requests[-1], "one", "two", "three", "four")

    assert signing_after("one") == ["one"]
    assert signing_after("two") == ["two", "one"]
    assert endpoint.requests[-1].headers["X-Signature"] == digest("two", endpoint.requests[-1].body)
    assert signing_after("***") == ["two", "one"]
    assert signing_after(["three"]) == ["three"]
    tenant.send("PATCH", "/v1/settings", {"secret_overlap_hours": 0})
    assert signing_after("four") == ["four"]


def test_the_tenant_s_secret_overlaps_too(tenant, endpoint):
    tenant.define({"name": "t"})
    for change in ({"webhook_secret": "one"}, {"webhook_secret": "two"}, {"webhook_url": endpoint.url}):
        tenant.send("PATCH", "/v1/settings", change)
    tenant.use("t")
    assert signers(endpoint.requests[0], "one", "two") == ["two", "one"]


def test_an_invocation_keeps_the_definition_that_it_began_with(tenant, endpoint):
    tenant.define({"name": "t", "url": f"{endpoint.url}/old", "response": {"select": ["kept"]}})
    release = endpoint.hold("/old", (429, {}))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(tenant.use, "t")
        wait_until(lambda: endpoint.connections and endpoint.requests)
        tenant.define({"name": "t", "url": f"{endpoint.url}/new"})
        endpoint.answers["/old"] = {"kept": 1, "dropped": 2}
        release.set()
        assert running.result()["output"] == '{"kept":1}'
    assert [request.path for request in endpoint.requests] == ["/old", "/old"]


def test_settings_merge_and_null_removes(tenant, endpoint):
    at_first = {"tenant_id": tenant.id, "retention_days": 30, "log_content": True, "secret_overlap_hours": 72}
    assert tenant.get("/v1/settings") == at_first
    tenant.define({"name": "t", "url": endpoint.url})
    defaults = {"headers": {"X-Shop": "{{secrets.a}}"}}
    tenant.send("PATCH", "/v1/settings", {"secrets": {"a": "1", "b": "2"}, "defaults": defaults, "retention_days": 7})
    shown = tenant.send("PATCH", "/v1/settings", {"secrets": {"b": None, "c": "3"}, "retention_days": None})
    assert shown == {**at_first, "secrets": {"a": "***", "c": "***"}, "defaults": defaults}
    assert tenant.send("PATCH", "/v1/settings", shown) == shown

    for change in ({"secrets": {"a": None}}, {"retention_days": 0}, {"retention": 5}, {"tools": []}):
        assert refusal(tenant.http.patch("/v1/settings", json=change)) == (400, "invalid_definition")
    assert refusal(tenant.http.patch("/v1/settings", json={"tenant_id": None})) == (409, "read_only")
    tenant.use("t")
    assert endpoint.requests[0].headers["X-Shop"] == "1"


def test_one_change_gets_every_check_that_a_file_gets(tenant):
    cancel = {"name": "cancel", "parameters": {"properties": {"number": {}}}}
    book = {"name": "book", "undone_by": [{"tool": "cancel", "by": ["number"]}]}
    tenant.define(cancel, book, {"name": "move", "steps": [{"tool": "book"}]})
    for method, path, body, words in [
        ("POST", "/v1/tools", {"name": "pay", "undone_by": ["cancle"]}, "did you mean `cancel`?"),
        ("PUT", "/v1/tools/pay", {"guard": {"after": ["verify"]}}, "no tool `verify`"),
        ("PUT", "/v1/tools/pay", {"parameters": {"properties": {"a": {}}, "required": ["b"]}}, "`b` is required"),
        ("PUT", "/v1/tools/book", {"steps": [{"tool": "move"}]}, "in a circle"),
        ("PUT", "/v1/tools/cancel", {}, "`cancel` has no argument `number`"),
        ("DELETE", "/v1/tools/cancel", None, "book.undone_by: there is no tool `cancel`"),
        ("PATCH", "/v1/settings", {"defaults": {"guard": {"after": ["verify"]}}}, "no tool `verify`"),
    ]:
        response = tenant.http.request(method, path, json=body)
        assert refusal(response) == (400, "invalid_definition")
        assert words in response.json()["error"]["message"]
    for name in ("move", "book", "cancel"):
        tenant.send("DELETE", f"/v1/tools/{name}")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/v1/settings", {"secrets": {"key": "“a-key-for-the-crm”"}}),
        ("PATCH", "/v1/settings", {"defaults": {"response": {"hide": ["“ssn”"]}}}),
        ("PUT", "/v1/agents/desk", {"tools": [], "vars": {"clinic": "“north”"}}),
        ("POST", "/v1/webhooks", {"url": "http://127.0.0.1:1/", "secret": "“a-signing-secret”"}),
        ("PUT", "/v1/definitions", {"tools": [], "webhook_secret": "“a-signing-secret”"}),
    ],
)
def test_curly_quotes_are_refused_beside_tools_too(tenant, method, path, body):
    def stored():
        return [tenant.get(f"/v1/{kind}") for kind in ["settings", "agents", "webhooks"]]

    before = stored()
    refused = tenant.http.request(method, path, json=body)
    assert refusal(refused) == (400, "invalid_definition")
    assert "curly quotes" in refused.text
    assert stored() == before
