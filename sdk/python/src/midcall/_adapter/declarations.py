"""A call's tools, declared so that every model takes them.

An agent can change its model in mid-call, fall back to another, or reach Gemini through an OpenAI-style gateway. So
all models get one schema: the part of JSON Schema that Gemini, the strictest, can read. What that cannot say is in the
descriptions, and midcall still checks arguments against the schema as it was written.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .._async import AsyncCall

Schema = dict[str, Any]


@dataclass(frozen=True)
class Declaration:
    """One tool, as the model sees it."""

    name: str
    description: str
    parameters: Schema

    def pipecat_fields(self) -> dict[str, Any]:
        """The fields that Pipecat's and Flows' schemas share."""
        properties, required = self.parameters["properties"], self.parameters.get("required", [])
        return {"name": self.name, "description": self.description, "properties": properties, "required": required}


async def declarations(call: AsyncCall, only: Collection[str] | None, wrapped: Collection[str]) -> list[Declaration]:
    """The call's tools, or `only` those. Raises `ValueError` if a chosen or wrapped name is not among them."""
    if isinstance(only, str):
        raise TypeError("`only` is a list of names, not one")
    functions = {
        function["name"]: function for tool in await call.tools("gemini") for function in tool["functionDeclarations"]
    }
    if unknown := sorted({*(only or ()), *wrapped} - functions.keys()):
        raise ValueError(f"this call has no tool named {', '.join(unknown)}. It has: {', '.join(functions)}")
    return [
        Declaration(name, function["description"], _json_schema(function.get("parameters", _NO_PARAMETERS)))
        for name, function in functions.items()
        if only is None or name in only
    ]


_NO_PARAMETERS: Schema = {"type": "OBJECT", "properties": {}}


def _json_schema(gemini: Schema) -> Schema:
    """Gemini writes types in capitals and null as `nullable`. The frameworks take JSON Schema."""
    choices: list[Schema] = gemini.get("anyOf", [gemini])
    converted = [_of_one_type(choice) for choice in choices]
    if any(choice.get("nullable") for choice in choices):
        converted.append({"type": "null"})
    return converted[0] if len(converted) == 1 else {"anyOf": converted}


def _of_one_type(gemini: Schema) -> Schema:
    schema = gemini | {"type": gemini["type"].lower()}
    schema.pop("nullable", None)
    if "items" in gemini:
        schema["items"] = _json_schema(gemini["items"])
    if "properties" in gemini:
        schema["properties"] = {name: _json_schema(value) for name, value in gemini["properties"].items()}
    return schema
