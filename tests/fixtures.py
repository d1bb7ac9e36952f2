"""Fixtures that this suite shares with the Python SDK's."""

import itertools
import json
from pathlib import Path

import pytest
from rig import Endpoint, Server


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server
        server.shutdown()


@pytest.fixture
def serve(tmp_path):
    """`serve(tools, *flags, env={…})` starts the binary. `tools` is a file's `Path`, or its content as JSON data."""
    servers = []
    numbers = itertools.count()

    def start(tools, *args, env=None):
        folder = tmp_path / f"server-{next(numbers)}"
        folder.mkdir()
        if not isinstance(tools, Path):
            (folder / "tools.json").write_text(json.dumps(tools))
            tools = folder / "tools.json"
        servers.append(Server(tools, folder / "midcall.db", args, env))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
