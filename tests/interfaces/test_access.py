"""Every route of /openapi.json, with every key that should not open it."""

import json

import pytest
from estate import LISTS, Estate
from rig import refusal

LEVELS = ["open", "token", "run", "manage", "operator"]


@pytest.fixture
def routes(platform):
    paths = platform.get("/openapi.json")["paths"]
    found = [(method.upper(), path, about["x-access"]) for path in paths for method, about in paths[path].items()]
    assert len(found) > 40
    return found


@pytest.fixture
def estate(platform, endpoint):
    return Estate(platform, endpoint)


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


def test_no_route_yields_to_a_missing_forged_or_lesser_key(platform, estate, routes):
    before, nobody = estate.everything(), platform.client("none")
    del nobody.http.headers["Authorization"]
    forged = [platform.client(client.key[:-1] + "x") for client in estate.clients.values()]
    for method, route, access in routes:
        if access == "open":
            assert estate.attempt(nobody, method, route).status_code == 200
            continue
        for client in (nobody, *forged):
            assert refusal(estate.attempt(client, method, route)) == (401, "unauthorized"), (method, route)
        lesser = [estate.clients[level] for level in LEVELS[1 : LEVELS.index(access)]]
        # The operator's key is for a tenant's routes only with the header that names one.
        for client in lesser + [platform.operator] * (access != "operator"):
            assert refusal(estate.attempt(client, method, route)) == (403, "forbidden"), (method, route)
    assert estate.everything() == before


def test_no_route_shows_or_changes_another_tenant_s_objects(platform, estate, routes):
    before, stranger = estate.everything(), platform.new_tenant()
    keys = {"manage": stranger.key, "run": stranger.send("POST", "/v1/keys", {"scope": "run"})["api_key"]}
    keys["token"] = stranger.send("POST", "/v1/calls")["token"]
    clients = [(level, platform.client(key, {"Midcall-Tenant": estate.owner.id})) for level, key in keys.items()]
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
                assert refusal(estate.attempt(client, method, route)) == (404, "not_found"), (method, route, level)
    seen = [stranger.get(f"/v1/{path}") for path in (*LISTS, "stats")]
    seen.append(stranger.get("/v1/invocations", call_id=estate.ids["calls"]))
    seen.append(stranger.get("/v1/deliveries", webhook_id=estate.ids["webhooks"]))
    assert not [name for name in estate.ids.values() if name in json.dumps(seen)]
    for method, route, _ in makes_own:
        assert estate.attempt(stranger, method, route).status_code == 200
    assert estate.everything() == before


def test_the_least_key_that_a_route_names_opens_it(platform, estate, routes):
    clients = {**estate.clients, "operator": platform.operator}
    on_objects = [(method, route, access) for method, route, access in routes if "{" in route]

    def harm(entry):
        method, route, access = entry
        return access == "operator", method == "DELETE", "webhooks" in route or "calls" in route, route.endswith("/end")

    for method, route, access in sorted(on_objects, key=harm):
        assert estate.attempt(clients[access], method, route).is_success, (method, route)
