"""A call's tools for LiveKit Agents."""

import asyncio
import contextlib
import json
from typing import Any

from livekit.agents import RunContext, function_tool
from livekit.agents.llm import ToolResult
from livekit.agents.llm.async_toolset import AsyncToolset

from ._adapter import INTERRUPTED, Echoes
from ._async import AsyncCall
from ._types import Result

__all__ = ["toolset"]


async def toolset(call: AsyncCall, *, end_call: bool = True) -> AsyncToolset:
    """The call's tools, for `AgentSession(tools=[…])`. Closing the session ends the call.

    LiveKit closes an `Agent`'s own toolsets at a handoff, so one placed there needs `end_call=False`.
    """
    return _Toolset(call, [tool["function"] for tool in await call.tools("openai-chat")], end_call)


class _Toolset(AsyncToolset):
    def __init__(self, call: AsyncCall, functions: list[dict[str, Any]], end_call: bool) -> None:
        async def run(raw_arguments: dict[str, Any], context: RunContext[Any]) -> str | ToolResult:
            return await self._run(raw_arguments, context)

        super().__init__(id="midcall", tools=[function_tool(run, raw_schema=function) for function in functions])
        self._call = call
        self._end_call = end_call
        self._echoes = Echoes()
        self._awaited: set[asyncio.Task[Result]] = set()

    async def aclose(self) -> None:
        # LiveKit would wait for these, and nobody is left to hear them.
        for outcome in self._awaited:
            outcome.cancel()
        if self._end_call:
            await self._call.end()
        await super().aclose()

    async def _run(self, arguments: dict[str, Any], context: RunContext[Any]) -> str | ToolResult:
        result = await self._invoke_unless_interrupted(arguments, context)
        if result is None:
            advice = INTERRUPTED.format(name=context.function_call.name)
            return ToolResult(json.dumps({"error": {"code": "cancelled", "message": advice}}), reply_required=False)
        if result.status != "pending":
            return result.output
        # The update answers the model now. LiveKit delivers the return value when the conversation is idle.
        outcome = asyncio.create_task(self._call.outcome(result))
        self._awaited.add(outcome)
        outcome.add_done_callback(self._awaited.discard)
        await context.update(result.output)
        return (await outcome).output

    async def _invoke_unless_interrupted(self, arguments: dict[str, Any], context: RunContext[Any]) -> Result | None:
        turn = sum(item.type == "message" and item.role == "user" for item in context.session.history.items)
        # A filler waits for silence, and is dropped if the result comes first.
        async with contextlib.AsyncExitStack() as fillers:

            async def speak(text: str) -> None:
                if not self._echoes.is_echo(text):
                    await fillers.enter_async_context(context.with_filler(text))

            use = context.function_call
            invocation = asyncio.create_task(
                self._call.invoke(use.name, arguments, tool_call_id=use.call_id, turn=max(turn, 1), on_speak=speak)
            )
            try:
                # LiveKit holds the caller's next turn until an interrupted tool returns, so it must return at once.
                await context.speech_handle.wait_if_not_interrupted([invocation])
                return invocation.result() if invocation.done() else None
            finally:
                invocation.cancel()
