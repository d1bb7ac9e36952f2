"""Callers who each want every job done once, and who keep asking until they are told how it went."""

import asyncio
import itertools
import random
import uuid
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from rig import ADMIN_KEY, TIMEOUT

from load.business import FATES

ONCE = ("book", "reserve")


@dataclass(slots=True)
class Job:
    number: int
    tool: str
    fate: str
    results: list = field(default_factory=list)


@dataclass(slots=True)
class Call:
    id: str
    key: str
    jobs: list = field(default_factory=list)


class Callers:
    def __init__(self, session, nodes, seed):
        self.calls = []
        self._session, self._nodes, self._random = session, nodes, random.Random(seed)
        self._keys, self._numbers, self._stopping = [], itertools.count(), False

    async def request(self, method, path, key, body=None, timeout=TIMEOUT):
        """One try at any node. None where a runtime would have no answer: a dead node, a 503 or a hang-up."""
        server = self._random.choice(self._nodes).server
        with suppress(aiohttp.ClientError, TimeoutError):
            if server:
                headers = {"Authorization": f"Bearer {key}"}
                async with (
                    asyncio.timeout(timeout),
                    self._session.request(method, server.url + path, json=body, headers=headers) as response,
                ):
                    answer = await response.json()
                    assert response.status in (200, 201, 503), (method, path, response.status, answer)
                    if response.status != 503:
                        return answer
        await asyncio.sleep(0.02)
        return None

    async def insist(self, method, path, key, body=None):
        async with asyncio.timeout(4 * TIMEOUT):
            while (answer := await self.request(method, path, key, body)) is None:
                pass
        return answer

    async def add_tenants(self, count, tools):
        for number in range(count):
            tenant = await self.insist("POST", "/v1/tenants", ADMIN_KEY, {"name": f"tenant {number}"})
            await self.insist("PUT", "/v1/tools", tenant["api_key"], {"tools": tools})
            self._keys.append(tenant["api_key"])

    @asynccontextmanager
    async def calling(self, lines, pause=0):
        """That many calls at a time, with a mean `pause` between jobs. On the way out, they finish their jobs."""
        async with asyncio.TaskGroup() as group:
            for _ in range(lines):
                group.create_task(self._line(pause))
            yield
            self._stopping = True

    async def _line(self, pause):
        while not self._stopping:
            key = self._random.choice(self._keys)
            call = Call((await self.insist("POST", "/v1/calls", key, {}))["id"], key)
            self.calls.append(call)
            for tool in ["register", *self._random.choices(["look", "charge", *ONCE], k=7)]:
                await asyncio.sleep(self._random.uniform(0, 2 * pause))
                fate = self._random.choices(list(FATES), list(FATES.values()))[0]
                call.jobs.append(job := Job(next(self._numbers), tool, fate))
                await self._do(call, job)
                if self._stopping:
                    break
            await self.insist("POST", f"/v1/calls/{call.id}/end", key)

    async def _do(self, call, job):
        manner = self._random.random()
        if manner < 0.1:
            # Two at once. Only `once` tells two requests with different ids from two jobs.
            shared = None if job.tool in ONCE else uuid.uuid4().hex
            await asyncio.gather(self._ask(call, job, shared), self._ask(call, job, shared))
        else:
            await self._ask(call, job, hangs_up_after=self._random.uniform(0, 0.03) if manner < 0.2 else TIMEOUT)
            if manner > 0.9 and job.tool in ONCE and job.results[0]["status"] != "error":
                await self._ask(call, job)

    async def _ask(self, call, job, fixed_id=None, hangs_up_after=TIMEOUT):
        path, timeout = f"/v1/calls/{call.id}", hangs_up_after
        body = {"name": job.tool, "arguments": {"job": job.number, "fate": job.fate}}
        body["tool_call_id"] = fixed_id or uuid.uuid4().hex
        async with asyncio.timeout(4 * TIMEOUT):
            while (result := await self.request("POST", f"{path}/invoke", call.key, body, timeout)) is None:
                timeout = TIMEOUT
                # Either the runtime tries again, or it gives up and the model asks afresh.
                if not fixed_id and self._random.random() < 0.5:
                    if job.tool not in ONCE:
                        await self.insist("POST", f"{path}/cancel", call.key, {"tool_call_id": body["tool_call_id"]})
                    body["tool_call_id"] = uuid.uuid4().hex
        job.results.append({key: result[key] for key in ("id", "status", "vars", "replayed", "output")})


@asynccontextmanager
async def open_callers(nodes, business, tenants, seed=1):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        callers = Callers(session, nodes, seed)
        await callers.add_tenants(tenants, business.tools())
        yield callers
