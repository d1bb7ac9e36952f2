"""Invocations a second and CPU for each, case by case, as a ratio to a hand-written Node gateway in the same run.

Usage: throughput.py [WORD...], to run only the cases whose names hold a word. It needs two CPUs, nginx, wrk and node.
MIDCALL_BENCH_POSTGRES, the URL of an empty database, adds PostgreSQL. Google's `toolbox` on PATH adds that,
and `cargo build --release -p midcall --examples` adds the library and a bare gateway in Rust.
"""

import asyncio
import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import harness
from harness import MARKER, Client, Json, Process, tool

SECONDS = int(os.environ.get("MIDCALL_BENCH_SECONDS", "4"))
ARGUMENTS = '{"date":"2030-03-14","service":"cleaning {n}"}'
INVOCATION = '{"name":"search","tool_call_id":"call-{n}","arguments":' + ARGUMENTS + "}"
OVER_MCP = '{"jsonrpc":"2.0","id":{n},"method":"tools/call","params":{"name":"search","arguments":' + ARGUMENTS + "}}"
OLD_ROWS = 10_000_000
# As many as load.lua goes round.
CALLS = 2000
EXAMPLES = Path(harness.BINARY).parent / "examples"


def loaded(server: Process, path: str, body: str) -> float:
    """Gives the number of requests answered."""
    run = subprocess.run(harness.wrk(server.port, path, body, SECONDS), check=True, capture_output=True, text=True)
    summary = json.loads(run.stdout.splitlines()[-1])
    if summary["failed"]:
        raise RuntimeError(f"{summary['failed']} answers were wrong")
    return float(summary["requests"])


def short_calls(server: Process, _path: str, _body: str) -> float:
    """Starts a call, uses three tools and ends it, over and over. Gives the number of invocations."""

    async def caller(until: float) -> int:
        client, done = await Client.open(server.port), 0
        while time.monotonic() < until:
            call = f"/v1/calls/{(await client.post('/v1/calls', {'from_number': '+15550100'}))['id']}"
            for _ in range(3):
                await client.post(f"{call}/invoke", {"name": "search", "arguments": {"date": "2030-03-14"}})
            await client.post(f"{call}/end", {})
            done += 3
        client.writer.close()
        return done

    async def callers() -> int:
        return sum(await asyncio.gather(*(caller(time.monotonic() + SECONDS) for _ in range(32))))

    return asyncio.run(callers())


def fill_log(database: str) -> None:
    """Copies one logged row until the log is long, under earlier ids and other calls."""
    with closing(sqlite3.connect(database)) as store, store:
        columns = [row[1] for row in store.execute("PRAGMA table_info(midcall_invocations)")]
        changed = {"id": f"id - {OLD_ROWS + 1} + n", "call": "n / 4"}
        numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {OLD_ROWS})"
        copies = f"SELECT {', '.join(changed.get(name, name) for name in columns)} FROM numbers, first"
        store.execute("PRAGMA journal_mode = OFF")
        first = "first AS MATERIALIZED (SELECT * FROM midcall_invocations LIMIT 1)"
        store.execute(f"{numbers}, {first} INSERT INTO midcall_invocations {copies}")


async def start_calls(port: int, prefix: str) -> None:
    client = await Client.open(port)
    for number in range(CALLS):
        await client.post("/v1/calls", {"id": f"{prefix}-{number}", "from_number": f"+1555{number:07}"})
    client.writer.close()


@dataclass
class Case:
    name: str
    file: Json
    route: str = "invoke"
    body: str = INVOCATION
    cpus: str = "0"
    database: str = ""
    load: Callable[[Process, str, str], float] = loaded
    prepare: list[Callable[[str], None]] = field(default_factory=list)


def cases(plain: str, secure: str) -> Iterator[Case]:
    small = f"{plain}/small"
    yield Case("read", tool(small))
    yield Case("write", tool(small, effect="write"))
    yield Case("read over MCP", tool(small), route="mcp", body=OVER_MCP)
    yield Case("read over HTTPS", tool(f"{secure}/small"))
    yield Case("read, 15 KB answer", tool(f"{plain}/medium"))
    yield Case("read, 15 KB answers that differ", tool(f"{plain}/varied"))
    yield Case("read, 2 MB answer, cut", tool(f"{plain}/large"))
    yield Case("read, 2 MB answer, selected", tool(f"{plain}/large", response={"select": ["$.slots[:20].id"]}))
    yield Case("read, 15 KB of XML", tool(f"{plain}/xml"))
    yield Case("read from an MCP server", tool(f"{plain}/mcp", profile="mcp"))
    rule = {"check": "args.date.startsWith('2030')", "message": "Offer a day in 2030."}
    yield Case("read with a guard", tool(small, guard={"at_most": 1000, "rules": [rule]}))
    once = {"effect": "once", "identity": ["service"], "undone_by": []}
    yield Case("once", tool(small, **once))
    yield Case("once, across calls", tool(small, **once, across_calls={"by": "{{from_number}}", "minutes": 60}))
    steps = [{"tool": name, "arguments": {"date": "{date}", "service": "{service}"}} for name in ("find", "save")]
    sequence = {"name": "search", "parameters": tool(small)["parameters"], "steps": steps}
    yield Case(
        "steps: a read, then a write", [tool(small, name="find"), tool(small, name="save", effect="write"), sequence]
    )
    yield Case("read that sets a variable", tool(small, response_vars=[{"name": "first", "json_path": "slots.0.id"}]))
    wide = tool(small)
    wide["parameters"]["properties"] |= {f"option_{n}": {"type": "string", "enum": ["a", "b"]} for n in range(500)}
    yield Case("read, 500 properties", wide)
    yield Case(
        "read, 1,000 tools",
        [tool(small, name=f"other_{n}", secret=f"another-secret-{n}") for n in range(999)] + [tool(small)],
    )
    oauth = {"type": "oauth2", "token_url": f"{plain}/token", "client_id": "bench", "client_secret": "a-client-secret"}
    yield Case("read, cached OAuth2 token", tool(small, auth=oauth))
    yield Case("read, with events", {"tools": [tool(small)], "webhooks": [{"url": small, "secret": "an-event-secret"}]})
    yield Case("short calls of three reads", tool(small), load=short_calls)
    yield Case("read, two cores shared with the load", tool(small), cpus="0,1")
    yield Case("read, 10 million rows in the log", tool(small), prepare=[fill_log])
    if postgres := os.environ.get("MIDCALL_BENCH_POSTGRES"):
        yield Case("read, PostgreSQL", tool(small), database=postgres)
        yield Case("write, PostgreSQL", tool(small, effect="write"), database=postgres)
        yield Case(
            "short calls of three writes, PostgreSQL",
            tool(small, effect="idempotent"),
            database=postgres,
            load=short_calls,
        )


class Table:
    def __init__(self) -> None:
        self.yardstick = 0.0
        print("| case | a second | CPU µs each | MiB | against Node |\n| --- | --: | --: | --: | --: |")

    def measure(self, name: str, server: Process, load: Callable[[], float]) -> None:
        load()
        cpu, start = server.cpu_seconds(), time.monotonic()
        count = load()
        rate, each = count / (time.monotonic() - start), (server.cpu_seconds() - cpu) * 1e6 / count
        self.yardstick = self.yardstick or rate
        print(
            f"| {name} | {rate:,.0f} | {each:,.0f} | {server.mebibytes():.0f} | {rate / self.yardstick:.2f} |",
            flush=True,
        )


def measure_bare_gateways(table: Table, plain: str, wanted: Callable[[str], bool]) -> None:
    """The first row is the table's yardstick, and so is always measured."""
    gateways = {"Node": ["node", str(harness.HERE / "node_gateway.js")]}
    if (EXAMPLES / "floor").exists():
        gateways["bare Rust"] = [str(EXAMPLES / "floor")]
    routes = {
        "": "small",
        ", 15 KB answer": "medium",
        ", 15 KB answers that differ": "varied",
        ", 2 MB answer": "large",
    }
    for (gateway, command), (kind, route) in itertools.product(gateways.items(), routes.items()):
        if not table.yardstick or wanted(gateway + kind):
            port = harness.free_port()
            with harness.running([*command, str(port), f"{plain}/{route}"], port, "0") as server:
                table.measure(gateway + kind, server, partial(loaded, server, "/", INVOCATION))


def measure_toolbox(table: Table, folder: Path, plain: str) -> None:
    if toolbox := shutil.which("toolbox"):
        source = {"kind": "source", "name": "endpoint", "type": "http", "baseUrl": plain, "allowPrivateNetworks": True}
        fields = [{"name": name, "type": "string", "description": name} for name in ("date", "service")]
        request = {"method": "POST", "path": "/small", "bodyParams": fields}
        request["requestBody"] = '{"date":{{json .date}},"service":{{json .service}}}'
        search = {
            "kind": "tool",
            "name": "search",
            "type": "http",
            "source": "endpoint",
            "description": "Search",
        } | request
        (folder / "toolbox.yaml").write_text(f"{json.dumps(source)}\n---\n{json.dumps(search)}\n")
        port, quiet = harness.free_port(), ["--log-level", "WARN", "--disable-version-check", "--disable-reload"]
        command = [toolbox, "--config", str(folder / "toolbox.yaml"), "--port", str(port), "--enable-api", *quiet]
        with harness.running(command, port, "0") as server:
            table.measure("Toolbox", server, partial(loaded, server, "/api/tool/search/invoke", ARGUMENTS))
            table.measure("Toolbox over MCP", server, partial(loaded, server, "/mcp", OVER_MCP))


def measure_library(table: Table, folder: Path, plain: str) -> None:
    program = EXAMPLES / "load"
    if program.exists():
        command = ["taskset", "-c", "0", str(program), f"{plain}/small", str(folder / "library.db"), str(SECONDS)]
        rate = int(subprocess.check_output(command)) / SECONDS
        print(f"| read through the Rust library | {rate:,.0f} | | | {rate / table.yardstick:.2f} |", flush=True)


def main(words: list[str]) -> None:
    def wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    with tempfile.TemporaryDirectory() as scratch, harness.endpoint(Path(scratch)) as (plain, secure):
        table = Table()
        measure_bare_gateways(table, plain, wanted)
        if wanted("Toolbox"):
            measure_toolbox(table, Path(scratch), plain)
        if wanted("library"):
            measure_library(table, Path(scratch), plain)
        for case in (case for case in cases(plain, secure) if wanted(case.name)):
            with tempfile.TemporaryDirectory() as store:
                database = case.database or f"{store}/midcall.db"
                start = partial(harness.midcall, Path(scratch), case.file, database, case.cpus)
                prefix = uuid.uuid4().hex
                with start() as server:
                    asyncio.run(start_calls(server.port, prefix))
                    first = harness.post(server.port, f"/v1/calls/{prefix}-0/invoke", json.loads(INVOCATION))
                    assert MARKER in first["output"]
                for step in case.prepare:
                    step(database)
                with start() as server:
                    path = f"/v1/calls/{prefix}-{{call}}/{case.route}"
                    table.measure(case.name, server, partial(case.load, server, path, case.body))


if __name__ == "__main__":
    main(sys.argv[1:])
