"""Every route of /openapi.json, with every key that should not open it."""

import json

import pytest
from rig import refusal
from sample_tenant import LISTS, SampleTenant

LEVELS = ["open", "token", "run", "manage", "operator"]


@pytest.fixture
def routes(platform):
    paths = platform.get("/openapi.json")["paths"]
    found = [(method.upper(), path, about["x-access"]) for path in paths for method, about in paths[path].items()]
    assert len(found) > 40
    return found


@pytest.fixture
def sample(platform, endpoint):
    return SampleTenant(platform, endpoint)


def test_only_these_routes_are_open_or_take_a_lesser_key(routes):
    def needing(level):
        return {f"{method} {path}".replace("/v1/calls/{id}", "…") for method, path, access in routes if access == level}

    assert needing("open") == {"GET /healthz", "GET /readyz", "GET /openapi.json"}
    for_a_token = {"tools", "opening", "invoke", "turn", "cancel", "events", "mcp"}
    assert {route.split("/")[-1] for route in needing("token")} <= for_a_token
    assert {route for route in needing("run") if "/mcp" not in route} == {
        "POST /v1/calls",
        "GET …",
        "PATCH …",
        "POST …/render",
        "POST …/end",
    }
    assert all(access == "operator" for _, path, access in routes if path.startswith(("/v1/tenants", "/metrics")))


def test_no_route_yields_to_a_missing_forged_or_lesser_key(platform, sample, routes):
    before, nobody = sample.everything(), platform.client("none")
    del nobody.http.headers["Authorization"]
    forged = [platform.client(client.key[:-1] + "x") for client in sample.clients.values()]
    for method, route, access in routes:
        if access == "open":
            assert sample.attempt(nobody, method, route).status_code == 200
            continue
        for client in (nobody, *forged):
            assert refusal(sample.attempt(client, method, route)) == (401, "unauthorized"), (method, route)
        lesser = [sample.clients[level] for level in LEVELS[1 : LEVELS.index(access)]]
        # The operator's key is for a tenant's routes only with the header that names one.
        for client in lesser + [platform.operator] * (access != "operator"):
            assert refusal(sample.attempt(client, method, route)) == (403, "forbidden"), (method, route)
    assert sample.everything() == before


def test_no_route_shows_or_changes_another_tenant_s_objects(platform, sample, routes):
    before, stranger = sample.everything(), platform.new_tenant()
    keys = {"manage": stranger.key, "run": stranger.send("POST", "/v1/keys", {"scope": "run"})["api_key"]}
    keys["token"] = stranger.send("POST", "/v1/calls")["token"]
    clients = [(level, platform.client(key, {"Midcall-Tenant": sample.owner.id})) for level, key in keys.items()]
    clients.append(("manage", platform.client(platform.operator.key, {"Midcall-Tenant": stranger.id})))

    # A PUT under a name of the tenant's choosing makes the stranger's own, so those come last.
    makes_own = [(method, route, access) for method, route, access in routes if method == "PUT" and "{name}" in route]
    for method, route, access in routes:
        for level, client in clients:
            if (
                "{" in route
                and LEVELS.index(level) >= LEVELS.index(access)
                and (method, route, access) not in makes_own
            ):
                assert refusal(sample.attempt(client, method, route)) == (404, "not_found"), (method, route, level)
    seen = [stranger.get(f"/v1/{path}") for path in (*LISTS, "stats")]
    seen.append(stranger.get("/v1/invocations", call_id=sample.ids["calls"]))
    seen.append(stranger.get("/v1/deliveries", webhook_id=sample.ids["webhooks"]))
    assert not [name for name in sample.ids.values() if name in json.dumps(seen)]
    for method, route, _ in makes_own:
        assert sample.attempt(stranger, method, route).status_code == 200
    assert sample.everything() == before


def test_the_least_key_that_a_route_names_opens_it(platform, sample, routes):
    clients = {**sample.clients, "operator": platform.operator}
    on_objects = [(method, route, access) for method, route, access in routes if "{" in route]

    def harm(entry):
        method, route, access = entry
        return access == "operator", method == "DELETE", "webhooks" in route or "calls" in route, route.endswith("/end")

    for method, route, access in sorted(on_objects, key=harm):
        assert sample.attempt(clients[access], method, route).is_success, (method, route)
