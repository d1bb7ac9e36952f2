"""Fixtures that this suite shares with the Python SDK's."""

import itertools
import json
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from rig import Endpoint, Server
from stores import empty_database


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server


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
        database = database or cleanup.enter_context(empty_database(folder))
        return cleanup.enter_context(closing(Server(tools, database, args, env)))

    with ExitStack() as cleanup:
        yield start


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    """One server for all the tests that need no more than a tenant of their own."""
    folder = tmp_path_factory.mktemp("platform")
    with empty_database(folder) as database, closing(Server(None, database)) as server:
        yield server


@pytest.fixture
def tenant(platform):
    """A client of a new tenant. It is deleted afterwards, so that nothing is sent to a port that has been given up."""
    client = platform.new_tenant()
    yield client
    platform.operator.http.delete(f"/v1/tenants/{client.id}")
