"""Schemas that one provider or another refuses reach every model in a form that it takes, with no option set."""

import pytest
from models import Use
from phone import RUNTIMES
from waiting import until

from midcall._adapter.declarations import declarations

PERSON = {"type": "object", "properties": {"name": {"type": "string"}, "parent": {"$ref": "#/$defs/Person"}}}
AWKWARD = {
    "type": "object",
    "properties": {
        "guests": {"type": "integer", "exclusiveMinimum": 0},
        "floor": {"type": "integer", "enum": [1, 2]},
        "note": {"type": ["string", "null"]},
        "who": {"$ref": "#/$defs/Person"},
        "extras": {"type": "object"},
    },
    "required": ["guests"],
    "$defs": {"Person": PERSON},
}


@pytest.fixture
def tools(endpoint):
    return [
        {"name": "book", "description": "Book", "url": f"{endpoint.url}/book", "parameters": AWKWARD},
        {"name": "hours", "description": "Opening hours", "url": f"{endpoint.url}/hours"},
    ]


@pytest.mark.parametrize("runtime", RUNTIMES)
async def test_an_awkward_schema_is_taken_and_its_arguments_arrive_as_written(phone, call, endpoint):
    await phone.answer(call)
    assert [tool["name"] for tool in phone.model.tools] == ["book", "hours"]
    parameters = phone.model.tools[0]["parameters"]
    assert parameters["required"] == ["guests"]
    assert parameters["properties"]["floor"]["description"] == "One of: 1, 2."
    await phone.exchange("Book", [Use("book", {"guests": 2, "note": None, "extras": '{"cot": true}'})], "Booked.")
    assert endpoint.to("/book")[0].json()["args"] == {"guests": 2, "note": None, "extras": {"cot": True}}


async def declared_to_responses(phone, call):
    await phone.agent.start(call)
    phone.is_up = True
    return (await until(lambda: phone.model.tools))[0]


@pytest.mark.parametrize("runtime", ["pipecat/responses", "flows/responses", "livekit/responses"])
async def test_optional_arguments_stay_optional_on_the_responses_api(phone, call):
    book = await declared_to_responses(phone, call)
    assert (book["strict"], book["parameters"]["required"]) == (False, ["guests"])


@pytest.mark.parametrize("runtime", ["livekit-js/responses"])
async def test_where_strict_mode_is_forced_optional_arguments_may_be_null(phone, call):
    book = await declared_to_responses(phone, call)
    parameters = book["parameters"]
    assert (book["strict"], parameters["additionalProperties"]) == (True, False)
    assert parameters["required"] == list(AWKWARD["properties"])
    nullable = [name for name, each in parameters["properties"].items() if {"type": "null"} in each.get("anyOf", [])]
    assert nullable == ["floor", "note", "who", "extras"]
    assert parameters["properties"]["who"]["anyOf"][0]["required"] == ["name", "parent"]


@pytest.mark.parametrize(("only", "wrapped"), [(["bok"], []), (None, ["bok"])])
async def test_a_misspelt_name_is_refused_with_the_right_ones(call, only, wrapped):
    with pytest.raises(ValueError, match=r"no tool named bok\. It has: book, hours"):
        await declarations(call, only, wrapped)
