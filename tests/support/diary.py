"""A clinic's appointment diary behind an `Endpoint`, and the tools that use it."""

import json

from rig import wait_until

NINE = {"start": "09:00"}
TEN = {"start": "10:00"}
ANN = {"patient": "ann"}


class Diary:
    """`bookings` is what the clinic ends up with. A path in `losing` does its work, and then answers 504."""

    def __init__(self, endpoint):
        self.endpoint, self.bookings, self.losing = endpoint, [], set()
        self._latest_number = 100
        endpoint.answers |= {"/book": self.book, "/cancel": self.cancel, "/list": self.list}

    def book(self, request):
        self._latest_number += 1
        self.bookings.append({"number": self._latest_number, **request.json()})
        return self._answer(request, self.bookings[-1])

    def cancel(self, request):
        number = request.json()["number"]
        self.bookings = [booking for booking in self.bookings if booking["number"] != number]
        return self._answer(request, {"cancelled": number})

    def list(self, _request):
        return {"bookings": self.bookings}

    def _answer(self, request, value):
        return (504, {}) if request.path in self.losing else value

    def starts(self):
        return [booking["start"] for booking in self.bookings]

    def tool(self, name, **fields):
        """A tool that posts its bare arguments to the path of its name."""
        url = f"{self.endpoint.url}/{name}"
        return {"name": name, "url": url, "profile": "plain", "parameters": {"type": "object"}, **fields}

    def tools(self, **book):
        """`book`, with these fields, `cancel` and `list`."""
        once = {"effect": "once", "identity": ["start"], "undone_by": ["cancel"]}
        number = [{"name": "booking", "json_path": "number"}]
        return [
            self.tool("book", **{**once, "response_vars": number, **book}),
            self.tool("cancel", effect="idempotent"),
            self.tool("list", effect="read"),
        ]


def output(result):
    return json.loads(result["output"])


def verdict(result):
    """The error's code, `already_done`, or else the status."""
    if result["error"]:
        return result["error"]["code"]
    return "already_done" if '"already_done"' in result["output"][:30] else result["status"]


def logged(client, call, name):
    """The call's log entries for one tool, oldest first."""
    return client.get("/v1/invocations", call_id=call, name=name)["data"][::-1]


def used_and_logged(client, name):
    """One invocation's result, and its whole log entry as text."""
    result = client.use(name)
    return result, json.dumps(client.get(f"/v1/invocations/{result['id']}"))


def sent(endpoint, path, count=1):
    """Waits until the path has had that many requests."""
    wait_until(lambda: len(endpoint.to(path)) >= count)
    return endpoint.to(path)
