"""An edit keeps each secret where it was, or is refused. No mask is ever sent."""

import pytest
from rig import Endpoint, refusal
from signatures import signers

KEY = "MARK-abcdefgh1234"
OWN = {"name": "t", "secret": "signs", "headers": {"X-Api-Key": KEY}}


def edit(tenant, **change):
    shown = tenant.get("/v1/tools/t") | change
    return tenant.http.put("/v1/tools/t", json={name: value for name, value in shown.items() if value is not None})


def sent(tenant, endpoint):
    assert tenant.use("t")["status"] == "ok"
    return endpoint.requests[-1]


def in_body(body):
    return {"profile": "plain", "request": {"body": body}}


def test_a_tool_keeps_its_secrets_between_the_default_url_and_its_own(tenant, endpoint):
    tenant.send("PATCH", "/v1/settings", {"defaults": {"url": f"{endpoint.url}/usual"}})
    tenant.define(OWN)
    for url, path in [(f"{endpoint.url}/own", "/own"), (None, "/usual")]:
        assert edit(tenant, url=url).status_code == 200
        request = sent(tenant, endpoint)
        assert (request.path, request.headers["X-Api-Key"], signers(request, "signs")) == (path, KEY, ["signs"])


def test_a_tool_keeps_its_key_when_it_leaves_webhook_mode_for_the_same_origin(tenant, endpoint):
    tenant.send("PATCH", "/v1/settings", {"webhook_url": endpoint.url})
    tenant.define(OWN)
    assert edit(tenant, url=f"{endpoint.url}/own").status_code == 200
    assert sent(tenant, endpoint).headers["X-Api-Key"] == KEY


def test_a_tool_that_leaves_the_default_origin_leaves_its_secrets(tenant, endpoint):
    tenant.send("PATCH", "/v1/settings", {"defaults": {"url": endpoint.url}})
    tenant.define(OWN)
    with Endpoint() as other:
        assert edit(tenant, url=other.url).status_code == 200
        assert sent(tenant, other).headers["X-Api-Key"] is None


@pytest.mark.parametrize("at", [lambda url: {"defaults": {"url": url}}, lambda url: {"webhook_url": url}])
def test_settings_cannot_take_a_tool_s_own_key_to_another_origin(tenant, endpoint, at):
    tenant.define(OWN)
    tenant.send("PATCH", "/v1/settings", at(endpoint.url))
    tenant.send("PATCH", "/v1/settings", at(f"{endpoint.url}/v2"))
    with Endpoint() as other:
        response = tenant.http.patch("/v1/settings", json=at(other.url))
        assert refusal(response) == (400, "invalid_definition")
        assert sent(tenant, endpoint).headers["X-Api-Key"] == KEY
        assert not other.requests

        assert edit(tenant, secret=[], headers={"X-Api-Key": None}).status_code == 200
        tenant.send("PATCH", "/v1/settings", at(other.url))
        assert sent(tenant, other).headers["X-Api-Key"] is None


def test_a_key_in_a_url_of_the_settings_stays_with_its_origin(tenant, endpoint):
    tenant.define({"name": "t"})
    tenant.send("PATCH", "/v1/settings", {"webhook_url": f"{endpoint.url}/?key={KEY}"})
    tenant.send("PATCH", "/v1/settings", {"webhook_url": f"{endpoint.url}/v2?key=***"})
    with Endpoint() as other:
        assert refusal(tenant.http.patch("/v1/settings", json={"webhook_url": f"{other.url}/?key=***"}))[0] == 400
    assert sent(tenant, endpoint).target == f"/v2?key={KEY}"


@pytest.mark.parametrize(
    ("first", "change", "field"),
    [
        ({"headers": {"X-Api-Key": KEY}}, {"headers": {"X-Auth-Token": "***"}}, "headers.X-Auth-Token"),
        ({"headers": {"X-Api-Key": KEY}}, {"headers": {"X-Credential": "***"}}, "headers.X-Credential"),
        ({"headers": {"Authorization": KEY}}, {"headers": {"Authorization": "Bearer ***"}}, "headers.Authorization"),
        (in_body({"token": KEY}), in_body({"auth": {"token": "***"}}), "request.body.auth.token"),
        (in_body({"token": KEY}), in_body({"licence": "***"}), "request.body.licence"),
        (in_body([{"token": "first"}, {"token": KEY}]), in_body([{"token": "***"}]), "token"),
        ({"query_params": [{"key": "key", "value": KEY}]}, {"query_params": [{"key": "k", "value": "***"}]}, "value"),
        ({"headers": {"X-Api-Key": KEY}}, {"query_params": [{"key": "api_key", "value": "***"}]}, "query_params"),
        ({"headers": {"X-Api-Key": KEY}}, {"secret": "***"}, "secret"),
        (
            {"auth": {"type": "basic", "username": KEY}},
            {"auth": {"type": "basic", "username": "***", "password": "x"}},
            "auth.username",
        ),
    ],
)
def test_a_mask_that_stands_for_no_secret_is_refused(tenant, endpoint, first, change, field):
    tenant.define({"name": "t", "url": endpoint.url, **first})
    before = tenant.get("/v1/tools/t")
    response = edit(tenant, **change)
    assert refusal(response) == (400, "invalid_definition")
    assert field in response.json()["error"]["message"]
    assert tenant.get("/v1/tools/t") == before


def test_a_mask_is_refused_in_a_copy_in_the_settings_and_in_a_file(tenant, endpoint):
    tool = {"name": "t", "url": endpoint.url, "headers": {"Authorization": "Bearer ***"}}
    assert refusal(tenant.http.post("/v1/tools", json={**tool, "headers": {"X-Api-Key": "***"}}))[0] == 400
    assert refusal(tenant.http.patch("/v1/settings", json={"defaults": {"headers": tool["headers"]}}))[0] == 400
    assert refusal(tenant.http.put("/v1/definitions", json={"tools": [tool]}))[0] == 400


def test_stars_in_prose_are_no_mask(tenant, endpoint):
    body = {"text": "*** URGENT *** call back"}
    tenant.define({"name": "t", "url": endpoint.url, **in_body(body)})
    assert sent(tenant, endpoint).json() == body


def test_secrets_under_one_name_each_survive_an_edit(tenant, endpoint):
    listed = [{"key": "token", "value": "C"}, {"key": "Token", "value": "D"}, {"key": "token", "value": "E"}]
    tenant.define({"name": "t", "url": f"{endpoint.url}/?key=A&key=B", "query_params": listed})
    assert edit(tenant, description="Edited").status_code == 200
    assert sent(tenant, endpoint).target == "/?key=A&key=B&token=C&Token=D&token=E"
    assert refusal(edit(tenant, url=f"{endpoint.url}/?key=***"))[0] == 400


def test_a_new_user_name_is_not_replaced_by_the_key_that_stood_there(tenant, endpoint):
    tenant.define({"name": "t", "url": endpoint.url, "auth": {"type": "basic", "username": KEY}})
    response = edit(tenant, auth={"type": "basic", "username": "a", "password": "b"})
    assert response.json()["auth"]["username"] == "a"
    assert sent(tenant, endpoint).headers["Authorization"] == "Basic YTpi"


@pytest.mark.parametrize("at", [lambda url: {"defaults": {"url": url}}, lambda url: {"webhook_url": url}])
def test_a_key_under_defaults_does_not_follow_them_to_another_origin(tenant, endpoint, at):
    def patch(url, **headers):
        change = at(url)
        return tenant.http.patch(
            "/v1/settings", json=change | {"defaults": {**change.get("defaults", {}), "headers": headers}}
        )

    tenant.define({"name": "t"})
    assert patch(endpoint.url, token=KEY).is_success
    assert patch(f"{endpoint.url}/v2", token="***").is_success
    with Endpoint() as other:
        assert refusal(patch(other.url)) == refusal(patch(other.url, token="***")) == (400, "invalid_definition")
        assert refusal(patch(other.url, Token="another")) == refusal(patch(other.url, Token=None))
        assert sent(tenant, endpoint).headers["token"] == KEY
        assert patch(other.url, token="another").is_success
        assert sent(tenant, other).headers["token"] == "another"
    assert patch(endpoint.url, token=None).is_success
    assert sent(tenant, endpoint).headers["token"] is None


def test_a_client_secret_under_defaults_does_not_follow_to_another_issuer(tenant, endpoint):
    auth = {"type": "oauth2", "token_url": endpoint.url, "client_id": "c", "client_secret": KEY}
    tenant.send("PATCH", "/v1/settings", {"defaults": {"auth": auth}})
    with Endpoint() as other:
        moved = tenant.http.patch("/v1/settings", json={"defaults": {"auth": {"token_url": other.url}}})
    assert refusal(moved) == (400, "invalid_definition")


def test_secrets_under_one_name_are_not_paired_anew_by_a_change_of_order(tenant, endpoint):
    def logins(*pairs):
        return in_body({"logins": [{"user": user, "password": password} for user, password in pairs]})

    tenant.define(
        {"name": "t", "url": f"{endpoint.url}/?u=ann&key=A&u=bob&key=B", **logins(("ann", "A"), ("bob", "B"))}
    )
    assert refusal(edit(tenant, **logins(("bob", "***"), ("ann", "***"))))[0] == 400
    assert refusal(edit(tenant, url=f"{endpoint.url}/?u=bob&key=***&u=ann&key=***"))[0] == 400
    assert edit(
        tenant, url=f"{endpoint.url}/v2?u=ann&key=***&u=bob&key=***", **logins(("ann", "C"), ("bob", "***"))
    ).is_success
    request = sent(tenant, endpoint)
    assert request.target == "/v2?u=ann&key=A&u=bob&key=B"
    assert [login["password"] for login in request.json()["logins"]] == ["C", "B"]
