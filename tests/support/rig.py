"""The real binary and a scripted endpoint, both on loopback."""

import base64
import json
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer

import httpx

ROOT = Path(__file__).resolve().parents[2]
BINARY = str(Path(os.environ.get("MIDCALL_BIN", ROOT / "target/debug/midcall")).resolve())
API_KEY = "a-key-for-the-tests"
ADMIN_KEY = "an-operator-key-for-the-tests"
ENCRYPTION_KEY = base64.b64encode(b"thirty-two bytes, for tests only").decode()
TIMEOUT = 30
# The API is plain HTTP, and loading the system's roots for each client is slow.
_NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def wait_until(condition):
    """Gives the first true value of `condition()`."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(changes=None):
    """This process's, in which a change to None unsets a name."""
    return {name: value for name, value in {**os.environ, **(changes or {})}.items() if value is not None}


def midcall(*args, input="", status=0, env=None):
    """Runs one command to its end."""
    done = subprocess.run(
        [BINARY, *args], input=input, env=environment(env), capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == status, done.stderr
    return done


def refusal(response):
    """The status and the code of a request that was refused."""
    assert response.is_error, response.text
    return response.status_code, response.json()["error"]["code"]


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    def json(self):
        return json.loads(self.body)


class Endpoint(ThreadingHTTPServer):
    """Records requests, and answers as `answers[path]` says; by default with `{"ok": true}`.

    An answer is a JSON value, `(status, value)`, `(status, value, headers)`, or a function from the `Request` to one.
    A value that is `bytes` is sent as it is.
    With `tls`, an `ssl.SSLContext`, it speaks HTTPS.
    """

    request_queue_size = 128

    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.connections = 0
        self.requests = []
        self.answers = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        # HTTPServer's own would look the address up in DNS.
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def process_request(self, request, client_address):
        self.connections += 1
        super().process_request(request, client_address)

    def to(self, path):
        return [request for request in self.requests if request.path == path]

    def hold(self, path, answer):
        """Keeps `answer` back until the returned event is set."""
        release = threading.Event()

        def held(_request):
            release.wait(TIMEOUT)
            return answer

        self.answers[path] = held
        return release


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        answer = self.server.answers.get(request.path, {"ok": True})
        if callable(answer):
            answer = answer(request)
        status, value, *headers = answer if isinstance(answer, tuple) else (200, answer)
        payload = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(payload))}
        for name, text in (usual | dict(*headers)).items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Client:
    """The API, as the holder of one key. `http` gives responses; the methods give JSON, and fail on a refusal."""

    def __init__(self, url, key, headers=None):
        self.url, self.key = url, key
        headers = {"Authorization": f"Bearer {key}", **(headers or {})}
        self._pool = httpx.HTTPTransport(verify=_NO_ROOTS)
        self.http = httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT, trust_env=False, transport=self._pool)

    def drop_connections(self):
        self._pool.close()

    def send(self, method, path, body=None, **query):
        response = self.http.request(method, path, json=body, params=query or None)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def get(self, path, **query):
        return self.send("GET", path, **query)

    def pages(self, path, **query):
        """Each page of a list."""
        while True:
            page = self.get(path, **query)
            yield page["data"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def define(self, *tools):
        return self.send("PUT", "/v1/tools", {"tools": tools})

    def start_call(self, **fields):
        """Gives the new call's id."""
        return self.send("POST", "/v1/calls", fields)["id"]

    def invoke(self, call_id, name, arguments=None, **fields):
        return self.send("POST", f"/v1/calls/{call_id}/invoke", {"name": name, "arguments": arguments, **fields})

    def use(self, name, arguments=None, **call):
        """One invocation, in a call of its own."""
        return self.invoke(self.start_call(**call), name, arguments)


class Server(Client):
    """`midcall serve`, and a client with its default tenant's key. `operator` is a client with the operator's."""

    def __init__(self, tools_file, database, args=(), env=None):
        self.tools_file, self.database = tools_file, database
        self._command = [BINARY, "serve", "--database", database, *(["--tools", tools_file] if tools_file else [])]
        self._command += ["--allow", "127.0.0.1", "--exit-with-stdin", *args]
        keys = {"MIDCALL_API_KEY": API_KEY, "MIDCALL_ADMIN_KEY": ADMIN_KEY, "MIDCALL_ENCRYPTION_KEY": ENCRYPTION_KEY}
        self.env = {**keys, **(env or {})}
        self._printed = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._clients = []
        self._start("127.0.0.1:0")
        super().__init__(self.url, API_KEY)
        self.operator = self.client(ADMIN_KEY)

    def _start(self, address):
        self.process = subprocess.Popen(
            [*self._command, "--listen", address],
            env=environment(self.env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
        )
        line = self.process.stdout.readline().decode()
        assert line.startswith("midcall listening on "), f"midcall did not start: {self.printed()}"
        self.url = line.split()[-1]

    def printed(self):
        """Its standard error so far and, once it has ended, its standard output after the first line."""
        self._printed.seek(0)
        return self._printed.read().decode()

    def client(self, key, headers=None):
        self._clients.append(Client(self.url, key, headers))
        return self._clients[-1]

    def new_tenant(self, **fields):
        """A client with a new tenant's key, and the tenant's `id`."""
        made = self.operator.send("POST", "/v1/tenants", {"name": "a tenant", **fields})
        client = self.client(made["api_key"])
        client.id = made["id"]
        return client

    def kill(self):
        self.process.kill()
        self._printed.write(self.process.communicate()[0])

    def stop(self):
        """Ends it as an operator would."""
        self.process.terminate()
        self._printed.write(self.process.communicate(timeout=TIMEOUT)[0])
        assert self.process.returncode == 0

    def restart(self):
        """Kills the process, and starts another on the same store and port."""
        if self.process.returncode is None:
            self.kill()
        self._start(self.url.removeprefix("http://"))
        # A pooled connection to the old process may not look closed yet.
        for client in [self, *self._clients]:
            client.drop_connections()

    def close(self):
        for client in [self, *self._clients]:
            client.http.close()
        if self.process.returncode is None:
            self.kill()
        # pytest shows this if the test failed.
        sys.stderr.write(self.printed())
        self._printed.close()
