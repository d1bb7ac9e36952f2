"""The client for midcall, and `verify` for its endpoints. Adapters: `midcall.livekit` and `midcall.pipecat`."""

from ._adapter.conversation import ToolUse
from ._async import AsyncCall, AsyncClient
from ._sync import Call, Client
from ._types import CallEvent, CallFields, Failure, Format, MidcallError, Result
from ._verify import Signature, verify

__all__ = [
    "AsyncCall",
    "AsyncClient",
    "Call",
    "CallEvent",
    "CallFields",
    "Client",
    "Failure",
    "Format",
    "MidcallError",
    "Result",
    "Signature",
    "ToolUse",
    "verify",
]
