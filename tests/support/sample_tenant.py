"""Real objects for tests that go over every route."""

import re

from rig import wait_until

BODIES = {
    "/v1/calls/{id}/invoke": {"name": "book"},
    "/v1/calls/{id}/turn": {"turn": 2},
    "/v1/calls/{id}/cancel": {"tool_call_id": "t"},
    "/v1/calls/{id}/render": {"text": "{{call_id}}"},
    "/v1/calls/{id}/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "/v1/invocations/{id}/settle": {"status": "ok"},
    "/v1/calls/{id}/try": {"definition": {"name": "draft"}},
    "/v1/drafts": {"text": "name: draft"},
    "/v1/tools": {"tools": []},
    "/v1/agents/{name}": {"tools": []},
    "/v1/keys": {"scope": "run"},
}
LISTS = ("calls", "activity", "unsettled", "invocations", "deliveries", "tools", "agents", "webhooks", "keys")


class SampleTenant:
    """A tenant with one of everything, and a client for each of its kinds of key."""

    def __init__(self, platform, endpoint):
        self.owner = owner = platform.new_tenant()
        endpoint.answers["/book"] = (500, {})
        owner.define({"name": "book", "url": f"{endpoint.url}/book"})
        owner.send("PUT", "/v1/agents/desk", {"tools": ["book"]})
        self.webhook = {"url": f"{endpoint.url}/events"}
        webhook = owner.send("POST", "/v1/webhooks", self.webhook)
        call, key = owner.send("POST", "/v1/calls"), owner.send("POST", "/v1/keys", {"scope": "run"})
        invocation = owner.invoke(call["id"], "book")
        [delivery] = wait_until(lambda: owner.get("/v1/deliveries", status="delivered")["data"])
        made = {"calls": call, "invocations": invocation, "deliveries": delivery, "webhooks": webhook, "keys": key}
        self.ids = {kind: one["id"] for kind, one in made.items()}
        self.ids |= {"tools": "book", "agents": "desk", "tenants": owner.id}
        self.clients = {
            "token": platform.client(call["token"]),
            "run": platform.client(key["api_key"]),
            "manage": owner,
        }

    def attempt(self, client, method, route):
        """Uses the route on this tenant's object. A stream that opens is left unread."""
        path = re.sub(r"(\w+)/{\w+}", lambda found: f"{found[1]}/{self.ids[found[1]]}", route)
        body = self.webhook if "webhooks" in route else BODIES.get(route, {})
        with client.http.stream(method, path, json=None if method == "GET" else body) as response:
            if response.is_error:
                response.read()
            return response

    def everything(self):
        return [self.owner.get(f"/v1/{path}") for path in (*LISTS, "settings")]
