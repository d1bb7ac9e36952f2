"""A call's invocations run side by side, yet each finds what the ones before it have left."""

import pytest
from conversation import BRIEF, call_fixture, clinic_fixture, ending, output

__all__ = ["call_fixture", "clinic_fixture"]

TWO_PATIENTS = [
    ("a", "find", {"name": "Ann"}),
    ("b", "text", {"text": "see you"}),
    ("c", "find", {"name": "Bob"}),
    ("d", "text", {"text": "see you"}),
]


@pytest.mark.parametrize(
    ("fields", "patient_of"),
    [
        pytest.param({"request": {"body": {"to": "{{patient}}"}}}, lambda sent: sent.json()["to"], id="body"),
        pytest.param({"headers": {"X-Patient": "{{patient}}"}}, lambda sent: sent.headers["X-Patient"], id="header"),
        pytest.param(
            {"query_params": [{"key": "to", "mode": "const", "value": "{{patient}}"}]},
            lambda sent: sent.target.removeprefix("/text?to="),
            id="query",
        ),
    ],
)
def test_the_same_text_goes_to_each_patient_wherever_the_request_names_them(call, clinic, tenant, fields, patient_of):
    tenant.define(*clinic.tools(text=fields))
    call.batch(*TWO_PATIENTS)
    assert sorted(map(patient_of, clinic.endpoint.to("/text"))) == ["ann", "bob"]
    assert call.variables() == {"patient": "bob"}


def test_a_note_is_for_the_look_up_before_it_although_a_later_one_ends_first(call, clinic):
    finish_ann = clinic.keep_waiting(call, "find", name="Ann")
    for_ann = call.begin("note", text="allergic")
    call.wait_for_entries(2)
    call.ask("find", name="Bob")
    assert [finish_ann()["status"], for_ann.result()["status"]] == ["ok", "ok"]
    assert clinic.got("note") == [{"patient": "ann", "text": "allergic"}]
    assert call.variables() == {"patient": "bob"}


def test_a_note_waits_for_a_look_up_in_the_background(call, clinic, tenant):
    tenant.define(*clinic.tools(find={"execution": {"background": True}}))
    delay = clinic.delay("find")
    assert call.ask("find", name="Ann")["status"] == "pending"
    note = call.begin("note", text="allergic")
    call.wait_for_entries(2)
    delay.release()
    assert note.result()["status"] == "ok"
    assert clinic.got("note") == [{"patient": "ann", "text": "allergic"}]


def test_a_note_gives_up_at_its_own_deadline_and_is_never_sent(call, clinic, tenant):
    tenant.define(*clinic.tools(note=BRIEF))
    finish_look_up = clinic.keep_waiting(call, "find", name="Ann")
    assert ending(call.ask("note", text="allergic")) == ("error", "timeout")
    finish_look_up()
    assert clinic.got("note") == []


@pytest.mark.parametrize("failure", ["refused", "nobody", "misspelled", "cancelled"])
def test_a_note_never_goes_to_the_patient_before_a_failed_look_up(call, clinic, failure):
    call.ask("find", name="Ann")
    clinic.endpoint.answers["/find"] = (404, {}) if failure == "refused" else {}
    if failure == "cancelled":
        call.interrupt("a")
    arguments = {"nmae": "Bob"} if failure == "misspelled" else {"name": "Bob"}
    _, note = call.batch(("a", "find", arguments), ("b", "note", {"text": "deaf"}))
    assert note["error"]["code"] == "missing_variable"
    assert failure == "nobody" or "`find`" in note["error"]["message"]
    assert clinic.got("note") == []


def test_a_late_answer_does_not_overwrite_the_booking_made_since(call, clinic, tenant):
    tenant.define(*clinic.tools(book=BRIEF))
    delay = clinic.delay("book")
    tuesday = call.ask("book", slot="Tuesday")
    delay.wait_for_request()
    call.wait_for_status(call.ask("book", slot="Thursday"), "ok")
    delay.release()
    call.wait_for_status(tuesday, "ok")
    assert clinic.diary[call.variables()["booking"]] == "Thursday"


def test_a_slow_answer_does_not_overwrite_what_the_runtime_set_since(call, clinic):
    finish_look_up = clinic.keep_waiting(call, "find", name="Ann")
    call.patch(vars={"patient": "bob"})
    finish_look_up()
    assert call.variables() == {"patient": "bob"}


def test_a_failed_booking_leaves_the_number_of_the_one_that_stands(call, clinic):
    call.ask("book", slot="Monday")
    clinic.fail_once("book", 409)
    assert call.ask("book", slot="Tuesday")["status"] == "error"
    assert call.variables() == {"booking": 17}


def test_already_done_brings_back_its_bookings_number(call):
    call.ask("book", slot="Monday")
    call.ask("book", slot="Tuesday")
    assert output(call.ask("book", slot="Monday"))["already_done"]
    assert call.variables() == {"booking": 17}


def test_cancelling_and_booking_again_in_one_message_leaves_a_booking(call, clinic):
    call.ask("book", slot="Monday")
    _, booked = call.batch(("a", "cancel", {"number": "17"}), ("b", "book", {"slot": "Monday"}))
    assert booked == {"booking": {"number": 18}}
    assert clinic.diary == {18: "Monday"}


def test_the_end_of_the_call_stops_what_is_waiting_and_not_what_is_out(call, clinic):
    finish_booking = clinic.keep_waiting(call, "book", slot="Monday")
    cancelling = call.begin("cancel", number="17")
    call.wait_for_entries(2)
    call.end()
    assert [ending(finish_booking()), ending(cancelling.result())] == [("ok", None), ("error", "cancelled")]
    assert clinic.slots() == ["Monday"]


def test_a_header_that_the_runtime_changes_does_not_make_a_repeat_new(call, clinic, tenant):
    tenant.define(clinic.tool("text", "words", headers={"X-Trace": "{{trace}}"}))
    call.patch(vars={"trace": "first"})
    call.miss("text", words="See you then")
    call.patch(vars={"trace": "second"})
    assert call.ask("text", words="See you then")["status"] == "ok"
    assert len(clinic.endpoint.to("/text")) == 1


@pytest.mark.parametrize(("first", "second", "texts"), [(403, 200, 0), (200, 403, 1)])
def test_a_guard_goes_by_the_verification_before_it(tenant, endpoint, clinic, call, first, second, texts):
    tenant.define(*clinic.tools(text={"guard": {"after": ["find"]}}))
    endpoint.answers["/find"] = (second, {})
    finish = clinic.keep_waiting(call, "find", (first, {}), name="Ann")
    text = call.begin("text")
    call.wait_for_entries(2)
    call.ask("find", name="Bob")
    finish()
    text.result()
    assert len(clinic.got("text")) == texts
