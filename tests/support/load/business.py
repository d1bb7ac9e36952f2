"""An endpoint that ignores `Idempotency-Key`, misbehaves as each job says, and counts what it really did."""

import asyncio
import json
import socket
import struct
from collections import Counter
from contextlib import asynccontextmanager, suppress

TIMEOUT = 1.0
# How often each thing happens to a job.
FATES = {
    "ok": 700,
    "slow": 80,
    "busy": 40,
    "refuse": 40,
    "fail_after": 30,
    "reset_before": 20,
    "reset_after": 30,
    "late": 25,
    "hang": 10,
    "drip": 24,
    "endless": 1,
}
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def reply(status, value):
    body = json.dumps(value).encode()
    return b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


class Business:
    def __init__(self):
        self.url = None
        self.acts = Counter()
        self.requests = 0
        self._turned_away = set()
        self._arrival = asyncio.Event()

    async def after(self, count):
        """Waits for that many more requests."""
        target = self.requests + count
        while self.requests < target:
            self._arrival.clear()
            await self._arrival.wait()

    def tools(self):
        def tool(name, **fields):
            properties = {"job": {"type": "integer"}, "fate": {"type": "string"}}
            return {
                "name": name,
                "url": f"{self.url}/{name}",
                "args_only": True,
                "parameters": {"type": "object", "properties": properties},
                "execution": {"timeout_ms": int(TIMEOUT * 1000), "retry": "transient"},
                **fields,
            }

        once = {"effect": "once", "identity": ["job"], "undone_by": []}
        reconcile = {"tool": "records", "arguments": {"job": "{job}", "fate": "inquiry"}, "found": "body.records"}
        return [
            tool("look", effect="read"),
            tool("charge", effect="write"),
            tool("book", **once),
            tool("reserve", **once, reconcile=reconcile),
            tool("records", effect="read", internal=True),
            tool("register", effect="write", response_vars=[{"name": "customer", "json_path": "job"}]),
        ]

    async def _connected(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].split()[0])
                arguments = json.loads(await reader.readexactly(length))
                self.requests += 1
                self._arrival.set()
                if not await self._answer(writer, **arguments):
                    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                    break
        writer.transport.abort()

    async def _answer(self, writer, job, fate):
        """False resets the connection."""
        if fate == "inquiry":
            writer.write(reply(200, {"records": [{"job": job}] * self.acts[job]}))
            return True
        if fate == "reset_before":
            return False
        if fate == "refuse" or (fate == "busy" and job not in self._turned_away):
            self._turned_away.add(job)
            writer.write(reply(422 if fate == "refuse" else 429, {}))
            return True
        self.acts[job] += 1
        await asyncio.sleep({"slow": TIMEOUT / 3, "late": TIMEOUT * 1.3, "hang": TIMEOUT * 3}.get(fate, 0))
        if fate in ("reset_after", "hang"):
            return False
        if fate in ("drip", "endless"):
            piece = b"x" if fate == "drip" else b"x" * 65536
            writer.write(CHUNKED)
            while True:
                writer.write(b"%x\r\n%s\r\n" % (len(piece), piece))
                await writer.drain()
                await asyncio.sleep(0.1 if fate == "drip" else 0)
        writer.write(reply(500 if fate == "fail_after" else 200, {"job": job}))
        return True


@asynccontextmanager
async def open_business():
    business = Business()
    server = await asyncio.start_server(business._connected, "127.0.0.1", 0, backlog=1024)
    business.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield business
    finally:
        server.close()
