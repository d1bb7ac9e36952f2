"""What the model has yet to be told. Each notice is taken from here once."""

import asyncio
from dataclasses import dataclass

from .. import _notices
from .._types import CallEvent, MidcallError, Result

# An action can end twice: `unknown`, and then as it was settled.
Ending = tuple[str | None, str]


@dataclass(frozen=True)
class Entry:
    """A notice. One that reports an `ending` deserves a reply from the model."""

    notice: _notices.Notice
    ending: Ending | None = None


class Inbox:
    """An outcome comes on the event stream and again in `meanwhile`, in either order. This keeps the first."""

    def __init__(self) -> None:
        self.has_entries = asyncio.Event()
        self._entries: list[Entry] = []
        self._known: set[Ending] = set()
        self._awaited: dict[str | None, Result] = {}
        # A background result can overtake its own `pending`, or belong to another user of the call.
        self._unclaimed: dict[str | None, Result] = {}

    def add(self, *entries: Entry) -> None:
        """Queues notices, or puts back those that did not reach the model."""
        self._entries += entries
        if self._entries:
            self.has_entries.set()

    def take(self) -> list[Entry]:
        """Empties the queue."""
        entries, self._entries = self._entries, []
        self.has_entries.clear()
        return entries

    def receive(self, event: CallEvent) -> None:
        """Takes in an event of the call's stream."""
        result = event.result
        if event.kind == "outcome":
            self._add_outcome(result)
        elif self._awaited.pop(result.id, None):
            self._add_once(result, _notices.finished(result))
        else:
            self._unclaimed[result.id] = result

    def mark_seen(self, result: Result) -> None:
        """The model is getting this result directly."""
        self._known.add(_ending(result))
        self.add(*[entry for entry in self.take() if entry.ending != _ending(result)])
        for outcome in result.meanwhile:
            self._add_outcome(outcome)
        if result.status == "pending":
            self._awaited[result.id] = result
            if finished := self._unclaimed.pop(result.id, None):
                self.receive(CallEvent("result", finished))

    def mark_unseen(self, result: Result) -> None:
        """The model did not get this result after all, so its outcome will be news."""
        self._known.discard(_ending(result))

    def give_up(self, error: MidcallError) -> None:
        """The stream is lost for good, so the background results that are awaited end `unknown`."""
        error.in_doubt = True
        while self._awaited:
            _, pending = self._awaited.popitem()
            unknown = Result._in_place_of(error, pending.call_id, pending.tool_call_id, pending.name)
            self.add(Entry(_notices.finished(unknown), _ending(unknown)))

    def _add_outcome(self, result: Result) -> None:
        is_withdrawn_question = result.error is not None and result.error.code == "needs_confirmation"
        if not is_withdrawn_question:
            self._add_once(result, _notices.outcome(result))

    def _add_once(self, result: Result, notice: _notices.Notice) -> None:
        if _ending(result) not in self._known:
            self._known.add(_ending(result))
            self.add(Entry(notice, _ending(result)))


def _ending(result: Result) -> Ending:
    return result.id, result.status
