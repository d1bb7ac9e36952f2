"""The table of behaviours. Every adapter must show each of them, with every kind of model."""

import pytest
from models import ENDLESS, SMALL_TALK, Late
from phone import RUNTIMES, use
from waiting import until

pytestmark = pytest.mark.parametrize("runtime", RUNTIMES)

BOOKED = {"number": "A17"}


def slots(endpoint, path):
    return [request.json()["args"]["slot"] for request in endpoint.to(path)]


async def interrupt_a_booking(phone, endpoint, words):
    """The caller says `words` while the booking is out. Gives the event that lets the business answer."""
    release = endpoint.hold("/book", BOOKED)
    await phone.say("Book nine", use("book", "nine"))
    await until(lambda: endpoint.to("/book"))
    await phone.pause()
    await phone.exchange(words, "I hear you.")
    return release


async def test_results_reach_the_model_and_turns_reach_midcall(phone, call, server, endpoint):
    endpoint.answers["/search"] = []
    endpoint.answers["/book"] = BOOKED
    await phone.answer(call)
    await phone.exchange("Book nine", use("search"), use("book", ["wrong"]), use("book", "nine"), "Booked.")
    assert all(text in phone.knows() for text in ("[]", "invalid_arguments", "A17"))
    log = await until(lambda: len(log := server.get("/v1/invocations")["data"]) == 3 and log[::-1])
    assert [(each["tool_call_id"], each["turn"]) for each in log] == [(each, 1) for each in phone.model.tool_call_ids]

    await phone.exchange("Thank you", "You are welcome.")
    assert await until(lambda: server.get(f"/v1/calls/{call.id}")["turn"] - 1) == 1


async def test_an_interrupted_booking_is_made_once_and_its_outcome_is_told_unasked(phone, call, endpoint):
    await phone.answer(call)
    release = await interrupt_a_booking(phone, endpoint, "No, forget it")
    assert "may still take effect" in phone.knows()
    assert "again" not in phone.knows()

    release.set()
    await until(lambda: "A17" in phone.knows())
    await phone.pause()
    await phone.exchange("What else is free?", use("search"), "Nothing.")
    assert phone.knows().count("A17") == 1

    await phone.exchange("Do book nine, after all", use("book", "nine"), "Booked.")
    assert phone.knows().count("A17") == 2
    assert slots(endpoint, "/book") == ["nine"]


async def test_after_a_correction_the_model_knows_of_both_bookings(phone, call, endpoint):
    await phone.answer(call)
    release = await interrupt_a_booking(phone, endpoint, "Wait")

    def book_ten(_request):
        release.set()
        return {"number": "B42"}

    endpoint.answers["/book"] = book_ten
    await phone.exchange("I meant ten", use("book", "ten"), "Booked.")
    await until(lambda: "A17" in phone.knows())
    assert [phone.knows().count(number) for number in ("A17", "B42")] == [1, 1]
    assert slots(endpoint, "/book") == ["nine", "ten"]


@pytest.mark.parametrize("first_steps", [[], [use("search")]], ids=["to the caller", "to a result"])
async def test_an_outcome_that_just_misses_a_reply_gets_one_of_its_own(phone, call, endpoint, first_steps):
    await phone.answer(call)
    release = await interrupt_a_booking(phone, endpoint, "Wait")
    await phone.say("What is free?", *first_steps, Late("Ten is free.", meanwhile=release.set))
    await until(lambda: "A17" in phone.knows())
    await phone.pause()
    assert phone.knows().count("A17") == 1
    assert phone.model.said[-2:] == ["Ten is free.", SMALL_TALK]


async def test_parallel_results_that_come_close_together_are_both_answered(phone, call, endpoint):
    endpoint.answers["/book"] = BOOKED
    release = endpoint.hold("/search", {"free": "F5"})
    await phone.answer(call)
    await phone.say("Book nine, and look for more", use("book", "nine") + use("search"), Late("Booked."))
    await until(lambda: endpoint.to("/book") and endpoint.to("/search"))
    await phone.pause()
    release.set()
    await until(lambda: "A17" in phone.knows() and "F5" in phone.knows())


async def test_a_result_is_not_lost_when_its_sibling_is_interrupted(phone, call, endpoint):
    endpoint.hold("/search", {})
    endpoint.answers["/book"] = BOOKED
    await phone.answer(call)
    await phone.say("Book nine, and look for more", use("book", "nine") + use("search"))
    await until(lambda: endpoint.to("/book") and endpoint.to("/search"))
    await phone.pause()
    await phone.exchange("Hello?", "I hear you.")
    await until(lambda: "A17" in phone.knows())


async def ask_to_pay(phone, words, slot):
    """The model asks for a payment, and the caller begins to hear the question, from the voice or the model."""
    question = f"Shall I charge {slot}?"
    await phone.say(words, use("pay", slot), *([question] if phone.is_speech_to_speech else []))
    await phone.has_said(question)


async def test_a_confirmation_is_asked_as_written_and_needs_the_caller_s_turn(phone, call, endpoint):
    await phone.answer(call)
    replies = len(phone.model.said)
    await ask_to_pay(phone, "Pay for nine", "nine")
    assert endpoint.to("/pay") == []
    assert len(phone.model.said) - replies == (1 if phone.is_speech_to_speech else 0)

    await phone.exchange("Yes", use("pay", "nine"), "Paid.")
    assert "Shall I charge nine?" in phone.knows()
    assert slots(endpoint, "/pay") == ["nine"]


async def test_a_question_that_opens_the_call_is_answered_by_the_first_turn(phone, call, endpoint):
    await phone.answer(call, use("pay", "nine"), "Shall I charge nine?")
    await phone.has_said("Shall I charge nine?")
    await phone.exchange("Yes", use("pay", "nine"), "Paid.")
    assert slots(endpoint, "/pay") == ["nine"]


async def test_a_model_cannot_confirm_for_the_caller(phone, call, endpoint):
    await phone.answer(call)
    await phone.say("Pay for nine", use("pay", "nine"), use("pay", "nine"), "Shall I charge nine?")
    await phone.has_said("Shall I charge nine?")
    assert endpoint.to("/pay") == []


async def test_a_confirmation_that_is_cut_off_does_not_count(phone, call, server, endpoint):
    await phone.answer(call)
    await ask_to_pay(phone, "Pay for it", ENDLESS)
    await phone.say("Yes, yes", use("pay", ENDLESS))
    log = await until(lambda: len(log := server.get("/v1/invocations")["data"]) == 2 and log)
    assert [each["error"] and each["error"]["code"] for each in log] == ["needs_confirmation"] * 2
    assert endpoint.to("/pay") == []


async def test_a_background_result_survives_an_interruption_and_runs_the_model(phone, call, endpoint):
    release = endpoint.hold("/report", {"pages": "P3"})
    await phone.answer(call)
    await phone.exchange("Send a report", use("report"), f"It is going out {ENDLESS}.")
    await phone.exchange("Fine", "Good.")
    release.set()
    await until(lambda: "P3" in phone.knows())
    assert phone.knows().count("P3") == 1


async def test_a_background_result_reaches_the_agent_that_took_over(phone, call, server, endpoint):
    release = endpoint.hold("/report", {"pages": "P3"})
    await phone.answer(call)
    await phone.exchange("Send a report", use("report"), "It is on its way.")
    await phone.agent.hand_off()
    await phone.pause()
    release.set()
    await until(lambda: "P3" in phone.knows())
    assert not server.get(f"/v1/calls/{call.id}")["ended_at"]
    await phone.hang_up()
    await until(lambda: server.get(f"/v1/calls/{call.id}")["ended_at"])


async def test_a_lost_connection_is_not_noticed_and_a_lost_midcall_is_a_result(phone, call, server, relay, endpoint):
    endpoint.answers["/book"] = BOOKED
    await phone.answer(call, end_call=False)
    relay.lose = b"A17"
    await phone.exchange("Book nine", use("book", "nine"), "Booked.")
    assert (relay.lose, phone.knows().count("A17"), slots(endpoint, "/book")) == (None, 1, ["nine"])

    relay.close()
    await phone.exchange("And ten", use("book", "ten"), "I cannot book just now.")
    assert "unreachable" in phone.knows()


async def test_a_chosen_and_wrapped_tool_keeps_its_line_and_its_interruptions(phone, call, server, endpoint):
    await phone.answer(call, only=["book"], wrapped=["book"], end_call=False)
    assert [tool["name"] for tool in phone.model.tools] == ["book"]
    await phone.exchange("Book never", use("book", "never"), "I cannot.")
    assert "by the wrapper" in phone.knows()

    release = endpoint.hold("/book", BOOKED)
    await phone.say("Book nine and ten", use("book", "nine") + use("book", "ten"))
    await until(lambda: len(endpoint.to("/book")) == 2)
    if not phone.is_speech_to_speech:
        await phone.has_said("One moment.")
        assert phone.agent.spoken.count("One moment.") == 1
    await phone.exchange("Hello?", "I hear you.")
    release.set()
    await until(lambda: phone.knows().count("A17") == 2)
    assert sorted(slots(endpoint, "/book")) == ["NINE", "TEN"]

    await phone.exchange("Goodbye", "Goodbye.")
    await phone.hang_up()
    assert (await call.invoke("search")).status == "ok"


async def test_hanging_up_ends_the_call_without_waiting_for_tools(phone, call, server, endpoint):
    endpoint.hold("/report", {})
    endpoint.hold("/book", {})
    await phone.answer(call)
    await phone.exchange("Send a report", use("report"), "It is on its way.")
    await phone.say("And book nine", use("book", "nine"))
    await until(lambda: endpoint.to("/book"))
    await phone.hang_up()
    await until(lambda: server.get(f"/v1/calls/{call.id}")["ended_at"])
    assert [each["status"] for each in server.get("/v1/invocations")["data"]] == ["pending", "pending"]
