"""Empty databases, in the store that MIDCALL_TEST_STORE names: `sqlite` (the default) or `postgres`."""

import gzip
import os
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

STORE = os.environ.get("MIDCALL_TEST_STORE", "sqlite")
assert STORE in ("sqlite", "postgres"), "MIDCALL_TEST_STORE must be sqlite or postgres"


def psql(url, statement):
    done = subprocess.run(["psql", "-XAt", "-c", statement, url], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextmanager
def postgres_database():
    """The URL of a new database, which is dropped afterwards."""
    server = os.environ.get("MIDCALL_TEST_POSTGRES")
    assert server, "set MIDCALL_TEST_POSTGRES to the URL of a PostgreSQL user that may create databases"
    name = f"midcall_test_{uuid.uuid4().hex}"
    psql(server, f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
    finally:
        psql(server, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def empty_database(folder):
    if STORE == "postgres":
        with postgres_database() as url:
            yield url
    else:
        yield folder / "midcall.db"


def stored_bytes(database):
    """All that someone who took the files, or a dump, would have."""
    if isinstance(database, Path):
        return b"".join(file.read_bytes() for file in database.parent.glob(f"{database.name}*"))
    return subprocess.check_output(["pg_dump", database], env={**os.environ, "PGOPTIONS": "-c bytea_output=escape"})


@contextmanager
def restored(kept, folder):
    """The store as its version left it, in the kind of database under test."""
    if STORE == "sqlite":
        (folder / "earlier.db").write_bytes(gzip.decompress(kept.with_suffix(".db.gz").read_bytes()))
        yield folder / "earlier.db"
        return
    with postgres_database() as url:
        dump = gzip.decompress(kept.with_suffix(".sql.gz").read_bytes())
        subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", url], input=dump, check=True, stdout=subprocess.DEVNULL)
        yield url
