"""Pipecat pipelines with real services, aggregators and output, and a voice that makes silence."""

import asyncio

from google.genai.types import HttpOptions
from models import ENDLESS
from pipecat.flows import FlowManager
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.services.google.gemini_live.llm import GeminiLiveLLMService
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.services.openai.responses.llm import OpenAIResponsesHttpLLMService
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pipecat.workers.runner import WorkerRunner
from wrappers import tool_options

from midcall.pipecat import tools
from midcall.pipecat.flows import functions

SERVICES = {
    "text": lambda url: OpenAILLMService(api_key="none", base_url=url),
    "responses": lambda url: OpenAIResponsesHttpLLMService(api_key="none", base_url=url),
    "openai": lambda url: OpenAIRealtimeLLMService(api_key="none", base_url=url.replace("http", "ws")),
    "gemini": lambda url: GeminiLiveLLMService(api_key="none", http_options=HttpOptions(base_url=url)),
}


class SilentVoice(TTSService):
    def __init__(self, spoken):
        settings = TTSSettings(model=None, voice=None, language=None)
        super().__init__(push_start_frame=True, push_stop_frames=True, settings=settings)
        self._spoken = spoken

    async def run_tts(self, text, context_id):
        self._spoken.append(text)
        seconds = 60 if ENDLESS in text else 0.05
        yield frames.TTSAudioRawFrame(
            bytes(2 * int(seconds * self.sample_rate)), self.sample_rate, 1, context_id=context_id
        )


class Speaker(BaseOutputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        await asyncio.sleep(frame.num_frames / frame.sample_rate)
        return True


class PipecatAgent:
    def __init__(self, provider, url):
        self.spoken, self.errors = [], []
        self.llm = SERVICES[provider](url)
        self._voice = [SilentVoice(self.spoken)] if provider in ("text", "responses") else []

    async def start(self, call, **options):
        await self.run(LLMContext(tools=await tools(call, **tool_options(**options))))
        await self.greet()

    async def run(self, context):
        self.context = context
        caller = LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies())
        self.aggregators = LLMContextAggregatorPair(context, user_params=caller)
        user, assistant = self.aggregators
        speaker = Speaker(TransportParams(audio_out_enabled=True, audio_out_end_silence_secs=0))
        pipeline = Pipeline([user, self.llm, *self._voice, speaker, assistant])
        self.worker = PipelineWorker(pipeline, enable_rtvi=False, cancel_on_idle_timeout=False)
        self.worker.add_event_handler("on_pipeline_error", lambda _worker, frame: self.errors.append(frame.error))
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self.worker)
        self._running = asyncio.create_task(runner.run())

    async def greet(self):
        self.context.add_message({"role": "developer", "content": "Greet the caller."})
        await self.worker.queue_frame(frames.LLMRunFrame())

    async def catch_up(self):
        """It runs on the test's own event loop, so it is never behind."""

    async def caller_begins(self):
        await self.worker.queue_frame(frames.ProposedUserStartedSpeakingFrame())

    async def caller_ends(self, text):
        transcript = frames.TranscriptionFrame(text, "caller", "", finalized=True)
        await self.worker.queue_frames([transcript, frames.ProposedUserStoppedSpeakingFrame()])

    async def hand_off(self):
        """The nearest that one pipeline comes to it: the tools go."""
        await self.worker.queue_frames([frames.LLMSetToolsFrame([])])

    async def hang_up(self):
        await self.worker.cancel()
        await self._running


class FlowsAgent(PipecatAgent):
    async def start(self, call, **options):
        await self.begin_with(await functions(call, self.llm, **tool_options(**options)))

    async def begin_with(self, node_functions):
        await self.run(LLMContext())
        self.flow = FlowManager(llm=self.llm, context_aggregator=self.aggregators, worker=self.worker)
        await self.flow.initialize(node("reception", node_functions))

    async def hand_off(self):
        await self.flow.set_node_from_config(node("colleague", []) | {"respond_immediately": False})


def node(name, node_functions):
    return {"name": name, "task_messages": [{"role": "developer", "content": name}], "functions": node_functions}
