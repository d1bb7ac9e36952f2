"""What the framework adapters share."""

import time

# The frameworks drop an interrupted tool's result, but an action that was sent runs to its end.
INTERRUPTED = (
    "The caller interrupted before {name} answered. If it changes anything, it may still have taken effect: do not "
    "claim that it succeeded or that it failed. To learn the outcome, call it again with the same arguments; it will "
    "not be done twice."
)


class Echoes:
    """Tools that run in parallel often have the same line, which should be heard once."""

    _WITHIN_SECONDS = 1.0

    def __init__(self) -> None:
        self._text: str | None = None
        self._at = 0.0

    def is_echo(self, text: str) -> bool:
        now = time.monotonic()
        if text == self._text and now - self._at < self._WITHIN_SECONDS:
            return True
        self._text, self._at = text, now
        return False
