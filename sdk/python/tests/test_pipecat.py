"""The adapter inside a real pipeline, with a scripted model and no audio."""

import asyncio
import contextlib
import copy
import json
import uuid

import pytest
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.llm_service import FunctionCallFromLLM, LLMService
from pipecat.workers.runner import WorkerRunner
from waiting import until

from midcall import AsyncClient
from midcall.pipecat import tools as pipecat_tools

SLOT = {"slot": "09:00"}
ENDLESS = "A sentence that goes on until it is interrupted"


class ScriptedModel(LLMService):
    """Answers each context with the script's next step: a text, or a list of `(tool, arguments)`."""

    def __init__(self):
        super().__init__()
        self.script = []
        self.messages = []
        self.ids = []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            return await self.push_frame(frame, direction)
        self.messages = copy.deepcopy(frame.context.get_messages())
        step = self.script.pop(0)
        await self.push_frame(frames.LLMFullResponseStartFrame())
        if isinstance(step, str):
            await self.push_frame(frames.LLMTextFrame(step))
        else:
            uses = [
                FunctionCallFromLLM(
                    function_name=name, tool_call_id=uuid.uuid4().hex, arguments=arguments, context=frame.context
                )
                for name, arguments in step
            ]
            self.ids += [use.tool_call_id for use in uses]
            await self.run_function_calls(uses)
        await self.push_frame(frames.LLMFullResponseEndFrame())

    def read(self, role):
        """What the latest context held in that role."""
        return [message["content"] for message in self.messages if message["role"] == role]


class Voice(FrameProcessor):
    """Stands where the TTS would."""

    def __init__(self):
        super().__init__()
        self.said = []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.TTSSpeakFrame | frames.LLMTextFrame):
            self.said.append(frame.text)
            if frame.text == ENDLESS:
                await asyncio.Event().wait()
        await self.push_frame(frame, direction)


class Bot:
    def __init__(self, context):
        self.context, self.model, self.voice = context, ScriptedModel(), Voice()
        pipeline = Pipeline([self.model, self.voice, LLMAssistantAggregator(context)])
        self.worker = PipelineWorker(pipeline, enable_rtvi=False, cancel_on_idle_timeout=False)

    async def hear(self, caller, *steps):
        self.model.script += steps
        self.context.add_message({"role": "user", "content": caller})
        await self.worker.queue_frame(frames.LLMContextFrame(self.context))

    async def exchange(self, caller, *steps):
        """The caller speaks, and the model plays `steps`, of which the last is a text."""
        await self.hear(caller, *steps)
        await until(lambda: {"role": "assistant", "content": steps[-1]} in self.context.get_messages())


@contextlib.asynccontextmanager
async def running(context):
    bot = Bot(context)
    errors = []
    bot.worker.add_event_handler("on_pipeline_error", lambda _worker, frame: errors.append(frame))
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(bot.worker)
    run = asyncio.create_task(runner.run())
    try:
        yield bot
    finally:
        await bot.worker.cancel()
        await run
    assert errors == []


@pytest.fixture
async def bot(call):
    async with running(LLMContext(tools=await pipecat_tools(call))) as bot:
        yield bot


async def test_ids_and_turns_reach_midcall_and_results_reach_the_model(call, server, endpoint):
    endpoint.answers["/search"] = {"slots": ["09:00"]}
    async with running(LLMContext(tools=await pipecat_tools(call))) as bot:
        await bot.exchange("Hello", "Good morning.")
        await bot.exchange("What is free?", [("search", {})], "Nine.")
        assert [json.loads(output) for output in bot.model.read("tool")] == [{"slots": ["09:00"]}]
        # As a summary would.
        bot.context.set_messages([])
        await bot.exchange("Book it", [("book", {"slot": ["wrong"]})], "Which slot?")
        assert json.loads(bot.model.read("tool")[0])["error"]["code"] == "invalid_arguments"
        await bot.exchange("Nine", [("book", SLOT)], "Booked.")
    log = await until(lambda: len(log := server.get("/v1/invocations")["data"]) == 3 and log)
    assert [(each["tool_call_id"], each["turn"]) for each in reversed(log)] == list(
        zip(bot.model.ids, [2, 2, 3], strict=True)
    )
    assert server.get(f"/v1/calls/{call.id}")["ended_at"]


async def test_an_empty_result_still_gets_a_reply(bot, endpoint):
    endpoint.answers["/search"] = []
    await bot.exchange("What is free?", [("search", {})], "Nothing.")
    assert bot.model.read("tool") == ['{"data": []}']


async def test_parallel_tools_say_their_line_once_while_they_run(bot, endpoint):
    release = endpoint.hold("/book", {"number": "A17"})
    talk = asyncio.create_task(bot.exchange("Both", [("book", SLOT), ("book", {"slot": "10:00"})], "Booked."))
    await until(lambda: bot.voice.said and len(endpoint.to("/book")) == 2)
    await asyncio.sleep(0.2)
    release.set()
    await talk
    assert bot.voice.said == ["One moment.", "Booked."]


async def test_an_interruption_in_the_middle_of_a_booking_books_once(bot, server, endpoint):
    release = endpoint.hold("/book", {"number": "A17"})
    await bot.hear("Book nine", [("book", SLOT)])
    await until(lambda: endpoint.to("/book") and "IN_PROGRESS" in str(bot.context.get_messages()))
    await bot.worker.queue_frame(frames.InterruptionFrame())
    await until(lambda: "CANCELLED" in str(bot.context.get_messages()))
    await bot.exchange("Sorry, is there parking?", "Yes.")
    assert [message["role"] for message in bot.model.messages] == ["user", "assistant", "tool", "developer", "user"]
    assert "may still have taken effect" in bot.model.read("developer")[0]

    release.set()
    await until(lambda: server.get("/v1/invocations", status="ok")["data"])
    await bot.exchange("So book nine", [("book", SLOT)], "Booked.")
    assert json.loads(bot.model.read("tool")[-1]) == {"number": "A17"}
    assert len(endpoint.to("/book")) == 1


async def test_a_background_result_survives_an_interruption_and_runs_the_model(bot, endpoint):
    release = endpoint.hold("/report", {"pages": 3})
    await bot.exchange("Send a report", [("report", {})], "It is on its way.")
    await bot.hear("Tell me more", ENDLESS, "It has three pages.")
    await until(lambda: ENDLESS in bot.voice.said)
    release.set()
    await until(lambda: bot.voice.has_queued_frame(frames.LLMMessagesAppendFrame))
    await bot.worker.queue_frame(frames.InterruptionFrame())
    await until(lambda: "It has three pages." in bot.voice.said)
    [message] = map(json.loads, bot.model.read("developer"))
    assert (message["tool_call_id"], json.loads(message["result"])) == (bot.model.ids[0], {"pages": 3})


async def test_hanging_up_does_not_wait_for_tools(call, server, endpoint):
    endpoint.hold("/report", {})
    endpoint.hold("/book", {})
    async with running(LLMContext(tools=await pipecat_tools(call))) as bot:
        await bot.exchange("Send a report", [("report", {})], "It is on its way.")
        await bot.hear("And book nine", [("book", SLOT)])
        await until(lambda: endpoint.to("/book"))
    assert server.get(f"/v1/calls/{call.id}")["ended_at"]
    assert [each["status"] for each in server.get("/v1/invocations")["data"]] == ["pending", "pending"]


async def test_a_lost_connection_is_not_noticed(bot, relay, endpoint):
    endpoint.answers["/book"] = {"number": "A17"}
    relay.lose = b"A17"
    await bot.exchange("Book nine", [("book", SLOT)], "Booked.")
    assert [json.loads(output) for output in bot.model.read("tool")] == [{"number": "A17"}]
    assert (relay.lose, len(endpoint.to("/book"))) == (None, 1)


async def test_the_conversation_outlives_midcall(server):
    call = await AsyncClient(server.url, server.key, retry_for=0.1).start_call()
    async with running(LLMContext(tools=await pipecat_tools(call))) as bot:
        server.kill()
        await bot.exchange("Book nine", [("book", SLOT)], "I cannot book just now.")
        assert json.loads(bot.model.read("tool")[0])["error"]["code"] == "unreachable"


async def test_references_are_written_out(serve, tools):
    person = {"type": "object", "properties": {"name": {"type": "string"}, "parent": {"$ref": "#/$defs/Person"}}}
    who = {"$ref": "#/$defs/Person", "description": "The patient"}
    server = serve(
        [tools[0] | {"parameters": {"type": "object", "properties": {"who": who}, "$defs": {"Person": person}}}]
    )
    async with await AsyncClient(server.url, server.key).start_call() as call:
        [schema] = await pipecat_tools(call)
    properties = {"name": {"type": "string"}, "parent": {"type": "object"}}
    assert schema.properties == {"who": {"type": "object", "description": "The patient", "properties": properties}}


async def test_the_documented_code(documented, endpoint):
    async with running(await documented("pipecat.md", 0)["context_for"]("+15550100")) as bot:
        await bot.exchange("Book nine", [("book_appointment", {**SLOT, "name": "Sam"})], "Booked.")
    assert endpoint.to("/appointments/book")[0].json()["args"] == {**SLOT, "name": "Sam", "phone": "+15550100"}
