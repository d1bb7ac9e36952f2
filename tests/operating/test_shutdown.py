"""SIGTERM, a second process on one SQLite file, and a disk that is full."""

import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from rig import BINARY, TIMEOUT, refusal, wait_until


@pytest.fixture
def tools(endpoint):
    parameters = {"type": "object", "properties": {"slot": {"type": "integer"}}}
    once = {"effect": "once", "identity": ["slot"], "undone_by": []}
    return [
        {"name": "book", "url": f"{endpoint.url}/book", "parameters": parameters, **once},
        {"name": "look", "url": f"{endpoint.url}/look", "method": "GET"},
    ]


def try_booking(server, call, slot):
    return server.http.post(f"/v1/calls/{call}/invoke", json={"name": "book", "arguments": {"slot": slot}})


def statuses(server):
    return [(entry["name"], entry["status"]) for entry in server.get("/v1/invocations", limit=200)["data"]]


def test_sigterm_stops_intake_and_finishes_what_was_sent(serve, endpoint, tools):
    server, release = serve(tools), endpoint.hold("/book", {"number": 17})
    call = server.start_call()
    with ThreadPoolExecutor() as pool:
        booking = pool.submit(server.invoke, call, "book", {"slot": 1})
        wait_until(lambda: endpoint.to("/book"))
        server.process.terminate()
        wait_until(lambda: server.http.get("/readyz").status_code == 503)
        assert server.http.get("/healthz").status_code == 200
        for refused in try_booking(server, call, 2), server.http.post("/v1/calls", json={}):
            assert refusal(refused) == (503, "shutting_down")
        release.set()
        assert booking.result()["output"] == '{"number":17}'
    server.stop()
    server.restart()
    assert statuses(server) == [("book", "ok")]
    assert len(endpoint.requests) == 1


def test_sigterm_flushes_the_log(serve, tools):
    server = serve(tools)
    call = server.start_call()
    for _ in range(20):
        server.invoke(call, "look")
    server.stop()
    server.restart()
    assert statuses(server) == [("look", "ok")] * 20


def test_a_write_that_outlasts_the_grace_is_unknown_and_not_resent(serve, endpoint, tools):
    server, release = serve(tools, "--grace-seconds", "1"), endpoint.hold("/book", {})
    call = server.start_call()
    with ThreadPoolExecutor() as pool:
        booking = pool.submit(server.invoke, call, "book", {"slot": 1})
        wait_until(lambda: endpoint.to("/book"))
        server.stop()
        assert isinstance(booking.exception(), httpx.TransportError)
    release.set()
    server.restart()
    again = server.invoke(call, "book", {"slot": 1})
    assert (again["status"], again["error"]["code"], again["replayed"]) == ("unknown", "interrupted", True)
    assert len(endpoint.requests) == 1


def test_a_second_process_on_one_sqlite_file_refuses_to_start(serve, tools, tmp_path):
    server = serve(tools, database=tmp_path / "one.db")
    (tmp_path / "link.db").symlink_to(server.database)
    for name in "one.db", "link.db":
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--database", tmp_path / name]
        second = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
        assert second.returncode == 2
        assert "in use by another midcall process" in second.stderr
    assert server.invoke(server.start_call(), "book", {"slot": 1})["status"] == "ok"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can change another process's limits")
class TestFullDisk:
    """A limit on the size of files stands in for the disk, since mounting a small one needs root."""

    @pytest.fixture
    def server(self, serve, tools, tmp_path):
        # A write past the limit then fails as on a full disk, and does not kill the process. The mask is inherited.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
        try:
            return serve(tools, database=tmp_path / "midcall.db")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def limit(self, server, size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def test_writes_are_refused_unsent_until_there_is_room(self, server, endpoint):
        call = server.start_call()
        self.limit(server, 0)
        assert refusal(try_booking(server, call, 1)) == (503, "store_unavailable")
        assert server.http.get("/readyz").status_code == 503
        assert server.invoke(call, "look")["status"] == "ok"
        assert not endpoint.to("/book")

        self.limit(server, resource.RLIM_INFINITY)
        wait_until(lambda: server.http.get("/readyz").status_code == 200)
        assert not server.invoke(call, "book", {"slot": 1})["replayed"]
        assert statuses(server) == [("book", "ok"), ("look", "ok")]

    def test_a_result_that_cannot_be_stored_is_unknown_until_it_can(self, server, endpoint):
        call = server.start_call()
        endpoint.answers["/book"] = lambda _: self.limit(server, 0) or {"number": 17}
        assert server.invoke(call, "book", {"slot": 1})["status"] == "unknown"
        self.limit(server, resource.RLIM_INFINITY)
        assert '{"number":17}' in server.invoke(call, "book", {"slot": 1})["output"]
        assert len(endpoint.requests) == 1

    def test_a_disk_that_fills_slowly_loses_nothing(self, server, endpoint):
        call = server.start_call()
        self.limit(server, server.database.with_suffix(".db-wal").stat().st_size + 500_000)
        told = []
        while (answer := try_booking(server, call, len(told))).status_code == 200:
            told.append(answer.json())
            assert len(told) < 5000, "the disk never filled"
        assert (answer.status_code, len(endpoint.requests)) == (503, len(told))
        self.limit(server, resource.RLIM_INFINITY)
        wait_until(lambda: server.get(f"/v1/invocations/{told[-1]['id']}")["status"] == "ok")
        server.restart()
        assert {server.get(f"/v1/invocations/{result['id']}")["status"] for result in told} == {"ok"}
