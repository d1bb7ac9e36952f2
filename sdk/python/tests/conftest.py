import re
import shutil

import pytest
from faulty_link import Relay
from fixtures import endpoint, serve
from rig import BINARY, ROOT

import midcall

__all__ = ["endpoint", "serve"]


@pytest.fixture(autouse=True)
def _use_the_built_binary(monkeypatch):
    monkeypatch.setenv("MIDCALL_BIN", BINARY)


@pytest.fixture
def tools(endpoint):
    def tool(name, **fields):
        parameters = {"type": "object", "properties": {"slot": {"type": "string"}}}
        return {"name": name, "description": name, "url": f"{endpoint.url}/{name}", "parameters": parameters, **fields}

    return [
        tool("search", effect="read"),
        tool("book", execution={"speak_during": {"enabled": True, "text": "One moment."}}),
        tool("report", execution={"background": True}),
    ]


@pytest.fixture
def server(serve, tools):
    return serve(tools)


@pytest.fixture
def relay(server):
    relay = Relay(server.url)
    yield relay
    relay.close()


@pytest.fixture
async def call(server, relay):
    """A call whose connections pass through `relay`."""
    async with await midcall.AsyncClient(relay.url, server.key, retry_for=30).start_call() as call:
        yield call


@pytest.fixture
def documented(endpoint, tmp_path, monkeypatch):
    """`documented(page, n)` runs that page's nth Python block beside the clinic's tools file, and gives its names."""
    shutil.copy(ROOT / "examples/clinic/tools.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLINIC_URL", endpoint.url)
    monkeypatch.setenv("CLINIC_SECRET", "the-clinic-secret")
    endpoint.answers["/appointments/book"] = {"booking": {"number": "A17"}}
    namespaces = []

    def run(page, index, **names):
        blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)
        exec(compile(blocks[index], page, "exec"), names)
        namespaces.append(names)
        return names

    yield run
    for names in namespaces:
        names.clear()
