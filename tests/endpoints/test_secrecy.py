"""A marker in every kind of secret and sensitive value is looked for in everything that midcall gives out or keeps."""

import base64
import json
import re
import socket
import threading
import uuid

import pytest
from rig import ENCRYPTION_KEY, TIMEOUT, Endpoint, midcall, wait_until
from stores import stored_bytes

CARD = {
    "type": "object",
    "properties": {"card": {"type": "string", "pattern": "^MARK"}, "amount": {"type": "integer"}},
    "required": ["card"],
}
FAILURES = ("ok", "refused", "broken", "moved", "late", "unreachable", "barred")


def marks(*texts):
    text = "\n".join(text.decode("latin-1") if isinstance(text, bytes) else text for text in texts)
    return set(re.findall(r"MARK-[a-z_-]+", text))


def echo(request):
    """Gives back all that it was sent, and what a careless server knows besides."""
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    return {
        "target": request.target,
        "headers": dict(request.headers),
        "login": base64.b64decode(credential).decode().partition(":")[2] if scheme == "Basic" else None,
        "body": request.body.decode(),
        "expected": ["MARK-signing", "MARK-tenant-wide"],
    }


@pytest.fixture
def deadline_passed():
    """`/late` answers once this is set."""
    return threading.Event()


@pytest.fixture
def urls(endpoint, deadline_passed):
    """For each way that a request can end, a URL that ends so."""
    endpoint.answers |= {
        "/ok": echo,
        "/refused": lambda request: (403, echo(request)),
        "/broken": lambda request: (500, echo(request)),
        "/moved": lambda request: (301, echo(request), {"Location": f"{barred.url}{request.target}"}),
        "/late": lambda request: deadline_passed.wait(TIMEOUT) and echo(request),
        "/token": {"access_token": "MARK-access-token", "token_type": "Bearer", "refresh_token": "MARK-next-refresh"},
        "/no-token": lambda request: (400, {"error": "invalid_client", "error_description": json.dumps(echo(request))}),
    }
    with Endpoint("127.0.0.2") as barred, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        elsewhere = {"barred": barred.url, "unreachable": f"http://127.0.0.1:{unheard.getsockname()[1]}"}
        yield {name: f"{elsewhere.get(name, endpoint.url)}/{name}" for name in FAILURES}


def limits(failure):
    return {"retry": "never", "timeout_ms": 1500 if failure == "late" else 20000}


def with_secrets(urls, endpoint):
    oauth = {"type": "oauth2", "client_id": "voice", "client_secret": "MARK-client", "refresh_token": "MARK-refresh"}
    credentials = {
        "bearer": {"type": "bearer", "token": "MARK-bearer"},
        "basic": {"type": "basic", "username": "voice", "password": "MARK-password"},
        "query": {"type": "api_key", "in": "query", "name": "pass", "value": "MARK-query-key"},
        "oauth": {**oauth, "token_url": f"{endpoint.url}/token"},
        "no_token": {**oauth, "token_url": f"{endpoint.url}/no-token?key=MARK-token-url", "client_auth": "body"},
    }
    common = {
        "secret": ["MARK-signing", "MARK-older"],
        "headers": {"X-Api-Key": "MARK-header", "X-Shop": "{{secrets.shop}}", "Cookie": "MARK-cookie"},
        "query_params": [{"key": "sig", "mode": "const", "value": "MARK-parameter"}],
        "response_vars": [{"name": "seen", "json_path": "target"}],
    }
    tools = [
        {
            "name": f"{kind}_{failure}",
            "url": f"{url}?token=MARK-url",
            "auth": auth,
            "execution": limits(failure),
            **common,
        }
        for kind, auth in credentials.items()
        for failure, url in urls.items()
        if kind == "bearer" or failure in ("ok", "refused")
    ]
    tools.append({"name": "webhook_mode"})
    tools.append({"name": "vapi", "profile": "vapi", "secret": "MARK-vapi-secret", "url": urls["refused"]})
    settings = {"webhook_secret": "MARK-tenant-wide", "secrets": {"shop": "MARK-named"}}
    settings["webhook_url"] = f"{urls['ok']}?token=MARK-webhook-url"
    webhooks = [
        {"url": f"{endpoint.url}/events?key=MARK-events-url", "secret": "MARK-events"},
        {"url": f"{urls['unreachable']}?key=MARK-dead-url", "profile": "audact", "secret": "MARK-events"},
    ]
    return settings, tools, webhooks


def watched(serve, endpoint, file=None):
    flags = ["--log-level", "debug", "--log-invocations", "--otlp-endpoint", endpoint.url]
    return serve(file, *flags)


def everything_shown(server, endpoint):
    """Stops the server."""
    wait_until(lambda: not any(entry["attempts"] == 0 for entry in server.get("/v1/deliveries", limit=200)["data"]))
    lists = ("calls", "invocations", "deliveries", "tools", "webhooks", "settings", "stats", "keys")
    shown = [json.dumps(server.get(f"/v1/{path}", limit=200)) for path in lists]
    shown += [server.operator.http.get("/metrics").text, stored_bytes(server.database)]
    server.stop()
    told = endpoint.to("/events") + endpoint.to("/v1/traces")
    assert {request.path for request in told} == {"/events", "/v1/traces"}
    return [*shown, server.printed(), stored_bytes(server.database), *(request.body for request in told)]


@pytest.mark.parametrize("source", ["file", "api"])
def test_no_secret_is_shown_or_stored_however_a_request_ends(serve, endpoint, urls, deadline_passed, source):
    settings, tools, webhooks = with_secrets(urls, endpoint)
    server = watched(serve, endpoint, {**settings, "tools": tools, "webhooks": webhooks} if source == "file" else None)
    answers = []
    if source == "api":
        answers += [server.send("PATCH", "/v1/settings", settings), server.define(*tools)]
        answers += [server.send("POST", "/v1/webhooks", webhook) for webhook in webhooks]
    call = server.send("POST", "/v1/calls")
    results = [server.invoke(call["id"], tool["name"]) for tool in tools]
    codes = {result["error"]["code"] for result in results if result["error"]}
    assert codes == {"http_error", "redirected", "timeout", "connect_failed", "blocked_address", "auth_failed"}
    deadline_passed.set()
    wait_until(lambda: server.get("/v1/invocations", name="bearer_late", status="ok")["data"])

    assert {"MARK-named", "MARK-access-token", "MARK-url"} <= marks(
        *(f"{r.target}{r.headers}" for r in endpoint.requests)
    )
    shown = [json.dumps([answers, results]), *everything_shown(server, endpoint)]
    assert marks(*shown) == set()
    keys = (server.key, server.operator.key, call["token"], ENCRYPTION_KEY)
    assert not [key for key in keys for text in shown if (key.encode() if isinstance(text, bytes) else key) in text]


def test_the_command_shows_no_secret(tmp_path, endpoint, urls):
    settings, tools, _ = with_secrets(urls, endpoint)
    file = tmp_path / "tools.json"
    file.write_text(json.dumps({**settings, "tools": tools}))
    runs = [midcall("call", file, tool["name"], "--dry-run") for tool in tools]
    assert endpoint.connections == 0
    runs += [midcall("call", file, name, "--allow", "127.0.0.1", status=1) for name in ("basic_refused", "no_token_ok")]
    runs.append(midcall("check", file, status=1))
    assert marks(*(run.stdout + run.stderr for run in runs)) == set()


FAULTY = [
    {"name": "t", "secret": {"MARK": "MARK-shape"}},
    {"name": "t", "secret": "MARK-braces{{oops}}"},
    {"name": "t", "url": "http://user:MARK-userinfo@127.0.0.1:port/"},
    {"name": "t", "url": "127.0.0.1/?token=MARK-no-scheme"},
    {"name": "t", "headers": {"Authorization": ["MARK-list"]}},
    {"name": "t", "headers": "Authorization: MARK-line"},
    {"name": "t", "auth": "MARK-bare"},
    {"name": "t", "auth": {"type": "bearer", "tokn": "MARK-misspelt"}},
    {"name": "t", "tls": {"cert": "MARK-cert", "key": "MARK-private-key"}},
]


def test_a_fault_in_a_definition_does_not_quote_its_secrets(tenant, endpoint, tmp_path):
    faulty = [{"url": endpoint.url, **tool} for tool in FAULTY]
    responses = [tenant.http.post("/v1/tools", json=tool) for tool in faulty]
    responses.append(tenant.http.patch("/v1/settings", json={"secrets": "MARK-not-a-map"}))
    responses.append(tenant.http.post("/v1/webhooks", json={"url": endpoint.url, "secret": "whsec_MARK-no-base"}))
    assert {response.status_code for response in responses} == {400}
    shown = [response.text for response in responses]
    for text in (json.dumps(faulty), "name: t\nsecret: MARK-yaml: [\n", 'name: t\nsecret: "MARK-open\n'):
        (tmp_path / "tools.yaml").write_text(text)
        shown.append(midcall("check", tmp_path / "tools.yaml", status=1).stderr)
    assert marks(*shown) == set()


def test_sensitive_values_reach_the_endpoint_and_the_model_and_nothing_else(serve, endpoint, urls, deadline_passed):
    endpoint.answers |= {
        "/ok": lambda request: {"sent": request.body.decode(), "account": {"pin": "MARK-answered"}},
        "/broken": lambda request: (500, {"sent": request.body.decode(), "account": {"pin": "MARK-answered"}}),
        "/refused": lambda request: (403, f"no such card in {request.target} {request.body.decode()}"),
        "/late": lambda request: deadline_passed.wait(TIMEOUT) and {"sent": request.body.decode()},
        "/moved": (301, {}, {"Location": urls["barred"]}),
    }
    guarded = {"parameters": CARD, "sensitive": ["card", "account.pin"]}
    once = {"effect": "once", "identity": ["card"], "undone_by": [], **guarded}
    once["response_vars"] = [{"name": "pin", "json_path": "account.pin"}]
    tools = [{"name": name, "url": url, "execution": limits(name), **once} for name, url in urls.items()]
    tools += [
        {"name": "in_query", "method": "GET", "url": urls["refused"], "execution": limits(""), **guarded},
        {"name": "in_path", "method": "GET", "url": endpoint.url + "/cards/{card}", **guarded},
        {"name": "background", "url": urls["ok"], "execution": {"background": True}, **guarded},
        {"name": "uses_pin", "url": urls["refused"] + "?p={{pin}}", "execution": limits("")},
    ]
    hidden = {"type": "object", "properties": {"code": {"type": "string", "const": "{{keypad}}"}}}
    tools.append({"name": "typed", "url": urls["ok"], "parameters": hidden, "sensitive": ["code", "account.pin"]})
    server = watched(serve, endpoint, {"tools": tools, "webhooks": [{"url": f"{endpoint.url}/events"}]})
    call, card = server.start_call(), {"card": "MARK-card", "amount": 5}

    first, repeat = (server.invoke(call, "ok", card) for _ in range(2))
    assert marks(first["output"]) == marks(repeat["output"]) == {"MARK-card", "MARK-answered"}
    assert json.loads(repeat["output"])["already_done"]
    assert not server.invoke(call, "ok", {"card": "MARK-another"})["replayed"]
    results = {tool["name"]: server.invoke(call, tool["name"], card) for tool in tools[:-1]}
    assert endpoint.to("/refused")[-1].target == "/refused?p=MARK-answered"
    for wrong in ({"card": "x MARK-pattern"}, {"card": ["MARK-list", 1]}, {"crad": "MARK-key"}, '{"card": "MARK-cut'):
        assert server.invoke(call, "ok", wrong)["error"]["code"] == "invalid_arguments"
    server.invoke(call, "no_such_tool", card)
    settled = {"status": "ok", "output": {"charged": "MARK-card", "account": {"pin": "MARK-settled"}}}
    assert marks(json.dumps(server.send("POST", f"/v1/invocations/{results['broken']['id']}/settle", settled))) == set()
    deadline_passed.set()
    wait_until(lambda: server.get("/v1/invocations", name="late", status="ok")["data"])

    keyed = server.start_call(vars={"keypad": "MARK-keyed"})
    server.invoke(keyed, "uses_pin")
    server.send("PATCH", f"/v1/calls/{keyed}", {"vars": {"keypad": "MARK-keyed-again", "pin": 1}})
    assert all("MARK-keyed-again" in server.invoke(keyed, name)["output"] for name in ("typed", "uses_pin"))
    assert marks(*everything_shown(server, endpoint)) == set()


def test_an_erased_call_is_gone_from_the_api_and_from_the_store(platform, tenant, endpoint):
    marker, note = uuid.uuid4().hex, {"type": "object", "properties": {"note": {"type": "string"}}}
    tenant.define(
        *({"name": name, "method": name, "url": endpoint.url, "parameters": note} for name in ("GET", "POST"))
    )
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/events"})
    for call, said in ((tenant.start_call(id="kept"), "other"), (tenant.start_call(from_number=marker), marker)):
        results = [tenant.invoke(call, name, {"note": said * 200}) for name in ("GET", "POST")]
    wait_until(lambda: len(tenant.get("/v1/deliveries", status="delivered")["data"]) == 4)
    assert marker.encode() in stored_bytes(platform.database)

    tenant.send("DELETE", f"/v1/calls/{call}")
    assert marker.encode() not in stored_bytes(platform.database)
    assert {tenant.http.get(f"/v1/invocations/{result['id']}").status_code for result in results} == {404}
    assert [len(tenant.get(f"/v1/{path}")["data"]) for path in ("calls", "invocations", "deliveries")] == [1, 2, 2]
