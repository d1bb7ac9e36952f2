"""`steps`: several tools as one, which says how far it got and goes on from there."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from diary import ANN, NINE, TEN, Diary, logged, output, sent, verdict
from rig import wait_until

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


def test_moving_a_booking_from_before_the_call_is_done_once(tenant, endpoint, diary, call):
    verdicts = [verdict(tenant.invoke(call, "move", MOVE_TO_NINE)) for _ in range(3)]
    assert verdicts == ["ok", "already_done", "already_done"]
    assert paths(endpoint) == ["/book", "/cancel"]


def test_one_new_booking_replaces_one_old_one(tenant, endpoint, diary, call):
    diary.bookings = [{"number": 7, "start": "08:00"}, {"number": 8, "start": "08:30"}]
    endpoint.answers["/cancel"] = (404, {})
    assert verdict(tenant.invoke(call, "move", {**NINE, "old": 6})) == "partly_done"
    endpoint.answers["/cancel"] = diary.cancel
    assert verdict(tenant.invoke(call, "move", MOVE_TO_NINE)) == "ok"
    assert tenant.invoke(call, "move", {**NINE, "old": 8})["status"] == "error"
    assert diary.starts() == ["08:30", "09:00"]


def test_a_sequence_never_cancels_the_booking_that_it_counts_on(tenant, endpoint, diary, call):
    endpoint.answers["/cancel"] = (404, {})
    tenant.invoke(call, "move", {**NINE, "old": 6})
    endpoint.answers["/cancel"] = diary.cancel
    tenant.invoke(call, "move", {**NINE, "old": 101})
    assert diary.starts() == ["08:00", "09:00"]


def test_a_moved_booking_stands_in_the_next_call(tenant, diary):
    tenant.define(*tools(diary, across_calls={"by": "{{patient}}"}))
    tenant.use("move", MOVE_TO_NINE, vars=ANN)
    assert verdict(tenant.use("book", NINE, vars=ANN)) == "already_done"


def test_a_lost_cancellation_casts_no_doubt_on_the_step_before_it(tenant, endpoint, diary, call):
    diary.losing = {"/cancel"}
    assert verdict(tenant.invoke(call, "move", MOVE_TO_NINE)) == "partly_done"
    diary.losing = set()
    assert verdict(tenant.invoke(call, "move", MOVE_TO_NINE)) == "ok"
    assert diary.starts() == ["09:00"]


def test_after_a_crash_a_repeat_goes_on_from_the_step_that_was_out(serve, endpoint):
    server = serve(tools(Diary(endpoint)))
    call = server.start_call()
    endpoint.hold("/cancel", {})
    with ThreadPoolExecutor() as pool:
        pool.submit(server.invoke, call, "move", MOVE_TO_NINE)
        sent(endpoint, "/cancel")
        server.restart()
    wait_until(lambda: logged(server, call, "move")[0]["status"] == "unknown")

    endpoint.answers["/cancel"] = {}
    assert verdict(server.invoke(call, "move", MOVE_TO_NINE)) == "ok"
    assert paths(endpoint) == ["/book", "/cancel", "/cancel"]


def test_a_step_is_not_sent_with_a_value_that_the_caller_did_not_hear(tenant, endpoint, diary, call):
    endpoint.answers["/quote"] = {"price": 500}
    quote = diary.tool("quote", effect="read", response_vars=[{"name": "price", "json_path": "price"}])
    pay = diary.tool("pay", guard={"confirm": "Charge {amount}?"})
    steps = [{"tool": "quote"}, {"tool": "pay", "arguments": {"amount": "{{price}}"}}]
    tenant.define(quote, pay, sequence("check_out", *steps))
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": {"price": 5}})
    assert output(tenant.invoke(call, "check_out", turn=1))["error"]["say"] == "Charge 500?"
    endpoint.answers["/quote"] = {"price": 600}
    assert output(tenant.invoke(call, "check_out", turn=2))["error"]["say"] == "Charge 600?"
    assert endpoint.to("/pay") == []

    assert verdict(tenant.invoke(call, "check_out", turn=3)) == "ok"
    assert [request.json() for request in endpoint.to("/pay")] == [{"amount": 600}]


def test_questions_that_need_a_read_are_asked_together_before_any_action(tenant, endpoint, diary, call):
    endpoint.answers["/quote"] = {"price": 500}
    quote = diary.tool("quote", effect="read", response_vars=[{"name": "price", "json_path": "price"}])
    hold = diary.tool("hold", guard={"confirm": "Hold it at {{price}}?"})
    pay = diary.tool("pay", guard={"confirm": "Charge {amount}?"})
    steps = [{"tool": name} for name in ("quote", "text", "hold")]
    paying = {"tool": "pay", "arguments": {"amount": "{{price}}"}}
    tenant.define(quote, diary.tool("text"), hold, pay, sequence("check_out", *steps, paying))
    assert output(tenant.invoke(call, "check_out", turn=1))["error"]["say"] == "Hold it at 500? Charge 500?"
    assert paths(endpoint) == ["/quote"]

    assert verdict(tenant.invoke(call, "check_out", turn=2)) == "ok"
    assert paths(endpoint) == ["/quote", "/quote", "/text", "/hold", "/pay"]


def test_a_question_that_needs_an_actions_answer_waits_for_it(tenant, endpoint, diary, call):
    text = diary.tool("text", guard={"confirm": "Text you {booking}?"})
    tenant.define(*diary.tools(guard={"confirm": "Book {start}?"}), text, sequence("book_and_text", BOOK, TEXT))
    questions = [output(tenant.invoke(call, "book_and_text", NINE, turn=turn))["error"]["say"] for turn in (1, 2)]
    assert questions == ["Book 09:00?", f"Text you {diary.bookings[-1]['number']}?"]
    assert verdict(tenant.invoke(call, "book_and_text", NINE, turn=3)) == "ok"
    assert paths(endpoint) == ["/book", "/text"]


def test_a_new_contact_whose_slot_is_taken_can_have_another(tenant, endpoint, diary, call):
    contact = diary.tool("contact", effect="once", identity=["name"], undone_by=[])
    sign_up = sequence("sign_up", {"tool": "contact", "arguments": {"name": "{name}"}}, BOOK)
    tenant.define(*diary.tools(), contact, sign_up)
    endpoint.answers["/book"] = REFUSED
    assert verdict(tenant.invoke(call, "sign_up", {"name": "Ann", **NINE})) == "partly_done"
    endpoint.answers["/book"] = diary.book
    assert verdict(tenant.invoke(call, "sign_up", {"name": "Ann", **TEN})) == "ok"
    assert paths(endpoint) == ["/contact", "/book", "/book"]


def test_a_repeat_goes_past_the_step_that_the_model_has_since_done_itself(tenant, endpoint, diary, call):
    pay = diary.tool("pay", effect="once", identity=[], undone_by=[])
    tenant.define(*tools(diary), pay, sequence("all", BOOK, {"tool": "pay"}, TEXT))
    endpoint.answers["/pay"] = REFUSED
    tenant.invoke(call, "all", NINE)
    endpoint.answers["/pay"] = {}
    tenant.invoke(call, "pay")
    assert verdict(tenant.invoke(call, "all", NINE)) == "ok"
    assert paths(endpoint) == ["/book", "/pay", "/pay", "/text"]


def test_undoing_one_step_of_a_half_done_sequence_repeats_no_other(tenant, endpoint, diary, call):
    tenant.define(*tools(diary), diary.tool("pay"), sequence("all", {"tool": "pay"}, BOOK, TEXT))
    endpoint.answers["/text"] = REFUSED
    tenant.invoke(call, "all", NINE)
    tenant.invoke(call, "cancel", {"number": 101})
    tenant.invoke(call, "all", NINE)
    assert len(endpoint.to("/pay")) == 1


def test_a_sequence_is_freed_by_its_own_undone_by(tenant, endpoint, diary, call):
    once = {"effect": "once", "identity": ["start"], "undone_by": ["cancel"]}
    tenant.define(diary.tool("book"), diary.tool("cancel"), sequence("all", BOOK, **once))
    tenant.invoke(call, "all", NINE)
    tenant.invoke(call, "cancel", {"number": 101})
    assert verdict(tenant.invoke(call, "all", NINE)) == "ok"
    assert len(endpoint.to("/book")) == 2


def test_a_sequence_is_freed_by_a_cancellation_in_another_call(tenant, diary):
    tenant.define(*tools(diary, across_calls={"by": "{{patient}}"}))
    call = tenant.start_call(vars=ANN)
    tenant.invoke(call, "book_and_text", NINE)
    tenant.use("cancel", {"number": 101}, vars=ANN)
    assert tenant.invoke(call, "book_and_text", NINE)["vars"] == {"booking": 102}


def test_a_sequence_that_turns_out_to_have_done_nothing_is_an_error(tenant, endpoint, diary, call):
    endpoint.answers["/book"] = (504, {})
    tenant.invoke(call, "move", MOVE_TO_NINE)
    tenant.send("POST", f"/v1/invocations/{logged(tenant, call, 'book')[0]['id']}/settle", {"status": "error"})
    endpoint.answers["/book"] = REFUSED
    assert tenant.invoke(call, "move", MOVE_TO_NINE)["status"] == "error"


def test_a_once_deep_inside_makes_the_whole_sequence_a_once(tenant, endpoint, diary, call):
    inner = {"tool": "book_and_text", "arguments": {"start": "{start}"}}
    tenant.define(*tools(diary), diary.tool("pay"), sequence("outer", {"tool": "pay"}, inner))
    assert [verdict(tenant.invoke(call, "outer", NINE)) for _ in range(2)] == ["ok", "already_done"]
    assert paths(endpoint) == ["/pay", "/book", "/text"]


def test_going_on_is_not_another_use(tenant, endpoint, diary, call):
    tenant.define(*tools(diary), sequence("limited", BOOK, TEXT, guard={"at_most": 1}))
    endpoint.answers["/text"] = REFUSED
    tenant.invoke(call, "limited", NINE)
    endpoint.answers["/text"] = {}
    assert verdict(tenant.invoke(call, "limited", NINE)) == "ok"


def test_a_step_that_is_listed_twice_is_sent_twice(tenant, endpoint, diary, call):
    tenant.define(diary.tool("text"), sequence("twice", {"tool": "text"}, {"tool": "text"}))
    assert statuses(tenant.invoke(call, "twice")) == [("text", "ok")] * 2
    assert paths(endpoint) == ["/text"] * 2


def test_settling_the_last_step_settles_the_sequence(tenant, endpoint, diary, call):
    tenant.define(diary.tool("pay"), diary.tool("text"), sequence("both", {"tool": "pay"}, {"tool": "text"}))
    endpoint.answers["/text"] = (500, {})
    both = tenant.invoke(call, "both")
    [text] = tenant.get("/v1/invocations", call_id=call, name="text")["data"]
    tenant.send("POST", f"/v1/invocations/{text['id']}/settle", {"status": "ok"})
    assert (both["status"], tenant.get(f"/v1/invocations/{both['id']}")["status"]) == ("unknown", "ok")
    assert statuses(tenant.invoke(call, "both")) == [("pay", "ok"), ("text", "ok")]
    assert paths(endpoint) == ["/pay", "/text"]


def test_what_a_sequence_marks_as_sensitive_is_masked_in_its_steps_answers(tenant, endpoint, diary, call):
    endpoint.answers["/text"] = {"patient": {"ssn": "SSN-12345678"}}
    tenant.define(*diary.tools(), diary.tool("text"), sequence("go", BOOK, TEXT, sensitive=["ssn"]))
    assert "SSN-12345678" in tenant.invoke(call, "go", NINE)["output"]
    assert "SSN-12345678" not in json.dumps(tenant.get("/v1/invocations", call_id=call))
