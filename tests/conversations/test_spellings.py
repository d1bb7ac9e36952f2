"""One value in two spellings is one booking, two values are two, and a time means what its endpoint meant."""

import json

import pytest
from conversation import TEXT, Conversation, clinic_fixture, ending, output, setting

__all__ = ["clinic_fixture"]

DATE_TIME = {**TEXT, "format": "date-time"}
FROM_SLOTS = {"from": {"slot": {"tool": "slots", "path": "free"}}}
UUID = "7b1d3c1e-52f4-4c0a-9a55-3f0c6d2e8b90"


@pytest.fixture
def begin(tenant, clinic):
    """Begins a call in Chicago, in which the model has seen the `free` slots."""

    def begin(slot, free=(), times=None, **fields):
        tenant.send("PATCH", "/v1/settings", {"timezone": "America/Chicago", "defaults": {"times": times}})
        once = {"effect": "once", "identity": ["slot"], "undone_by": [{"tool": "release", "by": ["slot"]}]}
        tenant.define(
            clinic.tool("slots", effect="read", response_vars=setting(first="free.0")),
            clinic.tool("book", properties={"slot": slot}, **once, **fields),
            clinic.tool("release", properties={"slot": slot}),
        )
        clinic.endpoint.answers["/slots"] = {"free": list(free)}
        call = Conversation(tenant)
        call.offered = output(call.ask("slots"))["free"]
        return call

    return begin


SAME = [
    (DATE_TIME, "2030-01-31T09:00", "2030-01-31T15:00:00Z"),
    ({**TEXT, "format": "time"}, "09:00", "09:00:00"),
    ({**TEXT, "format": "uuid"}, UUID, UUID.upper()),
    ({**TEXT, "format": "email"}, "ann@clinic.example", "ann@Clinic.example"),
    ({"type": "array", "items": {**TEXT, "format": "time"}}, ["09:00Z"], ["09:00:00+00:00"]),
]


@pytest.mark.parametrize(("slot", "first", "second"), SAME)
def test_another_spelling_is_not_booked_again(begin, clinic, slot, first, second):
    call = begin(slot)
    call.ask("book", slot=first)
    assert output(call.ask("book", slot=second))["already_done"] is True
    assert clinic.slots() == [first]


@pytest.mark.parametrize(("slot", "first", "second"), SAME)
def test_an_undo_in_another_spelling_frees_the_booking(begin, clinic, slot, first, second):
    call = begin(slot)
    call.ask("book", slot=first)
    call.ask("release", slot=second)
    assert output(call.ask("book", slot=first)) == {"booking": {"number": 18}}


@pytest.mark.parametrize(
    ("slot", "first", "second"),
    [
        (DATE_TIME, "2030-01-31T09:00", "2030-01-31T09:00:00Z"),
        ({**TEXT, "format": "time"}, "09:00", "09:00Z"),
        ({**TEXT, "format": "email"}, "ann@clinic.example", "Ann@clinic.example"),
        (TEXT, UUID, UUID.upper()),
        (TEXT, "10:30", "10:30:00"),
        ({}, 17, "17"),
    ],
)
def test_values_that_the_business_may_tell_apart_are_both_booked(begin, clinic, slot, first, second):
    call = begin(slot)
    for value in (first, second):
        call.ask("book", slot=value)
    assert clinic.got("book") == [{"slot": first}, {"slot": second}]


@pytest.mark.parametrize(
    ("slot", "offered", "spellings"),
    [
        (DATE_TIME, "2030-01-31T15:00:00Z", ["2030-01-31T09:00:00-06:00", "2030-01-31T09:00"]),
        (TEXT, "2030-01-31T15:00:00Z", ["2030-01-31T09:00", "2030-01-31T15:00:00Z"]),
        (TEXT, "09:00:00", ["09:00", "09:00:00"]),
        ({}, 17, [17, "17", 17.0]),
    ],
)
def test_one_offer_is_booked_once(begin, clinic, slot, offered, spellings):
    call = begin(slot, [offered], guard=FROM_SLOTS)
    assert {call.ask("book", slot=spelling)["status"] for spelling in spellings} == {"ok"}
    assert clinic.slots() == [offered]


def test_two_offers_that_are_the_same_number_are_two_bookings(begin, clinic):
    call = begin(TEXT, ["1.1", "1.10"], guard=FROM_SLOTS)
    for slot in call.offered:
        call.ask("book", slot=slot)
    assert clinic.slots() == ["1.1", "1.10"]


def test_a_slot_listed_in_utc_with_no_z_is_the_one_that_is_booked(begin, clinic):
    call = begin(DATE_TIME, ["2030-01-31T15:00:00"], times="utc", guard=FROM_SLOTS)
    assert call.offered == ["2030-01-31T09:00:00-06:00"]
    refused = call.ask("book", slot="2030-01-31T15:00:00")
    assert ending(refused) == ("error", "not_allowed")
    assert "2030-01-31T09:00:00-06:00" in refused["output"]
    call.ask("book", slot="2030-01-31T09:00")
    assert clinic.slots() == ["2030-01-31T15:00:00Z"]


def test_such_a_slot_is_also_right_when_a_variable_carries_it(begin, clinic):
    begin({**DATE_TIME, "const": "{{first}}"}, ["2030-01-31T15:00:00"], times="utc").ask("book")
    assert clinic.slots() == ["2030-01-31T15:00:00Z"]


@pytest.mark.parametrize("withheld", ["", " "])
def test_an_empty_number_is_no_filter_to_look_a_caller_up_by(tenant, clinic, withheld):
    by_phone = clinic.tool("patient", method="GET", url=clinic.endpoint.url + "/patient?phone={{from_number}}")
    note = clinic.tool("note", properties={"phone": {**TEXT, "const": "{{from_number|withheld}}"}})
    tenant.define(by_phone, note)
    call = Conversation(tenant, from_number=withheld)
    assert ending(call.ask("patient")) == ("error", "missing_variable")
    call.ask("note")
    assert [request.json() for request in clinic.endpoint.requests] == [{"phone": "withheld"}]


@pytest.mark.parametrize("times", ["utc", "unix"])
def test_a_date_of_birth_stays_on_its_day_and_an_evening_slot_is_still_local(tenant, endpoint, times):
    tenant.send("PATCH", "/v1/settings", {"timezone": "America/Chicago"})
    tenant.define({"name": "find", "url": endpoint.url, "method": "GET", "times": times})
    midnight = "1980-05-01T00:00:00Z"
    names = ["dob", "DOB", "birthDate", "birthdate", "date_of_birth", "patient_dob", "birthday", "born"]
    births = dict.fromkeys(names, midnight)

    def others(time):
        names = ["last_visit", "Dearborn", "newborn", "birthday_party"]
        return dict.fromkeys(names, time) | {"party": {"birthday": {"next": time}, "born": [time]}}

    twins = [{"dob": "1980-05-01T00:00:00"}, {"dob": "1980-05-01T05:00:00Z"}]
    endpoint.answers["/"] = births | others(midnight) | {"twins": twins}
    told = json.loads(tenant.use("find")["output"])
    bare = midnight if times == "utc" else "1980-05-01T00:00:00"
    assert told.pop("twins") == [{"dob": bare}, {"dob": "1980-05-01T00:00:00-05:00"}]
    assert told == births | others("1980-04-30T19:00:00-05:00")


@pytest.mark.parametrize("timezone", ["Europe/Paris", "America/New_York"])
@pytest.mark.parametrize("given", ["1980-05-01T00:00:00Z", "1980-05-01T00:00:00"])
def test_a_date_of_birth_is_said_as_the_day_that_was_given(tenant, endpoint, timezone, given):
    tenant.send("PATCH", "/v1/settings", {"timezone": timezone})
    tool = {"name": "register", "url": endpoint.url, "times": "utc", "parameters": {"properties": {"dob": DATE_TIME}}}
    tenant.define(tool | {"guard": {"confirm": "{dob}?"}})
    asked = tenant.invoke(tenant.start_call(), "register", {"dob": given}, turn=1)
    assert json.loads(asked["output"])["error"]["say"] == "Thursday, May 1, 1980?"


@pytest.mark.parametrize(
    ("on_file", "spellings", "sent"),
    [
        ("1980-05-01T04:00:00Z", ["1980-05-01T00:00:00", "1980-05-01T00:00:00-04:00"], "1980-05-01T04:00:00Z"),
        ("1980-05-01T00:00:00", ["1980-05-01T00:00:00Z", "1980-05-01T00:00:00+00:00"], "1980-05-01T00:00:00Z"),
    ],
)
def test_a_date_of_birth_on_file_passes_its_guard_and_is_sent_once(tenant, endpoint, on_file, spellings, sent):
    tenant.send("PATCH", "/v1/settings", {"timezone": "America/New_York"})
    find = {"name": "find", "url": f"{endpoint.url}/find", "method": "GET", "times": "utc"}
    register = {"name": "register", "url": f"{endpoint.url}/register", "profile": "plain", "times": "utc"}
    register |= {
        "effect": "once",
        "identity": ["dob"],
        "undone_by": [],
        "parameters": {"properties": {"dob": DATE_TIME}},
    }
    tenant.define(find, register | {"guard": {"from": {"dob": {"tool": "find", "path": "dob"}}}})
    endpoint.answers["/find"] = {"dob": on_file}
    call = tenant.start_call()
    tenant.invoke(call, "find")
    assert [tenant.invoke(call, "register", {"dob": dob})["status"] for dob in spellings] == ["ok", "ok"]
    assert [request.json() for request in endpoint.to("/register")] == [{"dob": sent}]
