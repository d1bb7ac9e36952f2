"""How long `midcall import` takes for a small and a large export of each kind."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import harness
from harness import Json

SIZES = (5, 1000)
URL = "https://clinic.example"
FIELDS = {f"field_{n}": {"type": "string", "description": "What the caller said about this."} for n in range(12)}
SCHEMA = {"type": "object", "properties": FIELDS, "required": ["field_0"]}


def described(name: str) -> Json:
    return {"name": name, "description": "Books an appointment."}


def vapi(names: list[str]) -> Json:
    return [
        {"type": "function", "function": described(name) | {"parameters": SCHEMA}, "server": {"url": URL}}
        for name in names
    ]


def retell(names: list[str]) -> Json:
    return [described(name) | {"type": "custom", "url": URL, "parameters": SCHEMA} for name in names]


def elevenlabs(names: list[str]) -> Json:
    request = {"url": URL, "method": "POST", "request_body_schema": SCHEMA}
    return [described(name) | {"type": "webhook", "api_schema": request} for name in names]


def openapi(names: list[str]) -> Json:
    body = {"content": {"application/json": {"schema": SCHEMA}}}
    paths = {f"/{name}": {"post": {"operationId": name, "summary": "Books.", "requestBody": body}} for name in names}
    return {"openapi": "3.1.0", "info": {"title": "Clinic", "version": "1"}, "servers": [{"url": URL}], "paths": paths}


def import_ms(export: Callable[[list[str]], Json], count: int, file: Path) -> float:
    names = [f"book_{number}_" for number in range(count)]
    file.write_text(json.dumps(export(names)))
    began = time.perf_counter()
    done = subprocess.run([harness.BINARY, "import", export.__name__, file], check=True, capture_output=True, text=True)
    took = time.perf_counter() - began
    if f"book_{count - 1}" not in done.stdout:
        raise RuntimeError(done.stderr)
    return took * 1000


def main(file: Path) -> None:
    print(f"| from | {' | '.join(f'{count:,} tools, ms' for count in SIZES)} |\n| --- | --: | --: |")
    for export in (vapi, retell, elevenlabs, openapi):
        times = [median(import_ms(export, count, file) for _ in range(5)) for count in SIZES]
        print(f"| `{export.__name__}` | {' | '.join(f'{each:,.0f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "export.json")
