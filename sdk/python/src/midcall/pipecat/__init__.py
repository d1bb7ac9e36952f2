"""A call's tools for Pipecat. For Pipecat Flows, see `midcall.pipecat.flows`."""

from collections.abc import Collection

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.frames.frames import FunctionCallResultProperties
from pipecat.services.llm_service import FunctionCallParams

from .._adapter.conversation import Wrappers
from .._adapter.declarations import declarations
from .._async import AsyncCall
from ._adapter import Adapter, Model, Request
from ._schema import LenientSchema

__all__ = ["tools"]


async def tools(
    call: AsyncCall,
    *,
    only: Collection[str] | None = None,
    wrap: Wrappers[FunctionCallParams] | None = None,
    end_call: bool = True,
    llm: Model | None = None,
) -> list[FunctionSchema]:
    """The call's tools, or `only` those, with their handler, for `LLMContext(tools=…)`.

    `wrap` maps a tool's name to a function that runs in its place, and gets a `ToolUse`. The pipeline's end ends the
    call, unless `end_call` is false. The adapter finds the pipeline at a tool's first use, or at once through `llm`.
    """
    wrap = wrap or {}
    declared = await declarations(call, only, wrap)
    adapter = Adapter.of(call, declared, end_call=end_call)
    if llm:
        adapter.watch(llm)
    handler = _Handler(adapter, wrap)
    return [LenientSchema(**tool.pipecat_fields(), handler=handler) for tool in declared]


class _Handler:
    def __init__(self, adapter: Adapter, wrap: Wrappers[FunctionCallParams]) -> None:
        self._adapter = adapter
        self._wrap = wrap

    async def __call__(self, params: FunctionCallParams) -> None:
        self._adapter.watch(params.llm, params.context)
        request = Request(params.llm, params.function_name, params.tool_call_id, dict(params.arguments))
        reply = await self._adapter.run(request, params, self._wrap.get(request.name))
        # With no properties, Pipecat runs the model after the last of several parallel results.
        runs_model = reply.runs_model and not reply.is_answered_later
        properties = None if runs_model else FunctionCallResultProperties(run_llm=False)
        await params.result_callback(reply.value, properties=properties)

    async def _pipecat_cleanup(self) -> None:
        """An LLM service awaits this at teardown, which covers a pipeline that never used a tool."""
        await self._adapter.close_if_unwatched()
