"""TLS to endpoints and to PostgreSQL, and the way out through a proxy."""

import base64
import ssl
from urllib.parse import urlsplit

import certificates
import pytest
from relay import relay
from rig import ENCRYPTION_KEY, Endpoint, midcall, wait_until
from stores import STORE, postgres_database

ONCE = {"method": "GET", "execution": {"retry": "never"}}


@pytest.fixture
def tls(tmp_path):
    certificates.issue(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    return context


def test_https_needs_a_certificate_from_the_system_the_operator_or_the_tool(tenant, serve, tls, tmp_path):
    with Endpoint(tls=tls) as secure:
        tool, authority = {"name": "t", "url": secure.url, **ONCE}, tmp_path / "ca.pem"
        tenant.define(tool, {**tool, "name": "own_ca", "tls": {"ca": authority.read_text()}})
        assert (tenant.use("t")["error"]["code"], secure.requests) == ("connect_failed", [])
        assert "TLS" in tenant.get("/v1/invocations")["data"][0]["attempt_log"][0]["error"]
        assert tenant.use("own_ca")["status"] == "ok"
        assert serve([tool], "--ca-file", authority).use("t")["status"] == "ok"


def test_tools_and_notices_leave_through_the_proxy_after_the_address_check(serve, tls, tmp_path):
    heads = []

    async def greet(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")

    with Endpoint(tls=tls) as secure, Endpoint("127.0.0.2") as barred, relay(greet, *secure.server_address) as port:
        tools = [{"name": "open", "url": secure.url, **ONCE}, {"name": "barred", "url": barred.url, **ONCE}]
        flags = ["--proxy", f"http://voice:p%40ss@127.0.0.1:{port}", "--ca-file", tmp_path / "ca.pem"]
        server = serve({"tools": tools, "webhooks": [{"url": f"{secure.url}/events"}]}, *flags)
        assert server.use("open")["status"] == "ok"
        assert server.use("barred")["error"]["code"] == "blocked_address"
        wait_until(lambda: len(secure.to("/events")) == 2)
        server.stop()
    assert {head.split()[1] for head in heads} == {f"127.0.0.1:{secure.server_port}"}
    assert (len(heads), barred.connections) == (secure.connections, 0)
    assert all(base64.b64encode(b"voice:p@ss").decode() in head for head in heads)


def test_traces_reach_a_collector_over_https_or_the_log_says_why_not(serve, tls, tmp_path):
    with Endpoint(tls=tls) as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-team=voice"}
        trusting, wary = serve(None, "--ca-file", tmp_path / "ca.pem", env=env), serve(env=env)
        for server in (trusting, wary):
            server.use("any")
            server.stop()
    assert [request.headers["x-team"] for request in collector.to("/v1/traces")] == ["voice"]
    assert ["not reaching the collector" in server.printed() for server in (trusting, wary)] == [False, True]


def test_proxy_variables_are_ignored(endpoint, serve):
    with Endpoint() as proxy:
        env = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), proxy.url) | {"NO_PROXY": "", "no_proxy": ""}
        server = serve([{"name": "t", "url": endpoint.url}], "--otlp-endpoint", endpoint.url, env=env)
        assert server.use("t")["status"] == "ok"
        server.stop()
    assert (proxy.connections, len(endpoint.to("/v1/traces"))) == (0, 1)


@pytest.mark.skipif(STORE != "postgres", reason="needs PostgreSQL")
def test_postgresql_over_tls_is_verified(endpoint, serve, tls, tmp_path):
    async def greet(reader, writer):
        assert await reader.readexactly(8) == (8).to_bytes(4) + (80877103).to_bytes(4), "an SSLRequest comes first"
        writer.write(b"S")
        await writer.start_tls(tls)

    with postgres_database() as url:
        plain = urlsplit(url)
        with relay(greet, plain.hostname, plain.port or 5432) as port:
            front = plain._replace(netloc=f"{plain.username}:{plain.password}@127.0.0.1:{port}").geturl()
            trusting = f"?sslmode=verify-full&sslrootcert={tmp_path / 'ca.pem'}"
            for distrusted in (front + "?sslmode=require", front.replace("127.0.0.1", "localhost") + trusting):
                start = ("serve", "--database", distrusted, "--listen=127.0.0.1:0", "--exit-with-stdin")
                said = midcall(*start, env={"MIDCALL_ENCRYPTION_KEY": ENCRYPTION_KEY}, status=2).stderr
                assert "certificate" in said
                assert f":{plain.password}@" not in said
            server = serve([{"name": "t", "url": endpoint.url}], database=front + trusting)
            assert server.use("t")["status"] == "ok"
            server.stop()
