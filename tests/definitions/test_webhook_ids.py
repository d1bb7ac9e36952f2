"""An event endpoint in a tools file keeps its id, and so its waiting notices, when the file is edited."""

import json
import sqlite3
from contextlib import closing

import pytest
from rig import wait_until
from stores import STORE, psql


@pytest.fixture
def file_with(endpoint):
    endpoint.answers["/typo"] = (404, {})

    def content(*paths):
        webhooks = [{"url": endpoint.url + path} for path in paths]
        return {"tools": [{"name": "look", "url": endpoint.url, "method": "GET"}], "webhooks": webhooks}

    return content


def ids(server):
    return {"/" + hook["url"].rpartition("/")[2]: hook["id"] for hook in server.get("/v1/webhooks")["data"]}


def execute(database, statement):
    if STORE == "postgres":
        psql(database, statement)
    else:
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute(statement)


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


def test_notices_in_a_store_that_has_no_history_are_taken_up(serve, endpoint, file_with):
    server = serve(file_with("/typo"))
    before = ids(server)
    server.use("look")
    wait_until(lambda: endpoint.to("/typo"))
    server.stop()
    execute(server.database, "DELETE FROM midcall_definitions WHERE name = 'file_webhooks'")
    edit(server, file_with("/fixed"))
    assert ids(server) == {"/fixed": before["/typo"]}
    wait_until(lambda: endpoint.to("/fixed"))
