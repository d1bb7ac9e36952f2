"""A scripted stand-in for a language model. It acts only on what is in its context."""

import dataclasses
import re
import uuid
from typing import Any

from pipecat.frames import frames
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings

BOOKING = {"slot": "2027-04-21T09:00", "name": "Sam"}


class Receptionist(LLMService[Any]):
    """Books whenever it hears of an appointment, even if it has booked before, as a careless model would."""

    def __init__(self) -> None:
        unused: dict[str, Any] = {field.name: None for field in dataclasses.fields(LLMSettings)}
        del unused["extra"]
        super().__init__(settings=LLMSettings(**unused))
        self._messages_read = 0

    async def process_frame(self, frame: frames.Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        await self.push_frame(frames.LLMFullResponseStartFrame())
        await self._respond(frame.context)
        await self.push_frame(frames.LLMFullResponseEndFrame())

    async def _respond(self, context: LLMContext) -> None:
        messages = [message for message in context.get_messages() if isinstance(message, dict)]
        new, self._messages_read = messages[self._messages_read :], len(messages)
        heard = " ".join(str(message["content"]) for message in new if message["role"] == "user").lower()
        told = " ".join(str(message["content"]) for message in new if message["role"] in ("tool", "developer"))
        if "appointment" in heard:
            use = frames.FunctionCallFromLLM("book_appointment", uuid.uuid4().hex, BOOKING, context)
            await self.run_function_calls([use])
            return
        sentences = []
        if "parking" in heard:
            sentences.append("Yes, there is parking behind the building.")
        if number := re.search(r'"number": ?"(\w+)"', told):
            sentences.append(f"You are booked for nine, and your number is {number[1]}.")
        fallback = "Sorry, could you repeat that?" if messages else "Good morning, how can I help?"
        await self.push_frame(frames.LLMTextFrame(" ".join(sentences) or fallback))
