"""What only one framework can get wrong."""

import pytest
from models import Use
from phone import use
from waiting import until


@pytest.mark.parametrize("runtime", ["pipecat/text"])
async def test_turns_go_on_after_a_summary_and_a_graceful_end_ends_the_call(phone, call, server):
    await phone.answer(call)
    await phone.exchange("Hello", "Good morning.")
    await phone.exchange("What is free?", use("search"), "Nine.")
    phone.agent.context.set_messages([])
    await phone.exchange("And tomorrow?", use("search"), "Ten.")
    await phone.agent.worker.stop_when_done()
    await until(phone.agent.worker.has_finished)
    ended = server.get(f"/v1/calls/{call.id}")
    assert (ended["turn"], bool(ended["ended_at"])) == (3, True)


@pytest.mark.parametrize("runtime", ["pipecat/text"])
async def test_a_pipeline_that_used_no_tool_ends_the_call(phone, call, server):
    await phone.answer(call)
    await phone.hang_up()
    assert server.get(f"/v1/calls/{call.id}")["ended_at"]


@pytest.mark.parametrize("runtime", ["livekit/text"])
async def test_a_list_of_tools_that_sessions_share_is_left_alone(phone, call):
    phone.agent.models["tools"] = shared = []
    await phone.answer(call)
    assert shared == []


@pytest.mark.parametrize("runtime", ["livekit/text", "livekit-js/text"])
async def test_arguments_that_were_cut_off_are_not_completed_and_sent(phone, call, endpoint):
    await phone.answer(call)
    for cut_off in ['{"slot": "nine', '{"slot": "nine {}"']:
        await phone.exchange("Book nine thirty", [Use("book", cut_off)], "One moment.")
    assert phone.knows().count("invalid_arguments") == 2
    assert endpoint.to("/book") == []

    await phone.exchange("Try again", [Use("book", '{"slot": "\\"nine {thirty",}')], "Booked.")
    assert [request.json()["args"] for request in endpoint.to("/book")] == [{"slot": '"nine {thirty'}]


@pytest.mark.parametrize("runtime", ["livekit/text", "livekit-js/text"])
async def test_a_whole_tool_call_is_sent_under_the_id_of_one_that_was_cut_off(phone, provider, call, endpoint):
    provider.new_id = lambda kind: "call_0"
    await phone.answer(call)
    await phone.exchange("Hello", [Use("not_a_tool", '{"slot": "ni')], "One moment.")
    await phone.exchange("Book nine", [Use("book", {"slot": "nine"})], "Booked.")
    assert [request.json()["args"] for request in endpoint.to("/book")] == [{"slot": "nine"}]
