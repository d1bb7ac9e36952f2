"""Finding calls by a phone number. Erasure relies on `from_number` and `to_number`, so they never match a part."""

import json

import pytest
from rig import ROOT, refusal
from stores import restored

NUMBERS = {
    "plus": "+14155550123",
    "no-plus": "14155550123",
    "national": "(415) 555-0123",
    "same-ending": "+12125550123",
    "longer": "+141555501234",
    "dutch": "+31612345678",
    "dutch-at-home": "0612345678",
    "rome": "+390612349999",
    "desk": "sip:0123@pbx",
}
SAN_FRANCISCO = {"plus", "no-plus", "national"}


@pytest.fixture
def found(tenant):
    for name, number in NUMBERS.items():
        tenant.start_call(id=name, from_number=number, to_number="+18005550100")
    return lambda **query: {call["id"] for page in tenant.pages("/v1/calls", limit=2, **query) for call in page}


def test_a_whole_number_is_found_however_either_side_wrote_it(found):
    for typed in ("+14155550123", "+1 (415) 555-0123", "001 415 555 0123", "1-415-555-0123", "415.555.0123"):
        assert found(from_number=typed) == SAN_FRANCISCO, typed
    for typed in ("+31 6 12345678", "+31 (0)6 12345678", "06 12345678"):
        assert found(from_number=typed) == {"dutch", "dutch-at-home"}, typed
    assert found(from_number="06 1234 9999") == {"rome"}
    assert found(from_number="sip:0123@pbx") == {"desk"}
    assert found(to_number="800 555 0100") == set(NUMBERS)
    assert found(to_number="800 555 0100", from_number="4155550123") == SAN_FRANCISCO


def test_a_part_of_a_number_is_found_only_by_the_loose_filter(found):
    for typed in ("0123", "555-0123", "+1415555", "+", ""):
        assert found(from_number=typed) == set(), typed
    assert found(phone="0123") == SAN_FRANCISCO | {"same-ending"}
    assert found(phone="+1 415 555 0123") == SAN_FRANCISCO
    assert found(phone="555-0100") == set(NUMBERS)
    assert found(phone="3") == found(phone="\0") == set()


def test_a_number_without_its_country_is_refused_where_it_could_be_two_peoples(tenant, found):
    tenant.start_call(id="french", from_number="+33612345678")
    assert refusal(tenant.http.get("/v1/calls", params={"from_number": "06 12345678"})) == (400, "invalid_request")
    assert "french" not in found(from_number="+31612345678")
    assert found(phone="06 12345678") == {"dutch", "dutch-at-home", "french"}


def test_the_calls_of_an_upgraded_store_are_found_too(serve, tmp_path):
    kept = ROOT / "tests/data/store-0.1.0.json"
    written = json.loads(kept.read_text())
    with restored(kept, tmp_path) as database:
        server = serve(database=database, env={"MIDCALL_ENCRYPTION_KEY": written["encryption_key"]})
        calls = server.client(written["api_key"]).get("/v1/calls", from_number="+1 555-0100")["data"]
        assert [call["from_number"] for call in calls] == ["+15550100"]
