"""What an endpoint receives, and what the model is given back."""

import base64
import json

import pytest
from rig import Endpoint
from signatures import digest, signers, stamped

SLOT = {"type": "object", "properties": {"slot": {"type": "string"}}}


def test_an_audact_request_wraps_the_arguments_with_the_call(tenant, endpoint):
    parameters = {
        "type": "object",
        "properties": {"guests": {"type": "integer"}, "phone": {"const": "{{from_number}}"}},
    }
    tenant.define({"name": "reserve", "url": f"{endpoint.url}/tables", "secret": "s3cret", "parameters": parameters})
    fields = {"from_number": "+3120", "direction": "outbound", "vars": {"vip": True}, "metadata": {"line": 4}}
    call = tenant.send("POST", "/v1/calls", fields)
    result = tenant.invoke(call["id"], "reserve", '{"guests": "4", "phone": "+1"}', turn=3)

    [request] = endpoint.requests
    context = {"call_id": call["uuid"], "tenant_id": tenant.id, "turn": 3, "jurisdiction": "", "direction": "outbound"}
    context |= {"vars": {"vip": True}, "metadata": {"line": 4}}
    body = {"name": "reserve", "args": {"guests": 4, "phone": "+3120"}, "call": context}
    assert request.body.decode() == json.dumps(body, sort_keys=True, separators=(",", ":"))
    assert request.headers["X-Signature"] == digest("s3cret", request.body)
    assert signers(request, "s3cret") == ["s3cret"]
    assert (result["status"], json.loads(result["output"]), result["attempts"]) == ("ok", {"ok": True}, 1)


def test_a_thunderphone_get_is_signed_with_the_tenant_s_secret_over_its_query(tenant, endpoint):
    tenant.send("PATCH", "/v1/settings", {"webhook_secret": "tenant-wide"})
    function = {"name": "free", "parameters": SLOT}
    tenant.define({"type": "function", "function": function, "endpoint": {"url": f"{endpoint.url}/f", "method": "get"}})
    tenant.use("free", {"slot": "9 + 1"}, number=77)

    [request] = endpoint.requests
    assert (request.target, request.body) == ("/f?slot=9%20%2B%201", b"")
    assert request.headers["X-ThunderPhone-Call-ID"] == "77"
    time, signatures = stamped(request.headers["X-ThunderPhone-Signature-V2"])
    assert signatures == [digest("tenant-wide", time, "GET", request.target, "")]


def test_a_tool_with_no_url_goes_to_the_webhook_once_there_is_one(tenant, endpoint):
    tenant.define({"name": "hold", "parameters": SLOT})
    assert tenant.use("hold")["error"]["code"] == "no_endpoint"

    tenant.send("PATCH", "/v1/settings", {"webhook_url": f"{endpoint.url}/all", "webhook_secret": "tenant-wide"})
    tenant.use("hold", {"slot": "noon"}, number=1, from_number="+3120")
    tenant.use("hold", number=2, channel="web", origin_domain="shop.test")

    phone, web = endpoint.to("/all")
    data = {"tool_name": "hold", "arguments": {"slot": "noon"}, "call_id": 1, "from_number": "+3120", "to_number": None}
    assert phone.json() == {"type": "telephony.tool", "data": data}
    data = {"tool_name": "hold", "arguments": {}, "call_id": 2, "origin_domain": "shop.test"}
    assert web.json() == {"type": "web.tool", "data": data}
    assert web.headers["X-ThunderPhone-Signature"] == digest("tenant-wide", web.body)


def test_a_response_s_variable_feeds_later_requests_until_a_lookup_finds_none(tenant, endpoint):
    found = [{"name": "member", "json_path": "hits.0.id"}]
    tenant.define(
        {"name": "find", "method": "GET", "url": f"{endpoint.url}/find", "response_vars": found},
        {"name": "points", "method": "GET", "url": endpoint.url + "/members/{{member}}"},
    )
    call = tenant.start_call()
    endpoint.answers["/find"] = {"hits": [{"id": "a/1"}]}
    assert tenant.invoke(call, "find")["vars"] == {"member": "a/1"}
    tenant.invoke(call, "points")
    assert endpoint.requests[-1].target == "/members/a%2F1"

    endpoint.answers["/find"] = {"hits": []}
    tenant.invoke(call, "find")
    assert tenant.invoke(call, "points")["error"]["code"] == "missing_variable"
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize(
    ("auth", "target", "headers"),
    [
        ({"type": "bearer", "token": "{{secrets.crm}}"}, "/", {"Authorization": "Bearer from-settings"}),
        (
            {"type": "basic", "username": "zoë", "password": "a:b"},
            "/",
            {"Authorization": "Basic " + base64.b64encode("zoë:a:b".encode()).decode()},
        ),
        ({"type": "api_key", "name": "X-Pass", "value": "k1"}, "/", {"X-Pass": "k1"}),
        ({"type": "api_key", "in": "query", "name": "pass", "value": "k&1"}, "/?pass=k%261", {"Authorization": None}),
    ],
)
def test_credentials(tenant, endpoint, auth, target, headers):
    tenant.send("PATCH", "/v1/settings", {"secrets": {"crm": "from-settings"}})
    tenant.define({"name": "get", "profile": "plain", "method": "GET", "url": endpoint.url, "auth": auth})
    tenant.use("get")
    [request] = endpoint.requests
    assert (request.target, {name: request.headers[name] for name in headers}) == (target, headers)


def test_select_and_hide_shape_the_output_but_not_the_variables(tenant, endpoint):
    endpoint.answers["/"] = {"session": "s-9", "orders": [{"number": 1, "margin": 0.4}, {"number": 2, "margin": 0.1}]}
    response = {"select": ["orders"], "hide": ["$.orders[*].margin"]}
    found = [{"name": "session", "json_path": "session"}]
    tenant.define({"name": "orders", "url": endpoint.url, "response": response, "response_vars": found})
    result = tenant.use("orders")
    assert json.loads(result["output"]) == {"orders": [{"number": 1}, {"number": 2}]}
    assert result["vars"] == {"session": "s-9"}


@pytest.mark.parametrize(
    ("body", "status"),
    [({"ok": False}, "error"), ({"errors": ["no stock"]}, "error"), ({"ok": True, "errors": []}, "ok")],
)
def test_fail_when_judges_a_200_and_is_not_retried(tenant, endpoint, body, status):
    endpoint.answers["/"] = body
    rules = [{"path": "ok", "equals": False}, {"path": "errors"}]
    tenant.define({"name": "order", "url": endpoint.url, "response": {"fail_when": rules}})
    assert tenant.use("order")["status"] == status
    assert len(endpoint.requests) == 1


def test_a_307_within_the_origin_is_followed_and_signed_afresh(tenant, endpoint):
    endpoint.answers["/old"] = (307, {}, {"Location": "/new?v=2"})
    tenant.define({"name": "book", "url": f"{endpoint.url}/old", "secret": "s3cret"})
    assert tenant.use("book")["status"] == "ok"
    first, second = endpoint.requests
    assert (second.method, second.target, second.body) == ("POST", "/new?v=2", first.body)
    assert signers(second, "s3cret") == ["s3cret"]


def test_another_origin_is_visited_only_when_asked_and_is_told_nothing(tenant, endpoint):
    with Endpoint() as other:
        endpoint.answers["/"] = (302, {}, {"Location": f"{other.url}/result"})
        other.answers["/result"] = {"row": 12}
        tool = {"url": endpoint.url, "secret": "s3cret", "auth": {"type": "bearer", "token": "t0ken"}}
        tenant.define({"name": "stays", **tool}, {"name": "follows", "execution": {"follow_redirects": True}, **tool})

        stayed = tenant.use("stays")
        assert (stayed["status"], stayed["error"]["code"], other.requests) == ("unknown", "redirected", [])
        assert json.loads(tenant.use("follows")["output"]) == {"row": 12}
        [request] = other.requests
        assert (request.method, request.body) == ("GET", b"")
        assert not {"authorization", "x-signature", "midcall-signature"} & {name.lower() for name in request.headers}


def test_each_hop_of_a_redirect_passes_the_address_check(tenant, endpoint):
    with Endpoint("127.0.0.2") as barred:
        endpoint.answers["/"] = (302, {}, {"Location": barred.url})
        tenant.define({"name": "get", "method": "GET", "url": endpoint.url, "execution": {"follow_redirects": True}})
        assert tenant.use("get")["error"]["code"] == "blocked_address"
        assert barred.connections == 0
