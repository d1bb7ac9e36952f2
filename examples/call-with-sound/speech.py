"""Speech recognition and synthesis, from small open models that run on a CPU."""
# mypy: disable-error-code="import-not-found"

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path

import numpy
import soxr  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from pipecat.frames.frames import Frame, TranscriptionFrame
from pipecat.services.piper.tts import PiperTTSService
from pipecat.services.settings import STTSettings
from pipecat.services.stt_service import SegmentedSTTService
from pipecat.utils.time import time_now_iso8601
from piper import PiperVoice
from transformers import pipeline

SAMPLE_RATE = 16_000
RECOGNISER = "openai/whisper-base"


class Whisper(SegmentedSTTService):
    """Transcribes each stretch of speech that the voice detector finds."""

    def __init__(self) -> None:
        super().__init__(settings=STTSettings(model=RECOGNISER, language=None), ttfs_p99_latency=5.0)
        self._recognise = pipeline("automatic-speech-recognition", RECOGNISER)

    @property
    def wants_wav_segments(self) -> bool:
        return False

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame | None, None]:
        samples = numpy.frombuffer(audio, numpy.int16).astype(numpy.float32) / 2**15
        options = {"language": "english", "num_beams": 1}
        heard = await asyncio.to_thread(self._recognise, samples, generate_kwargs=options)
        yield TranscriptionFrame(heard["text"].strip(), "caller", time_now_iso8601())


def agent_voice() -> PiperTTSService:
    """The pipeline's text-to-speech service."""
    model = _download_voice("ljspeech")
    return PiperTTSService(download_dir=model.parent, settings=PiperTTSService.Settings(voice=model.stem))


def in_caller_s_voice(sentences: list[str]) -> list[bytes]:
    """Each sentence as 16-bit audio."""
    voice = PiperVoice.load(_download_voice("john"))
    recordings = [numpy.concatenate([part.audio_int16_array for part in voice.synthesize(text)]) for text in sentences]
    return [soxr.resample(recording, voice.config.sample_rate, SAMPLE_RATE).tobytes() for recording in recordings]


def _download_voice(speaker: str) -> Path:
    model = f"en/en_US/{speaker}/medium/en_US-{speaker}-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{model}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", model))
