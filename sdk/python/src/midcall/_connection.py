"""HTTP to midcall: one pool of connections, the retries and server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import aiohttp

from ._types import MidcallError

T = TypeVar("T")

BROKEN = (aiohttp.ClientError, asyncio.TimeoutError)
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
# The codes of midcall's own 503, which promises that nothing was sent. A proxy's 503 promises nothing.
_NOT_SERVED = ("store_unavailable", "shutting_down")
# Silence must outlast the longest `timeout_ms`, 300 s.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=2, sock_read=310)
# A result is one line of a stream, and may carry 256 KiB of variables.
_LONGEST_LINE = 2**21
_CLOSED = "this call has been ended or closed"


class Server(Protocol):
    url: str
    key: str

    async def revive(self) -> None:
        """Called before a retry. May change `url`."""


@dataclass
class RemoteServer:
    url: str
    key: str

    async def revive(self) -> None:
        """Restarting it is its operator's job."""


@dataclass
class Event:
    name: str = ""
    data: str = ""
    id: str = ""


class Connection:
    def __init__(self, server: Server, retry_for: float) -> None:
        self._server = server
        self._retry_for = retry_for
        self._session: aiohttp.ClientSession | None = None
        self.closed = False

    async def close(self) -> None:
        self.closed = True
        if self._session:
            await self._session.close()

    async def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> aiohttp.ClientResponse:
        """One attempt. Gives a 2xx response, which the caller must read to its end or release."""
        if self.closed:
            raise MidcallError("call_ended", _CLOSED, 409)
        if self._session is None:
            self._session = aiohttp.ClientSession(
                # Tools are used minutes apart, and should find the connection that started the call.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=300),
                headers={"Authorization": f"Bearer {self._server.key}"},
                read_bufsize=_LONGEST_LINE,
            )
        response = await self._session.request(
            method, self._server.url + path, json=body, headers=headers, timeout=timeout, allow_redirects=False
        )
        if response.status >= 300:
            raise refusal(await response.read(), response.status)
        return response

    async def json(self, method: str, path: str, body: Any = None, *, repeatable: bool = True) -> Any:
        async def attempt() -> Any:
            async with await self.open(method, path, body) as response:
                return await response.json() if response.status != 204 else None

        return await self.retrying(attempt, repeatable=repeatable)

    async def retrying(self, attempt: Callable[[], Awaitable[T]], *, repeatable: bool = True, at_least: float = 0) -> T:
        """Tries again for `retry_for` seconds after the first failure. Unless `repeatable`, only if nothing arrived."""
        in_doubt = False
        deadline = None
        wait = 0.0
        while True:
            try:
                if deadline is not None and not self.closed:
                    await self._server.revive()
                return await attempt()
            except MidcallError as refused:
                error = refused
            except RuntimeError:
                # What aiohttp raises for a read after the pool was closed.
                if not self.closed:
                    raise
                error = MidcallError("call_ended", _CLOSED, 409, in_doubt=True)
            except BROKEN as broken:
                cause = f"no answer from midcall at {self._server.url}: {str(broken) or type(broken).__name__}"
                error = MidcallError("unreachable", cause, in_doubt=not isinstance(broken, _NEVER_CONNECTED))
            in_doubt = error.in_doubt = in_doubt or error.in_doubt
            now = time.monotonic()
            if deadline is None:
                deadline = now + max(self._retry_for, at_least)
            final = error.http_status is not None and error.http_status < 500
            if final or now + wait >= deadline or (in_doubt and not repeatable):
                raise error
            # The first retry is immediate: most often a pooled connection had gone stale.
            await asyncio.sleep(wait)
            wait = min(wait * 2 + 0.05, 1.0)


def refusal(body: bytes | str, http_status: int) -> MidcallError:
    try:
        error = json.loads(body)["error"]
        code, message = error["code"], error["message"]
    except (ValueError, LookupError, TypeError):
        code, message = "unreachable", f"HTTP {http_status} from something that is not midcall"
    return MidcallError(code, message, http_status, in_doubt=http_status >= 500 and code not in _NOT_SERVED)


async def events(response: aiohttp.ClientResponse) -> AsyncIterator[Event]:
    """The stream's complete events. midcall writes each one's data on a single line."""
    event = Event()
    async for line in response.content:
        if not line.endswith(b"\n"):
            return
        match line.decode().rstrip("\r\n").partition(":"):
            case "event", _, value:
                event.name = value.strip()
            case "data", _, value:
                event.data = value
            case "id", _, value:
                event.id = value.strip()
            case "", "", _ if event.name:
                yield event
                event = Event()
