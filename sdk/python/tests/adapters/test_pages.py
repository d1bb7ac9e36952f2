"""The code of the adapters' pages under docs/."""

from types import SimpleNamespace

import pytest
from models import Use
from waiting import until

SAM = {"slot": "09:00", "name": "Sam"}


async def book_as_sam(phone, endpoint):
    phone.is_up = True
    await until(lambda: phone.model.said)
    await phone.exchange("Book nine", [Use("book_appointment", SAM)], "Booked.")
    [booking] = endpoint.to("/appointments/book")
    assert booking.json()["args"] == {**SAM, "phone": "+15550100"}


@pytest.mark.parametrize("runtime", ["pipecat/text"])
async def test_pipecat(phone, documented, endpoint):
    await phone.agent.run(await documented("pipecat.md", 0)["context_for"]("+15550100"))
    await phone.agent.greet()
    await book_as_sam(phone, endpoint)


@pytest.mark.parametrize("runtime", ["flows/text"])
async def test_flows_moves_on_after_a_booking(phone, documented, endpoint):
    call = await documented("pipecat.md", 0)["midcall"].start_call(from_number="+15550100")
    node = await documented("pipecat.md", 1)["booking_node"](call, phone.agent.llm)
    await phone.agent.begin_with(node["functions"])
    await book_as_sam(phone, endpoint)
    assert phone.agent.flow.current_node == "goodbye"


@pytest.mark.parametrize("runtime", ["livekit/text"])
async def test_livekit(phone, documented, endpoint):
    from livekit.agents import NOT_GIVEN, AgentSession

    def recorded_session(**options):
        phone.agent.session = AgentSession(**options)
        return phone.agent.session

    async def caller():
        return SimpleNamespace(attributes={"sip.phoneNumber": "+15550100"})

    names = documented("livekit.md", 0, models=phone.agent.models)
    names["AgentSession"] = recorded_session
    await names["entrypoint"](SimpleNamespace(room=NOT_GIVEN, wait_for_participant=caller))
    await phone.agent.greet()
    await book_as_sam(phone, endpoint)
    await phone.hang_up()
    assert (await names["midcall"].request("GET", "/v1/calls"))["data"][0]["ended_at"]


@pytest.mark.parametrize("runtime", ["livekit/text"])
async def test_choosing_and_wrapping(phone, documented, endpoint):
    from livekit.agents import AgentSession

    call = await documented("livekit.md", 0)["midcall"].start_call(from_number="+15550100")
    phone.agent.session = AgentSession(**phone.agent.models)
    await phone.agent.session.start(await documented("adapters.md", 0)["booking_agent"](call))
    await phone.agent.greet()
    await book_as_sam(phone, endpoint)
    assert [tool["name"] for tool in phone.model.tools] == ["search_appointments", "book_appointment"]


@pytest.mark.parametrize("runtime", ["livekit-js/openai", "openai-agents-js/openai"])
async def test_typescript(phone, server, endpoint):
    await phone.agent.start_as_documented(server)
    phone.is_up = True
    await until(lambda: phone.model.tools)
    await phone.exchange("Book nine", [Use("book", {"slot": "09:00"})], "Booked.")
    assert len(endpoint.to("/book")) == 1
