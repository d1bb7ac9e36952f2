"""Runs of one sequence that look alike: each job gets its own writes, and none gets them twice."""

import pytest
from conversation import TEXT, Conversation, clinic_fixture, ending, setting

__all__ = ["clinic_fixture"]

OK = ("ok", None)
BOOK = {"tool": "book", "arguments": {"slot": "{slot}"}}
BOOK_WITH_A_REASON = {"tool": "book", "arguments": {"slot": "{slot}", "name": "{reason}"}}
PAY = {"tool": "pay", "arguments": {"amount": "50"}}
FIND = {"tool": "find", "arguments": {"name": "{name}"}}
PATIENT = {**TEXT, "const": "{{patient}}"}
FOR_THE_PATIENT = {
    "parameters": {"type": "object", "properties": {"slot": TEXT, "patient": PATIENT}},
    "identity": ["slot", "{{patient}}"],
}


@pytest.fixture
def call(tenant):
    return Conversation(tenant)


@pytest.fixture
def define(tenant, clinic):
    def define(*steps, changes=None, **fields):
        sequence = {"name": "go", "parameters": {"type": "object"}, "steps": steps, **fields}
        tenant.define(*clinic.tools(**changes or {}), clinic.tool("pay", "amount"), sequence)

    return define


@pytest.mark.parametrize("steps", [(PAY, BOOK), (BOOK, PAY)])
def test_two_bookings_in_one_message_are_each_paid_for(define, clinic, call, steps):
    define(*steps)
    call.batch(("a", "go", {"slot": "Monday"}), ("b", "go", {"slot": "Tuesday"}))
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Monday", "Tuesday"], 2)


@pytest.mark.parametrize("refusal", [None, (409, {})])
def test_a_run_that_is_still_going_leaves_its_payment_only_if_it_fails(define, clinic, call, refusal):
    define(PAY, BOOK)
    slow = clinic.delay("book", refusal)
    monday = call.begin("go", id="a", slot="Monday")
    slow.wait_for_request()
    tuesday = call.begin("go", id="b", slot="Tuesday")
    slow.release()
    monday.result()
    assert ending(tuesday.result()) == OK
    assert len(clinic.got("pay")) == len(clinic.slots()) == (1 if refusal else 2)


def test_the_booking_after_one_that_the_model_missed_is_paid_for(define, clinic, call):
    define(BOOK, PAY)
    call.miss("go", slot="Monday")
    assert ending(call.ask("go", slot="Tuesday")) == OK
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Monday", "Tuesday"], 2)


def test_a_payment_that_served_another_slot_does_not_serve_the_first_too(define, clinic, call):
    define(PAY, BOOK)
    clinic.fail_once("book", 409)
    for slot in ["Monday", "Tuesday", "Monday"]:
        call.ask("go", slot=slot)
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Monday", "Tuesday"], 2)


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_repeat_in_other_words_does_not_pay_again(define, clinic, call, is_seen):
    define(PAY, BOOK_WITH_A_REASON)
    (call.ask if is_seen else call.miss)("go", slot="Monday", reason="check-up")
    for _ in range(2):
        assert ending(call.ask("go", slot="Monday", reason="a checkup")) == ("error", "already_done")
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Monday"], 1)


def test_nor_does_one_that_finishes_the_job(define, clinic, call):
    define(PAY, BOOK_WITH_A_REASON, {"tool": "text"})
    clinic.fail_once("text", 409)
    call.ask("go", slot="Monday", reason="check-up")
    assert ending(call.ask("go", slot="Monday", reason="a checkup")) == OK
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Monday"], 1)


@pytest.mark.parametrize(("name", "payments"), [("ANN", 1), ("Bob", 2)])
def test_the_person_whom_it_finds_tells_whether_the_job_is_new(define, clinic, call, name, payments):
    define(FIND, PAY, BOOK, changes={"book": FOR_THE_PATIENT})
    call.ask("go", name="Ann", slot="Monday")
    call.ask("go", name=name, slot="Monday")
    assert len(clinic.got("pay")) == len(clinic.got("book")) == payments


def test_a_sequence_that_is_once_in_a_call_takes_another_slot_after_a_refused_one(define, clinic, call):
    define(PAY, BOOK, effect="once", identity=[], undone_by=[])
    clinic.fail_once("book", 409)
    for slot in ["Monday", "Tuesday", "Friday"]:
        call.ask("go", slot=slot)
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Tuesday"], 1)


def test_the_second_persons_move_cancels_their_own_booking(define, endpoint, clinic, call):
    clinic.diary |= {1: "Thursday", 2: "Friday"}
    people = {"Ann": {"id": "ann", "booking": "1"}, "Bob": {"id": "bob", "booking": "2"}}
    endpoint.answers["/find"] = lambda request: people[request.json()["name"]]
    changes = {"book": FOR_THE_PATIENT, "find": {"response_vars": setting(patient="id", booking="booking")}}
    define({"tool": "cancel", "arguments": {"number": "{{booking}}"}}, BOOK, changes=changes)
    clinic.fail_once("book", 422)
    for name in people:
        call.ask("find", name=name)
        call.ask("go", slot="Tuesday")
    assert (clinic.got("cancel"), clinic.slots()) == ([{"number": "1"}, {"number": "2"}], ["Tuesday"])


def test_a_sequence_that_cancels_first_may_book_the_same_slot_again(define, clinic, call):
    undone_by_number = {"undone_by": [{"tool": "cancel", "by": ["number"]}]}
    define(
        {"tool": "cancel", "arguments": {"number": "{{booking}}"}},
        BOOK_WITH_A_REASON,
        changes={"book": undone_by_number},
    )
    call.ask("book", slot="Friday")
    assert [ending(call.ask("go", slot="Monday", reason=reason)) for reason in ["pain", "check-up"]] == [OK, OK]
    assert (clinic.slots(), clinic.got("book")[-1]["name"]) == (["Monday"], "check-up")


def test_a_missed_run_with_no_booking_to_tell_it_by_is_not_paid_for_again(define, clinic, call):
    define({"tool": "text", "arguments": {"text": "{reason}"}}, PAY)
    call.miss("go", reason="check-up")
    call.ask("go", reason="a checkup")
    assert len(clinic.got("pay")) == 1


def test_two_runs_that_each_repeat_a_write_of_the_other_do_not_wait_for_each_other(define, clinic, call):
    define(*({"tool": "text", "arguments": {"text": place}} for place in ["{start}", "{end}"]), BOOK)
    there, back = {"start": "York", "end": "Leeds", "slot": "9"}, {"start": "Leeds", "end": "York", "slot": "5"}
    call.batch(("a", "go", there), ("b", "go", back))
    assert clinic.slots() == ["5", "9"]
