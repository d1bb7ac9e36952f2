"""Input past each limit gets a clear refusal, from a process whose memory and processor time are capped."""

import gzip
import json
import resource
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from rig import BINARY, TIMEOUT, refusal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are set with prlimit and read from /proc")

MIB = 1 << 20
# The allocator reserves far more than it uses, so the hard cap is loose and the peak is checked as well.
CAPS = {resource.RLIMIT_AS: 4096 * MIB, resource.RLIMIT_CPU: 30}
# The cap bounds the work. The clock has to allow for a machine that gives the process a quarter of a core.
CAPPED_TIMEOUT = 4 * CAPS[resource.RLIMIT_CPU]
# The most that one tenant's compiled tools may take.
PEAK = 256 * MIB
OPEN = {"type": "object"}


def cap(pid):
    for kind, most in CAPS.items():
        resource.prlimit(pid, kind, (most, most))


def peak(server):
    """With the program's own pages counted as a release build's, since a debug build has far more."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    most, program = (int(status.split(f"{field}:")[1].split()[0]) * 1024 for field in ("VmHWM", "RssFile"))
    return most - max(0, program - 24 * MIB)


@pytest.fixture
def node(serve):
    server = serve()
    cap(server.process.pid)
    server.http.timeout = CAPPED_TIMEOUT
    yield server
    assert server.http.get("/healthz").is_success
    assert peak(server) < PEAK


@pytest.fixture
def define(node, endpoint):
    """Defines the read `t`."""
    return lambda **fields: node.define({"name": "t", "url": endpoint.url, "effect": "read", **fields})


@pytest.fixture
def flood():
    """`flood(headers, chunk)` is the URL of a server that answers one request with that chunk for ever."""

    def answer(headers, chunk):
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(MIB)
            connection.sendall(f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n".encode())
            while True:
                connection.sendall(chunk)

    def start(*what):
        threading.Thread(target=answer, args=what, daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield start


@pytest.fixture
def serving():
    """`serving(body)` is the URL of a server that answers GETs with those bytes. At `/unsized` it gives no length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if self.path != "/unsized":
                self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    def start(body):
        server.body = body
        return f"http://127.0.0.1:{server.server_port}"

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield start
        server.shutdown()


def post(node, path, text):
    return node.http.post(path, content=text, headers={"Content-Type": "application/json"})


def why_refused(node, *tools):
    response = node.http.put("/v1/tools", json={"tools": tools})
    assert response.is_client_error, response.text[:200]
    return response.json()["error"]["message"]


def why_unsent(result, endpoint):
    assert (result["error"]["code"], endpoint.requests) == ("invalid_arguments", [])
    return result["error"]["message"]


def test_a_huge_or_deep_request(node):
    assert refusal(post(node, "/v1/calls", json.dumps({"vars": {"a": "x" * MIB}})))[0] == 413
    deep = post(node, "/v1/calls", '{"metadata":{"a":' + "[" * 400_000 + "]" * 400_000 + "}}")
    assert deep.status_code == 400
    assert "64" in deep.text
    assert "256 KiB" in post(node, "/v1/calls", json.dumps({"vars": {"a": "x" * 300_000}})).text


def test_arguments_nested_within_a_string(node, define, endpoint):
    define(parameters=OPEN)
    assert "64 deep" in why_unsent(node.use("t", '{"a":' + "[" * 400_000), endpoint)


def test_nesting_that_hides_under_the_parsers_private_key(node, define, endpoint):
    text = "1"
    for _ in range(100):
        escaped = text.replace("\\", r"\u005c").replace('"', r"\u0022")
        text = "[" * 60 + '{"$serde_json::private::RawValue":"' + escaped + '"}' + "]" * 60
    define(parameters=OPEN)
    assert "64 deep" in why_unsent(node.use("t", '{"a":' + text + "}"), endpoint)


@pytest.mark.parametrize(
    ("headers", "chunk"),
    [
        ("Content-Type: text/plain", b"a" * MIB),
        ("Content-Type: application/json", b"[" * MIB),
        ("Content-Encoding: gzip", gzip.compress(b"a" * 64 * MIB)),
    ],
    ids=["endless", "endlessly deep", "inflating a thousandfold"],
)
def test_a_response_without_end(node, define, flood, headers, chunk):
    define(url=flood(headers, chunk), method="GET")
    result = node.use("t")
    assert (result["status"], result["truncated"]) == ("ok", True)
    assert len(result["output"]) <= 15_000
    assert "more characters" in json.loads(result["output"])["data"]


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        (b"[" + b"0," * 4_000_000 + b"7]", {"response": {"select": ["$[-1]"]}}),
        (b"[" + b'{"a":0},' * 1_000_000 + b"7]", {"response": {"select": ["$[?@ == 7]"]}, "sensitive": ["a"]}),
        (b"<r>" + b"<a/>" * 500_000 + b"<b>7</b></r>", {"response": {"hide": ["r.a"]}}),
        (b"<html>" + b"<div>" * 400_000 + b"7", {}),
    ],
    ids=["numbers", "sensitive objects", "XML", "HTML"],
)
def test_an_answer_of_very_many_values(node, define, serving, body, fields):
    define(url=serving(body), method="GET", **fields)
    assert node.use("t")["output"] in ("[7]", '{"r":{"b":"7"}}', '{"data":"7"}')
    assert peak(node) < 128 * MIB


@pytest.mark.parametrize("path", ["/", "/unsized"])
def test_five_hundred_large_answers_at_once(serve, serving, path):
    node = serve()
    url = serving(json.dumps(["x" * 1000] * 8000).encode()) + path
    # The endpoint must have begun each answer by then, which takes its five hundred threads a few seconds.
    node.define({"name": "t", "url": url, "method": "GET", "execution": {"timeout_ms": 10_000}})
    invoke = f"/v1/calls/{node.start_call()}/invoke"

    # httpx's pool is not safe with so many threads.
    def ask(_):
        with closing(HTTPConnection(node.url.removeprefix("http://"), timeout=TIMEOUT)) as connection:
            connection.request("POST", invoke, '{"name": "t"}', {"Authorization": f"Bearer {node.key}"})
            return json.load(connection.getresponse())

    with ThreadPoolExecutor(500) as pool:
        results = list(pool.map(ask, range(500)))
    endings = {result["error"]["code"] if result["error"] else "ok" for result in results}
    assert {"ok"} <= endings <= {"ok", "rate_limited"}
    assert peak(node) < 400 * MIB


@pytest.mark.parametrize("parameters", [OPEN, {"properties": {"n": {"type": "integer", "multipleOf": 7}}}])
def test_a_huge_number_bound_for_a_url(node, define, endpoint, parameters):
    define(method="GET", parameters=parameters)
    assert "digits" in why_unsent(node.use("t", '{"n":1e999999999}'), endpoint)


def test_yaml_aliases_that_multiply():
    lines = ["a0: &a0 [x, x]"] + [f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(12)]
    long_text = f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 100_000}]"
    for text in ["\n".join(lines), long_text]:
        # It reads nothing before its input comes, so the caps are in place by then.
        with subprocess.Popen([BINARY, "check", "/dev/stdin"], stdin=-1, stdout=-1, stderr=-1, text=True) as check:
            cap(check.pid)
            complaint = check.communicate(text, timeout=CAPPED_TIMEOUT)[1]
        assert "not valid YAML" in complaint


def doubling(keyword):
    """Forty definitions, each of which refers twice to the next."""

    def twice(n):
        reference = {"$ref": f"#/$defs/{n + 1}"}
        return {"a": reference, "b": reference} if keyword == "properties" else [reference, reference]

    return {"$ref": "#/$defs/0", "$defs": {**{n: {keyword: twice(n)} for n in range(40)}, 40: {}}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"parameters": doubling("allOf")}, "schema"),
        ({"parameters": {"properties": {"a": {"pattern": "((a{1000}){1000}){1000}b"}}}}, "too large"),
        ({"parameters": {"properties": {"a": {"pattern": r"\cA" * 100_000}}}}, "2000 characters"),
        ({"response": {"select": ["$..*..*..*"]}}, "too costly"),
        ({"response": {"select": ["$" + "[*,*]" * 30]}}, "too costly"),
        ({"response": {"select": ["$[?" + "(" * 100 + "@" + ")" * 100 + "]"]}}, "too costly"),
        ({"response": {"select": ["$..[?search(@, '(a{100}){100}')]"]}}, "no `match` or `search`"),
        ({"headers": {f"h{n}": "" for n in range(40_000)}}, "1000 entries"),
        ({"request": {"arguments": {"k" * 500_000: {f"{n}": 0 for n in range(999)}}}}, "unknown field"),
    ],
)
def test_a_definition_that_explodes(node, fields, words):
    assert words in why_refused(node, {"name": "t", **fields})


def test_a_schema_whose_references_double_is_compiled_once(node, define):
    define(parameters=doubling("properties"))
    assert node.use("t", {"a": {"b": {}}})["status"] == "ok"


def test_a_pattern_that_would_backtrack(node, define, endpoint):
    define(parameters={"properties": {"a": {"pattern": "^(a+)+$"}}})
    assert "does not match" in why_unsent(node.use("t", {"a": "a" * 100_000 + "!"}), endpoint)


def test_choices_within_choices(node, define, endpoint):
    define(parameters={"anyOf": [{"properties": {"a": {"$ref": "#"}, key: {}}, "required": [key]} for key in "xy"]})
    assert "intricate" in why_unsent(node.use("t", '{"a":' * 60 + "1" + "}" * 60), endpoint)


def test_a_thousand_tools_with_many_large_patterns(node):
    def patterns(tool):
        return {f"p{n}": {"pattern": rf"^\p{{L}}{{20}}{tool}-{n}"} for n in range(15)}

    tools = [{"name": f"t{n}", "parameters": {"properties": patterns(n)}} for n in range(1000)]
    assert "too large once compiled" in why_refused(node, *tools)


def test_defaults_and_secrets_that_every_tool_copies(node):
    node.send("PATCH", "/v1/settings", {"secrets": {"s": "x" * 500_000}})
    assert "with its secrets filled in" in why_refused(node, {"name": "t", "headers": {"A": "{{secrets.s}}" * 50_000}})
    node.send("PATCH", "/v1/settings", {"defaults": {"description": "x" * 900_000}})
    assert "too large once compiled" in why_refused(node, *({"name": f"t{n}"} for n in range(1000)))


@pytest.mark.parametrize(
    "fields",
    [
        {"headers": {"A": "{{v}}" * 50_000}},
        {"parameters": {"properties": {"a": {}, "c": {"const": ["{{v}}"] * 50_000}}}},
        {"profile": "plain", "parameters": OPEN, "request": {"body": ["{a}"] * 50_000}},
    ],
)
def test_values_that_multiply_in_a_request(node, define, endpoint, fields):
    define(**fields)
    assert "too long" in why_unsent(node.use("t", {"a": "x" * 500_000}, vars={"v": "x" * 200_000}), endpoint)


def test_a_key_that_multiplies_in_a_query(node, define, endpoint):
    define(method="GET", parameters=OPEN)
    assert "too long" in why_unsent(node.use("t", {"k" * 500_000: [1] * 100_000}), endpoint)


def test_a_variable_that_multiplies_in_text(node, define):
    define(description="{{v}}" * 100_000)
    call = node.start_call(vars={"v": "x" * 200_000})
    assert len(node.get(f"/v1/calls/{call}/tools")["tools"][0]["function"]["description"]) == 32_000
    assert node.http.post(f"/v1/calls/{call}/render", json={"text": "{{v}}" * 100_000}).is_client_error


@pytest.mark.parametrize("longest", [500, 1200])
def test_sensitive_values_that_overlap(node, define, endpoint, longest):
    define(parameters=OPEN, sensitive=["pins"])
    endpoint.answers["/"] = {"echo": "7" * MIB}
    result = node.use("t", {"pins": ["7" * length for length in range(3, longest)]})
    assert "7777777" in result["output"]
    assert "7777777" not in json.dumps(node.get(f"/v1/invocations/{result['id']}"))


def test_a_long_value_that_many_paths_name(node, define, endpoint):
    define(sensitive=["a"], response_vars=[{"name": f"v{n}", "json_path": "b"} for n in range(1000)])
    nested = "x" * 2 * MIB
    for _ in range(60):
        nested = {"a": nested}
    endpoint.answers["/"] = {**nested, "b": "y" * 2 * MIB}
    result = node.use("t")
    assert (result["status"], result["vars"]) == ("ok", {})


def test_a_call_has_at_most_sixteen_streams(node):
    events = f"/v1/calls/{node.start_call()}/events"
    with ExitStack() as streams:
        statuses = [streams.enter_context(node.http.stream("GET", events)).status_code for _ in range(17)]
        assert statuses == [200] * 16 + [429]
        assert streams.enter_context(node.http.stream("GET", f"/v1/calls/{node.start_call()}/events")).is_success
