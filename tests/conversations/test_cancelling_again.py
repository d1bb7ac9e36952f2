"""Book Monday, cancel Monday, book Monday, cancel Monday: the last is no repeat, however it is reached."""

import pytest
from conversation import TEXT, Conversation, clinic_fixture, ending

__all__ = ["clinic_fixture"]

OK = ("ok", None)
MAYBE_DONE = ("error", "maybe_done")
ONCE = {"effect": "once", "identity": ["slot"], "undone_by": []}
SHARED = {"across_calls": {"by": "{{patient}}"}}
CANCEL = {"tool": "cancel", "arguments": {"slot": "{slot}"}}


@pytest.fixture
def define(tenant, endpoint, clinic):
    """Defines the clinic's tools, with a `cancel` that takes a slot."""

    def cancel(request):
        clinic.diary = {number: slot for number, slot in clinic.diary.items() if slot != request.json()["slot"]}
        return {"cancelled": True}

    def define(cancel, book=None, steps=(CANCEL,)):
        by_slot = {"parameters": {"type": "object", "properties": {"slot": TEXT}}, **cancel}
        book = {"undone_by": [{"tool": "cancel", "by": ["slot"]}], **(book or {})}
        sequence = {"name": "go", "parameters": {"type": "object"}, "steps": steps}
        tenant.define(*clinic.tools(book=book, cancel=by_slot), sequence)

    endpoint.answers["/cancel"] = cancel
    return define


def use(call, *tools):
    return [ending(call.ask(tool, slot="Monday")) for tool in tools]


def test_on_ringing_back(tenant, clinic, define):
    define({**ONCE, **SHARED}, SHARED)
    first, second, third = (Conversation(tenant, vars={"patient": "ann"}) for _ in range(3))
    use(first, "book", "cancel")
    assert use(second, "book", "cancel", "cancel") == [OK, MAYBE_DONE, OK]
    assert use(third, "cancel") == [OK]
    assert (clinic.slots(), len(clinic.got("cancel"))) == ([], 2)


@pytest.mark.parametrize(("cancel", "expected"), [(ONCE, [MAYBE_DONE, OK]), ({}, [OK])], ids=["once", "write"])
def test_after_a_booking_whose_answer_was_lost(tenant, endpoint, clinic, define, cancel, expected):
    define(cancel)
    call = Conversation(tenant)
    use(call, "book")
    call.miss("cancel", slot="Monday")
    book = endpoint.answers["/book"]
    endpoint.answers["/book"] = lambda request: book(request) and (504, {})
    use(call, "book")
    assert clinic.slots() == ["Monday"]
    assert use(call, *["cancel"] * len(expected)) == expected
    assert clinic.slots() == []


def test_as_a_step(tenant, clinic, define):
    define(ONCE, steps=[CANCEL, {"tool": "text"}])
    assert use(Conversation(tenant), "book", "go", "book", "go", "go") == [OK, OK, OK, MAYBE_DONE, OK]
    assert clinic.slots() == []


def test_in_a_sequence_that_was_left_half_done(tenant, clinic, define):
    define({"effect": "idempotent"}, steps=[CANCEL, {"tool": "book", "arguments": {"slot": "Tuesday"}}])
    call = Conversation(tenant)
    use(call, "book")
    clinic.fail_once("book", 409)
    assert use(call, "go", "book", "go") == [("unknown", "partly_done"), OK, OK]
    assert clinic.slots() == ["Tuesday"]


def test_but_a_sequence_does_not_cancel_the_booking_that_it_went_on_to_make(tenant, clinic, define):
    define({"effect": "idempotent"}, steps=[CANCEL, {**CANCEL, "tool": "book"}])
    call = Conversation(tenant)
    use(call, "book")
    clinic.fail_once("book", 409)
    assert use(call, "go", "go", "go") == [("unknown", "partly_done"), OK, OK]
    assert (clinic.diary, len(clinic.got("cancel"))) == ({18: "Monday"}, 1)


def test_nor_the_one_that_the_model_made_in_its_place(tenant, clinic, define):
    define({"effect": "idempotent"}, steps=[CANCEL, {"tool": "text"}, {**CANCEL, "tool": "book"}])
    call = Conversation(tenant)
    use(call, "book")
    clinic.fail_once("book", 409)
    assert use(call, "go", "book", "go") == [("unknown", "partly_done"), OK, OK]
    assert (clinic.diary, len(clinic.got("text"))) == ({18: "Monday"}, 1)


def test_it_does_cancel_the_old_booking_that_the_model_put_back(tenant, clinic, define):
    define({"effect": "idempotent"}, steps=[CANCEL, {"tool": "book", "arguments": {"slot": "{slot}", "name": "Bob"}}])
    call = Conversation(tenant)
    use(call, "book")
    clinic.fail_once("book", 409)
    assert use(call, "go", "book", "go") == [("unknown", "partly_done"), OK, OK]
    assert (clinic.got("book")[-1], list(clinic.diary)) == ({"slot": "Monday", "name": "Bob"}, [19])
