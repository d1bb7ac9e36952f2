"""`across_calls`: a caller who is cut off and rings back is booked once, and nobody else hears of it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from diary import ANN, NINE, TEN, Diary, logged, output, sent, verdict
from rig import wait_until
from stores import STORE

BY_PATIENT = {"by": "{{patient}}", "minutes": 60}


@pytest.fixture
def diary(tenant, endpoint):
    diary = Diary(endpoint)
    tenant.define(*diary.tools(across_calls=BY_PATIENT))
    return diary


def test_the_next_call_hears_of_the_booking_and_gets_its_variables(tenant, diary):
    first = tenant.start_call(vars=ANN)
    tenant.invoke(first, "book", {**NINE, "reason": "a cough"})
    tenant.send("POST", f"/v1/calls/{first}/end")

    second = tenant.start_call(vars=ANN)
    told = output(tenant.invoke(second, "book", NINE))
    assert told["already_done"]
    assert told["earlier_call"]
    assert told["arguments"] == {**NINE, "reason": "a cough"}
    assert told["result"] == diary.bookings[0]
    assert tenant.get(f"/v1/calls/{second}")["vars"]["booking"] == 101
    assert logged(tenant, second, "book")[0]["earlier_call_id"] == first

    assert verdict(tenant.invoke(second, "book", TEN)) == "ok"
    assert diary.starts() == ["09:00", "10:00"]


@pytest.mark.parametrize(
    "callers",
    [(ANN, {"patient": "bob"}), ({}, {}), ({"patient": ""}, {"patient": ""})],
    ids=["two patients", "unset", "empty"],
)
def test_callers_who_are_not_known_to_be_one_share_nothing(tenant, diary, callers):
    assert [verdict(tenant.use("book", NINE, vars=caller)) for caller in callers] == ["ok", "ok"]
    assert len(diary.bookings) == 2


def test_a_withheld_number_is_nobodys(tenant, diary):
    tenant.define(*diary.tools(across_calls={"by": "{{from_number}}"}))

    def second_call(number):
        tenant.use("book", NINE, from_number=number)
        return verdict(tenant.use("book", NINE, from_number=number))

    assert second_call("+15550100123") == "already_done"
    for number in ["anonymous", "+266696687", "+7378742833", "0000000000", "sip:anonymous@anonymous.invalid"]:
        assert second_call(number) == "ok", number


def test_another_tenants_patient_of_the_same_id_is_someone_else(platform, tenant, diary):
    neighbour = platform.new_tenant()
    neighbour.define(*diary.tools(across_calls=BY_PATIENT))
    tenant.use("book", NINE, vars=ANN)
    assert output(neighbour.use("book", NINE, vars=ANN)) == {"number": 102, **NINE}


def test_an_unverified_caller_cannot_tell_whether_there_is_a_booking(tenant, diary):
    guarded = diary.tools(across_calls=BY_PATIENT, guard={"after": ["verify"]})
    tenant.define(*guarded, diary.tool("verify", effect="read"))
    first, second = tenant.start_call(vars=ANN), tenant.start_call(vars=ANN)
    tenant.invoke(first, "verify")
    tenant.invoke(first, "book", NINE)

    booked, free = tenant.invoke(second, "book", NINE), tenant.invoke(second, "book", TEN)
    assert verdict(booked) == "not_allowed"
    assert (booked["output"], booked["vars"]) == (free["output"], {})
    tenant.invoke(second, "verify")
    assert verdict(tenant.invoke(second, "book", NINE)) == "already_done"


def test_a_cancellation_in_one_call_frees_that_booking_in_all(tenant, diary):
    first = tenant.start_call(vars=ANN)
    tenant.invoke(first, "book", NINE)
    tenant.invoke(first, "book", TEN)
    tenant.use("cancel", {"number": 101}, vars=ANN)

    assert verdict(tenant.invoke(first, "book", NINE)) == "ok"
    assert verdict(tenant.use("book", TEN, vars=ANN)) == "already_done"
    assert output(tenant.use("book", NINE, vars=ANN))["result"]["number"] == 103
    assert diary.starts() == ["10:00", "09:00"]


def test_a_cancellation_whose_answer_was_lost_leaves_the_booking_in_doubt(tenant, diary):
    tenant.use("book", NINE, vars=ANN)
    diary.losing = {"/cancel"}
    tenant.use("cancel", {"number": 101}, vars=ANN)

    call = tenant.start_call(vars=ANN)
    assert verdict(tenant.invoke(call, "book", NINE)) == "maybe_done"
    assert diary.bookings == []
    assert verdict(tenant.invoke(call, "book", NINE)) == "ok"


def test_a_booking_in_doubt_stays_so_in_the_next_call_until_it_is_settled(tenant, diary):
    diary.losing = {"/book"}
    lost = tenant.use("book", NINE, vars=ANN)
    again = tenant.use("book", NINE, vars=ANN)
    assert (again["status"], output(again)["earlier_call"]) == ("unknown", True)

    tenant.send("POST", f"/v1/invocations/{lost['id']}/settle", {"status": "ok", "output": {"number": 101}})
    assert output(tenant.use("book", NINE, vars=ANN))["result"] == {"number": 101}
    assert len(diary.bookings) == 1


@pytest.mark.parametrize(
    ("first_answer", "second_verdict", "requests"), [({"number": 7}, "already_done", 1), ((409, {}), "ok", 2)]
)
def test_a_ring_back_waits_for_the_booking_that_is_still_out(
    tenant, endpoint, diary, first_answer, second_verdict, requests
):
    release, second = endpoint.hold("/book", first_answer), tenant.start_call(vars=ANN)
    with ThreadPoolExecutor() as pool:
        pool.submit(tenant.use, "book", NINE, vars=ANN)
        sent(endpoint, "/book")
        endpoint.answers["/book"] = diary.book
        again = pool.submit(tenant.invoke, second, "book", NINE)
        wait_until(lambda: any(entry["replay_of"] for entry in logged(tenant, second, "book")))
        release.set()
    assert verdict(again.result()) == second_verdict
    assert len(endpoint.to("/book")) == requests


def test_what_was_given_as_sensitive_stays_in_its_call(tenant, diary):
    book, cancel, _ = diary.tools(across_calls=BY_PATIENT, sensitive=["card"])
    tenant.define(book, {**cancel, "sensitive": ["pin"]})
    tenant.use("book", {**NINE, "card": "4111111111111111"}, vars=ANN)
    repeated = tenant.use("book", NINE, vars=ANN)
    tenant.use("cancel", {"number": 7, "pin": "987654"}, vars=ANN)
    doubted = tenant.use("book", NINE, vars=ANN)

    assert [verdict(repeated), verdict(doubted)] == ["already_done", "maybe_done"]
    for result in [repeated, doubted]:
        assert output(result)["result"] == {"number": 101, **NINE, "card": "***"}
        assert output(result)["arguments"] == {**NINE, "card": "***"}
        assert output(result)["earlier_call"]
    assert output(doubted)["undo"]["arguments"] == {"number": 7, "pin": "***"}


def test_so_does_what_only_another_tool_marks_as_sensitive(tenant, diary):
    book, cancel, _ = diary.tools(across_calls=BY_PATIENT, response_vars=[{"name": "paid", "json_path": "card"}])
    tenant.define(book, cancel, diary.tool("check", sensitive=["card"]))
    first = tenant.start_call(vars=ANN)
    for name in ["check", "book"]:
        tenant.invoke(first, name, {**NINE, "card": "4111111111111111"})
    repeated = tenant.use("book", NINE, vars=ANN)
    assert output(repeated)["result"] == {"number": 101, **NINE, "card": "***"}
    assert "4111" not in json.dumps([repeated["output"], repeated["vars"]])


def test_erasing_a_call_erases_what_it_shared(tenant, diary):
    first = tenant.use("book", {**NINE, "reason": "a cough"}, vars=ANN)
    tenant.send("DELETE", f"/v1/calls/{first['call_id']}")
    assert output(tenant.use("book", NINE, vars=ANN)) == {"number": 102, **NINE}


@pytest.mark.parametrize("name", ["book", "sequence"])
@pytest.mark.parametrize("fate", ["booked", "lost", "perhaps cancelled"])
def test_nothing_said_in_an_erased_call_stays_in_a_later_one(tenant, endpoint, diary, fate, name):
    steps = {"name": "sequence", "steps": [{"tool": "book", "arguments": NINE}]}
    tenant.define(*diary.tools(across_calls=BY_PATIENT), steps)
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/events"})
    if fate == "lost":
        endpoint.answers["/book"] = (500, {"could not file": "a cough"})
    first = tenant.start_call(vars=ANN)
    booking = tenant.invoke(first, "book", {**NINE, "reason": "a cough"})
    if fate == "perhaps cancelled":
        tenant.invoke(first, "cancel", {"number": 7, "reason": "no cough now"})

    later = tenant.start_call(vars=ANN)
    told, again = (tenant.invoke(later, name, NINE, tool_call_id="a") for _ in range(2))
    assert "a cough" in told["output"]
    assert again["output"] == told["output"]
    assert booking["id"] in logged(tenant, later, "book")[0]["output"]
    assert len(endpoint.to("/book")) == 1

    tenant.send("DELETE", f"/v1/calls/{first}")
    lists = ["calls", "invocations", "activity", "unsettled", "deliveries"]
    assert "cough" not in json.dumps([tenant.get(f"/v1/{path}") for path in lists])


def test_a_repeat_within_one_call_is_logged_as_it_was_told(tenant, diary):
    call = tenant.start_call(vars=ANN)
    tenant.invoke(call, "book", {**NINE, "reason": "a cough"})
    assert tenant.invoke(call, "book", NINE)["output"] == logged(tenant, call, "book")[1]["output"]


@pytest.mark.parametrize("erased", [[1], [2, 1], [1, 2]])
def test_a_booking_does_not_seem_to_stand_because_its_cancel_was_erased(tenant, diary, erased):
    uses = [("book", NINE), ("book", TEN), ("cancel", {"number": 101})]
    if erased == [1]:
        del uses[1]
    calls = [tenant.use(name, arguments, vars=ANN)["call_id"] for name, arguments in uses]
    for index in erased:
        tenant.send("DELETE", f"/v1/calls/{calls[index]}")

    again = tenant.start_call(vars=ANN)
    assert verdict(tenant.invoke(again, "book", NINE)) == "maybe_done"
    assert "09:00" not in diary.starts()
    assert verdict(tenant.invoke(again, "book", NINE)) == "ok"
    assert verdict(tenant.use("book", NINE, vars=ANN)) == "already_done"
    assert diary.starts().count("09:00") == 1


def book_in_many_calls_at_once(clients, diary):
    with ThreadPoolExecutor(len(clients)) as pool:
        for hour in range(10):
            calls = [client.start_call(vars=ANN) for client in clients]
            asked = [
                pool.submit(client.invoke, call, "book", {"start": hour})
                for client, call in zip(clients, calls, strict=True)
            ]
            verdicts = sorted(verdict(one.result()) for one in asked)
            assert verdicts == ["already_done"] * (len(clients) - 1) + ["ok"]
    assert diary.starts() == list(range(10))


def test_calls_at_the_same_instant_book_once(tenant, diary):
    book_in_many_calls_at_once([tenant] * 4, diary)


@pytest.mark.skipif(STORE != "postgres", reason="runs with MIDCALL_TEST_STORE=postgres")
def test_calls_at_the_same_instant_on_two_nodes_book_once(serve, endpoint):
    diary = Diary(endpoint)
    first = serve(diary.tools(across_calls=BY_PATIENT))
    second = serve(first.tools_file, database=first.database)
    book_in_many_calls_at_once([first, second] * 2, diary)


def test_a_caller_who_is_identified_after_booking_is_not_booked_again(tenant, diary):
    call = tenant.start_call()
    tenant.invoke(call, "book", NINE)
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": ANN})
    assert verdict(tenant.invoke(call, "book", NINE)) == "already_done"


def test_a_cancellation_counts_although_the_caller_was_identified_after_it(tenant, diary):
    tenant.use("book", NINE, vars=ANN)
    call = tenant.start_call()
    tenant.invoke(call, "cancel", {"number": 101})
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": ANN})
    assert verdict(tenant.invoke(call, "book", NINE)) == "ok"


def test_a_cancellation_waits_to_learn_whose_it_is(tenant, endpoint, diary):
    endpoint.answers["/find"] = {"id": "ann"}
    look_up = diary.tool("find", effect="read", response_vars=[{"name": "patient", "json_path": "id"}])
    tenant.define(*diary.tools(across_calls=BY_PATIENT), look_up)
    tenant.use("book", NINE, vars=ANN)
    uses = [
        {"type": "tool_use", "id": "a", "name": "find", "input": {}},
        {"type": "tool_use", "id": "b", "name": "cancel", "input": {"number": 101}},
    ]
    message = {"role": "assistant", "content": uses}
    tenant.send("POST", f"/v1/calls/{tenant.start_call()}/invoke", message, format="anthropic")
    assert verdict(tenant.use("book", NINE, vars=ANN)) == "ok"


def test_a_cancellation_counts_after_the_call_has_turned_to_someone_else(tenant, diary):
    call = tenant.start_call(vars=ANN)
    tenant.invoke(call, "book", NINE)
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": "bob"}})
    tenant.invoke(call, "cancel", {"number": 101})
    assert verdict(tenant.use("book", NINE, vars=ANN)) == "ok"


def test_the_earlier_calls_sensitive_values_are_masked_in_the_next(tenant, diary):
    tenant.define(*diary.tools(across_calls=BY_PATIENT, sensitive=["card"]), diary.tool("note"))
    tenant.use("book", {**NINE, "card": "4000111122223333"}, vars=ANN)
    call = tenant.start_call(vars=ANN)
    heard = output(tenant.invoke(call, "book", NINE))["arguments"]["card"]
    tenant.invoke(call, "note", {"text": f"Paid with {heard}"})
    assert "4000111122223333" not in json.dumps(tenant.get("/v1/invocations"))


@pytest.mark.parametrize("rings_back", [False, True])
def test_the_retry_of_a_sequence_that_may_have_been_done_sends_nothing(tenant, diary, rings_back):
    steps = {"name": "sequence", "steps": [{"tool": "book", "arguments": NINE}]}
    tenant.define(*diary.tools(across_calls=BY_PATIENT), steps)
    call = tenant.start_call(vars=ANN)
    tenant.invoke(call, "book", NINE)
    tenant.invoke(call, "cancel", {"number": 7})
    call = tenant.start_call(vars=ANN) if rings_back else call
    assert [verdict(tenant.invoke(call, "sequence", tool_call_id="a")) for _ in range(3)] == ["maybe_done"] * 3
    assert diary.starts() == ["09:00"]
    assert verdict(tenant.invoke(call, "sequence", tool_call_id="b")) == "ok"
