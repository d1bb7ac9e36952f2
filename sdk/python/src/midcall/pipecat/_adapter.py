"""Joins a call to a pipeline, by watching the frames that pass through its LLM service."""

import asyncio
import json
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pipecat.frames import frames
from pipecat.pipeline.llm_switcher import LLMSwitcher
from pipecat.processors.aggregators.llm_context import LLMContext, LLMContextMessage
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.llm_service import LLMService
from pipecat.services.tts_service import TTSService

from .._adapter.conversation import Context, Conversation, ToolUse, Wrapper
from .._adapter.declarations import Declaration
from .._async import AsyncCall
from ._schema import make_lenient
from ._turns import TurnCounter

Model = LLMService[Any] | LLMSwitcher[Any]


@dataclass(frozen=True)
class Request:
    """A model's request for a tool."""

    llm: LLMService[Any]
    name: str
    tool_call_id: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """A tool's result as Pipecat takes it, and whether the model should answer it."""

    value: object
    runs_model: bool
    # A tool that is still running will have the model answer this result with its own.
    is_answered_later: bool = False


# Flows gives a handler no `tool_call_id`. The frame that has it is pushed from the handler's own task.
current_request: ContextVar[Request] = ContextVar("midcall_request")


@dataclass
class _QuestionEndFrame(frames.ControlFrame):
    """Travels behind a question's audio. It reaches the pipeline's end only if the question was not cut off."""

    tool_call_id: str


class Adapter:
    """One for each call, however many contexts, nodes and pipelines use its tools."""

    def __init__(self, call: AsyncCall) -> None:
        self._conversation = Conversation(call, self)
        self._turns = TurnCounter(self._conversation)
        self._ends_call = True
        self._tool_names: set[str] = set()
        self._watched: list[LLMService[Any]] = []
        self._active: LLMService[Any] | None = None
        self._bot_is_quiet = asyncio.Event()
        self._interrupted = asyncio.Event()
        # The questions that the model is to ask, and those that its current reply is asking.
        self._left_to_model: list[str] = []
        self._being_asked: list[str] = []
        self._listening_workers: list[object] = []
        # The notices that want a reply, and that OpenAI's Realtime API has yet to acknowledge.
        self._unacknowledged: set[str] = set()

    @classmethod
    def of(cls, call: AsyncCall, declared: list[Declaration], *, end_call: bool) -> "Adapter":
        """The call's adapter, which is told of these tools."""
        if not isinstance(call._adapter, cls):
            call._adapter = cls(call)
        call._adapter._ends_call &= end_call
        call._adapter._tool_names.update(tool.name for tool in declared)
        return call._adapter

    def watch(self, model: Model, context: LLMContext | None = None) -> None:
        """Follows the conversation through this service, and catches up with the turns in `context`."""
        for llm in model.llms if isinstance(model, LLMSwitcher) else [model]:
            if llm not in self._watched:
                self._watched.append(llm)
                self._bot_is_quiet.set()
                llm.add_event_handler("on_before_process_frame", self._on_incoming)
                llm.add_event_handler("on_after_push_frame", self._on_outgoing)
                llm.add_event_handler("on_before_push_frame", self._close_at_last_frame)
                if _is_openai_realtime(llm):
                    llm.add_event_handler("on_conversation_item_created", self._reply_once_acknowledged)
        if context:
            self._turns.catch_up(context)

    async def close_if_unwatched(self) -> None:
        """Ends the call for a pipeline whose last frame the adapter did not see."""
        if not self._watched:
            await self._close()

    async def run(self, request: Request, context: Context, wrapper: Wrapper[Context] | None) -> Reply:
        """Uses a tool, and says its lines."""
        llm = self._active = request.llm

        async def speak(line: str) -> None:
            await llm.push_frame(frames.TTSSpeakFrame(line, append_to_context=False))

        use = ToolUse(request.name, request.arguments, request.tool_call_id, context, self._conversation, speak)
        # Pipecat mostly cancels the handler. It does not when Gemini Live is the one to notice the interruption.
        answer = await self._conversation.run(use, wrapper, self._interrupted.wait())
        if answer is None:
            return Reply({"interrupted": True}, runs_model=False)
        if _is_gemini_live(llm):
            # The model has read every notice. Pipecat would have it answer one now, and cut off its reply to this.
            llm._content_awaiting_response = False  # type: ignore[attr-defined]
        if answer.question is None:
            # Pipecat would ask for a response at once, and take it to cover a result that comes as it begins.
            is_answered_later = _is_openai_realtime(llm) and self._conversation.has_running_tools
            return Reply(_as_value(answer.output), runs_model=True, is_answered_later=is_answered_later)
        self._listen_for_question_ends(llm)
        if not _can_ask_for(llm):
            self._left_to_model.append(request.tool_call_id)
            return Reply(_as_value(answer.output), runs_model=True)
        await llm.push_frame(frames.TTSSpeakFrame(answer.question))
        await llm.push_frame(_QuestionEndFrame(request.tool_call_id))
        return Reply(_as_value(answer.output_after_asking(answer.question)), runs_model=False)

    async def wait_until_listening(self) -> None:
        if self._active and _is_gemini_live(self._active):
            await self._bot_is_quiet.wait()

    async def add_message(self, text: str, *, wants_reply: bool) -> None:
        assert self._active
        must_be_acknowledged = wants_reply and _is_openai_realtime(self._active)
        if must_be_acknowledged:
            self._unacknowledged.add(text)
        message: LLMContextMessage = {"role": "developer", "content": text}
        await _append(self._active, [message], run_llm=wants_reply and not must_be_acknowledged)

    async def _reply_once_acknowledged(self, llm: LLMService[Any], _item_id: str, item: Any) -> None:
        """Pipecat takes a response to have read all that was sent before it was announced, which can be later than it
        began. Only a response that is announced after the acknowledgement has read the notice."""
        texts = {part.text for part in item.content or []}
        if texts & self._unacknowledged:
            self._unacknowledged -= texts
            await _append(llm, [], run_llm=True)

    async def _on_incoming(self, llm: LLMService[Any], frame: frames.Frame) -> None:
        self._turns.on_incoming(llm, frame)
        match frame:
            case frames.LLMContextFrame():
                self._active = llm
                make_lenient(frame.context, self._tool_names)
                self._conversation.resume()
            case frames.BotStartedSpeakingFrame():
                self._bot_is_quiet.clear()
            case frames.BotStoppedSpeakingFrame():
                self._bot_is_quiet.set()

    async def _on_outgoing(self, llm: LLMService[Any], frame: frames.Frame) -> None:
        self._turns.on_outgoing(llm, frame)
        match frame:
            case frames.FunctionCallInProgressFrame():
                current_request.set(Request(llm, frame.function_name, frame.tool_call_id, dict(frame.arguments)))
            case frames.InterruptionFrame():
                self._on_interruption()
            case frames.LLMTextFrame():
                self._being_asked += self._left_to_model
                self._left_to_model.clear()
            case frames.LLMFullResponseEndFrame():
                while self._being_asked:
                    await llm.push_frame(_QuestionEndFrame(self._being_asked.pop()))

    def _on_interruption(self) -> None:
        self._interrupted.set()
        self._interrupted = asyncio.Event()
        self._conversation.withdraw_questions()

    async def _close_at_last_frame(self, llm: LLMService[Any], frame: frames.Frame) -> None:
        """Holds that frame back meanwhile, since the pipeline cancels every task once it has passed."""
        if isinstance(frame, frames.EndFrame | frames.CancelFrame) and llm in self._watched:
            self._watched.remove(llm)
            await self.close_if_unwatched()

    async def _close(self) -> None:
        self._conversation.stop()
        if self._ends_call:
            await self._conversation.call.end()

    def _listen_for_question_ends(self, llm: LLMService[Any]) -> None:
        def on_frame(_worker: object, frame: frames.Frame) -> None:
            if isinstance(frame, _QuestionEndFrame):
                self._conversation.question_was_heard(frame.tool_call_id)

        worker = llm.pipeline_worker
        worker.add_reached_downstream_filter((_QuestionEndFrame,))
        if worker not in self._listening_workers:
            self._listening_workers.append(worker)
            worker.add_event_handler("on_frame_reached_downstream", on_frame)


async def _append(llm: LLMService[Any], messages: list[LLMContextMessage], *, run_llm: bool) -> None:
    frame = frames.LLMMessagesAppendFrame(messages, run_llm=run_llm)
    frame.interruptible = False
    # A speech-to-speech service sends on only the messages that pass through it.
    await llm.queue_frame(frame)


def _as_value(output: str) -> object:
    """Pipecat encodes the value itself, and stays silent after an empty one, such as a search's `[]`."""
    value = json.loads(output)
    return value or {"data": value}


def _can_ask_for(llm: LLMService[Any]) -> bool:
    """Gemini Live answers every result, so it would repeat a question that was said for it."""
    has_tts = any(isinstance(processor, TTSService) for processor in _within(llm.pipeline_worker.pipeline))
    return has_tts and not _is_gemini_live(llm)


def _is_gemini_live(llm: LLMService[Any]) -> bool:
    return _is_a(llm, "GeminiLiveLLMService")


def _is_openai_realtime(llm: LLMService[Any]) -> bool:
    return _is_a(llm, "OpenAIRealtimeLLMService")


def _is_a(llm: LLMService[Any], class_name: str) -> bool:
    # By name, since importing a service's class needs its vendor's packages.
    return any(base.__name__ == class_name for base in type(llm).__mro__)


def _within(processor: FrameProcessor) -> Iterator[FrameProcessor]:
    for inner in processor.processors:
        yield inner
        yield from _within(inner)
