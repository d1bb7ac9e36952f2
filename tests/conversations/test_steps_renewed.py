"""A half-done sequence that goes on after something that one of its steps found, or set, has changed."""

import itertools

import pytest
from conversation import TEXT, Conversation, clinic_fixture, ending, setting

__all__ = ["clinic_fixture"]

OK = ("ok", None)
BOOK = {"tool": "book", "arguments": {"slot": "{slot}"}}
FIND = {"tool": "find", "arguments": {"name": "{name}"}}


def sequence(*steps):
    return {"name": "go", "parameters": {"type": "object"}, "steps": steps}


@pytest.fixture
def call(tenant):
    return Conversation(tenant)


@pytest.mark.parametrize("effect", ["write", "read"])
def test_it_uses_a_renewed_token_but_not_another_persons(tenant, endpoint, clinic, call, effect):
    numbers = itertools.count(1)
    endpoint.answers["/sign_in"] = lambda request: {"token": f"token-of-{request.json()['name']}-{next(numbers)}"}
    tenant.define(
        *clinic.tools(),
        clinic.tool("sign_in", "name", effect=effect, response_vars=setting(token="token")),
        clinic.tool("act", headers={"Authorization": "Bearer {{token}}"}),
        sequence({**FIND, "tool": "sign_in"}, BOOK, {"tool": "act"}),
    )
    clinic.fail_once("act", 401)
    call.ask("go", name="Ann", slot="Monday")
    call.ask("sign_in", name="Ann")
    call.ask("sign_in", name="Bob")
    assert ending(call.ask("go", name="Ann", slot="Monday")) == OK
    assert endpoint.to("/act")[-1].headers["Authorization"] == "Bearer token-of-Ann-2"


def test_it_keeps_a_token_that_was_not_turned_away(tenant, endpoint, clinic, call):
    clinic.diary[1] = "Friday"
    endpoint.answers["/find"] = lambda _: {"token": f"token-of-booking-{max(clinic.diary)}"}
    drop = clinic.tool("drop", headers={"Authorization": "Bearer {{token}}"})
    tools = clinic.tools(find={"response_vars": setting(patient="id", token="token")})
    tenant.define(*tools, drop, sequence(FIND, BOOK, {"tool": "drop"}))
    clinic.fail_once("drop", 409)
    call.ask("go", name="Ann", slot="Monday")
    call.ask("find", name="Ann")
    call.ask("go", name="Ann", slot="Monday")
    assert [request.headers["Authorization"] for request in endpoint.to("/drop")] == ["Bearer token-of-booking-1"] * 2


def test_it_confirms_the_hold_that_the_model_has_made_again(tenant, endpoint, clinic, call):
    numbers = itertools.count(1)
    endpoint.answers["/hold"] = lambda _: {"hold": f"H{next(numbers)}"}
    tenant.define(
        clinic.tool("hold", "slot", response_vars=setting(hold="hold")),
        clinic.tool("confirm", "hold"),
        sequence({**BOOK, "tool": "hold"}, {"tool": "confirm", "arguments": {"hold": "{{hold}}"}}),
    )
    clinic.fail_once("confirm", 410)
    for tool in ["go", "hold", "go"]:
        call.ask(tool, slot="Monday")
    assert clinic.got("confirm") == [{"hold": "H1"}, {"hold": "H2"}]


def test_amending_its_new_booking_does_not_make_it_cancel_that(tenant, endpoint, clinic, call):
    clinic.diary[1] = "Friday"
    endpoint.answers |= {"/find": {"id": "ann", "booking": "1"}, "/amend": lambda request: request.json()}
    of_patient = {"patient": {**TEXT, "const": "{{patient}}"}}
    find = {"response_vars": setting(patient="id", booking="booking")}
    tenant.define(
        *clinic.tools(find=find, book={"response_vars": []}),
        clinic.tool("amend", "number", properties=of_patient, response_vars=setting(booking="number")),
        sequence(FIND, BOOK, {"tool": "cancel", "arguments": {"number": "{{booking}}"}}),
    )
    clinic.fail_once("cancel", 409)
    call.ask("go", name="Ann", slot="Monday")
    call.ask("amend", number="17")
    assert (ending(call.ask("go", name="Ann", slot="Monday")), clinic.slots()) == (OK, ["Monday"])


@pytest.mark.parametrize("effect", ["write", "read"])
def test_a_second_look_up_does_not_make_it_cancel_its_own_booking(tenant, endpoint, clinic, call, effect):
    clinic.diary[1] = "Friday"
    endpoint.answers["/find"] = lambda _: {"latest": str(max(clinic.diary))}
    find = {"effect": effect, "response_vars": setting(old="latest")}
    tenant.define(
        *clinic.tools(find=find), sequence(FIND, BOOK, {"tool": "cancel", "arguments": {"number": "{{old}}"}})
    )
    clinic.fail_once("cancel", 409)
    call.ask("go", name="Ann", slot="Monday")
    call.ask("find", name="Ann")
    assert ending(call.ask("go", name="Ann", slot="Monday")) == OK
    assert clinic.slots() == ["Monday"]


def test_nor_does_one_after_a_booking_in_doubt(tenant, endpoint, clinic, call):
    bookings = ["old"]
    endpoint.answers["/find"] = lambda _: {"latest": bookings[-1]}
    find = {"effect": "write", "response_vars": setting(old="latest")}
    steps = FIND, {**BOOK, "tool": "reserve"}, {"tool": "drop", "arguments": {"number": "{{old}}"}}
    reserve = clinic.tool("reserve", "slot", effect="idempotent", execution={"retry": "never"})
    tenant.define(*clinic.tools(find=find), reserve, clinic.tool("drop", "number"), sequence(*steps))
    clinic.fail_once("reserve", 500)
    call.ask("go", name="Ann", slot="Monday")
    bookings.append("new")
    call.ask("find", name="Ann")
    assert ending(call.ask("go", name="Ann", slot="Monday")) == OK
    assert clinic.got("drop") == [{"number": "old"}]


def test_going_back_sets_the_first_address_again_and_does_not_pay_again(tenant, clinic, call):
    steps = [{"tool": name, "arguments": {name: f"{{{name}}}"}} for name in ["address", "pay", "order"]]
    address = clinic.tool("address", "address", effect="idempotent")
    tenant.define(address, clinic.tool("pay", "pay"), clinic.tool("order", "order"), sequence(*steps))
    for place, price in [("home", "5"), ("work", "7")]:
        clinic.fail_once("order", 409)
        call.ask("go", address=place, pay=price, order="pills")
    assert ending(call.ask("go", address="home", pay="5", order="pills")) == OK
    assert [sent["address"] for sent in clinic.got("address")] == ["home", "work", "home"]
    assert clinic.got("pay") == [{"pay": "5"}, {"pay": "7"}]


def test_a_kept_step_that_found_no_value_leaves_the_calls_own(tenant, clinic, call):
    register = clinic.tool("register", response_vars=setting(patient="new_id"))
    note = {"tool": "note", "arguments": {"text": "registered"}}
    tenant.define(*clinic.tools(), register, sequence({"tool": "register"}, note))
    call.ask("find", name="Ann")
    clinic.fail_once("note", 409)
    call.ask("go")
    assert ending(call.ask("go")) == OK
    assert [sent["patient"] for sent in clinic.got("note")] == ["ann", "ann"]
