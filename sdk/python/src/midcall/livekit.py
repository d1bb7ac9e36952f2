"""A call's tools for LiveKit Agents."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Collection, Sequence
from typing import Any

from livekit.agents import (
    Agent,
    AgentSession,
    AgentStateChangedEvent,
    ConversationItemAddedEvent,
    RunContext,
    SpeechCreatedEvent,
    UserInputTranscribedEvent,
    UserStateChangedEvent,
    function_tool,
    llm,
)
from livekit.agents.llm.async_toolset import AsyncToolset
from livekit.agents.utils import is_given
from livekit.agents.voice import SpeechHandle
from livekit.agents.voice.agent_activity import ActivityClosedError, AgentActivity

from ._adapter.conversation import Answer, Conversation, ToolUse, Wrapper, Wrappers
from ._adapter.cut_off import CutOffWatch
from ._adapter.declarations import Declaration, declarations
from ._async import AsyncCall

__all__ = ["toolset"]

_INTERRUPTED_OUTPUT = '{"interrupted":true}'
_HANDOFF_POLL_SECONDS = 0.05


async def toolset(
    call: AsyncCall,
    *,
    only: Collection[str] | None = None,
    wrap: Wrappers[RunContext[Any]] | None = None,
    end_call: bool = True,
) -> AsyncToolset:
    """The call's tools, or `only` those, for the `tools` of an `AgentSession` or of an `Agent`.

    `wrap` maps a tool's name to a function that runs in its place, and gets a `ToolUse`. Closing the session ends the
    call, unless `end_call` is false.
    """
    wrap = wrap or {}
    declared = await declarations(call, only, wrap)
    if not isinstance(call._adapter, _Adapter):
        call._adapter = _Adapter(call)
    call._adapter.ends_call &= end_call
    # An agent's toolsets must differ in their ids.
    toolset_id = "midcall" if only is None else f"midcall:{','.join(only)}"
    return _Toolset(toolset_id, call._adapter, declared, wrap)


class _Toolset(AsyncToolset):
    def __init__(
        self, toolset_id: str, adapter: "_Adapter", declared: list[Declaration], wrap: Wrappers[RunContext[Any]]
    ) -> None:
        async def run(raw_arguments: dict[str, Any], context: RunContext[Any]) -> llm.ToolResult:
            return await adapter.run(raw_arguments, context, wrap.get(context.function_call.name))

        schemas = [vars(declaration) for declaration in declared]
        self._adapter = adapter
        self._for_realtime = [function_tool(run, raw_schema=schema) for schema in schemas]
        # Without `strict`, OpenAI's Responses API makes every argument required. Its Realtime API refuses the field.
        self._for_text = [function_tool(run, raw_schema=schema | {"strict": False}) for schema in schemas]
        super().__init__(id=toolset_id)

    @property
    def tools(self) -> Sequence[llm.Tool]:
        return self._for_text if self._adapter.has_text_model() else self._for_realtime

    def _attach_activity(self, *, activity: AgentActivity | None, session: AgentSession[Any]) -> None:
        """LiveKit calls this as each agent starts. Nothing else shows a toolset its session before a tool runs."""
        super()._attach_activity(activity=activity, session=session)
        self._adapter.attach(session)


class _Adapter(llm.Toolset):
    """Joins a call to a session. It is a toolset of the session, with no tools, so that it outlives each agent."""

    def __init__(self, call: AsyncCall) -> None:
        self.ends_call = True
        self._conversation = Conversation(call, self)
        self._attached: AgentSession[Any] | None = None
        self._agent_is_quiet = asyncio.Event()
        self._replies_begun = 0
        # When each question was left for the model to ask, by `tool_call_id`.
        self._left_to_model: dict[str, float] = {}
        self._cut_off: dict[str, str] = {}
        super().__init__(id="midcall-session")

    def attach(self, session: AgentSession[Any]) -> None:
        if session is self._attached:
            return
        self._attached = session
        self._agent_is_quiet.set()
        # A new list, since the application may give its own to other sessions too.
        session._tools = [*session.tools, self]
        session.on("conversation_item_added", self._on_item)
        session.on("user_state_changed", self._on_user_state)
        session.on("user_input_transcribed", self._on_transcript)
        session.on("agent_state_changed", self._on_agent_state)
        session.on("speech_created", self._on_speech)
        self._conversation.resume()
        earlier_turns = sum(message.role == "user" for message in session.history.messages())
        if earlier_turns:
            self._conversation.caller_spoke(earlier_turns)

    async def aclose(self) -> None:
        self._conversation.stop()
        if self.ends_call:
            await self._conversation.call.end()

    async def run(
        self, arguments: dict[str, Any], context: RunContext[Any], wrapper: Wrapper[RunContext[Any]] | None
    ) -> llm.ToolResult:
        # A toolset that `update_tools` added has not been attached.
        self.attach(context.session)
        # A filler waits for silence, and is dropped if the result comes first.
        async with contextlib.AsyncExitStack() as fillers:

            async def speak(line: str) -> None:
                if self._can_say():
                    await fillers.enter_async_context(context.with_filler(line))

            request = context.function_call
            wrapper = self._refusal_if_cut_off(request.call_id) or wrapper
            use = ToolUse(request.name, arguments, request.call_id, context, self._conversation, speak)
            # LiveKit holds the caller's next turn until an interrupted tool returns, so it must return at once.
            answer = await self._conversation.run(use, wrapper, _interruption_of(context.speech_handle))
        if answer is None:
            return llm.ToolResult(_INTERRUPTED_OUTPUT, reply_required=False)
        if self._replies_to_every_result():
            self._watch_for_dropping(answer, context.speech_handle)
        elif answer.question and self._can_say():
            self._ask(answer.question, request.call_id)
            return llm.ToolResult(answer.output_after_asking(answer.question), reply_required=False)
        if answer.question:
            self._left_to_model[request.call_id] = time.time()
        return llm.ToolResult(answer.output)

    def _refusal_if_cut_off(self, tool_call_id: str) -> Wrapper[RunContext[Any]] | None:
        """Gives midcall the text as it came, which it refuses and logs."""
        if text := self._cut_off.pop(tool_call_id, None):
            return functools.partial(ToolUse.invoke, arguments=text)
        return None

    def _watch_for_dropping(self, answer: Answer, speech: SpeechHandle) -> None:
        """LiveKit sends parallel results together, and Gemini ignores them all after an interruption."""

        def on_done(_: SpeechHandle) -> None:
            if speech.interrupted:
                self._conversation.answer_was_dropped(answer)

        speech.add_done_callback(on_done)

    def _ask(self, question: str, tool_call_id: str) -> None:
        def on_done(speech: SpeechHandle) -> None:
            if speech.interrupted:
                self._conversation.withdraw_questions()
            else:
                self._conversation.question_was_heard(tool_call_id)

        self._session().say(question).add_done_callback(on_done)

    async def wait_until_listening(self) -> None:
        if not self.has_text_model():
            await self._agent_is_quiet.wait()

    async def add_message(self, text: str, *, wants_reply: bool) -> None:
        # LiveKit gives Gemini Live no system messages.
        message = llm.ChatMessage(role="system" if self.has_text_model() else "user", content=[text])
        agent = self._session().current_agent
        await _add_to_context(agent, message)
        if wants_reply:
            self._conversation.spawn(self._reply_when_idle(message, agent, self._replies_begun))

    async def _reply_when_idle(self, message: llm.ChatMessage, told: Agent, replies_before: int) -> None:
        session = self._session()
        agent = await _idle_agent(session)
        was_left_behind = agent is not told and agent.chat_ctx.get_by_id(message.id) is None
        if was_left_behind:
            await _add_to_context(agent, message)
        if was_left_behind or self._replies_begun == replies_before:
            session.generate_reply()

    def _on_item(self, event: ConversationItemAddedEvent) -> None:
        message = event.item
        if not isinstance(message, llm.ChatMessage):
            return
        if message.role == "assistant":
            self._on_agent_message(message)
        # A realtime model's transcript can come long after the turn, and even after the reply.
        is_late_transcript = not self.has_text_model() and message.transcript_confidence is not None
        if message.role == "user" and not is_late_transcript:
            self._conversation.caller_spoke()

    def _on_agent_message(self, message: llm.ChatMessage) -> None:
        self._conversation.agent_spoke()
        if message.interrupted:
            self._conversation.withdraw_questions()
        for tool_call_id, left_at in list(self._left_to_model.items()):
            if message.created_at >= left_at:
                del self._left_to_model[tool_call_id]
                self._conversation.question_was_heard(tool_call_id)

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        # For Gemini, LiveKit reports that the caller is speaking whenever the model begins a reply.
        is_reliable = not self.has_text_model() and not self._replies_to_every_result()
        if is_reliable and event.new_state == "speaking":
            self._conversation.caller_spoke()

    def _on_transcript(self, event: UserInputTranscribedEvent) -> None:
        if self._replies_to_every_result() and event.transcript:
            self._conversation.caller_was_transcribed()

    def _on_agent_state(self, event: AgentStateChangedEvent) -> None:
        if event.new_state in ("thinking", "speaking"):
            self._agent_is_quiet.clear()
        else:
            self._agent_is_quiet.set()

    def _on_speech(self, event: SpeechCreatedEvent) -> None:
        if event.source == "generate_reply":
            self._replies_begun += 1
            CutOffWatch.keep(self._session().current_agent, self._cut_off)

    def _session(self) -> AgentSession[Any]:
        assert self._attached
        return self._attached

    def _model(self) -> object:
        own = self._session().current_agent.llm
        return own if is_given(own) else self._session().llm

    def has_text_model(self) -> bool:
        return self._attached is not None and isinstance(self._model(), llm.LLM)

    def _replies_to_every_result(self) -> bool:
        """True of Gemini Live, which cannot be kept from answering a tool's result."""
        model = self._model()
        return isinstance(model, llm.RealtimeModel) and model.capabilities.auto_tool_reply_generation

    def _can_say(self) -> bool:
        session, model = self._session(), self._model()
        own_voice = session.current_agent.tts
        has_tts = (own_voice if is_given(own_voice) else session.tts) is not None
        if isinstance(model, llm.RealtimeModel):
            return has_tts or model.capabilities.supports_say
        return has_tts or session.output.audio is None


async def _interruption_of(speech: SpeechHandle) -> None:
    never: asyncio.Future[None] = asyncio.Future()
    try:
        await speech.wait_if_not_interrupted([never])
    finally:
        never.cancel()


async def _add_to_context(agent: Agent, message: llm.ChatMessage) -> None:
    context = agent.chat_ctx.copy()
    context.items.append(message)
    await agent.update_chat_ctx(context, exclude_invalid_function_calls=False)


async def _idle_agent(session: AgentSession[Any]) -> Agent:
    """Waits until nobody is speaking and no handoff is under way. LiveKit has no event for a handoff's end."""
    while True:
        with contextlib.suppress(ActivityClosedError, RuntimeError):
            activity = await session.wait_for_idle()
            if activity.agent is session.current_agent and not activity.scheduling_paused:
                return activity.agent
        await asyncio.sleep(_HANDOFF_POLL_SECONDS)
