"""A benchmark on the tests' rig: the time from the model asking for a tool to the model having its result.

    MIDCALL_BIN=target/release/midcall pytest -qs sdk/python/tests/adapters/benchmark.py

It takes turns with the same tool answered in the agent's own process, which is the framework's own time.
"""

import time
from statistics import median

import pytest
from phone import RUNTIMES, use

ROUNDS = 11


@pytest.mark.parametrize(
    "runtime", [runtime for runtime in RUNTIMES if runtime.endswith("/text") or "agents" in runtime]
)
async def test_time_added(phone, call, endpoint, runtime):
    await phone.answer(call, only=["search"], wrapped=["search"])
    ran_at, next_step = [], phone.model.next_step

    async def timed_step():
        ran_at.append(time.perf_counter())
        return await next_step()

    async def wait_ms(slot, size):
        endpoint.answers["/search"] = {"slots": ["9:30 in room 2"] * (size // 17)}
        await phone.exchange("What is free?", use("search", slot), "This.")
        return (ran_at[-1] - ran_at[-2]) * 1000

    phone.model.next_step = timed_step
    added = {}
    for size in (200, 14_000):
        pairs = [(await wait_ms("never", size), await wait_ms("nine", size)) for _ in range(ROUNDS)]
        added[size] = median(through - own for own, through in pairs)
    assert len(endpoint.to("/search")) == 2 * ROUNDS
    print(f"\n| {runtime} | {median(own for own, _ in pairs):.1f} | {added[200]:.1f} | {added[14_000]:.1f} |")
