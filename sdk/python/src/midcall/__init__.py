"""The client for midcall, and `verify` for its endpoints. Adapters: `midcall.livekit` and `midcall.pipecat`."""

from ._async import AsyncCall, AsyncClient
from ._sync import Call, Client
from ._types import CallFields, Failure, Format, MidcallError, Result
from ._verify import Signature, verify

__all__ = [
    "AsyncCall",
    "AsyncClient",
    "Call",
    "CallFields",
    "Client",
    "Failure",
    "Format",
    "MidcallError",
    "Result",
    "Signature",
    "verify",
]
