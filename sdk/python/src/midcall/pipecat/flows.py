"""A call's tools for Pipecat Flows."""

from collections.abc import Collection
from typing import Any

from pipecat.flows import NO_RESPONSE, FlowArgs, FlowManager, FlowsFunctionSchema

from .._adapter.conversation import ToolUse, Wrapper, Wrappers
from .._adapter.declarations import declarations
from .._async import AsyncCall
from ._adapter import Adapter, Model, current_request

__all__ = ["functions"]


async def functions(
    call: AsyncCall,
    llm: Model,
    *,
    only: Collection[str] | None = None,
    wrap: Wrappers[FlowManager] | None = None,
    end_call: bool = True,
) -> list[FlowsFunctionSchema]:
    """The call's tools, or `only` those, for a node's `functions`. `llm` is the one that the `FlowManager` has.

    `wrap` maps a tool's name to a function that runs in its place, and gets a `ToolUse`. As any Flows handler may, it
    can return `(result, next_node)`. The pipeline's end ends the call, unless `end_call` is false.
    """
    wrap = wrap or {}
    declared = await declarations(call, only, wrap)
    adapter = Adapter.of(call, declared, end_call=end_call)
    adapter.watch(llm)

    async def handler(_arguments: FlowArgs, flow_manager: FlowManager) -> tuple[Any, Any]:
        request = current_request.get()
        transition = _Transition(wrap.get(request.name))
        reply = await adapter.run(request, flow_manager, transition.run)
        if reply.is_answered_later and not transition.next_node:
            return reply.value, NO_RESPONSE
        return reply.value, transition.next_node if reply.runs_model else NO_RESPONSE

    return [
        FlowsFunctionSchema(**tool.pipecat_fields(), handler=handler, cancel_on_interruption=True) for tool in declared
    ]


class _Transition:
    """Takes the next node out of what a wrapper returns."""

    def __init__(self, wrapper: Wrapper[FlowManager] | None) -> None:
        self.next_node: object = None
        self._wrapper = wrapper

    async def run(self, use: ToolUse[FlowManager]) -> object:
        returned = await (self._wrapper(use) if self._wrapper else use.invoke())
        if isinstance(returned, tuple):
            returned, self.next_node = returned
        return returned
