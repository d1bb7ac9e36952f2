"""Stores that each version wrote with write_store.py still open whole. Their keys protect nothing else."""

import json

import pytest
from rig import ROOT, midcall
from stores import STORE, psql, restored

KEPT = sorted((ROOT / "tests/data").glob("store-*.json"))
assert KEPT


def known_part(value, expected):
    """Without the fields that later versions add."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return {key: known_part(field, expected[key]) for key, field in value.items() if key in expected}
    if isinstance(value, list) and isinstance(expected, list) and len(value) == len(expected):
        return list(map(known_part, value, expected))
    return value


def check(server, expected):
    tenant, runtime = server.client(expected["api_key"]), server.client(expected["token"])
    found = {"tenant": server.operator.get(f"/v1/tenants/{expected['tenant']['id']}")}
    found["answers"] = {path: tenant.get(f"/v1/{path}") for path in expected["answers"]}
    assert known_part(found, expected) == {part: expected[part] for part in found}

    paid = json.loads(runtime.invoke("open", "pay", {"card": "4242"})["output"])
    assert (paid["already_done"], paid["arguments"], paid["result"]) == (True, {"card": "4242"}, {"receipt": "R-1"})
    texted = runtime.invoke("open", "text")
    assert (texted["status"], texted["replayed"]) == ("unknown", True)
    tenant.send("POST", "/v1/calls/open/end")
    assert '"name":"report","status":"ok"' in runtime.http.get("/v1/calls/open/events").text


@pytest.mark.parametrize("kept", KEPT, ids=lambda kept: kept.stem)
def test_a_store_of_an_earlier_version_opens_whole(serve, tmp_path, kept):
    expected = json.loads(kept.read_text())
    with restored(kept, tmp_path) as database:
        env = {"MIDCALL_ENCRYPTION_KEY": expected["encryption_key"]}
        serve(database=database, env=env).stop()
        check(serve(database=database, env=env), expected)


@pytest.mark.skipif(STORE != "postgres", reason="runs with MIDCALL_TEST_STORE=postgres")
@pytest.mark.parametrize(("name", "nodes"), [("0.1.0", "nodes"), ("format-2", "midcall_nodes")])
def test_the_tables_are_not_changed_under_a_running_node_of_an_earlier_format(tmp_path, name, nodes):
    kept = ROOT / f"tests/data/store-{name}.json"
    tables = "SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_tables WHERE schemaname = 'public'"
    with restored(kept, tmp_path) as url:
        psql(url, f"INSERT INTO {nodes} VALUES (7, 7, {1 << 60})")
        before = psql(url, tables)
        env = {"MIDCALL_ENCRYPTION_KEY": json.loads(kept.read_text())["encryption_key"]}
        refused = midcall("serve", "--database", url, "--listen", "127.0.0.1:0", env=env, status=2)
        assert "stop" in refused.stderr
        assert psql(url, tables) == before
