"""The encryption key, and the commands that copy a store."""

import base64
import json
import sqlite3
import stat
from contextlib import closing

import pytest
from rig import ENCRYPTION_KEY, midcall, wait_until
from signatures import signers
from stores import STORE, empty_database, postgres_database, psql

OTHER_KEY = base64.b64encode(bytes(range(32))).decode()
NO_KEY = {"MIDCALL_ENCRYPTION_KEY": None}
LISTS = ("calls", "invocations", "deliveries", "tools", "agents", "webhooks", "keys", "settings")

only_sqlite = pytest.mark.skipif(STORE != "sqlite", reason="about SQLite's files")
only_postgres = pytest.mark.skipif(STORE != "postgres", reason="needs PostgreSQL")


def refused_start(database, key):
    env = {"MIDCALL_ENCRYPTION_KEY": key}
    return midcall(
        "serve", "--database", database, "--listen=127.0.0.1:0", "--exit-with-stdin", env=env, status=2
    ).stderr


class Business:
    """Fills a store, and checks that another server has all of it."""

    def __init__(self, server, endpoint):
        tenant, self.endpoint = server.new_tenant(), endpoint
        endpoint.answers["/book"] = {"code": "nul \0 and é"}
        book = {"name": "book", "url": f"{endpoint.url}/book", "secret": "s3cret"}
        once = {
            "effect": "once",
            "identity": [],
            "undone_by": [],
            "response_vars": [{"name": "c", "json_path": "code"}],
        }
        tenant.define({**book, **once})
        tenant.send("PUT", "/v1/agents/desk", {"tools": ["book"]})
        tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/events"})
        self.key, self.token = tenant.key, tenant.send("POST", "/v1/calls", {"id": "c", "agent": "desk"})["token"]
        tenant.invoke("c", "book")
        wait_until(lambda: tenant.get("/v1/deliveries", status="delivered")["data"])
        self.shown = [tenant.get(f"/v1/{path}") for path in LISTS]

    def is_whole_on(self, server):
        tenant = server.client(self.key)
        assert [tenant.get(f"/v1/{path}") for path in LISTS] == self.shown
        assert json.loads(server.client(self.token).invoke("c", "book")["output"])["already_done"]
        tenant.use("book")
        assert [signers(request, "s3cret") for request in self.endpoint.to("/book")] == [["s3cret"]] * 2


def test_only_the_store_s_key_opens_it_before_and_after_a_rotation(endpoint, serve):
    server = serve()
    business, rotate = Business(server, endpoint), ("rotate-key", "--database", server.database)
    keys = {"MIDCALL_ENCRYPTION_KEY": OTHER_KEY, "MIDCALL_NEW_ENCRYPTION_KEY": ENCRYPTION_KEY}
    assert "MIDCALL_ENCRYPTION_KEY" in midcall(*rotate, env=keys, status=2).stderr
    midcall(*rotate, env={"MIDCALL_ENCRYPTION_KEY": ENCRYPTION_KEY, "MIDCALL_NEW_ENCRYPTION_KEY": OTHER_KEY})
    server.start_call()
    server.stop()

    assert "not the one that this store was sealed with" in refused_start(server.database, ENCRYPTION_KEY)
    assert "set MIDCALL_ENCRYPTION_KEY" in refused_start(server.database, None)
    assert "32 bytes" in refused_start(server.database, "c2hvcnQ=")
    business.is_whole_on(serve(database=server.database, env={"MIDCALL_ENCRYPTION_KEY": OTHER_KEY}))


def sql(database, statement):
    if STORE != "sqlite":
        return psql(database, statement)
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement)


def test_a_rotation_with_no_node_running_keeps_later_data_from_the_old_key(endpoint, serve):
    server = serve()
    business, database = Business(server, endpoint), server.database
    server.stop()
    sql(database, "CREATE TABLE old_copy AS SELECT * FROM midcall_data_keys")
    keys = {"MIDCALL_ENCRYPTION_KEY": ENCRYPTION_KEY, "MIDCALL_NEW_ENCRYPTION_KEY": OTHER_KEY}
    assert "a new data key" in midcall("rotate-key", "--database", database, env=keys).stdout

    server = serve(database=database, env={"MIDCALL_ENCRYPTION_KEY": OTHER_KEY})
    business.is_whole_on(server)
    server.start_call(id="later", vars={"card": "MARK"})
    server.stop()
    server.restart()
    assert server.get("/v1/calls/later")["vars"] == {"card": "MARK"}
    server.stop()

    sql(database, "UPDATE midcall_data_keys SET sealed = (SELECT sealed FROM old_copy)")
    assert serve(database=database).http.get("/v1/calls/later").is_server_error


def test_each_rotation_gives_later_calls_tokens_that_the_old_key_cannot_make(serve):
    server, key, tokens = serve(), ENCRYPTION_KEY, {}
    database = server.database

    def opened_by_their_tokens():
        return [call for call, token in tokens.items() if server.client(token).http.get(tools_of(call)).is_success]

    def tools_of(call):
        return f"/v1/calls/{call}/tools"

    tokens["first"] = server.send("POST", "/v1/calls", {"id": "first"})["token"]
    for call, new_key in [("second", base64.b64encode(bytes(32)).decode()), ("third", OTHER_KEY)]:
        server.stop()
        sql(database, f"CREATE TABLE before_{call} AS SELECT * FROM midcall_data_keys")
        keys = {"MIDCALL_ENCRYPTION_KEY": key, "MIDCALL_NEW_ENCRYPTION_KEY": new_key}
        midcall("rotate-key", "--database", database, env=keys)
        server, old_key, key = serve(database=database, env={"MIDCALL_ENCRYPTION_KEY": new_key}), key, new_key
        tokens[call] = server.send("POST", "/v1/calls", {"id": call})["token"]
    assert opened_by_their_tokens() == ["first", "second", "third"]
    server.stop()

    # A call has one token, and a node that has only the old keys works out another.
    sql(database, "UPDATE midcall_data_keys SET sealed = (SELECT sealed FROM before_third)")
    server = serve(database=database, env={"MIDCALL_ENCRYPTION_KEY": old_key})
    assert opened_by_their_tokens() == ["first", "second"]
    assert server.client(tokens["third"]).http.get(tools_of("third")).status_code == 401


@only_sqlite
def test_a_generated_key_lives_in_a_private_file_and_rotates_there(endpoint, serve):
    server = serve(env=NO_KEY)
    business, key_file = Business(server, endpoint), server.database.with_suffix(".db.key")
    old_key = key_file.read_text()
    midcall("rotate-key", "--database", server.database, env=NO_KEY)
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in server.database.parent.iterdir()}
    assert modes == {f"midcall.db{ending}": 0o600 for ending in ("", "-wal", "-shm", ".key", ".lock")}
    server.stop()
    assert "not the one" in refused_start(server.database, old_key)
    server.restart()
    business.is_whole_on(server)


def test_a_backup_of_a_running_server_is_one_private_file_that_restores(endpoint, serve, tmp_path):
    server, backup = serve(), tmp_path / "backups" / "monday.db"
    business = Business(server, endpoint)
    backup.parent.mkdir()
    midcall("backup", backup, "--database", server.database)
    assert [(file, stat.S_IMODE(file.stat().st_mode)) for file in backup.parent.iterdir()] == [(backup, 0o600)]
    assert "exists" in midcall("backup", backup, "--database", server.database, status=2).stderr

    with empty_database(tmp_path) as restored:
        midcall("migrate", restored, "--database", backup)
        assert "already holds a store" in midcall("migrate", restored, "--database", backup, status=2).stderr
        business.is_whole_on(serve(database=restored))


def test_what_is_not_a_store_is_named_and_leaves_no_backup(tmp_path):
    with empty_database(tmp_path) as source:
        if STORE == "sqlite":
            assert "No such file" in midcall("backup", tmp_path / "copy", "--database", source, status=2).stderr
            source.touch()
        for command in (["backup", tmp_path / "copy"], ["rotate-key"]):
            keys = {"MIDCALL_ENCRYPTION_KEY": ENCRYPTION_KEY, "MIDCALL_NEW_ENCRYPTION_KEY": OTHER_KEY}
            assert "holds no store" in midcall(*command, "--database", source, env=keys, status=2).stderr
    assert list(tmp_path.glob("copy*")) == []


@only_sqlite
def test_a_backup_that_fails_part_way_leaves_no_file(serve, tmp_path):
    server = serve()
    server.stop()
    with closing(sqlite3.connect(server.database)) as database:
        database.execute("DROP TABLE midcall_stats")
    midcall("backup", tmp_path / "copy", "--database", server.database, status=2)
    assert list(tmp_path.glob("copy*")) == []


def test_a_store_that_is_being_served_is_not_moved(serve, tmp_path):
    assert "in use" in midcall("migrate", tmp_path / "moved.db", "--database", serve().database, status=2).stderr


@only_postgres
def test_a_sqlite_store_moves_into_postgresql_with_every_row(endpoint, serve, tmp_path):
    small = serve(database=tmp_path / "small.db", env=NO_KEY)
    business = Business(small, endpoint)
    small.stop()
    with postgres_database() as url, closing(sqlite3.connect(small.database)) as source:
        midcall("migrate", url, "--database", small.database)
        for (table,) in source.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            count = f"SELECT count(*) FROM {table}"
            assert int(psql(url, count)) == source.execute(count).fetchone()[0], table
        key = (tmp_path / "small.db.key").read_text()
        business.is_whole_on(serve(database=url, env={"MIDCALL_ENCRYPTION_KEY": key}))
