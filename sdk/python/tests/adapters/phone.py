"""A phone call to any adapter's agent, seen from the caller's and the model's side."""

import asyncio

from models import ENDLESS, SocketModel, Use
from waiting import until

# Each is a framework and a kind of model.
RUNTIMES = [
    *("pipecat/text", "pipecat/openai", "pipecat/gemini", "flows/text", "flows/openai"),
    *("livekit/text", "livekit/openai", "livekit/gemini"),
    *("livekit-js/text", "livekit-js/openai", "livekit-js/gemini", "openai-agents-js/openai"),
]
# What a caller's words, or the silence before them, take. An agent must keep up with that.
PAUSE_TICKS = 15
TICK = 0.01


def use(name, slot=None):
    """A step in which the model asks for one tool. Add steps together to ask for several."""
    return [Use(name, {} if slot is None else {"slot": slot})]


class Phone:
    def __init__(self, agent, model):
        self.agent, self.model = agent, model
        self.is_speech_to_speech = isinstance(model, SocketModel)
        self._listener = model if self.is_speech_to_speech else agent
        self.is_up = False

    async def answer(self, call, *steps, **options):
        """The agent picks up, and its model plays `steps` or else greets the caller."""
        self.model.script += steps
        await self.agent.start(call, **options)
        self.is_up = True
        await until(lambda: self.model.said or self.model.tool_call_ids or self.agent.errors)
        await self.pause()

    async def say(self, words, *steps):
        """The caller speaks, and the model begins on `steps`."""
        await self._listener.caller_begins()
        await self.pause()
        self.model.script[:] = steps
        await self._listener.caller_ends(words)

    async def exchange(self, words, *steps):
        """The caller speaks, the model plays all of `steps`, and the agent falls silent or speaks without end."""
        await self.say(words, *steps)
        await until(lambda: not self.model.script)
        await self.pause()

    async def has_said(self, words):
        """Waits until the agent has begun to say this, by its model or by its voice."""
        await until(lambda: words in "".join([*self.agent.spoken, *self.model.said]))
        await self.pause()
        if ENDLESS not in words:
            await self.pause()

    async def pause(self):
        """Lets a moment pass in which the agent runs. A stall of either side, however long, counts as one tick."""
        for _ in range(PAUSE_TICKS):
            await asyncio.sleep(TICK)
            await self.agent.catch_up()

    def knows(self):
        """All that the model had been given when it last ran, without JSON's quoting and spacing."""
        text = "\n".join(map(str, self.model.given[: self.model.given_at_last_run]))
        return text.replace("\\", "").replace('"', "").replace(": ", ":")

    async def hang_up(self):
        if self.is_up:
            self.is_up = False
            await self.agent.hang_up()
