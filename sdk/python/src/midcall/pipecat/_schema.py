"""Keeps optional arguments optional on OpenAI's Responses API, which makes them required unless `strict` is false."""

from collections.abc import Collection
from typing import Any

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.processors.aggregators.llm_context import LLMContext


class LenientSchema(FunctionSchema):
    """A `FunctionSchema` that is declared with `strict: false` to the Responses API, and to no other."""

    def to_default_dict(self) -> dict[str, Any]:
        return _Declaration(super().to_default_dict())


class _Declaration(dict[str, Any]):
    """Pipecat's Responses adapter asks for `strict` by name. Gemini's passes on every key, and that one is refused."""

    def get(self, key: str, default: Any = None, /) -> Any:
        return False if key == "strict" else super().get(key, default)


def make_lenient(context: LLMContext, names: Collection[str]) -> None:
    """Restores the named tools, which Flows copies into plain `FunctionSchema`s."""
    if not isinstance(context.tools, ToolsSchema):
        return
    tools = context.tools.standard_tools
    for index, tool in enumerate(tools):
        if tool.name in names and type(tool) is FunctionSchema:
            tools[index] = LenientSchema(tool.name, tool.description, tool.properties, tool.required, tool.handler)
