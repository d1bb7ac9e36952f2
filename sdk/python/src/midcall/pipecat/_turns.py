"""Tells from a pipeline's frames when the caller takes a turn. A turn too many could confirm an unanswered question."""

from typing import Any

from pipecat.frames import frames
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.services.llm_service import LLMService

from .._adapter.conversation import Conversation


class TurnCounter:
    """A text model's turns are the caller's messages. A speech-to-speech model has those late, so speech counts."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._message_count = 0
        self._last_message: object = None
        self._detects_speech = False
        self._reply_has_words = False

    def catch_up(self, context: LLMContext) -> None:
        """Counts the turns from before the pipeline was watched."""
        if not self._conversation.turn:
            self._count_messages(context)
        if not self._conversation.turn:
            self._conversation.caller_spoke()

    def on_incoming(self, llm: LLMService[Any], frame: frames.Frame) -> None:
        """Takes a frame that reaches the service."""
        match frame:
            case frames.LLMContextFrame(speculation=False) if not _is_realtime(llm):
                self._count_messages(frame.context)
            case frames.UserStartedSpeakingFrame() if _is_realtime(llm):
                self._detects_speech = True
                self._conversation.caller_spoke()
            case frames.InputTextRawFrame() if _is_realtime(llm):
                self._conversation.caller_spoke()

    def on_outgoing(self, llm: LLMService[Any], frame: frames.Frame) -> None:
        """Takes a frame that the service pushes."""
        match frame:
            case frames.TranscriptionFrame() if _reports_no_turns(llm) and not self._detects_speech:
                # Gemini Live, in a pipeline with no voice detection of its own.
                self._conversation.caller_was_transcribed()
            case frames.LLMTextFrame():
                self._reply_has_words = True
            case frames.LLMFullResponseEndFrame() | frames.InterruptionFrame() if self._reply_has_words:
                self._reply_has_words = False
                self._conversation.agent_spoke()

    def _count_messages(self, context: LLMContext) -> None:
        messages = [each for each in context.get_messages() if isinstance(each, dict) and each.get("role") == "user"]
        new_messages = len(messages) - self._message_count
        self._message_count = len(messages)
        if not messages:
            return
        # A summary or a new node can shorten the context in the very turn in which the caller speaks.
        if new_messages > 0 or messages[-1] != self._last_message:
            self._conversation.caller_spoke(max(new_messages, 1))
        self._last_message = messages[-1]


def _reports_no_turns(llm: LLMService[Any]) -> bool:
    return _is_realtime(llm) and llm.service_metadata_frame().user_turn_strategies is None


def _is_realtime(llm: LLMService[Any]) -> bool:
    return llm.service_metadata_frame().is_realtime_service
