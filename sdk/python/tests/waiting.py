import asyncio

from rig import PATIENCE


async def until(condition):
    """Gives the first true value of `condition()`, while the event loop runs."""
    async with asyncio.timeout(PATIENCE):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value
