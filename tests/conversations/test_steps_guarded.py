"""A sequence is refused before it asks or acts, where it is plain that a step's guard would refuse."""

import pytest
from conversation import TEXT, Conversation, clinic_fixture, ending

__all__ = ["clinic_fixture"]

OK = ("ok", None)
NOT_ALLOWED = ("error", "not_allowed")
BOOK = {"tool": "book", "arguments": {"slot": "{slot}"}}
FIND = {"tool": "find", "arguments": {"name": "Ann"}}
SEND_TEXT = {"tool": "text"}
OFFERED = {"from": {"slot": {"tool": "hours", "path": "free"}}}


def rule(check):
    return {"rules": [{"check": check, "message": "No."}]}


def sequence(*steps):
    return {"name": "go", "parameters": {"type": "object"}, "steps": steps}


@pytest.fixture
def call(tenant, endpoint):
    endpoint.answers["/hours"] = {"free": ["Monday", "ann"]}
    return Conversation(tenant)


@pytest.mark.parametrize("guard", [OFFERED, rule("args.slot == 'Monday'"), {"after": ["find"]}, {"at_most": 1}])
@pytest.mark.parametrize("asks", [False, True], ids=["after an action", "after a question"])
def test_nothing_is_asked_or_sent_for_a_step_that_would_be_refused(tenant, clinic, call, guard, asks):
    guard = {**guard, "confirm": "Book {slot}?"} if asks else guard
    tenant.define(*clinic.tools(book={"guard": guard}), sequence(BOOK) if asks else sequence(SEND_TEXT, BOOK))
    call.ask("hours")
    for turn in [1, 2]:
        call.ask("book", turn=turn, slot="Monday")
    assert ending(call.ask("go", turn=3, slot="Sunday")) == NOT_ALLOWED
    assert clinic.got("text") == []


def test_a_slot_is_checked_although_the_patient_is_yet_to_be_found(tenant, clinic, call):
    parameters = {"type": "object", "properties": {"slot": TEXT, "name": TEXT}, "required": ["slot", "name"]}
    book = {"tool": "book", "arguments": {"slot": "{slot}", "name": "{{patient}}"}}
    tenant.define(*clinic.tools(book={"guard": OFFERED, "parameters": parameters}), sequence(FIND, SEND_TEXT, book))
    call.ask("hours")
    refused = call.ask("go", slot="Sunday")
    assert (ending(refused), clinic.got("text")) == (NOT_ALLOWED, [])
    assert "Monday" in refused["error"]["message"]


@pytest.mark.parametrize(
    ("guard", "first", "slot"),
    [
        (OFFERED, {"tool": "hours"}, "Monday"),
        (OFFERED, FIND, "{{patient|nobody}}"),
        ({"after": ["find"]}, FIND, "Monday"),
        (rule("vars.patient == 'ann'"), FIND, "Monday"),
        (rule("size(results.find) == 1"), FIND, "Monday"),
    ],
)
def test_what_an_earlier_step_may_change_is_checked_only_then(tenant, clinic, call, guard, first, slot):
    book = {"tool": "book", "arguments": {"slot": slot}}
    tenant.define(*clinic.tools(book={"guard": guard}), sequence(first, SEND_TEXT, book))
    if first == FIND:
        call.ask("hours")
    assert ending(call.ask("go")) == OK


def test_a_step_that_repeats_an_action_is_not_refused_for_it(tenant, clinic, call):
    cancel = {"tool": "cancel", "arguments": {"number": "{old}"}}
    tenant.define(*clinic.tools(book={"guard": {"at_most": 1}}), sequence(SEND_TEXT, BOOK, cancel))
    clinic.fail_once("cancel", 404)
    call.ask("go", slot="Monday", old="1")
    assert ending(call.ask("go", slot="Monday", old="2")) == OK


def test_a_wrong_guess_counts_for_the_step(tenant, clinic, call):
    tenant.define(*clinic.tools(book={"guard": {**OFFERED, "at_most": 2}}), sequence(SEND_TEXT, BOOK))
    call.ask("hours")
    assert [ending(call.ask("go", slot=slot)) for slot in ["Friday", "Sunday"]] == [NOT_ALLOWED] * 2
    assert ending(call.ask("book", slot="Monday")) == NOT_ALLOWED


def test_a_caller_who_rings_back_is_not_refused_their_own_slot(tenant, endpoint, clinic):
    endpoint.answers["/hours"] = lambda _: {"free": ["Tuesday"] if clinic.slots() else ["Monday", "Tuesday"]}
    book = {"across_calls": {"by": "{{caller}}"}, "guard": {**OFFERED, "confirm": "Book {slot}?"}}
    tenant.define(*clinic.tools(book=book), sequence(BOOK, SEND_TEXT))
    for _ in range(2):
        call = Conversation(tenant, vars={"caller": "7"})
        call.ask("hours", turn=1)
        call.ask("go", turn=2, slot="Monday")
        result = call.ask("go", turn=3, slot="Monday")
    assert (ending(result), clinic.slots()) == (("error", "already_done"), ["Monday"])


def test_a_step_of_an_inner_sequence_is_checked_as_it_is_mended(tenant, clinic, call):
    parameters = {"type": "object", "properties": {"slot": {**TEXT, "enum": ["Monday"]}}}
    inner = {"name": "inner", "parameters": parameters, "steps": [BOOK]}
    tools = clinic.tools(book={"guard": rule("args.slot == 'Monday'")})
    tenant.define(*tools, inner, sequence(SEND_TEXT, {**BOOK, "tool": "inner"}))
    assert (ending(call.ask("go", slot="monday")), clinic.slots()) == (OK, ["Monday"])
