"""A node's memory over a million invocations in one call, or over a million ended calls. Needs wrk.

    MIDCALL_BIN=target/release/midcall PYTHONPATH=tests/support python bench/memory.py invocations

Prints the resident size as the count grows. Every fourth invocation is a write with arguments of its own.
"""

import argparse
import re
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
from rig import Server

PRELUDE = """
wrk.method, wrk.headers["Authorization"] = "POST", "Bearer KEY"
local count, threads, prefix = 0, 0, nil
function setup(thread) threads = threads + 1; thread:set("number", threads) end
function init(arguments) prefix = arguments[1] .. "-" .. number .. "-" end
"""
# For each load: its script, wrk's threads and connections, and the requests that count as one.
LOADS = {
    "invocations": (
        """function request()
             count = count + 1
             local body = '{"name":"%s","tool_call_id":"%s","arguments":{"slot":"%s"}}'
             local tool = count % 4 == 0 and "book" or "look"
             return wrk.format(nil, "/v1/calls/CALL/invoke", nil, body:format(tool, prefix .. count, prefix .. count))
           end""",
        ["-t1", "-c32"],
        1,
    ),
    # A thread has one connection, so that a call has begun before it is ended.
    "calls": (
        """local open = false
           function response() open = not open; if not open then count = count + 1 end end
           function request()
             if open then return wrk.format(nil, "/v1/calls/" .. prefix .. count .. "/end", nil, "{}") end
             return wrk.format(nil, "/v1/calls", nil, '{"id":"' .. prefix .. count .. '"}')
           end""",
        ["-t64", "-c64"],
        2,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("load", choices=LOADS)
    parser.add_argument("--count", type=int, default=1_000_000)
    options = parser.parse_args()
    script, flags, requests_each = LOADS[options.load]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Server(None, Path(folder, "measured.db"))) as node,
        closing(Server(None, Path(folder, "endpoint.db"))) as endpoint,
    ):
        parameters = {"type": "object", "properties": {"slot": {"type": "string"}}}
        look = {"name": "look", "url": f"{endpoint.url}/healthz", "method": "GET", "parameters": parameters}
        node.define(look, {**look, "name": "book", "effect": "write"})
        lua = Path(folder, "load.lua")
        lua.write_text((PRELUDE + script).replace("KEY", node.key).replace("CALL", node.start_call()))
        process, done = psutil.Process(node.process.pid), 0
        while done < options.count:
            report = subprocess.check_output(["wrk", *flags, "-d4s", "-s", lua, node.url, "--", str(done)], text=True)
            assert "Non-2xx" not in report, report
            done += int(re.findall(r"(\d+) requests in", report)[0]) // requests_each
            print(f"{done:>9} {options.load}: {process.memory_info().rss / 1e6:4.0f} MB resident", flush=True)
        failures = node.get("/v1/invocations", status="error")["data"]
        unexpected = [entry["error"] for entry in failures if entry["error"]["code"] != "cancelled"]
        assert not unexpected, f"more failed than wrk hung up on: {unexpected}"


if __name__ == "__main__":
    main()
