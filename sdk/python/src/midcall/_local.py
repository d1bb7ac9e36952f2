"""One `midcall serve` for every process on the machine that names the same tools file.

The server's standard input is a named pipe, and it exits when that closes. Each client holds the pipe open for writing,
so the server lives exactly as long as its last client, however the clients die. The pipe has a reader only while a
server runs, which is how a client knows whether to start one.
"""

import asyncio
import contextlib
import errno
import fcntl
import http.client
import importlib.metadata
import json
import os
import secrets
import subprocess
import threading
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from ._types import MidcallError

_READY = "midcall listening on "
# How long to wait for a server that is finishing its last actions before it makes way.
_START_TIMEOUT = 30


class LocalServer:
    url: str

    def __init__(
        self, tools: str | os.PathLike[str], allow: Sequence[str], state_dir: str | os.PathLike[str] | None
    ) -> None:
        if isinstance(allow, str):
            raise TypeError("`allow` is a list of addresses, not one")
        # Not resolved: a mounted file is a link whose target changes.
        file = Path(tools).absolute()
        if not file.is_file():
            raise MidcallError("start_failed", f"there is no tools file at {file}")
        self._flags = ["--tools", str(file), *(f"--allow={address}" for address in sorted(allow))]
        self._folder = Path(state_dir).absolute() if state_dir else file.parent / ".midcall" / file.name
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._pipe = self._folder / "clients"
        self._record = self._folder / "server.json"
        self._hold: weakref.finalize[[int], LocalServer] | None = None
        self._join_or_start(_START_TIMEOUT)

    async def revive(self) -> None:
        try:
            await asyncio.to_thread(self._join_or_start, 0)
        except OSError as error:
            raise MidcallError("start_failed", str(error)) from error

    def _join_or_start(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._prepare_folder()
            while self._hold_pipe():
                record = json.loads(self._record.read_text())
                if record["url"] and _is_ready(record["url"]):
                    if record["flags"] != self._flags:
                        running = " ".join(record["flags"])
                        raise MidcallError("start_failed", f"{self._folder} is in use by a midcall with {running}")
                    self.url = record["url"]
                    return
                # Let go, or a server whose starter died before learning its address would never exit.
                if not record["url"] and self._hold:
                    self._hold()
                if time.monotonic() >= deadline:
                    raise MidcallError("start_failed", f"midcall is running but not ready: see {self._folder}")
                time.sleep(0.05)
            self._start()

    def _prepare_folder(self) -> None:
        key_file = self._folder / "key"
        if not self._pipe.exists():
            (self._folder / ".gitignore").write_text("*\n")
            with open(key_file, "w", opener=_private) as file:
                file.write(secrets.token_urlsafe(32))
            os.mkfifo(self._pipe, 0o600)
        self.key = key_file.read_text()

    def _hold_pipe(self) -> bool:
        """Becomes one of the pipe's writers. False if it has no reader."""
        try:
            writer = os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return False
            raise
        earlier, self._hold = self._hold, weakref.finalize(self, os.close, writer)
        if earlier:
            earlier()
        return True

    def _start(self) -> None:
        command = [_binary(), "serve", *self._flags, "--listen=127.0.0.1:0", "--exit-with-stdin"]
        self._record.write_text(json.dumps({"url": None, "flags": self._flags}))
        with (
            os.fdopen(os.open(self._pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader,
            open(self._folder / "server.log", "a+", opener=_private) as log,
        ):
            self._hold_pipe()
            os.set_blocking(reader.fileno(), True)
            start_of_log = log.tell()
            process = subprocess.Popen(
                [*command, f"--database={self._folder / 'midcall.db'}"],
                stdin=reader,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "MIDCALL_API_KEY": self.key},
                # Ctrl-C reaches the workers, which need the server while they drain.
                start_new_session=True,
            )
            assert process.stdout
            with process.stdout:
                line = process.stdout.readline().decode()
            if not line.startswith(_READY):
                process.wait()
                log.seek(start_of_log)
                raise MidcallError("start_failed", log.read().strip())
        threading.Thread(target=process.wait, name="midcall-reaper", daemon=True).start()
        self.url = line.removeprefix(_READY).strip()
        self._record.write_text(json.dumps({"url": self.url, "flags": self._flags}))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _is_ready(url: str) -> bool:
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=2)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


def _binary() -> str:
    """The program in this package's wheel, unless `MIDCALL_BIN` names another."""
    if chosen := os.environ.get("MIDCALL_BIN"):
        return chosen
    for package in importlib.metadata.distributions(name="midcall"):
        for file in package.files or ():
            if file.name == "midcall":
                return str(file.locate())
    raise MidcallError("start_failed", "this copy of the package has no midcall program: set MIDCALL_BIN")
