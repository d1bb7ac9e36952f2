"""Things that stand between midcall and a server of the test's own."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial


async def _pour(reader, writer, is_held):
    with suppress(OSError):
        while data := await reader.read(65536):
            while is_held():
                await asyncio.sleep(0.01)
            writer.write(data)
            await writer.drain()
    writer.close()


@contextmanager
def relay(greet, host, port, is_held=lambda opened_at: False):
    """Listens on the port that it gives. After `await greet(reader, writer)`, joins each client to `host:port`.

    A connection carries nothing while `is_held`, which is given the `time.monotonic()` at which it was opened.
    """

    async def join(reader, writer):
        with suppress(OSError, EOFError, asyncio.CancelledError):
            holds = partial(is_held, time.monotonic())
            await greet(reader, writer)
            far_reader, far_writer = await asyncio.open_connection(host, port)
            await asyncio.gather(_pour(reader, far_writer, holds), _pour(far_reader, writer, holds))
        writer.close()

    with asyncio.Runner() as runner:
        server, stop = runner.run(asyncio.start_server(join, "127.0.0.1", 0)), asyncio.Event()
        thread = threading.Thread(target=runner.run, args=(stop.wait(),))
        thread.start()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            runner.get_loop().call_soon_threadsafe(stop.set)
            thread.join()
            server.close()
