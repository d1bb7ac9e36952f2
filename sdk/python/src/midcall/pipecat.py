"""A call's tools for Pipecat."""

import asyncio
import json
from typing import Any

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.frames.frames import LLMMessagesAppendFrame, TTSSpeakFrame
from pipecat.processors.aggregators import async_tool_messages
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.services.llm_service import FunctionCallParams

from ._adapter import INTERRUPTED, Echoes
from ._async import AsyncCall
from ._types import Result

__all__ = ["tools"]

_MOST_NESTED_REFERENCES = 6


async def tools(call: AsyncCall) -> list[FunctionSchema]:
    """The call's tools with their handler, for `LLMContext(tools=…)`. The pipeline's end ends the call."""
    handler = _Handler(call)
    return [
        FunctionSchema(
            name=function["name"],
            description=function.get("description", ""),
            properties=_inlined(function["parameters"].get("properties", {}), function["parameters"].get("$defs", {})),
            required=function["parameters"].get("required", []),
            handler=handler,
        )
        for function in (tool["function"] for tool in await call.tools("openai-chat"))
    ]


def _inlined(node: Any, definitions: dict[str, Any], path: tuple[str, ...] = ()) -> Any:
    """Pipecat passes on a schema's properties without its `$defs`, so each `$ref` is replaced by what it points to."""
    if isinstance(node, list):
        return [_inlined(item, definitions, path) for item in node]
    if not isinstance(node, dict):
        return node
    reference = node.get("$ref")
    if not isinstance(reference, str):
        return {key: _inlined(value, definitions, path) for key, value in node.items()}
    target = definitions.get(reference.removeprefix("#/$defs/"))
    target = target if isinstance(target, dict) else {}
    if reference in path or len(path) == _MOST_NESTED_REFERENCES:
        # midcall still checks these levels.
        target = {"type": target["type"]} if "type" in target else {}
    merged = target | {key: value for key, value in node.items() if key != "$ref"}
    return _inlined(merged, definitions, (*path, reference))


class _Handler:
    def __init__(self, call: AsyncCall) -> None:
        self._call = call
        self._echoes = Echoes()
        self._deliveries: set[asyncio.Task[None]] = set()
        self._turn = 0
        self._user_messages = 0

    async def __call__(self, params: FunctionCallParams) -> None:
        async def speak(text: str) -> None:
            if not self._echoes.is_echo(text):
                await params.llm.push_frame(TTSSpeakFrame(text, append_to_context=False))

        try:
            result = await self._call.invoke(
                params.function_name,
                params.arguments,
                tool_call_id=params.tool_call_id,
                turn=self._turn_of(params.context),
                on_speak=speak,
            )
        except asyncio.CancelledError:
            # Pipecat records the result as "CANCELLED", which a model reads as "it did not happen".
            params.context.add_message({"role": "developer", "content": INTERRUPTED.format(name=params.function_name)})
            raise
        if result.status == "pending":
            delivery = asyncio.create_task(self._deliver(result, params))
            self._deliveries.add(delivery)
            delivery.add_done_callback(self._deliveries.discard)
        # Pipecat encodes the value itself, and stays silent after an empty one, such as a search's `[]`.
        value = json.loads(result.output)
        await params.result_callback(value or {"data": value})

    async def _deliver(self, pending: Result, params: FunctionCallParams) -> None:
        result = await self._call.outcome(pending)
        message = async_tool_messages.build_final_result_message(params.tool_call_id, result.output)
        frame = LLMMessagesAppendFrame([message], run_llm=True)
        frame.interruptible = False
        await params.llm.push_frame(frame)

    def _turn_of(self, context: LLMContext) -> int:
        """Counts the caller's messages, and never goes back when the context is summarised or cut."""
        count = sum(isinstance(message, dict) and message.get("role") == "user" for message in context.get_messages())
        self._turn += max(count - self._user_messages, 0)
        self._user_messages = count
        return max(self._turn, 1)

    async def _pipecat_cleanup(self) -> None:
        """The hook that an LLM service awaits, on each of its handlers, at teardown."""
        for delivery in self._deliveries:
            delivery.cancel()
        await self._call.end()
