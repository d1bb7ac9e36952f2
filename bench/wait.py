"""How many round trips a caller waits for, over HTTPS on a link with a 40 ms round trip.

Run it as root. It makes two network namespaces of its own, and joins them with tun devices whose packets it delays.
"""

import asyncio
import fcntl
import os
import queue
import ssl
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import harness

ONE_WAY = 0.020
TALK = 90
NEAR, FAR = "10.74.0.1", "10.74.0.2"
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
SEARCH = {"name": "search", "arguments": {"date": "2030-03-14"}}


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


def link_end(stack: ExitStack, namespace: str, address: str) -> int:
    """A new namespace whose only way out is the descriptor that this gives."""
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", namespace.encode(), TUN_WITHOUT_HEADER))
    ip("netns", "add", namespace)
    stack.callback(ip, "netns", "delete", namespace)
    ip("link", "set", namespace, "netns", namespace)
    ip("-n", namespace, "address", "add", f"{address}/30", "dev", namespace)
    for name in (namespace, "lo"):
        ip("-n", namespace, "link", "set", name, "up")
    return device


def delay(source: int, target: int) -> None:
    packets: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def take() -> None:
        # The device goes with its namespace.
        with suppress(OSError):
            while packet := os.read(source, 65536):
                packets.put((time.monotonic() + ONE_WAY, packet))

    def give() -> None:
        while True:
            due, packet = packets.get()
            time.sleep(max(0, due - time.monotonic()))
            os.write(target, packet)

    for work in (take, give):
        threading.Thread(target=work, daemon=True).start()


async def on_demand(folder: Path) -> tuple[float, float]:
    """The round trip, as a TCP connection takes; and what a client that connects for each request waits."""
    context = ssl.create_default_context(cafile=folder / "cert.pem")
    start = time.perf_counter()
    reader, writer = await asyncio.open_connection(FAR, 443)
    round_trip = time.perf_counter() - start
    await writer.start_tls(context, server_hostname=FAR)
    writer.write(b"POST /small HTTP/1.1\r\nHost: bench\r\nContent-Length: 0\r\n\r\n")
    await reader.readuntil(harness.MARKER.encode())
    writer.close()
    return round_trip, time.perf_counter() - start


async def first_tool(port: int, name: str, after: float) -> float:
    client = await harness.Client.open(port)
    call = await client.post("/v1/calls", {})
    await asyncio.sleep(after)
    client = await harness.Client.open(port)
    return await client.timed(f"/v1/calls/{call['id']}/invoke", SEARCH | {"name": name})


def measure(folder: Path) -> None:
    """Each figure is from a midcall of its own, so that none inherits a connection."""
    trips, cold = zip(*(asyncio.run(on_demand(folder)) for _ in range(9)), strict=True)
    round_trip = statistics.median(trips)
    print(f"| round trip {round_trip * 1000:.1f} ms | round trips |\n| --- | --: |")
    print(f"| a client that connects on demand | {statistics.median(cold) / round_trip:.2f} |", flush=True)
    for label, port, effect, after, repeats in (
        ("first read, 1 s into the call, HTTP/1.1", 443, "read", 1, 5),
        ("first write, 1 s into the call, HTTP/2", 444, "write", 1, 5),
        (f"first write, after {TALK} s of talk, HTTP/1.1", 443, "write", TALK, 1),
    ):
        waits = []
        for _ in range(repeats):
            file = harness.tool(f"https://{FAR}:{port}/small", effect=effect)
            with harness.midcall(folder, file, str(folder / "midcall.db"), allow=FAR) as server:
                waits.append(asyncio.run(first_tool(server.port, "search", after)))
        print(f"| {label} | {statistics.median(waits) / round_trip:.2f} |", flush=True)


def main() -> None:
    near, far = f"near{os.getpid()}", f"far{os.getpid()}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ends = link_end(stack, near, NEAR), link_end(stack, far, FAR)
        delay(*ends)
        delay(*reversed(ends))
        harness.certificate(folder, FAR)
        server = f"server {{ listen {FAR}:443 ssl; listen {FAR}:444 ssl http2; return 200 '{harness.slots(200)}'; }}"
        stack.enter_context(
            harness.running(["ip", "netns", "exec", far, *harness.nginx(folder, "far", server)], 0, "1")
        )
        time.sleep(0.5)
        subprocess.run(["ip", "netns", "exec", near, sys.executable, __file__, str(folder)], check=True)


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else main()
