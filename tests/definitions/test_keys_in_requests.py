"""A key reaches the endpoint wherever its API wants it, and is shown nowhere."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest
from rig import Endpoint, midcall, refusal, wait_until

KEY = "MARK&<k3y>"
FUNCTION_KEY = "MARK" + "aZ09_-" * 8 + "=="


@pytest.fixture
def apply(tenant, tmp_path):
    def apply(content, **env):
        (tmp_path / "tools.json").write_text(json.dumps(content))
        env["MIDCALL_API_KEY"] = tenant.key
        return midcall("apply", tmp_path / "tools.json", "--url", tenant.url, env=env).stdout

    return apply


def all_that_is_shown(tenant):
    wait_until(lambda: tenant.get("/v1/invocations")["data"])
    lists = ["tools", "settings", "webhooks", "invocations", "deliveries"]
    return json.dumps([tenant.get(f"/v1/{name}") for name in lists])


def write_back(tenant, name):
    """Edits a tool as the console does."""
    tenant.send("PUT", f"/v1/tools/{name}", tenant.get(f"/v1/tools/{name}") | {"description": "Edited"})


def test_apply_keeps_the_environment_out_of_the_api_and_the_log(apply, tenant, endpoint):
    file = {
        "defaults": {"profile": "plain", "headers": {"X-Shop": "${SHOP}"}},
        "tools": [
            {"name": "in_path", "url": "${BASE}/hook/${HOOK}?v=${HOOK}", "headers": {"X-Pass": "${HOOK}"}},
            {"name": "whole", "url": "${WHOLE}"},
        ],
        "webhooks": [{"url": "${BASE}/events/${HOOK}"}],
    }
    env = {"BASE": endpoint.url, "HOOK": "MARK-hook", "SHOP": "MARK-shop", "WHOLE": f"{endpoint.url}/catch/MARK-zap"}
    apply(file, **env)
    assert apply(file, **env) == ""
    write_back(tenant, "in_path")
    write_back(tenant, "whole")
    assert {tenant.use(name)["status"] for name in ("in_path", "whole")} == {"ok"}

    [in_path], [whole] = endpoint.to("/hook/MARK-hook"), endpoint.to("/catch/MARK-zap")
    assert (in_path.target, in_path.headers["X-Pass"]) == ("/hook/MARK-hook?v=MARK-hook", "MARK-hook")
    assert whole.headers["X-Shop"] == "MARK-shop"
    wait_until(lambda: endpoint.to("/events/MARK-hook"))
    assert "MARK" not in all_that_is_shown(tenant)
    assert tenant.get("/v1/tools/in_path")["url"] == endpoint.url + "/hook/${HOOK}?v=${HOOK}"


def test_an_applied_value_can_be_changed_but_not_sent_elsewhere(apply, tenant, endpoint):
    file = {"timezone": "${ZONE}", "tools": [{"name": "hook", "url": "${BASE}/${HOOK}"}]}
    env = {"ZONE": "Europe/Paris", "BASE": endpoint.url}
    apply(file, **env, HOOK="first")
    assert apply(file, **env, HOOK="second") == "changed tool hook: environment\n"
    with Endpoint() as other:
        assert refusal(tenant.http.put("/v1/tools/hook", json={"url": other.url + "/${HOOK}"}))[0] == 400
    endpoint.answers["/second"] = {"shop": "second"}
    assert json.loads(tenant.use("hook")["output"]) == {"shop": "second"}
    assert tenant.get("/v1/settings")["timezone"] == "Europe/Paris"


def test_a_key_in_a_query_is_known_by_its_name_and_a_voucher_is_not_one(tenant, endpoint):
    url = f"{endpoint.url}/run?code={FUNCTION_KEY}&hapikey=MARK-hubspot&pwd=MARK-password"
    listed = [{"key": "code", "value": FUNCTION_KEY}]
    tenant.define(
        {"name": "run", "url": url},
        {"name": "listed", "url": f"{endpoint.url}/run", "query_params": listed},
        {"name": "redeem", "url": f"{endpoint.url}/run?code=SUMMER2030"},
    )
    endpoint.answers["/run"] = lambda request: dict(parse_qsl(urlsplit(request.target).query))
    write_back(tenant, "run")
    write_back(tenant, "listed")
    echoed = [json.loads(tenant.use(name)["output"])["code"] for name in ("run", "listed", "redeem")]
    assert echoed == ["***", "***", "SUMMER2030"]
    assert endpoint.requests[0].target == url.removeprefix(endpoint.url)
    assert parse_qsl(urlsplit(endpoint.requests[1].target).query) == [("code", FUNCTION_KEY)]
    assert "MARK" not in all_that_is_shown(tenant)


@pytest.mark.parametrize(
    ("request_", "sent"),
    [
        ({"body": {"auth": [{"api_key": KEY}]}}, '{"auth":[{"api_key":"MARK&<k3y>"}]}'),
        ({"body": {"licence": "{{secrets.crm}}"}}, '{"licence":"MARK&<k3y>"}'),
        ({"body": {"password": KEY}, "encoding": "form"}, "password=MARK%26%3Ck3y%3E"),
        ({"body": "<key>{{secrets.crm}}</key>", "encoding": "xml"}, "<key>MARK&amp;&lt;k3y&gt;</key>"),
    ],
)
def test_a_key_in_a_body_is_sent_and_never_shown(tenant, endpoint, request_, sent):
    if "secrets" in json.dumps(request_):
        tenant.send("PATCH", "/v1/settings", {"secrets": {"crm": KEY}})
    tenant.define({"name": "send", "url": endpoint.url, "profile": "plain", "request": request_})
    write_back(tenant, "send")
    endpoint.answers["/"] = (403, {"error": f"{KEY} has expired"})
    assert "*** has expired" in tenant.use("send")["output"]
    assert [request.body.decode() for request in endpoint.requests] == [sent]
    assert "MARK" not in all_that_is_shown(tenant)


@pytest.mark.parametrize("encoding", ["json", "form"])
@pytest.mark.parametrize(("written", "key"), [("{{k|MARK-fallback}}", "MARK-fallback"), (918273645546, "918273645546")])
def test_a_fallback_or_a_number_in_a_body_s_secret_field_is_a_key(tenant, endpoint, encoding, written, key):
    request = {"body": {"password": written, "shop": "Leeds"}, "encoding": encoding}
    tenant.define({"name": "send", "url": endpoint.url, "profile": "plain", "request": request})
    write_back(tenant, "send")
    endpoint.answers["/"] = (403, {"error": f"{key} has expired"})
    assert "*** has expired" in tenant.use("send")["output"]
    assert key in endpoint.requests[0].body.decode()
    assert key not in all_that_is_shown(tenant)
    assert "Leeds" in tenant.get("/v1/invocations")["data"][0]["request"]["body"]


def test_so_is_a_fallback_in_a_header(tenant, endpoint):
    tenant.define({"name": "send", "url": endpoint.url, "headers": {"X-Api-Key": "{{k|MARK-fallback}}"}})
    endpoint.answers["/"] = (403, {"error": "MARK-fallback has expired"})
    assert "*** has expired" in tenant.use("send")["output"]


def test_a_record_s_key_and_a_dollar_sign_in_a_body_are_data(tenant, endpoint):
    body = {"project": {"key": "HELPDESK"}, "price": "${amount}", "token": "{amount}"}
    parameters = {"properties": {"amount": {"type": "string"}}}
    tenant.define(
        {"name": "file", "url": endpoint.url, "profile": "plain", "parameters": parameters, "request": {"body": body}}
    )
    endpoint.answers["/"] = lambda request: request.json()
    echoed = json.loads(tenant.use("file", {"amount": "12"})["output"])
    assert echoed == {"project": {"key": "HELPDESK"}, "price": "$12", "token": "12"}
    assert tenant.get("/v1/tools/file")["request"]["body"] == body


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_key_in_a_hidden_argument_is_a_secret(tenant, endpoint, method):
    parameters = {"properties": {"api_key": {"const": KEY}, "shop": {"const": "Leeds"}}}
    tenant.define({"name": "send", "url": endpoint.url, "method": method, "profile": "plain", "parameters": parameters})
    write_back(tenant, "send")
    endpoint.answers["/"] = (403, {"error": f"{KEY} has expired"})
    assert "*** has expired" in tenant.use("send")["output"]
    assert "MARK" in endpoint.requests[0].target + endpoint.requests[0].body.decode()
    assert "MARK" not in all_that_is_shown(tenant)
    assert tenant.get("/v1/invocations")["data"][0]["arguments"] == {"api_key": "***", "shop": "Leeds"}


def test_a_key_inside_a_hidden_argument_is_a_secret(tenant, endpoint):
    login = {"user": "desk", "password": KEY}
    parameters = {"properties": {"login": {"const": login}}}
    tenant.define({"name": "send", "url": endpoint.url, "profile": "plain", "parameters": parameters})
    write_back(tenant, "send")
    endpoint.answers["/"] = (403, {"error": f"{KEY} has expired"})
    assert "*** has expired" in tenant.use("send")["output"]
    assert endpoint.requests[0].json() == {"login": login}
    assert "MARK" not in all_that_is_shown(tenant)


def test_a_hidden_key_is_not_read_back_from_the_keywords_beside_it(tenant, endpoint):
    key = {"type": "string", "const": KEY, "enum": [KEY], "default": KEY, "examples": [KEY]}
    parameters = {"properties": {"api_key": key, "max_token": {"const": 5}, "page_token": {"const": "first"}}}
    tenant.define({"name": "send", "url": endpoint.url, "profile": "plain", "parameters": parameters})
    shown = parameters["properties"] | {"api_key": {"type": "string", "const": "***"}}
    assert tenant.get("/v1/tools/send")["parameters"]["properties"] == shown
    write_back(tenant, "send")
    tenant.use("send")
    assert endpoint.requests[0].json() == {"api_key": KEY, "max_token": 5, "page_token": "first"}
    assert "MARK" not in all_that_is_shown(tenant)
    assert tenant.get("/v1/invocations")["data"][0]["arguments"] == endpoint.requests[0].json() | {"api_key": "***"}


def test_a_hidden_key_that_a_sequence_gives_to_a_step_is_not_logged(tenant, endpoint):
    send = {"name": "send", "url": endpoint.url, "profile": "plain", "parameters": {"properties": {"login": {}}}}
    steps = [{"tool": "send", "arguments": {"login": "{api_key}"}}]
    tenant.define(send, {"name": "both", "parameters": {"properties": {"api_key": {"const": KEY}}}, "steps": steps})
    endpoint.answers["/"] = {"got": KEY}
    result = tenant.use("both")
    assert (result["status"], "MARK" in result["output"]) == ("ok", False)
    assert endpoint.requests[0].json() == {"login": KEY}
    assert "MARK" not in all_that_is_shown(tenant)
