"""Many tenants and faulty endpoints for a while, with nodes killed and the database restarted.

    MIDCALL_BIN=target/release/midcall python tests/support/soak.py --store postgres --seconds 1200

Prints its figures as JSON, and fails if anything was doubled or lost, or if memory or file handles grew.
A kill resets a node's memory, so the first node is killed only in the first quarter, and is the one that is measured.
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import psutil
from load.audit import audit
from load.business import open_business
from load.callers import open_callers
from load.fleet import Node, own_postgres
from stores import psql

SAMPLES = 200
# Beyond a tenth, and these, the last quarter counts as larger than the third.
SLACK = {"rss_mb": 16, "handles": 32}


async def disturb(nodes, postgres, seconds):
    chance, start = random.Random(1), time.monotonic()
    for step in range(1, 20):
        await asyncio.sleep(start + seconds * step / 20 - time.monotonic())
        if postgres and step % 6 == 0:
            # In a long run, the middle outage outlasts the nodes' leases.
            await postgres.crash_and_restart(min(8, seconds / 20) if step == 12 else 0)
        elif victims := nodes[0 if step < 5 else 1 :]:
            await chance.choice(victims).kill_and_restart(chance.uniform(0, min(2, seconds / 100)))


async def watch(node, seconds):
    """The median of each measure in the second, third and last quarters."""
    start, quarters = time.monotonic(), [[], [], []]
    for step in range(SAMPLES // 4, SAMPLES):
        await asyncio.sleep(start + seconds * (step + 1) / SAMPLES - time.monotonic())
        if node.server:
            process = psutil.Process(node.server.process.pid)
            sample = {"rss_mb": round(process.memory_info().rss / 1e6), "handles": process.num_fds()}
            quarters[step * 4 // SAMPLES - 1].append(sample)
    return {name: [median(sample[name] for sample in samples) for samples in quarters if samples] for name in SLACK}


async def soak(store, seconds, tenants, lines, pause):
    """Gives the figures, and what went wrong."""
    with ExitStack() as cleanup:
        postgres = cleanup.enter_context(own_postgres()) if store == "postgres" else None
        database = postgres.url if postgres else Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "soak.db")
        nodes = [cleanup.enter_context(closing(Node(database))) for _ in range(2 if postgres else 1)]
        async with open_business() as business, open_callers(nodes, business, tenants) as callers:
            async with callers.calling(lines, pause):
                _, usage = await asyncio.gather(disturb(nodes, postgres, seconds), watch(nodes[0], seconds))
            books = await audit(callers, business)
        size = int(psql(database, "SELECT pg_database_size('postgres')")) if postgres else database.stat().st_size
    figures = {"kills": sum(node.kills for node in nodes), "database_restarts": postgres.restarts if postgres else 0}
    figures |= {**books.figures(), **usage, "store_mb": round(size / 1e6, 1)}
    grown = {name: values for name, values in usage.items() if values[-1] > values[-2] * 1.1 + SLACK[name]}
    return figures, books.found() | grown


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--tenants", type=int, default=50)
    parser.add_argument("--lines", type=int, default=20, help="calls at a time")
    parser.add_argument("--pause", type=float, default=0.5, help="mean seconds between a call's invocations")
    figures, faults = asyncio.run(soak(**vars(parser.parse_args())))
    print(json.dumps(figures))
    sys.exit(f"faults: {faults}" if faults else 0)


if __name__ == "__main__":
    main()
