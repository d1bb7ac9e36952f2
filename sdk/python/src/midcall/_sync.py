"""The blocking client. It runs the async one on a thread, so that each rule exists once."""

import asyncio
import functools
import os
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

from typing_extensions import Self, Unpack

from ._async import AsyncCall, BaseClient, logger
from ._types import Arguments, CallEvent, CallFields, Format, Result, Variable

T = TypeVar("T")
_starting = threading.Lock()


@functools.cache
def _loop_of(_process: int) -> asyncio.AbstractEventLoop:
    """One loop for each process, since a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="midcall", daemon=True).start()
    return loop


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())


def _run(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


def _iterate(stream: AsyncGenerator[T, None]) -> Iterator[T]:
    # The loop closes an abandoned async generator itself.
    async def following() -> T | None:
        return await anext(stream, None)

    while (item := _run(following())) is not None:
        yield item


class Client(BaseClient):
    def start_call(self, **fields: Unpack[CallFields]) -> "Call":
        return Call(_run(self._start_call(fields)))

    def call(self, call_id: str) -> "Call":
        """A call that was started elsewhere. The client's key may be that call's token."""
        return Call(self._call(call_id))

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """Any other route of the API. Gives its JSON."""
        return _run(self._request(method, path, body))


class Call:
    """`AsyncCall`, blocking. Several threads may use it at once. `with` ends it."""

    def __init__(self, call: AsyncCall) -> None:
        self.id = call.id
        self.token = call.token
        self._call = call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def tools(self, format: Format = "openai-chat") -> list[Any]:
        return _run(self._call.tools(format))

    def invoke(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        tool_call_id: str | None = None,
        turn: int | None = None,
        on_speak: Callable[[str], object] | None = None,
        internal: bool = False,
    ) -> Result:
        invoke = functools.partial(
            self._call.invoke, name, arguments, tool_call_id=tool_call_id, turn=turn, internal=internal
        )
        if on_speak is None:
            return _run(invoke())
        # Lines are spoken on the caller's thread: a slow voice must not stall every other call.
        lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        future = asyncio.run_coroutine_threadsafe(invoke(on_speak=lines.put), _loop())
        future.add_done_callback(lambda _: lines.put(None))
        try:
            while (line := lines.get()) is not None:
                try:
                    on_speak(line)
                except Exception:
                    logger.exception("a spoken line failed; the tool goes on")
            return future.result()
        finally:
            future.cancel()

    def answer(self, tool_calls: Any, format: Format, *, turn: int | None = None) -> list[Any]:
        return _run(self._call.answer(tool_calls, format, turn=turn))

    def cancel(self, tool_call_id: str) -> None:
        _run(self._call.cancel(tool_call_id))

    def report_turn(self, turn: int) -> None:
        _run(self._call.report_turn(turn))

    def opening(self) -> list[Result]:
        return _run(self._call.opening())

    def briefing(self) -> str:
        return _run(self._call.briefing())

    def background_results(self) -> Iterator[Result]:
        return _iterate(self._call.background_results())

    def events(self) -> Iterator[CallEvent]:
        return _iterate(self._call.events())

    def outcome(self, pending: Result) -> Result:
        return _run(self._call.outcome(pending))

    def render(self, text: str) -> str:
        return _run(self._call.render(text))

    def set_vars(self, variables: Mapping[str, Variable | None]) -> None:
        _run(self._call.set_vars(variables))

    def end(self) -> None:
        _run(self._call.end())

    def close(self) -> None:
        _run(self._call.close())
