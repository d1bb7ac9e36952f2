"""Nodes that can be killed, and a PostgreSQL server that can be restarted."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from rig import TIMEOUT, Server, wait_until


class Node:
    """`server` is None while it is down. Each life has a new port, since another program may take the old one."""

    def __init__(self, database):
        self.database = database
        self.server = Server(None, database)
        self.kills = 0

    async def kill_and_restart(self, down_for=0):
        self.close()
        self.kills += 1
        await asyncio.sleep(down_for)
        self.server = await asyncio.to_thread(Server, None, self.database)

    def close(self):
        server, self.server = self.server, None
        if server:
            server.close()


class Postgres:
    """Listens on a socket in its own folder."""

    def __init__(self, folder):
        self.folder = folder
        self.url = f"postgres:///postgres?user=midcall&host={folder}"
        self.restarts = 0
        self._programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        self._how = {"user": self.user, "cwd": folder, "stdout": subprocess.DEVNULL}
        if self.user:
            shutil.chown(folder, self.user)
        subprocess.run([self._programs / "initdb", "-NU", "midcall", "-A", "trust", "data"], check=True, **self._how)
        self.start()

    def start(self, port=None, *settings):
        """With a `port`, it listens on loopback too."""
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1" if port else "", "-k", self.folder]
        command += ["-p", str(port or 5432), *(f"--{setting}" for setting in settings)]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._how)
        is_ready = [self._programs / "pg_isready", "-qd", f"{self.url}&port={port or 5432}"]
        wait_until(lambda: subprocess.run(is_ready).returncode == 0)

    def crash(self):
        """An immediate shutdown, after which it recovers from its write-ahead log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(TIMEOUT)

    async def crash_and_restart(self, down_for=0):
        await asyncio.to_thread(self.crash)
        self.restarts += 1
        await asyncio.sleep(down_for)
        await asyncio.to_thread(self.start)


@contextmanager
def own_postgres():
    with tempfile.TemporaryDirectory(prefix="midcall-postgres-") as folder:
        postgres = Postgres(folder)
        try:
            yield postgres
        finally:
            postgres.crash()
