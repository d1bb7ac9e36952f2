"""The client, for asyncio."""

import asyncio
import contextlib
import functools
import inspect
import json
import logging
import os
import uuid
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
from typing_extensions import Self, Unpack

from ._connection import BROKEN, Connection, RemoteServer, Server, events, refusal
from ._notices import briefing
from ._types import Arguments, CallEvent, CallFields, Format, MidcallError, Result, Variable

logger = logging.getLogger("midcall")

_STREAM = {"Accept": "text/event-stream"}
# The event stream has a comment every 15 s, so a longer silence is a dead connection.
_EVENTS_TIMEOUT = aiohttp.ClientTimeout(sock_connect=2, sock_read=40)
# Nobody is waiting in silence for a background result, so it is worth sitting out a slow restart.
_EVENTS_RETRY_FOR = 300
# Without an id, midcall cannot tell a retry from the model asking twice.
_FORMATS_WITH_OPTIONAL_IDS = ("gemini", "mcp")


class BaseClient:
    """Where midcall is. It holds no connection, so one client serves any thread, event loop or forked process."""

    _server: Server

    def __init__(self, url: str | None = None, key: str | None = None, *, retry_for: float = 5.0) -> None:
        """`url` and `key` default to `MIDCALL_URL` (else midcall's default address) and `MIDCALL_API_KEY`.

        A lost connection is retried for `retry_for` seconds.
        """
        url = url or os.environ.get("MIDCALL_URL") or "http://127.0.0.1:7400"
        key = key or os.environ.get("MIDCALL_API_KEY")
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError(f"midcall's URL must start with http:// or https://, not {url!r}")
        if not key:
            raise ValueError("midcall needs a key: pass `key` or set MIDCALL_API_KEY")
        self._server = RemoteServer(url.rstrip("/"), key)
        self._retry_for = retry_for

    @classmethod
    def local(
        cls,
        tools: str | os.PathLike[str],
        *,
        allow: Sequence[str] = (),
        state_dir: str | os.PathLike[str] | None = None,
        retry_for: float = 5.0,
    ) -> Self:
        """Starts midcall on a tools file, or joins the one that another process started. Blocks until it is ready.

        It stops when the last client, in any process, is gone. Its store and log are in `state_dir`: by default under
        `.midcall`, beside the file.
        """
        # Imported here because it needs POSIX, and the rest of the package does not.
        from ._local import LocalServer

        server = LocalServer(tools, allow, state_dir)
        client = cls(server.url, server.key, retry_for=retry_for)
        client._server = server
        return client

    @property
    def url(self) -> str:
        return self._server.url

    @property
    def key(self) -> str:
        return self._server.key

    def _call(self, call_id: str) -> "AsyncCall":
        return AsyncCall(Connection(self._server, self._retry_for), call_id)

    async def _start_call(self, fields: CallFields) -> "AsyncCall":
        # With an id, a retry finds the call that its first attempt made.
        call = self._call(fields.get("id") or str(uuid.uuid4()))
        try:
            call.token = (await call._connection.json("POST", "/v1/calls", {**fields, "id": call.id}))["token"]
        except BaseException:
            await call.close()
            raise
        return call

    async def _request(self, method: str, path: str, body: Any) -> Any:
        connection = Connection(self._server, self._retry_for)
        try:
            return await connection.json(method, path, body, repeatable=method.upper() in ("GET", "PUT"))
        finally:
            await connection.close()


class AsyncClient(BaseClient):
    async def start_call(self, **fields: Unpack[CallFields]) -> "AsyncCall":
        return await self._start_call(fields)

    def call(self, call_id: str) -> "AsyncCall":
        """A call that was started elsewhere. The client's key may be that call's token."""
        return self._call(call_id)

    async def request(self, method: str, path: str, body: Any = None) -> Any:
        """Any other route of the API. Gives its JSON."""
        return await self._request(method, path, body)


class AsyncCall:
    """One conversation, with its own connection. `async with` ends it."""

    def __init__(self, connection: Connection, call_id: str) -> None:
        self.id = call_id
        self.token: str | None = None
        self._connection = connection
        self._path = f"/v1/calls/{quote(call_id, safe='')}"
        self._cancels: set[asyncio.Task[None]] = set()
        # What the adapter keeps for the whole call, however many agents use it.
        self._adapter: object = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def tools(self, format: Format = "openai-chat") -> list[Any]:
        """The `tools` of that provider's request."""
        answer = await self._connection.json("GET", f"{self._path}/tools?format={quote(format)}")
        return list(answer["tools"])

    async def invoke(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        tool_call_id: str | None = None,
        turn: int | None = None,
        on_speak: Callable[[str], object] | None = None,
        internal: bool = False,
    ) -> Result:
        """Uses a tool. Every failure, a lost midcall included, is a result for the model.

        `on_speak`, plain or async, gets each `speak_during` line. Cancelling the task cancels the invocation.
        `internal` allows a tool that is hidden from the model, and needs a tenant's key.
        """
        tool_call_id = tool_call_id or str(uuid.uuid4())
        if isinstance(arguments, Mapping):
            arguments = dict(arguments)
        body: dict[str, Any] = {"name": name, "arguments": arguments, "tool_call_id": tool_call_id, "turn": turn}
        if internal:
            body["internal"] = True
        attempt = functools.partial(self._hear, body, on_speak, []) if on_speak else functools.partial(self._ask, body)
        await self._cancels_reported()
        try:
            return await self._connection.retrying(attempt)
        except MidcallError as error:
            logger.warning("%r has no result: %s", name, error)
            return Result._in_place_of(error, self.id, tool_call_id, name)
        except asyncio.CancelledError:
            self._cancel_soon(tool_call_id)
            raise

    async def _ask(self, body: Mapping[str, Any]) -> Result:
        async with await self._connection.open("POST", f"{self._path}/invoke", body) as response:
            return Result._parse(await response.read())

    async def _hear(self, body: Mapping[str, Any], on_speak: Callable[[str], object], said: list[str]) -> Result:
        result = None
        said_by_earlier_attempts = said.copy()
        async with await self._connection.open("POST", f"{self._path}/invoke", body, _STREAM) as response:
            # Reading past the result, to the end, keeps the connection for the next invocation.
            async for event in events(response):
                if event.name == "result":
                    result = Result._parse(event.data)
                elif event.name == "error":
                    raise refusal(event.data, 500)
                elif event.name == "speak" and (text := json.loads(event.data)["text"]) not in said_by_earlier_attempts:
                    said.append(text)
                    await _say(on_speak, text)
        if result is None:
            raise aiohttp.ClientPayloadError("the stream ended before its result")
        return result

    async def answer(self, tool_calls: Any, format: Format, *, turn: int | None = None) -> list[Any]:
        """Runs a provider's tool calls (an item, a list or the enclosing message, as JSON data) in parallel.

        Gives that provider's result items. Unlike `invoke`, it raises `MidcallError` if midcall gives none.
        """
        query = urlencode({"format": format} if turn is None else {"format": format, "turn": turn})
        await self._cancels_reported()
        answer = await self._connection.json(
            "POST", f"{self._path}/invoke?{query}", tool_calls, repeatable=format not in _FORMATS_WITH_OPTIONAL_IDS
        )
        return list(answer["results"])

    async def cancel(self, tool_call_id: str) -> None:
        """Reports that the model will not see that result. A failure is logged, not raised."""
        await self._tell("cancel", {"tool_call_id": tool_call_id})

    def _cancel_soon(self, tool_call_id: str) -> None:
        """`cancel`, without waiting. It still reaches midcall before the next invocation does."""
        report = asyncio.create_task(self.cancel(tool_call_id))
        self._cancels.add(report)
        report.add_done_callback(self._cancels.discard)

    async def report_turn(self, turn: int) -> None:
        """Reports how many times the caller has spoken. A failure is logged, not raised."""
        await self._tell("turn", {"turn": turn})

    async def opening(self) -> list[Result]:
        """The results of the `call_start` reads. midcall waits up to 2 s for them."""
        answer = await self._connection.json("GET", f"{self._path}/opening")
        return [Result._from_json(result) for result in answer["results"]]

    async def briefing(self) -> str:
        """`opening`, as text for the model's first request. It is empty if there are no results."""
        return briefing(await self.opening())

    async def background_results(self) -> AsyncGenerator[Result, None]:
        """Each background invocation's result, from the call's first until its end."""
        async with contextlib.aclosing(self.events()) as stream:
            async for event in stream:
                if event.kind == "result":
                    yield event.result

    async def events(self) -> AsyncGenerator[CallEvent, None]:
        """Each background result and missed outcome, from the call's first until its end. Resumes a broken stream."""
        headers = dict(_STREAM)
        connect = functools.partial(
            self._connection.open, "GET", f"{self._path}/events", None, headers, _EVENTS_TIMEOUT
        )
        while not self._connection.closed:
            try:
                async with await self._connection.retrying(connect, at_least=_EVENTS_RETRY_FOR) as response:
                    async for event in events(response):
                        if event.name == "end":
                            return
                        if event.name == "result" or event.name == "outcome":
                            headers["Last-Event-ID"] = event.id
                            yield CallEvent(
                                "result" if event.name == "result" else "outcome", Result._parse(event.data)
                            )
            except BROKEN as broken:
                logger.debug("resuming the event stream: %r", broken)
            except (MidcallError, RuntimeError):
                if not self._connection.closed:
                    raise
            await asyncio.sleep(0.1)

    async def outcome(self, pending: Result) -> Result:
        """Waits for the result that follows a `pending` one. Like `invoke`, it gives a result whatever happens."""
        if pending.status != "pending":
            return pending
        error = MidcallError("call_ended", "the call ended before the result came")
        try:
            async with contextlib.aclosing(self.background_results()) as results:
                async for result in results:
                    if result.id == pending.id:
                        return result
        except MidcallError as failure:
            error = failure
        error.in_doubt = True
        return Result._in_place_of(error, self.id, pending.tool_call_id, pending.name)

    async def render(self, text: str) -> str:
        """`text` with the call's variables filled in."""
        return str((await self._connection.json("POST", f"{self._path}/render", {"text": text}))["text"])

    async def set_vars(self, variables: Mapping[str, Variable | None]) -> None:
        """Merges variables into the call's. None removes one."""
        await self._connection.json("PATCH", self._path, {"vars": dict(variables)})

    async def end(self) -> None:
        """Ends the call and closes it. A failure is logged, not raised: an idle call ends by itself."""
        if not self._connection.closed:
            try:
                await self._cancels_reported()
                await self._tell("end", {})
            finally:
                await self._connection.close()

    async def close(self) -> None:
        """Closes the connection and leaves the call running."""
        await self._cancels_reported()
        await self._connection.close()

    async def _cancels_reported(self) -> None:
        # A repeat must not overtake the news that the model never saw the first result.
        if self._cancels:
            await asyncio.wait(self._cancels)

    async def _tell(self, route: str, body: Mapping[str, object]) -> None:
        try:
            await self._connection.json("POST", f"{self._path}/{route}", body)
        except MidcallError as error:
            if error.code != "call_ended":
                logger.warning("could not send `%s` in call %s: %s", route, self.id, error)


async def _say(on_speak: Callable[[str], object], text: str) -> None:
    try:
        if inspect.iscoroutine(speaking := on_speak(text)):
            await speaking
    except Exception:
        logger.exception("a spoken line failed; the tool goes on")
