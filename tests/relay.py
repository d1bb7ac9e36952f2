"""Things that stand between midcall and a server of the test's own."""

import asyncio
import threading
from contextlib import contextmanager, suppress


async def _pour(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()


@contextmanager
def relay(greet, host, port):
    """Listens on the port that it gives. After `await greet(reader, writer)`, joins each client to `host:port`."""

    async def join(reader, writer):
        with suppress(OSError, EOFError, asyncio.CancelledError):
            await greet(reader, writer)
            far_reader, far_writer = await asyncio.open_connection(host, port)
            await asyncio.gather(_pour(reader, far_writer), _pour(far_reader, writer))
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
