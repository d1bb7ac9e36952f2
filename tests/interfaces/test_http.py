"""Requests that are malformed, too large or too slow."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from rig import refusal
from stores import STORE


def test_a_wrong_route_or_method_is_named(tenant):
    assert refusal(tenant.http.get("/v1/call")) == (404, "not_found")
    response = tenant.http.put("/v1/calls")
    assert (refusal(response), response.headers["Allow"]) == ((405, "method_not_allowed"), "POST, GET")
    assert tenant.http.head("/readyz").status_code == 200


def test_a_body_has_a_size_and_a_depth(tenant):
    def metadata(size):
        return b'{"metadata":{"a":"' + b"x" * (size - 21) + b'"}}'

    assert tenant.http.post("/v1/calls", content=metadata(1 << 20)).status_code == 201
    for content in (metadata((1 << 20) + 1), metadata(5 << 20), iter([metadata(2 << 20)])):
        assert refusal(tenant.http.post("/v1/calls", content=content)) == (413, "too_large")
    for depth, status in ((62, 201), (63, 400), (100_000, 400)):
        nested = '{"metadata":{"a":' + "[" * depth + "]" * depth + "}}"
        assert tenant.http.post("/v1/calls", content=nested).status_code == status


@pytest.mark.parametrize(("path", "status"), [("/v1/calls", 401), ("/v1/call", 404), ("/healthz", 405)])
def test_a_connection_outlives_a_refusal_that_did_not_need_the_body(platform, path, status):
    def late_body():
        time.sleep(0.05)
        yield b"{}"

    with closing(HTTPConnection(urlsplit(platform.url).netloc)) as connection:
        for _ in range(2):
            connection.request("POST", path, late_body(), {"Content-Length": "2"})
            response = connection.getresponse()
            assert (response.status, bool(response.read())) == (status, True)


@pytest.mark.skipif(STORE != "sqlite", reason="takes 30 s, and does not depend on the store")
def test_slow_clients_are_dropped_and_delay_nobody(tenant):
    head = f"POST /v1/calls HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {tenant.key}\r\n"
    beginnings = ["", head, head + "\r\n", head + "Content-Length: 9\r\n\r\n{"]

    def heard_until_closed(beginning):
        with socket.create_connection(("127.0.0.1", urlsplit(tenant.url).port), timeout=50) as client:
            client.sendall(beginning.encode())
            return client.makefile("rb").read()[:12]

    with ThreadPoolExecutor(len(beginnings)) as pool:
        waiting = [pool.submit(heard_until_closed, beginning) for beginning in beginnings]
        time.sleep(0.2)
        tenant.start_call()
        assert not any(client.done() for client in waiting)
        assert [client.result() for client in waiting] == [b"", b"", b"HTTP/1.1 201", b"HTTP/1.1 408"]
