"""Arguments that a text model left unfinished.

LiveKit completes them before any tool sees them, so `{"cents": 12` would be sent as 12 cents. Only an agent's
`llm_node` has them as they came.
"""

import inspect
import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from livekit.agents import Agent, llm

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)


def _is_cut_off(arguments: str) -> bool:
    structure = _STRING.sub("", arguments)
    return '"' in structure or structure.count("{") > structure.count("}")


class CutOffWatch:
    """Stands in for an agent's `llm_node`, and passes on all that it gives."""

    def __init__(self, agent: Agent) -> None:
        self._texts: dict[str, str] = {}
        self._node = agent.llm_node

    @classmethod
    def keep(cls, agent: Agent, texts: dict[str, str]) -> None:
        """From now on, `texts` gets the text of each of the agent's tool calls that was cut off, by its id."""
        node: object = agent.llm_node
        if not isinstance(node, cls):
            node = vars(agent)["llm_node"] = cls(agent)
        node._texts = texts

    async def __call__(self, *arguments: Any, **named: Any) -> object:
        reply: object = self._node(*arguments, **named)
        if inspect.iscoroutine(reply):
            reply = await reply
        return self._watched(reply) if isinstance(reply, AsyncIterable) else reply

    async def _watched(self, chunks: AsyncIterable[object]) -> AsyncIterator[object]:
        try:
            async for chunk in chunks:
                if isinstance(chunk, llm.ChatChunk) and chunk.delta:
                    for use in chunk.delta.tool_calls:
                        if _is_cut_off(use.arguments):
                            self._texts[use.call_id] = use.arguments
                        else:
                            # Some models use an id again.
                            self._texts.pop(use.call_id, None)
                yield chunk
        finally:
            if hasattr(chunks, "aclose"):
                await chunks.aclose()
