"""Compares what callers were told, what the log says and what the business really did."""

import asyncio
import time
from collections import Counter

from rig import TIMEOUT

FAULTS = ("doubled", "lost", "false_errors", "false_oks", "unlogged", "unreconciled")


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
        self.counts["reconciled"] += sum(entry["settled_by"] == "reconcile" for entry in ran)
        self.counts["replays"] += sum(result["replayed"] for result in job.results)
        verdicts = {
            "doubled": acts > 1,
            "lost": not all(is_kept(result, own.get(result["id"]), variables) for result in job.results),
            "false_errors": acts and (told == {"error"} or {entry["status"] for entry in ran} == {"error"}),
            "false_oks": not acts and "ok" in told,
            "unlogged": acts and not ran,
            "unreconciled": any(is_unreconciled(entry, acts) for entry in ran),
        }
        for kind in filter(verdicts.get, verdicts):
            self.faults[kind].append((job, acts, list(own.values())))


def is_unreconciled(entry, acts):
    return acts and entry["name"] == "reserve" and entry["status"] == "unknown" and not entry["replayed"]


def is_kept(result, entry, variables):
    if result["status"] == "unknown":
        return entry is not None
    same_output = result["replayed"] or (entry and entry["output"] == result["output"])
    return entry and entry["status"] == result["status"] and same_output and result["vars"].items() <= variables.items()


async def settled_entries(callers, business, call):
    """The call's log, once nothing in it is `pending` and `reconcile` has had its time."""
    give_up_at = time.monotonic() + TIMEOUT
    while True:
        page = await callers.insist("GET", f"/v1/invocations?limit=200&call_id={call.id}", call.key)
        entries = [entry for entry in page["data"] if entry["arguments"] and entry["name"] != "records"]
        is_pending = any(entry["status"] == "pending" for entry in page["data"])
        may_be_found = any(is_unreconciled(entry, business.acts[entry["arguments"]["job"]]) for entry in entries)
        if time.monotonic() > give_up_at or not (is_pending or may_be_found):
            assert not is_pending, page["data"]
            return entries
        await asyncio.sleep(0.2)


async def audit(callers, business):
    """Reads every call back. An action that stays `pending` is a failure of its own."""
    books = Audit()
    for call in callers.calls:
        entries = await settled_entries(callers, business, call)
        variables = (await callers.insist("GET", f"/v1/calls/{call.id}", call.key))["vars"]
        books.counts.update(calls=1, jobs=len(call.jobs))
        for job in call.jobs:
            if job.tool != "look":
                books.check(job, business.acts[job.number], entries, variables)
    return books
