"""An event endpoint in a tools file keeps its id, and so its waiting notices, only while its subscriber is the same."""

import json

import pytest
from rig import Endpoint, midcall, wait_until


@pytest.fixture
def file_with(endpoint):
    endpoint.answers["/typo"] = (404, {})

    def content(*paths):
        webhooks = [{"url": endpoint.url + path} for path in paths]
        return {"tools": [{"name": "look", "url": endpoint.url, "method": "GET"}], "webhooks": webhooks}

    return content


def ids(server):
    return {"/" + hook["url"].rpartition("/")[2]: hook["id"] for hook in server.get("/v1/webhooks")["data"]}


def edit(server, content):
    server.tools_file.write_text(json.dumps(content))
    server.restart()


def test_waiting_notices_follow_a_corrected_url(serve, endpoint, file_with):
    server = serve(file_with("/other", "/typo"))
    before = ids(server)
    result = server.use("look")
    wait_until(lambda: endpoint.to("/typo"))
    server.tools_file.write_text(json.dumps(file_with("/fixed", "/other")))
    [notice] = wait_until(lambda: endpoint.to("/fixed"))
    assert notice.json()["data"]["invocation_id"] == result["id"]
    server.restart()
    assert ids(server) == {"/fixed": before["/typo"], "/other": before["/other"]}


def test_an_endpoint_never_inherits_from_one_that_was_only_removed(serve, file_with):
    server = serve(file_with("/typo", "/other"))
    before = ids(server)
    edit(server, file_with("/other"))
    edit(server, file_with("/new", "/other"))
    assert ids(server)["/other"] == before["/other"]
    assert ids(server)["/new"] not in before.values()
    edit(server, file_with("/newer", "/other"))
    edit(server, file_with("/new", "/newer", "/other"))
    assert len(set(ids(server).values())) == 3


@pytest.fixture(params=["served", "applied"])
def define(request, serve, tmp_path):
    """Gives a server whose one event endpoint has these fields, and `${EVENTS_URL}` for its URL."""
    servers, file = [], tmp_path / "events.json"

    def define(url, **fields):
        file.write_text(json.dumps({"tools": [], "webhooks": [{"url": "${EVENTS_URL}", **fields}]}))
        if request.param == "applied":
            servers[:] = servers or [serve()]
            midcall("apply", file, "--url", servers[0].url, env={"MIDCALL_API_KEY": servers[0].key, "EVENTS_URL": url})
        else:
            earlier = {"database": servers[0].database} if servers else {}
            if servers:
                servers.pop().stop()
            servers.append(serve(file, env={"EVENTS_URL": url}, **earlier))
        return servers[0]

    return define


SIGNED = {"secret": "the first subscriber's"}


@pytest.mark.parametrize(
    ("before", "after", "place", "follows"),
    [
        ({}, {}, "same server", True),
        (SIGNED, SIGNED, "other server", True),
        (SIGNED, {"secret": "its next secret"}, "same URL", True),
        ({}, {}, "other server", False),
        ({}, {}, "other hook", False),
        (SIGNED, {"secret": "another subscriber's"}, "same server", False),
        ({}, {"statuses": ["unknown"]}, "same server", False),
    ],
)
def test_waiting_notices_go_only_to_their_own_subscriber(define, endpoint, before, after, place, follows):
    path = "/hook/0123456789abcdef" if place == "other hook" else "/events"
    endpoint.answers[path] = (404, {})
    server = define(endpoint.url + path, **before)
    [webhook] = server.get("/v1/webhooks")["data"]
    delivery = "/v1/deliveries/" + server.send("POST", f"/v1/webhooks/{webhook['id']}/test")["id"]
    with Endpoint() as other:
        receiver = other if place == "other server" else endpoint
        new_path = path if place == "same URL" else f"{path}2"
        server = define(receiver.url + new_path, **after)
        del endpoint.answers[path]
        wait_until(lambda: server.get(delivery)["status"] != "pending")
        assert server.get(delivery)["status"] == ("delivered" if follows else "failed")
        assert bool(receiver.to(new_path)) == follows
