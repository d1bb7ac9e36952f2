"""A phone line that carries sound in real time, in both directions, and records it."""

import asyncio
import time
import wave
from pathlib import Path

import numpy
from pipecat.frames.frames import InputAudioRawFrame, OutputAudioRawFrame, StartFrame
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from speech import SAMPLE_RATE

PACKET_SECONDS = 0.02
BYTES_PER_SAMPLE = 2
PACKET_BYTES = int(PACKET_SECONDS * SAMPLE_RATE) * BYTES_PER_SAMPLE


class FromCaller(BaseInputTransport):
    """Sends a packet every 20 ms: of what the caller is saying, or else of silence."""

    def __init__(self) -> None:
        super().__init__(TransportParams(audio_in_enabled=True))
        self.recording = bytearray()
        self._unsent = bytearray()

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)
        self._sender = self.create_task(self._send_packets())

    async def cleanup(self) -> None:
        await self.cancel_task(self._sender)
        await super().cleanup()  # type: ignore[no-untyped-call]

    async def say(self, audio: bytes) -> None:
        """Returns when all of it has been said."""
        self._unsent += audio
        await asyncio.sleep(len(audio) / PACKET_BYTES * PACKET_SECONDS)

    async def _send_packets(self) -> None:
        due = time.monotonic()
        while True:
            packet = bytes(self._unsent[:PACKET_BYTES]).ljust(PACKET_BYTES, b"\0")
            del self._unsent[:PACKET_BYTES]
            self.recording += packet
            await self.push_audio_frame(InputAudioRawFrame(packet, SAMPLE_RATE, 1))
            due += PACKET_SECONDS
            await asyncio.sleep(due - time.monotonic())


class ToCaller(BaseOutputTransport):
    """Takes as long to play the agent's sound as a phone would, so that the caller can talk over it."""

    def __init__(self, from_caller: FromCaller) -> None:
        super().__init__(TransportParams(audio_out_enabled=True))
        self._from_caller = from_caller
        self._recording = bytearray()

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame: OutputAudioRawFrame) -> bool:
        silence = len(self._from_caller.recording) - len(self._recording)
        if silence > 5 * PACKET_BYTES:
            self._recording += bytes(silence)
        self._recording += frame.audio
        ahead = len(self._recording) - len(self._from_caller.recording)
        await asyncio.sleep(ahead / PACKET_BYTES * PACKET_SECONDS)
        return True

    def save(self, path: Path) -> None:
        """Writes the call as a WAV file, with the caller on the left and the agent on the right."""
        sides = [self._from_caller.recording, self._recording]
        length = max(map(len, sides))
        channels = [numpy.frombuffer(side.ljust(length, b"\0"), numpy.int16) for side in sides]
        with wave.open(str(path), "wb") as file:
            file.setnchannels(len(channels))
            file.setsampwidth(BYTES_PER_SAMPLE)
            file.setframerate(SAMPLE_RATE)
            file.writeframes(numpy.stack(channels, axis=1).tobytes())
