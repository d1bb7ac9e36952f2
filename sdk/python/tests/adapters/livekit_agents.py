"""LiveKit sessions with real models, and text in place of sound."""

import asyncio

from google.genai.types import HttpOptions
from livekit.agents import Agent, AgentSession
from livekit.agents.utils import http_context
from livekit.plugins import google, openai
from models import ENDLESS
from wrappers import tool_options

from midcall.livekit import toolset

MODELS = {
    "text": lambda url: openai.LLM(api_key="none", base_url=url),
    "responses": lambda url: openai.responses.LLM(api_key="none", base_url=url, use_websocket=False),
    "openai": lambda url: openai.realtime.RealtimeModel(api_key="none", base_url=url),
    "gemini": lambda url: google.realtime.RealtimeModel(api_key="none", http_options=HttpOptions(base_url=url)),
}


class Receptionist(Agent):
    def __init__(self, spoken, tools):
        super().__init__(instructions="Answer the phone.", tools=tools)
        self._spoken = spoken

    async def transcription_node(self, text, model_settings):
        async for words in text:
            self._spoken.append(str(words))
            yield words
            if ENDLESS in words:
                await asyncio.Event().wait()


class LiveKitAgent:
    def __init__(self, provider, url):
        self.spoken, self.errors = [], []
        http_context._new_session_ctx()
        # The default turn detection would reach for LiveKit's cloud.
        detection = "realtime_llm" if provider in ("openai", "gemini") else "manual"
        self.models = {"llm": MODELS[provider](url), "vad": None, "turn_handling": {"turn_detection": detection}}

    async def start(self, call, **options):
        self.session = AgentSession(**self.models)
        self.session.on("error", lambda event: self.errors.append(str(event.error)))
        await self.session.start(Receptionist(self.spoken, [await toolset(call, **tool_options(**options))]))
        await self.greet()

    async def greet(self):
        self.session.generate_reply()

    async def catch_up(self):
        """It runs on the test's own event loop, so it is never behind."""

    async def caller_begins(self):
        await self.session.interrupt()

    async def caller_ends(self, text):
        self.session.generate_reply(user_input=text)

    async def hand_off(self):
        entered = asyncio.Event()

        class Colleague(Receptionist):
            async def on_enter(self):
                entered.set()

        self.session.update_agent(Colleague(self.spoken, []))
        await entered.wait()

    async def hang_up(self):
        await self.session.aclose()
        await self.models["llm"].aclose()
        await http_context._close_http_ctx()
