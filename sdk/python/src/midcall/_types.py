"""What goes to midcall and what comes back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict

from typing_extensions import Self

Format = Literal["openai-chat", "openai-responses", "openai-realtime", "anthropic", "gemini", "mcp"]
Variable = str | int | float | bool
Arguments = Mapping[str, Any] | str | None


class CallFields(TypedDict, total=False):
    """The fields of a new call."""

    id: str
    number: int
    agent: str
    channel: Literal["phone", "web"]
    direction: Literal["inbound", "outbound"]
    jurisdiction: str
    from_number: str | None
    to_number: str | None
    origin_domain: str | None
    timezone: str
    language: str
    vars: Mapping[str, Variable]
    metadata: Mapping[str, Any]


class MidcallError(Exception):
    """midcall refused a request, or could not be reached (`unreachable`) or started (`start_failed`).

    `in_doubt` is true if midcall may have acted on the request all the same.
    """

    def __init__(self, code: str, message: str, http_status: int | None = None, in_doubt: bool = False) -> None:
        super().__init__(code, message, http_status, in_doubt)
        self.code = code
        self.message = message
        self.http_status = http_status
        self.in_doubt = in_doubt

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a result is not `ok`. With the code `needs_confirmation`, `say` is the question for the caller."""

    code: str
    message: str
    say: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """How an invocation ended. `output` is the text for the model. `id` is None if midcall gave no result.

    `meanwhile` lists the outcomes of earlier actions that the model has missed. Only those have `arguments`.
    """

    id: str | None
    call_id: str
    tool_call_id: str | None
    name: str
    status: Literal["ok", "error", "unknown", "pending"]
    output: str
    error: Failure | None
    http_status: int | None = None
    attempts: int = 0
    replayed: bool = False
    truncated: bool = False
    vars: dict[str, Variable] = field(default_factory=dict)
    duration_ms: float = 0.0
    prefetched: bool = False
    meanwhile: "list[Result]" = field(default_factory=list)
    arguments: dict[str, Any] | None = None

    @classmethod
    def _parse(cls, text: str | bytes) -> Self:
        return cls._from_json(json.loads(text))

    @classmethod
    def _from_json(cls, data: Mapping[str, Any]) -> Self:
        known = {name: value for name, value in data.items() if name in _RESULT_FIELDS}
        if error := data["error"]:
            known["error"] = Failure(error["code"], error["message"], error.get("say"))
        known["meanwhile"] = [cls._from_json(outcome) for outcome in data.get("meanwhile", ())]
        return cls(**known)

    @classmethod
    def _in_place_of(cls, error: MidcallError, call_id: str, tool_call_id: str | None, name: str) -> Self:
        """What the model is told when midcall gave no result. The cause, which may name a host, stays in `error`."""
        advice = _IN_DOUBT if error.in_doubt else _NOT_RUN
        return cls(
            id=None,
            call_id=call_id,
            tool_call_id=tool_call_id,
            name=name,
            status="unknown" if error.in_doubt else "error",
            output=json.dumps({"error": {"code": error.code, "message": advice}}),
            error=Failure(error.code, error.message),
        )


@dataclass(frozen=True, slots=True)
class CallEvent:
    """A background tool's `result`, or the `outcome` of an action whose result the model has not seen."""

    kind: Literal["result", "outcome"]
    result: Result


_RESULT_FIELDS = frozenset(each.name for each in fields(Result))
_NOT_RUN = "The tool could not be run. Nothing was changed."
_IN_DOUBT = "No answer came, and the action may have taken effect. Do not claim that it succeeded or that it failed."
