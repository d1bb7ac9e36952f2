"""The TypeScript adapters' agents. They all run in one Node process, and take their orders as lines of JSON."""

import asyncio
import json
import os
import subprocess
import threading

from rig import ROOT, TIMEOUT


class NodeProcess:
    def __init__(self, authority):
        self._process = subprocess.Popen(
            ["node", ROOT / "sdk/node/test/agents.js"],
            env={**os.environ, "NODE_EXTRA_CA_CERTS": str(authority)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.spoken, self.errors = [], []
        self._done = threading.Semaphore(0)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self._process.stdout:
            match json.loads(line):
                case {"spoken": words}:
                    self.spoken.append(words)
                case {"error": error} | {"level": 50, "msg": error}:
                    self.errors.append(error)
                case {"done": True}:
                    self._done.release()

    async def order(self, method, *arguments):
        print(json.dumps({"method": method, "arguments": arguments}), file=self._process.stdin, flush=True)
        assert await asyncio.to_thread(self._done.acquire, timeout=2 * TIMEOUT), f"{method} did not return"

    def close(self):
        self._process.kill()
        self._process.wait()


class NodeAgent:
    def __init__(self, process, framework, provider, url):
        self._process = process
        self._settings = {"framework": framework, "provider": provider, "url": url}
        self.spoken = process.spoken = []
        self.errors = process.errors = []

    async def start(self, call, *, only=None, wrapped=(), end_call=True):
        server = call._connection._server
        midcall = {"url": server.url, "key": server.key, "retryForMs": 1000}
        options = {"only": only, "wrapped": wrapped, "endCall": end_call}
        await self._process.order("start", self._settings, midcall, call.id, options)

    async def start_as_documented(self, server):
        await self._process.order("startAsDocumented", self._settings, {"url": server.url, "key": server.key})

    async def catch_up(self):
        await self._process.order("catchUp")

    async def caller_begins(self):
        await self._process.order("callerBegins")

    async def caller_ends(self, text):
        await self._process.order("callerEnds", text)

    async def hand_off(self):
        await self._process.order("handOff")

    async def hang_up(self):
        await self._process.order("hangUp")
