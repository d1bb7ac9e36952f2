"""A fast tool's p99 beside a crowd of waiting calls and beside each bad neighbour; memory; and the time to start.

MIDCALL_BENCH_POSTGRES, the URL of an empty database, adds a burst of writes on PostgreSQL.
"""

import asyncio
import collections
import itertools
import json
import multiprocessing
import os
import resource
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Client, Json, Process, tool

CALLS, WAITING, SAMPLES = 10_000, 5_000, 2_000
# Under the 500 a second that a tenant is allowed.
PAUSE = 0.002
BURST, LARGE_AT_ONCE, STREAMS = 400, 500, 2_000


def invocation(name: str) -> Json:
    return {"name": name, "arguments": {"date": "2030-03-14"}}


async def p99(port: int, key: str) -> float:
    """In microseconds, with one invocation at a time."""
    client, waits = await Client.open(port, key), []
    call = await client.post("/v1/calls", {})
    for _ in range(SAMPLES):
        waits.append(await client.timed(f"/v1/calls/{call['id']}/invoke", invocation("search")))
        await asyncio.sleep(PAUSE)
    return statistics.quantiles(waits, n=100)[98] * 1e6


async def leave_waiting(port: int, key: str, calls: int, waiting: int) -> list[Client]:
    starter, clients = await Client.open(port, key), []
    for number in range(calls):
        call = await starter.post("/v1/calls", {"from_number": "+15550100", "vars": {"tier": "gold"}})
        if number < waiting:
            clients.append(await Client.open(port, key))
            clients[-1].send(f"/v1/calls/{call['id']}/invoke", invocation("slow"))
        if key != harness.KEY:
            await asyncio.sleep(PAUSE)
    await asyncio.sleep(1)
    return clients


async def tenant(port: int, tools: list[Json]) -> str:
    key = (await (await Client.open(port, harness.ADMIN_KEY)).post("/v1/tenants", {"name": "a tenant"}))["api_key"]
    client = await Client.open(port, key)
    for definition in tools:
        await client.post("/v1/tools", definition)
    return str(key)


async def exchange(client: Client, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
    """The status and the body, whatever they are."""
    head = f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {client.key}"
    client.writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
    answer = (await client.reader.readuntil(b"\r\n\r\n")).lower()
    length = int(answer.split(b"content-length:")[1].split()[0]) if b"content-length:" in answer else 0
    return int(answer.split()[1]), await client.reader.readexactly(length)


def give_way(pid: int) -> None:
    """A neighbour's clients and servers stand for other machines, so they wait for the quiet tenant's."""
    os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


def repeat(port: int, key: str, method: str, path: str, bodies: list[bytes]) -> None:
    async def forever() -> None:
        client = await Client.open(port, key)
        for body in itertools.cycle(bodies):
            status, answer = await exchange(client, method, path, body)
            if status >= 300 and status != 429:
                raise RuntimeError(f"{path}: {answer[:200]!r}")

    give_way(os.getpid())
    asyncio.run(forever())


@dataclass
class Neighbour:
    """A tenant of its own, with one call. Its methods each keep up one kind of noise."""

    port: int
    key: str
    call: str

    @classmethod
    async def move_in(cls, port: int, tools: list[Json]) -> "Neighbour":
        key = await tenant(port, tools)
        call = await (await Client.open(port, key)).post("/v1/calls", {})
        return cls(port, key, f"/v1/calls/{call['id']}")

    @asynccontextmanager
    async def loading(self, path: str, body: Json, connections: int) -> AsyncIterator[None]:
        """From another process, so that the timing client is not held up. `{n}` differs in each request."""
        command = harness.wrk(self.port, path, json.dumps(body), 600, key=self.key, connections=connections)
        with subprocess.Popen(["chrt", "--idle", "0", *command], stdout=subprocess.DEVNULL) as load:
            try:
                await asyncio.sleep(1)
                yield
            finally:
                load.terminate()

    def invoking(self, name: str, connections: int) -> AbstractAsyncContextManager[None]:
        return self.loading(f"{self.call}/invoke", {"name": name, "arguments": {"date": "{n}"}}, connections)

    @asynccontextmanager
    async def repeating(self, method: str, path: str, bodies: list[bytes]) -> AsyncIterator[None]:
        arguments = (self.port, self.key, method, path, bodies)
        client = multiprocessing.get_context("spawn").Process(target=repeat, args=arguments, daemon=True)
        client.start()
        await asyncio.sleep(1)
        yield
        if not client.is_alive():
            raise RuntimeError(f"{path}: the noise stopped")
        client.terminate()

    @asynccontextmanager
    async def streaming(self) -> AsyncIterator[None]:
        clients = [await Client.open(self.port, self.key) for _ in range(STREAMS)]
        await asyncio.gather(*(exchange(client, "GET", f"{self.call}/events") for client in clients))
        yield
        for client in clients:
            client.writer.close()


@asynccontextmanager
async def hanging(port: int, key: str, calls: int, waiting: int) -> AsyncIterator[None]:
    clients = await leave_waiting(port, key, calls, waiting)
    yield
    for client in clients:
        client.writer.close()


class Table:
    """A quiet tenant's p99, with a row for each kind of noise."""

    def __init__(self, server: Process, key: str, idle: float) -> None:
        self.server, self.key, self.idle = server, key, idle

    @classmethod
    async def begin(cls, server: Process, tools: list[Json]) -> "Table":
        key = await tenant(server.port, tools)
        table = cls(server, key, await p99(server.port, key))
        print("\n| beside | p99 µs | against idle | MiB |\n| --- | --: | --: | --: |")
        table.print_row("nothing", table.idle)
        return table

    def print_row(self, label: str, tail: float) -> None:
        print(f"| {label} | {tail:,.0f} | {tail / self.idle:.2f} | {self.server.mebibytes():.0f} |", flush=True)

    async def beside(self, label: str, noise: AbstractAsyncContextManager[None]) -> None:
        async with noise:
            self.print_row(label, await p99(self.server.port, self.key))
        # What the noise had begun runs to its end.
        await asyncio.sleep(2)


def large_schema(variant: int) -> Json:
    """Of about 700 KB."""
    described = {"type": "string", "description": f"Variant {variant}. " * 20}
    groups = {f"g{group}": {"properties": {f"p{n}": described for n in range(300)}} for group in range(10)}
    return {"type": "object", "properties": groups}


async def compare(server: Process, url: str, quiet_url: str, silent_url: str) -> None:
    port, tools = server.port, [tool(f"{quiet_url}/small"), tool(silent_url, name="slow")]
    table = await Table.begin(server, tools)

    async def neighbour(path: str = "small", **fields: Json) -> Neighbour:
        return await Neighbour.move_in(port, [tool(f"{url}/{path}", **fields)])

    await table.beside("a tenant that floods from 256 connections", (await neighbour()).invoking("search", 256))
    await table.beside("eight 2 MB answers at once", (await neighbour("large")).invoking("search", 8))
    guarded = await neighbour("dense", sensitive=[f"field{n}" for n in range(100)])
    await table.beside("two 8 MB answers at once, with 100 `sensitive` names", guarded.invoking("search", 2))
    definitions = [json.dumps(tool(url, parameters=large_schema(variant))).encode() for variant in range(2)]
    defining = (await neighbour()).repeating("PUT", "/v1/tools/search", definitions)
    await table.beside("a 700 KB schema, defined again and again", defining)
    exporter = await neighbour(parameters=large_schema(0))
    exporting = exporter.repeating("GET", f"{exporter.call}/tools?format=gemini", [b""])
    await table.beside("that schema, exported again and again", exporting)
    await table.beside(f"a call that asks for {STREAMS:,} event streams", (await neighbour()).streaming())
    await table.beside("a tenant with 500 invocations hanging", hanging(port, await tenant(port, tools), 500, 500))


async def live_calls(server: Process, url: str) -> None:
    table, crowd = await Table.begin(server, [tool(f"{url}/small")]), hanging(server.port, harness.KEY, CALLS, WAITING)
    await table.beside(f"{CALLS:,} live calls, {WAITING:,} of them waiting", crowd)


async def burst_of_writes(server: Process, url: str, quiet_url: str) -> None:
    table = await Table.begin(server, [tool(f"{quiet_url}/small")])
    writer = await Neighbour.move_in(server.port, [tool(f"{url}/small", effect="write")])
    await table.beside(f"{BURST} writes at once in one call, on PostgreSQL", writer.invoking("search", BURST))


async def large_answers_at_once(server: Process) -> None:
    clients = [await Client.open(server.port) for _ in range(LARGE_AT_ONCE)]
    calls = [await client.post("/v1/calls", {}) for client in clients]
    body = json.dumps(invocation("search")).encode()
    invoking = (
        exchange(client, "POST", f"/v1/calls/{call['id']}/invoke", body)
        for client, call in zip(clients, calls, strict=True)
    )
    errors = [json.loads(answer)["error"] for _, answer in await asyncio.gather(*invoking)]
    endings = collections.Counter(error["code"] if error else "ok" for error in errors)
    peak_kib = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    print(f"\n{LARGE_AT_ONCE} answers of 8 MB at once: {dict(endings)}, with a peak of {peak_kib / 1024:.0f} MiB")


def median_ms(work: Callable[[], float]) -> float:
    return statistics.median(work() for _ in range(15)) * 1000


def commands(folder: Path, url: str) -> None:
    def start() -> float:
        with tempfile.TemporaryDirectory() as store:
            began = time.perf_counter()
            with harness.midcall(folder, tool(url), f"{store}/midcall.db") as server:
                harness.post(server.port, "/v1/calls", {})
                return time.perf_counter() - began

    def run(*command: str) -> float:
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began

    print(f"\nFrom start to a first call on a new store: {median_ms(start):.0f} ms")
    call = (harness.BINARY, "call", str(folder / "tools.json"), "search", '{"date":"x"}', "--allow", "127.0.0.1")
    ours, curl = median_ms(lambda: run(*call)), median_ms(lambda: run("curl", "-fsS", "-d", "{}", url))
    print(f"`midcall call`: {ours:.1f} ms, {ours / curl:.2f} times curl's")


@contextmanager
def silent_endpoint() -> Iterator[str]:
    """The URL of a server that takes connections and never answers."""
    held = []

    def hold() -> None:
        with suppress(OSError):
            while True:
                held.append(listener.accept())

    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        threading.Thread(target=hold, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # The node has the other core to itself.
    os.sched_setaffinity(0, {1})
    with (
        tempfile.TemporaryDirectory() as scratch,
        harness.endpoint(Path(scratch)) as (url, _),
        # The quiet tenant has a server of its own, or it would wait there behind its neighbours' answers.
        tempfile.TemporaryDirectory() as quiet_scratch,
        harness.endpoint(Path(quiet_scratch)) as (quiet_url, _),
    ):
        folder = Path(scratch)
        give_way(int((folder / "endpoint.pid").read_text()))
        (folder / "dense").write_text("[" + ",".join(['{"a":1}'] * 1_000_000) + "]")
        commands(folder, f"{quiet_url}/small")
        with harness.midcall(folder, tool(f"{url}/dense"), str(folder / "large.db")) as server:
            asyncio.run(large_answers_at_once(server))
        if postgres := os.environ.get("MIDCALL_BENCH_POSTGRES"):
            with harness.midcall(folder, tool(f"{url}/small"), postgres) as server:
                asyncio.run(burst_of_writes(server, url, quiet_url))
        with silent_endpoint() as silent_url:
            with harness.midcall(folder, [], str(folder / "neighbours.db")) as server:
                asyncio.run(compare(server, url, quiet_url, silent_url))
            with harness.midcall(folder, tool(silent_url, name="slow"), str(folder / "crowd.db")) as server:
                asyncio.run(live_calls(server, quiet_url))


if __name__ == "__main__":
    main()
