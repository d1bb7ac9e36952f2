"""A clinic with a diary, and a runtime that talks to it through midcall."""

import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import TIMEOUT, wait_until

TEXT = {"type": "string"}

# Long enough for a request to leave a busy machine, and short enough to wait out.
BRIEF = {"execution": {"timeout_ms": 1000}}


def output(result):
    return json.loads(result["output"])


def ending(result):
    """Its status and its error's code."""
    return result["status"], (result["error"] or {}).get("code")


def news(result):
    """What it lists under `meanwhile`."""
    return [(missed["name"], missed["arguments"], missed["status"]) for missed in result.get("meanwhile", [])]


def message(*calls):
    """A model's tool calls in OpenAI's format, from each one's `(id, tool, arguments)`."""
    return [
        {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for id, tool, arguments in calls
    ]


def setting(**paths):
    """A tool's `response_vars`."""
    return [{"name": name, "json_path": path} for name, path in paths.items()]


class Delay:
    """An answer that is kept back."""

    def __init__(self):
        self.arrived = threading.Event()
        self.released = threading.Event()

    def wait_for_request(self):
        assert self.arrived.wait(TIMEOUT), "the request never came"

    def release(self):
        self.released.set()


class Clinic:
    """Does whatever it is asked, as often as it is asked. Its bookings are numbered from 17."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.diary = {}
        self._numbers = itertools.count(17)
        endpoint.answers["/book"] = self._book
        endpoint.answers["/cancel"] = self._cancel
        endpoint.answers["/find"] = lambda request: {"id": request.json()["name"].lower()}

    def _book(self, request):
        number = next(self._numbers)
        self.diary[number] = request.json()["slot"]
        return {"booking": {"number": number}}

    def _cancel(self, request):
        self.diary.pop(int(request.json().get("number", 0)), None)
        return {"cancelled": True}

    def tool(self, name, /, *strings, properties=None, **fields):
        """A tool that posts its arguments to `/name`."""
        properties = {**dict.fromkeys(strings, TEXT), **(properties or {})}
        parameters = {"type": "object", "properties": properties}
        url = f"{self.endpoint.url}/{name}"
        return {"name": name, "url": url, "profile": "plain", "parameters": parameters, **fields}

    def tools(self, **changes):
        """The usual tools. `changes` has other fields for some of them."""
        booking = {"effect": "once", "identity": ["slot"], "undone_by": ["cancel"]}
        tools = [
            self.tool("book", "slot", "name", **booking, response_vars=setting(booking="booking.number")),
            self.tool("cancel", "number", "reason"),
            self.tool("find", "name", effect="read", response_vars=setting(patient="id")),
            self.tool("note", "text", properties={"patient": {**TEXT, "const": "{{patient}}"}}),
            self.tool("text", "text"),
            self.tool("hours", effect="read"),
        ]
        return [{**tool, **changes.get(tool["name"], {})} for tool in tools]

    def slots(self):
        return sorted(self.diary.values())

    def got(self, name):
        """The body of each request for a tool."""
        return [request.json() for request in self.endpoint.to(f"/{name}")]

    def delay(self, name, answer=None):
        """Acts on the tool's next request at once, or chooses `answer` instead, and keeps the answer back."""
        path, delay = f"/{name}", Delay()
        usual = self.endpoint.answers.get(path, {"ok": True})

        def delayed(request):
            self.endpoint.answers[path] = usual
            given = answer or (usual(request) if callable(usual) else usual)
            delay.arrived.set()
            delay.released.wait(TIMEOUT)
            return given

        self.endpoint.answers[path] = delayed
        return delay

    def keep_waiting(self, call, tool, answer=None, /, **fields):
        """Begins an invocation whose answer is kept back. Gives a function that lets it end, and gives its result."""
        delay = self.delay(tool, answer)
        result = call.begin(tool, **fields)
        delay.wait_for_request()

        def finish():
            delay.release()
            return result.result()

        return finish

    def fail_once(self, name, status):
        self.delay(name, (status, {})).release()


class Conversation:
    """One call, as a runtime has it."""

    def __init__(self, client, call_id=None, **fields):
        self.client = client
        self.id = call_id or client.start_call(**fields)
        self.path = f"/v1/calls/{self.id}"

    def ask(self, tool, /, id=None, turn=None, **arguments):
        return self.client.invoke(self.id, tool, arguments, tool_call_id=id, turn=turn)

    def begin(self, tool, /, **fields):
        """The future of `ask`."""
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self.ask, tool, **fields)
        pool.shutdown(wait=False)
        return future

    def batch(self, *calls, **query):
        """Runs a `message`, and gives what the model reads."""
        answer = self.client.send("POST", f"{self.path}/invoke", message(*calls), format="openai-chat", **query)
        results = answer["results"]
        return [json.loads(result["content"]) for result in results]

    def interrupt(self, id):
        self.client.send("POST", f"{self.path}/cancel", {"tool_call_id": id})

    def miss(self, tool, /, id="missed", **arguments):
        """An invocation whose result the model never sees."""
        result = self.ask(tool, id=id, **arguments)
        self.interrupt(id)
        return result

    def patch(self, **fields):
        return self.client.send("PATCH", self.path, fields)

    def variables(self):
        return self.client.get(self.path)["vars"]

    def log(self):
        """Oldest first."""
        return self.client.get("/v1/invocations", call_id=self.id)["data"][::-1]

    def wait_for_entries(self, count):
        wait_until(lambda: len(self.log()) >= count)

    def wait_for_status(self, result, status):
        wait_until(lambda: self.client.get(f"/v1/invocations/{result['id']}")["status"] == status)

    def settle(self, result, status, **fields):
        self.client.send("POST", f"/v1/invocations/{result['id']}/settle", {"status": status, **fields})

    def end(self):
        self.client.send("POST", f"{self.path}/end")

    def stream(self):
        """Ends the call, and gives the name and the data of each event that its stream had."""
        self.end()
        text = self.client.http.get(f"{self.path}/events").text
        events = [dict(re.findall(r"^(\w+): ?(.*)$", block, re.MULTILINE)) for block in text.split("\n\n")]
        return [(event["event"], json.loads(event["data"])) for event in events if "id" in event]


@pytest.fixture(name="clinic")
def clinic_fixture(endpoint):
    return Clinic(endpoint)


@pytest.fixture(name="call")
def call_fixture(tenant, clinic):
    """A call of a tenant that has the clinic's usual tools."""
    tenant.define(*clinic.tools())
    return Conversation(tenant)
