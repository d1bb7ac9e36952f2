"""The adapter inside a real AgentSession, with a scripted model and no audio."""

import asyncio
import json
import logging
import uuid
from types import SimpleNamespace

import pytest
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, NOT_GIVEN, Agent, AgentSession, llm
from waiting import until

from midcall import AsyncClient
from midcall.livekit import toolset

SLOT = {"slot": "09:00"}


class ScriptedModel(llm.LLM):
    """Answers each request with the script's next step: a text, or a list of `(tool, arguments)`."""

    def __init__(self):
        super().__init__()
        self.script = []
        self.requests = []
        self.ids = []

    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        self.requests.append(SimpleNamespace(items=list(chat_ctx.items), tools=tools))
        return _Stream(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)

    def outputs(self):
        """The tool results in the latest request."""
        return [item.output for item in self.requests[-1].items if item.type == "function_call_output"]


class _Stream(llm.LLMStream):
    async def _run(self):
        step = self._llm.script.pop(0)
        if isinstance(step, str):
            delta = llm.ChoiceDelta(role="assistant", content=step)
        else:
            uses = [
                llm.FunctionToolCall(name=name, arguments=json.dumps(arguments), call_id=f"use_{uuid.uuid4().hex}")
                for name, arguments in step
            ]
            self._llm.ids += [use.call_id for use in uses]
            delta = llm.ChoiceDelta(role="assistant", tool_calls=uses)
        self._event_ch.send_nowait(llm.ChatChunk(id="chunk", delta=delta))


def offline(model):
    # The default turn detection would reach for LiveKit's cloud.
    return {"llm": model, "vad": None, "turn_handling": {"turn_detection": "manual"}}


def said(session):
    return [item.text_content for item in session.history.items if item.type == "message" and item.role == "assistant"]


async def exchange(session, caller, *steps):
    """The caller speaks, and the model plays `steps`, of which the last is a text."""
    session.llm.script += steps
    session.generate_reply(user_input=caller)
    await until(lambda: steps[-1] in said(session))


@pytest.fixture(autouse=True)
def _livekit_logs_no_error(caplog):
    yield
    assert [each.getMessage() for each in caplog.get_records("call") if each.levelno >= logging.ERROR] == []


@pytest.fixture
async def session(call):
    async with AgentSession(**offline(ScriptedModel()), tools=[await toolset(call)]) as session:
        await session.start(Agent(instructions="Answer the phone."))
        yield session


async def test_ids_and_turns_reach_midcall_and_results_reach_the_model(session, server, endpoint, call):
    endpoint.answers["/search"] = {"slots": ["09:00"]}
    await exchange(session, "Hello", "Good morning.")
    await exchange(session, "What is free?", [("search", {})], "Nine.")
    assert [json.loads(output) for output in session.llm.outputs()] == [{"slots": ["09:00"]}]
    await exchange(session, "Book it", [("book", {"slot": ["wrong"]})], [("book", SLOT)], "Booked.")
    assert json.loads(session.llm.outputs()[1])["error"]["code"] == "invalid_arguments"
    await session.aclose()
    log = await until(lambda: len(log := server.get("/v1/invocations")["data"]) == 3 and log)
    assert [(each["tool_call_id"], each["turn"]) for each in reversed(log)] == list(
        zip(session.llm.ids, [2, 3, 3], strict=True)
    )
    assert server.get(f"/v1/calls/{call.id}")["ended_at"]


async def test_parallel_tools_say_their_line_once_while_they_run(session, endpoint):
    release = endpoint.hold("/book", {"number": "A17"})
    talk = asyncio.create_task(exchange(session, "Both", [("book", SLOT), ("book", {"slot": "10:00"})], "Booked."))
    await until(lambda: said(session) and len(endpoint.to("/book")) == 2)
    await asyncio.sleep(0.2)
    release.set()
    await talk
    assert said(session) == ["One moment.", "Booked."]


async def test_an_interruption_in_the_middle_of_a_booking_books_once(session, server, endpoint):
    release = endpoint.hold("/book", {"number": "A17"})
    session.llm.script.append([("book", SLOT)])
    session.generate_reply(user_input="Book nine")
    await until(lambda: endpoint.to("/book"))
    await session.interrupt()
    await exchange(session, "Sorry, is there parking?", "Yes.")
    [told] = session.llm.outputs()
    assert "may still have taken effect" in told

    release.set()
    await until(lambda: server.get("/v1/invocations", status="ok")["data"])
    await exchange(session, "So book nine", [("book", SLOT)], "Booked.")
    assert json.loads(session.llm.outputs()[-1]) == {"number": "A17"}
    assert len(endpoint.to("/book")) == 1


async def test_a_background_result_reaches_the_agent_that_took_over(session, endpoint):
    release = endpoint.hold("/report", {"pages": 3})
    await exchange(session, "Send a report", [("report", {})], "It is on its way.")
    successor = Agent(instructions="Take over.")
    session.update_agent(successor)
    await exchange(session, "Who is this?", "A colleague.")
    assert session.current_agent is successor
    session.llm.script.append("It has three pages.")
    release.set()
    await until(lambda: "It has three pages." in said(session))
    assert json.loads(session.llm.outputs()[-1]) == {"pages": 3}


async def test_hanging_up_does_not_wait_for_tools(session, server, endpoint, call):
    endpoint.hold("/report", {})
    endpoint.hold("/book", {})
    await exchange(session, "Send a report", [("report", {})], "It is on its way.")
    session.llm.script.append([("book", SLOT)])
    session.generate_reply(user_input="And book nine")
    await until(lambda: endpoint.to("/book"))
    await session.aclose()
    assert server.get(f"/v1/calls/{call.id}")["ended_at"]
    assert [each["status"] for each in server.get("/v1/invocations")["data"]] == ["pending", "pending"]


async def test_a_lost_connection_is_not_noticed(session, relay, endpoint):
    endpoint.answers["/book"] = {"number": "A17"}
    relay.lose = b"A17"
    await exchange(session, "Book nine", [("book", SLOT)], "Booked.")
    assert [json.loads(output) for output in session.llm.outputs()] == [{"number": "A17"}]
    assert (relay.lose, len(endpoint.to("/book"))) == (None, 1)


async def test_the_conversation_outlives_midcall(server):
    call = await AsyncClient(server.url, server.key, retry_for=0.1).start_call()
    async with AgentSession(**offline(ScriptedModel()), tools=[await toolset(call)]) as session:
        await session.start(Agent(instructions="Answer the phone."))
        server.kill()
        await exchange(session, "Book nine", [("book", SLOT)], "I cannot book just now.")
        assert json.loads(session.llm.outputs()[0])["error"]["code"] == "unreachable"


async def test_one_agent_s_toolset_can_leave_the_call_running(call):
    async with AgentSession(**offline(ScriptedModel())) as session:
        await session.start(Agent(instructions="Answer the phone.", tools=[await toolset(call, end_call=False)]))
        await exchange(session, "What is free?", [("search", {})], "Nothing.")
    assert (await call.invoke("search")).status == "ok"


async def test_the_documented_code(documented, endpoint):
    names = documented("livekit.md", 0, models=offline(ScriptedModel()))
    sessions = []

    def recorded_session(**options):
        sessions.append(AgentSession(**options))
        return sessions[0]

    async def caller():
        return SimpleNamespace(attributes={"sip.phoneNumber": "+15550100"})

    names["AgentSession"] = recorded_session
    await names["entrypoint"](SimpleNamespace(room=NOT_GIVEN, wait_for_participant=caller))
    async with sessions[0] as session:
        await exchange(session, "Book nine", [("book_appointment", {**SLOT, "name": "Sam"})], "Booked.")
    assert endpoint.to("/appointments/book")[0].json()["args"] == {**SLOT, "name": "Sam", "phone": "+15550100"}
