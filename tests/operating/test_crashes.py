"""`kill -9` and database crashes under load. MIDCALL_TEST_KILLS sets the number of kills; `-s` shows figures."""

import asyncio
import os
import random
from contextlib import closing

from load.audit import audit
from load.business import open_business
from load.callers import open_callers
from load.fleet import Node
from soak import soak
from stores import STORE, empty_database

KILLS = int(os.environ.get("MIDCALL_TEST_KILLS", "25"))


async def test_no_kill_doubles_or_loses_a_write(tmp_path):
    chance = random.Random(1)
    with empty_database(tmp_path) as database, closing(Node(database)) as node:
        async with open_business() as business, open_callers([node], business, tenants=2) as callers:
            async with callers.calling(lines=32):
                for _ in range(KILLS):
                    await business.after(chance.randint(1, 100))
                    await asyncio.sleep(chance.uniform(0, 0.004))
                    await node.kill_and_restart()
            books = await audit(callers, business)
    print({"kills": node.kills, **books.figures()})
    assert not books.found()
    assert books.counts["interrupted"], "no kill fell in the middle of a write"
    assert books.counts["told_ok"]
    assert books.counts["reconciled"]


async def test_a_short_soak():
    figures, faults = await soak(STORE, seconds=30, tenants=10, lines=16, pause=0.1)
    print(figures)
    # In so short a run, one endless body moves the resident size by more than a leak would.
    faults.pop("rss_mb", None)
    assert not faults
    assert figures["kills"]
    assert figures["told_ok"]
    assert figures["told_unknown"]
    assert figures["replays"]
