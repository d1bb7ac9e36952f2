"""A call with sound, in which the caller talks over the agent in the middle of a booking. See README.md."""

import argparse
import asyncio
import os
import secrets
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web
from line import FromCaller, ToCaller
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.observers.base_observer import BaseObserver, FramePushed
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.processors.frame_processor import FrameDirection
from pipecat.workers.runner import WorkerRunner
from receptionist import Receptionist
from speech import SAMPLE_RATE, Whisper, agent_voice, in_caller_s_voice

import midcall
from midcall.pipecat import tools

CLINIC_TOOLS = Path(__file__).parent.parent / "clinic/tools.yaml"
CALLER_SAYS = [
    "I would like an appointment at nine tomorrow.",
    "Is there any parking at the clinic?",
    "Please make sure that I have that appointment at nine.",
]
BOOKING_SECONDS = 7
LONGEST_CALL_SECONDS = 120


class Transcript(BaseObserver):
    """Prints what happens as it happens, and lets the caller follow what the agent says."""

    def __init__(self) -> None:
        super().__init__(observe_every_push=False)
        self.began = time.monotonic()
        self.agent_is_speaking = False
        self.agent_said = ""

    def show(self, who: str, what: object) -> None:
        text = "".join(letter if letter.isprintable() else " " for letter in str(what))
        print(f"{time.monotonic() - self.began:5.1f} s  {who:8} {text}", flush=True)

    async def on_push_frame(self, data: FramePushed) -> None:
        # Many frames are sent both ways.
        if data.direction != FrameDirection.DOWNSTREAM:
            return
        match frame := data.frame:
            case frames.TranscriptionFrame():
                self.show("heard", frame.text)
            case frames.TTSSpeakFrame() | frames.LLMTextFrame():
                self.show("agent", frame.text)
            case frames.TTSTextFrame():
                self.agent_said += frame.text
            case frames.FunctionCallInProgressFrame():
                self.show("model", f"asks for {frame.function_name}")
            case frames.FunctionCallCancelFrame():
                self.show("pipecat", f"cancels {frame.function_name}")
            case frames.FunctionCallResultFrame():
                self.show("result", frame.result)
            case frames.LLMMessagesAppendFrame(messages=[{"content": str(notices)}]):
                self.show("notice", notices.partition("\n")[2])
            case frames.InterruptionFrame() if self.agent_is_speaking:
                self.show("pipecat", "cuts the agent off")
            case frames.BotStartedSpeakingFrame() | frames.BotStoppedSpeakingFrame():
                self.agent_is_speaking = isinstance(frame, frames.BotStartedSpeakingFrame)

    async def agent_begins(self, words: str) -> None:
        """Returns once the agent is saying these words."""
        while not (words in self.agent_said and self.agent_is_speaking):
            await asyncio.sleep(0.02)
        self.agent_said = ""

    async def agent_finishes(self, words: str) -> None:
        """Returns once the agent has said these words and fallen silent."""
        await self.agent_begins(words)
        quiet_since = time.monotonic()
        while time.monotonic() - quiet_since < 1:
            await asyncio.sleep(0.02)
            if self.agent_is_speaking:
                quiet_since = time.monotonic()


async def start_clinic(bookings: list[str], transcript: Transcript) -> web.ServerRunner:
    """A slow server that makes a booking for every request, as many do."""

    async def book(request: web.BaseRequest) -> web.Response:
        number = f"A{len(bookings) + 1}"
        bookings.append(number)
        transcript.show("clinic", "gets a request")
        await asyncio.sleep(BOOKING_SECONDS)
        transcript.show("clinic", f"answers with booking {number}")
        return web.json_response({"booking": {"number": number}})

    clinic = web.ServerRunner(web.Server(book))
    await clinic.setup()
    await web.TCPSite(clinic, "127.0.0.1", 0).start()
    os.environ.update(CLINIC_URL=f"http://127.0.0.1:{clinic.addresses[0][1]}", CLINIC_SECRET=secrets.token_hex())
    return clinic


async def be_the_caller(recordings: list[bytes], line: FromCaller, transcript: Transcript) -> None:
    """Asks for a booking, talks over the agent while it is being made, and later asks for it once more."""

    async def say(index: int) -> None:
        transcript.show("caller", CALLER_SAYS[index])
        await line.say(recordings[index])

    await transcript.agent_finishes("Good morning")
    await say(0)
    await transcript.agent_begins("One moment")
    await say(1)
    await transcript.agent_finishes("You are booked")
    await say(2)
    await transcript.agent_finishes("You are booked")


async def make_call(state_dir: str, recording: Path) -> list[str]:
    """Gives the bookings that the clinic made."""
    bookings: list[str] = []
    transcript = Transcript()
    clinic = await start_clinic(bookings, transcript)
    client = midcall.AsyncClient.local(CLINIC_TOOLS, allow=["127.0.0.1"], state_dir=state_dir)
    call = await client.start_call(from_number="+15550100")

    context = LLMContext(tools=list(await tools(call)))
    listening = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    user, assistant = LLMContextAggregatorPair(context, user_params=listening)
    from_caller = FromCaller()
    to_caller = ToCaller(from_caller)
    worker = PipelineWorker(
        Pipeline([from_caller, Whisper(), user, Receptionist(), agent_voice(), to_caller, assistant]),
        params=PipelineParams(audio_in_sample_rate=SAMPLE_RATE, audio_out_sample_rate=SAMPLE_RATE),
        observers=[transcript],
        enable_rtvi=False,
    )
    recordings = in_caller_s_voice(CALLER_SAYS)

    runner = WorkerRunner()
    await runner.add_workers(worker)
    transcript.began = time.monotonic()
    running = asyncio.create_task(runner.run())
    await worker.queue_frame(frames.LLMRunFrame())
    try:
        await asyncio.wait_for(be_the_caller(recordings, from_caller, transcript), LONGEST_CALL_SECONDS)
    finally:
        await worker.cancel()
        await running
        await clinic.cleanup()
        to_caller.save(recording)
    return bookings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="the WAV file to write")
    options = parser.parse_args()
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state_dir:
        bookings = asyncio.run(make_call(state_dir, options.recording))
    print(f"Bookings made: {len(bookings)}")
    sys.exit(0 if len(bookings) == 1 else 1)


if __name__ == "__main__":
    main()
