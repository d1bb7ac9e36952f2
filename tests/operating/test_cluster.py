"""Two real processes over one PostgreSQL database. The soak kills them under load; these are the directed cases."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from load.fleet import own_postgres
from rig import wait_until
from stores import STORE, postgres_database

pytestmark = pytest.mark.skipif(STORE != "postgres", reason="runs with MIDCALL_TEST_STORE=postgres")
SLOT = {"slot": 1}


@pytest.fixture
def tools(endpoint):
    def tool(name, **fields):
        parameters = {"type": "object", "properties": {"slot": {"type": "integer"}}}
        return {"name": name, "url": f"{endpoint.url}/{name}", "parameters": parameters, **fields}

    booking = [{"name": "booking", "json_path": "number"}]
    return [
        tool("book", effect="once", identity=["slot"], undone_by=[], response_vars=booking),
        tool("brief", effect="once", identity=["slot"], undone_by=[], execution={"timeout_ms": 8000}),
        tool("pay"),
        tool("look", effect="read"),
        tool("mail", execution={"background": True}),
    ]


@pytest.fixture
def database():
    with postgres_database() as url:
        yield url


@pytest.fixture
def nodes(database, serve, tools):
    return serve(tools, database=database), serve(tools, database=database)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(16) as pool:
        yield pool


def seconds_until(condition):
    start = time.monotonic()
    wait_until(condition)
    return time.monotonic() - start


def status(node, call):
    return node.get("/v1/invocations", call_id=call)["data"][-1]["status"]


def test_the_next_request_on_another_node_sees_the_variables(nodes, endpoint):
    call = nodes[0].start_call()
    for number in range(20):
        one, other = nodes[number % 2], nodes[1 - number % 2]
        endpoint.answers["/book"] = {"number": number}
        one.invoke(call, "book", {"slot": number})
        one.send("PATCH", f"/v1/calls/{call}", {"vars": {"own": number}})
        other.invoke(call, "look")
        assert endpoint.requests[-1].json()["call"]["vars"] == {"booking": number, "own": number}


def test_a_background_result_reaches_a_stream_on_another_node(nodes, endpoint):
    endpoint.answers["/mail"] = {"posted": True}
    call = nodes[0].start_call()
    with nodes[1].http.stream("GET", f"/v1/calls/{call}/events") as stream:
        assert nodes[0].invoke(call, "mail", SLOT)["status"] == "pending"
        data = next(line for line in stream.iter_lines() if line.startswith("data:"))
    assert json.loads(data.removeprefix("data:"))["output"] == '{"posted":true}'


@pytest.mark.parametrize(("tool", "fields"), [("book", {}), ("pay", {"tool_call_id": "a"})])
def test_a_write_through_two_nodes_at_once_goes_out_once(nodes, endpoint, pool, tool, fields):
    for count in range(1, 21):
        call = nodes[0].start_call()
        results = [one.result() for one in [pool.submit(node.invoke, call, tool, SLOT, **fields) for node in nodes * 4]]
        assert {(result["status"], result["id"]) for result in results} == {("ok", results[0]["id"])}
        assert len(endpoint.requests) == count


def test_a_changed_tool_reaches_the_other_node_within_a_second(nodes, endpoint):
    call = nodes[0].start_call()

    def reaches(path):
        nodes[1].invoke(call, "moving")
        return endpoint.to(path)

    for path in "/old", "/new":
        tool = {"name": "moving", "url": endpoint.url + path, "method": "GET"}
        nodes[0].send("PUT", "/v1/tools/moving", tool)
        assert seconds_until(lambda path=path: reaches(path)) < 1


def test_a_revoked_key_fails_on_the_other_node_within_a_second(nodes):
    key = nodes[0].send("POST", "/v1/keys", {"scope": "manage"})

    def answer():
        return nodes[1].http.get("/v1/tools", headers={"Authorization": f"Bearer {key['api_key']}"}).status_code

    assert answer() == 200
    nodes[0].send("DELETE", f"/v1/keys/{key['id']}")
    assert seconds_until(lambda: answer() == 401) < 1


@pytest.mark.parametrize(("route", "body"), [("cancel", {"tool_call_id": "a"}), ("end", None)])
def test_a_cancel_or_the_end_drops_a_read_on_the_other_node_within_a_second(nodes, endpoint, pool, route, body):
    call, release = nodes[0].start_call(), endpoint.hold("/look", {})
    reading = pool.submit(nodes[0].invoke, call, "look", tool_call_id="a")
    wait_until(lambda: endpoint.requests)
    nodes[1].send("POST", f"/v1/calls/{call}/{route}", body)
    assert seconds_until(reading.done) < 1
    assert reading.result()["error"]["code"] == "cancelled"
    release.set()


def test_a_dead_nodes_write_is_unknown_within_ten_seconds(nodes, endpoint, pool):
    call, release = nodes[0].start_call(), endpoint.hold("/book", {})
    pool.submit(nodes[0].invoke, call, "book", SLOT)
    wait_until(lambda: endpoint.requests)
    nodes[0].kill()
    repeat = pool.submit(nodes[1].invoke, call, "book", SLOT)
    assert seconds_until(lambda: status(nodes[1], call) == "unknown") < 10
    assert (repeat.result()["status"], repeat.result()["error"]["code"]) == ("unknown", "interrupted")
    assert len(endpoint.requests) == 1
    release.set()


def test_a_repeat_is_answered_although_one_before_it_is_left_on_a_dead_node(database, serve, tools, endpoint, pool):
    book, _, pay, *_ = tools
    tools = [book | {"undone_by": ["pay"], "execution": {"timeout_ms": 3000}}, pay]
    doomed, lasting = serve(tools, database=database), serve(tools, database=database)
    call, release = lasting.start_call(), endpoint.hold("/pay", (404, {}))
    lasting.invoke(call, "book", SLOT)
    undoing = pool.submit(lasting.invoke, call, "pay", SLOT)
    wait_until(lambda: endpoint.to("/pay"))
    pool.submit(doomed.invoke, call, "book", SLOT)
    wait_until(lambda: len(lasting.get("/v1/invocations", call_id=call)["data"]) == 3)
    doomed.kill()
    release.set()
    assert undoing.result()["status"] == "error"
    assert "already_done" in lasting.invoke(call, "book", SLOT)["output"]
    assert len(endpoint.to("/book")) == 1


def test_a_node_taken_for_dead_still_records_its_answer(nodes, endpoint, pool):
    call, release = nodes[0].start_call(), endpoint.hold("/book", {"number": 17})
    booking = pool.submit(nodes[0].invoke, call, "book", SLOT)
    wait_until(lambda: endpoint.requests)
    nodes[0].process.send_signal(signal.SIGSTOP)
    try:
        assert nodes[1].invoke(call, "book", SLOT)["status"] == "unknown"
    finally:
        release.set()
        nodes[0].process.send_signal(signal.SIGCONT)
    assert booking.result()["status"] == "ok"
    assert json.loads(nodes[1].invoke(call, "book", SLOT)["output"])["result"] == {"number": 17}
    assert len(endpoint.requests) == 1


def test_a_node_taken_for_dead_that_then_dies_leaves_nobody_waiting(nodes, endpoint, pool):
    call, release = nodes[0].start_call(), endpoint.hold("/brief", {})
    booking = pool.submit(nodes[0].invoke, call, "brief", SLOT)
    wait_until(lambda: endpoint.requests)
    nodes[0].process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: status(nodes[1], call) == "unknown")
    finally:
        nodes[0].process.send_signal(signal.SIGCONT)
    assert booking.result()["status"] == "unknown"
    nodes[0].kill()
    # A repeat that waited in vain for the late answer would have made no attempt, and one that is told has the first's.
    wait_until(lambda: nodes[1].invoke(call, "brief", SLOT)["attempts"] == 1)
    release.set()


def test_while_the_database_is_away_nothing_is_sent_and_no_answer_is_lost(serve, tools, endpoint, pool):
    with own_postgres() as postgres:
        nodes = [serve(tools, database=postgres.url) for _ in range(2)]
        call, release = nodes[0].start_call(), endpoint.hold("/book", {"number": 17})
        booking = pool.submit(nodes[0].invoke, call, "book", SLOT)
        wait_until(lambda: endpoint.requests)
        postgres.crash()
        release.set()
        assert booking.result()["status"] == "unknown"
        for node in nodes:
            assert node.http.post(f"/v1/calls/{call}/invoke", json={"name": "pay"}).status_code == 503
            assert node.http.get("/readyz").status_code == 503
        postgres.start()
        wait_until(lambda: all(node.http.get("/readyz").status_code == 200 for node in nodes))
        wait_until(lambda: status(nodes[1], call) == "ok")
        assert nodes[1].get(f"/v1/calls/{call}")["vars"] == {"booking": 17}
        assert len(endpoint.requests) == 1
