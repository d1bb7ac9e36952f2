"""`steps`: several tools as one, which says how far it got and goes on from there."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from diary import NINE, TEN, Diary, logged, output, sent, verdict

BOOK = {"tool": "book", "arguments": {"start": "{start}"}}
CANCEL_OLD = {"tool": "cancel", "arguments": {"number": "{old}"}}
TEXT = {"tool": "text", "arguments": {"booking": "{{booking}}"}}
MOVE_TO_NINE = {**NINE, "old": 7}
REFUSED = (409, {})


def sequence(name, *steps, **fields):
    return {"name": name, "parameters": {"type": "object"}, "steps": steps, **fields}


def tools(diary, **book):
    sequences = [sequence("move", BOOK, CANCEL_OLD), sequence("book_and_text", BOOK, TEXT)]
    return [*diary.tools(**book), diary.tool("text"), *sequences]


def statuses(result):
    return [(step["name"], step["status"]) for step in output(result)["steps"]]


def paths(endpoint):
    return [request.path for request in endpoint.requests]


@pytest.fixture
def diary(tenant, endpoint):
    diary = Diary(endpoint)
    diary.bookings = [{"number": 7, "start": "08:00"}]
    tenant.define(*tools(diary))
    return diary


@pytest.fixture
def call(tenant):
    return tenant.start_call()


def test_each_step_has_the_variables_of_those_before_it(tenant, endpoint, diary, call):
    result = tenant.invoke(call, "book_and_text", NINE)
    assert output(result)["steps"] == [
        {"name": "book", "status": "ok", "output": {"number": 101, **NINE}},
        {"name": "text", "status": "ok", "output": {"ok": True}},
    ]
    assert endpoint.to("/text")[0].json() == result["vars"] == {"booking": 101}
    assert logged(tenant, call, "book")[0]["parent_id"] == result["id"]


def test_neither_the_whole_nor_a_step_is_done_again(tenant, endpoint, diary, call):
    tenant.invoke(call, "book_and_text", NINE)
    assert verdict(tenant.invoke(call, "book_and_text", NINE)) == "already_done"
    assert verdict(tenant.invoke(call, "book", NINE)) == "already_done"
    assert paths(endpoint) == ["/book", "/text"]


def test_the_old_booking_stays_if_the_new_one_is_refused(tenant, endpoint, diary, call):
    endpoint.answers["/book"] = REFUSED
    result = tenant.invoke(call, "move", MOVE_TO_NINE)
    assert (result["status"], verdict(result), statuses(result)) == ("error", "http_error", [("book", "error")])
    assert diary.starts() == ["08:00"]


def test_a_booking_made_before_does_not_count_as_the_new_one(tenant, diary, call):
    tenant.invoke(call, "book", NINE)
    result = tenant.invoke(call, "move", {**NINE, "old": 101})
    assert (result["status"], verdict(result)) == ("error", "already_done")
    assert diary.starts() == ["08:00", "09:00"]


def test_half_done_is_said_and_a_repeat_does_the_rest(tenant, endpoint, diary, call):
    endpoint.answers["/cancel"] = REFUSED
    half = tenant.invoke(call, "move", MOVE_TO_NINE)
    assert (half["status"], verdict(half)) == ("unknown", "partly_done")
    assert statuses(half) == [("book", "ok"), ("cancel", "error")]

    endpoint.answers["/cancel"] = diary.cancel
    assert statuses(tenant.invoke(call, "move", MOVE_TO_NINE)) == [("book", "ok"), ("cancel", "ok")]
    assert diary.starts() == ["09:00"]


def test_nothing_follows_a_step_in_doubt_until_that_is_settled(tenant, endpoint, diary, call):
    diary.losing = {"/book"}
    assert [verdict(tenant.invoke(call, "move", MOVE_TO_NINE)) for _ in range(2)] == ["partly_done"] * 2
    assert paths(endpoint) == ["/book"]

    tenant.send("POST", f"/v1/invocations/{logged(tenant, call, 'book')[0]['id']}/settle", {"status": "ok"})
    assert verdict(tenant.invoke(call, "move", MOVE_TO_NINE)) == "ok"
    assert diary.starts() == ["09:00"]


def test_a_sequence_inside_another_goes_on_from_its_own_step(tenant, endpoint, diary, call):
    inner = {"tool": "book_and_text", "arguments": {"start": "{start}"}}
    tenant.define(*tools(diary), sequence("outer", inner, CANCEL_OLD))
    endpoint.answers["/text"] = REFUSED
    assert verdict(tenant.invoke(call, "outer", MOVE_TO_NINE)) == "partly_done"

    endpoint.answers["/text"] = {}
    assert verdict(tenant.invoke(call, "outer", MOVE_TO_NINE)) == "ok"
    assert paths(endpoint) == ["/book", "/text", "/text", "/cancel"]


def test_a_sequence_can_be_done_again_once_its_booking_is_cancelled(tenant, diary, call):
    tenant.invoke(call, "book_and_text", NINE)
    tenant.invoke(call, "cancel", {"number": 101})
    assert tenant.invoke(call, "book_and_text", NINE)["vars"] == {"booking": 102}


def test_a_step_keeps_its_own_guard(tenant, diary, call):
    tenant.define(*tools(diary, guard={"after": ["list"], "at_most": 1}))
    assert verdict(tenant.invoke(call, "book_and_text", NINE)) == "not_allowed"
    tenant.invoke(call, "list")
    assert verdict(tenant.invoke(call, "book_and_text", NINE)) == "ok"
    assert verdict(tenant.invoke(call, "book", TEN)) == "not_allowed"
    assert diary.starts() == ["08:00", "09:00"]


def test_every_question_is_asked_before_any_step_is_sent(tenant, endpoint, diary, call):
    book, cancel, *others = tools(diary, guard={"confirm": "Book {start}?"})
    tenant.define(book, {**cancel, "guard": {"confirm": "Cancel {number}?"}}, *others)
    asked = tenant.invoke(call, "move", MOVE_TO_NINE, turn=1)
    assert output(asked)["error"]["say"] == "Book 09:00? Cancel 7?"
    assert verdict(tenant.invoke(call, "move", MOVE_TO_NINE, turn=1)) == "needs_confirmation"
    assert paths(endpoint) == []

    assert verdict(tenant.invoke(call, "move", MOVE_TO_NINE, turn=2)) == "ok"
    assert diary.starts() == ["09:00"]


def test_a_steps_secrets_stay_out_of_its_parents_output_and_entry(tenant, endpoint, diary, call):
    endpoint.answers["/pay"] = {"receipt": "r-1", "risk": "high"}
    pay = diary.tool("pay", sensitive=["card"], response={"hide": ["$.risk"]})
    tenant.define(pay, sequence("check_out", {"tool": "pay", "arguments": {"card": "{digits}"}}))
    result = tenant.invoke(call, "check_out", {"digits": "4000111122223333"})
    assert output(result)["steps"][0]["output"] == {"receipt": "r-1"}
    assert endpoint.to("/pay")[0].json() == {"card": "4000111122223333"}
    assert "4000111122223333" not in json.dumps(tenant.get("/v1/invocations"))


def test_a_sequence_that_has_acted_is_finished_although_the_caller_hangs_up(tenant, endpoint, diary, call):
    release = endpoint.hold("/book", {"number": 101})
    with ThreadPoolExecutor() as pool:
        moving = pool.submit(tenant.invoke, call, "move", MOVE_TO_NINE)
        sent(endpoint, "/book")
        tenant.send("POST", f"/v1/calls/{call}/end")
        release.set()
    assert statuses(moving.result()) == [("book", "ok"), ("cancel", "ok")]


def test_a_batch_waits_for_the_variable_that_a_step_sets(tenant, endpoint, diary, call):
    note = diary.tool("note", parameters={"type": "object", "properties": {"booking": {"const": "{{booking}}"}}})
    tenant.define(*tools(diary), note)
    uses = [
        {"type": "tool_use", "id": "a", "name": "book_and_text", "input": NINE},
        {"type": "tool_use", "id": "b", "name": "note", "input": {}},
    ]
    tenant.send("POST", f"/v1/calls/{call}/invoke", {"role": "assistant", "content": uses}, format="anthropic")
    assert endpoint.to("/note")[0].json() == {"booking": 101}
