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
def shared_server(tmp_path_factory):
    with empty_database(tmp_path_factory.mktemp("shared")) as database, closing(Server(None, database)) as server:
        yield server


@pytest.fixture
def platform(shared_server, endpoint):
    """One server for all the tests that need only tenants of their own.

    Those are deleted before `endpoint` closes, so that nothing goes on connecting to a port that has been given up.
    """
    yield shared_server
    operator = shared_server.operator
    for made in [made for page in operator.pages("/v1/tenants") for made in page if not made["default"]]:
        operator.send("DELETE", f"/v1/tenants/{made['id']}")


@pytest.fixture
def tenant(platform):
    return platform.new_tenant()
