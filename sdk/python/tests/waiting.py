import asyncio
import time

from rig import TIMEOUT


async def until(condition):
    """Gives the first true value of `condition()`, while the event loop runs."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value
