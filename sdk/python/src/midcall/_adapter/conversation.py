"""One call as its model lives it, in any framework.

Two things must stay true. A result that the model did not get is cancelled, so that midcall knows it to be unseen and
reports its outcome. And a question counts as asked only if the caller heard all of it before they spoke.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from .. import _notices
from .._async import AsyncCall, logger
from .._types import Arguments, MidcallError, Result
from .inbox import Entry, Inbox

Context = TypeVar("Context")

# Tools that run in parallel often have the same line, which should be heard once.
_ECHO_SECONDS = 1.0


class Runtime(Protocol):
    """The framework's part in getting a notice to the model."""

    async def wait_until_listening(self) -> None:
        """Returns once a message can be added without cutting the model off."""

    async def add_message(self, text: str, *, wants_reply: bool) -> None:
        """Adds a message. With `wants_reply`, the model runs once nobody is speaking, unless it has by then."""


@dataclass
class ToolUse(Generic[Context]):
    """The model's request for a tool, as a wrapper gets it. `context` is the framework's own object for it."""

    name: str
    arguments: dict[str, Any]
    tool_call_id: str
    context: Context
    _conversation: "Conversation" = field(repr=False)
    _speak: Callable[[str], Awaitable[None]] = field(repr=False)
    _results: list[Result] = field(default_factory=list, init=False, repr=False)
    _has_invoked: bool = field(default=False, init=False, repr=False)

    async def invoke(self, arguments: Arguments = None) -> Result:
        """Runs the tool, with the model's arguments unless others are given."""
        self._has_invoked = True
        result = await self._conversation.call.invoke(
            self.name,
            self.arguments if arguments is None else arguments,
            tool_call_id=self.tool_call_id,
            turn=self._conversation.turn,
            on_speak=self._speak_unless_echo,
        )
        self._results.append(result)
        return result

    async def _speak_unless_echo(self, line: str) -> None:
        if not self._conversation.is_echo(line):
            await self._speak(line)


Wrapper = Callable[[ToolUse[Context]], Awaitable[object]]
Wrappers = Mapping[str, Wrapper[Context]]


@dataclass(frozen=True)
class Answer:
    """What a tool use gives the model. `question` is a `confirm` line that the caller has yet to hear."""

    use: ToolUse[Any]
    own_output: str
    question: str | None
    entries: list[Entry]

    @property
    def output(self) -> str:
        """The text for a model that is to ask any question itself."""
        return self._with_notices(self.own_output)

    def output_after_asking(self, question: str) -> str:
        """The text for a model whose question is said for it."""
        return self._with_notices(_notices.already_asked(question))

    def _with_notices(self, output: str) -> str:
        return _notices.beside(output, [entry.notice for entry in self.entries])


class Conversation:
    """The turns, open questions and untold notices of one call."""

    def __init__(self, call: AsyncCall, runtime: Runtime) -> None:
        self.call = call
        self.turn = 0
        self._runtime = runtime
        self._inbox = Inbox()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_following = False
        self._tools_running = 0
        self._no_tool_running = asyncio.Event()
        self._open_questions: set[str] = set()
        self._agent_spoke_last = True
        self._line_said_at: dict[str, float] = {}

    @property
    def has_running_tools(self) -> bool:
        """Whether the model is waiting for a tool."""
        return self._tools_running > 0

    async def run(
        self, use: ToolUse[Context], wrapper: Wrapper[Context] | None, interruption: Coroutine[Any, Any, object]
    ) -> Answer | None:
        """Uses a tool. Gives None as soon as `interruption` returns, and the model then learns by notices."""
        # Turns count from 1, also for a model that uses a tool before the caller has spoken.
        self.turn = max(self.turn, 1)
        self._follow_events()
        work = asyncio.ensure_future(wrapper(use) if wrapper else use.invoke())
        interrupted = asyncio.create_task(interruption)
        answer = None
        self._tools_running += 1
        self._no_tool_running.clear()
        try:
            await asyncio.wait([work, interrupted], return_when=asyncio.FIRST_COMPLETED)
            if not interrupted.done():
                answer = self._answer(use, work.result())
            return answer
        finally:
            # A wrapper that failed was not interrupted, but it has kept its result from the model all the same.
            wrapper_failed = work.done() and not work.cancelled() and work.exception() is not None
            work.cancel()
            interrupted.cancel()
            if answer is None:
                self._cancel_results(use)
            if answer is None and use._has_invoked and not wrapper_failed:
                self._inbox.add(Entry(_notices.interrupted(use.name, use.arguments)))
            self._tools_running -= 1
            if not self._tools_running:
                self._no_tool_running.set()

    def answer_was_dropped(self, answer: Answer) -> None:
        """The caller interrupted after the tool had answered, and before the model was given that."""
        self._cancel_results(answer.use)
        self._inbox.add(*answer.entries, Entry(_notices.interrupted(answer.use.name, answer.use.arguments)))

    def caller_spoke(self, turns: int = 1) -> None:
        """The caller has taken a turn."""
        self.withdraw_questions()
        self._agent_spoke_last = False
        self.turn += turns
        self.spawn(self.call.report_turn(self.turn))

    def caller_was_transcribed(self) -> None:
        """For a model that reports no turns. One turn's transcript comes in pieces, some after the tool calls."""
        if self._agent_spoke_last:
            self.caller_spoke()

    def agent_spoke(self) -> None:
        """The agent's reply is over, whether or not it was cut off."""
        self._agent_spoke_last = True

    def question_was_heard(self, tool_call_id: str) -> None:
        """The question was said to its end, so the caller's next turn can answer it."""
        self._open_questions.discard(tool_call_id)

    def withdraw_questions(self) -> None:
        """Cancels each question that has not been said to its end."""
        while self._open_questions:
            self.call._cancel_soon(self._open_questions.pop())

    def is_echo(self, line: str) -> bool:
        """Whether this line has just been said. If not, it counts as said now."""
        now = time.monotonic()
        if line in self._line_said_at and now - self._line_said_at[line] < _ECHO_SECONDS:
            return True
        self._line_said_at[line] = now
        return False

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs `work` in the background, until `stop` at the latest."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def stop(self) -> None:
        """Nobody is left to tell. A later session of the same call can take up what is untold."""
        self.withdraw_questions()
        self._is_following = False
        for task in self._tasks:
            task.cancel()

    def resume(self) -> None:
        """A session has begun, which may follow an earlier one."""
        if self.turn:
            self._follow_events()

    def _answer(self, use: ToolUse[Any], returned: object) -> Answer:
        output = returned.output if isinstance(returned, Result) else _notices.to_json(returned)
        for result in use._results:
            self._inbox.mark_seen(result)
        question = returned.error.say if isinstance(returned, Result) and returned.error else None
        if question:
            self._open_questions.add(use.tool_call_id)
        return Answer(use, output, question, self._inbox.take())

    def _cancel_results(self, use: ToolUse[Any]) -> None:
        # An invocation that is still in flight cancels itself.
        for result in use._results:
            self._inbox.mark_unseen(result)
        if use._results:
            self.call._cancel_soon(use.tool_call_id)

    def _follow_events(self) -> None:
        if not self._is_following:
            self._is_following = True
            self.spawn(self._read_events())
            self.spawn(self._deliver_notices())

    async def _read_events(self) -> None:
        try:
            async with contextlib.aclosing(self.call.events()) as events:
                async for event in events:
                    self._inbox.receive(event)
        except MidcallError as error:
            logger.warning("lost the events of call %s: %s", self.call.id, error)
            self._inbox.give_up(error)

    async def _deliver_notices(self) -> None:
        while True:
            await self._inbox.has_entries.wait()
            await self._runtime.wait_until_listening()
            if self._tools_running:
                # That tool's answer carries the notices. A message now would make Gemini Live drop the tool call.
                await self._no_tool_running.wait()
            elif entries := self._inbox.take():
                await self._deliver(entries)

    async def _deliver(self, entries: list[Entry]) -> None:
        text = _notices.as_message([entry.notice for entry in entries])
        try:
            await self._runtime.add_message(text, wants_reply=any(entry.ending for entry in entries))
        except Exception:
            logger.exception("could not give the model a notice in call %s", self.call.id)
