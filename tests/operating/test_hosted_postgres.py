"""PostgreSQL as hosts offer it: their certificates, their poolers, their grants, and a database shared with others."""

import os
import shutil
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from load.fleet import own_postgres
from rig import ENCRYPTION_KEY, free_port, midcall, wait_until
from stores import STORE, postgres_database, psql

pytestmark = pytest.mark.skipif(STORE != "postgres", reason="runs with MIDCALL_TEST_STORE=postgres")


def certify(folder, name, common_name, signer=None):
    """Writes `name`.pem and `name`.key, with no host among the certificate's alternative names."""
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={common_name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    if signer:
        command += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    shutil.chown(folder / f"{name}.key", folder.stat().st_uid)


@contextmanager
def postgres_with_tls(certificate, login="trust"):
    """Gives its URL, and the folder of the certificates."""
    with own_postgres() as postgres:
        folder, port = Path(postgres.folder), free_port()
        certify(folder, "ca", "a host's authority")
        certify(folder, "other", "another authority")
        certify(folder, "instance", "project:instance", signer="ca")
        certify(folder, "client", "midcall", signer="ca")
        certify(folder, "self-signed", "localhost")
        (folder / "data/pg_hba.conf").write_text(f"local all all trust\nhostssl all all 127.0.0.1/32 {login}\n")
        postgres.crash()
        settings = [f"ssl_cert_file={folder}/{certificate}.pem", f"ssl_key_file={folder}/{certificate}.key"]
        postgres.start(port, *settings, f"ssl_ca_file={folder}/ca.pem", "ssl=on")
        yield f"postgres://midcall@127.0.0.1:{port}/postgres", folder


def refusal_to_start(url):
    command = ["serve", "--database", url, "--listen", "127.0.0.1:0", "--exit-with-stdin"]
    return midcall(*command, env={"MIDCALL_ENCRYPTION_KEY": ENCRYPTION_KEY}, status=2).stderr


def works(serve, url):
    node = serve(database=url)
    node.start_call()
    node.stop()


def test_verify_ca_takes_a_certificate_that_names_no_host(serve):
    with postgres_with_tls("instance") as (url, folder):
        works(serve, f"{url}?sslmode=verify-ca&sslrootcert={folder}/ca.pem")
        assert "certificate" in refusal_to_start(f"{url}?sslmode=verify-full&sslrootcert={folder}/ca.pem")
        assert "certificate" in refusal_to_start(f"{url}?sslmode=verify-ca&sslrootcert={folder}/other.pem")
        assert "certificate" in refusal_to_start(f"{url}?sslmode=verify-ca")


def test_a_self_signed_certificate_is_its_own_root(serve):
    with postgres_with_tls("self-signed") as (url, folder):
        works(serve, f"{url}?sslmode=verify-full&sslrootcert={folder}/self-signed.pem")
        assert "certificate" in refusal_to_start(f"{url}?sslmode=verify-ca&sslrootcert={folder}/other.pem")


def test_a_client_certificate_logs_in(serve):
    with postgres_with_tls("instance", login="cert") as (url, folder):
        url += f"?sslmode=verify-ca&sslrootcert={folder}/ca.pem"
        works(serve, f"{url}&sslcert={folder}/client.pem&sslkey={folder}/client.key")
        assert "client certificate" in refusal_to_start(url)
        assert "go together" in refusal_to_start(f"{url}&sslcert={folder}/client.pem")


@contextmanager
def pgbouncer(mode):
    with own_postgres() as postgres:
        folder, port = Path(postgres.folder), free_port()
        (folder / "users").write_text('"midcall" ""\n')
        settings = f"listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\npool_mode={mode}\n"
        settings += f"auth_type=trust\nauth_file={folder}/users\n"
        (folder / "pool.ini").write_text(f"[databases]\n*=host={folder}\n[pgbouncer]\n{settings}")
        url = f"postgres://midcall@127.0.0.1:{port}/postgres"
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        with subprocess.Popen([program, "-q", folder / "pool.ini"], user=postgres.user) as pooler:
            try:
                wait_until(lambda: subprocess.run(["pg_isready", "-qd", url]).returncode == 0)
                yield url
            finally:
                pooler.kill()


def test_a_pool_in_transaction_mode_is_refused_at_start_and_one_in_session_mode_works(serve):
    with pgbouncer("transaction") as url:
        assert "session mode" in refusal_to_start(url)
    with pgbouncer("session") as url:
        works(serve, url)


def test_a_hosts_public_role_gets_nothing_and_an_applications_tables_are_left_alone(serve):
    role, server = f"anon_{uuid.uuid4().hex}", os.environ["MIDCALL_TEST_POSTGRES"]
    psql(server, f"CREATE ROLE {role}")
    try:
        with postgres_database() as url:
            psql(url, f"ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO {role}")
            psql(url, "CREATE TABLE migrations AS SELECT 1 AS version; CREATE TABLE calls AS SELECT 'theirs' AS note")
            works(serve, url)
            may_use = f"has_table_privilege('{role}', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')"
            tables = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
            assert psql(url, f"{tables} AND {may_use} ORDER BY 1").split() == ["calls", "migrations"]
            psql(url, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
            assert psql(url, f"SET ROLE {role}; SELECT count(*) FROM midcall_calls").split()[-1] == "0"
            assert psql(url, "SELECT version, note FROM migrations, calls") == "1|theirs"
    finally:
        psql(server, f"DROP ROLE {role}")
