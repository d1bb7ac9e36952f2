"""A fast tool's p99 beside a crowd of waiting calls and beside a bad neighbour; memory; and the time to start."""

import asyncio
import json
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import harness
from harness import Client, Json, Process, tool

CALLS, WAITING, SAMPLES = 10_000, 5_000, 2_000
# Under the 500 a second that a tenant is allowed.
PAUSE = 0.002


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


async def compare(server: Process, tools: list[Json]) -> None:
    port = server.port
    ours, theirs = await tenant(port, tools), await tenant(port, tools)
    idle = await p99(port, ours)

    async def report(label: str) -> None:
        tail = await p99(port, ours)
        print(f"| {label} | {tail:,.0f} | {tail / idle:.2f} | {server.mebibytes():.0f} |", flush=True)

    print("| beside | p99 µs | against idle | MiB |\n| --- | --: | --: | --: |")
    print(f"| nothing | {idle:,.0f} | 1.00 | {server.mebibytes():.0f} |")
    call = await (await Client.open(port, theirs)).post("/v1/calls", {})
    flood = harness.wrk(
        port, f"/v1/calls/{call['id']}/invoke", json.dumps(invocation("search")), 60, key=theirs, connections=256
    )
    with subprocess.Popen(flood, stdout=subprocess.DEVNULL) as flooding:
        await asyncio.sleep(1)
        await report("a tenant that floods from 256 connections")
        flooding.terminate()
    for label, key, calls, waiting in (
        ("a tenant with 500 invocations hanging", theirs, 500, 500),
        (f"{CALLS:,} live calls, {WAITING:,} of them waiting", harness.KEY, CALLS, WAITING),
    ):
        clients = await leave_waiting(port, key, calls, waiting)
        await report(label)
        for client in clients:
            client.writer.close()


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


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as scratch, harness.endpoint(Path(scratch)) as (plain, _):
        folder, held = Path(scratch), []
        commands(folder, f"{plain}/small")
        silent = socket.create_server(("127.0.0.1", 0), backlog=4096)
        slow = tool(f"http://127.0.0.1:{silent.getsockname()[1]}/", name="slow")
        tools = [tool(f"{plain}/small"), slow]

        async def measure(server: Process) -> None:
            async with await asyncio.start_server(lambda _, writer: held.append(writer), sock=silent, backlog=4096):
                await compare(server, tools)

        with harness.midcall(folder, tools, str(folder / "midcall.db")) as server:
            print()
            asyncio.run(measure(server))


if __name__ == "__main__":
    main()
