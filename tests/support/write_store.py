"""Run by hand for each new format, to write a store for later versions to open. A released one is never rewritten."""

import gzip
import json
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from rig import ENCRYPTION_KEY, ROOT, Endpoint, Server, midcall, wait_until
from stores import postgres_database

LISTS = ("settings", "tools", "agents", "webhooks", "keys", "calls", "invocations", "deliveries")
CARD = {"type": "object", "properties": {"card": {"type": "string"}}}
NEVER = 1 << 60


def fill(server, endpoint):
    tenant = server.new_tenant(name="Bakery")
    server.operator.send("PATCH", f"/v1/tenants/{tenant.id}", {"limits": {"in_flight": 90}})
    endpoint.answers |= {"/pay": {"receipt": "R-1"}, "/text": (500, "lost"), "/token": {"access_token": "a"}}
    endpoint.answers["/token"] |= {"token_type": "Bearer", "refresh_token": "the-second"}
    oauth = {"type": "oauth2", "token_url": f"{endpoint.url}/token", "client_id": "c", "refresh_token": "the-first"}
    once = {"effect": "once", "identity": ["card"], "undone_by": [], "sensitive": ["card"], "parameters": CARD}
    tools = {
        "pay": {**once, "secret": "the-old-secret", "response_vars": [{"name": "receipt", "json_path": "receipt"}]},
        "text": {},
        "report": {"execution": {"background": True}},
        "hours": {"method": "GET", "auth": {**oauth, "client_secret": "s"}},
    }
    tenant.send("PATCH", "/v1/settings", {"retention_days": 3650, "secrets": {"crm": "a-named-secret"}})
    tenant.define(*({"name": name, "url": f"{endpoint.url}/{name}", **fields} for name, fields in tools.items()))
    tenant.send("PUT", "/v1/tools/pay", {**tenant.get("/v1/tools/pay"), "secret": "the-new-secret"})
    tenant.send("PUT", "/v1/agents/desk", {"tools": list(tools), "vars": {"shop": "north"}})
    burst = [{"id": f"t{n}", "function": {"name": "hours", "arguments": "{}"}} for n in range(24)]
    tenant.send("POST", f"/v1/calls/{tenant.start_call(id='busy')}/invoke", burst, format="openai-chat")
    tenant.send("POST", "/v1/calls/busy/end")
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/events", "secret": "an-events-secret"})

    call = tenant.send("POST", "/v1/calls", {"id": "open", "agent": "desk", "from_number": "+15550100"})
    for name in ("pay", "pay", "text", "report", "hours"):
        tenant.invoke("open", name, {"card": "4242"})
    tenant.send("POST", f"/v1/invocations/{tenant.use('text', id='ended')['id']}/settle", {"status": "error"})
    tenant.send("POST", "/v1/calls/ended/end")
    wait_until(lambda: len(tenant.get("/v1/deliveries", status="delivered")["data"]) == 6)
    return {
        "encryption_key": ENCRYPTION_KEY,
        "api_key": tenant.key,
        "token": call["token"],
        "tenant": server.operator.get(f"/v1/tenants/{tenant.id}"),
        "answers": {path: tenant.get(f"/v1/{path}") for path in LISTS},
    }


def main():
    # No test allows this address, so a later version never dials the ports that are stored.
    with tempfile.TemporaryDirectory() as folder, Endpoint("127.0.0.3") as endpoint:
        database = Path(folder) / "midcall.db"
        with closing(Server(None, database, ["--allow", "127.0.0.3"])) as server:
            expected = fill(server, endpoint)
            server.stop()
        # Otherwise the open call would be ended as idle the moment that the store is served again.
        with closing(sqlite3.connect(database, isolation_level=None)) as connection:
            connection.execute("UPDATE midcall_calls SET due_at = ?", [NEVER])
            (store_format,) = connection.execute("SELECT max(version) FROM midcall_migrations").fetchone()
        name = ROOT / "tests/data" / f"store-format-{store_format}"
        Path(f"{name}.db.gz").write_bytes(gzip.compress(database.read_bytes(), mtime=0))
        with postgres_database() as url:
            midcall("migrate", url, "--database", database)
            dump = subprocess.check_output(["pg_dump", "--no-owner", "--no-privileges", url])
        # Comments name the server's build, and an older psql does not know `\restrict`.
        dump = re.sub(rb"(?m)^(--|\\(un)?restrict).*\n", b"", dump)
        Path(f"{name}.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
    Path(f"{name}.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
