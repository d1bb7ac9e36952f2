"""`auth: {type: oauth2}` against an authorisation server made of oauthlib."""

import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote_plus

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from oauthlib import oauth2
from rig import midcall, wait_until
from stores import stored_bytes

CLIENT_ID, CLIENT_SECRET = "voice agent", "a secret: with + and % in it"
FIRST_REFRESH_TOKEN = "the-first-refresh-token"


class Provider(oauth2.RequestValidator):
    """The storage that oauthlib asks for, with `/token` and a protected `/orders`. A refresh token works once."""

    def __init__(self, endpoint):
        self.access_tokens = {}
        self.refresh_tokens = {FIRST_REFRESH_TOKEN}
        self.grants = []
        self.lifetime = 3600
        self.open = threading.Event()
        self.open.set()
        self._server = oauth2.Server(self, token_expires_in=lambda _: self.lifetime)
        endpoint.answers |= {"/token": self._token, "/orders": self._orders}

    def _token(self, request):
        self.open.wait()
        _, body, status = self._server.create_token_response(
            request.target, request.method, request.body.decode(), dict(request.headers)
        )
        return status, json.loads(body)

    def _orders(self, request):
        valid, _ = self._server.verify_request(request.target, request.method, None, dict(request.headers), ["orders"])
        return {"orders": ["A17"]} if valid else (401, {"error": "invalid_token"})

    def authenticate_client(self, request):
        given = [request.client_id, request.client_secret]
        if header := request.headers.get("Authorization"):
            # RFC 6749, section 2.3.1: each part is form-encoded.
            given = [unquote_plus(part) for part in base64.b64decode(header.split()[1]).decode().split(":")]
        request.client = SimpleNamespace(client_id=CLIENT_ID)
        return given == [CLIENT_ID, CLIENT_SECRET]

    def validate_grant_type(self, client_id, grant_type, client, request):
        return grant_type in ("client_credentials", "refresh_token")

    def get_default_scopes(self, client_id, request):
        return []

    def get_original_scopes(self, refresh_token, request):
        return ["orders", "profile"]

    def validate_scopes(self, client_id, scopes, client, request):
        return set(scopes) <= {"orders", "profile"}

    def validate_refresh_token(self, refresh_token, client, request):
        return refresh_token in self.refresh_tokens

    def save_bearer_token(self, token, request):
        self.grants.append(request.grant_type)
        self.access_tokens[token["access_token"]] = (request.scopes, time.monotonic() + token["expires_in"])
        if "refresh_token" in token:
            self.refresh_tokens = {token["refresh_token"]}

    def validate_bearer_token(self, token, scopes, request):
        granted, expires = self.access_tokens.get(token, ([], 0))
        return set(scopes) <= set(granted) and time.monotonic() < expires


@pytest.fixture
def provider(endpoint):
    return Provider(endpoint)


@pytest.fixture
def start(serve, endpoint, provider):
    def start(method="GET", **fields):
        auth = {"type": "oauth2", "token_url": f"{endpoint.url}/token", "scope": "orders profile"}
        auth |= {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, **fields}
        tool = {"name": "orders", "description": "Orders", "profile": "plain", "url": f"{endpoint.url}/orders"}
        return serve([tool | {"method": method, "auth": auth}])

    return start


def orders(server):
    return server.invoke(server.start_call(), "orders")


@pytest.mark.parametrize("client_auth", ["basic", "body"])
def test_client_credentials_give_one_token_for_many_calls(start, provider, endpoint, client_auth):
    server = start(client_auth=client_auth)
    assert [orders(server)["status"] for _ in range(3)] == ["ok"] * 3
    assert provider.grants == ["client_credentials"]
    assert ("Authorization" in endpoint.to("/token")[0].headers) == (client_auth == "basic")


def test_a_refused_client_sends_nothing(start, endpoint):
    result = orders(start(client_secret="not-the-client-secret"))
    assert (result["status"], result["error"]["code"], endpoint.to("/orders")) == ("error", "auth_failed", [])


def test_a_token_is_renewed_before_it_is_refused(start, provider, endpoint):
    provider.lifetime = 1
    server = start()
    orders(server)
    provider.lifetime = 3600
    time.sleep(1.1)
    endpoint.requests.clear()
    assert orders(server)["status"] == "ok"
    assert len(endpoint.to("/orders")) == 1


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_revoked_token_is_replaced_after_its_401(start, provider, endpoint, method):
    server = start(method)
    orders(server)
    provider.access_tokens.clear()
    assert orders(server)["status"] == "ok"
    assert (len(provider.grants), len(endpoint.to("/orders"))) == (2, 3)


def test_a_401_that_stays_renews_only_once(start, provider, endpoint):
    server = start()
    orders(server)
    endpoint.answers["/orders"] = (401, {})
    result = orders(server)
    assert (result["status"], result["http_status"]) == ("error", 401)
    assert (len(provider.grants), len(endpoint.to("/orders"))) == (2, 3)
    assert {orders(server)["http_status"] for _ in range(12)} == {401}
    assert len(provider.grants) < 5


def test_a_refusal_that_stays_is_not_asked_for_every_time(start, endpoint):
    server = start(client_secret="not-the-client-secret")
    assert {orders(server)["error"]["code"] for _ in range(12)} == {"auth_failed"}
    assert len(endpoint.to("/token")) < 5


def test_a_huge_answer_from_the_token_endpoint_is_not_read(start, endpoint):
    endpoint.answers["/token"] = {"access_token": "a-token-with-ballast", "ballast": [0] * 200_000}
    server = start()
    result = orders(server)
    assert (result["error"]["code"], endpoint.to("/orders")) == ("auth_failed", [])
    assert "over 256 KiB" in json.dumps(server.get(f"/v1/invocations/{result['id']}"))


def test_an_empty_refresh_token_does_not_replace_the_real_one(start, provider, endpoint):
    server, real = start(refresh_token=FIRST_REFRESH_TOKEN), endpoint.answers["/token"]

    def without_rotating(request):
        status, body = real(request)
        provider.refresh_tokens = {FIRST_REFRESH_TOKEN}
        return status, body | {"refresh_token": ""}

    endpoint.answers["/token"] = without_rotating
    orders(server)
    provider.access_tokens.clear()
    assert (orders(server)["status"], provider.grants) == ("ok", ["refresh_token"] * 2)


def test_a_token_endpoint_s_passing_failure_is_retried(start, endpoint):
    server, real, failures = start("POST"), endpoint.answers["/token"], [(503, {}), (502, {})]
    endpoint.answers["/token"] = lambda request: failures.pop() if failures else real(request)
    assert (orders(server)["status"], len(endpoint.to("/orders"))) == ("ok", 1)


def test_each_scope_of_one_refresh_token_has_its_own_access_token(serve, provider, endpoint):
    auth = {"type": "oauth2", "token_url": f"{endpoint.url}/token", "refresh_token": FIRST_REFRESH_TOKEN}
    auth |= {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    scopes = ["profile", "orders"]
    server = serve([{"name": name, "url": f"{endpoint.url}/{name}", "auth": auth | {"scope": name}} for name in scopes])
    assert [server.use(name)["status"] for name in scopes * 2] == ["ok"] * 4
    assert [granted for granted, _ in provider.access_tokens.values()] == [["profile"], ["orders"]]


@pytest.mark.parametrize("form", [serialization.PrivateFormat.PKCS8, serialization.PrivateFormat.TraditionalOpenSSL])
def test_a_service_account_signs_its_own_assertion(tenant, endpoint, form):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
    endpoint.answers["/token"] = {"access_token": "an-access-token", "expires_in": 3600}
    auth = {"type": "jwt_bearer", "token_url": f"{endpoint.url}/token", "issuer": "agent@project.example"}
    # The key is as it stands in a service account's JSON file.
    auth |= {"subject": "desk@clinic.example", "scope": "calendar", "private_key": pem.replace("\n", "\\n")}
    tenant.define({"name": "orders", "url": f"{endpoint.url}/orders", "auth": auth})
    assert [orders(tenant)["status"] for _ in range(2)] == ["ok", "ok"]

    [asked] = [dict(parse_qsl(request.body.decode())) for request in endpoint.to("/token")]
    assert asked["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    claims = jwt.decode(asked["assertion"], key.public_key(), ["RS256"], audience=auth["token_url"])
    assert [claims["iss"], claims["sub"], claims["scope"]] == [auth["issuer"], auth["subject"], "calendar"]
    assert endpoint.to("/orders")[1].headers["Authorization"] == "Bearer an-access-token"
    assert tenant.get("/v1/tools/orders")["auth"]["private_key"] == "***"


def test_a_live_scenario_s_report_hides_the_token_that_was_fetched(endpoint, tmp_path):
    endpoint.answers["/token"] = {"access_token": "an-access-token"}
    auth = {"type": "oauth2", "token_url": f"{endpoint.url}/token", "client_id": "desk", "client_secret": "a-secret"}
    (tmp_path / "tools.json").write_text(json.dumps({"name": "orders", "url": f"{endpoint.url}/orders", "auth": auth}))
    scenario = {"tools": "tools.json", "steps": [{"invoke": "orders", "expect": {"requests": []}}]}
    (tmp_path / "scenario.json").write_text(json.dumps(scenario))
    done = midcall("test", tmp_path / "scenario.json", "--live", "--allow", "127.0.0.1", status=1)
    assert '"authorization":"***"' in done.stdout
    assert endpoint.to("/orders")[0].headers["Authorization"] == "Bearer an-access-token"


def test_a_key_file_s_name_is_not_a_key(tmp_path):
    auth = {"type": "jwt_bearer", "token_url": "https://a.example", "issuer": "agent", "private_key": "key.pem"}
    (tmp_path / "tools.json").write_text(json.dumps({"name": "orders", "url": "https://a.example", "auth": auth}))
    done = midcall("check", tmp_path / "tools.json", status=1)
    assert "auth.private_key: this must be the PEM text" in done.stdout + done.stderr


def test_many_waiters_share_one_renewal(start, provider, endpoint):
    server = start(refresh_token=FIRST_REFRESH_TOKEN)
    orders(server)
    provider.access_tokens.clear()
    provider.open.clear()
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(orders, [server] * 8)
        wait_until(lambda: len(endpoint.to("/token")) > 1 and len(server.get("/v1/calls")["data"]) == 9)
        time.sleep(0.2)
        provider.open.set()
        assert [result["status"] for result in results] == ["ok"] * 8
    assert len(endpoint.to("/token")) == 2


def test_a_rotated_refresh_token_survives_a_crash_and_is_never_shown(start, provider):
    server = start(refresh_token=FIRST_REFRESH_TOKEN)
    for _ in range(3):
        assert orders(server)["status"] == "ok"
        assert FIRST_REFRESH_TOKEN not in provider.refresh_tokens
        shown = json.dumps([server.get("/v1/invocations"), server.get("/v1/tools")]).encode()
        stored = stored_bytes(server.database)
        assert stored
        for token in (*provider.refresh_tokens, *provider.access_tokens):
            assert token.encode() not in shown + stored
        provider.access_tokens.clear()
        server.restart()
    assert provider.grants == ["refresh_token"] * 3
