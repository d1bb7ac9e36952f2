"""Runs of one sequence that look alike: each job gets its own writes, and none gets them twice."""

import pytest
from conversation import BRIEF, TEXT, Conversation, clinic_fixture, ending, setting

__all__ = ["clinic_fixture"]

OK, PARTLY_DONE, ALREADY_DONE = ("ok", None), ("unknown", "partly_done"), ("error", "already_done")
BOOK = {"tool": "book", "arguments": {"slot": "{slot}"}}
BOOK_WITH_A_REASON = {"tool": "book", "arguments": {"slot": "{slot}", "name": "{reason}"}}
PAY = {"tool": "pay", "arguments": {"amount": "50"}}
FIND = {"tool": "find", "arguments": {"name": "{name}"}}
REGISTER = {**FIND, "tool": "register"}
ADDRESS = {"tool": "address", "arguments": {"address": "{address}"}}
CANCEL_THE_LATEST = {"tool": "cancel", "arguments": {"number": "{{booking}}"}}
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
    def define(*steps, changes=None, others=(), **fields):
        sequence = {"name": "go", "parameters": {"type": "object"}, "steps": steps, **fields}
        tenant.define(*clinic.tools(**changes or {}), clinic.tool("pay", "amount"), *others, sequence)

    return define


def ask_for_all(call, *requests):
    """In one message, and then one by one for those that did not end well. Gives how many of those there were."""
    results = call.batch(*((f"id-{number}", "go", request) for number, request in enumerate(requests)))
    stopped = [request for request, result in zip(requests, results, strict=True) if "error" in result]
    assert [ending(call.ask("go", **request)) for request in stopped] == [OK] * len(stopped)
    return len(stopped)


@pytest.mark.parametrize("steps", [(PAY, BOOK), (BOOK, PAY)])
def test_bookings_in_one_message_do_not_share_a_payment(define, clinic, call, steps):
    define(*steps)
    assert ask_for_all(call, {"slot": "A"}, {"slot": "B"}, {"slot": "C"}) == 2
    assert (clinic.slots(), len(clinic.got("pay"))) == (["A", "B", "C"], 3)


def test_payments_that_say_what_they_are_for_are_sent_at_once(define, clinic, call):
    define({"tool": "pay", "arguments": {"amount": "50 for {slot}"}}, BOOK)
    assert ask_for_all(call, {"slot": "A"}, {"slot": "B"}) == 0
    assert (clinic.slots(), len(clinic.got("pay"))) == (["A", "B"], 2)


@pytest.mark.parametrize(("refusal", "ends", "slots"), [(None, ALREADY_DONE, ["Monday"]), ((409, {}), OK, ["Tuesday"])])
def test_a_run_that_is_still_going_leaves_its_payment_only_if_it_fails(define, clinic, call, refusal, ends, slots):
    define(PAY, BOOK)
    slow = clinic.delay("book", refusal)
    monday = call.begin("go", id="a", slot="Monday")
    slow.wait_for_request()
    call.interrupt("a")
    tuesday = call.begin("go", id="b", slot="Tuesday")
    slow.release()
    monday.result()
    assert (ending(tuesday.result()), clinic.slots(), len(clinic.got("pay"))) == (ends, slots, 1)


def test_a_move_that_was_missed_and_corrected_does_not_refund_again(define, clinic, call):
    define(BOOK, {"tool": "refund", "arguments": {"number": "{old}"}}, others=[clinic.tool("refund", "number")])
    call.miss("go", slot="Monday", old="1")
    assert ending(call.ask("go", slot="Tuesday", old="1")) == PARTLY_DONE
    assert clinic.got("refund") == [{"number": "1"}]


def test_a_payment_in_doubt_is_finished_by_its_own_job(define, endpoint, clinic, call):
    define(BOOK, PAY)
    clinic.fail_once("pay", 500)
    endings = [ending(call.ask("go", slot=slot, turn=turn)) for turn, slot in enumerate("ABAB", start=1)]
    first, resent, second = (request.headers["Idempotency-Key"] for request in endpoint.to("/pay"))
    assert endings == [PARTLY_DONE, PARTLY_DONE, OK, OK]
    assert first == resent != second


@pytest.mark.parametrize("refused", ["book", "text"])
@pytest.mark.parametrize("steps", [(PAY, BOOK), (BOOK, PAY)])
def test_going_back_to_a_half_done_job_keeps_its_own_payment(define, clinic, call, steps, refused):
    define(ADDRESS, *steps, {"tool": "text"}, others=[clinic.tool("address", "address", effect="idempotent")])
    clinic.fail_once(refused, 409)
    for address, slot in [("home", "Monday"), ("work", "Tuesday"), ("home", "Monday")]:
        last = call.ask("go", address=address, slot=slot)
    assert (ending(last), clinic.slots(), len(clinic.got("pay"))) == (OK, ["Monday", "Tuesday"], 2)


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
        assert ending(call.ask("go", slot="Monday", reason="a checkup")) == ALREADY_DONE
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Monday"], 1)


def test_nor_does_one_after_a_booking_in_doubt(define, clinic, call):
    define(PAY, BOOK_WITH_A_REASON, changes={"book": BRIEF})
    clinic.fail_once("book", 500)
    for reason in ["check-up", "a checkup"]:
        assert call.ask("go", slot="Monday", reason=reason)["status"] == "unknown"
    assert len(clinic.got("pay")) == len(clinic.got("book")) == 1


@pytest.mark.parametrize("steps", [(REGISTER, PAY, BOOK), (PAY, REGISTER, BOOK)])
def test_correcting_its_second_once_is_no_other_job(define, clinic, call, steps):
    define(*steps, others=[clinic.tool("register", "name", effect="once", identity=["name"], undone_by=[])])
    clinic.fail_once("book", 409)
    assert [ending(call.ask("go", name="Ann", slot=slot)) for slot in ["Monday", "Tuesday"]] == [PARTLY_DONE, OK]
    assert (clinic.slots(), len(clinic.got("pay"))) == (["Tuesday"], 1)


def test_a_step_that_is_once_in_a_call_does_not_hold_back_another_request(define, clinic, call):
    steps = {"tool": "text"}, {"tool": "refill", "arguments": {"drug": "{drug}"}}, {"tool": "ticket"}
    ticket = clinic.tool("ticket", effect="once", identity=[], undone_by=[])
    define(*steps, others=[clinic.tool("refill", "drug"), ticket])
    for drug in ["aspirin", "insulin"]:
        call.ask("go", drug=drug)
    assert clinic.got("refill") == [{"drug": "aspirin"}, {"drug": "insulin"}]


def test_a_corrected_address_is_saved_and_the_booking_is_not_paid_for_again(define, clinic, call):
    define(ADDRESS, PAY, BOOK, others=[clinic.tool("address", "address")])
    for address in ["15 High St", "50 High St", "50 High St"]:
        call.ask("go", address=address, slot="Monday")
    assert (clinic.got("address")[-1], len(clinic.got("pay"))) == ({"address": "50 High St"}, 1)


def test_a_repeat_in_other_words_that_finishes_the_job_does_not_pay_again(define, clinic, call):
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
    define(CANCEL_THE_LATEST, BOOK, changes=changes)
    clinic.fail_once("book", 422)
    for name in people:
        call.ask("find", name=name)
        call.ask("go", slot="Tuesday")
    assert (clinic.got("cancel"), clinic.slots()) == ([{"number": "1"}, {"number": "2"}], ["Tuesday"])


def test_finishing_a_move_after_a_first_look_up_cancels_no_second_booking(define, endpoint, clinic, call):
    clinic.diary |= {1: "Thursday", 2: "Friday"}
    endpoint.answers["/by_number"] = lambda request: request.json()
    endpoint.answers["/find"] = lambda _: {"id": "ann", "next": str(min(clinic.diary))}
    changes = {"book": FOR_THE_PATIENT, "find": {"response_vars": setting(patient="id", booking="next")}}
    by_number = clinic.tool("by_number", "number", effect="read", response_vars=setting(booking="number"))
    define(CANCEL_THE_LATEST, BOOK, changes=changes, others=[by_number])
    call.ask("by_number", number="1")
    assert ending(call.ask("go", slot="Tuesday")) == PARTLY_DONE
    call.ask("find", name="Ann")
    assert (ending(call.ask("go", slot="Tuesday")), clinic.slots()) == (OK, ["Friday", "Tuesday"])


def test_a_sequence_that_cancels_first_may_book_the_same_slot_again(define, clinic, call):
    undone_by_number = {"undone_by": [{"tool": "cancel", "by": ["number"]}]}
    define(
        CANCEL_THE_LATEST,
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
    ask_for_all(call, there, back)
    assert clinic.slots() == ["5", "9"]
