"""A database that stops answering without closing anything: it hangs, or its connections fall into a black hole."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from relay import relay
from rig import refusal, wait_until
from stores import STORE, postgres_database, psql

pytestmark = pytest.mark.skipif(STORE != "postgres", reason="runs with MIDCALL_TEST_STORE=postgres")
# Against waits of 10 s and more, so that a busy machine does not matter.
SOON = 5


class Link:
    """The way to the database. Connections that were opened before `silent_before` carry nothing."""

    silent_before = 0

    def go_silent(self):
        self.silent_before = float("inf")

    def wake(self):
        self.silent_before = 0

    def fail_over(self):
        """New connections work, and the old ones never do again."""
        self.silent_before = time.monotonic()


@pytest.fixture
def link():
    async def at_once(_reader, _writer):
        pass

    link = Link()
    with postgres_database() as link.direct_url:
        url = urlsplit(link.direct_url)
        with relay(at_once, url.hostname, url.port, lambda opened_at: opened_at < link.silent_before) as port:
            link.url = link.direct_url.replace(f":{url.port}/", f":{port}/")
            yield link
            link.wake()


@pytest.fixture
def node(link, serve, endpoint):
    quick = {"execution": {"timeout_ms": 2000}}
    once = {"effect": "once", "identity": [], "undone_by": []}
    tools = [{"name": "look", "effect": "read"}, {"name": "book", **once}]
    tools = [{**tool, **quick, "url": f"{endpoint.url}/{tool['name']}"} for tool in tools]
    return serve(tools, "--grace-seconds", "1", database=link.url)


def soon(work):
    start = time.monotonic()
    result = work()
    assert time.monotonic() - start < SOON
    return result


def attempt(node, call, name):
    return node.http.post(f"/v1/calls/{call}/invoke", json={"name": name})


@pytest.mark.parametrize("recover", [Link.wake, Link.fail_over])
def test_callers_are_refused_in_time_and_what_was_refused_is_never_sent(node, link, endpoint, recover):
    calls = [node.start_call() for _ in range(12)]
    link.go_silent()
    with ThreadPoolExecutor(24) as pool:
        asking = [(call, name) for call in calls for name in ("look", "book")]
        answers = soon(lambda: list(pool.map(lambda asked: attempt(node, *asked), asking)))
    assert {refusal(answer) for answer in answers} == {(503, "store_unavailable")}
    assert refusal(soon(lambda: node.http.post("/v1/calls"))) == (503, "store_unavailable")
    wait_until(lambda: node.http.get("/readyz").status_code == 503)
    recover(link)
    wait_until(lambda: node.http.get("/readyz").status_code == 200 and attempt(node, calls[0], "look").is_success)
    assert not endpoint.to("/book")
    for call in calls:
        booked = wait_until(lambda call=call: (answer := attempt(node, call, "book")).is_success and answer.json())
        assert (booked["status"], booked["replayed"]) == ("ok", False)
    assert len(endpoint.to("/book")) == len(calls)


def test_an_action_that_is_out_is_unknown_in_time_and_recorded_later(node, link, endpoint):
    def answer_as_the_database_goes(_request):
        link.go_silent()
        return {"number": 17}

    call, endpoint.answers["/book"] = node.start_call(), answer_as_the_database_goes
    assert soon(lambda: node.invoke(call, "book"))["status"] == "unknown"
    link.wake()
    wait_until(lambda: psql(link.direct_url, "SELECT status FROM midcall_invocations") == "ok")
    again = wait_until(lambda: (answer := attempt(node, call, "book")).is_success and answer.json())
    assert ('"number":17' in again["output"], len(endpoint.requests)) == (True, 1)


def test_sigterm_keeps_to_its_grace(node, link):
    call = node.start_call()
    link.go_silent()
    attempt(node, call, "book")
    node.process.terminate()
    soon(node.process.wait)


def test_a_node_that_has_lost_its_lease_does_not_try_an_action_again(link, serve, endpoint):
    def turn_away_as_the_database_goes(_request):
        link.go_silent()
        return 429, {}, {"Retry-After": "6"}

    endpoint.answers["/pay"] = turn_away_as_the_database_goes
    tool = {"name": "pay", "url": f"{endpoint.url}/pay", "execution": {"timeout_ms": 9000, "retry": "transient"}}
    node = serve([tool], database=link.url)
    assert node.use("pay")["status"] != "ok"
    assert len(endpoint.requests) == 1


def test_searches_that_hang_hold_up_no_call(serve):
    server = serve()
    call = server.start_call()
    locks = "SELECT count(*) FROM pg_locks WHERE relation = 'midcall_stats'::regclass AND granted"
    with (
        ThreadPoolExecutor(6) as pool,
        subprocess.Popen(["psql", "-Xq", server.database], stdin=subprocess.PIPE) as lock,
    ):
        lock.stdin.write(b"BEGIN; LOCK midcall_stats;\n")
        lock.stdin.flush()
        wait_until(lambda: psql(server.database, f"{locks} AND mode = 'AccessExclusiveLock'") == "1")
        searches = [pool.submit(server.http.get, "/v1/stats") for _ in range(6)]
        # One is refused only once every connection that it could use is taken.
        wait_until(lambda: any(search.done() for search in searches))
        assert server.http.post(f"/v1/calls/{call}/cancel", json={"tool_call_id": "unknown"}).status_code == 200
