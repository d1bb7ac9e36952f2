"""Scripted models behind each provider's own protocol, on loopback.

A model keeps the rules that decide what it ends up knowing. Gemini Live, for one, ignores the answer to a tool call
that an interruption has cancelled.
"""

import asyncio
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

# Speech with this word in it goes on until the caller interrupts.
ENDLESS = "slowly"
SMALL_TALK = "Okay."
# How long a `Late` step keeps the agent waiting, as a distant provider does.
LATENCY = 0.3


@dataclass
class Use:
    name: str
    # A text model can also give text, which need not be JSON.
    arguments: dict | str


@dataclass
class Late:
    """A reply that is on its way when `meanwhile` is called: the model has read its input, and shown no sign of it."""

    text: str
    meanwhile: Callable[[], None] = lambda: None


class Model:
    """Each time that it runs, it plays the next step of `script`: a text, a `Late` one, or a list of `Use`s."""

    def __init__(self):
        self.script = []
        self.tools = []
        self.tool_call_ids = []
        # Every text that it has been given, and how many of those it had when it last ran.
        self.given = []
        self.given_at_last_run = 0
        self.said = []
        self.faults = []
        self._numbers = itertools.count(1)

    def new_id(self, kind):
        return f"{kind}_{next(self._numbers)}"

    async def next_step(self):
        """A text, or a dictionary of `Use`s by id."""
        self.given_at_last_run = len(self.given)
        step = self.script.pop(0) if self.script else SMALL_TALK
        if isinstance(step, Late):
            step.meanwhile()
            await asyncio.sleep(LATENCY)
            step = step.text
        if isinstance(step, str):
            self.said.append(step)
            return step
        uses = {self.new_id("call"): use for use in step}
        self.tool_call_ids += uses
        return uses


class ChatModel(Model):
    """OpenAI's Chat Completions. It also notes the tools of a request to the Responses API, which it refuses."""

    async def handle(self, request):
        if request.method != "POST":
            return web.json_response({"data": []})
        body = await request.json()
        self.tools = [tool.get("function", tool) for tool in body.get("tools", [])]
        if request.path.endswith("/responses"):
            return web.json_response({"error": {"message": "only the tools were of interest"}}, status=400)
        self.given = [message["content"] for message in body["messages"] if message["role"] != "assistant"]
        step = await self.next_step()
        if isinstance(step, str):
            choices = [{"delta": {"role": "assistant", "content": step}}, {"delta": {}, "finish_reason": "stop"}]
        else:
            choices = [{"delta": {"tool_calls": [_tool_call(index, *use)]}} for index, use in enumerate(step.items())]
            choices.append({"delta": {}, "finish_reason": "tool_calls"})
        chunks = [json.dumps({"id": "chat", "choices": [{"index": 0, **choice}]}) for choice in choices]
        stream = "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"])
        return web.Response(text=stream, content_type="text/event-stream")


def _tool_call(index, call_id, use):
    text = use.arguments if isinstance(use.arguments, str) else json.dumps(use.arguments)
    function = {"name": use.name, "arguments": text}
    return {"index": index, "id": call_id, "type": "function", "function": function}


class SocketModel(Model):
    """A speech-to-speech model. It is the one to hear the caller."""

    socket = None

    def __init__(self):
        super().__init__()
        # So that the events of one response are not mixed with those of the next.
        self.floor = asyncio.Lock()

    async def handle(self, request):
        socket = self.socket = web.WebSocketResponse()
        await socket.prepare(request)
        await self.greet()
        async for message in socket:
            async with self.floor:
                await self.receive(json.loads(message.data))
        return socket

    async def greet(self):
        pass


class OpenAIRealtime(SocketModel):
    _speech_id = None
    _response = None

    def __init__(self):
        super().__init__()
        self._item_ids = []

    async def emit(self, kind, **fields):
        await self.socket.send_json({"type": kind, "event_id": self.new_id("event"), **fields})

    async def greet(self):
        await self.emit("session.created", session={"type": "realtime"})

    async def receive(self, event):
        match event["type"]:
            case "session.update":
                self.tools = event["session"].get("tools", self.tools)
                self.faults += [
                    f"unknown parameter: strict, in {tool['name']}" for tool in self.tools if "strict" in tool
                ]
                await self.emit("session.updated", session={"type": "realtime"})
            case "conversation.item.create":
                await self._take_item(event["item"])
            case "conversation.item.delete":
                self._item_ids.remove(event["item_id"])
                await self.emit("conversation.item.deleted", item_id=event["item_id"])
            case "response.cancel":
                await self._finish("cancelled")
            case "response.create" if self._response:
                self.faults.append("a response was asked for during another")
            case "response.create":
                await self._respond(event.get("response", {}).get("metadata"))

    async def caller_begins(self):
        async with self.floor:
            self._speech_id = self.new_id("item")
            await self.emit("input_audio_buffer.speech_started", audio_start_ms=0, item_id=self._speech_id)
            await self._finish("cancelled")

    async def caller_ends(self, text):
        async with self.floor:
            item_id = self._speech_id
            await self.emit("input_audio_buffer.speech_stopped", audio_end_ms=0, item_id=item_id)
            audio = {"type": "input_audio", "transcript": None}
            await self._add({"id": item_id, "type": "message", "role": "user", "content": [audio]})
            self.given.append(text)
            await self._finish("cancelled")
            await self._respond(None)
            # The transcript is made apart from the response, and is often the later of the two.
            transcript = {"item_id": item_id, "content_index": 0, "transcript": text}
            await self.emit("conversation.item.input_audio_transcription.completed", **transcript)

    async def _take_item(self, item):
        if item["type"] == "function_call_output":
            if item["call_id"] not in self.tool_call_ids:
                self.faults.append(f"an output for no tool call: {item}")
            self.given.append(item["output"])
        elif item["type"] == "message" and item["role"] != "assistant":
            self.given += [part["text"] for part in item["content"] if part.get("text")]
        await self._add({"id": self.new_id("item"), **item})

    async def _add(self, item):
        previous = self._item_ids[-1] if self._item_ids else None
        self._item_ids.append(item["id"])
        await self.emit("conversation.item.added", previous_item_id=previous, item=item)

    async def _respond(self, metadata):
        self._response = {"id": self.new_id("response"), "status": "in_progress", "output": [], "metadata": metadata}
        step = await self.next_step()
        await self.emit("response.created", response=self._response)
        if isinstance(step, str):
            await self._speak(step)
        else:
            for call_id, use in step.items():
                await self._call_tool(call_id, use)
        if not (isinstance(step, str) and ENDLESS in step):
            await self._finish("completed")

    async def _begin_item(self, **fields):
        item = {"id": self.new_id("item"), "status": "in_progress", **fields}
        place = {"response_id": self._response["id"], "output_index": len(self._response["output"])}
        self._response["output"].append(item)
        await self.emit("response.output_item.added", item=item, **place)
        await self._add(item)
        return item, place

    async def _speak(self, text):
        item, place = await self._begin_item(type="message", role="assistant", content=[])
        part = {"item_id": item["id"], "content_index": 0, **place}
        await self.emit("response.content_part.added", part={"type": "audio", "transcript": ""}, **part)
        await self.emit("response.output_audio_transcript.delta", delta=text, **part)
        if ENDLESS not in text:
            item.update(status="completed", content=[{"type": "output_audio", "transcript": text}])
            await self.emit("response.output_item.done", item=item, **place)

    async def _call_tool(self, call_id, use):
        item, place = await self._begin_item(type="function_call", name=use.name, call_id=call_id, arguments="")
        item.update(status="completed", arguments=json.dumps(use.arguments))
        done = {"item_id": item["id"], "call_id": call_id, "name": use.name, "arguments": item["arguments"]}
        await self.emit("response.function_call_arguments.done", **done, **place)
        await self.emit("response.output_item.done", item=item, **place)

    async def _finish(self, status):
        if response := self._response:
            self._response = None
            await self.emit("response.done", response={**response, "status": status})


class GeminiLive(SocketModel):
    _is_speaking = False

    def __init__(self):
        super().__init__()
        self._awaited = set()

    async def emit(self, **content):
        await self.socket.send_json({"serverContent": content})

    async def receive(self, message):
        [(kind, body)] = _in_camel_case(message).items()
        body = _in_camel_case(body)
        match kind:
            case "setup":
                tools = [_in_camel_case(tool) for tool in body.get("tools", [])]
                self.tools = [function for tool in tools for function in tool["functionDeclarations"]]
                self.faults += [fault for tool in self.tools for fault in _schema_faults(tool.get("parameters"))]
                await self.socket.send_json({"setupComplete": {}})
            case "clientContent":
                await self._interrupt()
                turns = [turn for turn in body.get("turns", []) if turn["role"] == "user"]
                self.given += [part["text"] for turn in turns for part in turn["parts"]]
                if body.get("turnComplete"):
                    await self._respond()
            case "toolResponse":
                answers = [answer for answer in body["functionResponses"] if answer["id"] in self._awaited]
                self._awaited -= {answer["id"] for answer in answers}
                self.given += [json.dumps(answer["response"]) for answer in answers]
                if answers and not self._awaited:
                    await self._respond()

    async def caller_begins(self):
        async with self.floor:
            await self._interrupt()

    async def caller_ends(self, text):
        async with self.floor:
            self.given.append(text)
            await self.emit(inputTranscription={"text": f"{text}."})
            await self._respond()

    async def _interrupt(self):
        if self._awaited:
            await self.socket.send_json({"toolCallCancellation": {"ids": sorted(self._awaited)}})
        if self._awaited or self._is_speaking:
            await self.emit(interrupted=True)
            await self.emit(turnComplete=True)
        self._awaited, self._is_speaking = set(), False

    async def _respond(self):
        step = await self.next_step()
        if isinstance(step, str):
            await self.emit(outputTranscription={"text": step})
            self._is_speaking = ENDLESS in step
            if not self._is_speaking:
                await self.emit(generationComplete=True)
                await self.emit(turnComplete=True)
        else:
            self._awaited = set(step)
            calls = [{"id": call_id, "name": use.name, "args": use.arguments} for call_id, use in step.items()]
            await self.socket.send_json({"toolCall": {"functionCalls": calls}})


def _in_camel_case(fields):
    """Google's servers read both spellings, and its Python SDK sends both."""
    return {name[0] + name.title().replace("_", "")[1:] if "_" in name else name: fields[name] for name in fields}


_GEMINI_KEYWORDS = {"type", "format", "description", "nullable", "enum", "items", "properties", "required", "anyOf"}
_GEMINI_KEYWORDS |= {"minItems", "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum"}
_GEMINI_KEYWORDS |= {"propertyOrdering"}


def _schema_faults(schema):
    if schema is None:
        return
    schema = _in_camel_case(schema)
    yield from (f"unknown name {keyword}" for keyword in schema.keys() - _GEMINI_KEYWORDS)
    if not isinstance(schema.get("type", ""), str) or not all(isinstance(each, str) for each in schema.get("enum", [])):
        yield f"not text: {schema}"
    for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", []), schema.get("items")]:
        yield from _schema_faults(inner)
