"""What the operator does with tenants, and how one is kept from harming another."""

import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from conversation import message
from rig import API_KEY, Endpoint, refusal, wait_until
from stores import STORE, psql, stored_bytes


def change(platform, tenant, **fields):
    return platform.operator.send("PATCH", f"/v1/tenants/{tenant.id}", fields)


def code(result):
    return result["error"] and result["error"]["code"]


def test_a_tenant_is_made_once_under_its_own_uuid(platform):
    operator, new = platform.operator, {"name": "Bakery", "id": str(uuid.uuid4()).upper()}
    first, again = operator.http.post("/v1/tenants", json=new), operator.http.post("/v1/tenants", json=new)
    assert (first.status_code, again.status_code) == (201, 200)
    assert again.json() == {**first.json(), "api_key": None, "id": new["id"].lower()}
    assert first.json()["limits"] == {"per_second": 500, "in_flight": 500}
    assert refusal(operator.http.post("/v1/tenants", json={**new, "name": "Butcher"})) == (409, "exists")

    later = [platform.new_tenant().id for _ in range(2)]
    tenants = [tenant for page in operator.pages("/v1/tenants", limit=2) for tenant in page]
    assert [tenant["id"] for tenant in tenants[:3]] == [later[1], later[0], new["id"].lower()]
    assert (tenants[-1]["default"], tenants[-1]["limits"]) == (True, {"per_second": None, "in_flight": None})


def test_keys_are_listed_revoked_and_reissued(platform, tenant):
    run, spare, manage = (tenant.send("POST", "/v1/keys", {"scope": scope}) for scope in ("run", "run", "manage"))
    listed = [key for page in tenant.pages("/v1/keys", limit=3) for key in page]
    assert [key["id"] for key in listed[:3]] == [manage["id"], spare["id"], run["id"]]
    assert [set(key) for key in listed] == [{"id", "scope", "created_at"}] * 4

    tenant.send("DELETE", f"/v1/keys/{spare['id']}")
    new = platform.operator.send("POST", f"/v1/tenants/{tenant.id}/key")
    keys = [tenant.key, *(key["api_key"] for key in (manage, spare, run, new))]
    assert [platform.client(key).http.post("/v1/calls").status_code for key in keys] == [401, 401, 401, 201, 201]


@pytest.mark.skipif(STORE != "postgres", reason="needs two nodes")
def test_a_new_key_works_on_a_node_that_has_not_yet_heard_of_it(platform, tenant):
    key = tenant.send("POST", "/v1/keys", {"scope": "run"})
    tenant.start_call()
    # Changed behind the node's back, the row stands for one whose signal is still on its way.
    unheard = key["api_key"] + "0"
    replace = f"UPDATE midcall_api_keys SET hash = sha256('{unheard}') WHERE hash = sha256('{key['api_key']}')"
    psql(platform.database, replace)
    platform.client(unheard).start_call()


def test_generated_keys_are_shown_once_and_give_way_to_given_ones(serve):
    server = serve(env={"MIDCALL_API_KEY": None, "MIDCALL_ADMIN_KEY": None})
    server.restart()
    [(_, key), (_, admin_key)] = re.findall(r"(MIDCALL_API_KEY|MIDCALL_ADMIN_KEY)=(\S+)", server.printed())
    server.client(key).start_call()
    server.client(admin_key).get("/v1/tenants")
    assert not any(secret.encode() in stored_bytes(server.database) for secret in (key, admin_key))

    server.env |= {"MIDCALL_API_KEY": API_KEY, "MIDCALL_ADMIN_KEY": server.operator.key}
    server.restart()
    server.start_call()
    assert [server.client(old).http.get("/v1/tenants").status_code for old in (key, admin_key)] == [401, 401]


def test_a_suspended_tenant_is_served_only_through_the_operator(platform, tenant):
    call = tenant.send("POST", "/v1/calls", {"id": "c"})
    change(platform, tenant, suspended=True)
    for client in (tenant, platform.client(call["token"])):
        assert refusal(client.http.get("/v1/calls/c/tools")) == (403, "suspended")
    assert platform.client(platform.operator.key, {"Midcall-Tenant": tenant.id}).get("/v1/calls/c")["id"] == "c"
    change(platform, tenant, suspended=False)
    tenant.get("/v1/calls/c")


def test_a_suspended_tenants_notices_wait(platform, tenant, endpoint):
    other = platform.new_tenant()
    hooks = [owner.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/{owner.id}"}) for owner in (tenant, other)]
    change(platform, tenant, suspended=True)
    for owner, hook in zip((tenant, other), hooks, strict=True):
        platform.client(platform.operator.key, {"Midcall-Tenant": owner.id}).send(
            "POST", f"/v1/webhooks/{hook['id']}/test"
        )
    wait_until(lambda: other.get("/v1/deliveries", status="delivered")["data"])
    assert not endpoint.to(f"/{tenant.id}")
    change(platform, tenant, suspended=False)
    wait_until(lambda: endpoint.to(f"/{tenant.id}"))


def test_a_read_that_outlasts_its_tenant_is_not_counted(serve, endpoint):
    server, marker = serve(), uuid.uuid4().hex
    tenant, release = server.new_tenant(), endpoint.hold("/", {})
    tenant.define({"name": f"t{marker}", "url": endpoint.url, "effect": "read"})
    with ThreadPoolExecutor() as pool:
        pool.submit(tenant.use, f"t{marker}")
        wait_until(lambda: endpoint.requests)
        server.operator.send("DELETE", f"/v1/tenants/{tenant.id}")
        release.set()
    server.stop()
    assert marker.encode() not in stored_bytes(server.database)


def test_a_deleted_tenant_leaves_nothing_to_one_made_under_its_id(platform, tenant, endpoint):
    marker = uuid.uuid4().hex
    tenant.define({"name": f"t{marker}", "url": endpoint.url})
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/events"})
    tenant.use(f"t{marker}", id=marker)
    wait_until(lambda: tenant.get("/v1/deliveries", status="delivered")["data"])
    assert marker.encode() in stored_bytes(platform.database)

    platform.operator.send("DELETE", f"/v1/tenants/{tenant.id}")
    assert marker.encode() not in stored_bytes(platform.database)
    assert refusal(platform.operator.http.get(f"/v1/tenants/{tenant.id}")) == (404, "not_found")
    successor = platform.new_tenant(id=tenant.id)
    assert refusal(tenant.http.get("/v1/tools")) == (401, "unauthorized")
    for path in ("tools", "webhooks", "calls", "invocations", "deliveries"):
        assert successor.get(f"/v1/{path}")["data"] == []


def test_an_allowed_address_is_one_tenant_s_and_can_be_taken_back(platform, tenant):
    with Endpoint("127.0.0.2") as private:
        neighbour = platform.new_tenant()
        change(platform, tenant, allow=[private.url.removeprefix("http://")])
        for client in (tenant, neighbour):
            client.define({"name": "t", "url": private.url})
        assert [code(client.use("t")) for client in (tenant, neighbour)] == [None, "blocked_address"]
        change(platform, tenant, allow=[])
        assert code(tenant.use("t")) == "blocked_address"
        assert len(private.requests) == 1
    assert refusal(platform.operator.http.patch(f"/v1/tenants/{tenant.id}", json={"allow": ["*"]}))[0] == 400


def test_a_tenant_at_its_limit_in_flight_is_refused_alone(platform, tenant, endpoint):
    assert change(platform, tenant, limits={"in_flight": 2})["limits"] == {"in_flight": 2, "per_second": 500}
    neighbour, release = platform.new_tenant(), endpoint.hold("/slow", {})
    tenant.define({"name": "t", "url": f"{endpoint.url}/slow"})
    neighbour.define({"name": "t", "url": endpoint.url})
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(tenant.use, "t") for _ in range(2)]
        wait_until(lambda: len(endpoint.requests) == 2)
        assert [code(client.use("t")) for client in (tenant, neighbour)] == ["rate_limited", None]
        release.set()
        assert [code(result.result()) for result in running] == [None, None]
    wait_until(lambda: code(tenant.use("t")) is None)


def test_a_rate_limits_invocations_and_other_requests_until_it_is_lifted(platform, tenant, endpoint):
    tenant.define({"name": "t", "method": "GET", "url": endpoint.url})
    call = tenant.start_call()

    def burst():
        with ThreadPoolExecutor(8) as pool:
            codes = pool.map(lambda _: code(tenant.invoke(call, "t")), range(8))
            return set(codes), set(pool.map(lambda _: tenant.http.get("/v1/tools").status_code, range(8)))

    change(platform, tenant, limits={"per_second": 1})
    time.sleep(0.05)
    assert burst() == ({None, "rate_limited"}, {200, 429})
    change(platform, tenant, limits={"per_second": None})
    assert burst() == ({None}, {200})


def test_the_breaker_opens_for_one_tenants_tool_on_failures_and_closes_by_itself(platform, tenant, endpoint):
    endpoint.answers |= {"/400": (400, {}), "/500": (500, {})}
    neighbour, once = platform.new_tenant(), {"method": "GET", "execution": {"retry": "never"}}
    once["parameters"] = {"type": "object", "properties": {"day": {"type": "string"}}}
    for client in (tenant, neighbour):
        client.define(*({"name": f"t{n}", "url": f"{endpoint.url}/{n}", **once} for n in (200, 400, 500)))
    assert {code(tenant.use("t400")) for _ in range(12)} == {"http_error"}
    assert {code(tenant.use("t500", "{")) for _ in range(12)} == {"invalid_arguments"}
    assert [code(tenant.use("t500")) for _ in range(11)] == ["http_error"] * 10 + ["circuit_open"]
    assert [code(tenant.use("t200")), code(neighbour.use("t500"))] == [None, "http_error"]
    endpoint.answers["/500"] = {}
    wait_until(lambda: time.sleep(0.3) or code(tenant.use("t500")) is None)
    assert code(tenant.use("t500")) is None


def test_a_flood_over_the_rate_is_counted_whole_and_logged_in_part(platform, tenant, endpoint):
    tenant.define({"name": "t", "method": "GET", "url": endpoint.url})
    path, batch = f"/v1/calls/{tenant.start_call()}/invoke", 125
    change(platform, tenant, limits={"per_second": 1})

    def flood(sender):
        calls = message(*((f"{sender}-{n}", "t", {"n": n}) for n in range(batch)))
        return tenant.send("POST", path, calls, format="openai-chat")["results"]

    began = time.monotonic()
    with ThreadPoolExecutor(16) as pool:
        assert sum(map(len, pool.map(flood, range(16)))) == 16 * batch
    allowed = 100 * (1 + time.monotonic() - began)
    change(platform, tenant, limits={"per_second": None})
    (counted,) = tenant.get("/v1/stats")["tools"]
    assert (counted["count"], counted["errors"]) == (16 * batch, 16 * batch - len(endpoint.requests))
    assert 100 <= sum(map(len, tenant.pages("/v1/invocations", status="error"))) <= allowed
