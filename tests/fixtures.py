"""Fixtures that this suite shares with the Python SDK's."""

import itertools
import json
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from rig import Endpoint, Server
from stores import STORE, postgres_database


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server
        server.shutdown()


@pytest.fixture
def serve(tmp_path):
    """`serve(tools, *flags, env={…}, database=…)` starts the binary, by default on an empty database of its own.

    `tools` is a file's `Path`, its content as JSON data, or None for no file.
    """
    numbers = itertools.count()

    def start(tools=None, *args, env=None, database=None):
        folder = tmp_path / f"server-{next(numbers)}"
        folder.mkdir()
        if not isinstance(tools, Path | None):
            (folder / "tools.json").write_text(json.dumps(tools))
            tools = folder / "tools.json"
        if not database:
            database = cleanup.enter_context(postgres_database()) if STORE == "postgres" else folder / "midcall.db"
        return cleanup.enter_context(closing(Server(tools, database, args, env)))

    with ExitStack() as cleanup:
        yield start
