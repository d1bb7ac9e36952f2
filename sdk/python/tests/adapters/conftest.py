import contextlib
import logging
import ssl

import certificates
import pytest
from aiohttp import web
from models import ChatModel, GeminiLive, OpenAIRealtime
from node_agents import NodeAgent, NodeProcess
from phone import Phone

from midcall import AsyncClient

MODELS = {"text": ChatModel, "responses": ChatModel, "openai": OpenAIRealtime, "gemini": GeminiLive}


@pytest.fixture(scope="session")
def certificate_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    certificates.issue(folder)
    return folder


@pytest.fixture(scope="session")
def node_process(certificate_folder):
    with contextlib.closing(NodeProcess(certificate_folder / "ca.pem")) as process:
        yield process


@pytest.fixture
async def call(server, relay):
    """A call that soon gives up on a midcall that is gone."""
    async with await AsyncClient(relay.url, server.key, retry_for=1).start_call() as call:
        yield call


@pytest.fixture
async def provider(runtime, certificate_folder, monkeypatch):
    """The scripted model of `runtime`, with its `url`."""
    model = MODELS[runtime.split("/")[1]]()
    tls = None
    # Google's Python SDK opens no other kind of socket.
    if isinstance(model, GeminiLive):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate_folder / "server.pem", certificate_folder / "server.key")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_folder / "ca.pem"))
    runner = web.ServerRunner(web.Server(model.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    model.url = f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}/v1"
    yield model
    await runner.cleanup()


def make_agent(runtime, url, request):
    # Imported here, since Pipecat needs a later Python than LiveKit does.
    match runtime.split("/"):
        case "pipecat" | "flows" as framework, provider:
            from pipecat_agents import FlowsAgent, PipecatAgent

            return (FlowsAgent if framework == "flows" else PipecatAgent)(provider, url)
        case "livekit", provider:
            from livekit_agents import LiveKitAgent

            return LiveKitAgent(provider, url)
        case framework, provider:
            return NodeAgent(request.getfixturevalue("node_process"), framework, provider, url)


@pytest.fixture
async def phone(runtime, provider, server, request, caplog):
    """A phone to an agent of `runtime`, which is a framework and a provider. No test may end with an error."""
    phone = Phone(make_agent(runtime, provider.url, request), provider)
    yield phone
    errors = list(phone.agent.errors)
    await phone.hang_up()
    errors += [each.getMessage() for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert provider.faults == []
    # The model refuses every request to the Responses API.
    assert errors == [] or runtime.endswith("/responses")


@pytest.fixture
def tools(tools):
    """With a tool that must be confirmed."""
    pay = tools[0] | {"name": "pay", "url": tools[0]["url"].replace("search", "pay"), "effect": "write"}
    pay["parameters"] = pay["parameters"] | {"required": ["slot"]}
    return [*tools, pay | {"guard": {"confirm": "Shall I charge {slot}?"}}]
