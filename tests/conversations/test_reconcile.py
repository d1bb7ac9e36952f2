"""`reconcile`: when an action's answer is lost, the business's own system says what became of it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from conversation import BRIEF, Conversation
from diary import ANN, NINE, TEN, Diary, logged, output, sent, verdict
from rig import wait_until

SAME_START = {
    "tool": "list",
    "arguments": {"patient": "{{patient}}"},
    "found": "body.bookings.filter(b, b.start == args.start)",
}
LOST = (504, {})


@pytest.fixture
def diary(tenant, endpoint):
    diary = Diary(endpoint)
    tenant.define(*diary.tools(reconcile=SAME_START))
    return diary


@pytest.fixture
def call(tenant):
    return tenant.start_call(vars=ANN)


def once_it_is(status, client, call):
    """The log entry of the call's first booking."""
    wait_until(lambda: logged(client, call, "book")[0]["status"] == status)
    return logged(client, call, "book")[0]


def test_the_model_hears_that_the_booking_was_made(tenant, diary, call):
    diary.losing = {"/book"}
    result = tenant.invoke(call, "book", NINE)
    assert (result["status"], output(result), result["vars"]) == ("ok", diary.bookings[0], {"booking": 101})
    assert logged(tenant, call, "book")[0]["settled_by"] == "reconcile"
    assert verdict(tenant.invoke(call, "book", NINE)) == "already_done"
    assert len(diary.bookings) == 1


@pytest.mark.parametrize(
    "listing", [{"bookings": []}, {"bookings": [{"start": "11:00"}]}, {"other": "shape"}, (500, {"bookings": [NINE]})]
)
def test_finding_nothing_leaves_it_in_doubt_and_each_repeat_asks_again(tenant, endpoint, diary, call, listing):
    diary.losing, endpoint.answers["/list"] = {"/book"}, listing
    assert [tenant.invoke(call, "book", NINE)["status"] for _ in range(2)] == ["unknown", "unknown"]

    endpoint.answers["/list"] = diary.list
    assert output(tenant.invoke(call, "book", NINE))["result"]["number"] == 101
    assert len(diary.bookings) == 1


def test_it_goes_on_asking_after_the_call_about_the_patient_who_was_booked(tenant, endpoint, diary, call):
    diary.losing, endpoint.answers["/list"] = {"/book"}, {"bookings": []}
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/notices"})
    tenant.invoke(call, "book", NINE)
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": "bob"}})
    tenant.send("POST", f"/v1/calls/{call}/end")
    endpoint.answers["/list"] = diary.list

    assert once_it_is("ok", tenant, call)["told"]["status"] == "unknown"
    assert {request.json()["patient"] for request in endpoint.to("/list")} == {"ann"}
    wait_until(lambda: any(notice.json()["type"] == "tool.settled" for notice in endpoint.to("/notices")))


def test_the_record_of_an_earlier_booking_is_not_taken_for_this_one(tenant, endpoint, diary, call):
    tenant.invoke(call, "book", NINE)
    # This clinic goes on listing what has been cancelled.
    endpoint.answers |= {"/cancel": {}, "/book": LOST}
    tenant.invoke(call, "cancel", {"number": 101})
    assert tenant.invoke(call, "book", NINE)["status"] == "unknown"

    diary.bookings.append({"number": 102, **NINE})
    assert output(tenant.invoke(call, "book", NINE))["result"]["number"] == 102


def test_sent_at_rules_out_older_records(tenant, endpoint, diary, call):
    found = "body.bookings.filter(b, timestamp(b.made) > sent_at)"
    tenant.define(*diary.tools(reconcile={**SAME_START, "found": found}))
    endpoint.answers["/book"] = LOST
    diary.bookings = [{"number": 1, "made": "2001-01-01T00:00:00Z"}, {"number": 2, "made": "2201-01-01T00:00:00Z"}]
    assert output(tenant.invoke(call, "book", NINE))["number"] == 2


def test_what_either_tool_hides_stays_hidden(tenant, endpoint, diary, call):
    book, cancel, listing = diary.tools(reconcile=SAME_START, response={"hide": ["$.fee"]})
    tenant.define(book, cancel, {**listing, "response": {"hide": ["$.bookings[*].notes"]}})
    endpoint.answers["/book"] = LOST
    diary.bookings = [{"number": 1, **NINE, "fee": 80, "notes": "anxious"}]
    assert output(tenant.invoke(call, "book", NINE)) == {"number": 1, **NINE}


@pytest.mark.parametrize(
    ("select", "told"),
    [
        ("$.bookings[*].start", NINE),
        ("$.bookings", {"number": 1, **NINE, "notes": "anxious"}),
        ("$.total", {"ok": True}),
    ],
)
def test_the_model_gets_no_more_of_a_record_than_the_look_up_selects(tenant, endpoint, diary, call, select, told):
    book, cancel, listing = diary.tools(reconcile=SAME_START)
    tenant.define(book, cancel, {**listing, "response": {"select": [select], "hide": ["$.bookings[*].fee"]}})
    endpoint.answers["/book"] = LOST
    diary.bookings = [{"number": 1, **NINE, "fee": 80, "notes": "anxious"}]
    result = tenant.invoke(call, "book", NINE)
    assert (output(result), result["vars"]) == (told, {"booking": 1})


def test_the_number_that_a_person_settles_with_sets_the_variable(tenant, endpoint, diary, call):
    endpoint.answers["/book"] = LOST
    lost = tenant.invoke(call, "book", NINE)
    tenant.send("POST", f"/v1/invocations/{lost['id']}/settle", {"status": "ok", "output": {"number": 5}})
    assert tenant.get(f"/v1/calls/{call}")["vars"]["booking"] == 5


def test_the_look_up_sets_no_variable_and_counts_for_no_guard(tenant, diary, call):
    book, cancel, listing = diary.tools(reconcile=SAME_START)
    listing |= {"response_vars": [{"name": "first", "json_path": "bookings[0].number"}], "guard": {"at_most": 1}}
    tenant.define(book, {**cancel, "guard": {"after": ["list"]}}, listing)
    diary.losing = {"/book"}
    assert verdict(tenant.invoke(call, "book", NINE)) == "ok"

    assert "first" not in tenant.get(f"/v1/calls/{call}")["vars"]
    assert verdict(tenant.invoke(call, "cancel", {"number": 101})) == "not_allowed"
    assert verdict(tenant.invoke(call, "list")) == "ok"


def test_a_late_answer_overrules_what_was_found_and_the_model_is_told(tenant, endpoint, diary, call):
    tenant.define(*diary.tools(reconcile=SAME_START, **BRIEF))
    diary.bookings = [{"number": 1, **NINE}]
    release = endpoint.hold("/book", (409, {"error": "taken"}))
    tenant.invoke(call, "book", NINE)
    assert once_it_is("ok", tenant, call)["settled_by"] == "reconcile"

    release.set()
    assert once_it_is("error", tenant, call)["settled_by"] == "late_answer"
    [news] = tenant.invoke(call, "list")["meanwhile"]
    assert (news["name"], news["status"], news["arguments"]) == ("book", "error", NINE)


def test_a_ring_back_asks_about_the_earlier_calls_booking(tenant, endpoint, diary, call):
    tenant.define(*diary.tools(reconcile=SAME_START, across_calls={"by": "{{patient}}"}))
    diary.losing, endpoint.answers["/list"] = {"/book"}, (500, {})
    assert tenant.invoke(call, "book", NINE)["status"] == "unknown"
    tenant.send("POST", f"/v1/calls/{call}/end")

    endpoint.answers["/list"] = diary.list
    told = output(tenant.use("book", NINE, vars=ANN))
    assert told["earlier_call"]
    assert [told["result"]] == diary.bookings


def test_a_booking_that_was_out_at_a_crash_is_found_without_anyone_asking(serve, endpoint):
    diary = Diary(endpoint)
    server = serve(diary.tools(reconcile=SAME_START, across_calls={"by": "{{patient}}"}))
    call, diary.bookings = server.start_call(vars=ANN), [{"number": 1, **NINE}]
    endpoint.hold("/book", {})
    with ThreadPoolExecutor() as pool:
        pool.submit(server.invoke, call, "book", NINE)
        sent(endpoint, "/book")
        server.restart()
    assert once_it_is("ok", server, call)["settled_by"] == "reconcile"
    assert server.get(f"/v1/calls/{call}")["vars"]["booking"] == 1
    assert verdict(server.use("book", NINE, vars=ANN)) == "already_done"
    assert len(endpoint.to("/book")) == 1


def test_a_cancelled_booking_is_known_although_its_record_has_changed(tenant, endpoint, diary, call):
    tenant.define(*diary.tools(reconcile=SAME_START, response_vars=[]))
    endpoint.answers |= {"/book": {"number": 1, **NINE, "state": "booked"}, "/cancel": {}}
    tenant.invoke(call, "book", NINE)
    tenant.invoke(call, "cancel", {"number": 1})
    endpoint.answers["/book"], diary.bookings = LOST, [{"number": 1, **NINE, "state": "cancelled"}]
    assert tenant.invoke(call, "book", NINE)["status"] == "unknown"


def test_the_record_of_an_earlier_calls_booking_is_not_taken_for_this_one(tenant, endpoint, diary, call):
    tenant.define(*diary.tools(reconcile=SAME_START, across_calls={"by": "{{patient}}"}))
    tenant.use("book", NINE, vars=ANN)
    endpoint.answers |= {"/cancel": {}, "/book": LOST}
    tenant.invoke(call, "cancel", {"number": 101})
    assert tenant.invoke(call, "book", NINE)["status"] == "unknown"


def test_the_record_of_a_booking_that_is_still_out_is_not_taken_for_this_one(tenant, endpoint, diary, call):
    tenant.define(*diary.tools(reconcile={**SAME_START, "found": "body.bookings"}))
    diary.bookings = [{"number": 1, **TEN}]
    release = endpoint.hold("/book", diary.bookings[0])
    with ThreadPoolExecutor() as pool:
        pool.submit(tenant.invoke, call, "book", TEN)
        sent(endpoint, "/book")
        endpoint.answers["/book"] = LOST
        lost = tenant.invoke(call, "book", NINE)
        release.set()
    assert lost["status"] == "unknown"


def test_what_is_sensitive_to_the_look_up_is_masked_in_the_actions_entry(tenant, endpoint, diary, call):
    book, cancel, listing = diary.tools(reconcile=SAME_START)
    tenant.define(book, cancel, {**listing, "sensitive": ["insurance"]})
    endpoint.answers["/book"], diary.bookings = LOST, [{"number": 1, **NINE, "insurance": "QQ123456C"}]
    assert verdict(tenant.invoke(call, "book", NINE)) == "ok"
    assert "QQ123456C" not in json.dumps(tenant.get("/v1/invocations"))


def test_a_record_that_is_overruled_leaves_no_variable(tenant, endpoint, diary, call):
    tenant.define(*diary.tools(reconcile=SAME_START, **BRIEF))
    diary.bookings, release = [{"number": 1, **NINE}], endpoint.hold("/book", (409, {}))
    tenant.invoke(call, "book", NINE)
    once_it_is("ok", tenant, call)
    release.set()
    once_it_is("error", tenant, call)
    assert tenant.get(f"/v1/calls/{call}")["vars"] == ANN


def test_asking_at_once_needs_no_second_place(platform, tenant, diary, call):
    tenant.define(*diary.tools(reconcile=SAME_START))
    platform.operator.send("PATCH", f"/v1/tenants/{tenant.id}", {"limits": {"in_flight": 1}})
    diary.losing = {"/book"}
    assert verdict(tenant.invoke(call, "book", NINE)) == "ok"


@pytest.mark.parametrize("waits_for", ["its variable", "its guard"])
@pytest.mark.parametrize("is_found", [True, False])
def test_an_action_that_waits_for_it_goes_by_what_is_found(tenant, endpoint, diary, call, waits_for, is_found):
    number = {"type": "object", "properties": {"number": {"type": "integer", "const": "{{booking}}"}}}
    fields = {"parameters": number} if waits_for == "its variable" else {"guard": {"after": ["book"]}}
    tenant.define(*diary.tools(reconcile=SAME_START), {**diary.tool("deposit"), **fields})
    tenant.invoke(call, "book", NINE)
    diary.losing = {"/book"}
    if not is_found:
        endpoint.answers["/list"] = {"bookings": []}
    _, deposit = Conversation(tenant, call).batch(("1", "book", TEN), ("2", "deposit", {}))
    deposits = [request.json() for request in endpoint.to("/deposit")]
    if is_found:
        assert deposits == [{"number": 102} if waits_for == "its variable" else {}]
    else:
        assert (deposits, deposit["error"]["code"] in {"missing_variable", "not_allowed"}) == ([], True)


def test_an_undo_does_not_wait_for_it(tenant, endpoint, diary, call):
    diary.losing = {"/book"}
    release = endpoint.hold("/list", {"bookings": []})
    with ThreadPoolExecutor() as pool:
        booking = pool.submit(tenant.invoke, call, "book", NINE)
        wait_until(lambda: endpoint.to("/list"))
        tenant.invoke(call, "cancel", {"number": 3})
        assert (len(endpoint.to("/cancel")), booking.done()) == (1, False)
        release.set()
