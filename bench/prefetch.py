"""How long a caller waits for a list and then one of its records, with and without `prefetch`.

The endpoint takes 300 ms for each answer, and the model 500 ms to ask for the record.
"""

import asyncio
import json
import tempfile
from pathlib import Path
from statistics import median

import harness
from harness import Client, Json

ENDPOINT_SECONDS, MODEL_SECONDS, CALLS = 0.3, 0.5, 9
ANSWER = json.dumps({"bookings": [{"number": f"A{n}"} for n in range(3)]}).encode()


async def answer_slowly(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while await reader.read(65536):
        await asyncio.sleep(ENDPOINT_SECONDS)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(ANSWER), ANSWER))
    writer.close()


def tools(url: str) -> Json:
    number = {"type": "object", "properties": {"number": {"type": "string"}}}
    prefetch = [{"tool": "booking", "argument": "number", "each": "$.bookings[*].number"}]
    return [
        {"name": "booking", "method": "GET", "url": f"{url}/bookings/{{number}}", "parameters": number},
        {"name": "plain_list", "method": "GET", "url": f"{url}/bookings"},
        {"name": "prefetching_list", "method": "GET", "url": f"{url}/bookings", "prefetch": prefetch},
    ]


async def wait_for_record(port: int, listing: str) -> float:
    client = await Client.open(port)
    invoke = f"/v1/calls/{(await client.post('/v1/calls', {}))['id']}/invoke"
    await client.post(invoke, {"name": listing})
    await asyncio.sleep(MODEL_SECONDS)
    waited = await client.timed(invoke, {"name": "booking", "arguments": {"number": "A1"}})
    client.writer.close()
    return waited


async def main(folder: Path) -> None:
    endpoint = await asyncio.start_server(answer_slowly, "127.0.0.1", 0)
    harness.certificate(folder, "127.0.0.1")
    url = f"http://127.0.0.1:{endpoint.sockets[0].getsockname()[1]}"
    with harness.midcall(folder, tools(url), str(folder / "midcall.db")) as server:
        print("| the record's read | ms |\n| --- | --: |")
        for name, listing in (("without `prefetch`", "plain_list"), ("with it", "prefetching_list")):
            waits = [await wait_for_record(server.port, listing) for _ in range(CALLS)]
            print(f"| {name} | {median(waits) * 1000:.1f} |")
    await asyncio.sleep(0.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
