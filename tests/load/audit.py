"""Compares what callers were told, what the log says and what the business really did."""

import asyncio
from collections import Counter

from rig import PATIENCE

FAULTS = ("doubled", "lost", "false_errors", "false_oks", "unlogged")


class Audit:
    def __init__(self):
        self.faults = {kind: [] for kind in FAULTS}
        self.counts = Counter()

    def figures(self):
        return {**self.counts, **{kind: len(found) for kind, found in self.faults.items()}}

    def found(self):
        return {kind: found[:3] for kind, found in self.faults.items() if found}

    def check(self, job, acts, entries, variables):
        own = {entry["id"]: entry for entry in entries if entry["arguments"]["job"] == job.number}
        ran = [entry for entry in own.values() if not entry["replayed"]]
        told = {result["status"] for result in job.results}
        self.counts.update(["actions", *(f"told_{status}" for status in told)])
        self.counts["interrupted"] += sum((entry["error"] or {}).get("code") == "interrupted" for entry in ran)
        self.counts["replays"] += sum(result["replayed"] for result in job.results)
        verdicts = {
            "doubled": acts > 1,
            "lost": not all(is_kept(result, own.get(result["id"]), variables) for result in job.results),
            "false_errors": acts and (told == {"error"} or {entry["status"] for entry in ran} == {"error"}),
            "false_oks": not acts and "ok" in told,
            "unlogged": acts and not ran,
        }
        for kind in filter(verdicts.get, verdicts):
            self.faults[kind].append((job, acts, list(own.values())))


def is_kept(result, entry, variables):
    if result["status"] == "unknown":
        return entry is not None
    same_output = result["replayed"] or (entry and entry["output"] == result["output"])
    return entry and entry["status"] == result["status"] and same_output and result["vars"].items() <= variables.items()


async def audit(callers, business):
    """Reads every call back. An action that stays `pending` is a failure of its own."""
    books = Audit()
    for call in callers.calls:
        async with asyncio.timeout(PATIENCE):
            while True:
                entries = (await callers.insist("GET", f"/v1/invocations?limit=200&call_id={call.id}", call.key))[
                    "data"
                ]
                if all(entry["status"] != "pending" for entry in entries):
                    break
                await asyncio.sleep(0.2)
        variables = (await callers.insist("GET", f"/v1/calls/{call.id}", call.key))["vars"]
        entries = [entry for entry in entries if entry["arguments"]]
        books.counts.update(calls=1, jobs=len(call.jobs))
        for job in call.jobs:
            if job.tool != "look":
                books.check(job, business.acts[job.number], entries, variables)
    return books
