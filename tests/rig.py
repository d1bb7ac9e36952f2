"""The real binary and a scripted endpoint, both on loopback."""

import base64
import json
import os
import subprocess
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parent.parent
BINARY = str(Path(os.environ.get("MIDCALL_BIN", ROOT / "target/debug/midcall")).resolve())
API_KEY = "a-key-for-the-tests"
ADMIN_KEY = "an-operator-key-for-the-tests"
ENCRYPTION_KEY = base64.b64encode(b"thirty-two bytes, for tests only").decode()
PATIENCE = 30


def wait_until(condition):
    """Gives the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def midcall(*args, input="", status=0):
    """Runs one command to its end."""
    done = subprocess.run([BINARY, *args], input=input, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stderr
    return done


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

    An answer is a JSON value, a `(status, value)` pair, or a function from the `Request` to either.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answers = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def to(self, path):
        return [request for request in self.requests if request.path == path]

    def hold(self, path, answer):
        """Keeps `answer` back until the returned event is set."""
        release = threading.Event()

        def held(_request):
            release.wait(PATIENCE)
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
        status, value = answer if isinstance(answer, tuple) else (200, answer)
        payload = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server:
    """`midcall serve` on a tools file. `http` is a client that holds its key."""

    def __init__(self, tools_file, database, args=(), env=None):
        self.key = API_KEY
        self.tools_file, self.database = tools_file, database
        self._command = [BINARY, "serve", "--database", database, *(["--tools", tools_file] if tools_file else [])]
        self._command += ["--allow", "127.0.0.1", "--exit-with-stdin", *args]
        keys = {"MIDCALL_API_KEY": API_KEY, "MIDCALL_ADMIN_KEY": ADMIN_KEY, "MIDCALL_ENCRYPTION_KEY": ENCRYPTION_KEY}
        self._env = {**os.environ, **keys, **(env or {})}
        self._start("127.0.0.1:0")
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {API_KEY}"}, timeout=PATIENCE, trust_env=False
        )

    def _start(self, address):
        self.process = subprocess.Popen(
            [*self._command, "--listen", address], env=self._env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        line = self.process.stdout.readline().decode()
        assert line.startswith("midcall listening on "), "midcall did not start: see its standard error"
        self.url = line.split()[-1]

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def restart(self):
        """Kills the process, and starts another on the same store and port."""
        if self.process.returncode is None:
            self.kill()
        self._start(self.url.removeprefix("http://"))

    def close(self):
        self.http.close()
        if self.process.returncode is None:
            self.kill()

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def start_call(self, **fields):
        """Gives the new call's id."""
        return self.http.post("/v1/calls", json=fields).raise_for_status().json()["id"]

    def invoke(self, call_id, name, arguments=None, **fields):
        body = {"name": name, "arguments": arguments, **fields}
        return self.http.post(f"/v1/calls/{call_id}/invoke", json=body).raise_for_status().json()
