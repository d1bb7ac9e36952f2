"""The example in docs/guards.md, through the binary: what the clinic gets, and what the model is told."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from manual import example
from rig import midcall, wait_until
from stores import STORE, stored_bytes

ANN = {"name": "Ann", "born": "1980-03-04"}
OFFERED = [f"2091-01-09T{hour}:00:00.000Z" for hour in range(15, 23)]
PAST = "2021-01-05T20:00:00.000Z"
TWO_PM = {"start": "2091-01-09T14:00"}


@pytest.fixture
def start(serve, endpoint, tmp_path):
    """Starts a node with the example's tools."""
    endpoint.answers["/patients"] = lambda request: {"patients": [ANN] if ANN["born"] in request.target else []}
    endpoint.answers["/slots"] = {"slots": [{"start": start} for start in [PAST, *OFFERED]], "diary": "MARK-diary"}
    endpoint.answers["/bookings"] = lambda request: request.json()["args"]

    def start(extra="", **options):
        file = tmp_path / "guards.yaml"
        file.write_text(example("guards.md", "yaml").replace("https://clinic.example", endpoint.url) + extra)
        return serve(file, env={"CLINIC_SECRET": "the-clinic-secret"}, **options)

    return start


@pytest.fixture
def server(start):
    return start()


def prepared_call(server, **fields):
    """A call in turn 1 whose caller is verified and has been offered the slots."""
    call = server.start_call(**fields)
    assert server.invoke(call, "verify_caller", ANN, turn=1)["status"] == "ok"
    assert server.invoke(call, "find_slots")["status"] == "ok"
    return call


def refused_by(server, result):
    """The guard that the log names."""
    assert result["status"] == "error", result
    return server.get(f"/v1/invocations/{result['id']}")["guard"]


def booked(endpoint):
    return [request.json()["args"]["start"] for request in endpoint.to("/bookings")]


def test_each_guard_stops_the_booking_in_turn_and_holds_across_crashes(server, endpoint):
    call = server.start_call()

    def book(start, turn):
        server.restart()
        return server.invoke(call, "book", {"start": start}, turn=turn)

    assert refused_by(server, book(TWO_PM["start"], 1)) == "after"
    server.invoke(call, "verify_caller", ANN)
    assert "2091-01-09T14:00:00-06:00" in server.invoke(call, "find_slots")["output"]
    invented = book("2091-01-09T14:30", 2)
    assert "2091-01-09T14:00:00-06:00" in invented["output"]
    assert "two hours' notice" in book(PAST, 2)["output"]
    question = json.loads(book(TWO_PM["start"], 2)["output"])["error"]["say"]
    assert question == "Shall I book Tuesday, January 9, 2091 at 2:00 PM for Ann?"
    assert booked(endpoint) == []
    assert json.loads(book("2091-01-09T20:00:00Z", 3)["output"]) == {"start": "2091-01-09T14:00:00-06:00"}
    assert "already_done" in book(TWO_PM["start"], 4)["output"]
    assert refused_by(server, book("2091-01-09T15:00", 4)) == "at_most"
    assert booked(endpoint) == ["2091-01-09T20:00:00.000Z"]


def test_a_failed_verification_takes_back_an_earlier_one(server, endpoint):
    call = prepared_call(server)
    server.invoke(call, "book", TWO_PM)
    assert "No such patient" in server.invoke(call, "verify_caller", ANN | {"born": "1999-09-09"}, turn=2)["output"]
    assert server.invoke(call, "book", TWO_PM)["status"] == "error"
    assert booked(endpoint) == []


@pytest.mark.parametrize("between", ["nothing", "silence", "cancel", "another_question", "another_patient"])
def test_a_yes_counts_only_for_a_question_that_stands(server, endpoint, between):
    call = prepared_call(server)
    server.invoke(call, "book", TWO_PM, tool_call_id="asked")
    if between == "cancel":
        server.send("POST", f"/v1/calls/{call}/cancel", {"tool_call_id": "asked"})
    if between == "another_question":
        server.invoke(call, "book", {"start": "2091-01-09T15:00"}, turn=2)
    if between == "another_patient":
        server.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": "Bob"}})
    result = server.invoke(call, "book", TWO_PM, turn=5 if between == "silence" else 4)
    assert (result["status"], len(booked(endpoint))) == (("ok", 1) if between == "nothing" else ("error", 0))


def test_a_question_with_a_gap_is_not_asked(server, endpoint):
    call = prepared_call(server)
    server.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": None}})
    codes = [server.invoke(call, "book", TWO_PM, turn=turn)["error"]["code"] for turn in (2, 3)]
    assert (codes, booked(endpoint)) == (["missing_variable"] * 2, [])


def test_a_call_without_turns_cannot_confirm(server, endpoint):
    call = server.start_call()
    for name, arguments in [("verify_caller", ANN), ("find_slots", {}), ("book", TWO_PM)]:
        result = server.invoke(call, name, arguments)
    assert (result["error"]["code"], refused_by(server, result)) == ("not_allowed", "confirm")
    assert booked(endpoint) == []


def test_a_guard_waits_for_the_tools_that_it_names(server, endpoint):
    call = server.start_call()
    release = endpoint.hold("/patients", {"patients": [ANN]})
    server.invoke(call, "find_slots", turn=1)
    with ThreadPoolExecutor() as pool:
        pool.submit(server.invoke, call, "verify_caller", ANN)
        wait_until(lambda: endpoint.to("/patients"))
        booking = pool.submit(server.invoke, call, "book", TWO_PM)
        with pytest.raises(TimeoutError):
            booking.result(0.2)
        release.set()
        assert booking.result()["error"]["code"] == "needs_confirmation"


@pytest.mark.parametrize("count", [1, 2] if STORE == "postgres" else [1])
def test_limits_and_questions_hold_under_parallel_invocations_on_any_node(start, endpoint, count):
    nodes = [start()]
    nodes += [start(database=nodes[0].database) for _ in range(1, count)]

    def at_once(call, name, all_arguments, turn):
        def invoke(index):
            return nodes[index % count].invoke(call, name, all_arguments[index], turn=turn)

        with ThreadPoolExecutor(len(all_arguments)) as pool:
            return [result["status"] for result in pool.map(invoke, range(len(all_arguments)))]

    at_once(nodes[0].start_call(), "verify_caller", [ANN | {"born": f"19{year}-01-01"} for year in range(50, 62)], 1)
    assert len(endpoint.to("/patients")) == 3

    call, every_slot = prepared_call(nodes[-1]), [{"start": start} for start in OFFERED]
    assert set(at_once(call, "book", every_slot, 2)) == {"error"}
    assert booked(endpoint) == []
    at_once(call, "book", every_slot * 2, 3)
    assert len(booked(endpoint)) == len(set(booked(endpoint))) == 3


def test_the_model_works_in_its_own_call_s_zone_and_language(server):
    zone = "Pacific/Kiritimati"
    call = prepared_call(server, timezone=zone, language="nl")
    days = {datetime.now(ZoneInfo(zone)).date().isoformat()}
    described = {tool["function"]["name"]: tool["function"] for tool in server.get(f"/v1/calls/{call}/tools")["tools"]}
    days.add(datetime.now(ZoneInfo(zone)).date().isoformat())
    assert described["find_slots"]["description"].split()[-1] in days
    assert "before you ask the caller" in described["book"]["description"]
    asked = server.invoke(call, "book", {"start": "2091-01-10T10:00"})
    assert "woensdag 10 januari 2091 om 10:00" in json.loads(asked["output"])["error"]["say"]
    assert server.http.post("/v1/calls", json={"timezone": "Mars/Olympus"}).status_code == 400


def test_the_clock_is_filled_in_outside_a_call_too(server):
    listed = server.send("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})["result"]["tools"]
    assert [tool["name"] for tool in listed] == ["find_slots"]
    exported = midcall("export", server.tools_file, env=server.env).stdout
    for text in (listed[0]["description"], exported):
        assert re.search(r"Today is \w+day \d{4}-\d\d-\d\d", text)


def test_events_and_metrics_name_the_guard_and_what_it_remembers_is_sealed(start, endpoint):
    server = start(f"webhooks: [{{url: '{endpoint.url}/events', tools: [book]}}]\nlog_content: false\n")
    server.invoke(prepared_call(server), "book", {"start": "2091-01-09T14:30"})
    [notice] = wait_until(lambda: endpoint.to("/events"))
    assert notice.json()["data"]["guard"] == "from"
    assert 'guard_refusals_total{guard="from"} 1' in server.operator.http.get("/metrics").text
    assert b"MARK-diary" not in stored_bytes(server.database)
