"""The official conformance suite's scenarios for a server whose tools answer in text.

The suite needs Node 22. Set `MIDCALL_NODE22` to its path if `node` is older.
"""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from rig import ROOT, TIMEOUT

NODE = os.environ.get("MIDCALL_NODE22", "node")
SUITE = ROOT / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
ALL = ["2025-06-18", "2025-11-25", "2026-07-28"]
SCENARIOS = {
    "server-initialize": ALL[:2],
    "ping": ALL[:2],
    "tools-list": ALL,
    "tools-call-simple-text": ALL,
    "tools-call-error": ALL,
    "json-schema-2020-12": ALL[1:],
    "dns-rebinding-protection": ALL[1:],
    "http-header-validation": ALL[2:],
}
EVERY_KIND_OF_KEYWORD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {"type": "string"}},
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["address"]}]}],
    "if": {"required": ["phone"]},
    "then": {"maxProperties": 1},
    "else": {"required": ["address"]},
    "additionalProperties": False,
}


class AddKey(BaseHTTPRequestHandler):
    """The suite cannot send a key, and midcall has no mode without one."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = [(name, value.strip().encode("latin-1")) for name, value in self.headers.items()]
        headers.append(("Authorization", f"Bearer {self.server.midcall.key}"))
        url = self.server.midcall.url + self.path
        answer = self.server.midcall.http.send(httpx.Request(self.command, url, headers=headers, content=body))
        self.send_response_only(answer.status_code)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(answer.content)

    do_GET = do_POST = do_DELETE = forward


@pytest.fixture
def url(serve, endpoint):
    endpoint.answers["/test_error_handling"] = (500, {"message": "broken"})
    names = ["test_simple_text", "test_error_handling", "json_schema_2020_12_tool"]
    tools = [{"name": name, "description": "For the suite", "url": f"{endpoint.url}/{name}"} for name in names]
    tools[2]["parameters"] = EVERY_KIND_OF_KEYWORD
    with ThreadingHTTPServer(("127.0.0.1", 0), AddKey) as proxy:
        proxy.midcall = serve(tools)
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/mcp"
        proxy.shutdown()


@pytest.mark.parametrize(("scenario", "revision"), [(name, one) for name in SCENARIOS for one in SCENARIOS[name]])
def test_scenario(url, tmp_path, scenario, revision):
    command = [NODE, SUITE, "server", "--url", url, "--scenario", scenario, "--spec-version", revision, "-o", tmp_path]
    subprocess.run(command, check=True, timeout=2 * TIMEOUT)
    [report] = tmp_path.glob("*/checks.json")
    statuses = {check["status"] for check in json.loads(report.read_text())}
    assert "SUCCESS" in statuses
    assert not statuses & {"FAILURE", "WARNING"}
