"""What each SDK adds to an invocation, over a bare socket that makes the same request in the same run.

    npm run build && MIDCALL_BIN=target/release/midcall PYTHONPATH=sdk/python/src python bench/sdk_overhead.py

The contenders take turns, one request each, so that they meet the same load. The endpoint is midcall's own /healthz.
Exits with status 1 if a median adds 1 ms or more.
"""

import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import urlsplit

from midcall import AsyncClient, Client

WARM_UP, ROUNDS = 500, 3000
ARGUMENTS = {"date": "2027-04-21"}
BARE = "bare socket"


async def python_timings(client: Client) -> dict[str, list[float]]:
    address = urlsplit(client.url)
    with client.start_call() as call, socket.create_connection((address.hostname, address.port)) as bare_socket:
        async_call = AsyncClient(client.url, client.key).call(call.id)
        head = f"POST /v1/calls/{call.id}/invoke HTTP/1.1\r\nHost: midcall\r\nAuthorization: Bearer {client.key}\r\n"

        async def bare() -> bool:
            body = json.dumps({"name": "search", "arguments": ARGUMENTS, "tool_call_id": str(uuid.uuid4())})
            bare_socket.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            answer = bare_socket.recv(65536)
            while not answer.endswith(b"}"):
                answer += bare_socket.recv(65536)
            return b'"status":"ok"' in answer

        def awaited(on_speak: Callable[[str], object] | None) -> Callable[[], Awaitable[bool]]:
            async def invoke() -> bool:
                return (await async_call.invoke("search", ARGUMENTS, on_speak=on_speak)).status == "ok"

            return invoke

        def blocking(on_speak: Callable[[str], object] | None) -> Callable[[], Awaitable[bool]]:
            async def invoke() -> bool:
                return call.invoke("search", ARGUMENTS, on_speak=on_speak).status == "ok"

            return invoke

        contenders = {
            BARE: bare,
            "async": awaited(None),
            "async, on_speak": awaited(print),
            "blocking": blocking(None),
            "blocking, on_speak": blocking(print),
        }
        timings: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(WARM_UP + ROUNDS):
            for name, invoke in contenders.items():
                start = time.perf_counter()
                succeeded = await invoke()
                timings[name].append((time.perf_counter() - start) * 1000)
                if not succeeded:
                    sys.exit(f"{name}: an invocation failed")
        await async_call.close()
    return timings


def node_timings(client: Client) -> dict[str, list[float]]:
    command = ["node", str(Path(__file__).with_suffix(".js")), str(WARM_UP + ROUNDS)]
    env = {**os.environ, "MIDCALL_URL": client.url, "MIDCALL_API_KEY": client.key}
    return dict(json.loads(subprocess.check_output(command, env=env)))


def main() -> None:
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tools.json")
        file.write_text('{"tools": []}')
        client = Client.local(file, allow=["127.0.0.1"])
        parameters = {"type": "object", "properties": {"date": {"type": "string"}}}
        tool = {"name": "search", "description": "Search", "parameters": parameters, "secret": "a-signing-secret"}
        client.request("POST", "/v1/tools", {**tool, "method": "GET", "url": f"{client.url}/healthz"})
        print(f"{'':28}{'median ms':>10}{'p99 ms':>8}{'added ms':>10}{'ratio':>7}")
        for language, timings in (("Python", asyncio.run(python_timings(client))), ("Node", node_timings(client))):
            bare = statistics.median(timings[BARE][WARM_UP:])
            for name, times in timings.items():
                median, p99 = statistics.median(times[WARM_UP:]), statistics.quantiles(times[WARM_UP:], n=100)[-1]
                print(f"{language + ', ' + name:28}{median:10.3f}{p99:8.3f}{median - bare:10.3f}{median / bare:7.2f}")
                worst = max(worst, median - bare)
    sys.exit(worst >= 1)


if __name__ == "__main__":
    main()
