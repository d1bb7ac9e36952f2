"""`guard.confirm`: nothing is sent until the caller has heard these very values, and one yes is enough."""

import pytest
from conversation import TEXT, Conversation, clinic_fixture, ending, output, setting
from rig import wait_until

__all__ = ["clinic_fixture"]

ASKED = ("error", "needs_confirmation")
OK = ("ok", None)
FIND = {"tool": "find", "arguments": {"name": "Ann"}}
BOOK = {"tool": "book", "arguments": {"slot": "{slot}"}}
CANCEL = {"tool": "cancel", "arguments": {"number": "{old}"}}


def sequence(*steps, **fields):
    return {"name": "move", "parameters": {"type": "object"}, "steps": steps, **fields}


def asking(line, **guard):
    return {"guard": {"confirm": line, **guard}}


@pytest.fixture
def call(tenant):
    return Conversation(tenant)


def test_a_repeat_that_came_before_the_question_is_no_answer_to_it(tenant, clinic, call):
    tenant.define(*clinic.tools(book=asking("Book {slot}?", after=["hours"])))
    finish = clinic.keep_waiting(call, "hours", turn=1)
    first = call.begin("book", turn=1, slot="Monday")
    call.wait_for_entries(2)
    second = call.begin("book", turn=2, slot="Monday")
    call.wait_for_entries(3)
    finish()
    assert [ending(first.result()), ending(second.result())] == [ASKED, ASKED]
    assert clinic.slots() == []
    assert ending(call.ask("book", turn=3, slot="Monday")) == OK


def test_what_the_caller_said_while_the_question_was_on_its_way_is_no_answer_to_it(tenant, clinic, call):
    tenant.define(*clinic.tools(book=asking("Book {slot}?", after=["hours"])))
    finish = clinic.keep_waiting(call, "hours", turn=1)
    first = call.begin("book", turn=1, slot="Monday")
    call.wait_for_entries(2)
    tenant.send("POST", f"{call.path}/turn", {"turn": 2})
    finish()
    assert ending(first.result()) == ASKED
    assert ending(call.ask("book", turn=2, slot="Monday")) == ASKED
    assert clinic.slots() == []
    assert ending(call.ask("book", turn=3, slot="Monday")) == OK


def test_a_background_question_that_no_stream_has_given_was_not_heard(tenant, clinic, call):
    in_background = sequence(FIND, BOOK, execution={"background": True})
    tenant.define(*clinic.tools(book=asking("Book {slot} for {{patient}}?")), in_background)
    for turn in [1, 2]:
        call.ask("move", turn=turn, slot="Monday")
        wait_until(lambda: all(entry["status"] != "pending" for entry in call.log()))
    assert clinic.slots() == []


def test_a_correction_of_a_later_step_is_asked_before_any_is_sent(tenant, clinic, call):
    questions = {"book": asking("Book {slot} for {{patient}}?"), "cancel": asking("Cancel {number}?")}
    tenant.define(*clinic.tools(**questions), sequence(FIND, BOOK, CANCEL))
    clinic.diary |= {1: "Friday", 2: "Saturday"}
    call.ask("move", turn=1, slot="Monday", old="1")
    corrected = call.ask("move", turn=2, slot="Monday", old="2")
    assert corrected["error"]["say"] == "Book Monday for ann? Cancel 2?"
    assert clinic.slots() == ["Friday", "Saturday"]
    assert ending(call.ask("move", turn=3, slot="Monday", old="2")) == OK
    assert clinic.slots() == ["Friday", "Monday"]


@pytest.mark.parametrize(
    ("schema", "given", "said"),
    [({"enum": ["monday"]}, "Monday", "monday"), ({"type": "integer"}, 4.0, "4")],
)
def test_one_yes_is_enough_for_a_step_that_mends_its_arguments(tenant, clinic, call, schema, given, said):
    book = {"parameters": {"type": "object", "properties": {"slot": schema}}, **asking("Book {slot}?")}
    tenant.define(*clinic.tools(book=book), sequence(BOOK, CANCEL))
    assert call.ask("move", turn=1, slot=given, old="1")["error"]["say"] == f"Book {said}?"
    assert ending(call.ask("move", turn=2, slot=given, old="1")) == OK
    assert len(clinic.diary) == 1


def test_a_hidden_value_is_not_revealed_by_the_step_that_takes_it(tenant, endpoint, clinic, call):
    endpoint.answers["/find"] = {"born": "1980-03-04"}
    find = {"sensitive": ["born"], "response": {"hide": ["born"]}, "response_vars": setting(born="born")}
    book = {"parameters": {"type": "object", "properties": {"slot": TEXT, "born": TEXT}}, **asking("Born {born}?")}
    step = {"tool": "book", "arguments": {"slot": "{slot}", "born": "{{born}}"}}
    tenant.define(*clinic.tools(find=find, book=book), sequence(step))
    call.ask("find", turn=1, name="Ann")

    assert call.ask("move", turn=1, slot="Monday")["error"]["say"] == "Born ***?"
    assert ending(call.ask("move", turn=2, slot="Monday")) == OK
    assert clinic.got("book") == [{"slot": "Monday", "born": "1980-03-04"}]
    assert output(call.ask("book", slot="Monday"))["arguments"] == {"slot": "Monday", "born": "***"}


def test_a_request_that_was_delayed_past_its_turn_needs_a_turn_of_its_own(tenant, clinic, call):
    tenant.define(*clinic.tools(book=asking("Book {slot}?")))
    tenant.send("POST", f"{call.path}/turn", {"turn": 2})
    call.ask("hours", turn=1)
    assert [ending(call.ask("book", turn=turn, slot="Monday")) for turn in [1, 2, 3]] == [ASKED, ASKED, OK]


def test_a_runtime_that_begins_its_count_again_can_still_confirm(tenant, clinic, call):
    tenant.define(*clinic.tools(book=asking("Book {slot}?")))
    call.ask("hours", turn=50)
    call.ask("hours", turn=1)
    assert [ending(call.ask("book", turn=turn, slot="Monday")) for turn in [2, 3]] == [ASKED, OK]


def test_a_question_that_had_to_be_retried_counts_from_then(tenant, clinic, call):
    tenant.define(*clinic.tools(book=asking("Book {slot}?")))
    call.ask("book", id="first", turn=1, slot="Monday")
    tenant.send("POST", f"{call.path}/turn", {"turn": 2})
    call.ask("book", id="first", turn=1, slot="Monday")
    assert [ending(call.ask("book", turn=turn, slot="Monday")) for turn in [2, 3]] == [ASKED, OK]


def test_a_yes_is_not_for_another_value_of_a_variable_that_a_later_step_sets(tenant, endpoint, clinic, call):
    endpoint.answers["/hours"] = {"fee": 5}
    changes = {"hours": {"response_vars": setting(fee="fee")}, "cancel": asking("Cancel for {{fee}}?")}
    latest = {"tool": "cancel", "arguments": {"number": "{{booking}}"}}
    tenant.define(*clinic.tools(**changes), sequence({"tool": "hours"}, latest, BOOK))
    call.ask("book", turn=1, slot="Monday")
    call.ask("move", turn=1, slot="Tuesday")
    call.ask("book", turn=2, slot="Friday")
    assert ending(call.ask("move", turn=2, slot="Tuesday")) == ASKED
    assert clinic.slots() == ["Friday", "Monday"]


def test_going_on_with_another_value_needs_another_yes(tenant, clinic, call):
    tenant.define(*clinic.tools(note=asking("Shall I?")), sequence({"tool": "text"}, {"tool": "note"}))
    call.ask("find", turn=1, name="Ann")
    call.ask("move", turn=1)
    clinic.fail_once("note", 422)
    call.ask("move", turn=2)
    call.ask("find", name="Bob")
    assert call.ask("move", turn=2)["error"]["say"] == "Shall I?"
    assert ending(call.ask("move", turn=3)) == OK
    assert ([note["patient"] for note in clinic.got("note")], len(clinic.got("text"))) == (["ann", "bob"], 1)


def test_a_background_question_is_heard_in_another_result(tenant, clinic, call):
    in_background = sequence(FIND, BOOK, execution={"background": True})
    tenant.define(*clinic.tools(book=asking("Book {slot} for {{patient}}?")), in_background)
    call.wait_for_status(call.ask("move", turn=1, slot="Monday"), "error")
    assert call.ask("hours")["meanwhile"][0]["error"]["say"] == "Book Monday for ann?"
    call.wait_for_status(call.ask("move", turn=2, slot="Monday"), "ok")
    assert clinic.slots() == ["Monday"]


def test_a_question_is_no_use_of_the_sequence(tenant, clinic, call):
    tenant.define(*clinic.tools(book=asking("Book for {{patient}}?")), sequence(FIND, BOOK, guard={"at_most": 1}))
    assert [ending(call.ask("move", turn=turn, slot="Monday")) for turn in [1, 2]] == [ASKED, OK]


def test_a_new_quote_is_asked_about_again_only_if_its_price_has_changed(tenant, endpoint, clinic, call):
    quotes = iter([{"id": 1, "price": 20}, {"id": 2, "price": 25}, {"id": 3, "price": 25}])
    endpoint.answers["/find"] = lambda _: next(quotes)
    changes = {"find": {"response_vars": setting(patient="id", price="price")}, "note": asking("Pay {{price}}?")}
    tenant.define(*clinic.tools(**changes), sequence(FIND, {"tool": "note"}))
    assert [call.ask("move", turn=turn)["error"]["say"] for turn in [1, 2]] == ["Pay 20?", "Pay 25?"]
    assert ending(call.ask("move", turn=3)) == OK
    assert clinic.got("note") == [{"patient": "3"}]
